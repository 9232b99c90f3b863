"""Signals, firmware, plots and reports as files."""
