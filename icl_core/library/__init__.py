"""The user's saved set-ups, examples and models."""
