"""Export what serves moves that are not known in advance."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from icl_core.files.export.rendering import c_prefix, write_template
from icl_core.files.export.save import check_output
from icl_core.files.reading import PathLike
from icl_core.signals import PiGains
from icl_core.storage import replacing
from icl_core.workflow.export import flip_notices, found_gains, recorded_scale
from icl_core.workflow.predict import Identification

COEFFICIENT_FORMATS = {".json": "Coefficients as JSON", ".h": "Coefficients as a C header"}
COEFFICIENTS_VERSION = 1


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
        write_template(path, "coefficients.h", p=c_prefix(found["name"]), groups=found, **found)
    else:
        with replacing(path) as scratch:
            scratch.write_text(json.dumps(found, indent=1) + "\n", encoding="utf-8")
    unknown = "The capture does not hold the chip's set-up, so the chip's own gains are left out."
    return ([] if found["chip"] else [unknown]) + flip_notices(identification)


def coefficients(identification: Identification, gains: PiGains | None = None) -> dict[str, Any]:
    learned, physics = identification.learned, identification.physics
    gains, chip = gains or found_gains(identification), None
    if scale := recorded_scale(identification):
        gain, shift = scale.acceleration_feedforward(learned.inertia_a_s2_rad)
        chip = {"ACCELERATION_FF_GAIN": gain, "ACCELERATION_FF_SHIFT": shift}
        chip |= scale.gains_to_chip(gains).by_name if gains else {}
    terms = ("inertia_a_s2_rad", "viscous_a_s_rad", "coulomb_a", "offset_a", "delay_s")
    return {
        "version": COEFFICIENTS_VERSION,
        "model_hash": identification.model_hash,
        "effort_unit": identification.captures[0].effort_unit,
        "coefficients": {term: float(getattr(learned, term)) for term in terms} | {"lead_s": float(learned.lead_s)},
        "friction": {"speed_rad_s": learned.speed_rad_s.tolist(), "friction_a": learned.friction_a.tolist()},
        "coupling": learned.coupling and learned.coupling._asdict(),
        "physics": {term: getattr(physics, term) for term in terms},
        "pi": gains and {term: float(value) for term, value in asdict(gains).items()},
        "chip": chip,
    }
