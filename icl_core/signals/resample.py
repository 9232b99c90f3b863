"""Between a table's rows and the fine grid on which currents are worked out.

Every method renders its table through `FineMove`, so they differ only in the current that they ask for.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import Akima1DInterpolator
from scipy.linalg import solve_banded

from icl_core.errors import InputError
from icl_core.signals.arrays import Array
from icl_core.signals.profile import Profile

Real = TypeVar("Real", np.float32, np.float64)

TYPICAL_CURRENT_LAG_S = 0.9e-3  # assumed where a capture does not say
MAX_FINE_STEPS = 40_000_000
EDGE_ROWS = 3  # rendered beyond each end, so that the first and last rows are like any other


@cache
def smoothing_taps(factor: int) -> Array:
    """A quadratic B-spline three rows wide, as (row, step within the row)."""
    box = np.full(factor, 1 / factor)
    return np.pad(np.convolve(np.convolve(box, box), box), 1).reshape(3, factor)


def decimate(values: NDArray[Real], factor: int) -> NDArray[Real]:
    """Smooth each column and keep one value per `factor` steps, centred on them. Each end loses one row."""
    rows = values.reshape(len(values) // factor, factor, -1)
    parts = smoothing_taps(factor).astype(values.dtype) @ rows  # (rows, 3, columns)
    smoothed: NDArray[Real] = parts[:-2, 0] + parts[1:-1, 1] + parts[2:, 2]
    return smoothed.reshape(-1, *values.shape[1:])


@dataclass(frozen=True, eq=False)
class FineMove:
    """A move on a grid of `factor` steps per row. Step n lies between velocities n and n + 1."""

    velocity_rad_s: Array
    step_s: float
    factor: int
    rows: slice  # the profile's own rows, among all that the grid covers

    @classmethod
    def of(cls, profile: Profile, longest_step_s: float, lead_s: float, lead_in_s: float = 0.0) -> "FineMove":
        """Sample an even profile `lead_s` early. `lead_in_s` at the first speed lets a model's states settle."""
        period_s = profile.period_s
        factor = max(math.ceil(period_s / longest_step_s - 1e-6), 1)
        before = EDGE_ROWS + math.ceil((lead_in_s + max(lead_s, 0.0)) / period_s)
        steps = (before + len(profile) + EDGE_ROWS) * factor
        if steps > MAX_FINE_STEPS:
            longest_s = MAX_FINE_STEPS * period_s / factor
            raise InputError(f"The move lasts {profile.duration_s:g} s, and the limit is {longest_s:.0f} s. Split it.")
        at_row = np.arange(steps + 1) / factor - (before + 0.5 - lead_s / period_s)
        return cls(_between_rows(profile.velocity_rad_s, at_row), period_s / factor, factor, slice(before, -EDGE_ROWS))

    @property
    def step_velocity_rad_s(self) -> Array:
        return (self.velocity_rad_s[1:] + self.velocity_rad_s[:-1]) / 2

    @property
    def acceleration_rad_s2(self) -> Array:
        return np.diff(self.velocity_rad_s) / self.step_s

    def held(self, current_a: NDArray[Real]) -> Array:
        """The staircase whose integral, and so the speed that it causes, is nearest to that of the fine current."""
        rows = decimate(current_a, self.factor)
        rows = np.concatenate([rows[:1], rows, rows[-1:]])
        neighbour = (1 - self.factor**-2) / 6  # the overlap of two adjacent rows' effects
        bands = np.repeat([[neighbour], [1 - 2 * neighbour], [neighbour]], len(rows), axis=1)
        bands[1, [0, -1]] += neighbour
        return np.asarray(solve_banded((1, 1), bands, rows, check_finite=False), dtype=np.float64)[self.rows]


def _between_rows(velocity: Array, at_row: Array) -> Array:
    """A smooth curve through the rows that keeps rests flat: any overshoot there would flip the friction."""
    # A move that is cut off in motion carries on briefly; one that starts or ends at rest stays there.
    reach = np.arange(1, EDGE_ROWS + 1)
    head = velocity[0] - reach[::-1] * (velocity[1] - velocity[0]) * (velocity[0] != 0)
    tail = velocity[-1] + reach * (velocity[-1] - velocity[-2]) * (velocity[-1] != 0)
    knots = np.arange(-EDGE_ROWS, len(velocity) + EDGE_ROWS, dtype=np.float64)
    curve = Akima1DInterpolator(knots, np.concatenate([head, velocity, tail]), method="makima")
    return np.asarray(curve(at_row.clip(knots[0], knots[-1])), dtype=np.float64)
