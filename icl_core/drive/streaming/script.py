"""The exported script's own part. The export copies in all that it uses, so it has the driver's guards."""

import argparse
import math
import signal
import struct
import sys
import zlib
from dataclasses import dataclass, field, replace
from typing import Any, cast

from icl_core.drive.errors import STOPPED, RunAborted
from icl_core.drive.safety.machine import Loop, Machine
from icl_core.drive.safety.plan import Plan
from icl_core.drive.safety.ripple import Harmonic
from icl_core.drive.streaming.driver import Driver, go_to_start, play
from icl_core.drive.streaming.events import Chunk
from icl_core.drive.streaming.phase import PhaseSearch, find_turns, lost_phases, turned
from icl_core.drive.tmc9660.link import Clock, Port, WallClock
from icl_core.drive.tmc9660.motor.axis import Axis
from icl_core.drive.tmc9660.motor.power import energized
from icl_core.drive.tmc9660.motor.timing import LinkTiming, tick_rate_hz
from icl_core.drive.tmc9660.ports import DEFAULT_BAUD, open_port
from icl_core.drive.tmc9660.readback import COMMUTATION_MODES
from icl_core.drive.tmc9660.setup import DriveInfo, Setup
from icl_core.drive.tmc9660.status import Status
from icl_core.drive.tmc9660.units import ChipScale
from icl_core.errors import DriveError, IclError
from icl_core.signals import Limits

SLOWEST_LINK = 0.8  # of the table's rate, which is what the export allowed the guards
NUDGE_SPEED, NUDGE_SWING = 0.05, 0.1  # shares of the speed limit
NUDGE_S, NUDGE_FRICTIONS = 0.25, 2.5
NUDGE_GAIN = 2.0  # times the run's, as friction hides a mild instability at so low a speed
WRONG_LOAD = (
    "The motor does not answer as the captured machine did: its load is much lighter, or its sensor has failed. "
    "Fit the captured load, or capture again."
)
SETUP_NAMES = {
    "motor_type": "motor type",
    "pole_pairs": "number of pole pairs",
    "counts_per_turn": "encoder's count per turn",
    "current_scaling": "CURRENT_SCALING_FACTOR",
}
SCALE_NAMES = {
    "current_scaling": "CURRENT_SCALING_FACTOR",
    "velocity_divisor": "VELOCITY_SCALING_FACTOR",
    "velocity_per_rad_s": "speed's count per rad/s",
    "position_per_turn": "position's count per turn",
    "loop_rate_hz": "velocity loop's rate in Hz",
}


@dataclass(frozen=True)
class Program:
    """One move on one machine."""

    setup: Setup | None  # as captured, where the capture says
    found_setup: Setup | None  # as the chip then had it, before any correction
    scale: ChipScale
    limits: Limits
    loop: Loop
    homing_loop: Loop
    start_rad: float | None  # where the move states it
    table_s: tuple[float, float]  # the table's own part of the rows, between the lead-in and the lead-out
    search: PhaseSearch | None  # for the phase of the loop's ripple map, which no origin set by hand keeps
    velocity: tuple[int, ...]
    current_ma: tuple[int, ...]
    checksum: int

    @property
    def machine(self) -> Machine:
        return cast(Machine, self.loop.machine)


def rows_checksum(velocity: tuple[int, ...], current_ma: tuple[int, ...]) -> int:
    """The CRC-32 of each row's velocity and then current, as little-endian 32-bit integers."""
    return zlib.crc32(b"".join(struct.pack("<ii", *row) for row in zip(velocity, current_ma, strict=False)))


@dataclass
class Console:
    """Follows the run. A signal only sets `stopped`, so that it can never cut a frame or the stop in two."""

    stopped: bool = False
    is_live: bool = False
    link_hz: float = 0.0
    ticks: list[tuple[float, float, float]] = field(default_factory=list)

    def emit(self, event: Any) -> None:
        if isinstance(event, Chunk):
            self.ticks += event.ticks
        elif isinstance(event, Status):
            self.is_live = event.motor_live
        elif isinstance(event, LinkTiming):
            self.link_hz = event.rate_hz
        elif isinstance(event, str):
            print(event, flush=True)

    def stop_reason(self) -> str | None:
        return STOPPED if self.stopped else None


def run_program(program: Program, port: Port, clock: Clock, console: Console) -> float:
    """Play the move once from the origin, and return the RMS velocity error in rad/s."""
    if rows_checksum(program.velocity, program.current_ma) != program.checksum:
        raise DriveError("The table does not match its checksum. Export it again.")
    driver = Driver(port, clock, console, "this port")
    try:
        if console.is_live:
            raise DriveError("The motor is already switched on. Stop it with the program that started it.")
        if (link_hz := tick_rate_hz(console.link_hz, program.loop.gains)) < SLOWEST_LINK * program.loop.rate_hz:
            raise DriveError(f"This link carries {link_hz:.0f} rows a second. Export the table at that rate.")
        driver.set_limits(program.limits)
        driver.apply_setup(_captured_setup(program, driver.info))
        for name, meaning in SCALE_NAMES.items():
            _require_same(meaning, getattr(driver.info.scale, name), getattr(program.scale, name))
        driver.confirm_origin()
        driver.run(_try_load, program)
        ripple = _found_ripple(program, driver, console)
        if program.start_rad is not None:
            homing = replace(program.homing_loop, rate_hz=console.link_hz)
            driver.run(go_to_start, homing, program.machine, program.start_rad)
        # A link that has room for more ticks than rows gives the guards more readings.
        ticks_per_row = max(int(link_hz / program.loop.rate_hz), 1)
        plan = _plan(program, ticks_per_row)
        rate_hz = link_hz if ripple else min(plan.rate_hz, link_hz)
        driver.run(play, replace(program.loop, rate_hz=rate_hz, ripple=ripple), plan)
    finally:
        driver.close()
    first_s, last_s = program.table_s
    errors = [
        due[0] - speed for at_s, speed, _ in console.ticks if first_s <= at_s <= last_s and (due := plan.at(at_s))
    ]
    return math.hypot(*errors) / math.sqrt(max(len(errors), 1))


def _found_ripple(program: Program, driver: Driver, console: Console) -> tuple[Harmonic, ...]:
    search, wanted = program.search, program.loop.ripple
    is_usable = search and console.link_hz >= SLOWEST_LINK * search.loop.rate_hz
    found = turned(wanted, driver.run(find_turns, search), 0.0) if search and is_usable else ()
    if lost := lost_phases(wanted, found):
        console.emit(lost)
    return found


def _captured_setup(program: Program, info: DriveInfo) -> Setup:
    """The capture's corrections are made again, but only on a chip that is set up as it was then."""
    if not (program.setup and program.found_setup):
        sensor = next(name for name, mode in COMMUTATION_MODES.items() if mode == program.scale.commutation_mode)
        return replace(info.setup, sensor=sensor)
    for name, meaning in SETUP_NAMES.items():
        if (present := getattr(info.setup, name)) != getattr(program.found_setup, name):
            _require_same(meaning, present, getattr(program.setup, name))
    return program.setup


def _require_same(meaning: str, present: object, captured: object) -> None:
    if present != captured:
        raise DriveError(f"The {meaning} is {present}, but the table is for {captured}. Set it, or capture again.")


def _try_load(axis: Axis, program: Program) -> None:
    """Nudge it out and back on little current. Under the run's gains, a far lighter load would outrun any guard."""
    loop, machine = program.loop, program.machine
    gains = replace(loop.gains, kp_a_s_rad=NUDGE_GAIN * loop.gains.kp_a_s_rad, position_per_s=None)
    way, limit_rad_s, kp = axis.roomy_way(), axis.limits.max_speed_rad_s, max(gains.kp_a_s_rad, 1e-12)
    speed_rad_s = min(NUDGE_SPEED * limit_rad_s, machine.speed_for_rad_s(axis.room_rad(way) / 4))
    most_rad_s = 2 * speed_rad_s + max(NUDGE_SWING * limit_rad_s, 2 * machine.coulomb_a / kp)
    current_a = min(NUDGE_FRICTIONS * machine.coulomb_a + kp * speed_rad_s / 4, loop.current_a)
    with energized(
        axis, replace(loop, gains=gains, chip_gains=program.scale.gains_to_chip(gains), current_a=current_a)
    ):
        for sign in (way, -way):
            axis.send_offset(sign * machine.coulomb_a, loop.offset_scale)
            axis.send_target(sign * speed_rad_s)
            until_s = axis.now_s() + NUDGE_S
            while axis.now_s() < until_s:
                if abs(axis.watch(0.0)) > most_rad_s:
                    raise RunAborted(WRONG_LOAD, "oscillation")


def _plan(program: Program, ticks_per_row: int) -> Plan:
    scale, ticks = program.scale, range(ticks_per_row)
    return Plan(
        ticks_per_row * program.loop.rate_hz,
        [velocity / scale.velocity_per_rad_s for velocity in program.velocity for _ in ticks],
        [current_ma * scale.offset_scale / 1e3 for current_ma in program.current_ma for _ in ticks],
        start_rad=program.start_rad,
    )


def main(program: Program) -> None:
    parser = argparse.ArgumentParser(description="Play a feedforward table on a TMC9660. THIS MOVES THE MACHINE.")
    parser.add_argument("port", help="a serial port, such as COM5 or /dev/ttyACM0")
    parser.add_argument("--baud", type=int, default=DEFAULT_BAUD)
    parser.add_argument("--at-origin", action="store_true", help="the axis stands at the origin of its travel")
    arguments, console = parser.parse_args(), Console()
    if (program.limits.travel_rad or program.start_rad is not None) and not arguments.at_origin:
        sys.exit("Positions count from the origin. Bring the axis there, and confirm that with --at-origin.")
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: setattr(console, "stopped", True))
    try:
        with open_port(arguments.port, arguments.baud) as port:
            print("Playing. Ctrl-C stops the motor.", flush=True)
            error_rad_s = run_program(program, port, WallClock(), console)
    except IclError as error:
        sys.exit(f"{error} The motor is off." if isinstance(error, RunAborted) and error.motor_off else str(error))
    print(f"Played {len(program.velocity)} rows, error {error_rad_s:.3g} rad/s RMS. The motor is off.")
