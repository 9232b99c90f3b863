"""Where the motor and its load went, for moves in which that matters."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from icl_app.plots.plot import Plot
from icl_app.plots.row import Limit, Trace
from icl_app.plots.tracking import error_trace, pen_for
from icl_app.units import Units
from icl_core.control.load.motion import LoadMotion
from icl_core.control.positioning import following_error_rad
from icl_core.signals import Array, Profile
from icl_core.signals.methods import Run, colour


@dataclass(frozen=True, eq=False)
class Following:
    time_s: Array
    position_rad: Array
    error_rad: Array

    @classmethod
    def of(cls, run: Run) -> Following:
        time_s, error_rad = run.capture.time_s, following_error_rad(run.table, run.capture)
        return cls(time_s, np.interp(time_s, run.table.time_s, run.table.position_rad) - error_rad, error_rad)


class PositionPlot(Plot):
    def __init__(self) -> None:
        super().__init__({"position": 2, "error": 3})

    def show_runs(
        self, runs: Mapping[str, tuple[str, Following]], move: Profile, window_rad: float, units: Units
    ) -> None:
        self.set_axes(position=("Position", units.position), error=("Following error", units.position))
        traces = [Trace("position", "Target", colour("target"), move.time_s, move.position_rad, "dashed")]
        for name, (ink, run) in runs.items():
            traces.append(Trace("position", name, ink, run.time_s, run.position_rad, pen_for(run.time_s)))
            traces.append(error_trace("error", name, ink, run.time_s, run.error_rad))
        self.draw(traces, [Limit("error", sign * window_rad, "window") for sign in (-1, 1)])


class LoadPlot(Plot):
    def __init__(self, empty: str = "") -> None:
        super().__init__({"velocity": 1, "error": 1, "position": 1}, empty)

    def show_loads(self, loads: Mapping[str, tuple[str, LoadMotion]], units: Units) -> None:
        self.set_axes(
            velocity=("Speed", units.speed),
            error=("Error", units.speed),
            position=("Behind by", units.position),
        )
        traces = [
            Trace("velocity", "Target", colour("target"), load.time_s, load.target_rad_s, "dashed")
            for _, load in list(loads.values())[:1]
        ]
        for name, (ink, load) in loads.items():
            traces += [
                Trace("velocity", name, ink, load.time_s, load.velocity_rad_s, pen_for(load.time_s)),
                error_trace("error", name, ink, load.time_s, load.error_rad_s),
                error_trace("position", name, ink, load.time_s, load.position_error_rad),
            ]
        self.draw(traces)
