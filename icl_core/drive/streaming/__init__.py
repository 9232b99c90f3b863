"""The process that owns the port."""
