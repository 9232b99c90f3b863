"""Adapting the pretrained model to motors, on a wide family of simulated rigs."""
