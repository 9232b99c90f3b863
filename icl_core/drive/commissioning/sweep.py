"""Fit a chirp or a slow sweep to one machine: its speed, current, supply and travel, under the gains in use."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from icl_core.drive.safety.machine import Loop, Machine
from icl_core.drive.safety.plan import APPROACH_SHARE, Move, Plan, fastest_rad_s, plan_move, travel_margin_rad
from icl_core.drive.safety.ripple import Harmonic
from icl_core.errors import InputError
from icl_core.signals import Array, FeedforwardTable, Limits, Profile
from icl_core.signals.chirp import ChirpOptions, chirp

SPEED_SHARE = 0.75  # of the limit; an untuned loop overshoots, and a guard needs time to act
CURRENT_SHARE = 0.6
TRAVEL_SHARE = 0.9
TICKS_PER_CYCLE = 6
SHRINK, ATTEMPTS = 0.85, 12
RIPPLE_HZ, RIPPLE_CYCLES = 26.0, 0.2  # of the detents: quick enough not to stick, if a tick can show that
RIPPLE_SPEED = 0.15  # of the limit, for the coarse orders
RIPPLE_HOLD_S, RIPPLE_TURNS = (2.0, 8.0), (1.2, 3.0)
PHASE_HOLD_S, PHASE_PERIODS = 1.0, 2.0
RAMP_S = 0.25


def highest_chirp_hz(rate_hz: float) -> float:
    return rate_hz / TICKS_PER_CYCLE


def design_chirp(options: ChirpOptions, loop: Loop, machine: Machine, limits: Limits) -> Profile:
    """The sweep ends where the link's band does, and shrinks until its preview fits."""
    end_hz = min(options.end_hz, highest_chirp_hz(loop.rate_hz))
    if options.start_hz >= end_hz:
        raise InputError(f"This link carries {end_hz:.3g} Hz at most, so a chirp has to start below that.")
    whole = chirp(
        replace(options, end_hz=end_hz, amplitude=1.0), loop.rate_hz, lambda hz: _allowed(hz, loop, machine, limits)
    )

    def table(share: float) -> FeedforwardTable:
        return FeedforwardTable.without_feedforward(Profile(whole.time_s, share * whole.velocity_rad_s))

    share, _ = fitting_move(table, loop, machine, limits)
    return Profile(whole.time_s, options.amplitude * (share * whole.velocity_rad_s))


def fitting_move(
    table: Callable[[float], FeedforwardTable],
    loop: Loop,
    machine: Machine,
    limits: Limits,
    will_do: Callable[[Move], bool] = lambda _: True,
) -> tuple[float, Move]:
    """The largest share of its size, up to 1, at which a table passes the preview."""
    refusal = InputError("The move does not fit the limits, however small it is made.")
    for attempt in range(ATTEMPTS + 1):
        try:
            if will_do(move := plan_move(table(SHRINK**attempt), loop, machine, limits)):
                return SHRINK**attempt, move
        except InputError as error:
            refusal = error
    raise refusal


def design_ripple_sweep(detents: int, loop: Loop, machine: Machine, limits: Limits) -> FeedforwardTable:
    """Both ways at two steady speeds: one that shows `detents` a turn, and one for what comes once a turn."""
    coarse_rad_s = RIPPLE_SPEED * min(limits.max_speed_rad_s, machine.top_speed_rad_s)
    speeds_rad_s = min(_showing_rad_s(detents, loop), coarse_rad_s / 2), coarse_rad_s
    holds_s = [
        min(max(math.tau * turns / speed, RIPPLE_HOLD_S[0]), RIPPLE_HOLD_S[1])
        for turns, speed in zip(RIPPLE_TURNS, speeds_rad_s, strict=True)
    ]

    def table(share: float) -> FeedforwardTable:
        legs = [(speeds_rad_s[0], share * holds_s[0]), (share * speeds_rad_s[1], share * holds_s[1])]
        return _out_and_back(legs, loop, machine)

    return table(fitting_move(table, loop, machine, limits)[0])


def design_phase_move(
    harmonics: Sequence[Harmonic], loop: Loop, machine: Machine, limits: Limits, position_rad: float
) -> tuple[list[float], Loop, Plan] | None:
    """A speed for each harmonic, and a short move at those which fits from here, if there is one."""
    fastest = RIPPLE_SPEED * min(limits.max_speed_rad_s, machine.top_speed_rad_s)
    loop = replace(loop, reads_position=True)

    def legs(share: float) -> list[tuple[float, float]]:
        speeds = [min(_showing_rad_s(each.order, loop), share * fastest) for each in harmonics]
        periods_rad = [math.tau / each.order * max(share * PHASE_PERIODS, 1.0) for each in harmonics]
        return [(speed, max(rad / speed, PHASE_HOLD_S)) for speed, rad in zip(speeds, periods_rad, strict=True)]

    def fits_here(move: Move) -> bool:
        return move.start_range_rad[0] <= position_rad <= move.start_range_rad[1]

    low_rad, high_rad = limits.travel_rad or (-1.0, 1.0)
    way = 1.0 if position_rad <= (low_rad + high_rad) / 2 else -1.0
    try:
        share, move = fitting_move(
            lambda share: _out_and_back([(way * speed, hold_s) for speed, hold_s in legs(share)], loop, machine),
            loop,
            machine,
            limits,
            fits_here,
        )
    except InputError:
        return None
    return [speed for speed, _ in legs(share)], loop, move.plan


def _showing_rad_s(order: float, loop: Loop) -> float:
    return math.tau * min(RIPPLE_HZ, RIPPLE_CYCLES * loop.rate_hz) / order


def _out_and_back(legs: Sequence[tuple[float, float]], loop: Loop, machine: Machine) -> FeedforwardTable:
    """Each speed for its time, and then its reverse. Friction is fed forward, or a slow move would stick."""
    corners = [(0.0, 0.0), (RAMP_S / 2, 0.0)]
    for speed_rad_s, hold_s in legs:
        ramp_s = max(abs(speed_rad_s) * machine.inertia_a_s2_rad / (APPROACH_SHARE * loop.current_a), RAMP_S)
        for speed in (speed_rad_s, -speed_rad_s):
            corners += [(ramp_s, speed), (hold_s, speed), (ramp_s, 0.0)]
    spans_s, speeds_rad_s = zip(*corners, strict=True)
    move = Profile(np.cumsum(spans_s), np.array(speeds_rad_s)).resampled(loop.rate_hz)
    friction_a = machine.coulomb_a * np.sign(move.velocity_rad_s) + machine.viscous_a_s_rad * move.velocity_rad_s
    return FeedforwardTable.of(move, (loop.holding_a + friction_a) * bool(loop.offset_scale), "physics")


def _allowed(frequency_hz: Array, loop: Loop, machine: Machine, limits: Limits) -> Array:
    """The target's amplitude that takes the linear loop to the nearest of its limits."""
    s = 1j * math.tau * frequency_hz
    controller = loop.gains.kp_a_s_rad + loop.gains.ki_a_rad / s
    load = machine.inertia_a_s2_rad * s + machine.viscous_a_s_rad
    following = np.abs(controller / (load + controller * np.exp(-s * machine.delay_s)))

    speed_rad_s = np.full(len(s), SPEED_SHARE * min(limits.max_speed_rad_s, machine.top_speed_rad_s))
    speed_rad_s = np.minimum(speed_rad_s, fastest_rad_s(loop, machine, limits))
    if limits.travel_rad:
        room_rad = TRAVEL_SHARE * (np.ptp(limits.travel_rad) / 2 - travel_margin_rad(limits))
        speeds = np.linspace(0, speed_rad_s[0], 200)
        reserves_rad = np.array([machine.reserve_rad(speed) for speed in speeds])
        # The swing and the room to stop in peak a quarter of a cycle apart.
        lowest_hz = speeds / math.tau / np.sqrt(np.maximum(room_rad**2 - reserves_rad**2, 1e-18))
        speed_rad_s = np.interp(frequency_hz, lowest_hz, speeds)
    spare_a = loop.current_a - abs(loop.holding_a) - machine.coulomb_a
    by_current_rad_s = CURRENT_SHARE * max(spare_a, 0.1 * loop.current_a) / (following * np.abs(load))
    allowed: Array = np.minimum(speed_rad_s / np.maximum(following, 1.0), by_current_rad_s)
    return allowed
