"""Captures made ready for fitting: one timeline, free of units, on a grid that follows from their own band.

Speed is in units of the peak, effort in units of its spread, and time in cycles of the band's edge. A fit sees the
timeline through `spectrum`, which treats regressors and effort alike and so biases neither.
"""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d, minimum_filter1d, uniform_filter1d

from icl_core.signals.arrays import Array
from icl_core.signals.resample import TYPICAL_CURRENT_LAG_S, Real, decimate

STEPS_PER_CYCLE = 64
STEP = 1 / STEPS_PER_CYCLE
STEPS_PER_ROW = 8
TOP_FREQUENCY = 3.0  # in bands; above it a pair shows noise and the controller
TAPER_ROWS = 5
FRAME_ROWS = 32  # frames are twice this long and overlap by half
CLEAR = 6.0  # from this many times its noise's power, a cell's velocity is the motor's own


@cache
def _blur(count: int, width: float) -> Array:
    """A Gaussian filter as a matrix, which is far quicker to apply to short rows."""
    return np.asarray(gaussian_filter1d(np.eye(count), width, mode="nearest", truncate=3.0), np.float64)


@dataclass(frozen=True, eq=False)
class Prompt:
    velocity: Array  # (steps + 1,); step n lies between velocities n and n + 1
    noisy_velocity: Array  # the same, before the low-pass
    effort: Array  # (steps,)
    position: Array  # (steps,), from where a move is taken to start
    valid: NDArray[np.bool_]  # (rows,); false in gaps and joins
    band_hz: float
    speed_rad_s: float  # the unit of `velocity`
    effort_a: float  # the unit of `effort`
    sample_rate: float  # in bands
    measured_lag_s: float | None  # from a write to the current

    @property
    def current_lag_s(self) -> float:
        return TYPICAL_CURRENT_LAG_S if self.measured_lag_s is None else self.measured_lag_s

    @cached_property
    def _travel(self) -> tuple[float, float]:
        return min(float(self.position.min()), 0.0), max(float(self.position.max()), 0.0) + 1e-6

    def place(self, position: Array) -> NDArray[np.float32]:
        """From -1/2 to 1/2 over the travel that the prompt covered, and level beyond it, where nothing is known."""
        lowest, highest = self._travel
        return ((position - lowest) / (highest - lowest) - 0.5).clip(-0.5, 0.5).astype(np.float32)

    @property
    def step_velocity(self) -> Array:
        return (self.velocity[1:] + self.velocity[:-1]) / 2

    @property
    def acceleration(self) -> Array:
        return np.diff(self.velocity) / STEP

    @cached_property
    def lines(self) -> Array:
        """The frequencies, in bands, into which `spectrum` splits each frame."""
        lines = (np.arange(FRAME_ROWS) + 0.5) / (2 * FRAME_ROWS * STEPS_PER_ROW * STEP)
        return lines[lines <= min(TOP_FREQUENCY, 0.45 * self.sample_rate)]

    @cached_property
    def frequency(self) -> Array:
        """Of each cell of `spectrum`."""
        return np.tile(self.lines, len(self.window) // FRAME_ROWS - 1)

    @cached_property
    def window(self) -> Array:
        """Each row's weight: zero where it is not valid, and tapered so that the edges add no false lines."""
        inner = minimum_filter1d(self.valid.astype(np.float64), TAPER_ROWS, mode="constant")
        return np.asarray(uniform_filter1d(inner, TAPER_ROWS), dtype=np.float64)[1:-1]

    @cached_property
    def _basis(self) -> Array:
        """(2, lines, rows): the two halves of a sine-windowed cosine basis, with the droop of decimation undone."""
        row = np.arange(2 * FRAME_ROWS) + 0.5
        cycles_per_row = self.lines[:, None] * STEPS_PER_ROW * STEP
        waves = np.cos(math.tau * cycles_per_row * (row + FRAME_ROWS / 2)) * np.sin(math.pi * row / len(row))
        return np.stack(np.hsplit(waves * math.sqrt(2 / FRAME_ROWS) / np.sinc(cycles_per_row) ** 3, 2))

    def spectrum(self, columns: NDArray[Real]) -> Array:
        """(steps, K) -> (cells, K): a lapped cosine transform of the valid part, frame by frame.

        A chirp fills few cells and noise fills all, so weighing cells keeps most of the noise out of a fit.
        """
        rows = decimate(columns, STEPS_PER_ROW).reshape(len(self.window), -1)
        return self.spectrum_of_rows(rows).reshape(-1, *columns.shape[1:])

    def spectrum_of_rows(self, rows: NDArray[Real]) -> Array:
        """Like `spectrum`, for columns that are decimated already. They are overwritten."""
        rows *= self.window.astype(rows.dtype)[:, None]
        frames = rows.reshape(-1, FRAME_ROWS, rows.shape[1])
        first, second = self._basis.astype(rows.dtype)
        cells = first @ frames[:-1] + second @ frames[1:]
        return np.asarray(cells, dtype=np.float64).reshape(-1, rows.shape[1])

    def local_power(self, cells: Array, frames: float, lines: float) -> Array:
        """The mean square of a spectrum around each cell."""
        power = np.square(cells).reshape(-1, len(self.lines))
        across = power @ _blur(len(self.lines), lines)
        return np.asarray(gaussian_filter1d(across, frames, axis=0, mode="nearest", truncate=3.0), np.float64).ravel()

    @cached_property
    def coverage(self) -> Array:
        """The share of each cell's frame that is valid."""
        share = np.square(self.window).reshape(-1, FRAME_ROWS)
        rising = np.sin(math.pi * (np.arange(FRAME_ROWS) + 0.5) / (2 * FRAME_ROWS)) ** 2
        return np.repeat((share[:-1] @ rising + share[1:] @ rising[::-1]) / FRAME_ROWS, len(self.lines))

    @cached_property
    def noise(self) -> float:
        """The velocity's RMS in a cell that holds only noise, judged from the highest lines."""
        top = (self.frequency >= self.lines[2 * len(self.lines) // 3]) & (self.coverage >= self.coverage.max() / 2)
        return float(np.median(np.abs(self._velocity_cells[top]))) / 0.675 + 1e-6

    @cached_property
    def clarity(self) -> Array:
        """The velocity's power around each cell, over that of its noise."""
        return self.local_power(self._velocity_cells, 0.7, 0.9) / self.noise**2

    @cached_property
    def _velocity_cells(self) -> Array:
        return self.spectrum((self.noisy_velocity[1:] + self.noisy_velocity[:-1]) / 2)

    def delayed_effort(self, delay: float) -> Array:
        """The effort `delay` cycles earlier, which is what caused each velocity."""
        steps = np.arange(len(self.effort))
        return np.asarray(np.interp(steps - delay / STEP, steps, self.effort))

    def in_si(self) -> tuple[Array, Array]:
        """Each step's velocity in rad/s and acceleration in rad/s²."""
        return self.step_velocity * self.speed_rad_s, self.acceleration * self.speed_rad_s * self.band_hz

    def keeping(self, rows: NDArray[np.bool_]) -> "Prompt":
        return replace(self, valid=self.valid & rows)
