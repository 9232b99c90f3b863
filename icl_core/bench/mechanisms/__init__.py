"""Closed-loop tracking on mechanisms in MuJoCo, which shares no physics with our simulator. Never trained on."""
