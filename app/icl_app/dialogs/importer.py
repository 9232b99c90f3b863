"""Settle a log's columns and units, with a preview. Nothing is guessed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PySide6.QtWidgets import QCheckBox, QDialog, QLineEdit, QWidget

from icl_app.analyst import Analyst, Derived
from icl_app.plots.plot import Plot
from icl_app.plots.row import Trace
from icl_app.plots.tracking import current_axis
from icl_app.units import HERTZ, MILLIMETRES, SECONDS, Units
from icl_app.widgets.basics import Banner, Choice, Form, allow, button, card, column, label, row
from icl_app.widgets.number import LARGEST, NumberField
from icl_core.errors import InputError
from icl_core.files.options import ImportOptions, Question, Unsettled, respelled
from icl_core.files.read.columns import Log
from icl_core.files.read.load import capture_from, profile_from, settle
from icl_core.files.read.log import read_log
from icl_core.signals import Capture, Profile, units
from icl_core.signals.display import LINEAR, Unit
from icl_core.signals.mechanical import Mechanics
from icl_core.signals.methods import colour

Kind = Literal["capture", "profile"]
CHOOSE = {None: "Choose…"}
OTHER_EFFORTS = ("N·m", "N", "%", "V")
FILL_LABEL = "Between values"
NO_TIME = 1e18  # beyond any time stamp


@dataclass(frozen=True)
class Reading:
    """How far a file can be read with some options."""

    options: ImportOptions
    log: Log | None = None
    signal: Capture | Profile | None = None
    questions: tuple[Question, ...] = ()
    problem: str = ""
    notices: tuple[str, ...] = ()  # how the signal was mended


def read(path: Path, kind: Kind, options: ImportOptions, log: Log | None = None) -> Reading:
    """Raises only if the file cannot be read whatever the options."""
    try:
        log = log or read_log(path, sheet=options.sheet, decimal=options.decimal)
        options, _ = settle(log, options, kind)
        notices = list(log.notices)
        signal = (capture_from if kind == "capture" else profile_from)(log, options, notices.append)
        return Reading(options, log, signal, notices=tuple(notices))
    except Unsettled as unsettled:
        return Reading(options, log, questions=unsettled.questions)
    except InputError as error:
        if log is None:
            raise
        return Reading(options, log, problem=str(error))


class ImportDialog(QDialog):
    def __init__(self, parent: QWidget, path: Path, kind: Kind, first: Reading, shown_in: Units) -> None:
        super().__init__(parent)
        self.setWindowTitle(f"Import {path.name}")
        self._path, self._kind, self._units = path, kind, shown_in
        self.reading = first
        self.analyst = Analyst(self)
        self._derived: Derived[Reading] = self.analyst.derived()
        self.analyst.updated.connect(self._receive)
        self.finished.connect(self.analyst.shut_down)

        self.sheet, self.decimal = Choice(), Choice({None: "As in the file", ".": "Point (1.5)", ",": "Comma (1,5)"})
        self.time_column, self.motion_column, self.current_column = Choice(), Choice(), Choice()
        self.time_unit, self.motion_unit, self.current_unit = Choice(), Choice(), Choice()
        self.motion_is = Choice({"speed": "Velocity", "position": "Position"})
        self.rate = NumberField(unit=HERTZ, unset="use the time column")
        self.start, self.end = (
            NumberField(-NO_TIME, SECONDS, low=-NO_TIME, high=NO_TIME, unset=text) for text in ("start", "end")
        )
        self.lead = NumberField(unit=MILLIMETRES, unset="none")
        self.torque_constant = NumberField(unit=Unit("N·m/A"), unset="not known")
        self.pole_pairs, self.counts = (
            NumberField(unset="not needed"),
            NumberField(high=LARGEST * 10, unset="not needed"),
        )
        self.flip, self.gaps = QCheckBox("Reverse the current's sign"), QCheckBox("Accept gaps in time")
        self.as_logged = QCheckBox("Keep the values as logged")
        self.current_time, self.run = Choice(), Choice()
        self.fill = Choice({None: "Choose…", "hold": "Hold the last value", "interpolate": "Interpolate"})
        self.wrap = NumberField(high=NO_TIME, unset="does not wrap")
        self.message = Banner()
        self.plot = Plot(
            {"velocity": 1, "current": 1} if kind == "capture" else {"velocity": 1}, "Choose a column to see it here."
        )
        self.plot.save_button.hide()
        self.import_button = button("Import", self.accept, "primary")
        self.form = self._form()

        columns = card("Columns and units", self.form)
        columns.setFixedWidth(380)
        settings = column(columns, None)
        preview = column(self.message, self.plot)
        preview.setStretchFactor(self.plot, 1)
        self.summary = label(role="muted")
        layout = column(
            row(settings, preview), row(self.summary, None, button("Cancel", self.reject), self.import_button)
        )
        layout.setContentsMargins(16, 16, 16, 16)
        self.setLayout(layout)
        self.resize(1080, 640)
        self._connect()
        self._show()

    def _form(self) -> Form:
        form = Form()
        form.add("Sheet", self.sheet)
        form.add("Decimal mark", self.decimal)
        form.add("Time column", self.time_column)
        form.add("Time unit", self.time_unit)
        form.add("Sample rate", self.rate, "For a log without a time column, or with coarse stamps.")
        form.add("Motion is logged as", self.motion_is)
        form.add("Motion column", self.motion_column)
        form.add("Motion unit", self.motion_unit, "Choose a unit, or type one such as 0.1 rpm.")
        form.add("Current column", self.current_column, "The torque-producing current, or another effort.")
        form.add(
            "Current unit", self.current_unit, "An effort that is not in amperes can be predicted, but not played."
        )
        form.add("Torque constant", self.torque_constant, "Optional. With it, inertia is shown in kg·m².")
        form.add("Current's time", self.current_time, "For a log in which the current has a time column of its own.")
        form.add("Run", self.run, "The file holds several runs, one after the other.")
        form.add(FILL_LABEL, self.fill, "Hold what is written only on change, and interpolate what is sampled.")
        form.add("Wraps at", self.wrap, "The period of a position that wraps around, in the motion's unit.")
        form.add("From", self.start, "Rows before this time are left out.")
        form.add("To", self.end, "Rows after this time are left out.")
        form.add("Lead", self.lead, "The distance for one turn of the motor, which a linear log of current needs.")
        form.add("Pole pairs", self.pole_pairs, "Electrical rpm needs this.")
        form.add("Counts per turn", self.counts, "Encoder counts and the chip's internal units need this.")
        form.addRow(self.flip)
        form.addRow(self.gaps)
        form.addRow(self.as_logged)
        for field in (self.current_column, self.current_unit, self.flip):
            form.setRowVisible(field, self._kind == "capture")
        return form

    def _connect(self) -> None:
        def on(signal: Any, changes: Callable[[], dict[str, Any]]) -> None:
            signal.connect(lambda *_: self.change(**changes()))

        def motion() -> dict[str, Any]:
            chosen, is_speed = self.motion_column.value, self.motion_is.value == "speed"
            return {
                "velocity_column": chosen if is_speed else None,
                "position_column": None if is_speed else chosen,
                "velocity_unit": None,
            }

        def time(field: NumberField) -> float | None:
            return field.si if field.si > -NO_TIME else None

        on(self.sheet.activated, lambda: vars(ImportOptions(sheet=self.sheet.value, decimal=self.decimal.value)))
        on(self.decimal.activated, lambda: {"decimal": self.decimal.value})
        on(
            self.time_column.activated,
            lambda: {"time_column": self.time_column.value, "time_unit": None, "sample_rate_hz": None},
        )
        no_time = {"time_column": None, "time_unit": None, "current_time_column": None}
        on(self.rate.edited, lambda: {"sample_rate_hz": self.rate.si or None} | no_time)
        on(self.motion_is.activated, motion)
        on(self.motion_column.activated, motion)
        on(self.current_column.activated, lambda: {"current_column": self.current_column.value, "current_unit": None})
        for name, box in self._unit_boxes().items():
            box.setLineEdit(text := QLineEdit(placeholderText="Choose…"))
            box.setCompleter(None)  # type: ignore[arg-type]  # it would turn N into N·m
            box.setInsertPolicy(box.InsertPolicy.NoInsert)
            typed = partial(lambda name, box: {name: box.currentText().strip() or None}, name, box)
            on(box.activated, typed)
            on(text.editingFinished, typed)
        on(self.start.edited, lambda: {"start_s": time(self.start)})
        on(self.end.edited, lambda: {"end_s": time(self.end)})
        on(self.lead.edited, lambda: {"lead_m": self.lead.si or None})
        on(self.torque_constant.edited, lambda: {"torque_constant_nm_a": self.torque_constant.si or None})
        on(self.pole_pairs.edited, lambda: {"pole_pairs": round(self.pole_pairs.si) or None})
        on(self.counts.edited, lambda: {"counts_per_turn": self.counts.si or None})
        on(self.flip.clicked, lambda: {"flip_current": self.flip.isChecked()})
        on(self.gaps.clicked, lambda: {"allow_gaps": self.gaps.isChecked()})
        on(self.as_logged.clicked, lambda: {"as_logged": self.as_logged.isChecked()})
        on(
            self.current_time.activated,
            lambda: {"current_time_column": self.current_time.value, "sample_rate_hz": None},
        )
        on(self.run.activated, lambda: {"run_number": self.run.value})
        on(self.fill.activated, lambda: {"fill": self.fill.value})
        on(self.wrap.edited, lambda: {"wrap": self.wrap.si or None})

    def _unit_boxes(self) -> dict[str, Choice]:
        return {"time_unit": self.time_unit, "velocity_unit": self.motion_unit, "current_unit": self.current_unit}

    def change(self, **changes: Any) -> None:
        before = self.reading.options
        options = replace(before, **changes)
        if options == before:
            self._show()
            return
        log = self.reading.log if (options.sheet, options.decimal) == (before.sheet, before.decimal) else None
        self.reading = Reading(options, log)
        self._derived.want(object(), partial(read, self._path, self._kind, options, log))
        self.analyst.proceed()
        allow(self.import_button, "Reading…")

    def _receive(self) -> None:
        if not self._derived.pending:
            self.reading = self._derived.value or replace(self.reading, problem=self._derived.problem)
            self._show()
        self.analyst.proceed()

    def _show(self) -> None:
        reading, options = self.reading, self.reading.options
        asked = {question.option: question for question in reading.questions}
        sheets = (
            asked["sheet"].choices
            if "sheet" in asked
            else reading.log.sheets
            if reading.log
            else tuple([options.sheet] if options.sheet else [])
        )
        self.sheet.offer(CHOOSE | {sheet: sheet for sheet in sheets})
        self.sheet.choose(options.sheet)
        self.form.setRowVisible(self.sheet, len(sheets) > 1)
        self._show_columns()
        self._show_further_options(asked)
        doubt = reading.problem or " ".join(f"{question.message}." for question in reading.questions)
        doubt = doubt or respelled(" ".join(reading.notices), lambda _: f"“{FILL_LABEL}”")
        self.message.tell(doubt if len(doubt) < 420 else f"{doubt[:420]}…", "error" if reading.problem else "warning")
        allow(self.import_button, None if reading.signal else "Settle the message above first.")
        signal = reading.signal
        self.summary.setText(
            f"{len(signal):,} rows, {signal.duration_s:.4g} s at {1 / signal.period_s:.4g} Hz" if signal else ""
        )
        if signal:
            self._plot_signal(signal)
        else:
            self._plot_columns()

    def _show_further_options(self, asked: dict[str, Question]) -> None:
        """Few logs need these, so each appears only once it is asked for, named in a notice or set."""
        options, notices = self.reading.options, " ".join(self.reading.notices)
        wanted = {*asked, *(name for name, value in vars(options).items() if value or f"(set {name})" in notices)}
        if self._kind == "capture":
            wanted.add("allow_gaps")
        if self._kind == "capture" and units.is_unit(options.current_unit or "", "current"):
            wanted.add("torque_constant_nm_a")
        if units.is_linear(options.velocity_unit or ""):
            wanted.add("lead_m")
        if notices:
            wanted.add("as_logged")
        for name, field in {
            "decimal": self.decimal,
            "current_time_column": self.current_time,
            "run_number": self.run,
            "fill": self.fill,
            "wrap": self.wrap,
            "lead_m": self.lead,
            "torque_constant_nm_a": self.torque_constant,
            "pole_pairs": self.pole_pairs,
            "counts_per_turn": self.counts,
            "allow_gaps": self.gaps,
            "as_logged": self.as_logged,
        }.items():
            self.form.setRowVisible(field, name in wanted)
        if "run_number" in asked:
            self.run.offer(CHOOSE | {int(number): f"Run {number}" for number in asked["run_number"].choices})
        self.run.choose(options.run_number)
        self.fill.choose(options.fill)
        self.wrap.si = options.wrap or 0.0
        self.as_logged.setChecked(options.as_logged)

    def _show_columns(self) -> None:
        log, options = self.reading.log, self.reading.options
        columns: dict[int | None, str] = (
            {each.number: f"{each.number}  {each.name}" for each in log.columns} if log else {}
        )
        motion = options.velocity_column or options.position_column
        for box, chosen in (
            (self.time_column, options.time_column),
            (self.motion_column, motion),
            (self.current_column, options.current_column),
            (self.current_time, options.current_time_column),
        ):
            box.offer(CHOOSE | columns)
            box.choose(log.find(chosen).number if log and chosen else None)
        if motion:
            self.motion_is.choose("position" if options.position_column else "speed")
        self.rate.si = options.sample_rate_hz or 0.0
        allow(self.time_unit, "The sample rate stands in for the time column." if options.sample_rate_hz else None)
        usual = (units.choices("time"), units.choices(self.motion_is.value), units.choices("current") + OTHER_EFFORTS)
        for (name, box), choices in zip(self._unit_boxes().items(), usual, strict=True):
            box.offer({unit: unit for unit in choices})
            box.setCurrentIndex(box.findText(getattr(options, name) or ""))
            box.setEditText(getattr(options, name) or "")

    def _plot_signal(self, signal: Capture | Profile) -> None:
        self.plot.set_x_axis("Time", SECONDS)
        lead_m = Mechanics.of(signal).lead_m if isinstance(signal, Capture) else None  # of a linear log
        self.plot.set_axes(velocity=("Velocity", (Units.of(LINEAR, lead_m) if lead_m else self._units).speed))
        values = {"velocity": signal.velocity_rad_s}
        if isinstance(signal, Capture):
            self.plot.set_axes(current=current_axis(signal.effort_unit))
            values["current"] = signal.iq_a
        self.plot.draw(
            [Trace(key, "As it will be imported", colour("icl"), signal.time_s, y) for key, y in values.items()]
        )

    def _plot_columns(self) -> None:
        """Until the units are settled, the chosen columns are shown as they stand in the file."""
        log, traces = self.reading.log, []
        self.plot.set_x_axis("Row", Unit(""))
        for key, box in zip(self.plot.rows, (self.motion_column, self.current_column), strict=False):
            self.plot.set_axes(**{key: (box.currentText()[:24] if box.value else "", Unit(""))})
            if log and box.value:
                values = np.nan_to_num(log.find(box.value).values, nan=np.nan, posinf=np.nan, neginf=np.nan)
                traces.append(Trace(key, "As in the file", colour("measured"), np.arange(1.0, len(values) + 1), values))
        self.plot.draw(traces)
