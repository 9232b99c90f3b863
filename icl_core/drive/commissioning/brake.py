"""A load that can fall: prove that its brake holds, then weigh it in brief releases."""

from typing import NamedTuple

import numpy as np

from icl_core.drive.commissioning.probes import LAST_PULSE, SENSOR_REVERSED, SENSOR_SILENT, Breakaway, clear_motion_rad
from icl_core.drive.errors import RunAborted
from icl_core.drive.tmc9660.motor import health
from icl_core.drive.tmc9660.motor.axis import Axis
from icl_core.drive.tmc9660.motor.power import energized, short_heartbeat
from icl_core.drive.tmc9660.motor.stopping import BRAKE_S
from icl_core.errors import DriveError

TEST_SHARE = 0.5  # of the current limit, on top of the weight
RELEASE_S = 0.3
FIRST_STEP, GROWTH, RESOLUTION = 0.04, 1.4, 0.02  # shares of the current limit
LEAST_ROOM_RAD = 3.0


class Release(NamedTuple):
    direction: int  # in which the load set off, or 0
    speed_rad_s: float
    took_s: float


def test_brake(axis: Axis) -> float:
    """Push against the brake both ways, and return the current that it held."""
    test_a = TEST_SHARE * axis.limits.max_current_a
    with energized(axis):
        start_rad = axis.read_position()
        for direction in (1, -1):
            with short_heartbeat(axis):
                for current_a in direction * np.linspace(0.1, 1.0, 10) * test_a:
                    axis.send_torque(float(current_a))
                    speed_rad_s = axis.watch(0.02)
                    slipped = abs(axis.read_position() - start_rad) > clear_motion_rad(axis)
                    if slipped or abs(speed_rad_s) > 3 * axis.still_rad_s:
                        raise RunAborted(
                            f"The brake failed its holding test at {abs(current_a):.2g} A of {test_a:.2g} A. A load "
                            "that can fall needs a brake that holds, on the chip's brake output; check its polarity.",
                            "brake",
                        )
                axis.send_torque(0.0)
            health.check_errors(axis)
    return test_a


def weigh(axis: Axis) -> Breakaway:
    """Find the currents at which the load just sinks and just rises, which also shows the sensor's sign."""
    if min(axis.room_rad(-1), axis.room_rad(1)) < LEAST_ROOM_RAD + 8 * axis.count_rad:
        raise DriveError("A load that can fall needs about a turn of travel each way for the check. Move it first.")
    limit_a = axis.limits.max_current_a
    with energized(axis):
        releases = {0.0: _release(axis, 0.0)}
        for direction in (1, -1):
            _push_until_moving(axis, releases, direction)
        while True:
            sinks_a = max(current_a for current_a, release in releases.items() if release.direction < 0)
            rises_a = min(current_a for current_a, release in releases.items() if release.direction > 0)
            between = sorted(current_a for current_a in releases if sinks_a <= current_a <= rises_a) or [0.0, 0.0]
            low_a, high_a = max(between[:2], between[-2:], key=lambda gap: gap[1] - gap[0])
            if high_a - low_a < RESOLUTION * limit_a:
                break
            releases[(low_a + high_a) / 2] = _release(axis, (low_a + high_a) / 2)
    holding_a = (sinks_a + rises_a) / 2
    current_a, fastest = max(releases.items(), key=lambda item: abs(item[1].speed_rad_s))
    inertia = abs(current_a - holding_a) * fastest.took_s / max(abs(fastest.speed_rad_s), 0.1)
    return Breakaway(max(0.7 * (rises_a - sinks_a), FIRST_STEP * limit_a), inertia, holding_a)


def _push_until_moving(axis: Axis, releases: dict[float, Release], direction: int) -> None:
    limit_a, unaided = axis.limits.max_current_a, releases[0.0]
    current_a, release = FIRST_STEP * limit_a / GROWTH, unaided
    start_rad = axis.position_rad
    while release.direction != direction:
        if current_a >= LAST_PULSE * limit_a:
            raise RunAborted(
                f"The motor cannot move the load with {current_a:.3g} A. "
                "Check that the brake releases, the sensor's direction, and the current limit.",
                "stall",
            )
        current_a = min(current_a * GROWTH, LAST_PULSE * limit_a)
        release = releases[direction * current_a] = _release(axis, direction * current_a)
        # A heavy load's speed is no evidence: it grows for as long as the link takes to show it.
        has_followed = not axis.has_one_sensor and direction * (axis.position_rad - start_rad) > clear_motion_rad(axis)
        if release.direction == -direction and (has_followed or not unaided.direction):
            raise RunAborted(SENSOR_REVERSED, "sensor")


def _release(axis: Axis, current_a: float) -> Release:
    if min(axis.room_rad(-1), axis.room_rad(1)) < LEAST_ROOM_RAD / 2:
        raise RunAborted("The load came too near the end of its travel while it was weighed. Move it first.", "travel")
    axis.send_torque(current_a)
    axis.watch(BRAKE_S / 2)
    start_sectors = axis.read_hall_sectors()
    start_rad, start_s, moved = axis.read_position(), axis.now_s(), 0.0
    with short_heartbeat(axis):
        axis.set_brake(released=True)
        while not moved and axis.now_s() < start_s + RELEASE_S:
            if abs(speed_rad_s := axis.watch(0.0)) > 2 * axis.still_rad_s:
                moved = speed_rad_s
            elif abs(distance_rad := axis.read_position() - start_rad) > 2 * clear_motion_rad(axis):
                moved = distance_rad
            elif start_sectors is not None and axis.turns_unseen(axis.read_hall_sectors(), start_sectors, start_rad):
                raise RunAborted(SENSOR_SILENT, "sensor")
        took_s = axis.now_s() - start_s
        axis.set_brake(released=False)
    fastest_rad_s = max(axis.speed_rad_s, axis.watch(BRAKE_S), key=abs)
    axis.send_torque(0.0)
    health.check_errors(axis)
    if moved * (axis.read_position() - start_rad) < -clear_motion_rad(axis) * abs(moved):  # the two sensors disagree
        raise RunAborted(SENSOR_REVERSED, "sensor")
    return Release(int(np.sign(moved)), fastest_rad_s, took_s)
