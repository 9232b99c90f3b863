"""Why a pair of gains is good or bad: the loop's frequency and step responses."""

from collections.abc import Mapping

import numpy as np

from icl_app.plots.plot import Plot
from icl_app.plots.row import Trace
from icl_app.units import HERTZ
from icl_core.control.judgement import Judgement
from icl_core.signals.display import MILLISECONDS, Unit
from icl_core.signals.methods import colour

type Loops = Mapping[str, tuple[str, Judgement]]  # a colour and a loop for each legend entry
GAIN_RANGE_DB = 45.0  # either side of one; what lies beyond says nothing about stability
LOWEST_DEG = -300.0
BANDWIDTH_DB = -3.0


class BodePlot(Plot):
    def __init__(self, *, closed: bool) -> None:
        super().__init__({"gain": 3, "phase": 2}, x=("Frequency", HERTZ), log_x=True)
        self.set_axes(gain=("Gain", Unit("dB")), phase=("Phase", Unit("°")))
        self._closed = closed

    def show_loops(self, loops: Loops) -> None:
        """The last loop has its margins or its bandwidth marked."""
        traces = []
        for name, (ink, loop) in loops.items():
            gain_db, phase_deg = (loop.closed_db, loop.closed_deg) if self._closed else (loop.open_db, loop.open_deg)
            traces += [
                Trace(
                    "gain",
                    name,
                    ink,
                    loop.frequency_hz,
                    np.where(abs(gain_db) < GAIN_RANGE_DB, gain_db, np.nan),
                    "bold",
                ),
                Trace(
                    "phase", name, ink, loop.frequency_hz, np.where(phase_deg > LOWEST_DEG, phase_deg, np.nan), "bold"
                ),
            ]
        for _, loop in list(loops.values())[-1:]:
            traces += _bandwidth(loop) if self._closed else _margins(loop, _span_hz(loops))
        self.draw(traces)


class StepPlot(Plot):
    def __init__(self) -> None:
        super().__init__({"step": 1}, x=("Time", MILLISECONDS))
        self.set_axes(step=("Speed, for a step of one", Unit("")))

    def show_loops(self, loops: Loops) -> None:
        """Over the time that the last loop needs. An unstable loop has no step response."""
        stable = [
            (name, ink, loop.step_time_s, loop.step) for name, (ink, loop) in loops.items() if loop.step is not None
        ]
        end_s = stable[-1][2][-1] if stable else 0.0
        traces = [_level("step", "Target", colour("target"), (0.0, end_s), 1.0)] if stable else []
        for name, ink, time_s, step in stable:
            traces.append(Trace("step", name, ink, time_s[time_s <= end_s], step[time_s <= end_s], "bold"))
        self.draw(traces)


def _level(row: str, name: str, ink: str, span: tuple[float, float], y: float) -> Trace:
    return Trace(row, name, ink, np.array(span), np.full(2, y), "dashed")


def _bar(row: str, name: str, at_hz: float | None, ends: tuple[float, float]) -> list[Trace]:
    if not at_hz or not np.isfinite([at_hz, *ends]).all():
        return []
    return [Trace(row, name, colour("refined"), np.full(2, at_hz), np.array(ends), "marked")]


def _span_hz(loops: Loops) -> tuple[float, float]:
    hertz = np.concatenate([loop.frequency_hz for _, loop in loops.values()])
    return hertz.min(), hertz.max()


def _margins(loop: Judgement, span: tuple[float, float]) -> list[Trace]:
    phase, gain = loop.phase_margin_deg, loop.gain_margin_db
    return [
        *(_level(row, "0 dB and −180°", colour("target"), span, y) for row, y in (("gain", 0.0), ("phase", -180.0))),
        *_bar("phase", "Margins", loop.phase_margin_hz, (-180.0, phase - 180.0)),
        *_bar("gain", "Margins", loop.phase_crossover_hz, (0.0, -gain)),
    ]


def _bandwidth(loop: Judgement) -> list[Trace]:
    return _bar("gain", "Bandwidth", loop.bandwidth_hz, (0.0, BANDWIDTH_DB))
