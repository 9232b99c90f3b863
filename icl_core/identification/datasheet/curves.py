"""Single terms of the model over the measured effort, from which the model's other terms have been taken away."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from icl_core.identification.datasheet.replay import Replay
from icl_core.identification.machine import Machine, Ripple
from icl_core.signals import Array

MOST_POINTS = 600
BINS = 150
CURVE_POINTS = 1200
MOST_PERIODS = 25  # more of them over the travel cannot be read, and are folded into two
HARMONIC = 0.01  # of an order's ratio to the largest ripple's
SEEN = 0.7  # of the cut-off: a ripple that passes faster has been filtered out of the residual


@dataclass(frozen=True, eq=False)
class Curve:
    """Against a speed in rad/s or a position in rad, both in ascending order."""

    x: Array
    model_a: Array
    points_x: Array
    points_a: Array


def friction_curve(machine: Machine, replays: Sequence[Replay]) -> Curve:
    """Without the offset. The points are evenly spread over the samples, from the slowest to the fastest."""
    speed, residual = (
        np.concatenate([getattr(each, name)[each.sliding] for each in replays])
        for name in ("velocity_rad_s", "residual_a")
    )
    order = np.argsort(speed)
    order = order[np.abs(speed[order]) >= np.abs(machine.speed_rad_s).min()]
    some = order[:: math.ceil(len(order) / MOST_POINTS) or 1]
    steady_a = np.interp(speed[some], machine.speed_rad_s, machine.friction_a)
    return Curve(machine.speed_rad_s, machine.friction_a, speed[some], steady_a + residual[some])


def position_curve(machine: Machine, replays: Sequence[Replay]) -> Curve | None:
    """The spring and the slower ripples, over the travel. None without a position."""
    low_rad, high_rad = machine.travel_rad
    slow = [each for each in _forces(machine) if each.order * (high_rad - low_rad) <= math.tau * MOST_PERIODS]
    x = np.linspace(low_rad, high_rad, CURVE_POINTS)
    model_a = _sum_a(slow, x) + machine.spring_a_rad * x
    return _over(x, model_a - model_a.mean(), replays)


def ripple_curve(machine: Machine, replays: Sequence[Replay]) -> Curve | None:
    """The largest of the finer ripples and its harmonics, with the whole travel folded into two of its periods."""
    travel_rad = float(np.ptp(machine.travel_rad))
    fine = [each for each in _forces(machine) if each.order * travel_rad > math.tau * MOST_PERIODS]
    if not fine:
        return None
    order = max(fine, key=lambda each: each.amplitude).order
    x = np.linspace(0, 2 * math.tau / order, CURVE_POINTS)
    multiples = [each for each in fine if abs(each.order / order - round(each.order / order)) < HARMONIC]
    return _over(x, _sum_a([each for each in multiples if each.order > order / 2], x), replays, folded_order=order)


def _forces(machine: Machine) -> list[Ripple]:
    return [ripple for ripple in machine.ripples if not ripple.in_inertia]


def _sum_a(ripples: Sequence[Ripple], position_rad: Array) -> Array:
    return sum(
        (each.amplitude * np.sin(each.order * position_rad + each.phase_rad) for each in ripples), 0 * position_rad
    )


def _over(x: Array, model_a: Array, replays: Sequence[Replay], folded_order: float = 0.0) -> Curve | None:
    """The curve, with the mean of the samples in each of `BINS` as its points."""
    sums = np.zeros((3, BINS))
    for each in replays:
        if each.position_rad is not None:
            seen = each.sliding & (np.abs(each.velocity_rad_s) * folded_order < math.tau * SEEN * each.cutoff_hz)
            position = each.position_rad[seen] % x[-1] if folded_order else each.position_rad[seen]
            effort_a = np.interp(position, x, model_a) + each.residual_a[seen]
            sums += [np.histogram(position, BINS, (x[0], x[-1]), weights=w)[0] for w in (None, position, effort_a)]
    if all(each.position_rad is None for each in replays):
        return None
    count, position, effort_a = sums[:, sums[0] > 0]
    return Curve(x, model_a, position / count, effort_a / count)
