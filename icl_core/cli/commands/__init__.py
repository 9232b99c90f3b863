"""The commands that work on files. Each module defines `command`."""
