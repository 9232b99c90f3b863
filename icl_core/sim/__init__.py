"""Motor and load physics, the closed loop, the true inverse and the named rigs."""
