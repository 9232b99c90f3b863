"""The solve head for any single-input, single-output system."""
