"""The coefficients as a C header, with the whole model as a filter."""

from collections.abc import Mapping
from typing import Any

from icl_core.control.online import kernel, shaping
from icl_core.control.online.constants import Model
from icl_core.files.export.c_source import CSource
from icl_core.files.export.rendering import c_prefix, write_template
from icl_core.files.reading import PathLike
from icl_core.identification.machine import Machine
from icl_core.signals.mechanical import NO_LEAD_M

IN_TEMPLATE = ("abs", "min", "max", "usable", "nearest", "sine")
FILTER = (kernel.init, kernel.step, kernel.ripple_a)
SHAPING = (shaping.tracker_init, shaping.load_setpoint, shaping.shaper_init, shaping.shaped)


def save_axis_header(path: PathLike, found: Mapping[str, Any], machine: Machine) -> None:
    """`found` is what the JSON holds."""
    prefix = c_prefix(found["name"])
    macros = {
        "limit_a": f"(float)({prefix.upper()}_CURRENT_LIMIT_A)",
        "measured_ripple": f"({prefix.upper()}_MEASURED_RIPPLE) != 0",
    }
    source = CSource(prefix, [Model.of(machine), shaping.Mode.of(machine.coupling)], IN_TEMPLATE, macros)
    facts = {"source": source.text([*FILTER, *SHAPING]), "has_no_shaft": found["linear_lead_m"] == NO_LEAD_M}
    write_template(path, "coefficients.h", p=prefix, groups=found, **facts, **found)
