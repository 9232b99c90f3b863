"""Captures made ready for fitting: one timeline, free of units, on a grid that follows from their own band.

Speed is in units of the peak, effort in units of its spread, and time in cycles of the band's edge. A fit sees the
timeline through `spectrum`, which treats regressors and effort alike and so biases neither.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.ndimage import gaussian_filter1d, minimum_filter1d, uniform_filter1d

from icl_core.signals.arrays import Array
from icl_core.signals.chip import TYPICAL_CURRENT_LAG_S
from icl_core.signals.resample import decimate
from icl_core.signals.spectrum import Complex

STEPS_PER_CYCLE = 64
STEP = 1 / STEPS_PER_CYCLE
STEPS_PER_ROW = 8
JOIN_STEPS = 4 * STEPS_PER_CYCLE  # before each stretch, for a model's states to settle
TOP_FREQUENCY = 3.0  # in bands; above it a pair shows noise and the controller
TAPER_ROWS = 5
FRAME_ROWS = 32  # frames are twice this long and overlap by half
CLEAR = 6.0  # from this many times its noise's power, a cell's velocity is the motor's own
STILL_NOISES = 2.0  # a row within this many times the noise is stuck, and one at twice that slides
STILL_SPEEDS = (0.003, 0.02)  # the range of that threshold
STUCK_WEIGHT = 0.02
LAG_SHARE = 0.22  # a current loop is the fastest in its drive, and lags by at most this share of the others' dead time
LONGEST_LAG = 0.015  # in cycles: a guessed lag turns the band's edge by no more than 5°

# What a position counts from: the log's own origin, the start of the one capture, or nothing that a move could share.
Frame = Literal["logged", "travel", "unknown"]


@cache
def _blur(count: int, width: float) -> Array:
    """A Gaussian filter as a matrix, which is far quicker to apply to short rows."""
    return np.asarray(gaussian_filter1d(np.eye(count), width, mode="nearest", truncate=3.0), np.float64)


@dataclass(frozen=True, eq=False)
class Prompt:
    velocity: Array  # (steps + 1,); step n lies between velocities n and n + 1
    noisy_velocity: Array  # the same, before the low-pass
    effort: Array  # (steps,)
    position: Array  # (steps,)
    valid: NDArray[np.bool_]  # (rows,); false in gaps and joins
    capture_of_row: NDArray[np.intp]
    band_hz: float
    speed_rad_s: float  # the unit of `velocity`
    effort_a: float  # the unit of `effort`
    sample_rate: float  # in bands
    measured_lag_s: float | None  # from a write to the current
    excited: float  # the share of the band that the motion itself reached
    frame: Frame
    has_detents: bool  # the drive says that it is a stepper
    row_weights: Array | None = None  # (rows,)

    def current_lag_s(self, delay: float) -> float:
        """From a write to the current. Where it was not measured, the guess is kept too short to do harm."""
        if self.measured_lag_s is not None:
            return self.measured_lag_s
        longest = min(LAG_SHARE * (max(delay, 0.0) + 1 / self.sample_rate), LONGEST_LAG)
        return min(TYPICAL_CURRENT_LAG_S, longest / self.band_hz)

    @property
    def position_unit_rad(self) -> float:
        return self.speed_rad_s / self.band_hz

    @cached_property
    def valid_steps(self) -> NDArray[np.bool_]:
        return self.valid.repeat(STEPS_PER_ROW)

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
        weights = 1.0 if self.row_weights is None else self.row_weights
        return np.asarray(weights * uniform_filter1d(inner, TAPER_ROWS), dtype=np.float64)[1:-1]

    @cached_property
    def _basis(self) -> Array:
        """(2, lines, rows): the two halves of a sine-windowed cosine basis, with the droop of decimation undone."""
        row = np.arange(2 * FRAME_ROWS) + 0.5
        cycles_per_row = self.lines[:, None] * STEPS_PER_ROW * STEP
        waves = np.cos(math.tau * cycles_per_row * (row + FRAME_ROWS / 2)) * np.sin(math.pi * row / len(row))
        return np.stack(np.hsplit(waves * math.sqrt(2 / FRAME_ROWS) / np.sinc(cycles_per_row) ** 3, 2))

    @cached_property
    def _single(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        return self.window.astype(np.float32), self._basis.astype(np.float32)

    def spectrum[Real: (np.float32, np.float64)](self, columns: NDArray[Real]) -> Array:
        """(steps, K) -> (cells, K): a lapped cosine transform of the valid part, frame by frame.

        A chirp fills few cells and noise fills all, so weighing cells keeps most of the noise out of a fit.
        """
        rows = decimate(columns, STEPS_PER_ROW).reshape(len(self.window), -1)
        return self.spectrum_of_rows(rows).reshape(-1, *columns.shape[1:])

    def spectrum_of_rows[Real: (np.float32, np.float64)](self, rows: NDArray[Real]) -> Array:
        """Like `spectrum`, for columns that are decimated already. They are overwritten."""
        window, (first, second) = self._single if rows.dtype == np.float32 else (self.window, self._basis)
        rows *= window[:, None]
        frames = rows.reshape(-1, FRAME_ROWS, rows.shape[1])
        cells = first @ frames[:-1] + second @ frames[1:]
        return np.asarray(cells, dtype=np.float64).reshape(-1, rows.shape[1])

    def rows_of(self, cells: Array) -> Array:
        """(cells,) -> (rows,): the transpose of `spectrum_of_rows`."""
        halves = cells.reshape(-1, len(self.lines)) @ self._basis
        frames = np.pad(halves[0], ((0, 1), (0, 0))) + np.pad(halves[1], ((1, 0), (0, 0)))
        return np.asarray(frames.ravel() * self.window)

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
        if self.row_weights is not None:
            return self._whole.noise
        top = (self.frequency >= self.lines[2 * len(self.lines) // 3]) & (self.coverage >= self.coverage.max() / 2)
        return float(np.median(np.abs(self._velocity_cells[top]))) / 0.675 + 1e-6

    @cached_property
    def clarity(self) -> Array:
        """The velocity's power around each cell, over that of its noise."""
        if self.row_weights is not None:
            return self._whole.clarity
        return self.local_power(self._velocity_cells, 0.7, 0.9) / self.noise**2

    @cached_property
    def _whole(self) -> Prompt:
        return replace(self, row_weights=None)

    def sliding(self) -> Prompt:
        """Without the rows in which the motor is stuck. There, friction takes up whatever the effort is."""
        still = np.clip(STILL_NOISES * self.noise, *STILL_SPEEDS)
        speed = np.abs(self.step_velocity).reshape(-1, STEPS_PER_ROW).max(axis=1)
        moving = np.clip(minimum_filter1d(speed, 3) / still - 1, 0, 1)
        return replace(self, row_weights=STUCK_WEIGHT + (1 - STUCK_WEIGHT) * uniform_filter1d(moving, 3))

    @cached_property
    def _velocity_cells(self) -> Array:
        return self.spectrum((self.noisy_velocity[1:] + self.noisy_velocity[:-1]) / 2)

    @cached_property
    def _effort_waves(self) -> tuple[Complex, Complex]:
        """The transform of the effort's rows, closed by a gentle ramp, and each line's jω."""
        rows = decimate(self.effort, STEPS_PER_ROW)
        size = 2 * fft.next_fast_len(len(rows) // 2 + FRAME_ROWS, real=True)
        closing = np.interp(np.linspace(0, 1, size - len(rows)), (0.25, 0.75), rows[[-1, 0]])
        return fft.rfft(np.append(rows, closing)), 1j * math.tau * fft.rfftfreq(size, STEPS_PER_ROW * STEP)

    def filtered_effort(self, responses: Callable[[Complex], Complex]) -> Array:
        """(cells, K): the effort's spectrum after each of K filters, given as (K, lines) responses to jω."""
        waves, s = self._effort_waves
        return self.spectrum_of_rows(np.ascontiguousarray(fft.irfft(waves * responses(s))[:, : len(self.window)].T))

    def delayed_effort(self, delays: Array) -> Array:
        """(cells, delays): the effort so many cycles earlier, which is what caused each velocity."""
        return self.filtered_effort(lambda s: np.exp(-np.outer(delays, s)))

    def in_si(self) -> tuple[Array, Array]:
        """Each step's velocity in rad/s and acceleration in rad/s²."""
        return self.step_velocity * self.speed_rad_s, self.acceleration * self.speed_rad_s * self.band_hz

    def keeping(self, rows: NDArray[np.bool_]) -> Prompt:
        return replace(self, valid=self.valid & rows)

    def settled(self, delay: float) -> Prompt:
        """Without the start of each stretch, whose speed answers an effort from before the capture."""
        rows = int(delay / (STEPS_PER_ROW * STEP))
        return self.keeping(np.roll(self.valid, rows)) if rows > 0 else self
