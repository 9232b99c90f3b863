"""The check's experiments that need the chip's timing. What they mean is worked out in `check`."""

import math
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import NamedTuple

import numpy as np

from icl_core.drive.errors import Refused, RunAborted
from icl_core.drive.safety.machine import CLEAR_MOTION_RAD, PULSE_S, Loop
from icl_core.drive.tmc9660.motor import health
from icl_core.drive.tmc9660.motor.axis import Axis
from icl_core.drive.tmc9660.motor.power import energized, short_heartbeat, voltage_cap
from icl_core.drive.tmc9660.motor.ramdebug import StepRecorder
from icl_core.drive.tmc9660.parameters import AP, is_set
from icl_core.errors import DriveError
from icl_core.signals import Array

LONGEST_PULSE_S, PULSE_REST_S = 0.5, 0.3
FIRST_PULSE, LAST_PULSE, PULSE_GROWTH = 0.015, 0.8, 1.25  # shares of the current limit
STRONG_PULSE = 0.2  # of the current limit
VOLTAGE_GROWTH, SPARE_VOLTAGE = 1.5, 0.08  # for such a pulse: times the last one's, plus this share of the supply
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
    voltage_share: float  # of the supply, for a strong pulse


def pulse_until_moving(axis: Axis) -> Breakaway:
    """Growing pulses of torque, with the loop open, show the sensor's sign."""
    direction = axis.roomy_way()
    if axis.room_rad(direction) < LEAST_ROOM_RAD + 4 * axis.count_rad:
        raise DriveError("The travel is too short to check the drive in. It needs about a fifth of a turn.")
    pulses = _Pulses(axis, direction)
    with energized(axis):
        start_rad = _settled_position(axis)
        if breakaway := pulses.grow(STRONG_PULSE * axis.limits.max_current_a):
            return breakaway
    # Were a jam to give way now, a light rotor would pass its speed limit before the next reading.
    with voltage_cap(axis) as cap_voltage, energized(axis):
        _settled_position(axis)
        if breakaway := pulses.grow(math.inf, cap_voltage):
            return breakaway
        # A reversed encoder that also commutates pulls the rotor only an eighth of an electrical turn.
        least_rad = max(0.2 / axis.info.setup.pole_pairs, 2.5 * axis.count_rad)
        if direction * (axis.position_rad - start_rad) < -least_rad:
            raise RunAborted(SENSOR_REVERSED, "sensor")
        raise RunAborted(
            f"The motor did not move with {pulses.current_a:.3g} A. Check for a brake or a jam, then the sensor, "
            f"the motor's wiring, the pole pairs and the current limit.{locked_hint(axis)}",
            "stall",
        )


def locked_hint(axis: Axis) -> str:
    """With many poles, a reversed encoder traps the rotor within so small an angle that it can pass for a jam."""
    is_hidden = axis.has_one_sensor and math.pi / 2 / axis.info.setup.pole_pairs < 2 * clear_motion_rad(axis)
    return " A stepper also locks like this if its sensor is reversed." if is_hidden else ""


class _Pulses:
    def __init__(self, axis: Axis, direction: float) -> None:
        self._axis, self._direction, self._limit_a = axis, direction, axis.limits.max_current_a
        self._doubts, self._has_restarted = 0, False
        self._start()

    def _start(self) -> None:
        self.current_a = FIRST_PULSE * self._limit_a
        # A coarse sensor needs a longer way, which is to come from a longer pulse and not from a stronger one.
        self._pulse_s = min(PULSE_S * math.sqrt(clear_motion_rad(self._axis) / CLEAR_MOTION_RAD), 5 * PULSE_S)

    def grow(self, most_a: float, cap_voltage: Callable[[float], None] | None = None) -> Breakaway | None:
        axis, clear_rad, voltage_share = self._axis, clear_motion_rad(self._axis), 0.0
        while self._pulse_s < LONGEST_PULSE_S and (current_a := self.current_a) <= most_a:
            if cap_voltage:
                cap_voltage(VOLTAGE_GROWTH * voltage_share + SPARE_VOLTAGE)
            pulse = _pulse(axis, self._direction, current_a, self._pulse_s, is_strong=bool(cap_voltage))
            voltage_share = pulse.voltage_share
            if pulse.moved_rad < -clear_rad:
                raise RunAborted(SENSOR_REVERSED, "sensor")
            if cap_voltage and pulse.moved_rad > 3 * clear_rad and not self._has_restarted:
                # It gave way all at once, and later steps sized by this pulse would be far too strong.
                self._has_restarted = True
                self._start()
                _settled_position(axis)
                continue
            if pulse.moved_rad > clear_rad:
                if axis.has_one_sensor or pulse.counted_rad > AGREEMENT * pulse.moved_rad:
                    reached_a = min(max(pulse.reached_a, current_a / 3), current_a)
                    return Breakaway(reached_a, current_a * pulse.took_s / pulse.fastest_rad_s)
                self._doubts += 1  # a slow link can miss the push, and see only a spring's rebound
                if self._doubts == MOST_DOUBTS:
                    raise RunAborted(SENSOR_REVERSED if pulse.counted_rad < 0 else SENSOR_SILENT, "sensor")
            if current_a < LAST_PULSE * self._limit_a:
                self.current_a = min(current_a * PULSE_GROWTH, LAST_PULSE * self._limit_a)
            else:
                self._pulse_s *= 1.5
        return None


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


def _pulse(axis: Axis, direction: float, current_a: float, pulse_s: float, *, is_strong: bool) -> Pulse:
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
        voltage_share = abs(axis.read_voltage_share()) if is_strong else 0.0
        axis.send_torque(0.0)
        end_s = link.sent_s
        read_speed()
    while read_speed() > CLEAR_MOTION_RAD / PULSE_REST_S or axis.now_s() < end_s + PULSE_S / 2:
        if axis.now_s() > end_s + PULSE_REST_S:
            break
    health.check_errors(axis)
    moved_rad = direction * (axis.read_position() - start_rad)
    fastest_rad_s = max(*speeds, moved_rad / (times_s[-1] - times_s[0]))  # a slow link can miss the peak
    return Pulse(
        moved_rad, float(np.trapezoid(speeds, times_s)), fastest_rad_s, reached_a, end_s - times_s[0], voltage_share
    )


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
        armed = recorder and recorder.arm(step_a / 2)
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
