"""Where the axis was: a logged position, on the clock of the speed."""

import numpy as np

from icl_core.signals import Array
from icl_core.signals.arrays import integrate

STRETCHES = 200  # travels are compared over this many parts of a run, so that the speed's drift does not add up
SCALES = (0.8, 1.25)  # of the logged travel over the speed's; outside it they are in different units
MISMATCH = 0.5  # of the travel in a part: a position that differs by more wraps, or is not this axis's
LONGEST_LAG_S = 0.3


def aligned_rad(time_s: Array, velocity_rad_s: Array, position_rad: Array) -> Array | None:
    """The position as late as the speed is, or None if the two do not describe one motion.

    A drive filters its speed and not its position. At speed, that lag is radians of a ripple's phase.
    """
    rows = np.unique(np.linspace(0, len(time_s) - 1, STRETCHES).astype(int))
    travel, moved = np.diff(integrate(time_s, velocity_rad_s)[rows]), np.diff(position_rad[rows])
    if np.allclose(travel, moved, rtol=0, atol=1e-6 * np.abs(travel).max()):
        return position_rad
    # Noise in the speed would shrink the lag, so the neighbouring samples' changes stand in for its own.
    before, after = (velocity_rad_s[(rows + side).clip(0, len(time_s) - 1)] for side in (-1, 1))
    causes = np.column_stack([travel, np.diff(velocity_rad_s[rows])])
    proxies = np.column_stack([travel, np.diff(before + after)])
    scale, lag_s = np.linalg.lstsq(proxies.T @ causes, proxies.T @ moved, rcond=1e-12)[0]
    if not SCALES[0] < scale < SCALES[1] or np.linalg.norm(moved - causes @ [scale, lag_s]) > MISMATCH * np.linalg.norm(
        moved
    ):
        return None
    return np.asarray(np.interp(time_s - np.clip(lag_s, -LONGEST_LAG_S, LONGEST_LAG_S), time_s, position_rad))
