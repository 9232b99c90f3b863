"""Export what serves moves that are not known in advance."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from icl_core.files.export.axis_header import save_axis_header
from icl_core.files.export.rendering import c_prefix
from icl_core.files.export.save import check_output
from icl_core.files.reading import PathLike
from icl_core.signals import PiGains, Profile
from icl_core.storage import replacing
from icl_core.workflow.exporting.export import (
    chip_numbers,
    direction_doubts,
    flip_notices,
    found_gains,
    lead_notices,
    recorded_scale,
)
from icl_core.workflow.known import Identification
from icl_core.workflow.warnings import doubts

COEFFICIENT_FORMATS = {".json": "Coefficients as JSON", ".h": "Coefficients as a C header"}
COEFFICIENTS_VERSION = 2
NO_CHIP = "The capture does not hold the chip's set-up, so the chip's own gains are left out."
FRAMES = {
    "logged": "Some loads depend on position. Count it from the capture's origin, or pass NaN for their average.",
    "travel": "Some loads depend on position. Count it from where the capture started, or pass NaN for their average.",
    "unknown": "Some loads depend on position, but the captures have none that fits their speed, so they are averaged.",
}
AVERAGED = "Some loads depend on position, and these terms hold only their average."
NOT_CLAMPED = "The capture states no current limit, so the filter's output is not clamped until you define {macro}."


def export_coefficients(
    path: PathLike,
    identification: Identification,
    *,
    gains: PiGains | None = None,
    name: str = "",
    inputs: Iterable[PathLike] = (),
) -> list[str]:
    """Write what serves moves that are not known in advance, and return what the user should be told."""
    suffix = check_output(path, inputs, COEFFICIENT_FORMATS)
    found = coefficients(identification, gains) | {"name": name or Path(path).stem}
    if suffix == ".h":
        save_axis_header(path, found, identification.learned)
    else:
        with replacing(path) as scratch:
            scratch.write_text(json.dumps(found, indent=1) + "\n", encoding="utf-8")
    notices = [f"Warning: {warning}" for warning in found["warnings"]] + ([] if found["chip"] else [NO_CHIP])
    if suffix == ".h" and not found["current_limit_a"]:
        notices.append(NOT_CLAMPED.format(macro=f"{c_prefix(found['name']).upper()}_CURRENT_LIMIT_A"))
    return [*notices, covered_sentence(identification), *lead_notices(identification), *flip_notices(identification)]


def model_doubts(identification: Identification, as_filter: bool = True) -> list[str]:
    """Every reason to doubt the model itself, whatever the move. Only the filter has the terms of position."""
    machine, validation = identification.learned, identification.validation
    standstill = Profile(np.array([0.0, 1.0]), np.zeros(2))
    lines = doubts(identification, standstill)  # which leaves only the captures' own faults
    if validation.recommended != "icl":
        lines.append(validation.sentence)
    lines += direction_doubts(identification)
    if machine.depends_on_position:
        lines.append(FRAMES[machine.prompt.frame] if as_filter else AVERAGED)
    if as_filter and machine.is_bound_to_travel and machine.prompt.frame != "unknown":
        low_rad, high_rad = machine.travel_rad
        lines.append(f"Beyond {low_rad:.3g} to {high_rad:.3g} rad, a load that depends on position is taken as level.")
    return [identification.mechanics.restate(line) for line in lines]


def covered_sentence(identification: Identification) -> str:
    coverage = identification.coverage
    return identification.mechanics.restate(
        f"The capture covered {coverage.lowest_rad_s:.3g} to {coverage.highest_rad_s:.3g} rad/s, "
        f"{coverage.acceleration_rad_s2:.3g} rad/s² and {coverage.band_hz:.2g} Hz. Beyond that the model extrapolates."
    )


def coefficients(identification: Identification, gains: PiGains | None = None) -> dict[str, Any]:
    learned, physics = identification.learned, identification.physics
    gains, chip = gains or found_gains(identification), None
    if scale := recorded_scale(identification):
        gain, shift = scale.acceleration_feedforward(learned.inertia_a_s2_rad)
        chip = {"ACCELERATION_FF_GAIN": gain, "ACCELERATION_FF_SHIFT": shift}
        chip |= (gains and chip_numbers(gains, scale)) or {}
    terms = ("inertia_a_s2_rad", "viscous_a_s_rad", "coulomb_a", "offset_a", "delay_s")
    return {
        "version": COEFFICIENTS_VERSION,
        "model_hash": identification.model_hash,
        "effort_unit": identification.captures[0].effort_unit,
        "coefficients": {term: float(getattr(learned, term)) for term in terms} | {"lead_s": float(learned.lead_s)},
        "friction": {"speed_rad_s": learned.speed_rad_s.tolist(), "friction_a": learned.friction_a.tolist()},
        "coupling": learned.coupling and learned.coupling._asdict(),
        "physics": {term: getattr(physics, term) for term in terms},
        "pi": gains and _flat(gains),
        "chip": chip,
        "current_limit_a": identification.current_limit_a,
        "measured_speed_rad_s": [identification.coverage.lowest_rad_s, identification.coverage.highest_rad_s],
        "linear_lead_m": identification.mechanics.lead_m,
        "warnings": model_doubts(identification),
    }


def _flat(gains: PiGains) -> dict[str, float]:
    notch = {f"notch_{name}": value for name, value in vars(gains.notch).items()} if gains.notch else {}
    return {
        name: float(value) for name, value in (vars(gains) | notch).items() if name != "notch" and value is not None
    }
