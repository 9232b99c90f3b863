"""A datasheet's plots. `others` are further machines by name, which are drawn over it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import cycle

import numpy as np

from icl_core.files.export.chart import Chart, Line
from icl_core.identification.datasheet.curves import Curve
from icl_core.identification.datasheet.replay import Replay
from icl_core.identification.response import FrequencyResponse
from icl_core.signals import Capture
from icl_core.signals.display import LINEAR, Display, Unit
from icl_core.signals.mechanical import Mechanics
from icl_core.signals.methods import colour
from icl_core.workflow.datasheet.sheet import Datasheet

MODEL, PHYSICS = ("Model", colour("icl")), ("Physics", colour("physics"))
OTHER_COLOURS = ("#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#999933", "#aa4499")
MARKS = {"antiresonance": "#882255", "resonance": "#e69f00"}
DOUBTFUL = "Not to be trusted"


def _recorded(log: Capture) -> tuple[str, str]:
    return "Measured" if log.source == "imported" else log.source.capitalize(), colour("target")


@dataclass(frozen=True)
class Charts:
    sheet: Datasheet
    display: Display
    others: Mapping[str, Datasheet] = field(default_factory=dict)

    @property
    def units(self) -> Mechanics:
        """The datasheet's, and along the axis if that is how speeds are shown."""
        units, speed = self.sheet.units, self.display.speed
        return replace(units, lead_m=units.lead_m or 2e-3 * np.pi / speed.si) if speed.name == LINEAR else units

    @property
    def _effort(self) -> Unit:
        size, name = self.units.effort
        return Unit(name, 1 / size)

    def _others(self) -> Iterator[tuple[str, str, Datasheet]]:
        for (name, other), ink in zip(self.others.items(), cycle(OTHER_COLOURS), strict=False):
            yield f"Log: {name}", ink, other

    def effort(self, replay: Replay) -> Chart:
        time_s, effort = replay.time_s, self._effort
        lines = [
            Line("speed", *_recorded(replay.model_log), time_s, replay.velocity_rad_s),
            Line("effort", *_recorded(replay.model_log), time_s, replay.measured_a),
            Line("effort", *PHYSICS, time_s, replay.physics_a),
            Line("effort", *MODEL, time_s, replay.model_a),
            Line("residual", *PHYSICS, time_s, replay.physics_residual_a),
            Line("residual", *MODEL, time_s, replay.residual_a),
        ]
        rows = {
            "speed": ("Velocity", self.display.speed),
            "effort": ("Effort", effort),
            "residual": ("Residual", effort),
        }
        return Chart(("Time", Unit("s")), rows, lines)

    def response(self) -> Chart | None:
        if self.sheet.responses is None:
            return None
        (measured, fitted), lines = self.sheet.responses, []
        shift_db = 20 * np.log10(self._effort.si / self.display.speed.si)
        # Beyond what is trusted, the model would be run on noise.
        top_hz = measured.frequency_hz.max(initial=0, where=measured.trusted)
        known = slice(np.count_nonzero(fitted.frequency_hz <= top_hz))
        shown: list[tuple[str, str, FrequencyResponse, slice]] = [
            (*_recorded(self.sheet.known.captures[0]), measured, slice(None)),
            (*MODEL, fitted, known),
        ]
        shown += [(name, ink, each.responses[0], slice(None)) for name, ink, each in self._others() if each.responses]
        for name, ink, response, part in shown:
            values = {"gain": response.magnitude_db + shift_db, "phase": response.phase_deg}
            values |= {} if response is fitted else {"coherence": response.coherence}
            lines += [Line(row, name, ink, response.frequency_hz[part], y[part], "bold") for row, y in values.items()]
        for key, ink in MARKS.items():
            if found := self.sheet.estimates.get(key):
                at_hz, name = np.array([found.value]), f"{found.quantity.label}, {found.value_text(self.units)}"
                gain_db = np.interp(at_hz, measured.frequency_hz, measured.magnitude_db) + shift_db
                lines.append(Line("gain", name, ink, at_hz, gain_db, "marked"))
        gain = Unit(f"dB, {self.display.speed.name} per {self._effort.name}")
        rows = {"gain": ("Gain", gain), "phase": ("Phase", Unit("°")), "coherence": ("Coherence", Unit(""))}
        return Chart(("Frequency", Unit("Hz")), rows, lines, {DOUBTFUL: measured.doubtful_hz}, log_x=True)

    def friction(self) -> Chart | None:
        physics, speed = self.sheet.known.physics, self.sheet.friction.x
        physics_a = physics.current_a(speed, 0 * speed) - self.sheet.machine.offset_a
        beside = Line("effort", *PHYSICS, speed, physics_a, "bold")
        return self._over_points(lambda sheet: sheet.friction, ("Speed", self.display.speed), "Friction", beside)

    def travel(self) -> Chart | None:
        return self._over_points(lambda sheet: sheet.over_travel, ("Position", self.display.distance), "Effort")

    def ripple(self) -> Chart | None:
        x = ("Position, folded into two periods", self.display.distance)
        return self._over_points(lambda sheet: sheet.over_ripple, x, "Ripple")

    def _over_points(
        self, curve_of: Callable[[Datasheet], Curve | None], x: tuple[str, Unit], title: str, *beside: Line
    ) -> Chart | None:
        if (curve := curve_of(self.sheet)) is None:
            return None
        lines = [
            Line("effort", *_recorded(self.sheet.known.captures[0]), curve.points_x, curve.points_a, "dots"),
            *beside,
        ]
        lines.append(Line("effort", *MODEL, curve.x, curve.model_a, "bold"))
        for name, ink, other in self._others():
            if found := curve_of(other):
                lines.append(Line("effort", name, ink, found.x, found.model_a, "bold"))
        return Chart(x, {"effort": (title, self._effort)}, lines)
