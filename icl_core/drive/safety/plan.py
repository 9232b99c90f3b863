"""From a table to the setpoints of one run, previewed against the limits before anything moves."""

import math
from dataclasses import dataclass

import numpy as np

from icl_core.drive.safety.machine import Follower, Loop, Machine
from icl_core.drive.tmc9660.units import MAX_OFFSET_A
from icl_core.errors import InputError
from icl_core.signals import Array, FeedforwardTable, Limits
from icl_core.signals.units import RPM

LONGEST_MOVE_S = 3600.0
SETTLE_S = 0.3  # at rest, while the feedforward goes to or from the table's resting value
SETTLE_IN_MOTION_S = 1.0
SPEED_SHARE = 0.98  # of the limit; the rest is for ripple and noise
TRAVEL_MARGIN = 0.03  # of the whole travel, at each end
APPROACH_SHARE = 0.3  # of the current limit, for getting up to a table's first speed


@dataclass(frozen=True, eq=False)
class Plan:
    """One target and one feedforward for each tick."""

    rate_hz: float
    target_rad_s: list[float]
    feedforward_a: list[float]

    @property
    def duration_s(self) -> float:
        return (len(self.target_rad_s) - 1) / self.rate_hz

    def at(self, time_s: float) -> tuple[float, float] | None:
        """The mean of the staircases over one period, which on a tick is that tick's row."""
        row, part = divmod(max(time_s, 0.0) * self.rate_hz, 1)
        targets, currents, n = self.target_rad_s, self.feedforward_a, int(row)
        if n + 1 >= len(targets):
            return None
        return targets[n] + part * (targets[n + 1] - targets[n]), currents[n] + part * (currents[n + 1] - currents[n])


@dataclass(frozen=True, eq=False)
class Move:
    plan: Plan
    start_s: float  # of the table, in the plan
    feedforward_a: Array  # at each of the table's ticks, after clipping
    clipping: str | None  # a sentence for the user, if any was needed
    start_range_rad: tuple[float, float]  # where the axis may stand at the start


def plan_move(table: FeedforwardTable, loop: Loop, machine: Machine, limits: Limits) -> Move:
    """Add a settled start and a way back to rest, and refuse what does not fit."""
    _check_table(table, limits)
    time_s = np.arange(math.ceil(table.duration_s * loop.rate_hz - 1e-6) + 1) / loop.rate_hz
    target = _tick_means(table, table.velocity_rad_s, time_s, loop.rate_hz)
    most_a = min(loop.current_a, MAX_OFFSET_A * abs(loop.offset_scale or 1.0))
    wanted_a = _tick_means(table, table.iq_a.clip(-10 * most_a, 10 * most_a), time_s, loop.rate_hz)
    clipped_a = wanted_a.clip(-most_a, most_a)

    # An integrator would absorb an error in the table's resting value only by letting the axis drift. The
    # part that friction cannot hold is therefore taken off here, which leaves the same total current.
    rests = not target[:3].any() and np.ptp(clipped_a[:3]) < 0.5 * machine.coulomb_a
    error_a = clipped_a[0] - loop.holding_a if rests or not clipped_a.any() else 0.0
    band_a = 0.0 if limits.load_can_fall else machine.coulomb_a
    absorbed_a = error_a - min(max(error_a, -band_a), band_a)
    sent_a = (clipped_a - absorbed_a).clip(-most_a, most_a)

    lead_in = _approach(target[0], sent_a[0] if rests or target[0] else loop.holding_a, loop, machine)
    lead_out = _approach(target[-1], sent_a[-1] if target[-1] else loop.holding_a, loop, machine, hold=False)[:, ::-1]
    targets, currents = np.concatenate([lead_in, [target, sent_a], lead_out], axis=1).tolist()
    plan = Plan(loop.rate_hz, targets, currents)
    start_range_rad = _fit_travel(*_preview(plan, loop, machine, limits), limits)

    first = lead_in.shape[1]
    played_a = np.array(plan.feedforward_a[first : first + len(target)])
    slowed = np.abs(played_a - sent_a) > 1e-3
    limited = np.abs(sent_a + absorbed_a - wanted_a) > 1e-3
    reasons = {f"at {most_a:.3g} A": limited, "for the speed limit, in case the link is lost,": slowed}
    parts = [f"{reason} in {rows.sum()} of {len(rows)} rows" for reason, rows in reasons.items() if rows.any()]
    clipping = f"The feedforward is clipped {', and '.join(parts)}." if parts else None
    return Move(plan, first / loop.rate_hz, played_a + absorbed_a, clipping, start_range_rad)


def _check_table(table: FeedforwardTable, limits: Limits) -> None:
    if table.effort_unit != "A":
        raise InputError(f"The table's effort is in {table.effort_unit}, not amperes, so a drive cannot play it.")
    if table.duration_s > LONGEST_MOVE_S:
        raise InputError(f"The move lasts {table.duration_s:g} s, and a run at most {LONGEST_MOVE_S:g} s. Split it.")
    if (peak_rad_s := np.abs(table.velocity_rad_s).max()) > limits.max_speed_rad_s * (1 + 1e-9):
        raise InputError(
            f"The move reaches {peak_rad_s / RPM:.4g} rpm, and the limit is {limits.max_speed_rad_s / RPM:.4g} rpm."
        )


def _tick_means(table: FeedforwardTable, values: Array, time_s: Array, rate_hz: float) -> Array:
    if abs(table.period_s * rate_hz - 1) < 1e-9:
        return values
    rows = (np.append(time_s, time_s[-1] + 1 / rate_hz) - 0.5 / rate_hz) / table.period_s + 0.5
    inside = rows.clip(0, len(values))
    area = np.interp(inside, np.arange(len(values) + 1), np.append(0.0, np.cumsum(values)))
    area += (rows - inside) * np.where(rows < 0, values[0], values[-1])
    means: Array = (np.diff(area) * table.period_s * rate_hz).round(9)
    return means


def _approach(speed_rad_s: float, current_a: float, loop: Loop, machine: Machine, *, hold: bool = True) -> Array:
    """Rows of target and feedforward, from rest to these values."""
    ramp_s = max(abs(speed_rad_s) * machine.inertia_a_s2_rad / (APPROACH_SHARE * loop.current_a), SETTLE_S / 2)
    hold_s = (SETTLE_IN_MOTION_S if speed_rad_s else SETTLE_S / 2) if hold else 0.0
    ramp_s += SETTLE_S * bool(speed_rad_s)
    share = np.minimum(np.arange(-1, (ramp_s + hold_s) * loop.rate_hz).clip(0) / (ramp_s * loop.rate_hz), 1.0)
    return np.array([share * speed_rad_s, loop.holding_a + share * (current_a - loop.holding_a)])


def _preview(plan: Plan, loop: Loop, machine: Machine, limits: Limits) -> tuple[float, float]:
    """How far the move can reach each way, should the link be lost at its worst moment.

    Feedforward that would then drive the motor past the speed limit is cut back in the plan.
    """
    model, most_rad_s = Follower(loop, machine), SPEED_SHARE * limits.max_speed_rad_s
    low_rad = high_rad = 0.0
    for row, (target, current_a) in enumerate(zip(plan.target_rad_s, plan.feedforward_a, strict=True)):
        stale_rad_s = model.stale_speed_rad_s(target, current_a)
        if abs(stale_rad_s) > most_rad_s:
            sign = math.copysign(1.0, stale_rad_s)
            cut_a = min(model.feedforward_for(abs(stale_rad_s) - most_rad_s), sign * (current_a - loop.holding_a))
            current_a = plan.feedforward_a[row] = current_a - sign * max(cut_a, 0.0)
            stale_rad_s = model.stale_speed_rad_s(target, current_a)
        model.step(1 / plan.rate_hz, target, current_a)
        if max(abs(model.speed_rad_s), SPEED_SHARE * abs(stale_rad_s)) > limits.max_speed_rad_s:
            raise InputError(
                f"With these gains the motor could overshoot its limit of {limits.max_speed_rad_s / RPM:.4g} rpm. "
                "Make the move slower or gentler."
            )
        if limits.travel_rad:
            high_rad = max(high_rad, model.position_rad + machine.reserve_rad(max(model.speed_rad_s, stale_rad_s, 0.0)))
            low_rad = min(low_rad, model.position_rad + machine.reserve_rad(min(model.speed_rad_s, stale_rad_s, 0.0)))
    return low_rad, high_rad


def travel_margin_rad(limits: Limits) -> float:
    return TRAVEL_MARGIN * (limits.travel_rad[1] - limits.travel_rad[0]) if limits.travel_rad else 0.0


def _fit_travel(low_rad: float, high_rad: float, limits: Limits) -> tuple[float, float]:
    if limits.travel_rad is None:
        return -math.inf, math.inf
    margin_rad = travel_margin_rad(limits)
    lowest, highest = limits.travel_rad[0] + margin_rad - low_rad, limits.travel_rad[1] - margin_rad - high_rad
    if lowest > highest:
        raise InputError(
            f"The move needs {describe_distance(high_rad - low_rad + 2 * margin_rad, limits)}, with room to stop "
            f"should the link be lost, and the travel is {describe_distance(np.ptp(limits.travel_rad), limits)}. "
            "Make it shorter or slower."
        )
    return lowest, highest


def describe_distance(distance_rad: float, limits: Limits) -> str:
    turns = distance_rad / math.tau
    return f"{turns * limits.lead_m * 1e3:z.1f} mm" if limits.lead_m else f"{turns:z.2f} turns"
