"""The commands that talk to a drive or stand in for one. Each module defines `command`."""
