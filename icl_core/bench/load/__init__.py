"""`icltune bench load`: how the load itself moves, by its true state."""
