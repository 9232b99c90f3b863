"""Stacked plots on one x axis, with a legend, a cursor readout and image export."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, QObject, QPoint, QPointF, Qt, Signal
from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import QFrame, QLabel, QSizePolicy, QStackedLayout

from icl_app import theme
from icl_app.plots.legend import Legend
from icl_app.plots.row import SHADE, Limit, Row, Trace
from icl_app.units import SECONDS
from icl_app.widgets.basics import button, column, label, row
from icl_core.signals.display import Unit

IMAGE_SCALE = 2
READOUT_OFFSET = 14
X_AXIS_HEIGHT = 38
ROW_GAP = 10
LEAST_ROW_HEIGHT = 60
MOST_COUNTS = 10


class Plot(QFrame):
    save_requested = Signal(object)  # a QImage

    def __init__(
        self,
        rows: Mapping[str, int],
        empty: str = "",
        *,
        x: tuple[str, Unit] = ("Time", SECONDS),
        log_x: bool = False,
        counted: bool = False,
    ) -> None:
        """`rows` gives each row's share of the height, and `empty` is shown while there is nothing to draw.

        A `counted` x axis has only whole numbers.
        """
        super().__init__()
        self.setObjectName("card")
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.view = pg.GraphicsLayoutWidget()
        self.view.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.view.setMinimumSize(200, X_AXIS_HEIGHT + max(len(rows), 2) * LEAST_ROW_HEIGHT)
        self.view.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.view.ci.setContentsMargins(0, 4, 6, 0)
        self.view.ci.setSpacing(ROW_GAP)
        self.rows = {key: self._add_row(index, log_x) for index, key in enumerate(rows)}
        self._shares = list(rows.values())
        self._first, self._last = next(iter(self.rows.values())), next(reversed(self.rows.values()))
        for other in list(self.rows.values())[1:]:
            other.item.setXLink(self._first.item)
        self._last.item.getAxis("bottom").setStyle(showValues=True)
        self._last.item.getAxis("bottom").setHeight(X_AXIS_HEIGHT)
        self._x = ("", SECONDS)
        self.set_x_axis(*x)
        self._counted = counted
        self._span: tuple[float, float] | None = None
        self._shaded: dict[str, list[tuple[float, ...]]] = {}
        self._zoomed = self._live = False
        self._theme: theme.Theme | None = None

        self.legend = Legend()
        self.legend.toggled.connect(self._refit)
        self.fit_button = button("Fit", self.fit, "quiet", tip="Undo the zoom. Drag to pan, scroll to zoom.")
        self.save_button = button("Save image…", lambda: self.save_requested.emit(self.image().toImage()), "quiet")
        self.readout = QLabel(self.view, textFormat=Qt.TextFormat.RichText, margin=7)
        self.readout.setObjectName("card")
        self.readout.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.readout.hide()
        self.view.scene().sigMouseMoved.connect(self.point_at)
        self.view.viewport().installEventFilter(self)

        self.placeholder = label(empty, "muted", wrap=True)
        self.placeholder.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.placeholder.setMargin(40)
        tools = column(row(self.fit_button, self.save_button, gap=0), None)
        content = QFrame()
        layout = column(row(self.legend, tools), self.view, gap=2)
        layout.setStretch(1, 1)
        layout.setContentsMargins(8, 7, 8, 6)
        content.setLayout(layout)
        self._pages = QStackedLayout(self)
        self._pages.addWidget(self.placeholder)
        self._pages.addWidget(content)
        self._restyle()

    @property
    def traces(self) -> list[Trace]:
        return [trace for each in self.rows.values() for trace in each.traces.values()]

    def set_axes(self, **axes: tuple[str, Unit]) -> None:
        for key, (title, unit) in axes.items():
            self.rows[key].set_axis(title, unit)

    def set_x_axis(self, title: str, unit: Unit) -> None:
        if (title, unit) != self._x:
            self._x = (title, unit)
            for each in self.rows.values():
                each.item.getAxis("bottom").setScale(1 / unit.si)
            self._last.item.getAxis("bottom").setLabel(html.escape(f"{title} ({unit.name})" if unit.name else title))

    def draw(
        self,
        traces: Sequence[Trace],
        limits: Sequence[Limit] = (),
        shaded: Mapping[str, Sequence[tuple[float, float]]] | None = None,
        *,
        live_span: tuple[float, float] | None = None,
    ) -> None:
        """Show exactly these traces. While a run is live, `live_span` holds the x axis still."""
        starting, self._live = not self._live, live_span is not None
        traces = [replace(trace, colour=theme.ink(trace.colour)) for trace in traces if len(trace.x)]
        shaded = {name: spans for name, spans in (shaded or {}).items() if spans}
        self._shaded = {
            name: [tuple(self._first.along(np.array(span))) for span in spans] for name, spans in shaded.items()
        }
        self.legend.show_entries({trace.name: trace.colour for trace in traces} | dict.fromkeys(shaded, SHADE))
        for key, each in self.rows.items():
            each.show_traces([trace for trace in traces if trace.row == key])
            each.limits = [limit for limit in limits if limit.row == key]
        self._pages.setCurrentIndex(1 if traces else 0)
        if not traces:
            return
        span = live_span or _extent([self._first.along(trace.x) for trace in traces])
        if span != self._span:
            self._zoomed, starting = False, True
        self._span = span
        self._refit(only_grow=live_span is not None and not starting)

    def fit(self) -> None:
        self._zoomed = False
        self._refit()

    def image(self) -> QPixmap:
        """The plot and its legend, sharp enough for a report."""
        pixmap = QPixmap(self.size() * IMAGE_SCALE)
        pixmap.setDevicePixelRatio(IMAGE_SCALE)
        pixmap.fill(theme.current().card)
        self._hide_cursor()
        for tool in (self.fit_button, self.save_button):
            tool.hide()
        self.render(pixmap)
        for tool in (self.fit_button, self.save_button):
            tool.show()
        return pixmap

    def point_at(self, scene_point: QPointF) -> None:
        """Put the cursor there, and list the values of the row under it."""
        under = next(
            (each for each in self.rows.values() if each.item.vb.sceneBoundingRect().contains(scene_point)), None
        )
        if under is None:
            self._hide_cursor()
            return
        position = under.item.vb.mapSceneToView(scene_point).x()
        for each in self.rows.values():
            each.cursor.setValue(position)
            each.cursor.show()
        self.readout.setText(self._values_at(under, 10**position if under.log_x else position))
        self.readout.adjustSize()
        at = self.view.mapFromScene(scene_point) + QPoint(READOUT_OFFSET, READOUT_OFFSET)
        if at.x() + self.readout.width() > self.view.width():
            at.setX(at.x() - self.readout.width() - 2 * READOUT_OFFSET)
        self.readout.move(at.x(), min(at.y(), self.view.height() - self.readout.height()))
        self.readout.show()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Leave:
            self._hide_cursor()
        elif event.type() == QEvent.Type.Resize:
            self._share_height()
        return False

    def _share_height(self) -> None:
        """The last row also holds the x axis."""
        room = self.view.viewport().height() - X_AXIS_HEIGHT - ROW_GAP * len(self._shares)
        for index, share in enumerate(self._shares):
            axis = X_AXIS_HEIGHT * (index == len(self._shares) - 1)
            self.view.ci.layout.setRowFixedHeight(index, room * share // sum(self._shares) + axis)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange and hasattr(self, "_pages"):
            self._restyle()
        super().changeEvent(event)

    def _add_row(self, index: int, log_x: bool) -> Row:
        item = self.view.addPlot(row=index, col=0, enableMenu=False)
        item.getAxis("bottom").setStyle(showValues=False)
        item.vb.sigRangeChangedManually.connect(self._note_zoom)
        return Row(item, log_x=log_x)

    def _note_zoom(self) -> None:
        self._zoomed = True

    def _refit(self, *, only_grow: bool = False) -> None:
        shown = {trace.name for trace in self.traces if self.legend.is_on(trace.name)}
        if self._span and not self._zoomed:
            self._first.item.setXRange(*self._span, padding=0.05 if self._counted else 0.01)
        if self._span and self._counted:
            step = int(self._span[1] - self._span[0]) // MOST_COUNTS + 1
            self._last.item.getAxis("bottom").setTickSpacing(levels=[(step, 0)])
        for each in self.rows.values():
            each.set_visible(shown)
            each.show_spans([span for name, spans in self._shaded.items() if self.legend.is_on(name) for span in spans])
            each.fit(only_grow=only_grow)

    def _restyle(self) -> None:
        if self._theme is not theme.current():
            self._theme = theme.current()
            self.view.setBackground(self._theme.card)
            for each in self.rows.values():
                each.restyle()

    def _hide_cursor(self) -> None:
        self.readout.hide()
        for each in self.rows.values():
            each.cursor.hide()

    def _values_at(self, under: Row, x: float) -> str:
        lines = [f"<b>{html.escape(self._x[1].text(x, 4))}</b>"]
        for trace in under.traces.values():
            if trace.style != "dots" and self.legend.is_on(trace.name) and trace.x[0] <= x <= trace.x[-1]:
                value = under.unit.text(float(np.interp(x, trace.x, trace.y)), 4)
                lines.append(f"<span style='color:{trace.colour}'>●</span> {html.escape(f'{trace.name}: {value}')}")
        return "<br>".join(lines)


def _extent(axes: Sequence[np.ndarray]) -> tuple[float, float]:
    return min(float(x.min()) for x in axes), max(float(x.max()) for x in axes)
