"""Benchmarks that need Qt; the entry point adds them to `icltune bench`."""
