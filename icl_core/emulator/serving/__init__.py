"""The emulator in real time, behind a port."""
