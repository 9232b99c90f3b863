"""Captures, profiles and tables from logs. Nothing is dropped, flipped or guessed without the user's word."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from icl_core.errors import CaptureError, InputError
from icl_core.files.about import About
from icl_core.files.options import ImportNotice, ImportOptions, Question, Unsettled
from icl_core.files.read.column_roles import Kind, candidates, settle
from icl_core.files.read.columns import Column, Log
from icl_core.files.read.headings import Role, is_electrical
from icl_core.files.read.log import read_log
from icl_core.files.reading import PathLike, naming
from icl_core.signals import Array, Capture, FeedforwardTable, Profile, units
from icl_core.signals.arrays import typical_period_s

__all__ = ["capture_from", "load_capture", "load_profile", "load_table", "profile_from", "settle", "table_from"]

IMPORT_NOTICE = "import_notice"  # the note of a capture that says how reading changed it
FLIPPED = "The current was flipped on import, so tables have the opposite sign to that in the log."
GAP_PERIODS = 20  # a pause is a gap if it is longer than this and than GAP_S; grading warns of shorter ones
GAP_S = 0.05
LARGEST = 1e15  # in SI. No measurement is, but instruments mark a failed one with the likes of 9.9e37.
WRAP_SHARE = 0.5  # of its whole range: no axis moves that far in one sample


def load_capture(path: PathLike, options: ImportOptions | None = None, **changes: Any) -> Capture:
    """Load a recording of velocity and current. Keyword arguments are the fields of `ImportOptions`."""
    return capture_from(*_read(path, options, changes))


def load_profile(path: PathLike, options: ImportOptions | None = None, **changes: Any) -> Profile:
    """Load a move: samples or corners of the target velocity."""
    return profile_from(*_read(path, options, changes))


def load_table(path: PathLike, options: ImportOptions | None = None, **changes: Any) -> FeedforwardTable:
    """Load a feedforward table."""
    return table_from(*_read(path, options, changes))


def capture_from(log: Log, options: ImportOptions) -> Capture:
    signals = _Signals(log, options, "capture")
    with naming(log.name):
        time_s = signals.time_s()
        if log.about is None and not options.allow_gaps:  # what we recorded ourselves must always open
            signals.refuse_gaps(time_s)
        return Capture(
            time_s,
            signals.velocity_rad_s(time_s),
            signals.effort(),
            signals.optional("target", "speed", "target_velocity_rad_s"),
            signals.optional("position", "position", "position_rad"),
            signals.optional("feedforward", "current", "feedforward_a"),
            **signals.keywords(Capture),
        )


def profile_from(log: Log, options: ImportOptions) -> Profile:
    signals = _Signals(log, options, "profile")
    with naming(log.name):
        time_s = signals.time_s()
        return Profile(time_s, signals.velocity_rad_s(time_s), stated_position_rad=signals.stated_position_rad())


def table_from(log: Log, options: ImportOptions) -> FeedforwardTable:
    signals = _Signals(log, options, "table")
    with naming(log.name):
        if log.about and log.about.source != "imported":
            raise InputError("This is a recording, not a feedforward table. Predict a table from it first.")
        time_s = signals.time_s()
        spread = signals.optional("spread", "current", "iq_std_a")
        keywords = signals.keywords(FeedforwardTable) | {"stated_position_rad": signals.stated_position_rad()}
        return FeedforwardTable(time_s, signals.velocity_rad_s(time_s), signals.effort(), iq_std_a=spread, **keywords)


def _read(path: PathLike, options: ImportOptions | None, changes: dict[str, Any]) -> tuple[Log, ImportOptions]:
    options = replace(options or ImportOptions(), **changes)
    log = read_log(path, sheet=options.sheet, decimal=options.decimal)
    if log.notice:
        warnings.warn(log.notice, ImportNotice, stacklevel=3)
    return log, options


class _Signals:
    """A settled log's columns in SI. `time_s` comes first, as it chooses the rows."""

    def __init__(self, log: Log, options: ImportOptions, kind: Kind) -> None:
        self.options, questions = settle(log, options, kind)
        if questions:
            raise Unsettled(log.name, questions)
        self.log, self.kind = log, kind
        self.error = CaptureError if kind == "capture" else InputError
        self.motion = log.find(self.options.velocity_column or self.options.position_column or 0)
        self.rows = slice(0, len(self.motion.values))

    def time_s(self) -> Array:
        if rate_hz := self.options.sample_rate_hz:
            if self.log.void_lines:  # leaving them out would shift every later row in time
                raise self.error(f"Line {self.log.void_lines[0]} is NaN, and there is no time column to bridge it.")
            time_s = np.arange(len(self.motion.values)) / rate_hz
            self.rows = self._chosen_rows(time_s)
            return time_s[self.rows]
        column = self.log.find(self.options.time_column or 0)
        size_s = units.factor(self.options.time_unit or "", "time")
        self.rows = self._chosen_rows(_scaled(column.values, size_s))
        time_s = self._values(column, size_s)
        if not (rising := time_s[1:] > time_s[:-1]).all():
            row = int(rising.argmin()) + 1
            raise self.error(self._time_fault(self._place(row), time_s[row - 1], time_s[row]))
        return time_s

    def velocity_rad_s(self, time_s: Array) -> Array:
        unit, axis = self.options.velocity_unit or "", self.options.axis
        if self.options.position_column is None:
            return self._values(self.motion, units.factor(unit, "speed", axis))
        position_rad = self._values(self.motion, units.factor(unit, "position", axis))
        if len(position_rad) < 2:
            return position_rad  # refused as empty by the signal itself
        if (jumps := np.abs(np.diff(position_rad)) > WRAP_SHARE * np.ptp(position_rad)).any():
            raise self.error(
                f"The position jumps by over half its range at {self._place(jumps.argmax() + 1)}, so it gives no "
                "velocity. Log a position that does not wrap around, or the velocity itself."
            )
        velocity_rad_s: Array = np.gradient(position_rad, time_s)
        return velocity_rad_s

    def effort(self) -> Array:
        size = units.factor(self.options.current_unit or "", "current") if self._effort_unit == "A" else 1.0
        column = self.log.find(self.options.current_column or 0)
        return self._values(column, -size if self.options.flip_current else size)

    def optional(self, role: Role, quantity: units.Quantity, own_name: str) -> Array | None:
        """A further column: ours by name, or another logger's where nothing about it is in doubt."""
        found = candidates(self.log, role)
        if len(found) != 1 or len(candidates(self.log, "velocity")) > 1 or is_electrical(found[0].name):
            return None
        (column,) = found
        try:
            return self._values(column, units.factor(column.unit or "", quantity, self.options.axis))
        except InputError:
            if column.name.lower() == own_name:
                raise
            return None

    def stated_position_rad(self) -> Array | None:
        """Only our own heading says that a move's position is in the capture's frame."""
        is_stated = any(column.name.lower() == "position_rad" for column in candidates(self.log, "position"))
        return self.optional("position", "position", "position_rad") if is_stated else None

    def keywords(self, kind: type[Capture | Profile]) -> dict[str, Any]:
        keywords: dict[str, Any] = (self.log.about or About()).keywords(kind) | {"effort_unit": self._effort_unit}
        notice = " ".join(filter(None, [self.log.notice, FLIPPED * self.options.flip_current]))
        if kind is Capture and notice:
            keywords["notes"][IMPORT_NOTICE] = notice
        return keywords

    def refuse_gaps(self, time_s: Array) -> None:
        if len(time_s) < 2:
            return
        spacing_s = np.diff(time_s)
        if (gaps := spacing_s > max(GAP_PERIODS * typical_period_s(time_s), GAP_S)).any():
            row = int(gaps.argmax())
            doubt = (
                f"There is a gap of {spacing_s[row]:.3g} s after {time_s[row]:g} s, at {self._place(row + 1)}. "
                "Choose a time range without it, or accept it"
            )
            raise Unsettled(self.log.name, [Question("allow_gaps", doubt)])

    @property
    def _effort_unit(self) -> str:
        unit = self.options.current_unit or ""
        return "A" if units.is_unit(unit, "current") else unit

    def _place(self, row: int | np.integer[Any]) -> str:
        return self.log.place(self.rows.start + int(row))

    def _values(self, column: Column, size: float) -> Array:
        if len(column.values) != len(self.motion.values):
            raise self.error(
                f"{column.name!r} has {len(column.values)} values, but {self.motion.name!r} has "
                f"{len(self.motion.values)}."
            )
        values = _scaled(column.values[self.rows], size)
        if not (sound := np.abs(values) <= LARGEST).all():
            row = self.rows.start + int(sound.argmin())
            text = column.text_at(row) if column.text_at else str(column.values[row])
            found = f"is {text[:40]!r}, not a finite number," if text else "is empty, NaN or infinite"
            if np.isfinite(column.values[row]):
                found = f"is {column.values[row]:g}, which no instrument measured,"
            raise self.error(
                f"{column.name!r} {found} at {self.log.place(row)}. Mend it, or choose a time range without it."
            )
        return values

    def _chosen_rows(self, time_s: Array) -> slice:
        """The rows within the time range. Whatever is wrong outside it does not matter."""
        start_s, end_s = self.options.start_s, self.options.end_s
        if start_s is None and end_s is None:
            return self.rows
        late = time_s > (math.inf if end_s is None else end_s)
        inside = np.flatnonzero((time_s >= (-math.inf if start_s is None else start_s)) & ~late)
        if len(inside) < 2:
            known_s = time_s[np.isfinite(time_s)]
            span = f", which runs from {known_s.min():g} to {known_s.max():g} s" if len(known_s) else ""
            raise self.error(f"The time range holds fewer than two rows of the log{span}.")
        # Loggers pad the end with a constant stamp. A real second pass is kept, and refused as time running backwards.
        first_pass = np.cumsum(late)[inside] == np.cumsum(late)[inside[0]]
        if len(np.unique(time_s[inside[~first_pass]])) <= 1:
            inside = inside[first_pass]
        return slice(0 if start_s is None else int(inside[0]), int(inside[-1]) + 1)

    def _time_fault(self, place: str, before_s: float, after_s: float) -> str:
        if after_s < before_s:
            return f"Time runs backwards at {place}, from {before_s:g} to {after_s:g} s. Choose a time range before it."
        if self.kind == "profile":
            return f"Time stands still at {place} ({after_s:g} s). Give a step a short rise time."
        return f"Time stands still at {place} ({after_s:g} s). If the stamps are rounded, give the sample rate instead."


def _scaled(values: Array, size: float) -> Array:
    with np.errstate(over="ignore"):  # the infinity is then refused with its line
        return values * size
