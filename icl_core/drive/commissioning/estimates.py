"""What the check's experiments mean: the current's lag, the PI's gains and the machine."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from icl_core.drive.commissioning.probes import Breakaway, CurrentStep
from icl_core.drive.safety.machine import Loop, Machine
from icl_core.drive.streaming.events import Channel
from icl_core.drive.streaming.trace import Trace
from icl_core.signals import Array

LAGS_S = np.geomspace(1e-4, 0.5, 110)
DELAYS_S = np.append(0.0, np.geomspace(5e-4, 0.02, 24))
WORTH_A_DELAY = 0.7  # of the error without one
WINDOW_S = 0.08
MOVING = 0.3  # of the jog's speed


class StepFit(NamedTuple):
    change_a: float  # by the end of the step, which a slow current loop has not caught up with
    noise_a: float  # of one reading
    lag_s: float  # the delay and the time constant together


def fit_step(step: CurrentStep) -> StepFit:
    after_s = (step.time_s - DELAYS_S[:, None, None]).clip(0)
    shapes = -np.expm1(-after_s / LAGS_S[:, None])  # (delays, lags, samples)
    shapes -= shapes.mean(axis=-1, keepdims=True)
    current_a = step.iq_a - step.iq_a.mean()
    changes_a = shapes @ current_a / (np.square(shapes).sum(axis=-1) + 1e-3)
    errors = np.square(changes_a[..., None] * shapes - current_a).sum(axis=-1)
    errors[0] *= WORTH_A_DELAY
    delay, lag = np.unravel_index(errors.argmin(), errors.shape)
    return StepFit(
        float(changes_a[delay, lag] * -np.expm1(-after_s[delay].max() / LAGS_S[lag])),
        math.sqrt(errors[delay, lag] / len(current_a)),
        float(DELAYS_S[delay] + LAGS_S[lag]),
    )


class GainsFit(NamedTuple):
    kp: float  # infinite if the current was mostly clipped
    ki: float
    kp_clarity: float = 1.0  # the size of its term over what the fit leaves unexplained
    ki_clarity: float = 1.0


def fit_gains(trace: Trace, loop: Loop, lag_s: float) -> GainsFit:
    """From the speed error and the current that it caused. A gain that is set to zero is left out."""
    target, velocity, current = trace.written(Channel.TARGET), trace.read(Channel.VELOCITY), trace.read(Channel.CURRENT)
    earlier_s = current.time_s - lag_s
    stair = target.held_at(earlier_s)
    settled = np.abs(stair - target.held_at(earlier_s - 2 * lag_s)) < 0.5 * loop.speed_rad_s
    usable = settled & (np.abs(current.values) < 0.97 * loop.current_a)
    if usable.sum() < settled.sum() / 3:
        return GainsFit(math.inf, math.inf)
    error = bool(loop.gains.kp_a_s_rad) * (stair - velocity.at(earlier_s))
    integral = bool(loop.gains.ki_a_rad) * (target.held_integral(earlier_s) - velocity.integral().at(earlier_s))
    # The sampled speed does not integrate exactly, so a long run is allowed a drift.
    knots_s = np.linspace(earlier_s[0], earlier_s[-1], 1 + int(np.ptp(earlier_s) / 0.7))
    drifts = [np.interp(earlier_s, knots_s, row) for row in np.eye(len(knots_s))]
    terms = np.column_stack([error, integral, *drifts])[usable]
    weights = np.linalg.lstsq(terms, current.values[usable])[0]
    left_a = np.std(current.values[usable] - terms @ weights) + 1e-6
    return GainsFit(*weights[:2].tolist(), *(np.std(terms * weights, axis=0)[:2] / left_a + 1e-6).tolist())


def fit_machine(trace: Trace, loop: Loop, filter_delay_s: float, breakaway: Breakaway) -> tuple[Machine, float] | None:
    """The rigid machine and its constant load, from the impulse in each short window. None if it hardly moved."""
    velocity, current = trace.read(Channel.VELOCITY), trace.read(Channel.CURRENT)
    speed, time_s = velocity.values, velocity.time_s - filter_delay_s
    width = max(round(WINDOW_S * loop.rate_hz), 2)
    if len(speed) < 4 * width:
        return None
    mean_rad_s = np.convolve(speed, np.ones(width + 1) / (width + 1), "valid")
    asked = np.sign(trace.written(Channel.TARGET).held_at(time_s))
    steady = (asked[width:] == asked[:-width]) & (asked[width:] * mean_rad_s > MOVING * loop.speed_rad_s)
    reach = width - 1 | 1
    steady &= np.convolve(steady, np.ones(reach), "same") == reach
    direction = steady * asked[width:]
    if min((direction > 0).sum(), (direction < 0).sum()) < max(0.1 * len(direction), 5):
        return None

    def change(values: Array) -> Array:
        """Averaged over neighbouring windows, or a chattering coupling would show only the motor's own inertia."""
        changes = np.convolve(values[width:] - values[:-width], np.ones(reach) / reach, "same")
        return np.asarray(changes[direction != 0], dtype=np.float64)

    span_s, impulse = change(time_s), change(current.integral().at(time_s))
    terms = np.column_stack(
        [change(speed), direction[direction != 0] * span_s, span_s, change(velocity.integral().values)]
    )
    solver = np.linalg.pinv(terms)
    inertia, coulomb, load, viscous = (solver @ impulse).tolist()

    # Where friction dominates and the link is slow, the jog hardly shows the inertia, and the pulse counts for more.
    variance = float(np.var(impulse - terms @ solver @ impulse) * solver[0] @ solver[0]) * (width + reach)
    by_pulse = breakaway.rough_inertia_a_s2_rad * max(1 - coulomb / breakaway.current_a, 0.15)
    inertia += (by_pulse - inertia) * variance / (variance + by_pulse**2)
    coulomb += min(viscous, 0.0) * loop.speed_rad_s  # friction that falls with speed counts at its lowest
    return Machine(
        max(inertia, min(by_pulse / 3, 2 * math.sqrt(variance)), by_pulse / 30), max(coulomb, 0.0), max(viscous, 0.0)
    ), load


def with_top_speed(machine: Machine, trace: Trace, usable_supply: float, current_a: float) -> Machine:
    """Where the back-EMF, with this current flowing, would use up the supply."""
    voltage = trace.read(Channel.VOLTAGE)
    causes = [trace.read(channel).at(voltage.time_s) for channel in (Channel.VELOCITY, Channel.CURRENT)]
    per_rad_s, per_a = np.linalg.lstsq(np.column_stack(causes), voltage.values)[0].tolist()
    spare = max(usable_supply - max(per_a, 0.0) * current_a, usable_supply / 2)
    return replace(machine, top_speed_rad_s=spare / per_rad_s if per_rad_s > 0 else math.inf)


def position_per_speed(trace: Trace, filter_delay_s: float) -> tuple[float, float]:
    """The distance by the position counter over that by the speed, which should be 1, and the doubt in it."""
    position, velocity = trace.read(Channel.POSITION), trace.read(Channel.VELOCITY)
    travelled = velocity.integral().at(position.time_s + filter_delay_s)
    missed_rad = np.linalg.norm(np.diff(velocity.values) * np.diff(velocity.time_s))  # between jumpy readings
    return float(np.polyfit(travelled, position.values, 1)[0]), float(2 * missed_rad / np.ptp(travelled))
