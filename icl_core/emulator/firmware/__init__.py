"""What the chip does with each command."""
