"""From captures to a prompt: their band is found, and they are put on its grid, joined and rid of noise."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.interpolate import CubicSpline

from icl_core.errors import CaptureError
from icl_core.identification.prompt import CLEAR, FRAME_ROWS, STEP, STEPS_PER_CYCLE, STEPS_PER_ROW, Prompt
from icl_core.signals.arrays import Array, integrate
from icl_core.signals.capture import Capture

BAND_ENERGY_SHARE = 0.96
OPPOSED = (0.6, 0.85)  # minus the cosine of their phase: from still a delayed inertia to clearly the controller
BAND_MARGIN = 1.3  # the last of the energy still informs
MIN_SAMPLES = 32
MIN_CYCLES = 8.0
MAX_STEPS = 500_000  # of a longer capture, evenly spread stretches are used
STRETCHES = 16
GAP_PERIODS = 4.5
JOIN_STEPS = 4 * STEPS_PER_CYCLE  # before each stretch, for a model's states to settle
AT_REST = 0.05  # of the peak speed
CLEAR_QUANTILE = 0.98  # a line counts as clear if a few of its frames are
CUTOFF_MARGIN = 1.3  # over the highest clear line


def prepare(captures: Sequence[Capture]) -> Prompt:
    """Raises `CaptureError` for captures that hold no information."""
    _check(captures)
    band_hz = max(excited_band_hz(capture) for capture in captures)
    step_s = STEP / band_hz
    stretches = [
        _on_grid(capture, span, step_s, position_rad[span][0])
        for capture, position_rad in zip(captures, map(_position_rad, captures), strict=True)
        for span in _spans(capture, captures, step_s)
    ]
    speed_rad_s = max(float(np.quantile(np.abs(velocity[::STEPS_PER_ROW]), 0.999)) for velocity, *_ in stretches)
    effort_a = float(np.concatenate([effort for _, effort, *_ in stretches]).std())

    parts = [
        [np.pad(part, (JOIN_STEPS, 0), mode="edge") for part in signals] + [np.pad(ok, (JOIN_STEPS, 0))]
        for *signals, ok in stretches
    ]
    velocity, effort, position, valid = (np.concatenate(column) for column in zip(*parts, strict=True))
    rows = (math.ceil(len(effort) / (STEPS_PER_ROW * FRAME_ROWS)) + 1) * FRAME_ROWS + 2
    missing = rows * STEPS_PER_ROW - len(effort)
    lags_s = [capture.current_lag_s for capture in captures if capture.current_lag_s is not None]
    velocity = np.pad(velocity, (0, missing + 1), mode="edge") / speed_rad_s
    prompt = Prompt(
        velocity,
        velocity,
        np.pad(effort, (0, missing), mode="edge") / effort_a,
        np.pad(position, (0, missing), mode="edge") * band_hz / speed_rad_s,
        np.asarray(np.pad(valid, (0, missing)).reshape(rows, STEPS_PER_ROW).all(axis=1)),
        band_hz,
        speed_rad_s,
        effort_a,
        min(1 / capture.period_s for capture in captures) / band_hz,
        float(np.mean(lags_s)) if lags_s else None,
    )
    return _denoised(prompt, joins=np.cumsum([len(part[0]) for part in parts[:-1]], dtype=np.intp))


def _denoised(prompt: Prompt, joins: NDArray[np.intp]) -> Prompt:
    """Low-pass the velocity above all that is clear in it.

    Weighing cells is not enough for friction. Noise flips its sign around each reversal, so that a sharp step passes
    for a soft one in the fit, and is then too sharp on a clean move.
    """
    clarity = np.quantile(prompt.clarity.reshape(-1, len(prompt.lines)), CLEAR_QUANTILE, axis=0)
    cutoff = max(CUTOFF_MARGIN * prompt.lines.max(initial=0, where=clarity > CLEAR), 1.0)
    smooth = []
    for stretch in np.split(prompt.velocity, joins):
        size = fft.next_fast_len(len(stretch), real=True)
        waves = fft.dct(np.pad(stretch, (0, size - len(stretch)), mode="edge"))
        smooth.append(fft.idct(waves / (1 + (np.arange(size) / (2 * size * STEP * cutoff)) ** 8))[: len(stretch)])
    return replace(prompt, velocity=np.concatenate(smooth))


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


def _position_rad(capture: Capture) -> Array:
    """From where the capture rested at first. One that starts in motion has no such place, and its mean stands in."""
    speed = capture.velocity_rad_s
    position_rad = integrate(capture.time_s, speed)
    return np.asarray(position_rad - position_rad.mean() * (abs(speed[0]) > AT_REST * np.abs(speed).max()))


def _on_grid(
    capture: Capture, span: slice, step_s: float, start_rad: float
) -> tuple[Array, Array, Array, NDArray[np.bool_]]:
    """Velocity at each step's start, effort and position at its middle, and whether samples were near."""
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
    position_rad = start_rad + integral[2 : 2 * steps + 2 : 2, 0]
    return means[0 : 2 * steps : 2, 0], means[1 : 2 * steps : 2, 1], position_rad, ~gap[interval]
