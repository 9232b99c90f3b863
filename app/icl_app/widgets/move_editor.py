"""Edit a move: a form for its shape, and a table for its points or targets."""

from dataclasses import replace
from typing import Any

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QCheckBox, QSlider, QWidget

from icl_app.units import Units
from icl_app.widgets.basics import Choice, Form, check_box, column, explain
from icl_app.widgets.move_tables import PointsTable, TargetsTable
from icl_app.widgets.number import LARGEST, NumberField
from icl_core.errors import InputError
from icl_core.signals.moves import ALL_MOVES, Move, Parameter, Points, PointToPoint, Targets, parameters

SLIDER_STEPS = 200
FIRST, LAST = ("start_rad", "distance_rad"), ("rest_s", "and_back")
ANYWHERE_TIP = "Without a set start, the move has no position of its own, and the table gets no column for it."


class ShapeForm(QWidget):
    """Holds a field for every parameter of every shape, and shows those of the present one."""

    edited = Signal(object)  # the changed fields

    def __init__(self) -> None:
        super().__init__()
        self._form = Form()
        self.fields: dict[str, NumberField | QCheckBox] = {}
        self._parameters = {each.name: each for move in ALL_MOVES.values() for each in parameters(move)}
        self._top_speed_rad_s = 1.0
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setRange(1, SLIDER_STEPS)
        self.slider.setAccessibleName("Speed")
        explain(self.slider, "Drag to change the speed. The prediction follows.")
        self.slider.valueChanged.connect(self._dragged)
        self.timing = Choice({"duration": "A duration", "limits": "Limits"})
        self.anywhere = check_box("Start where the axis is", ANYWHERE_TIP)
        self.anywhere.clicked.connect(lambda checked: self.edited.emit({"start_rad": None if checked else 0.0}))
        for name in FIRST:
            self._add(self._parameters[name])
        self._form.add(
            "Timed by", self.timing, "Take a given time, or go as fast as speed, acceleration and jerk allow."
        )
        for name in (*(name for name in self._parameters if name not in FIRST + LAST), *LAST):
            self._add(self._parameters[name])
        self._form.addRow(self.anywhere)
        self.setLayout(self._form)

    def _add(self, parameter: Parameter) -> None:
        name = parameter.name
        if parameter.quantity == "flag":
            box = self.fields[name] = QCheckBox(parameter.label)
            box.clicked.connect(lambda checked: self.edited.emit({name: checked}))
            self._form.addRow(box)
            return
        is_count, is_optional = parameter.quantity == "count", parameter.quantity == "jerk"
        low = -LARGEST if parameter.allowed in ("not zero", "any") else 0.0
        field = self.fields[name] = NumberField(low=low, unset="unlimited" if is_optional else "")
        if is_count:
            field.setStepType(field.StepType.DefaultStepType)

        def announce() -> None:
            self.edited.emit({name: round(field.si) if is_count else (field.si or None) if is_optional else field.si})

        field.edited.connect(announce)
        self._form.add(parameter.label, field)
        if parameter.quantity == "speed":
            self._form.addRow(self.slider)

    def show_move(self, move: Move, units: Units, top_speed_rad_s: float) -> None:
        shown = {each.name for each in parameters(move)}
        if "speed_rad_s" in shown and hasattr(move, "jerk_rad_s3"):
            shown.add("jerk_rad_s3")
        for name, field in self.fields.items():
            self._form.setRowVisible(field, name in shown)
            if isinstance(field, QCheckBox):
                field.setChecked(getattr(move, name, False))
            elif name in shown:
                field.set_unit(units.for_move(move).of_quantity(self._parameters[name].quantity))
                field.si = getattr(move, name) or 0.0
        for choice in (self.timing, self.anywhere):
            self._form.setRowVisible(choice, isinstance(move, PointToPoint))
        self.timing.choose("duration" if "duration_s" in shown else "limits")
        self.anywhere.setChecked("start_rad" not in shown)
        self._form.setRowVisible(self.slider, "speed_rad_s" in shown)
        speed_rad_s = getattr(move, "speed_rad_s", None) or 0.0
        self._top_speed_rad_s = top_speed_rad_s if speed_rad_s >= 0 else -top_speed_rad_s
        with QSignalBlocker(self.slider):
            self.slider.setValue(round(min(speed_rad_s / self._top_speed_rad_s, 1) * SLIDER_STEPS))

    def _dragged(self, step: int) -> None:
        self.edited.emit({"speed_rad_s": step / SLIDER_STEPS * self._top_speed_rad_s})


class MoveEditor(QWidget):
    edited = Signal(object)  # the new move
    refused = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.shape, self.points, self.targets = ShapeForm(), PointsTable(), TargetsTable()
        self._move: Move | None = None
        layout = column(self.points, self.targets, self.shape, gap=4)
        for table in (self.points, self.targets):
            layout.setStretchFactor(table, 1)
            table.refused.connect(self.refused)
        self.setLayout(layout)
        for part in (self.shape, self.points, self.targets):
            part.edited.connect(self._apply)
        self.shape.timing.activated.connect(self._restate)

    @property
    def has_table(self) -> bool:
        return isinstance(self._move, Points | Targets)

    def show_move(self, move: Move | None, units: Units, top_speed_rad_s: float) -> None:
        self._move = move
        self.points.setVisible(isinstance(move, Points))
        self.targets.setVisible(isinstance(move, Targets))
        self.shape.setVisible(move is not None and not isinstance(move, Points))
        if isinstance(move, Targets):
            self.targets.show_move(move, units)
        if isinstance(move, Points):
            self.points.show_move(move, units)
        elif move is not None:
            self.shape.show_move(move, units, top_speed_rad_s)

    def _restate(self) -> None:
        if isinstance(move := self._move, PointToPoint):
            self.edited.emit(move.by_duration() if self.shape.timing.value == "duration" else move.by_limits())

    def _apply(self, changes: dict[str, Any]) -> None:
        if self._move is not None:
            try:
                self.edited.emit(replace(self._move, **changes))
            except InputError as error:
                self.refused.emit(str(error))
