"""The TMC9660, byte for byte, on top of the simulator."""
