"""The TMC9660 link, set-up, safety and the streaming process."""
