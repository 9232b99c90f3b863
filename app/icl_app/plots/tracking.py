"""Runs, finished or in progress, as traces."""

from collections.abc import Mapping

import numpy as np

from icl_app.plots.plot import Plot
from icl_app.plots.row import Style, Trace
from icl_app.units import Units
from icl_core.signals import Array, Capture, Samples
from icl_core.signals.display import Unit
from icl_core.signals.methods import colour
from icl_core.workflow.known import Identification

MOST_ROWS_FOR_A_WIDE_PEN = 1500
FEEDBACK_ALONE = (colour("pi"), colour("pi-tuned"))  # their error would flatten that of every feedforward
Recording = Capture | Samples


class TrackingPlot(Plot):
    """Velocity, tracking error and current."""

    def __init__(self, empty: str, *, error: bool = True) -> None:
        super().__init__({"velocity": 3, "error": 4, "current": 3} if error else {"velocity": 1, "current": 1}, empty)
        self._traces_of: dict[str, tuple[Recording, list[Trace]]] = {}

    def show_runs(
        self, runs: Mapping[str, tuple[str, Recording]], units: Units, *, live_s: float | None = None
    ) -> None:
        """`runs` holds a colour and a recording for each legend entry; `live_s` is the length of a run in progress."""
        self.set_axes(velocity=("Velocity", units.speed), current=current_axis(units.effort.name))
        if "error" in self.rows:
            self.set_axes(error=("Error", units.speed))
        known, self._traces_of = self._traces_of, {}
        for name, (ink, run) in runs.items():  # unchanged traces keep their arrays, and so are not drawn anew
            self._traces_of[name] = (
                known[name] if name in known and known[name][0] is run else (run, _traces(name, ink, run))
            )
        traces = [trace for _, each in self._traces_of.values() for trace in each]
        span = None
        if runs:
            longest = max((run for _, run in runs.values()), key=lambda run: run.time_s[-1])
            if longest.target_velocity_rad_s is not None:
                traces.insert(
                    0,
                    Trace(
                        "velocity",
                        "Target",
                        colour("target"),
                        longest.time_s,
                        longest.target_velocity_rad_s,
                        "dashed" if "error" in self.rows else "thin",
                    ),
                )
            if live_s is not None:
                start_s = round(float(longest.time_s[0]), 1)
                span = (start_s, start_s + max(live_s, float(np.floor(longest.time_s[-1] - start_s + 0.9))))
        self.draw(traces, live_span=span)


def current_axis(effort_unit: str) -> tuple[str, Unit]:
    return "Current" if effort_unit == "A" else "Effort", Unit(effort_unit)


def show_friction(plot: Plot, identification: Identification | None, units: Units) -> None:
    if identification is None:
        plot.draw([])
        return
    learned, speed = identification.learned, identification.learned.speed_rad_s
    plot.set_x_axis("Speed", units.speed)
    plot.set_axes(friction=("Friction", Unit(identification.captures[0].effort_unit)))
    physics_a = identification.physics.current_a(speed, np.zeros_like(speed)) - identification.physics.offset_a
    physics = Trace("friction", "Physics · fitted", colour("physics"), speed, physics_a, "bold")
    plot.draw([physics, Trace("friction", "Model · predicted", colour("icl"), speed, learned.friction_a, "bold")])


def pen_for(time_s: Array) -> Style:
    return "plain" if len(time_s) <= MOST_ROWS_FOR_A_WIDE_PEN else "thin"


def error_trace(row: str, name: str, ink: str, time_s: Array, error: Array, style: Style | None = None) -> Trace:
    return Trace(row, name, ink, time_s, error, style or pen_for(time_s), sets_scale=ink not in FEEDBACK_ALONE)


def _traces(name: str, ink: str, run: Recording) -> list[Trace]:
    style = pen_for(run.time_s) if isinstance(run, Capture) else "thin"
    signals = {"velocity": run.velocity_rad_s, "current": run.iq_a}
    traces = [Trace(row, name, ink, run.time_s, values, style) for row, values in signals.items()]
    if run.target_velocity_rad_s is not None:
        error_rad_s = run.target_velocity_rad_s - run.velocity_rad_s
        traces.append(error_trace("error", name, ink, run.time_s, error_rad_s, style))
    return traces
