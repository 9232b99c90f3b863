"""The rigid terms and the PI gains, under another drive's own names and in its units."""

import math
from dataclasses import replace

from icl_core.control.pi import design_for
from icl_core.errors import InputError
from icl_core.files.export.rendering import rendered
from icl_core.signals import PiGains
from icl_core.signals.mechanical import Mechanics
from icl_core.workflow.exporting.coefficients import covered_sentence, model_doubts
from icl_core.workflow.exporting.export import flip_notices, found_gains
from icl_core.workflow.known import Identification

DRIVES = ("odrive", "moteus", "wpilib")
VOLTS = ("v", "volt", "volts")
UNTRIED = "None of this has been tried on hardware. These are the model's rigid terms; its header has all of it."
GIVEN = "The gains are those that you gave, or the capture's."
PROPOSED = "The log holds no gains, so these are a cautious start: a third of the proposed P, and a ninth of the I."


def drive_settings(
    drive: str,
    identification: Identification,
    *,
    gains: PiGains | None = None,
    torque_constant_nm_a: float | None = None,
) -> str:
    """Text to paste, with every warning as a comment. Without `gains` they are the capture's, or else proposed."""
    if drive not in DRIVES:
        raise InputError(f"There is no drive called {drive!r}. Choose one of {', '.join(DRIVES)}.")
    mechanics, warnings = identification.mechanics, []
    if torque_constant_nm_a is not None:
        if not 0 < torque_constant_nm_a < math.inf:
            raise InputError(f"The torque constant must be finite and above zero, not {torque_constant_nm_a:g}.")
        mechanics = replace(mechanics, torque_constant_nm_a=torque_constant_nm_a)
    rad_size, distance = mechanics.distance if drive == "wpilib" else (1.0, "rad")
    size = 1.0 if drive == "wpilib" else _torque_nm(drive, mechanics)
    machine, stated = identification.learned, gains or found_gains(identification)
    gains, viscous = stated or _cautious_gains(identification), machine.viscous_a_s_rad
    if drive == "wpilib" and mechanics.effort_unit.casefold() not in VOLTS:
        warnings.append(
            f"WPILib's gains are usually volts, but this log's effort is in {mechanics.effort_unit}. Send the output "
            "as that, and never as a voltage. For gains in volts, log the motor's voltage as the effort."
        )
    if gains.notch:
        raise InputError(f"These gains are stable only with their notch, which {drive} is not given. Use others.")
    if drive == "wpilib" and viscous < 0:
        warnings.append("Friction falls with speed here, and WPILib refuses a negative kV, so it is given as zero.")
        viscous = 0.0
    warnings += [*model_doubts(identification, as_filter=False), *flip_notices(identification)]
    return rendered(
        f"{drive}.txt",
        inertia=machine.inertia_a_s2_rad * size / rad_size,
        viscous=viscous * size / rad_size,
        coulomb=machine.coulomb_a * size,
        offset=machine.offset_a * size,
        kp=gains.kp_a_s_rad * size / rad_size,
        ki=gains.ki_a_rad * size / rad_size,
        tau=math.tau,
        effort=mechanics.effort_unit,
        distance=distance,
        lead_ms=f"{1e3 * machine.lead_s:.1f}",
        gains_are=GIVEN if stated else PROPOSED,
        untried=f"{UNTRIED} {covered_sentence(identification)}",
        warnings=warnings,
    )


def _cautious_gains(identification: Identification) -> PiGains:
    """Nobody tries them before they are pasted, so the loop is a third as fast as the design, and as well damped."""
    designed = design_for(identification.loop).gains
    return PiGains(designed.kp_a_s_rad / 3, designed.ki_a_rad / 9)


def _torque_nm(drive: str, mechanics: Mechanics) -> float:
    if mechanics.has_no_shaft:
        raise InputError(f"{drive} counts in turns, so a linear log needs its distance per turn (--lead).")
    if mechanics.torque_nm is not None:
        return mechanics.torque_nm
    if mechanics.effort_unit == "A":
        raise InputError(
            f"{drive} takes torques, and this log has amperes. Give the torque constant that the drive itself is set "
            "to, in N·m/A (--torque-constant, or torque_constant_nm_a when loading)."
        )
    raise InputError(f"{drive} takes torques, which {mechanics.effort_unit!r} does not give. Log torque or current.")
