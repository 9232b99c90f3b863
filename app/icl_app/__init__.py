"""The desktop app: views and workers only."""
