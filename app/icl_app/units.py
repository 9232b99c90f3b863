"""The units in which the app shows speeds, distances and accelerations."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from icl_core.signals.display import LINEAR, Display, Unit
from icl_core.signals.mechanical import restated
from icl_core.signals.moves import POSITIONING_MOVES, Move, Points, Targets, parameters
from icl_core.signals.units import RPM, Axis, factor

# speed: (distance, acceleration)
FAMILIES = {"rpm": ("turns", "rpm/s"), "rad/s": ("rad", "rad/s²"), "mm/s": ("mm", "mm/s²")}
JERKS = {"rpm/s": "rpm/s²", "rad/s²": "rad/s³", "mm/s²": "mm/s³"}
_OPTIONS = {  # what the core's messages say to users of the command line, and what to say in its place
    r"Give it a position_rad column": "Use a point-to-point move with a start, or a list of targets",
    r"with --flip-current": "again with “Reverse the current's sign” ticked",
    r" \(--[^)]*\)": "",
    r"--current-unit |--(?=rate)": "",
}


SECONDS, HERTZ = Unit("s"), Unit("Hz")
AMPERES, MILLIMETRES, PERCENT = Unit("A"), Unit("mm", 1e-3), Unit("%", 1e-2)


@dataclass(frozen=True)
class Units:
    speed: Unit
    distance: Unit  # for travel
    acceleration: Unit
    position: Unit  # for positioning: mm or degrees
    effort: Unit  # the capture's own

    @classmethod
    @lru_cache  # every refresh asks several times
    def of(cls, speed: str, lead_m: float | None, effort: str = "A") -> Units:
        """Millimetres need a lead; without one they give way to rpm. A log without a shaft has nothing else."""
        if speed not in FAMILIES or (speed == LINEAR and not lead_m):
            speed = "rpm"
        shown = Display.for_axis(lead_m or None, speed, effort)
        distance, acceleration = FAMILIES[shown.speed.name]
        size = factor(distance, "position", Axis(lead_m=lead_m or None))
        return cls(shown.speed, Unit(distance, size), Unit(acceleration, shown.speed.si), shown.distance, shown.effort)

    @property
    def display(self) -> Display:
        return Display(self.speed, self.position, self.effort)

    def for_move(self, move: object) -> Units:
        return replace(self, distance=self.position) if type(move) in POSITIONING_MOVES.values() else self

    def of_quantity(self, quantity: str) -> Unit:
        jerk = Unit(JERKS[self.acceleration.name], self.acceleration.si)
        lengths = {"speed": self.speed, "position": self.distance, "acceleration": self.acceleration, "jerk": jerk}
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
            each.name: self.for_move(move).of_quantity(each.quantity).rounded_down(size)
            for each in parameters(move)
            if each.quantity in ("speed", "position", "acceleration", "jerk") and (size := getattr(move, each.name))
        }
        if isinstance(move, Targets):
            sizes["positions_rad"] = tuple(place and self.position.rounded_down(place) for place in move.positions_rad)
        return replace(move, **sizes)

    def restate(self, sentence: str) -> str:
        """A sentence from the core, with its motion in these units and no command-line hint."""

        for option, words in _OPTIONS.items():
            sentence = re.sub(option, words, sentence)
        shown = {"rad": self.position, "rad/s": self.speed, "rad/s²": self.acceleration}
        sentence = restated(sentence, {si: (1 / unit.si, unit.suffix) for si, unit in shown.items() if unit.name != si})
        from_rpm = {} if self.speed.name == "rpm" else {"rpm": (RPM / self.speed.si, self.speed.suffix)}
        return restated(sentence, from_rpm, digits=4)
