"""The check's experiments that need the chip's timing. What they mean is worked out in `check`."""

import bisect
import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from icl_core.drive import health
from icl_core.drive.axis import Axis
from icl_core.drive.errors import Refused, RunAborted
from icl_core.drive.link import Link
from icl_core.drive.machine import Loop
from icl_core.drive.parameters import AP, Opcode, is_set, signed
from icl_core.drive.power import energized, short_heartbeat
from icl_core.drive.report import LinkTiming
from icl_core.errors import DriveError
from icl_core.signals import Array

TIMED_READS, LONGEST_TIMING_S = 200, 1.0

PULSE_S, LONGEST_PULSE_S, PULSE_REST_S = 0.02, 0.5, 0.3
FIRST_PULSE, LAST_PULSE, PULSE_GROWTH = 0.015, 0.8, 1.25  # shares of the current limit
CLEAR_MOTION_RAD = 0.03  # more than friction and cogging give elastically
LEAST_ROOM_RAD = 0.5

STEP_S = 0.08
PRESCALER, BASELINE_SAMPLES, STEP_SAMPLES = 3, 8, 26
STEP_CHANNELS = (AP.TORQUE_OFFSET, AP.ACTUAL_TORQUE)

SENSOR_REVERSED = (
    "The sensor is reversed: a forward torque reads as backward motion. "
    "Change its direction in the TMCL-IDE, or swap the encoder's A and B."
)


class Breakaway(NamedTuple):
    current_a: float  # beyond the holding current, enough to move the rotor
    rough_inertia_a_s2_rad: float  # within a factor of a few
    holding_a: float = 0.0
    brake_a: float = 0.0


class OffsetStep(NamedTuple):
    """The response to a step of TORQUE_OFFSET at time zero, on the chip's own clock."""

    time_s: Array
    iq_a: Array


def time_link(axis: Axis) -> LinkTiming:
    """Time back-to-back reads. A rare stall of this computer counts as jitter, and not against the rate."""
    sent_s: list[float] = []
    round_trips_s = []
    while len(sent_s) < TIMED_READS and (len(sent_s) < 20 or sent_s[-1] - sent_s[0] < LONGEST_TIMING_S):
        axis.read_speed()
        sent_s.append(axis.link.sent_s)
        round_trips_s.append(axis.link.round_trip_s)
    axis.latency_s = float(np.median(round_trips_s)) / 2
    spacing_s = np.diff(sent_s)
    return LinkTiming(1 / float(spacing_s[spacing_s < 3 * np.median(spacing_s)].mean()), float(spacing_s.std()))


def clear_motion_rad(axis: Axis) -> float:
    return max(CLEAR_MOTION_RAD, 1.5 * axis.count_rad)


def pulse_until_moving(axis: Axis) -> Breakaway:
    """Growing pulses of torque, with the loop open, show the sensor's sign."""
    direction = axis.roomy_way()
    if axis.room_rad(direction) < LEAST_ROOM_RAD + 4 * axis.count_rad:
        raise DriveError("The travel is too short to check the drive in. It needs about a fifth of a turn.")
    limit_a = axis.limits.max_current_a
    current_a, pulse_s = FIRST_PULSE * limit_a, PULSE_S
    with energized(axis):
        start_rad = axis.read_position()
        while pulse_s < LONGEST_PULSE_S:
            moved_rad, fastest_rad_s, took_s = _pulse(axis, direction * current_a, pulse_s)
            if abs(moved_rad) > clear_motion_rad(axis):
                if direction * moved_rad < 0 or direction * fastest_rad_s < 0:
                    raise RunAborted(SENSOR_REVERSED, "sensor")
                return Breakaway(current_a, current_a * took_s / max(abs(fastest_rad_s), abs(moved_rad) / PULSE_REST_S))
            if current_a < LAST_PULSE * limit_a:
                current_a = min(current_a * PULSE_GROWTH, LAST_PULSE * limit_a)
            else:
                pulse_s *= 1.5
        # A reversed encoder that also commutates pulls the rotor only an eighth of an electrical turn.
        if direction * (axis.position_rad - start_rad) < -max(0.2 / axis.info.setup.pole_pairs, 2.5 * axis.count_rad):
            raise RunAborted(SENSOR_REVERSED, "sensor")
        raise RunAborted(
            f"The motor did not move with {current_a:.3g} A. Check for a brake or a jam, then the sensor, "
            "the motor's wiring, the pole pairs and the current limit.",
            "stall",
        )


def _pulse(axis: Axis, current_a: float, pulse_s: float) -> tuple[float, float, float]:
    """Return the distance that it caused, the fastest reading, and how long it lasted."""
    link, start_rad, fastest_rad_s = axis.link, axis.position_rad, 0.0
    with short_heartbeat(axis):
        axis.send_torque(current_a)
        start_s = link.sent_s
        while axis.now_s() + axis.latency_s < start_s + pulse_s and abs(fastest_rad_s) < 3 * axis.still_rad_s:
            fastest_rad_s = max(fastest_rad_s, axis.watch(0.0), key=abs)
        axis.send_torque(0.0)
        end_s = link.sent_s
        fastest_rad_s = max(fastest_rad_s, axis.watch(0.0), key=abs)
    while axis.now_s() < end_s + PULSE_REST_S:
        fastest_rad_s = max(fastest_rad_s, axis.watch(PULSE_S / 2), key=abs)
        if abs(axis.speed_rad_s) < CLEAR_MOTION_RAD / PULSE_REST_S:
            break
    health.check_errors(axis)
    return axis.read_position() - start_rad, fastest_rad_s, end_s - start_s


def rewrite_clears_integrator(axis: Axis, loop: Loop, target_rad_s: float) -> bool:
    """Streaming rewrites the target at every tick."""
    with energized(axis, loop, release_brake=False):
        axis.send_target(target_rad_s)
        axis.watch(0.15)
        before = axis.link.get(AP.VELOCITY_PI_INTEGRATOR)
        axis.written.pop(AP.TARGET_VELOCITY)
        axis.send_target(target_rad_s)
        return abs(axis.link.get(AP.VELOCITY_PI_INTEGRATOR)) < abs(before) / 3


class RamDebug(IntEnum):
    RESET = 0
    COUNT = 1
    PRESCALER = 3
    CHANNEL = 4
    TRIGGER_SOURCE = 5
    TRIGGER_MASK = 6
    START = 7
    STATE = 8
    SAMPLE = 9
    INFO = 10
    PRETRIGGER = 13


AXIS_SOURCE, EITHER_EDGE = 1, 3
WAITING, COMPLETE = 1, 3
BUFFER_SIZE, BASE_RATE = 1, 2


def step_offset(axis: Axis, loop: Loop, step_a: float) -> OffsetStep | None:
    """Record a step with RAMDebug. Return None if writing TORQUE_OFFSET leaves velocity mode."""
    link, width = axis.link, len(STEP_CHANNELS)
    _debug(link, RamDebug.RESET)
    sample_s = (PRESCALER + 1) / _debug(link, RamDebug.INFO, BASE_RATE)
    rows = min(_debug(link, RamDebug.INFO, BUFFER_SIZE) // width, round(2 * STEP_S / sample_s))
    _debug(link, RamDebug.COUNT, rows * width)
    _debug(link, RamDebug.PRESCALER, PRESCALER)
    for channel in STEP_CHANNELS:
        _debug(link, RamDebug.CHANNEL, channel.index, AXIS_SOURCE)
    _debug(link, RamDebug.PRETRIGGER, BASELINE_SAMPLES * width)
    _debug(link, RamDebug.TRIGGER_SOURCE, AP.TORQUE_OFFSET.index, AXIS_SOURCE)
    _debug(link, RamDebug.TRIGGER_MASK, 2**32 - 1)
    with energized(axis, loop, release_brake=False):
        link.set(AP.TORQUE_OFFSET, 0)
        if not is_set(link.get(health.STATUS), health.STATUS.REGULATION_VELOCITY):
            axis.loop_closed = False
            return None
        _debug(link, RamDebug.START, round(500 * step_a), EITHER_EDGE)
        _await_state(axis, WAITING)
        axis.send_offset(step_a, 1.0)
        start_s = link.sent_s
        axis.watch(STEP_S)
        axis.send_offset(0.0, 1.0)
        took_s = link.sent_s - start_s
        _await_state(axis, COMPLETE)

    def sample(row: int, channel: int) -> int:
        axis.obey_stop()
        return signed(_debug(link, RamDebug.SAMPLE, row * width + channel))

    # One sample costs one round trip, so only a few are fetched, most of them just after the step.
    step_rows = bisect.bisect(
        range(BASELINE_SAMPLES, rows), False, key=lambda row: abs(sample(row, 0)) < 500 * abs(step_a)
    )
    if step_rows < STEP_SAMPLES:
        raise Refused("RAMDebug did not record the step.")
    slowdown = took_s / (step_rows * sample_s)
    if step_rows + BASELINE_SAMPLES < rows and not 0.6 < slowdown < 1.6:  # its clock is not what it says
        sample_s *= 2 ** round(math.log2(slowdown))
    after = np.unique(np.geomspace(1, min(step_rows, STEP_S / sample_s), STEP_SAMPLES).astype(int)) - 1
    chosen = [*range(BASELINE_SAMPLES), *(BASELINE_SAMPLES + after).tolist()]
    return OffsetStep(
        (np.array(chosen) - BASELINE_SAMPLES + 0.5) * sample_s,
        np.array([sample(row, 1) for row in chosen]) / 1e3,
    )


def _debug(link: Link, command: RamDebug, value: int = 0, motor: int = 0) -> int:
    return link.ask(Opcode.RAMDEBUG, command, motor, value)


def _await_state(axis: Axis, state: int) -> None:
    deadline_s = axis.now_s() + 10 * STEP_S
    while _debug(axis.link, RamDebug.STATE) != state:
        if axis.now_s() > deadline_s:
            raise Refused("RAMDebug did not record the step.")
        axis.watch(0.0)
