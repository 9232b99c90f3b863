"""Fit a chirp to one machine: its speed, current, supply and travel, under the gains in use."""

import math
from dataclasses import replace

import numpy as np

from icl_core.drive.safety.machine import Loop, Machine
from icl_core.drive.safety.plan import fastest_rad_s, plan_move, travel_margin_rad
from icl_core.errors import InputError
from icl_core.signals import Array, FeedforwardTable, Limits, Profile
from icl_core.signals.chirp import ChirpOptions, chirp

SPEED_SHARE = 0.75  # of the limit; an untuned loop overshoots, and a guard needs time to act
CURRENT_SHARE = 0.6
TRAVEL_SHARE = 0.9
TICKS_PER_CYCLE = 6
SHRINK, ATTEMPTS = 0.85, 12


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
    share = 1.0
    while True:
        velocity = share * whole.velocity_rad_s
        try:
            plan_move(FeedforwardTable.without_feedforward(Profile(whole.time_s, velocity)), loop, machine, limits)
        except InputError:
            share *= SHRINK
            if share < SHRINK**ATTEMPTS:
                raise
        else:
            return Profile(whole.time_s, options.amplitude * velocity)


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
