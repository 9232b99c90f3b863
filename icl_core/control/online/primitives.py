"""What the kernels need beyond arithmetic. The C header has its own of each, which need no maths library."""

import math

LARGEST = 2.0**50


def usable(value: float) -> bool:
    """Neither NaN nor so large that it can only be a fault."""
    return abs(value) < LARGEST


def nearest(value: float) -> float:
    return float(math.floor(value + 0.5))


def sine(periods: float) -> float:
    return math.sin(math.tau * periods)
