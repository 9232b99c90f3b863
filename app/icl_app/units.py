"""The units in which the app shows speeds, distances and accelerations."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

from icl_core.signals.mechanical import NO_LEAD_M
from icl_core.signals.moves import Move, Points, parameters
from icl_core.signals.units import RPM, Axis, factor

# speed: (distance, acceleration)
FAMILIES = {"rpm": ("turns", "rpm/s"), "rad/s": ("rad", "rad/s²"), "mm/s": ("mm", "mm/s²")}
LINEAR = "mm/s"
_NUMBER = r"-?\d+(?:\.\d+)?(?:e[+-]\d+)?"
_OPTIONS = {  # what the core's messages say to users of the command line, and what to say in its place
    r"with --flip-current": "again with “Reverse the current's sign” ticked",
    r" \(--[^)]*\)": "",
    r"--current-unit |--(?=rate)": "",
}
_AMOUNTS = re.compile(rf"(?<![\w.,])((?:{_NUMBER} (?:to|and|against) )?{_NUMBER}) (rad/s²|rad/s|rpm)")


@dataclass(frozen=True)
class Unit:
    name: str
    si: float = 1.0  # the size of one, in SI units

    @property
    def suffix(self) -> str:
        return self.name if self.name in ("", "°") else f" {self.name}"

    def number(self, si: float, digits: int = 3) -> str:
        shown = si / self.si
        return f"{shown:.0f}" if abs(shown) >= 10 ** (digits - 1) else f"{shown:#.{digits}g}" if shown else "0"

    def rounded_down(self, si: float) -> float:
        """To two digits in this unit, and never larger in size."""
        step = 10 ** (math.floor(math.log10(abs(si / self.si))) - 1) * self.si
        return float(math.trunc(si / step * (1 + 1e-9)) * step)

    def text(self, si: float, digits: int = 3) -> str:
        return f"{self.number(si, digits)}{self.suffix}"


SECONDS, MILLISECONDS, HERTZ = Unit("s"), Unit("ms", 1e-3), Unit("Hz")
AMPERES, MILLIMETRES, PERCENT = Unit("A"), Unit("mm", 1e-3), Unit("%", 1e-2)


@dataclass(frozen=True)
class Units:
    speed: Unit
    distance: Unit
    acceleration: Unit
    effort: Unit = AMPERES  # the capture's own

    @classmethod
    def of(cls, speed: str, lead_m: float | None, effort: str = "A") -> Units:
        """Millimetres need a lead; without one they give way to rpm. A log without a shaft has nothing else."""
        if lead_m == NO_LEAD_M:
            speed = LINEAR
        if speed not in FAMILIES or (speed == LINEAR and not lead_m):
            speed = "rpm"
        distance, acceleration = FAMILIES[speed]
        axis = Axis(lead_m=lead_m or None)
        speed_si = factor(speed, "speed", axis)
        return cls(
            Unit(speed, speed_si),
            Unit(distance, factor(distance, "position", axis)),
            Unit(acceleration, speed_si),
            Unit(effort),
        )

    def of_quantity(self, quantity: str) -> Unit:
        lengths = {"speed": self.speed, "position": self.distance, "acceleration": self.acceleration}
        return (lengths | {"time": SECONDS, "frequency": HERTZ}).get(quantity, Unit(""))

    def tidy(self, move: Move) -> Move:
        """A suggested move, with round numbers in these units."""
        if isinstance(move, Points):
            peak_rad_s = max(map(abs, move.velocity_rad_s))
            share = self.speed.rounded_down(peak_rad_s) / peak_rad_s
            return Points(
                tuple(round(time_s, 3) for time_s in move.time_s), tuple(share * speed for speed in move.velocity_rad_s)
            )
        sizes: dict[str, Any] = {
            each.name: self.of_quantity(each.quantity).rounded_down(getattr(move, each.name))
            for each in parameters(type(move))
            if each.quantity in ("speed", "position", "acceleration")
        }
        return replace(move, **sizes)

    def restate(self, sentence: str) -> str:
        """A sentence from the core, with its speeds and accelerations in these units, and no command-line hint."""

        def convert(found: re.Match[str]) -> str:
            unit = self.acceleration if found[2] == "rad/s²" else self.speed
            if unit.name == found[2]:
                return found[0]
            size, digits = (RPM, 4) if found[2] == "rpm" else (1.0, 3)

            def converted(number: re.Match[str]) -> str:
                return unit.number(float(f"{size * float(number[0]) / unit.si:.{digits}g}") * unit.si)

            return re.sub(_NUMBER, converted, found[1]) + unit.suffix

        for option, words in _OPTIONS.items():
            sentence = re.sub(option, words, sentence)
        return _AMOUNTS.sub(convert, sentence)
