"""The effort that the model and physics give for a log's measured motion, beside the effort that was measured."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline
from scipy.ndimage import minimum_filter1d

from icl_core.errors import CaptureError
from icl_core.identification.band import excited_band_hz
from icl_core.identification.fitting.speed_filter import SpeedFilter
from icl_core.identification.fitting.terms import Motion
from icl_core.identification.machine import Machine
from icl_core.identification.physics import PhysicsFit
from icl_core.identification.position import aligned_rad
from icl_core.identification.preparation import GAP_PERIODS, MIN_SAMPLES
from icl_core.identification.prompt import STEP, STILL_NOISES, STILL_SPEEDS
from icl_core.signals import Array, Capture
from icl_core.signals.arrays import integrate, rms
from icl_core.signals.resample import low_passed
from icl_core.signals.spectrum import noise_level, on_even_grid

SHOWN_BANDS, SHOWN_EXCITED = 1.5, 3.0  # the lower of the two is the cut-off; above it, a differentiated speed is noise
HIGHEST_CUTOFF = 0.4  # of the sample rate
FEWEST_STEPS = 32  # in a cycle of the cut-off
MOST_STEPS = 2_000_000
EDGE_CYCLES = 1.0  # of the cut-off: at each end and around a gap, the filter has nothing to go on


@dataclass(frozen=True, eq=False)
class Replay:
    """One row for each sample of the log. All three efforts have passed the same zero-phase low-pass."""

    time_s: Array
    velocity_rad_s: Array  # when the effort acted, so without the delay of the reported speed
    position_rad: Array | None  # None unless it is in the model's frame
    measured_a: Array
    model_a: Array
    physics_a: Array
    sliding: NDArray[np.bool_]  # only these rows are scored: at rest, friction takes up any effort
    cutoff_hz: float
    model_log: Capture  # the log, with the model's unfiltered effort in place of its own

    @cached_property
    def residual_a(self) -> Array:
        return self.measured_a - self.model_a

    @cached_property
    def physics_residual_a(self) -> Array:
        return self.measured_a - self.physics_a

    @property
    def rmse_a(self) -> float:
        return rms(self.residual_a[self.sliding])

    @property
    def physics_rmse_a(self) -> float:
        return rms(self.physics_residual_a[self.sliding])

    @property
    def effort_rms_a(self) -> float:
        return rms(self.measured_a[self.sliding])

    @property
    def sentence(self) -> str:
        model, physics = (100 * error / self.effort_rms_a for error in (self.rmse_a, self.physics_rmse_a))
        return (
            f"The model misses the effort by {model:.1f} % and physics by {physics:.1f} % "
            f"(RMS while moving, below {self.cutoff_hz:.3g} Hz)."
        )


def replay(machine: Machine, physics: PhysicsFit, log: Capture, *, own: bool = False) -> Replay:
    """Nothing is fitted to the log. It is the machine's `own` if the model was fitted to it."""
    if len(log) < MIN_SAMPLES or np.ptp(log.velocity_rad_s) == 0 or np.ptp(log.iq_a) == 0:
        raise CaptureError("The log is too short or too still to check a model on. Record a move.")
    prompt, period_s = machine.prompt, log.period_s
    cutoff_hz = max(min(SHOWN_BANDS, SHOWN_EXCITED * prompt.excited) * prompt.band_hz, excited_band_hz(log))
    cutoff_hz = min(cutoff_hz, HIGHEST_CUTOFF / period_s)
    step_s = min(STEP / prompt.band_hz, 1 / (FEWEST_STEPS * cutoff_hz))

    def even(column: Array) -> Array:
        return on_even_grid(log, column)[: max(int(MOST_STEPS * step_s / period_s), MIN_SAMPLES)]

    def below(values: Array, frequency_hz: float, spacing_s: float = period_s) -> Array:
        return low_passed(values, lambda f: 1 / (1 + (f / (spacing_s * frequency_hz)) ** 8))

    time_s, reported, position_rad = even(log.time_s), even(log.velocity_rad_s), _position_rad(machine, log, own)
    rows_s = np.arange(len(time_s), dtype=np.float64) * period_s
    edges_s = np.arange(math.ceil(rows_s[-1] / step_s) + 1) * step_s
    middles_s = edges_s[:-1] + step_s / 2

    def in_rows(steps: Array, delay_s: float) -> Array:
        return np.interp(rows_s + delay_s, middles_s, below(steps, 0.5 / period_s, step_s))

    smooth = below(reported, 2 * cutoff_hz)
    speed = CubicSpline(rows_s, smooth)(edges_s)
    still_rad_s = float(np.clip(STILL_NOISES * noise_level(reported), *np.multiply(STILL_SPEEDS, np.abs(smooth).max())))
    physics = replace(physics, rest_rad_s=max(physics.rest_rad_s, still_rad_s))  # or noise would flip its friction
    physics_a = in_rows(physics.current_a((speed[1:] + speed[:-1]) / 2, np.diff(speed) / step_s), physics.delay_s)

    # A drive's filter smooths the speed as well as delaying it.
    speed_filter, per_step = SpeedFilter(machine.parameters.delay, machine.parameters.blur), step_s * prompt.band_hz
    speed = low_passed(speed, lambda f: np.exp(-speed_filter.log_smoothing(1j * math.tau * f / per_step).real))
    placed = None if position_rad is None else CubicSpline(rows_s, even(position_rad))
    position = None if placed is None else placed(middles_s) / prompt.position_unit_rad
    motion = Motion(speed / prompt.speed_rad_s, per_step, position, machine.travel)
    model_a = in_rows(machine.effort(motion, ease=False), machine.delay_s) * prompt.effort_a

    acting_s = (rows_s + machine.delay_s).clip(0, rows_s[-1])
    velocity_rad_s, measured_a = np.interp(acting_s, edges_s, speed), even(log.iq_a)
    target, moving = log.target_velocity_rad_s, np.abs(velocity_rad_s) > still_rad_s
    sliding = moving & _logged(log, time_s, EDGE_CYCLES / cutoff_hz + abs(machine.delay_s))
    return Replay(
        time_s,
        velocity_rad_s,
        None if placed is None else placed(acting_s),
        below(measured_a, cutoff_hz),
        below(model_a, cutoff_hz),
        below(physics_a, cutoff_hz),
        sliding if sliding.any() else moving,
        cutoff_hz,
        Capture(rows_s, reported, model_a, None if target is None else even(target), source=log.source),
    )


def _position_rad(machine: Machine, log: Capture, own: bool) -> Array | None:
    if machine.prompt.frame == "logged" and log.position_rad is not None:
        return aligned_rad(log.time_s, log.velocity_rad_s, log.position_rad)
    return integrate(log.time_s, log.velocity_rad_s) if own and machine.prompt.frame == "travel" else None


def _logged(log: Capture, time_s: Array, reach_s: float) -> NDArray[np.bool_]:
    """Which rows are at least this far from the log's ends and gaps."""
    spacing_s = np.diff(log.time_s)[(np.searchsorted(log.time_s, time_s) - 1).clip(0, len(log) - 2)]
    reach = min(math.ceil(reach_s / log.period_s), len(time_s) // 8)
    return np.asarray(minimum_filter1d(spacing_s <= GAP_PERIODS * log.period_s, 2 * reach + 1, mode="constant"))
