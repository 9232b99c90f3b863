"""The terms of the machine model, and the search that fits them."""
