"""One pair of axes, and the things that can be drawn on it."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QFont
from PySide6.QtWidgets import QGraphicsPathItem

from icl_app import theme
from icl_core.signals import Array
from icl_core.signals.display import Unit

AXIS_WIDTH = 74
BAND_POINTS = 500
MAX_SPANS = 40
PEN_WIDTHS = {"plain": 1.4, "bold": 1.8, "marked": 1.8}
SYMBOL_SIZES = {"marked": 7, "dots": 3}
HEADROOM = 0.08
TICK_DENSITY = 1.6
SHADE = "#2c8a8a8a"  # alpha first
LIMIT_REACH = 0.6  # of the largest value; a limit further beyond the data would squash the traces
Style = Literal["thin", "plain", "bold", "dashed", "marked", "dots"]


@dataclass(frozen=True, eq=False)
class Trace:
    row: str
    name: str  # traces of one name share a legend entry
    colour: str
    x: Array
    y: Array
    style: Style = "thin"  # thick pens are slow: keep live data thin
    spread: Array | None = None  # half the height of a band around y
    sets_scale: bool = True  # otherwise it may leave the row, unless nothing else is shown there


@dataclass(frozen=True)
class Limit:
    row: str
    y: float
    name: str = "limit"


class Row:
    """Holds SI values; only the axis is scaled. Items are made once and reused, which keeps memory flat."""

    def __init__(self, item: Any, *, log_x: bool) -> None:
        self.item, self.log_x = item, log_x
        self.title, self.unit = "", Unit("")
        self.from_zero = self._is_selective = False
        self.traces: dict[str, Trace] = {}
        self._curves: dict[str, Any] = {}
        self._band = QGraphicsPathItem()
        self.limits: list[Limit] = []
        self._lines: list[Any] = []
        self._spans: list[Any] = []
        self.cursor = pg.InfiniteLine(angle=90)
        self.cursor.hide()
        for part in (self._band, self.cursor):
            item.addItem(part, ignoreBounds=True)
        item.hideButtons()
        item.disableAutoRange()
        item.setMouseEnabled(x=True, y=False)
        item.showGrid(x=True, y=True, alpha=0.16)
        item.getAxis("left").setWidth(AXIS_WIDTH)
        small = QFont(theme.font())
        small.setPixelSize(11)
        for side in ("left", "bottom"):
            axis = item.getAxis(side)
            axis.enableAutoSIPrefix(False)
            axis.setStyle(tickFont=small, maxTickLevel=0, maxTextLevel=0, tickTextOffset=5)
            axis.label.setFont(small)
        item.getAxis("bottom").setTickDensity(TICK_DENSITY)
        if log_x:
            hertz = [step * 10.0**decade for decade in range(-4, 6) for step in (1, 2, 5)]
            item.getAxis("bottom").setTicks([[(np.log10(each), f"{each:g}") for each in hertz]])

    def set_axis(self, title: str, unit: Unit) -> None:
        if (title, unit) != (self.title, self.unit):
            self.title, self.unit = title, unit
            lines = [title, f"({unit.name})"] if unit.name else [title]  # one line would outgrow a low row
            self.item.getAxis("left").setScale(1 / unit.si)
            self.item.getAxis("left").setLabel(f"<center>{'<br>'.join(map(html.escape, lines))}</center>")

    def restyle(self) -> None:
        colours = theme.current()
        for side in ("left", "bottom"):
            axis = self.item.getAxis(side)
            axis.setPen(colours.border)
            axis.setTickPen(colours.disabled)
            axis.setTextPen(colours.muted)
        self.cursor.setPen(colours.muted)
        for line in self._lines:
            self._style_limit(line)

    def show_traces(self, traces: Sequence[Trace]) -> None:
        before, self.traces = self.traces, {trace.name: trace for trace in traces}
        spare = [self._curves.pop(name) for name in self._curves.keys() - self.traces.keys()]
        for order, (name, trace) in enumerate(self.traces.items()):
            old = before.get(name)
            if name not in self._curves:
                self._curves[name] = spare.pop() if spare else self._new_curve()
            curve = self._curves[name]
            curve.setZValue(order + 1 + len(traces) * (trace.style == "dashed"))  # a target shows on what follows it
            if old is None or (old.colour, old.style) != (trace.colour, trace.style):
                _style_curve(curve, trace)
            if old is None or old.x is not trace.x or old.y is not trace.y:
                curve.setData(self.along(trace.x), trace.y, connect="finite")
        for curve in spare:
            self.item.removeItem(curve)

    def set_visible(self, names: set[str]) -> None:
        for name, curve in self._curves.items():
            curve.setVisible(name in names)
        banded = next((each for each in self.traces.values() if each.spread is not None and each.name in names), None)
        self._band.setVisible(banded is not None)
        if banded is not None and banded.spread is not None:
            self._show_band(banded, banded.spread)

    def _show_limits(self, levels: Sequence[Limit]) -> None:
        """Even a hidden line costs time in every frame, so only those in view exist."""
        while len(self._lines) > len(levels):
            self.item.removeItem(self._lines.pop())
        while len(self._lines) < len(levels):
            self._lines.append(pg.InfiniteLine(angle=0, label="limit", labelOpts={"position": 0.965}))
            self._lines[-1].label.setFont(self.item.getAxis("left").label.font())
            self._style_limit(self._lines[-1])
            self.item.addItem(self._lines[-1], ignoreBounds=True)
        for line, level in zip(self._lines, levels, strict=True):
            line.setValue(level.y)
            if line.label.format != level.name:
                line.label.setFormat(level.name)
            line.label.setVisible(level.y == max(each.y for each in levels))

    def show_spans(self, spans: Sequence[Sequence[float]]) -> None:
        spans = _joined(spans)
        if len(spans) > MAX_SPANS:
            spans = [*spans[: MAX_SPANS - 1], (spans[MAX_SPANS - 1][0], spans[-1][1])]
        while len(self._spans) < len(spans):
            self._spans.append(pg.LinearRegionItem(movable=False, pen=pg.mkPen(None), brush=QColor(SHADE)))
            self._spans[-1].setZValue(-1)
            self.item.addItem(self._spans[-1], ignoreBounds=True)
        for index, region in enumerate(self._spans):
            region.setVisible(index < len(spans))
            region.setRegion(spans[index] if index < len(spans) else (0, 0))

    def fit(self, *, only_grow: bool) -> None:
        """Scale to the visible traces. Growing in jumps spares a live plot from redrawing its axis each frame."""
        visible = [trace for name, trace in self.traces.items() if self._curves[name].isVisible()]
        scaling = [trace for trace in visible if trace.sets_scale]
        only_grow, self._is_selective = only_grow and self._is_selective == bool(scaling), bool(scaling)
        ends = [end for trace in scaling or visible for end in _ends(trace)]
        if not ends:
            return
        low, high = min(ends + [0.0] * self.from_zero), max(ends)
        reach = LIMIT_REACH * max(abs(low), abs(high))
        near = [level for level in self.limits if low - reach <= level.y <= high + reach]
        self._show_limits(near)
        low, high = min([low, *(each.y for each in near)]), max([high, *(each.y for each in near)])
        margin = HEADROOM * (high - low) or HEADROOM * abs(high) or self.unit.si
        if only_grow:
            shown_low, shown_high = self.item.viewRange()[1]
            if shown_low <= low and high <= shown_high:
                return
            margin *= 3
        self.item.setYRange(low - margin, high + margin, padding=0)

    def along(self, x: Array) -> Array:
        return np.log10(x) if self.log_x else x

    def _new_curve(self) -> Any:
        curve = pg.PlotDataItem(antialias=True, dynamicRangeLimit=None)
        self.item.addItem(curve)
        return curve

    def _style_limit(self, line: Any) -> None:
        line.setPen(pg.mkPen(theme.current().error, style=Qt.PenStyle.DashLine))
        line.label.setColor(theme.current().error)

    def _show_band(self, trace: Trace, spread: Array) -> None:
        starts = np.arange(0, len(trace.x), -(-len(trace.x) // BAND_POINTS))
        x = self.along(trace.x[starts])
        upper, lower = np.maximum.reduceat(trace.y + spread, starts), np.minimum.reduceat(trace.y - spread, starts)
        self._band.setPath(pg.arrayToQPath(np.concatenate([x, x[::-1]]), np.concatenate([upper, lower[::-1]])))
        fill = QColor(trace.colour)
        fill.setAlpha(64)
        self._band.setBrush(fill)
        self._band.setPen(pg.mkPen(None))


def _joined(spans: Sequence[Sequence[float]]) -> list[Sequence[float]]:
    """Overlaps would show darker."""
    joined: list[Sequence[float]] = []
    for start, end in sorted(map(tuple, spans)):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


def _ends(trace: Trace) -> list[float]:
    finite = trace.y[np.isfinite(trace.y)]
    return [float(finite.min()), float(finite.max())] if len(finite) else []


def _style_curve(curve: Any, trace: Trace) -> None:
    is_series = trace.style not in SYMBOL_SIZES
    curve.setClipToView(is_series)
    curve.setDownsampling(auto=is_series, method="peak")
    width = PEN_WIDTHS.get(trace.style, 1)
    dashes = Qt.PenStyle.DashLine if trace.style == "dashed" else Qt.PenStyle.SolidLine
    curve.curve.setSegmentedLineMode("on" if width > 1 else "off")
    curve.setPen(None if trace.style == "dots" else pg.mkPen(trace.colour, width=width, style=dashes))
    curve.setSymbol(None if is_series else "o")
    curve.setSymbolSize(SYMBOL_SIZES.get(trace.style, 0))
    curve.setSymbolPen(None)
    curve.setSymbolBrush(trace.colour)
