"""What every run of a machine shares, whichever step asks for it."""
