"""Labels, buttons, cards and banners. Their look is in the style sheet, chosen by `role` and `tone`."""

import html
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from PySide6.QtCore import QEvent, QObject, QRect, QSignalBlocker, QSize, Qt
from PySide6.QtGui import QColor, QIcon, QPainter, QPixmap, QWheelEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QCheckBox,
    QComboBox,
    QFormLayout,
    QFrame,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QLayout,
    QPushButton,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

Tone = Literal["neutral", "info", "good", "warning", "error"]
Remedy = tuple[str, Callable[[], object]]  # a button's text, and what it does
Part = QWidget | QLayout | None  # None stretches
GAP = 10
BULLET = "•"
FOLDED_LINES, NARROW_LINES = 2, 3
UNBOUNDED_PX = 100_000
SWATCH = QSize(16, 10)


def label(text: str = "", role: str = "", *, wrap: bool = False, tip: str = "") -> QLabel:
    """Always plain text, since names and messages may hold anything."""
    widget = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    widget.setProperty("role", role)
    if wrap:  # one long path must not widen the window
        widget.setMinimumWidth(1)
    explain(widget, tip)
    return widget


def button(text: str, clicked: Callable[[], object], role: str = "", *, tip: str = "") -> QPushButton:
    widget = QPushButton(text, autoDefault=False)
    widget.setProperty("role", role)
    widget.setProperty("tip", tip)
    widget.clicked.connect(lambda: clicked())
    explain(widget, tip)
    return widget


def check_box(text: str, tip: str = "", *, checked: bool = False) -> QCheckBox:
    widget = QCheckBox(text)
    widget.setChecked(checked)
    widget.setProperty("tip", tip)
    explain(widget, tip)
    return widget


def swatch(colour: str) -> QIcon:
    pixmap = QPixmap(SWATCH * 4)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(colour))
        is_area = QColor(colour).alpha() < 255
        painter.drawRoundedRect(*((0, 0, 56, 40) if is_area else (0, 12, 56, 16)), 8, 8)
    return QIcon(pixmap)


def listed(sentences: Sequence[str]) -> str:
    return "\n".join(f"{BULLET}  {each}" for each in sentences) if len(sentences) > 1 else "".join(sentences)


def explain(widget: QWidget, tip: str) -> None:
    widget.setToolTip(f"<p>{html.escape(tip)}</p>" if tip else "")  # Qt wraps only rich text


def allow(widget: QWidget, why_not: str | None) -> None:
    """Enable a control, or disable it and say why."""
    widget.setEnabled(not why_not)
    explain(widget, why_not or widget.property("tip") or "")


def restyle(widget: QWidget, name: str, value: str) -> None:
    if widget.property(name) != value:
        widget.setProperty(name, value)
        widget.style().unpolish(widget)
        widget.style().polish(widget)


def say(widget: QLabel, text: str, tone: Tone | None = None) -> None:
    """Show a text, or hide the label if there is none."""
    widget.setText(text)
    widget.setVisible(bool(text))
    if tone:
        restyle(widget, "tone", tone)


def _fill[Box: QBoxLayout](box: Box, parts: Iterable[Part], gap: int) -> Box:
    box.setContentsMargins(0, 0, 0, 0)
    box.setSpacing(gap)
    for part in parts:
        if part is None:
            box.addStretch(1)
        elif isinstance(part, QLayout):
            box.addLayout(part)
        else:
            box.addWidget(part)
    return box


def row(*parts: Part, gap: int = GAP) -> QHBoxLayout:
    return _fill(QHBoxLayout(), parts, gap)


def column(*parts: Part, gap: int = GAP) -> QVBoxLayout:
    return _fill(QVBoxLayout(), parts, gap)


def panel(layout: QLayout, name: str = "") -> QFrame:
    frame = QFrame()
    frame.setObjectName(name)
    frame.setLayout(layout)
    return frame


def card(title: str, *parts: Part, corner: Sequence[QWidget] = ()) -> QFrame:
    heading = [row(label(title, "heading"), None, *corner, gap=2)] if title else []
    layout = column(*heading, *parts, gap=8)
    layout.setContentsMargins(14, 12, 14, 12)
    return panel(layout, "card")


class Form(QFormLayout):
    def __init__(self) -> None:
        super().__init__(horizontalSpacing=GAP, verticalSpacing=6)
        self.setContentsMargins(0, 0, 0, 0)
        self.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        self.setLabelAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)

    def add(self, name: str, field: QWidget, tip: str = "") -> None:
        self.addRow(label(name, "muted", tip=tip), field)
        field.setAccessibleName(name)
        field.setProperty("tip", tip)
        explain(field, tip)


class Choice(QComboBox):
    """A combo box of values and their labels. Connect to `activated`: only the user triggers that."""

    def __init__(self, options: Mapping[Any, str] | None = None) -> None:
        super().__init__(minimumContentsLength=6)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self._options: dict[Any, str] = {}
        self.offer(options or {})

    def offer(self, options: Mapping[Any, str]) -> None:
        if list(options.items()) == list(self._options.items()):
            return
        chosen = self.value
        self._options = dict(options)
        with QSignalBlocker(self):
            self.clear()
            self.addItems(list(options.values()))
        self.choose(chosen)

    @property
    def value(self) -> Any:
        return list(self._options)[self.currentIndex()] if self.currentIndex() >= 0 else None

    def choose(self, value: object) -> None:
        if value in self._options:
            self.setCurrentIndex(list(self._options).index(value))

    def showPopup(self) -> None:
        self.view().setMinimumWidth(self.view().sizeHintForColumn(0) + 24)
        super().showPopup()

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # scrolling a panel must not change a setting


class Facts(QWidget):
    """Names on the left and values on the right."""

    def __init__(self, tips: Mapping[str, str] | None = None, *, wide: bool = False) -> None:
        super().__init__()
        self._side = Qt.AlignmentFlag.AlignLeft if wide else Qt.AlignmentFlag.AlignRight
        self._tips = tips or {}
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setVerticalSpacing(9 if wide else 5)
        self._grid.setColumnMinimumWidth(0, 170 if wide else 0)
        self._grid.setColumnStretch(1, 1)
        self._labels: list[tuple[QLabel, QLabel]] = []
        self.rows: list[tuple[str, str]] = []

    def show_rows(self, rows: Iterable[tuple[str, str]]) -> None:
        self.rows = list(rows)
        self.setVisible(bool(self.rows))
        while len(self._labels) < len(self.rows):
            name, value = label(role="muted"), label(wrap=True)
            name.setAlignment(Qt.AlignmentFlag.AlignTop)
            value.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
            value.setAlignment(self._side | Qt.AlignmentFlag.AlignTop)
            self._grid.addWidget(name, len(self._labels), 0)
            self._grid.addWidget(value, len(self._labels), 1)
            self._labels.append((name, value))
        for index, (name, value) in enumerate(self._labels):
            texts = self.rows[index] if index < len(self.rows) else ("", "")
            say(name, texts[0])
            say(value, texts[1])
            explain(name, self._tips.get(texts[0], ""))


class Banner(QFrame):
    """A message in place, with an optional button for the next step. Hidden while it has nothing to say.

    Beside a plot it is `folded`: a long message shows its first lines, and the rest on request.
    A `narrow` one has its button below the text.
    """

    def __init__(self, *, closable: bool = False, folded: bool = False, narrow: bool = False) -> None:
        super().__init__()
        self.setObjectName("banner")
        self._lines = (NARROW_LINES if narrow else FOLDED_LINES) * folded
        self._text = label(wrap=True)
        self._text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._text.installEventFilter(self)
        self._remedy: Callable[[], object] | None = None
        self.remedy_button = button("", self._apply_remedy)
        self.more_button = button("", self._fold, "quiet")
        self.more_button.setCheckable(True)
        self.more_button.hide()
        layout = row(
            self._text,
            self.more_button,
            self.remedy_button,
            *([button("Dismiss", self.clear, "quiet")] if closable else []),
        )
        layout.setStretch(0, 1)
        if narrow:
            layout.setDirection(QBoxLayout.Direction.TopToBottom)
            layout.setSpacing(0)
            layout.setAlignment(self.more_button, Qt.AlignmentFlag.AlignRight)
        layout.setContentsMargins(12, 7, 8, 7)
        self.setLayout(layout)
        self.hide()

    @property
    def text(self) -> str:
        return self._text.text()

    @property
    def tone(self) -> str:
        return str(self.property("tone"))

    def tell(self, text: str, tone: Tone = "info", remedy: Remedy | None = None) -> None:
        self._text.setText(text)
        name, self._remedy = remedy or ("", None)
        self.remedy_button.setText(name)
        self.remedy_button.setVisible(bool(remedy))
        restyle(self, "tone", tone)
        self.setVisible(bool(text))
        self._fold()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._fold()
        return False

    def _fold(self) -> None:
        if not self._lines:
            return
        metrics, is_open = self._text.fontMetrics(), self.more_button.isChecked()
        room = QRect(0, 0, self._text.width(), UNBOUNDED_PX)
        folded_px = metrics.boundingRect(room, 0, "\n".join("x" * self._lines)).height()
        is_long = metrics.boundingRect(room, Qt.TextFlag.TextWordWrap, self.text).height() > folded_px
        points = self.text.count(BULLET)
        self.more_button.setText("Less" if is_open else f"Show all {points}" if points > 1 else "More")
        self.more_button.setVisible(is_long)
        self._text.setAlignment(Qt.AlignmentFlag.AlignTop if is_long else Qt.AlignmentFlag.AlignVCenter)
        self._text.setMaximumHeight(UNBOUNDED_PX if is_open else folded_px)

    def clear(self) -> None:
        self.tell("")

    def _apply_remedy(self) -> None:
        remedy = self._remedy
        self.clear()
        if remedy:
            remedy()
