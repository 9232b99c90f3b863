"""Edit a move: a form for a shape, a table for points, or a file."""

from dataclasses import replace
from typing import Any

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QCheckBox, QHeaderView, QSizePolicy, QSlider, QTableWidget, QTableWidgetItem, QWidget

from icl_app.units import Unit, Units
from icl_app.widgets.basics import Form, allow, button, column, explain, row
from icl_app.widgets.number import LARGEST, NumberField
from icl_core.errors import InputError
from icl_core.signals.moves import MOVES, Move, Parameter, Points, parameters

SLIDER_STEPS = 200
NEW_POINT_S = 0.25
ROW_HEIGHT = 22


class ShapeForm(QWidget):
    """Holds a field for every parameter of every shape, and shows those of the present one."""

    edited = Signal(object)  # the changed fields

    def __init__(self) -> None:
        super().__init__()
        self._form = Form()
        self.fields: dict[str, NumberField | QCheckBox] = {}
        self._parameters = {each.name: each for move in MOVES.values() for each in parameters(move)}
        self._top_speed_rad_s = 1.0
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setRange(1, SLIDER_STEPS)
        self.slider.setAccessibleName("Speed")
        explain(self.slider, "Drag to change the speed. The prediction follows.")
        self.slider.valueChanged.connect(self._dragged)
        last = ("rest_s", "and_back")
        for parameter in sorted(self._parameters.values(), key=lambda each: each.name in last):
            self._add(parameter)
        self.setLayout(self._form)

    def _add(self, parameter: Parameter) -> None:
        name = parameter.name
        if parameter.quantity == "flag":
            box = self.fields[name] = QCheckBox(parameter.label)
            box.clicked.connect(lambda checked: self.edited.emit({name: checked}))
            self._form.addRow(box)
            return
        field = self.fields[name] = NumberField(low=-LARGEST if parameter.allowed == "not zero" else 0.0)
        if is_count := parameter.quantity == "count":
            field.setStepType(field.StepType.DefaultStepType)
        field.edited.connect(lambda: self.edited.emit({name: round(field.si) if is_count else field.si}))
        self._form.add(parameter.label, field)
        if parameter.quantity == "speed":
            self._form.addRow(self.slider)

    def show_move(self, move: Move, units: Units, top_speed_rad_s: float) -> None:
        for name, field in self.fields.items():
            self._form.setRowVisible(field, hasattr(move, name))
            if isinstance(field, QCheckBox):
                field.setChecked(getattr(move, name, False))
            elif hasattr(move, name):
                field.set_unit(units.of_quantity(self._parameters[name].quantity))
                field.si = getattr(move, name)
        speed_rad_s = getattr(move, "speed_rad_s", 0.0)
        self._top_speed_rad_s = top_speed_rad_s if speed_rad_s >= 0 else -top_speed_rad_s
        with QSignalBlocker(self.slider):
            self.slider.setValue(round(min(speed_rad_s / self._top_speed_rad_s, 1) * SLIDER_STEPS))

    def _dragged(self, step: int) -> None:
        self.edited.emit({"speed_rad_s": step / SLIDER_STEPS * self._top_speed_rad_s})


class PointsTable(QWidget):
    edited = Signal(object)  # the changed fields
    refused = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.table = QTableWidget(0, 2)
        self.table.setAccessibleName("Points of the move")
        self.table.setTabKeyNavigation(False)
        self.table.setMinimumHeight(110)
        self.table.verticalHeader().hide()
        self.table.verticalHeader().setDefaultSectionSize(ROW_HEIGHT)
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.table.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.table.itemChanged.connect(self._cell_edited)
        self.add_button = button("Add a point", self._add, "quiet", tip="Add a point after the selected one.")
        self.remove_button = button("Remove", self._remove, "quiet", tip="Remove the selected point.")
        self.setLayout(column(self.table, row(self.add_button, self.remove_button, None, gap=0), gap=2))
        self._shown: tuple[Points, Unit] | None = None
        self._points: list[list[float]] = []

    def show_move(self, move: Points, units: Units) -> None:
        if self._shown == (move, units.speed):
            return
        self._shown = (move, units.speed)
        self._points = [list(point) for point in zip(move.time_s, move.velocity_rad_s, strict=True)]
        allow(self.remove_button, None if len(self._points) > 2 else "A move needs two points.")
        with QSignalBlocker(self.table):
            self.table.setHorizontalHeaderLabels(["Time (s)", f"Velocity ({units.speed.name})"])
            self.table.setRowCount(len(self._points))
            for line, (time_s, velocity_rad_s) in enumerate(self._points):
                for place, shown in enumerate((time_s, velocity_rad_s / units.speed.si)):
                    if self.table.item(line, place) is None:
                        self.table.setItem(line, place, QTableWidgetItem())
                    if item := self.table.item(line, place):
                        item.setText(f"{shown:z.5g}")
                        item.setTextAlignment(Qt.AlignmentFlag.AlignCenter)

    def _cell_edited(self, item: QTableWidgetItem) -> None:
        size = self._shown[1].si if self._shown and item.column() else 1.0
        try:
            self._points[item.row()][item.column()] = float(item.text().replace(",", ".")) * size
        except ValueError:
            self._shown = None
            self.refused.emit(f"{item.text()!r} is not a number.")
        else:
            self._announce()

    def _add(self) -> None:
        at = self.table.currentRow() % len(self._points)
        (time_s, velocity_rad_s), following = self._points[at], self._points[at + 1 : at + 2]
        later_s, later_rad_s = following[0] if following else (time_s + 2 * NEW_POINT_S, velocity_rad_s)
        self._points.insert(at + 1, [(time_s + later_s) / 2, (velocity_rad_s + later_rad_s) / 2])
        self._announce()
        self.table.setCurrentCell(at + 1, 0)

    def _remove(self) -> None:
        del self._points[self.table.currentRow()]
        self._announce()

    def _announce(self) -> None:
        self._shown = None  # whether or not the edit is accepted, the table is filled anew
        time_s, velocity_rad_s = zip(*sorted(self._points), strict=True)
        self.edited.emit({"time_s": time_s, "velocity_rad_s": velocity_rad_s})


class MoveEditor(QWidget):
    edited = Signal(object)  # the new move
    refused = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.shape, self.points = ShapeForm(), PointsTable()
        self._move: Move | None = None
        self.setLayout(column(self.shape, self.points, gap=0))
        for part in (self.shape, self.points):
            part.edited.connect(self._apply)
        self.points.refused.connect(self.refused)

    def show_move(self, move: Move | None, units: Units, top_speed_rad_s: float) -> None:
        self._move = move
        self.points.setVisible(isinstance(move, Points))
        self.shape.setVisible(move is not None and not isinstance(move, Points))
        if isinstance(move, Points):
            self.points.show_move(move, units)
        elif move is not None:
            self.shape.show_move(move, units, top_speed_rad_s)

    def _apply(self, changes: dict[str, Any]) -> None:
        if self._move is not None:
            try:
                self.edited.emit(replace(self._move, **changes))
            except InputError as error:
                self.refused.emit(str(error))
