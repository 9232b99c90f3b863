"""What the check's experiments mean: the current's lag, the PI's gains and the machine."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from icl_core.drive.events import Channel
from icl_core.drive.machine import Loop, Machine
from icl_core.drive.probes import OffsetStep
from icl_core.drive.trace import Series, Trace
from icl_core.signals import Array

LAGS_S = np.geomspace(1e-4, 0.05, 80)
DELAYS_S = np.append(0.0, np.geomspace(5e-4, 0.02, 24))
WORTH_A_DELAY = 0.7  # of the error without one
WINDOW_S = 0.08
MOVING = 0.15  # of the peak speed


class StepFit(NamedTuple):
    change_a: float
    lag_s: float  # the delay and the time constant together


def fit_step(step: OffsetStep) -> StepFit:
    after_s = (step.time_s - DELAYS_S[:, None, None]).clip(0)
    shapes = -np.expm1(-after_s / LAGS_S[:, None])  # (delays, lags, samples)
    shapes -= shapes.mean(axis=-1, keepdims=True)
    current_a = step.iq_a - step.iq_a.mean()
    changes_a = shapes @ current_a / np.square(shapes).sum(axis=-1)
    errors = np.square(changes_a[..., None] * shapes - current_a).sum(axis=-1)
    errors[0] *= WORTH_A_DELAY
    delay, lag = np.unravel_index(errors.argmin(), errors.shape)
    return StepFit(float(changes_a[delay, lag]), float(DELAYS_S[delay] + LAGS_S[lag]))


def fit_gains(trace: Trace, loop: Loop, lag_s: float, *, with_integral: bool = True) -> tuple[float, float]:
    """kp and ki, from the speed error and the current that it caused."""
    target, velocity, current = trace.written(Channel.TARGET), trace.read(Channel.VELOCITY), trace.read(Channel.CURRENT)
    earlier_s = current.time_s - lag_s
    stair = target.held_at(earlier_s)
    settled = np.abs(stair - target.held_at(earlier_s - 2 * lag_s)) < 0.5 * loop.speed_rad_s
    usable = settled & (np.abs(current.values) < 0.97 * loop.current_a)
    error = stair - velocity.at(earlier_s)
    integral = with_integral * (target.held_integral(earlier_s) - velocity.integral().at(earlier_s))
    # The sampled speed does not integrate exactly, so a long run is allowed a drift.
    knots_s = np.linspace(earlier_s[0], earlier_s[-1], 1 + int(np.ptp(earlier_s) / 0.7))
    drifts = [np.interp(earlier_s, knots_s, row) for row in np.eye(len(knots_s))]
    kp, ki = np.linalg.lstsq(np.column_stack([error, integral, *drifts])[usable], current.values[usable])[0][:2]
    return float(kp), float(ki)


def fit_machine(trace: Trace, loop: Loop, filter_delay_s: float) -> tuple[Machine, float] | None:
    """The rigid machine and its constant load, from the impulse in each short window. None if it hardly moved."""
    velocity, current = trace.read(Channel.VELOCITY), trace.read(Channel.CURRENT)
    speed, time_s = velocity.values, velocity.time_s - filter_delay_s
    width = max(round(WINDOW_S * loop.rate_hz), 2)
    if len(speed) < 4 * width or min(speed.max(), -speed.min()) < 0.4 * loop.speed_rad_s:
        return None
    windows = np.lib.stride_tricks.sliding_window_view(speed, width + 1) / np.abs(speed).max()
    direction = 1.0 * (windows.min(axis=1) > MOVING) - (windows.max(axis=1) < -MOVING)
    if min((direction > 0).sum(), (direction < 0).sum()) < 2 * width:
        return None

    def change(values: Array) -> Array:
        return (values[width:] - values[:-width])[direction != 0]

    span_s, impulse = change(time_s), change(current.integral().at(time_s))
    terms = np.column_stack(
        [change(speed), direction[direction != 0] * span_s, span_s, change(velocity.integral().values)]
    )
    inertia, coulomb, load, viscous = np.linalg.lstsq(terms, impulse)[0].tolist()
    if viscous < 0:
        (inertia, coulomb, load), viscous = np.linalg.lstsq(terms[:, :3], impulse)[0].tolist(), 0.0
    return (Machine(inertia, max(coulomb, 0.0), viscous), load) if inertia > 0 else None


def with_top_speed(machine: Machine, trace: Trace, usable_supply: float, current_a: float) -> Machine:
    """Where the back-EMF, with this current flowing, would use up the supply."""
    voltage = trace.read(Channel.VOLTAGE)
    causes = [trace.read(channel).at(voltage.time_s) for channel in (Channel.VELOCITY, Channel.CURRENT)]
    per_rad_s, per_a = np.linalg.lstsq(np.column_stack(causes), voltage.values)[0].tolist()
    spare = max(usable_supply - max(per_a, 0.0) * current_a, usable_supply / 2)
    return replace(machine, top_speed_rad_s=spare / per_rad_s if per_rad_s > 0 else math.inf)


def position_per_speed(trace: Trace, filter_delay_s: float) -> float:
    """The distance by the position counter, over that by the integral of the speed. It should be 1."""
    position: Series = trace.read(Channel.POSITION)
    travelled = trace.read(Channel.VELOCITY).integral().at(position.time_s + filter_delay_s)
    return float(np.polyfit(travelled, position.values, 1)[0])
