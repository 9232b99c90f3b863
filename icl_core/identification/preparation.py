"""From captures to a prompt: their band is found, and they are put on its grid, joined and rid of noise."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline

from icl_core.errors import CaptureError
from icl_core.identification.band import excited_band_hz
from icl_core.identification.position import aligned_rad
from icl_core.identification.prompt import CLEAR, FRAME_ROWS, JOIN_STEPS, STEP, STEPS_PER_ROW, Frame, Prompt
from icl_core.signals.arrays import Array, integrate
from icl_core.signals.capture import Capture
from icl_core.signals.resample import low_passed

MIN_SAMPLES = 32
USUAL_CYCLES = 100.0  # a slower capture gets a finer grid than its band asks for, to show friction and ripple
FINEST = 8.0  # times its band
MAX_STEPS = 500_000  # of a longer capture, evenly spread stretches are used
STRETCHES = 16
GAP_PERIODS = 4.5
CLEAR_QUANTILE = 0.98  # a line counts as clear if a few of its frames are
LOWEST_CUTOFF = 1.5  # in bands
CUTOFF_MARGIN = 1.5  # over the highest clear line


def prepare(captures: Sequence[Capture]) -> Prompt:
    """Raises `CaptureError` for captures that hold no information."""
    _check(captures)
    excited_hz, rate_hz = max(map(excited_band_hz, captures)), min(1 / capture.period_s for capture in captures)
    fine_hz = min(USUAL_CYCLES / sum(capture.duration_s for capture in captures), FINEST * excited_hz, rate_hz / 8)
    band_hz = max(excited_hz, fine_hz)
    step_s = STEP / band_hz
    positions_rad, frame = _positions_rad(captures)
    spans = [(number, span) for number, run in enumerate(captures) for span in _spans(run, captures, step_s)]
    stretches = [_on_grid(captures[number], positions_rad[number], span, step_s) for number, span in spans]
    speed_rad_s = max(float(np.quantile(np.abs(velocity[::STEPS_PER_ROW]), 0.999)) for velocity, *_ in stretches)
    effort_a = float(np.concatenate([effort for _, effort, *_ in stretches]).std())

    parts = [
        [np.pad(part, (JOIN_STEPS, 0), mode="edge") for part in signals] + [np.pad(ok, (JOIN_STEPS, 0))]
        for *signals, ok in stretches
    ]
    velocity, effort, position, valid = (np.concatenate(column) for column in zip(*parts, strict=True))
    rows = (math.ceil(len(effort) / (STEPS_PER_ROW * FRAME_ROWS)) + 1) * FRAME_ROWS + 2
    missing = rows * STEPS_PER_ROW - len(effort)
    joins = np.cumsum([len(part[0]) for part in parts[:-1]], dtype=np.intp)
    lags_s = [capture.current_lag_s for capture in captures if capture.current_lag_s is not None]
    velocity = np.pad(velocity, (0, missing + 1), mode="edge") / speed_rad_s
    prompt = Prompt(
        velocity,
        velocity,
        np.pad(effort, (0, missing), mode="edge") / effort_a,
        np.pad(position, (0, missing), mode="edge") * band_hz / speed_rad_s,
        np.asarray(np.pad(valid, (0, missing)).reshape(rows, STEPS_PER_ROW).all(axis=1)),
        np.array([number for number, _ in spans])[np.searchsorted(joins, np.arange(rows) * STEPS_PER_ROW, "right")],
        band_hz,
        speed_rad_s,
        effort_a,
        rate_hz / band_hz,
        float(np.mean(lags_s)) if lags_s else None,
        excited_hz / band_hz,
        frame,
        any(capture.notes.get("setup_motor_type") == "stepper" for capture in captures),
    )
    return _denoised(prompt, joins)


def _denoised(prompt: Prompt, joins: NDArray[np.intp]) -> Prompt:
    """Low-pass the velocity above all that is clear in it.

    Weighing cells is not enough for friction. Noise flips its sign around each reversal, so that a sharp step passes
    for a soft one in the fit, and is then too sharp on a clean move.
    """
    clarity = np.quantile(prompt.clarity.reshape(-1, len(prompt.lines)), CLEAR_QUANTILE, axis=0)
    cutoff = max(CUTOFF_MARGIN * prompt.lines.max(initial=0, where=clarity > CLEAR), LOWEST_CUTOFF)
    smooth = [
        low_passed(part, lambda f: 1 / (1 + (f / STEP / cutoff) ** 8)) for part in np.split(prompt.velocity, joins)
    ]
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


def _spans(capture: Capture, captures: Sequence[Capture], step_s: float) -> list[slice]:
    share = MAX_STEPS * step_s / sum(other.duration_s for other in captures)
    if share >= 1:
        return [slice(None)]
    length = max(int(share * len(capture) / STRETCHES), MIN_SAMPLES)
    return [slice(start, start + length) for start in np.linspace(0, len(capture) - length, STRETCHES).astype(int)]


def _positions_rad(captures: Sequence[Capture]) -> tuple[list[Array], Frame]:
    """The logged positions where all have one that agrees with the speed, and otherwise each one's travel."""
    given = [(run.time_s, run.velocity_rad_s, run.position_rad) for run in captures if run.position_rad is not None]
    logged = [position_rad for columns in given if (position_rad := aligned_rad(*columns)) is not None]
    if len(logged) == len(captures):
        return logged, "logged"
    travels_rad = [integrate(run.time_s, run.velocity_rad_s) for run in captures]
    return travels_rad, "travel" if len(captures) == 1 and not given else "unknown"


def _on_grid(
    capture: Capture, position_rad: Array, span: slice, step_s: float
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
    half_steps_s, antiderivative = np.arange(int(2 * time_s[-1] / step_s) + 1) * step_s / 2, curve.antiderivative()
    integral = antiderivative(half_steps_s)
    means = (integral[2:] - integral[:-2]) / step_s
    steps = len(means) // 2
    interval = np.searchsorted(time_s, half_steps_s[1 : 2 * steps : 2]) - 1
    # The speed draws the position's curve between samples, and the position corrects the speed's drift.
    drift_rad = position_rad[span][apart] - antiderivative(time_s)[:, 0]
    middles = slice(2, 2 * steps + 2, 2)
    position_rad = integral[middles, 0] + np.interp(half_steps_s[middles], time_s, drift_rad)
    return means[0 : 2 * steps : 2, 0], means[1 : 2 * steps : 2, 1], position_rad, ~gap[interval]
