"""Moves that are lists, as tables of two columns."""

from typing import Any, ClassVar

import numpy as np
from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QHeaderView, QSizePolicy, QTableWidget, QTableWidgetItem, QWidget

from icl_app.units import SECONDS, Units
from icl_app.widgets.basics import allow, button, column, row
from icl_core.signals.display import Unit
from icl_core.signals.moves import Points, Targets

NEW_POINT_S = 0.25
ROW_HEIGHT = 22
type Pair = list[float]


class PairTable(QWidget):
    edited = Signal(object)  # the changed fields
    refused = Signal(str)
    noun: ClassVar[str]
    fewest: ClassVar[int]

    def __init__(self) -> None:
        super().__init__()
        self.table = QTableWidget(0, 2)
        self.table.setAccessibleName(f"{self.noun.capitalize()}s of the move")
        self.table.setTabKeyNavigation(False)
        self.table.setMinimumHeight(96)
        self.table.verticalHeader().hide()
        self.table.verticalHeader().setDefaultSectionSize(ROW_HEIGHT)
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.table.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.table.itemChanged.connect(self._cell_edited)
        self.add_button = button(f"Add a {self.noun}", self._add, "quiet", tip="Add one after the selected one.")
        self.remove_button = button("Remove", self._remove, "quiet", tip=f"Remove the selected {self.noun}.")
        self.setLayout(column(self.table, row(self.add_button, self.remove_button, None, gap=0), gap=2))
        self._shown: object = None
        self._units: list[Unit] = []
        self._pairs: list[Pair] = []

    def _show(self, columns: dict[str, Unit], pairs: list[Pair]) -> None:
        if self._shown == (columns, pairs):
            return
        self._shown, self._units, self._pairs = (columns, pairs), list(columns.values()), [*map(list, pairs)]
        allow(self.remove_button, None if len(pairs) > self.fewest else f"The move needs this {self.noun}.")
        with QSignalBlocker(self.table):
            self.table.setHorizontalHeaderLabels([f"{name} ({unit.name})" for name, unit in columns.items()])
            self.table.setRowCount(len(pairs))
            for line, pair in enumerate(pairs):
                for place, (si, unit) in enumerate(zip(pair, self._units, strict=True)):
                    if self.table.item(line, place) is None:
                        self.table.setItem(line, place, QTableWidgetItem())
                    if item := self.table.item(line, place):
                        item.setText(f"{si / unit.si:z.5g}")
                        item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)

    def _after(self, pair: Pair, following: Pair | None) -> Pair:
        """A new row, to go between two others or at the end."""
        raise NotImplementedError

    def _fields(self, pairs: list[Pair]) -> dict[str, Any]:
        raise NotImplementedError

    def _cell_edited(self, item: QTableWidgetItem) -> None:
        try:
            number = float(item.text().replace(",", "."))
        except ValueError:
            self._shown = None
            self.refused.emit(f"{item.text()!r} is not a number.")
        else:
            self._pairs[item.row()][item.column()] = number * self._units[item.column()].si
            self._announce()

    def _add(self) -> None:
        at = self._selected
        self._pairs.insert(at + 1, self._after(self._pairs[at], next(iter(self._pairs[at + 1 :]), None)))
        self._announce()
        self.table.setCurrentCell(at + 1, 0)

    def _remove(self) -> None:
        del self._pairs[self._selected]
        self._announce()

    @property
    def _selected(self) -> int:
        """The last row, while none is."""
        return self.table.currentRow() if self.table.currentRow() >= 0 else len(self._pairs) - 1

    def _announce(self) -> None:
        self._shown = None  # whether or not the edit is accepted, the table is filled anew
        self.edited.emit(self._fields(self._pairs))


class PointsTable(PairTable):
    noun, fewest = "point", 2

    def show_move(self, move: Points, units: Units) -> None:
        pairs = np.column_stack([move.time_s, move.velocity_rad_s])
        self._show({"Time": SECONDS, "Velocity": units.speed}, pairs.tolist())

    def _after(self, pair: Pair, following: Pair | None) -> Pair:
        return _midway(pair, following or [pair[0] + 2 * NEW_POINT_S, pair[1]])

    def _fields(self, pairs: list[Pair]) -> dict[str, Any]:
        return dict(zip(("time_s", "velocity_rad_s"), zip(*sorted(pairs), strict=True), strict=True))


class TargetsTable(PairTable):
    noun, fewest = "target", 1

    def show_move(self, move: Targets, units: Units) -> None:
        pairs = np.column_stack(np.broadcast_arrays(move.positions_rad, move.dwells_s))
        self._show({"Position": units.position, "Dwell": SECONDS}, pairs.tolist())

    def _after(self, pair: Pair, following: Pair | None) -> Pair:
        return _midway(pair, following or pair)

    def _fields(self, pairs: list[Pair]) -> dict[str, Any]:
        return dict(zip(("positions_rad", "dwells_s"), zip(*pairs, strict=True), strict=True))


def _midway(first: Pair, second: Pair) -> Pair:
    return [(one + other) / 2 for one, other in zip(first, second, strict=True)]
