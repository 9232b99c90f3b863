"""From a log as its tool wrote it to captures, moves and tables."""
