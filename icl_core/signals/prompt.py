"""Captures made ready for fitting: one timeline, free of units, on a grid that follows from their own band.

Speed is in units of the peak, effort in units of its spread, and time in cycles of the band's edge. A fit sees the
timeline through `spectrum`, which treats regressors and effort alike and so biases neither.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d, minimum_filter1d, uniform_filter1d

from icl_core.errors import CaptureError
from icl_core.signals.arrays import Array
from icl_core.signals.capture import Capture
from icl_core.signals.resample import TYPICAL_CURRENT_LAG_S, Real, decimate

STEPS_PER_CYCLE = 64
STEP = 1 / STEPS_PER_CYCLE
STEPS_PER_ROW = 8
TOP_FREQUENCY = 3.0  # in bands; above it a pair shows noise and the controller
BAND_ENERGY_SHARE = 0.96
OPPOSED = (0.6, 0.85)  # minus the cosine of their phase: from still a delayed inertia to clearly the controller
BAND_MARGIN = 1.3  # the last of the energy still informs
MIN_SAMPLES = 32
MIN_CYCLES = 8.0
MAX_STEPS = 500_000  # of a longer capture, evenly spread stretches are used
STRETCHES = 16
GAP_PERIODS = 4.5
JOIN_STEPS = 4 * STEPS_PER_CYCLE  # before each stretch, for a model's states to settle
TAPER_ROWS = 5
FRAME_ROWS = 32  # frames are twice this long and overlap by half


@cache
def _blur(count: int, width: float) -> Array:
    """A Gaussian filter as a matrix, which is far quicker to apply to short rows."""
    return np.asarray(gaussian_filter1d(np.eye(count), width, mode="nearest", truncate=3.0), np.float64)


@dataclass(frozen=True, eq=False)
class Prompt:
    velocity: Array  # (steps + 1,); step n lies between velocities n and n + 1
    effort: Array  # (steps,)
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
    def position(self) -> Array:
        """After each step, from the start."""
        return np.cumsum(self.step_velocity) * STEP

    @cached_property
    def travel(self) -> tuple[float, float]:
        return min(float(self.position.min()), 0.0), max(float(self.position.max()), 0.0) + 1e-6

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
        return self.spectrum(self.step_velocity)

    def delayed_effort(self, delay: float) -> Array:
        """The effort `delay` cycles earlier, which is what caused each velocity."""
        steps = np.arange(len(self.effort))
        return np.asarray(np.interp(steps - delay / STEP, steps, self.effort))

    def in_si(self) -> tuple[Array, Array]:
        """Each step's velocity in rad/s and acceleration in rad/s²."""
        return self.step_velocity * self.speed_rad_s, self.acceleration * self.speed_rad_s * self.band_hz

    def keeping(self, rows: NDArray[np.bool_]) -> "Prompt":
        return replace(self, valid=self.valid & rows)


def prepare(captures: Sequence[Capture]) -> Prompt:
    """Raises `CaptureError` for captures that hold no information."""
    _check(captures)
    band_hz = max(excited_band_hz(capture) for capture in captures)
    step_s = STEP / band_hz
    stretches = [_on_grid(capture, span, step_s) for capture in captures for span in _spans(capture, captures, step_s)]
    speed_rad_s = max(float(np.quantile(np.abs(velocity[::STEPS_PER_ROW]), 0.999)) for velocity, _, _ in stretches)
    effort_a = float(np.concatenate([effort for _, effort, _ in stretches]).std())

    parts = [
        [np.pad(part, (JOIN_STEPS, 0), mode="edge") for part in (v, e)] + [np.pad(ok, (JOIN_STEPS, 0))]
        for v, e, ok in stretches
    ]
    velocity, effort, valid = (np.concatenate(column) for column in zip(*parts, strict=True))
    rows = (math.ceil(len(effort) / (STEPS_PER_ROW * FRAME_ROWS)) + 1) * FRAME_ROWS + 2
    missing = rows * STEPS_PER_ROW - len(effort)
    lags_s = [capture.current_lag_s for capture in captures if capture.current_lag_s is not None]
    return Prompt(
        np.pad(velocity, (0, missing + 1), mode="edge") / speed_rad_s,
        np.pad(effort, (0, missing), mode="edge") / effort_a,
        np.asarray(np.pad(valid, (0, missing)).reshape(rows, STEPS_PER_ROW).all(axis=1)),
        band_hz,
        speed_rad_s,
        effort_a,
        min(1 / capture.period_s for capture in captures) / band_hz,
        float(np.mean(lags_s)) if lags_s else None,
    )


def _check(captures: Sequence[Capture]) -> None:
    if not captures:
        raise CaptureError("There is no capture to learn from.")
    if len(units := {capture.effort_unit for capture in captures}) > 1:
        raise CaptureError(f"The captures' efforts are in different units: {', '.join(sorted(units))}.")
    for capture in captures:
        if len(capture) < MIN_SAMPLES:
            raise CaptureError(f"The capture has {len(capture)} samples; at least {MIN_SAMPLES} are needed.")
        if not capture.velocity_rad_s.any():
            raise CaptureError("The motor never moved in this capture. Raise the PI gains or the current limit.")
        if np.ptp(capture.velocity_rad_s) == 0:
            raise CaptureError("The speed never changes in this capture. Record a chirp or another varied move.")
        if np.ptp(capture.iq_a) == 0:
            raise CaptureError("The current never changes in this capture. Check that i_q was recorded.")


def excited_band_hz(capture: Capture) -> float:
    """The frequency below which lies nearly all that speed and effort have in common above their noise floors."""
    count = min(round(capture.duration_s / capture.period_s) + 1, 4 * len(capture))
    time_s = np.linspace(capture.time_s[0], capture.time_s[-1], count)
    size = fft.next_fast_len(count, real=True)
    frequency_hz = np.arange(size) / (2 * size * (time_s[1] - time_s[0]))
    edges = np.unique(np.geomspace(8, size, 60).astype(int)) - 8
    edges = np.append(edges[:-1], size)
    shared, waves = np.ones(len(edges) - 1), []
    for signal in (capture.velocity_rad_s, capture.iq_a):
        even = np.interp(time_s, capture.time_s, signal)
        even = np.pad((even - even.mean()) / np.ptp(signal), (0, size - count), mode="symmetric")
        waves.append(fft.rfft(np.concatenate([even, np.zeros(size)]))[:-1])
        power = fft.dct(even) ** 2
        mean = np.add.reduceat(power, edges[:-1]) / np.diff(edges)
        floor = np.median(power[size // 2 :]) / 0.455  # the median of a squared normal variable
        shared *= np.sqrt(np.maximum(mean - 2 * floor, 1e-6 * mean))
    # Where the effort simply opposes the speed, the pair shows the controller answering noise or cogging.
    cross = waves[0].conj() * waves[1]
    opposition = -np.add.reduceat(cross.real, edges[:-1]) / (np.add.reduceat(np.abs(cross), edges[:-1]) + 1e-300)
    shared *= np.interp(opposition, OPPOSED, (1.0, 0.01))
    upper_hz = frequency_hz[edges[1:] - 1]
    energy = np.cumsum(shared * np.diff(edges) * upper_hz**0.75)
    band_hz = BAND_MARGIN * float(np.interp(BAND_ENERGY_SHARE * energy[-1], energy, upper_hz))
    return min(max(band_hz, MIN_CYCLES / capture.duration_s), 0.3 / capture.period_s)


def _spans(capture: Capture, captures: Sequence[Capture], step_s: float) -> list[slice]:
    share = MAX_STEPS * step_s / sum(other.duration_s for other in captures)
    if share >= 1:
        return [slice(None)]
    length = max(int(share * len(capture) / STRETCHES), MIN_SAMPLES)
    return [slice(start, start + length) for start in np.linspace(0, len(capture) - length, STRETCHES).astype(int)]


def _on_grid(capture: Capture, span: slice, step_s: float) -> tuple[Array, Array, NDArray[np.bool_]]:
    """Velocity at each step's start, effort at its middle, and whether samples were near."""
    time_s = capture.time_s[span] - capture.time_s[span][0]
    signals = np.column_stack([capture.velocity_rad_s[span], capture.iq_a[span]])
    # A spline would swing wildly across a gap, or between two samples that nearly coincide.
    apart = np.diff(time_s, prepend=-np.inf) > 0.1 * capture.period_s
    time_s, signals = time_s[apart], signals[apart]
    spacing_s = np.diff(time_s)
    gap = spacing_s > max(GAP_PERIODS * capture.period_s, STEPS_PER_ROW * step_s)
    wide = np.flatnonzero(spacing_s > GAP_PERIODS * capture.period_s)
    knots_s = np.union1d(time_s, np.concatenate([time_s[wide] + capture.period_s, time_s[wide + 1] - capture.period_s]))
    curve = CubicSpline(knots_s, np.column_stack([np.interp(knots_s, time_s, column) for column in signals.T]))

    # Means over a step, not point values, so that fast sampling averages its noise away.
    half_steps_s = np.arange(int(2 * time_s[-1] / step_s) + 1) * step_s / 2
    integral = curve.antiderivative()(half_steps_s)
    means = (integral[2:] - integral[:-2]) / step_s
    steps = len(means) // 2
    interval = np.searchsorted(time_s, half_steps_s[1 : 2 * steps : 2]) - 1
    return means[0 : 2 * steps : 2, 0], means[1 : 2 * steps : 2, 1], ~gap[interval]
