"""The check before the first run, and its probes."""
