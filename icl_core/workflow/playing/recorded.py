"""What a run notes about the drive and the machine, so that a table can be judged without them."""

import math
from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import Any

from icl_core.drive.commissioning.report import CheckReport
from icl_core.drive.safety.machine import Loop, Machine
from icl_core.drive.tmc9660.motor.power import make_loop
from icl_core.drive.tmc9660.motor.timing import tick_rate_hz
from icl_core.drive.tmc9660.setup import DriveInfo, Setup
from icl_core.drive.tmc9660.units import ChipScale, Notes, limits_as_notes
from icl_core.errors import InputError
from icl_core.signals import Capture, Limits, PiGains
lazy from icl_core.identification.physics import fit_physics
lazy from icl_core.identification.preparation import prepare


def drive_notes(info: DriveInfo, found: Setup, rig: str | None) -> Notes:
    """`found` is the set-up before the user's corrections, and `rig` the name of an emulated one."""
    notes = {"link": info.link, **info.scale.as_notes(), **_as_notes("setup", info.setup)}
    return notes | (_as_notes("found", found) if found != info.setup else {}) | ({"rig": rig} if rig else {})


def check_notes(report: CheckReport) -> Notes:
    measured = {"rate_hz": report.timing.rate_hz, "holding_a": report.holding_a, **_as_notes("load", report.machine)}
    return {**measured, **report.scale.as_notes(), **limits_as_notes(report.limits)}


def recorded_setups(notes: Notes) -> tuple[Setup | None, Setup | None]:
    """The set-up in use, and the one that the chip had before it was corrected."""
    setup = _from_notes("setup", Setup, notes)
    return setup, _from_notes("found", Setup, notes) or setup


def recorded_rate_hz(capture: Capture) -> float:
    """The rows a second that the capture's link carried."""
    noted = capture.notes.get("rate_hz")  # a chirp may read more often than a table can be written
    return float(noted) if isinstance(noted, int | float) else 1 / capture.period_s


def recorded_machine(captures: Sequence[Capture]) -> tuple[Machine, float]:
    """The load and its holding current, as the check measured them. For an older capture, as a rigid fit finds them."""
    notes = captures[0].notes
    machine, holding_a = _from_notes("load", Machine, notes), notes.get("holding_a", 0.0)
    if machine is None or isinstance(holding_a, str):
        machine, holding_a = _fitted_machine(captures)
    if not (machine.inertia_a_s2_rad > 0 and min(asdict(machine).values()) >= 0):
        raise InputError("The capture shows no inertia, so the move cannot be checked against the limits.")
    return machine, holding_a


def recorded_loop(
    captures: Sequence[Capture],
    limits: Limits,
    speed_rad_s: float,
    gains: PiGains | None = None,
    rate_hz: float | None = None,
) -> Loop | None:
    """As the drive that made these captures would run a move of this speed. None unless icltune recorded them."""
    scale, gains = ChipScale.from_notes(captures[0].notes), gains or captures[0].gains
    if not (scale and gains):
        return None
    rate_hz = rate_hz or tick_rate_hz(recorded_rate_hz(captures[0]), gains)
    return make_loop(scale, gains, limits, rate_hz, speed_rad_s, *recorded_machine(captures))


def _fitted_machine(captures: Sequence[Capture]) -> tuple[Machine, float]:
    fit, notes = fit_physics(prepare(captures)), captures[0].notes
    holding_a = fit.offset_a if notes.get("load_can_fall") else 0.0
    scale = ChipScale.from_notes(notes)
    return Machine(
        fit.inertia_a_s2_rad,
        max(fit.coulomb_a - abs(fit.offset_a - holding_a), 0.0),  # in the direction with less of it
        max(fit.viscous_a_s_rad, 0.0),
        delay_s=max(fit.delay_s + fit.current_lag_s, 0.0),
        can_run_away=bool(scale and scale.has_two_sensors),
    ), holding_a


def _as_notes(prefix: str, part: Setup | Machine) -> dict[str, str | int | float]:
    values = {name: int(value) if isinstance(value, bool) else value for name, value in asdict(part).items()}
    return {f"{prefix}_{name}": value for name, value in values.items() if value not in (None, math.inf)}


def _from_notes[Part: (Setup, Machine)](prefix: str, kind: type[Part], notes: Notes) -> Part | None:
    """None where the notes are absent, or are not what icltune writes."""
    values: dict[str, Any] = {
        each.name: notes[key] for each in fields(kind) if (key := f"{prefix}_{each.name}") in notes
    }
    if kind is Machine and any(isinstance(value, str) for value in values.values()):
        return None
    try:
        return kind(**values)
    except TypeError, InputError:
        return None
