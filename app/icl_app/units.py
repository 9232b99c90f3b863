"""The units in which the app shows speeds, distances and accelerations."""

import re
from dataclasses import dataclass

from icl_core.signals.units import Axis, factor

# speed: (distance, acceleration)
FAMILIES = {"rpm": ("turns", "rpm/s"), "rad/s": ("rad", "rad/s²"), "mm/s": ("mm", "mm/s²")}
LINEAR = "mm/s"
_NUMBER = r"-?\d+(?:\.\d+)?(?:e[+-]\d+)?"
_SI_AMOUNTS = re.compile(rf"(?<![\w.,])((?:{_NUMBER} (?:to|and|against) )?{_NUMBER}) (rad/s²|rad/s)")


@dataclass(frozen=True)
class Unit:
    name: str
    si: float = 1.0  # the size of one, in SI units

    def number(self, si: float, digits: int = 3) -> str:
        shown = si / self.si
        return f"{shown:.0f}" if abs(shown) >= 10 ** (digits - 1) else f"{shown:#.{digits}g}" if shown else "0"

    def text(self, si: float, digits: int = 3) -> str:
        return f"{self.number(si, digits)} {self.name}".rstrip()


SECONDS, MILLISECONDS, HERTZ = Unit("s"), Unit("ms", 1e-3), Unit("Hz")
AMPERES, MILLIMETRES, PERCENT = Unit("A"), Unit("mm", 1e-3), Unit("%", 1e-2)


@dataclass(frozen=True)
class Units:
    speed: Unit
    distance: Unit
    acceleration: Unit

    @classmethod
    def of(cls, speed: str, lead_m: float | None) -> "Units":
        """Millimetres need a lead; without one they give way to rpm."""
        if speed not in FAMILIES or (speed == LINEAR and not lead_m):
            speed = "rpm"
        distance, acceleration = FAMILIES[speed]
        axis = Axis(lead_m=lead_m)
        speed_si = factor(speed, "speed", axis)
        return cls(Unit(speed, speed_si), Unit(distance, factor(distance, "position", axis)), Unit(acceleration, speed_si))

    def restate(self, sentence: str) -> str:
        """A sentence from the core, which speaks SI, with its speeds and accelerations in these units."""

        def convert(found: re.Match[str]) -> str:
            unit = self.speed if found[2] == "rad/s" else self.acceleration
            return f"{re.sub(_NUMBER, lambda number: unit.number(float(number[0])), found[1])} {unit.name}"

        return _SI_AMOUNTS.sub(convert, sentence)
