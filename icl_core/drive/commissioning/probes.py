"""The check's experiments that need the chip's timing. What they mean is worked out in `check`."""

import math
from contextlib import nullcontext, suppress
from typing import NamedTuple

import numpy as np

from icl_core.drive.errors import Refused, RunAborted
from icl_core.drive.safety.machine import CLEAR_MOTION_RAD, PULSE_S, Loop
from icl_core.drive.tmc9660 import health
from icl_core.drive.tmc9660.axis import Axis
from icl_core.drive.tmc9660.parameters import AP, is_set
from icl_core.drive.tmc9660.power import energized, short_heartbeat
from icl_core.drive.tmc9660.ramdebug import StepRecorder
from icl_core.errors import DriveError
from icl_core.signals import Array

LONGEST_PULSE_S, PULSE_REST_S = 0.5, 0.3
FIRST_PULSE, LAST_PULSE, PULSE_GROWTH = 0.015, 0.8, 1.25  # shares of the current limit
LEAST_ROOM_RAD = 0.5
SETTLED_S, LONGEST_SETTLING_S = 0.12, 8.0
AGREEMENT, MOST_DOUBTS = 0.25, 3

STEP_S, STEP_SPEED = 0.08, 0.5  # a step ends early at this share of the speed limit

SENSOR_REVERSED = (
    "The sensor is reversed: a forward torque reads as backward motion. Change its direction in the TMCL-IDE, or swap "
    "the encoder's A and B. If that is right, alignment failed: raise ABN_1_INIT_DELAY, and reset the chip."
)
SENSOR_SILENT = "The rotor moves, but the speed does not show it. Check the speed sensor and its selection."


class Breakaway(NamedTuple):
    current_a: float  # beyond the holding current, enough to move the rotor
    rough_inertia_a_s2_rad: float  # within a factor of a few
    holding_a: float = 0.0
    brake_a: float = 0.0


class CurrentStep(NamedTuple):
    """The response to a step at time zero."""

    time_s: Array
    iq_a: Array


def clear_motion_rad(axis: Axis) -> float:
    return max(CLEAR_MOTION_RAD, 1.5 * axis.count_rad)


class Pulse(NamedTuple):
    """Signs are those of the pulse's own direction."""

    moved_rad: float  # by the position counter
    counted_rad: float  # by the speed readings, which may come from another sensor
    fastest_rad_s: float
    reached_a: float  # a slow current loop stays below what was asked
    took_s: float


def pulse_until_moving(axis: Axis) -> Breakaway:
    """Growing pulses of torque, with the loop open, show the sensor's sign."""
    direction = axis.roomy_way()
    if axis.room_rad(direction) < LEAST_ROOM_RAD + 4 * axis.count_rad:
        raise DriveError("The travel is too short to check the drive in. It needs about a fifth of a turn.")
    limit_a = axis.limits.max_current_a
    # A coarse sensor needs a longer way, which is to come from a longer pulse and not from a stronger one.
    pulse_s = min(PULSE_S * math.sqrt(clear_motion_rad(axis) / CLEAR_MOTION_RAD), 5 * PULSE_S)
    current_a, doubts = FIRST_PULSE * limit_a, 0
    with energized(axis):
        start_rad = _settled_position(axis)
        while pulse_s < LONGEST_PULSE_S:
            pulse = _pulse(axis, direction, current_a, pulse_s)
            if pulse.moved_rad < -clear_motion_rad(axis):
                raise RunAborted(SENSOR_REVERSED, "sensor")
            if pulse.moved_rad > clear_motion_rad(axis):
                if axis.info.has_one_sensor or pulse.counted_rad > AGREEMENT * pulse.moved_rad:
                    reached_a = min(max(pulse.reached_a, current_a / 3), current_a)
                    return Breakaway(reached_a, current_a * pulse.took_s / pulse.fastest_rad_s)
                # A slow link can miss the push, and see only a spring's rebound.
                if (doubts := doubts + 1) == MOST_DOUBTS:
                    raise RunAborted(SENSOR_REVERSED if pulse.counted_rad < 0 else SENSOR_SILENT, "sensor")
            if current_a < LAST_PULSE * limit_a:
                current_a = min(current_a * PULSE_GROWTH, LAST_PULSE * limit_a)
            else:
                pulse_s *= 1.5
        # A reversed encoder that also commutates pulls the rotor only an eighth of an electrical turn.
        least_rad = max(0.2 / axis.info.setup.pole_pairs, 2.5 * axis.count_rad)
        if direction * (axis.position_rad - start_rad) < -least_rad:
            raise RunAborted(SENSOR_REVERSED, "sensor")
        raise RunAborted(
            f"The motor did not move with {current_a:.3g} A. Check for a brake or a jam, then the sensor, "
            "the motor's wiring, the pole pairs and the current limit.",
            "stall",
        )


def _settled_position(axis: Axis) -> float:
    """Alignment leaves the rotor swinging, and that motion must not be taken for a pulse's."""
    deadline_s = axis.now_s() + LONGEST_SETTLING_S
    while True:
        until_s, positions_rad = axis.now_s() + SETTLED_S, [axis.read_position()]
        while axis.now_s() < until_s:
            axis.watch(0.0)
            positions_rad.append(axis.read_position())
        if np.ptp(positions_rad) < max(CLEAR_MOTION_RAD / 8, 1.5 * axis.count_rad) or until_s > deadline_s:
            return positions_rad[-1]


def _pulse(axis: Axis, direction: float, current_a: float, pulse_s: float) -> Pulse:
    link, start_rad = axis.link, axis.position_rad

    def read_speed() -> float:
        speeds.append(direction * axis.watch(0.0))
        times_s.append(link.sent_s)
        return abs(speeds[-1])

    with short_heartbeat(axis):
        axis.send_torque(direction * current_a)
        times_s, speeds = [link.sent_s], [0.0]
        while axis.now_s() + 3 * axis.latency_s < times_s[0] + pulse_s and read_speed() < 3 * axis.still_rad_s:
            pass
        reached_a = direction * axis.read_current()
        axis.send_torque(0.0)
        end_s = link.sent_s
        read_speed()
    while read_speed() > CLEAR_MOTION_RAD / PULSE_REST_S or axis.now_s() < end_s + PULSE_S / 2:
        if axis.now_s() > end_s + PULSE_REST_S:
            break
    health.check_errors(axis)
    moved_rad = direction * (axis.read_position() - start_rad)
    fastest_rad_s = max(*speeds, moved_rad / (times_s[-1] - times_s[0]))  # a slow link can miss the peak
    return Pulse(moved_rad, float(np.trapezoid(speeds, times_s)), fastest_rad_s, reached_a, end_s - times_s[0])


def rewrite_clears_integrator(axis: Axis, loop: Loop, target_rad_s: float) -> bool:
    """Streaming rewrites the target at every tick."""
    with energized(axis, loop, release_brake=False):
        axis.send_target(target_rad_s)
        axis.watch(0.15)
        before = axis.link.get(AP.VELOCITY_PI_INTEGRATOR)
        axis.written.pop(AP.TARGET_VELOCITY)
        axis.send_target(target_rad_s)
        return abs(axis.link.get(AP.VELOCITY_PI_INTEGRATOR)) < abs(before) / 3


def step_current(axis: Axis, loop: Loop, step_a: float, *, brisk: bool, by_offset: bool = True) -> CurrentStep | None:
    """Step TORQUE_OFFSET, or else the torque target. Return None if writing the offset leaves velocity mode.

    A `brisk` step is one that accelerates the load. Polled readings stand in where RAMDebug fails.
    """
    link, recorder, stepped = axis.link, None, AP.TORQUE_OFFSET if by_offset else AP.TARGET_TORQUE
    with suppress(Refused):
        recorder = StepRecorder(axis, stepped, step_a, STEP_S)
    with energized(axis, loop if by_offset else None, release_brake=False):
        if by_offset:
            link.set(AP.TORQUE_OFFSET, 0)
            axis.await_mode_change()
            if not is_set(link.get(health.STATUS), health.STATUS.REGULATION_VELOCITY):
                health.check_all(axis)
                axis.loop_closed = False
                return None
        armed = recorder and recorder.arm()
        polled = [(-1.0, axis.read_current()) for _ in range(4)]
        with short_heartbeat(axis) if brisk or not by_offset else nullcontext():
            axis.send(stepped, 1e3 * step_a)
            start_s, speed_rad_s = link.sent_s, 0.0
            while axis.now_s() < start_s + STEP_S and abs(speed_rad_s) < STEP_SPEED * axis.limits.max_speed_rad_s:
                current_a = axis.read_current()
                polled.append((link.sent_s - start_s, current_a))
                speed_rad_s = axis.watch(0.0)
            axis.send(stepped, 0)
            took_s = link.sent_s - start_s
        complete = recorder and armed and recorder.await_end()
    samples = np.array(polled).T
    with suppress(Refused):
        if recorder and complete:
            samples = np.array(recorder.download(took_s))
    return CurrentStep(*samples)


def current_gains(axis: Axis) -> tuple[int, int]:
    return axis.link.get(AP.TORQUE_P), axis.link.get(AP.TORQUE_I)
