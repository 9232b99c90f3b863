"""A list of named things that can be ticked and selected. It is as tall as its rows."""

from collections.abc import Collection, Mapping

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QSizePolicy


class CheckList(QListWidget):
    ticked = Signal()
    selected = Signal()

    def __init__(self, name: str, most_rows: int) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self._most_rows = most_rows
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self._names: list[str] = []
        self.itemChanged.connect(self.ticked)
        self.currentRowChanged.connect(self.selected)

    @property
    def current(self) -> str | None:
        return self._names[self.currentRow()] if self.currentRow() >= 0 else None

    @property
    def checked(self) -> list[str]:
        return [name for row, name in enumerate(self._names) if self.item(row).checkState() == Qt.CheckState.Checked]

    def show_items(self, texts: Mapping[str, str], checked: Collection[str]) -> None:
        """When the list changes, its last entry is selected."""
        with QSignalBlocker(self):
            if list(texts) != self._names:
                self._names = list(texts)
                self.clear()
                for text in texts.values():
                    self.addItem(QListWidgetItem(text))
                self.setCurrentRow(len(texts) - 1)
            for row, (name, text) in enumerate(texts.items()):
                self.item(row).setText(text)
                self.item(row).setCheckState(Qt.CheckState.Checked if name in checked else Qt.CheckState.Unchecked)
        self.setVisible(bool(texts))
        self.ensurePolished()
        self.setFixedHeight(max(self.sizeHintForRow(0), 0) * min(len(texts), self._most_rows) + 2)
