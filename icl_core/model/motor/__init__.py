"""The model adapted to motors: the direct path, and the head that decides what to believe of a fit."""
