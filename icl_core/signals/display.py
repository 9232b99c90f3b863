"""The units in which results are shown. A sentence and its table round through these, so they agree."""

import math
from dataclasses import dataclass

from icl_core.signals.capture import Capture
from icl_core.signals.mechanical import NO_LEAD_M, Mechanics
from icl_core.signals.units import Axis, factor

LINEAR = "mm/s"


@dataclass(frozen=True)
class Unit:
    name: str
    si: float = 1.0  # the size of one, in SI units

    @property
    def suffix(self) -> str:
        return self.name if self.name in ("", "°") else f" {self.name}"

    def number(self, si: float, digits: int = 3) -> str:
        shown = si / self.si
        return (
            f"{shown:.0f}" if abs(shown) >= 10 ** (digits - 1) else f"{shown:#.{digits}g}".rstrip(".") if shown else "0"
        )

    def rounded_down(self, si: float) -> float:
        """To two digits in this unit, and never larger in size."""
        step = 10 ** (math.floor(math.log10(abs(si / self.si))) - 1) * self.si
        return float(math.trunc(si / step * (1 + 1e-9)) * step)

    def text(self, si: float, digits: int = 3) -> str:
        return f"{self.number(si, digits)}{self.suffix}"


MILLISECONDS = Unit("ms", 1e-3)


@dataclass(frozen=True)
class Display:
    speed: Unit = Unit("rad/s")
    distance: Unit = Unit("°", math.tau / 360)
    effort: Unit = Unit("A")

    @classmethod
    def of(cls, capture: Capture, speed: str | None = None, lead_m: float | None = None) -> Display:
        return cls.for_axis(lead_m or lead_of(capture), speed, capture.effort_unit)

    @classmethod
    def for_axis(cls, lead_m: float | None, speed: str | None = None, effort_unit: str = "A") -> Display:
        """By default in millimetres if the axis has a lead, and otherwise in rad/s and degrees."""
        axis, effort = Axis(lead_m), Unit(effort_unit)
        if axis.lead_m == NO_LEAD_M or (axis.lead_m and speed in (None, LINEAR)):
            size = factor(LINEAR, "speed", axis)
            return cls(Unit(LINEAR, size), Unit("mm", size), effort)
        speed = "rad/s" if speed in (None, LINEAR) else speed
        return cls(Unit(speed, factor(speed, "speed")), effort=effort)


def lead_of(capture: Capture) -> float | None:
    """That of a linear log, or the one stated with the drive's limits."""
    stated = capture.notes.get("lead_m")
    return Mechanics.of(capture).lead_m or (stated if isinstance(stated, float) and 0 < stated < math.inf else None)
