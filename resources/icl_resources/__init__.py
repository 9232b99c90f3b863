"""Bundled weights, motor presets and the icon."""
