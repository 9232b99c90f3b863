"""A read-only table that is exactly as tall as its rows."""

from collections.abc import Mapping, Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QAbstractItemView, QHeaderView, QTableWidget, QTableWidgetItem

from icl_app.widgets.basics import swatch

ROW_HEIGHT = 24
HEADER_HEIGHT = 26


class ResultTable(QTableWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(ROW_HEIGHT)
        self.horizontalHeader().setFixedHeight(HEADER_HEIGHT)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.headings: list[str] = []
        self.rows: list[list[str]] = []

    def show_rows(
        self, columns: Mapping[str, str], rows: Sequence[Sequence[str]], colours: Sequence[str], best: int | None = None
    ) -> None:
        """`columns` gives each heading its explanation. The row at `best` is bold."""
        self.headings, self.rows = list(columns), [list(cells) for cells in rows]
        self.setColumnCount(len(columns))
        self.setRowCount(len(rows))
        for index, (heading, tip) in enumerate(columns.items()):
            item = _cell(heading, index)
            item.setToolTip(tip)
            self.setHorizontalHeaderItem(index, item)
        bold = self.font()
        bold.setWeight(bold.Weight.DemiBold)
        for line, cells in enumerate(rows):
            for index, text in enumerate(cells):
                item = _cell(text, index)
                if index == 0:
                    item.setIcon(swatch(colours[line]))
                if line == best:
                    item.setFont(bold)
                self.setItem(line, index, item)
        self.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.ResizeToContents)
        self.horizontalHeader().setTextElideMode(Qt.TextElideMode.ElideRight)
        self.setFixedHeight(HEADER_HEIGHT + ROW_HEIGHT * len(rows) + 2)


def _cell(text: str, column: int) -> QTableWidgetItem:
    item = QTableWidgetItem(text)
    side = Qt.AlignmentFlag.AlignRight if column else Qt.AlignmentFlag.AlignLeft
    item.setTextAlignment(side | Qt.AlignmentFlag.AlignVCenter)
    return item
