"""The owner of the port. It is the same code in its own process on a real port, and in process on a virtual clock."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Concatenate, ParamSpec, TypeVar

from icl_core.drive.errors import Frame, LinkError, NotConnected, Refused, RunAborted
from icl_core.drive.safety.machine import Loop, Machine
from icl_core.drive.safety.plan import Plan
from icl_core.drive.streaming.homing import Homing
from icl_core.drive.streaming.playback import Playback
from icl_core.drive.streaming.stream import Stream
from icl_core.drive.tmc9660.link import Clock, Link, Port
from icl_core.drive.tmc9660.motor.alignment import SPI_SETTINGS
from icl_core.drive.tmc9660.motor.axis import Axis
from icl_core.drive.tmc9660.motor.health import (
    ERRORS,
    OUR_HEARTBEATS_MS,
    RESET,
    check_errors,
    check_gate_driver,
    check_not_reset,
    clear_alarms,
)
from icl_core.drive.tmc9660.motor.power import energized, take_over
from icl_core.drive.tmc9660.motor.stopping import switch_off
from icl_core.drive.tmc9660.motor.timing import time_link
from icl_core.drive.tmc9660.parameters import AP, GAINS, GP, OFF, OPEN_LOOP_MODES, Opcode, is_set
from icl_core.drive.tmc9660.ports import IN_BOOTLOADER, identify
from icl_core.drive.tmc9660.readback import corrections, read_info
from icl_core.drive.tmc9660.settings import Journal, Settings
from icl_core.drive.tmc9660.setup import DriveInfo, Setup
from icl_core.drive.tmc9660.status import Watcher
from icl_core.errors import DriveError
from icl_core.signals import Limits

P = ParamSpec("P")
T = TypeVar("T")

FOUND_TURNING_RAD_S = 1.0
FOUND_STOP_S = 3.0
SENSOR_FAULTS = ("sensor", "stall", "runaway", "overspeed", "following")  # which a failing encoder can cause
START_TOLERANCE_RAD, START_ATTEMPTS = 0.05, 4


def play(axis: Axis, loop: Loop, plan: Plan) -> None:
    with energized(axis, loop):
        Playback(axis, loop, axis.watcher.emit, plan).play()


def sweep(axis: Axis, loop: Loop, plan: Plan) -> float | None:
    """Play a capture's move, and return the angle of its origin."""
    play(axis, loop, plan)
    return axis.read_origin_angle()


def go_to(axis: Axis, loop: Loop, machine: Machine, goal_rad: float, tolerance_rad: float) -> None:
    if abs(axis.read_position() - goal_rad) > tolerance_rad:
        with energized(axis, loop):
            Stream(axis, loop, lambda _: None).run(Homing(axis, loop, machine, goal_rad, tolerance_rad).at)


def go_to_start(axis: Axis, loop: Loop, machine: Machine, start_rad: float) -> None:
    """To the position that a move states, or not at all: its table would be for another stretch of the axis."""
    tolerance_rad = max(START_TOLERANCE_RAD, 2 * axis.count_rad)
    for _ in range(START_ATTEMPTS):
        go_to(axis, loop, machine, start_rad, tolerance_rad)
        if abs(off_rad := axis.read_position() - start_rad) <= 2 * tolerance_rad:
            return
    raise DriveError(
        f"The axis stops {abs(off_rad):.2g} rad from the start that the move states, so the move was not run. "
        "Check for a jam, or leave the move's positions out."
    )


class Driver:
    def __init__(self, port: Port, clock: Clock, watcher: Watcher, name: str, journal: Journal | None = None) -> None:
        """Find the chip and read its set-up. A motor that stands under power stays so, as it may hold a load."""
        self._link = link = Link(port, clock)
        self._name, self._watcher = name, watcher
        try:
            self._identity = identify(link, name)
        except DriveError as error:
            raise NotConnected(str(error), self.frames()) from None
        self._settings = Settings(link, journal or Journal())
        self._stated: Setup | None = None
        self._taken_over = False
        self._found_mode = link.get(AP.COMMUTATION_MODE)
        self._notes: list[str] = []
        self._axis = Axis(link, self._settings, watcher, read_info(link, name, self._identity, self._found_mode, None))
        crashed = link.get(GP.HEARTBEAT_MONITORING_TIMEOUT) in OUR_HEARTBEATS_MS
        if self._found_mode != OFF:
            self._axis.publish(motor_live=True)
            turning = abs(self._axis.read_speed()) > FOUND_TURNING_RAD_S
            if crashed or turning or self._found_mode in OPEN_LOOP_MODES:
                self.stop_found_motor()
                self._notes.append("The motor was running, and has been switched off.")
            else:
                self._notes.append(
                    "The motor is live. Applying a set-up or an origin, or any run, switches it off first."
                )
        if self._settings.load_journal() and crashed:
            self._settings.restore()
            self._notes.append("Settings that an interrupted run had left on the chip have been put back.")
        self._settings.forget()
        if not is_set(link.get(ERRORS), ERRORS.TMCL_SCRIPT_ERROR):
            self._notes.append("The chip may hold a script. Any run stops it, until the next reset.")
        self._report_old_alarms()
        self._read_info()
        watcher.emit(time_link(self._axis))

    @property
    def info(self) -> DriveInfo:
        return self._axis.info

    def _read_info(self) -> None:
        info = read_info(self._link, self._name, self._identity, self._found_mode, self._stated)
        self._axis.info = replace(info, warnings=(*self._notes, *info.warnings))
        self._watcher.emit(self._axis.info)
        self._axis.publish(supply_v=info.supply_v)

    def _report_old_alarms(self) -> None:
        try:
            check_errors(self._axis)
            check_gate_driver(self._axis)
        except RunAborted as alarm:
            if alarm.fault not in ("sensor", "link"):  # the Hall error is set at every boot
                self._notes.append(f"An alarm from before connecting is latched: {alarm}")

    def stop_found_motor(self) -> None:
        """Stop a motor that another program left live."""
        link, axis = self._link, self._axis
        if link.get(AP.COMMUTATION_MODE) == OFF:
            return
        link.motor_live = True
        try:
            axis.brake_released = bool(link.get_optional(AP.RELEASE_BRAKE))
            found_rad_s, deadline_s = abs(axis.read_speed()), axis.now_s() + FOUND_STOP_S
            if found_rad_s > FOUND_TURNING_RAD_S:
                with suppress(Refused):  # it has gone off meanwhile, or its coils are shorted
                    link.set(AP.TARGET_VELOCITY, 0)
                while FOUND_TURNING_RAD_S < abs(axis.read_speed()) < 1.2 * found_rad_s and axis.now_s() < deadline_s:
                    axis.sleep(0.005)
        finally:
            switch_off(axis, gently=True)

    def set_limits(self, limits: Limits) -> None:
        self._axis.stated_limits = limits

    def apply_setup(self, setup: Setup) -> None:
        self._take_over()
        before = self._axis.info.scale
        self._settings.restore((*GAINS, *SPI_SETTINGS, AP.VELOCITY_METER_SWITCH_THRESHOLD))  # they follow the set-up
        self._settings.change(corrections(self._link, setup))
        self._stated = setup
        self._read_info()
        after = self._axis.info.scale
        take_over(self._axis)
        if (before.position_sensor, before.position_per_turn) != (after.position_sensor, after.position_per_turn):
            self._axis.lose_origin()

    def confirm_origin(self) -> None:
        with suppress(RunAborted):  # a reset that is noticed only now changes nothing about the origin
            self._take_over()
        self._take_over()
        self._axis.has_origin = True
        self._axis.set_position(0.0)
        self._axis.publish()

    def run(self, task: Callable[Concatenate[Axis, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Do something that may move the motor."""
        axis = self._axis
        try:
            limits = axis.limits
            self._take_over()
            if axis.info.problems:
                raise DriveError(axis.info.problems[0])
            if limits.travel_rad and not axis.has_origin:
                raise DriveError("The travel counts from an origin. Confirm that the axis stands there.")
            axis.read_position()
            return task(axis, *args, **kwargs)
        except RunAborted as aborted:
            fault = self._explained(aborted)
            if fault.fault in SENSOR_FAULTS:
                axis.doubt_phase()
            axis.publish(fault=str(fault))
            raise fault from None
        finally:
            axis.publish()

    def _explained(self, aborted: RunAborted) -> RunAborted:
        link, message, fault = self._link, str(aborted), aborted.fault
        if fault == "link" and self._is_in_bootloader():
            message, fault, link.motor_live = f"The chip was reset. {IN_BOOTLOADER}", "reset", False
        if fault == "reset":
            self._after_reset()
        if link.motor_live:
            message += " The chip's heartbeat should have switched the motor off, but that is unconfirmed."
        explained = RunAborted(message, fault)
        explained.motor_off = not link.motor_live
        return explained

    def _is_in_bootloader(self) -> bool:
        try:
            identify(Link(self._link.port, self._link.clock), self._name)
        except DriveError as error:
            return str(error) == IN_BOOTLOADER
        return False

    def _take_over(self) -> None:
        link = self._link
        if link.motor_live:  # an earlier stop is still unconfirmed
            switch_off(self._axis)
            if link.motor_live:
                raise LinkError
        if self._taken_over:
            try:
                check_not_reset(self._axis)
            except RunAborted as aborted:
                if aborted.fault == "reset":
                    self._after_reset()
                raise
            return
        limits, is_live = self._axis.stated_limits, link.get(AP.COMMUTATION_MODE) != OFF
        if is_live and limits and limits.load_can_fall and not link.get_optional(AP.RELEASE_BRAKE):
            raise DriveError("The motor is live and may be all that holds the load. Secure the load, and switch off.")
        with suppress(Refused):  # without script memory there is no script
            link.ask(Opcode.STOP_SCRIPT)
        self.stop_found_motor()
        if self._axis.status.resets:
            if self._stated:
                self._settings.change(corrections(link, self._stated))
            self._read_info()
        take_over(self._axis)
        self._taken_over = True

    def _after_reset(self) -> None:
        if self._taken_over:
            self._taken_over = False
            self._settings.forget()
            self._axis.lose_origin()
            self._axis.publish(resets=self._axis.status.resets + 1, fault=RESET)

    def poll(self) -> None:
        """Refresh the status between runs."""
        axis = self._axis
        try:
            if self._taken_over:
                self._take_over()
                axis.read_position()
            axis.read_supply()
            axis.read_temperature()
            axis.publish(connected=True, motor_live=self._link.get(AP.COMMUTATION_MODE) != OFF)
        except DriveError as error:
            axis.publish(connected=not isinstance(error, LinkError), fault=axis.status.fault or str(error))

    def frames(self) -> list[Frame]:
        return list(self._link.log)

    def close(self) -> None:
        """Put the chip's settings back. Where that fails, the journal keeps them for the next connection."""
        try:
            with suppress(DriveError):
                if self._taken_over:
                    self._take_over()
                    self._settings.restore()
                    clear_alarms(self._axis)
        finally:
            with suppress(OSError):
                self._link.port.close()
            self._axis.publish(connected=False)
