"""The steps down the side, each with its state."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QColor, QFont, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QAbstractButton, QButtonGroup, QFrame, QProgressBar, QSizePolicy

from icl_app import theme
from icl_app.units import FAMILIES
from icl_app.widgets.basics import allow, button, column, explain, label, row, say
from icl_core.signals.display import LINEAR
from icl_core.signals.mechanical import NO_LEAD_M

BADGE_PX = 24
TEXT_LEFT = 44
WIDTH = 196
STEPS = {"connect": "Connect", "capture": "Capture", "predict": "Predict", "compare": "Compare", "export": "Export"}
MACHINE = "machine"  # among the steps but not one of them, so it has no number
EXTRAS = {"tune": "Tune PI", "refine": "Refine", "finetune": "Finetune"}


@dataclass(frozen=True)
class StepState:
    kind: Literal["waiting", "ready", "busy", "done", "stale", "failed"]
    text: str


class StepButton(QAbstractButton):
    def __init__(self, mark: str, title: str) -> None:
        super().__init__(text=title, checkable=True)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self._mark = mark
        self.state = StepState("waiting", "")

    def show_state(self, state: StepState) -> None:
        if state != self.state:
            self.state = state
            self.setAccessibleDescription(state.text)
            explain(self, state.text)
            self.update()

    def sizeHint(self) -> QSize:
        return QSize(170, 48)

    def minimumSizeHint(self) -> QSize:
        return QSize(170, 38)

    def paintEvent(self, event: QPaintEvent) -> None:
        colours = theme.current()
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(QColor(colours.accent)) if self.hasFocus() else QPen(Qt.PenStyle.NoPen))
            fill = colours.accent_soft if self.isChecked() else colours.hover if self.underMouse() else colours.card
            painter.setBrush(QColor(fill))
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5), 8, 8)
            self._paint_badge(painter)
            alert = {"stale": colours.warning, "failed": colours.error}.get(self.state.kind, colours.muted)
            self._paint_line(painter, self.text(), self.height() // 2 - 17, colours.text, _font(13, bold=True))
            self._paint_line(painter, self.state.text, self.height() // 2, alert, _font(11))

    def _paint_badge(self, painter: QPainter) -> None:
        colours = theme.current()
        mark, ink, fill = {
            "waiting": (self._mark, colours.muted, colours.hover),
            "ready": (self._mark, "white", colours.accent_fill),
            "busy": ("…", "white", colours.accent_fill),
            "done": ("✓", colours.good, colours.good_soft),
            "stale": ("!", colours.warning, colours.warning_soft),
            "failed": ("!", colours.error, colours.error_soft),
        }[self.state.kind]
        badge = QRectF(10, (self.height() - BADGE_PX) / 2, BADGE_PX, BADGE_PX)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(fill))
        painter.drawEllipse(badge)
        painter.setPen(QColor(ink))
        painter.setFont(_font(12, bold=True))
        painter.drawText(badge, Qt.AlignmentFlag.AlignCenter, mark)

    def _paint_line(self, painter: QPainter, text: str, top: int, colour: str, font: QFont) -> None:
        painter.setFont(font)
        painter.setPen(QColor(colour))
        box = QRectF(TEXT_LEFT, top, self.width() - TEXT_LEFT - 4, 17)
        fitted = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, int(box.width()))
        painter.drawText(box, Qt.AlignmentFlag.AlignVCenter, fitted)


class Sidebar(QFrame):
    def __init__(self, show_page: Callable[[str], None], use_unit: Callable[[str], None]) -> None:
        super().__init__()
        self.setObjectName("sidebar")
        self.steps = {key: StepButton(str(number), title) for number, (key, title) in enumerate(STEPS.items(), 1)}
        self.steps |= {key: StepButton("+", title) for key, title in EXTRAS.items()}
        self.steps[MACHINE] = StepButton("+", "Machine")
        self.units = {
            name: button(name, partial(use_unit, name), "segment", tip="Show speeds in this unit.") for name in FAMILIES
        }
        for buttons in (self.steps, self.units):
            group = QButtonGroup(self)
            for each in buttons.values():
                each.setCheckable(True)
                group.addButton(each)
        for key, step in self.steps.items():
            step.clicked.connect(partial(lambda key, *_: show_page(key), key))
        self.note, self._busy = label(role="small", wrap=True), QProgressBar(maximum=0, textVisible=False)
        further = label("GO FURTHER", "section")
        further.setContentsMargins(10, 14, 0, 4)
        loading = column(self.note, self._busy, gap=4)
        loading.setContentsMargins(4, 0, 4, 10)
        first, second, *later = STEPS
        steps = [self.steps[key] for key in (first, second, MACHINE, *later)], [self.steps[key] for key in EXTRAS]
        self.from_the_top = [*steps[0], *steps[1]]
        layout = column(*steps[0], further, *steps[1], None, loading, row(*self.units.values(), gap=2), gap=2)
        layout.setContentsMargins(8, 8, 9, 14)
        self.setLayout(layout)
        self.setFixedWidth(WIDTH)

    def show_units(self, speed: str, lead_m: float | None) -> None:
        self.units[speed].setChecked(True)
        no_lead = None if lead_m else "State the lead per turn with the limits, or on import."
        no_shaft = "This log is linear, and has no lead per turn." if lead_m == NO_LEAD_M else None
        for name, unit in self.units.items():
            allow(unit, no_lead if name == LINEAR else no_shaft)

    def show_note(self, note: str) -> None:
        say(self.note, note)
        self._busy.setVisible(bool(note))


def _font(size_px: int, *, bold: bool = False) -> QFont:
    font = QFont(theme.font())
    font.setPixelSize(size_px)
    font.setWeight(QFont.Weight.DemiBold if bold else QFont.Weight.Normal)
    return font
