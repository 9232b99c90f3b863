"""One module per `icltune` command, each defining `command`."""
