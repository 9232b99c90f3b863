"""Work the real window from a script, and measure it."""
