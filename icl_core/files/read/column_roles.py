"""Which column is which, and in what unit: from the user's options first, then from the headings."""

from dataclasses import replace
from typing import Any, Literal

from icl_core.errors import InputError
from icl_core.files.options import ImportOptions, Question
from icl_core.files.read.columns import Column, Log, listing
from icl_core.files.read.headings import EITHER, Role, is_effort_unit, is_electrical, is_unit, role_of
from icl_core.files.read.time_columns import own_times
from icl_core.files.reading import naming
from icl_core.signals import units

Kind = Literal["capture", "profile", "table"]


def candidates(log: Log, role: Role) -> list[Column]:
    return [column for column in log.columns if role in map(role_of, column.labels)]


def settle(log: Log, options: ImportOptions, kind: Kind = "capture") -> tuple[ImportOptions, tuple[Question, ...]]:
    """The options with all that the headings state filled in, and the questions that remain."""
    form = _Form(log, options)
    with naming(log.name):
        speeds = _speeds(log, kind)
        positions = [] if speeds or options.velocity_column is not None else candidates(log, "position")
        if options.sample_rate_hz is None:
            named = options.velocity_column or options.position_column
            form.fill(
                "time", "time_column", "time_unit", _times(log, [log.find(named)] if named else speeds or positions)
            )
        if positions or options.position_column is not None:
            form.fill("position", "position_column", "velocity_unit", positions)
        else:
            form.fill("speed", "velocity_column", "velocity_unit", speeds)
        if kind != "profile":
            currents = candidates(log, "current") or candidates(log, "effort")
            form.fill("current", "current_column", "current_unit", currents)
    # An effort that is not a current never reaches a drive, so a linear log of one needs no lead.
    if kind == "capture" and not units.is_unit(form.answers.get("current_unit", "A"), "current"):
        form.questions = [question for question in form.questions if question.option != "lead_m"]
    return replace(options, **form.answers), tuple(form.questions)


def _times(log: Log, motions: list[Column]) -> list[Column]:
    """Where signals have time columns of their own, that of the motion leads."""
    owners = own_times(log)
    return list(dict.fromkeys(owners[motion] for motion in motions if motion in owners)) or candidates(log, "time")


def _speeds(log: Log, kind: Kind) -> list[Column]:
    measured = candidates(log, "velocity")
    if kind == "capture" or [column.name.lower() for column in measured] == ["velocity_rad_s"]:
        return measured
    return measured + candidates(log, "target")


class _Form:
    def __init__(self, log: Log, options: ImportOptions) -> None:
        self.log, self.options = log, options
        self.answers: dict[str, Any] = {}
        self.questions: list[Question] = []
        self.taken: dict[Column, units.Quantity] = {}

    def fill(self, quantity: units.Quantity, column_option: str, unit_option: str, recognised: list[Column]) -> None:
        named = getattr(self.options, column_option)
        found = recognised if named is None else [self.log.find(named)]
        if len(found) != 1:
            self.questions.append(Question(column_option, self._column_doubt(quantity, found)))
            return
        (column,) = found
        if self.taken.setdefault(column, quantity) != quantity:
            raise InputError(f"Column {column.name!r} cannot be both the {self.taken[column]} and the {quantity}.")
        unique = sum(column.name in (other.name, *other.labels) for other in self.log.columns) == 1
        self.answers[column_option] = column.name if unique else column.number
        unit = getattr(self.options, unit_option) or self._stated_unit(column, quantity)
        if unit and column.multiplier and not getattr(self.options, unit_option):
            doubt = (
                f"The {column.multiplier!r} in {column.name!r} may have been applied, or may still be due. "
                f"Say what a value of 1 stands for, such as 0.1{unit} or 10{unit}"
            )
            self.questions.append(Question(unit_option, doubt))
            return
        if unit is None:
            doubt = f"{column.unit!r} is not a clear unit of {quantity} in" if column.unit else "No unit is given for"
            self.questions.append(Question(unit_option, f"{doubt} column {column.name!r}"))
            return
        self.answers[unit_option] = unit
        if quantity != "current":
            try:
                units.factor(unit, quantity, self.options.axis)
            except units.AxisUnknown as unknown:
                self.questions.append(Question(unknown.field, str(unknown).rstrip(".")))

    def _column_doubt(self, quantity: units.Quantity, found: list[Column]) -> str:
        what = "velocity" if quantity == "speed" else quantity
        if found:
            return f"The {what} could be any of {listing(found)}"
        listed = any(question.message.startswith("No column") for question in self.questions)
        among = "" if listed else f" among {listing(self.log.columns)}"
        return f"No column is named as the {what}{among}" + (", and no sample rate is given" if what == "time" else "")

    def _stated_unit(self, column: Column, quantity: units.Quantity) -> str | None:
        if quantity == "current" and column.name.partition(" [")[0] == "effort":  # as we write it ourselves
            return self.log.about.effort_unit if self.log.about and not column.unit else column.unit
        fitting = [
            unit
            for unit in (column.unit or "").split(EITHER)
            if units.is_unit(unit, quantity) or (quantity == "current" and is_effort_unit(unit))
        ]
        if quantity in ("speed", "position") and any(map(is_electrical, column.labels)):
            fitting = [unit for unit in (f"e{unit.lower().removeprefix('e')}" for unit in fitting) if is_unit(unit)]
        return fitting[0] if len(fitting) == 1 else None
