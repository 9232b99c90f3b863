"""One module per `icltune bench` command, each defining `command`."""
