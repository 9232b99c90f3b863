"""Moves of the product's own choosing stay inside both the user's limits and what a capture has already done."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from icl_core.drive.commissioning.sweep import CURRENT_SHARE
from icl_core.drive.safety.machine import Machine
from icl_core.drive.safety.plan import fastest_rad_s, plan_move
from icl_core.errors import InputError
from icl_core.identification.coverage import Coverage
from icl_core.identification.preparation import prepare
from icl_core.signals import Array, Capture, FeedforwardTable, Limits, Profile
from icl_core.signals.moves import SPEED_SHARE, Points, default_move
from icl_core.workflow.playing.recorded import recorded_loop

ROOM = 0.9  # for a later check, which measures the load a little differently
SHRINK, ATTEMPTS = 0.8, 12
ACCELERATION_SHARE = 0.4  # of the capture's, in the default move's steepest ramp; at more, the speed guard can clip it


def covered(captures: Sequence[Capture], limits: Limits) -> tuple[Limits, float]:
    """Limits and an acceleration for `moves.preset`."""
    return _within(Coverage.of(prepare(captures)), captures, limits)


def _within(reached: Coverage, captures: Sequence[Capture], limits: Limits) -> tuple[Limits, float]:
    peak_rad_s, acceleration_rad_s2 = reached.speed_rad_s, reached.acceleration_rad_s2
    if (loop := recorded_loop(captures, limits, peak_rad_s)) and loop.machine:
        peak_rad_s = min(peak_rad_s, ROOM * fastest_rad_s(loop, loop.machine, limits))
        spare_a = max(loop.current_a - abs(loop.holding_a) - loop.machine.coulomb_a, 0.1 * loop.current_a)
        acceleration_rad_s2 = min(acceleration_rad_s2, CURRENT_SHARE * spare_a / loop.machine.inertia_a_s2_rad)
    max_speed_rad_s = min(limits.max_speed_rad_s, peak_rad_s / SPEED_SHARE)
    return replace(limits, max_speed_rad_s=max_speed_rad_s), acceleration_rad_s2


def covered_move(captures: Sequence[Capture], limits: Limits) -> Profile:
    """The move for a comparison in which the user names none."""
    return covered_points(captures, limits).profile()


def covered_points(captures: Sequence[Capture], limits: Limits) -> Points:
    """That move's corners. It asks as much of a nimble machine as of a heavy one."""
    reached = Coverage.of(prepare(captures))
    move = cast(Points, default_move(*_within(reached, captures, limits)))
    time_s, change_rad_s = np.array(move.time_s), np.abs(np.diff(move.velocity_rad_s))
    span_s, ramps = np.diff(time_s), change_rad_s > 0
    for_acceleration = (change_rad_s / span_s).max() / (ACCELERATION_SHARE * reached.acceleration_rad_s2)
    for_band = 1 / (reached.band_hz * span_s[ramps].min())  # no ramp is shorter than the capture's fastest cycle
    # Each ramp shrinks about its middle, so the distances stay as they were.
    cut_s = ramps * span_s * max(1 - max(for_acceleration, for_band), 0.0) / 2
    move = replace(move, time_s=tuple((time_s + np.append(cut_s, 0) - np.append(0, cut_s)).tolist()))
    for _ in range(ATTEMPTS):
        if _has_room_to_stop(move, captures, limits):
            break
        move = replace(move, velocity_rad_s=tuple(SHRINK * speed for speed in move.velocity_rad_s))
    return move


def _has_room_to_stop(move: Points, captures: Sequence[Capture], limits: Limits) -> bool:
    """By the drive's own preview, under the feedforward that the load should take."""
    loop = recorded_loop(captures, limits, float(np.abs(move.velocity_rad_s).max()))
    if not (limits.travel_rad and loop and loop.machine):
        return True
    rows, machine = move.profile(loop.rate_hz), loop.machine
    iq_a = rigid_feedforward_a(rows, machine)
    try:
        preview = plan_move(FeedforwardTable.of(rows, iq_a + loop.holding_a, "physics"), loop, machine, limits)
    except InputError:
        return False
    return preview.clipping is None


def rigid_feedforward_a(move: Profile, machine: Machine) -> Array:
    speed_rad_s = move.velocity_rad_s
    friction_a = machine.coulomb_a * np.sign(speed_rad_s) + machine.viscous_a_s_rad * speed_rad_s
    return np.asarray(machine.inertia_a_s2_rad * np.gradient(speed_rad_s, move.time_s) + friction_a)
