"""A legend whose entries switch their traces on and off."""

from collections.abc import Mapping

from PySide6.QtCore import Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QPushButton, QSizePolicy, QWidget

from icl_app.widgets.basics import SWATCH, explain, swatch

LINE_HEIGHT = 23


class Legend(QWidget):
    """Entries flow onto further lines when the window is narrow."""

    toggled = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setFixedHeight(LINE_HEIGHT)
        self.buttons: dict[str, QPushButton] = {}
        self._entries: dict[str, str] = {}

    def is_on(self, name: str) -> bool:
        return name not in self.buttons or self.buttons[name].isChecked()

    def show_entries(self, colours: Mapping[str, str]) -> None:
        if list(colours.items()) == list(self._entries.items()):
            return
        self._entries = dict(colours)
        for name in self.buttons.keys() - colours.keys():
            gone = self.buttons.pop(name)
            gone.hide()
            gone.deleteLater()
        for name, colour in colours.items():
            if name not in self.buttons:
                self.buttons[name] = self._entry(name)
            self.buttons[name].setIcon(swatch(colour))
        self._flow()

    def _entry(self, name: str) -> QPushButton:
        entry = QPushButton(name.replace("&", "&&"), self, autoDefault=False)
        entry.setCheckable(True)
        entry.setChecked(True)
        entry.setProperty("role", "legend")
        entry.setIconSize(SWATCH)
        explain(entry, "Show or hide this trace.")
        entry.toggled.connect(self.toggled)
        entry.show()
        return entry

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._flow()

    def _flow(self) -> None:
        left = top = 0
        for name in self._entries:
            width = self.buttons[name].sizeHint().width()
            if left and left + width > self.width():
                left, top = 0, top + LINE_HEIGHT
            self.buttons[name].setGeometry(left, top, width, LINE_HEIGHT)
            left += width
        self.setFixedHeight(top + LINE_HEIGHT)
