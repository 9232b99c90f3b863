"""The model adapted to motors: features of the velocity, and the solve head that weighs them."""
