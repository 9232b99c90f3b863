"""From a table to the setpoints of one run, previewed against the limits before anything moves."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from icl_core.drive.safety.machine import SLOW_LINK_HZ, Follower, Loop, Machine
from icl_core.drive.safety.ripple import sent_a
from icl_core.errors import InputError
from icl_core.signals import Array, FeedforwardTable, Limits
from icl_core.signals.units import RPM

LONGEST_MOVE_S = 3600.0
SETTLE_S = 0.3  # at rest, while the feedforward goes to or from the table's resting value
SETTLE_IN_MOTION_S = 1.0
SPEED_SHARE = 0.98  # of the limit, for the speed that a lost link could leave
FASTEST_SHARE = 0.95  # of the limit, for the move itself; the rest is for ripple and noise
BLIND_TICKS = 1.25  # from a sensor's failure until the next reading has been acted on
LOOKUP_TICK = 1.25  # times as long, where it also reads the position for a map
START_SLACK = 3.0  # in margins of the travel, for what the preview cannot foresee
TRAVEL_MARGIN = 0.03  # of the whole travel, at each end
CLIPPED_SHARE = 0.7  # of the travel that a move leaves spare, which its feedforward may use up
APPROACH_SHARE = 0.3  # of the current limit, for getting up to a table's first speed


@dataclass(frozen=True, eq=False)
class Plan:
    """One target and one feedforward for each tick."""

    rate_hz: float
    target_rad_s: list[float]
    feedforward_a: list[float]
    load_a: list[float] | None = None  # added to the feedforward: how the load changes with the position
    start_rad: float | None = None  # where the move states it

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

    def load_at(self, time_s: float) -> float:
        return self.load_a[self._row(time_s + 0.5 / self.rate_hz)] if self.load_a else 0.0

    def travel_rad(self, time_s: float) -> float:
        """The integral of `at`."""
        n, time_s = self._row(time_s), min(max(time_s, 0.0), self.duration_s)
        speed_rad_s = (self.at(time_s) or (0.0, 0.0))[0]
        return self._travels_rad[n] + (time_s - n / self.rate_hz) * (self.target_rad_s[n] + speed_rad_s) / 2

    def _row(self, time_s: float) -> int:
        return min(max(int(time_s * self.rate_hz), 0), len(self.target_rad_s) - 1)

    @cached_property
    def _travels_rad(self) -> list[float]:
        return list(accumulate((sum(pair) / 2 / self.rate_hz for pair in pairwise(self.target_rad_s)), initial=0.0))


@dataclass(frozen=True, eq=False)
class Move:
    plan: Plan
    start_s: float  # of the table, in the plan
    feedforward_a: Array  # at each of the table's ticks, after clipping
    clipping: str | None  # a sentence for the user, if any was needed
    start_range_rad: tuple[float, float]  # where the axis may stand at the start

    @property
    def stated_start_rad(self) -> float | None:
        """Where it has to, for a table that states its positions."""
        return self.plan.start_rad

    def start_from(self, position_rad: float, limits: Limits) -> float:
        """Where the axis is, if the move fits easily from there, and otherwise as near the origin as it does."""
        if self.stated_start_rad is not None:
            return self.stated_start_rad
        low_rad, high_rad = self.start_range_rad
        slack_rad = min(START_SLACK * travel_margin_rad(limits), (high_rad - low_rad) / 2)
        if low_rad + 0.9 * slack_rad <= position_rad <= high_rad - 0.9 * slack_rad:
            return position_rad
        return min(max(0.0, low_rad + slack_rad), high_rad - slack_rad)


def unseen_speed_rad_s(loop: Loop, machine: Machine) -> float:
    """What full current adds before a guard can know that the encoder has failed.

    One that also commutates holds the rotor while it is dead. But it may come back with the torque reversed, and a
    slow link shows that too late.
    """
    is_at_risk = machine.can_run_away or loop.rate_hz < SLOW_LINK_HZ
    blind_s = BLIND_TICKS * (LOOKUP_TICK if loop.ripple else 1.0) / loop.rate_hz + machine.delay_s
    return loop.current_a / machine.inertia_a_s2_rad * blind_s if is_at_risk else 0.0


def fastest_rad_s(loop: Loop, machine: Machine, limits: Limits) -> float:
    """For any move. A rotor so light that no useful speed leaves it that room is kept to half its limit."""
    limit_rad_s = limits.max_speed_rad_s
    return min(max(limit_rad_s - unseen_speed_rad_s(loop, machine), limit_rad_s / 2), FASTEST_SHARE * limit_rad_s)


def plan_move(
    table: FeedforwardTable, loop: Loop, machine: Machine, limits: Limits, load_a: Array | None = None
) -> Move:
    """Add a settled start and a way back to rest, and refuse what does not fit.

    `load_a` is the part of each row that only bears a load which changes with position, such as an arm's weight.
    """
    _check_table(table, limits)
    _check_speed(float(np.abs(table.velocity_rad_s).max()), loop, machine, limits)
    time_s = np.arange(math.ceil(table.duration_s * loop.rate_hz - 1e-6) + 1) / loop.rate_hz
    target = _tick_means(table, table.velocity_rad_s, time_s, loop.rate_hz)
    most_a = min(loop.current_a, loop.most_feedforward_a)
    wanted_a = _tick_means(table, table.iq_a.clip(-10 * most_a, 10 * most_a), time_s, loop.rate_hz)
    clipped_a = wanted_a.clip(-most_a, most_a)

    # An integrator would absorb an error in the table's resting value only by letting the axis drift. The
    # part that friction cannot hold is therefore taken off here, which leaves the same total current.
    rests = not target[:3].any() and np.ptp(clipped_a[:3]) < 0.5 * machine.coulomb_a
    error_a = clipped_a[0] - loop.holding_a if rests or not clipped_a.any() else 0.0
    band_a = 0.0 if limits.load_can_fall else machine.coulomb_a
    absorbed_a = error_a - min(max(error_a, -band_a), band_a)
    borne_a = np.zeros(len(target)) if load_a is None else _tick_means(table, load_a - load_a[0], time_s, loop.rate_hz)
    borne_a = borne_a.clip(-most_a - loop.holding_a, most_a - loop.holding_a)
    aside_a = absorbed_a + borne_a
    planned_a = (clipped_a - absorbed_a).clip(-most_a, most_a) - borne_a

    lead_in = _approach(target[0], planned_a[0] if rests or target[0] else loop.holding_a, loop, machine)
    lead_out = _approach(target[-1], planned_a[-1] if target[-1] else loop.holding_a, loop, machine, hold=False)[
        :, ::-1
    ]
    targets, currents = np.concatenate([lead_in, [target, planned_a], lead_out], axis=1).tolist()
    first, start_rad = lead_in.shape[1], None
    if table.stated_position_rad is not None:
        start_rad = float(table.stated_position_rad[0] - lead_in[0].sum() / loop.rate_hz)

    plan, cut_for = Plan(loop.rate_hz, targets, list(currents)), "speed limit"
    reach = _preview(plan, loop, machine, limits)
    if spare_rad := _spare_travel(reach, start_rad, machine, limits):
        plan, cut_for = Plan(loop.rate_hz, targets, currents), "end of the travel"
        reach = _preview(plan, loop, machine, limits, spare_rad)
    start_range_rad = _fit_travel(reach.stale_rad, machine, limits)
    if start_rad is not None:
        _check_start(start_rad, start_range_rad, machine, limits)

    loads_a = np.pad(borne_a, (first, lead_out.shape[1]), mode="edge").tolist() if borne_a.any() else None
    plan = replace(plan, load_a=loads_a, start_rad=start_rad)
    played_a = np.array(plan.feedforward_a[first : first + len(target)])
    limited, slowed = np.abs(planned_a + aside_a - wanted_a) > 1e-3, np.abs(played_a - planned_a) > 1e-3
    reasons = {
        f"it needs more than {most_a:.3g} A": limited,
        f"if the link were lost there, the full current would drive the motor past the {cut_for} before the drive "
        "switches off": slowed,
    }
    sentences = [
        f"The feedforward is clipped on {math.ceil(100 * rows.mean())} % of the move: {reason}."
        for reason, rows in reasons.items()
        if rows.any()
    ]
    return Move(plan, first / loop.rate_hz, played_a + aside_a, " ".join(sentences) or None, start_range_rad)


def _check_table(table: FeedforwardTable, limits: Limits) -> None:
    if table.effort_unit != "A":
        raise InputError(f"The table's effort is in {table.effort_unit}, not amperes, so a drive cannot play it.")
    if table.duration_s > LONGEST_MOVE_S:
        raise InputError(f"The move lasts {table.duration_s:g} s, and a run at most {LONGEST_MOVE_S:g} s. Split it.")
    if (peak_rad_s := np.abs(table.velocity_rad_s).max()) > limits.max_speed_rad_s * (1 + 1e-9):
        raise InputError(
            f"The move reaches {peak_rad_s / RPM:.4g} rpm, and the limit is {limits.max_speed_rad_s / RPM:.4g} rpm."
        )


def _check_speed(peak_rad_s: float, loop: Loop, machine: Machine, limits: Limits) -> None:
    if peak_rad_s > (most_rad_s := fastest_rad_s(loop, machine, limits)) * (1 + 1e-3):
        is_usual = most_rad_s == FASTEST_SHARE * limits.max_speed_rad_s
        cause = "ripple and noise" if is_usual else "a failed sensor, which this link would show too late"
        raise InputError(
            f"The move reaches {peak_rad_s / RPM:.4g} rpm, which leaves no room under the limit for {cause}. "
            f"Keep it to {most_rad_s / RPM:.4g} rpm."
        )


def _check_start(start_rad: float, range_rad: tuple[float, float], machine: Machine, limits: Limits) -> None:
    if machine.start_shift_rad:
        raise InputError(
            "This drive aligns its encoder at every switch-on, which moves the axis off the start that the move "
            "states. Leave the move's positions out, or start the encoder from Hall sensors."
        )
    if not range_rad[0] <= start_rad <= range_rad[1]:
        start, low, high = (describe_distance(each, limits) for each in (start_rad, *range_rad))
        raise InputError(
            f"The move starts at {start}, and has room to stop within the travel only from {low} to {high}. "
            "Change its start, or make it shorter or slower."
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


class _Reach(NamedTuple):
    """Each way from the start, with room to stop should the link be lost at the worst moment."""

    own_rad: tuple[float, float]  # were the move followed exactly
    stale_rad: tuple[float, float]  # at the speed that the last feedforward would then lead to


def _preview(
    plan: Plan, loop: Loop, machine: Machine, limits: Limits, spare_rad: tuple[float, float] | None = None
) -> _Reach:
    """Feedforward that would drive the motor past the speed limit or the spare travel is cut back in the plan."""
    model, most_rad_s = Follower(loop, machine), SPEED_SHARE * limits.max_speed_rad_s
    own_rad, stale_rad, asked_rad = [0.0], [0.0], 0.0
    for row, (target, current_a) in enumerate(zip(plan.target_rad_s, plan.feedforward_a, strict=True)):
        # A map's current would stay as it is, too.
        crest_a = math.copysign(sum(sent_a(each, target, loop.rate_hz) for each in loop.ripple), target)
        stale_rad_s = model.stale_speed_rad_s(target, current_a + crest_a)
        sign, allowed_rad_s = math.copysign(1.0, stale_rad_s), most_rad_s
        if spare_rad:
            ahead_rad = sign * (model.position_rad - asked_rad - machine.reserve_rad(target))
            allowed_rad_s = min(allowed_rad_s, machine.speed_for_rad_s(CLIPPED_SHARE * spare_rad[sign > 0] - ahead_rad))
        if abs(stale_rad_s) > allowed_rad_s:
            cut_a = min(model.feedforward_for(abs(stale_rad_s) - allowed_rad_s), sign * (current_a - loop.holding_a))
            current_a = plan.feedforward_a[row] = current_a - sign * max(cut_a, 0.0)
            stale_rad_s = model.stale_speed_rad_s(target, current_a + crest_a)
        model.step(1 / plan.rate_hz, target, current_a)
        if abs(model.speed_rad_s) > most_rad_s or SPEED_SHARE * abs(stale_rad_s) > limits.max_speed_rad_s:
            raise InputError(
                f"With these gains the motor could overshoot its limit of {limits.max_speed_rad_s / RPM:.4g} rpm. "
                "Make the move slower or gentler."
            )
        if limits.travel_rad:
            asked_rad += target / plan.rate_hz
            own_rad.append(asked_rad + machine.reserve_rad(target))
            stale_rad += [model.position_rad + machine.reserve_rad(speed) for speed in (model.speed_rad_s, stale_rad_s)]
    return _Reach((min(own_rad), max(own_rad)), (min(stale_rad), max(stale_rad)))


def _spare_travel(
    reach: _Reach, start_rad: float | None, machine: Machine, limits: Limits
) -> tuple[float, float] | None:
    """Each way, if only its feedforward keeps a move from fitting, as on a short axis with much friction."""
    lowest, highest = _start_range(reach.stale_rad, machine, limits)
    if lowest <= (highest if start_rad is None else start_rad) <= highest:
        return None
    lowest, highest = _start_range(reach.own_rad, machine, limits)
    start_rad = (lowest + highest) / 2 if start_rad is None else start_rad
    return (start_rad - lowest, highest - start_rad) if lowest <= start_rad <= highest else None


def travel_margin_rad(limits: Limits) -> float:
    return TRAVEL_MARGIN * (limits.travel_rad[1] - limits.travel_rad[0]) if limits.travel_rad else 0.0


def _start_range(reach_rad: tuple[float, float], machine: Machine, limits: Limits) -> tuple[float, float]:
    low_rad, high_rad = limits.travel_rad or (-math.inf, math.inf)
    margin_rad = travel_margin_rad(limits) + machine.start_shift_rad
    return low_rad + margin_rad - reach_rad[0], high_rad - margin_rad - reach_rad[1]


def _fit_travel(reach_rad: tuple[float, float], machine: Machine, limits: Limits) -> tuple[float, float]:
    lowest, highest = _start_range(reach_rad, machine, limits)
    if limits.travel_rad and lowest > highest:
        travel_rad = limits.travel_rad[1] - limits.travel_rad[0]
        raise InputError(
            f"The move needs {describe_distance(travel_rad + lowest - highest, limits)}, with room to stop should the "
            f"link be lost, and the travel is {describe_distance(travel_rad, limits)}. Make it shorter or slower."
        )
    return lowest, highest


def describe_distance(distance_rad: float, limits: Limits) -> str:
    turns = distance_rad / math.tau
    return f"{turns * limits.lead_m * 1e3:z.1f} mm" if limits.lead_m else f"{turns:z.2f} turns"
