"""The header's filter, in Python."""

import math
from dataclasses import replace
from typing import Protocol

import numpy as np

from icl_core.control.online import kernel, shaping
from icl_core.control.online.constants import Model
from icl_core.errors import InputError
from icl_core.identification.machine import Machine
from icl_core.signals import Array, FeedforwardTable, Profile
from icl_core.signals.arrays import integrate
from icl_core.signals.profile import Track

METHOD = "filter"
SLOWEST_HZ = 100.0  # a table of slower rows is the mean of several steps


class Identified(Protocol):
    @property
    def learned(self) -> Machine: ...

    @property
    def current_limit_a(self) -> float | None: ...


class AxisFilter:
    """The whole model as a causal filter: call `step` once a period, with the target as it will be `lead_s` from now.

    `position_rad` is where the axis starts, in the capture's frame and with its whole turns. The current is clamped to
    `current_limit_a`, by default the capture's; with neither it is not clamped.
    """

    def __init__(
        self,
        identification: Identified,
        period_s: float,
        position_rad: float = math.nan,
        *,
        current_limit_a: float | None = None,
        measured_ripple: bool = False,
    ) -> None:
        if not kernel.is_period(period_s):
            bounds = f"{kernel.SHORTEST_PERIOD_S:g} to {kernel.LONGEST_PERIOD_S:g} s"
            raise InputError(f"The filter's period must be from {bounds}, not {period_s:g} s.")
        if current_limit_a is not None and not current_limit_a > 0:
            raise InputError(f"The current limit must be above zero, not {current_limit_a:g}.")
        machine, limit_a = identification.learned, current_limit_a or identification.current_limit_a or math.inf
        self.period_s, self.lead_s = period_s, float(machine.lead_s)
        self._model, self._mode = Model.of(machine, limit_a, measured_ripple), shaping.Mode.of(machine.coupling)
        self._state, self._shaper, self.tracker = kernel.State(), shaping.Shaper(), shaping.Tracker()
        self.reset(position_rad)

    def reset(self, position_rad: float = math.nan) -> None:
        """Start again from rest, as after the position has jumped."""
        kernel.init(self._model, self._state, self.period_s, float(position_rad))
        shaping.tracker_init(self._mode, self.tracker, self.period_s)
        shaping.shaper_init(self._mode, self._shaper, self.period_s)

    def step(self, position_rad: float, speed_rad_s: float, acceleration_rad_s2: float) -> float:
        """The feedforward current. The position may be wrapped by whole turns, or NaN if it is not known."""
        target = float(position_rad), float(speed_rad_s), float(acceleration_rad_s2)
        return kernel.step(self._model, self._state, *target)

    def ripple_a(self, measured_position_rad: float) -> float:
        """With `measured_ripple`, the periodic loads that `step` then leaves out. Call it once after each step."""
        return kernel.ripple_a(self._model, self._state, float(measured_position_rad))

    def load_setpoint(self, speed_rad_s: float, acceleration_rad_s2: float) -> float:
        """The motor's speed at which a sprung load follows this target. `tracker` has its acceleration and twist."""
        return shaping.load_setpoint(self._mode, self.tracker, float(speed_rad_s), float(acceleration_rad_s2))

    def shaped(self, speed_rad_s: float) -> float:
        """A speed that covers the same distance and does not excite a sprung load."""
        return shaping.shaped(self._mode, self._shaper, float(speed_rad_s))


def planned(move: Profile, time_s: Array, period_s: float) -> Array:
    """(ticks, 3): what a planner would give at these times. Position (or NaN), speed, and the period's acceleration."""
    earlier, speed, later = (
        np.interp(time_s + side * period_s, move.time_s, move.velocity_rad_s) for side in (-0.5, 0.0, 0.5)
    )
    position = np.full(len(time_s), np.nan)
    if move.stated_position_rad is not None:
        # Between rows the speed draws the curve, as only a slow difference from it is interpolated.
        travel = integrate(time_s, speed)
        rows = move.time_s >= min(time_s[0], move.time_s[-1])
        apart = move.stated_position_rad[rows] - np.interp(move.time_s[rows], time_s, travel)
        position = travel + np.interp(time_s, move.time_s[rows], apart)
    return np.column_stack([position, speed, (later - earlier) / period_s])


def _load_setpoint(identification: Identified, move: Profile) -> Profile:
    axis, speeds, twists = AxisFilter(identification, move.period_s), [], []
    for _, speed_rad_s, acceleration_rad_s2 in planned(move, move.time_s, move.period_s).tolist():
        speeds.append(axis.load_setpoint(speed_rad_s, acceleration_rad_s2))
        twists.append(axis.tracker.twist_rad)
    stated_rad = None if move.stated_position_rad is None else move.stated_position_rad + twists
    return Profile(move.time_s, np.array(speeds), stated_position_rad=stated_rad)


def filter_table(identification: Identified, move: Profile, track: Track = "motor") -> FeedforwardTable:
    """What the filter gives along an even move, with one step for each row. As in any table, no limit is applied."""
    if track == "load" and identification.learned.coupling:
        table = filter_table(identification, _load_setpoint(identification, move))
        return replace(table, load_target_rad_s=move.velocity_rad_s)
    steps = max(math.ceil(move.period_s * SLOWEST_HZ - 1e-6), 1)
    axis = AxisFilter(identification, move.period_s / steps, current_limit_a=math.inf)
    before = math.ceil(max(axis.lead_s, 0.0) / axis.period_s) + 1  # firmware already runs when the move comes in sight
    ticks = np.arange(-before, len(move) * steps) - (steps - 1) / 2
    targets = planned(move, move.time_s[0] + axis.lead_s + ticks * axis.period_s, axis.period_s)
    iq_a = np.array([axis.step(*target) for target in targets.tolist()])
    return FeedforwardTable.of(move, iq_a[before:].reshape(-1, steps).mean(axis=1), METHOD)
