"""A capture's numbers in mechanical units: kg and N for a linear axis, kg·m² and N·m where torque is known."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

from icl_core.signals.capture import Capture

LINEAR_NOTE, TORQUE_CONSTANT_NOTE = "linear_lead_m", "torque_constant_nm_a"
NO_LEAD_M = math.tau  # a linear log without a lead is read so that one radian stands for one metre

_TORQUES_NM = {"nm": 1.0, "mnm": 1e-3, "nmm": 1e-3, "ncm": 1e-2, "knm": 1e3, "ozin": 7.0615518e-3}
_TORQUES_NM |= {"lbin": 0.11298483, "lbfin": 0.11298483, "lbft": 1.3558179, "lbfft": 1.3558179}
_FORCES_N = {"n": 1.0, "kn": 1e3}
_NUMBER = r"-?\d+(?:\.\d+)?(?:e[+-]\d+)?"
_ANGLES = re.compile(rf"(?<![\w.,])((?:{_NUMBER} (?:to|and|against) )?{_NUMBER}) (rad(?:/s[²³]?)?|rpm)(?![a-z])")


@dataclass(frozen=True)
class Mechanics:
    effort_unit: str = "A"  # of the capture
    lead_m: float | None = None  # if the capture's motion was logged in linear units
    torque_constant_nm_a: float | None = None  # in N/A for a linear log without a lead

    @classmethod
    def of(cls, capture: Capture) -> Mechanics:
        lead, constant = (capture.notes.get(note) for note in (LINEAR_NOTE, TORQUE_CONSTANT_NOTE))
        return cls(capture.effort_unit, _positive(lead), _positive(constant))

    @property
    def has_no_shaft(self) -> bool:
        return self.lead_m == NO_LEAD_M

    @property
    def distance(self) -> tuple[float, str]:
        """What one radian is shown as."""
        return (self.lead_m / math.tau, "m") if self.lead_m else (1.0, "rad")

    @property
    def torque_nm(self) -> float | None:
        """At the shaft, for one unit of the capture's effort. None where that is not known."""
        unit = re.sub(r"[ .*·-]", "", self.effort_unit.casefold())
        if self.effort_unit == "A":
            return self.torque_constant_nm_a
        if unit in _FORCES_N:
            return _FORCES_N[unit] * self.distance[0] if self.lead_m else None
        return None if self.has_no_shaft else _TORQUES_NM.get(unit)

    @property
    def effort(self) -> tuple[float, str]:
        """What one unit of the capture's effort is shown as."""
        if self.torque_nm is None:
            return 1.0, self.effort_unit
        return self.torque_nm / self.distance[0], "N" if self.lead_m else "N·m"

    def effort_per(self, per: str = "") -> tuple[float, str]:
        """What one unit of the capture's effort is shown as, alone or `per` "rad", "rad/s" or "rad/s²"."""
        (size, unit), (rad_size, distance) = self.effort, self.distance
        if per:
            size, unit = size / rad_size, f"{unit}{ {'rad': '', 'rad/s': '·s', 'rad/s²': '·s²'}[per] }/{distance}"
        return size, {"N·s²/m": "kg", "N·m·s²/rad": "kg·m²"}.get(unit, unit)

    def text(self, value: float, per: str = "", digits: int = 3) -> str:
        size, unit = self.effort_per(per)
        return f"{value * size:.{digits}g} {unit}"

    def pitch(self, order: float) -> str:
        """Of a ripple with this many periods a turn."""
        return f"every {1e3 * self.lead_m / order:.3g} mm" if self.lead_m else f"{order:.4g} a turn"

    def restate(self, sentence: str) -> str:
        """With its positions, speeds and accelerations in metres, if the log was linear."""
        size, unit = self.distance
        units = {f"rad{per}": (size, f" {unit}{per}") for per in ("", "/s", "/s²", "/s³")}
        return restated(sentence, units) if self.lead_m else sentence


def restated(sentence: str, units: Mapping[str, tuple[float, str]], digits: int = 3) -> str:
    """`units` gives, for "rad", "rad/s" and so on, the factor on a number and the text that then follows it."""

    def scaled(found: re.Match[str]) -> str:
        if found[2] not in units:
            return found[0]
        size, suffix = units[found[2]]
        return re.sub(_NUMBER, lambda number: significant(float(number[0]) * size, digits), found[1]) + suffix

    return _ANGLES.sub(scaled, sentence)


def significant(value: float, digits: int = 3) -> str:
    return f"{float(f'{value:.{digits}g}'):g}"  # 1230, not 1.23e+03


def _positive(note: object) -> float | None:
    return float(note) if isinstance(note, int | float) and 0 < note < math.inf else None
