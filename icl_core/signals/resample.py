"""Between a table's rows and the fine grid on which currents are worked out.

Every method renders its table through `FineMove`, so they differ only in the current that they ask for.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.interpolate import Akima1DInterpolator
from scipy.linalg import solve_banded

from icl_core.errors import InputError
from icl_core.signals.arrays import Array
from icl_core.signals.profile import Profile

MAX_FINE_STEPS = 40_000_000
MOST_BOOST = 0.25
EDGE_ROWS = 3  # rendered beyond each end, so that the first and last rows are like any other


@cache
def smoothing_taps(factor: int) -> Array:
    """A quadratic B-spline three rows wide, as (row, step within the row)."""
    box = np.full(factor, 1 / factor)
    return np.pad(np.convolve(np.convolve(box, box), box), 1).reshape(3, factor)


def decimate[Real: (np.float32, np.float64)](values: NDArray[Real], factor: int) -> NDArray[Real]:
    """Smooth each column and keep one value per `factor` steps, centred on them. Each end loses one row."""
    rows = values.reshape(len(values) // factor, factor, -1)
    parts = smoothing_taps(factor).astype(values.dtype) @ rows  # (rows, 3, columns)
    smoothed: NDArray[Real] = parts[:-2, 0] + parts[1:-1, 1] + parts[2:, 2]
    return smoothed.reshape(-1, *values.shape[1:])


def low_passed[Real: (np.float32, np.float64)](values: NDArray[Real], gain: Callable[[Array], Array]) -> NDArray[Real]:
    """Filter each column with no delay. `gain` is a function of the frequency, in cycles a sample."""
    size = fft.next_fast_len(len(values), real=True)
    waves = fft.dct(np.pad(values.T, [(0, 0)] * (values.ndim - 1) + [(0, size - len(values))], mode="edge"))
    waves *= gain(np.arange(size) / (2 * size))
    return np.asarray(fft.idct(waves).T[: len(values)], values.dtype)


@dataclass(frozen=True, eq=False)
class FineMove:
    """A move on a grid of `factor` steps per row. Step n lies between velocities n and n + 1."""

    velocity_rad_s: Array
    step_s: float
    factor: int
    rows: slice  # the profile's own rows, among all that the grid covers
    first_row: float  # where the first velocity lies among the profile's rows

    @classmethod
    def of(cls, profile: Profile, longest_step_s: float, lead_s: float, lead_in_s: float = 0.0) -> FineMove:
        """Sample an even profile `lead_s` early. `lead_in_s` at the first speed lets a model's states settle."""
        period_s = profile.period_s
        factor = max(math.ceil(period_s / longest_step_s - 1e-6), 1)
        before = EDGE_ROWS + math.ceil((lead_in_s + max(lead_s, 0.0)) / period_s)
        steps = (before + len(profile) + EDGE_ROWS) * factor
        if steps > MAX_FINE_STEPS:
            longest_s = MAX_FINE_STEPS * period_s / factor
            raise InputError(f"The move lasts {profile.duration_s:g} s, and the limit is {longest_s:.0f} s. Split it.")
        at_row = np.arange(steps + 1) / factor - (before + 0.5 - lead_s / period_s)
        velocity_rad_s = _between_rows(profile.velocity_rad_s, at_row)
        return cls(velocity_rad_s, period_s / factor, factor, slice(before, -EDGE_ROWS), float(at_row[0]))

    def position_rad(self, row_position_rad: Array) -> Array:
        """At each step's middle. The velocity draws the curve between the rows' positions."""
        moved_rad = self.step_velocity_rad_s * self.step_s
        travel_rad = np.cumsum(moved_rad) - moved_rad / 2
        at_row = self.first_row + (np.arange(len(travel_rad)) + 0.5) / self.factor
        rows = np.arange(max(math.ceil(at_row[0]), 0), len(row_position_rad))
        rows = rows if len(rows) else np.array([len(row_position_rad) - 1])
        apart_rad = row_position_rad[rows] - np.interp(rows, at_row, travel_rad)
        return np.asarray(travel_rad + np.interp(at_row, rows, apart_rad))

    @property
    def step_velocity_rad_s(self) -> Array:
        return (self.velocity_rad_s[1:] + self.velocity_rad_s[:-1]) / 2

    @property
    def acceleration_rad_s2(self) -> Array:
        return np.diff(self.velocity_rad_s) / self.step_s

    def held[Real: (np.float32, np.float64)](self, current_a: NDArray[Real], smoothing_s: float = 0.0) -> Array:
        """The staircase whose integral, and so the speed that it causes, is nearest to that of the fine current.

        A smoothing that follows, given as its standard deviation, is undone as far as a gain of 1 + MOST_BOOST can.
        """
        if smoothing_s > 0:
            smooth = low_passed(
                current_a, lambda f: np.exp(-((math.tau * f * smoothing_s / self.step_s) ** 2) / 2 / MOST_BOOST)
            )
            current_a = current_a + MOST_BOOST * (current_a - smooth)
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
