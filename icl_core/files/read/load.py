"""Captures, profiles and tables from logs. What has one reading gets a notice, and what has two gets a question."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from icl_core.errors import CaptureError, InputError
from icl_core.files.about import LOAD_TARGET, About
from icl_core.files.options import ImportNotice, ImportOptions, Notify, Question, Unsettled
from icl_core.files.read.alignment import AlignedSignals
from icl_core.files.read.column_roles import Kind, candidates, settle
from icl_core.files.read.columns import Log
from icl_core.files.read.headings import Role
from icl_core.files.read.log import read_log
from icl_core.files.reading import PathLike, naming
from icl_core.identification.current_sign import lost_sign
from icl_core.signals import Array, Capture, FeedforwardTable, Profile
from icl_core.signals.mechanical import NO_LEAD_M
from icl_core.signals.moves import through_waypoints
from icl_core.signals.units import Quantity, is_linear

__all__ = ["capture_from", "load_capture", "load_profile", "load_table", "profile_from", "settle", "table_from"]

WAYPOINTS_APART_S = 0.05  # positions this far apart are too few to differentiate
IMPORT_NOTICE = "import_notice"  # the note of a capture that says how reading changed it
FLIPPED = "The current was flipped on import, so tables have the opposite sign to that in the log."


def load_capture(path: PathLike, options: ImportOptions | None = None, **changes: Any) -> Capture:
    """Load a recording of velocity and current. Keyword arguments are the fields of `ImportOptions`."""
    return _load(capture_from, path, options, changes)


def load_profile(path: PathLike, options: ImportOptions | None = None, **changes: Any) -> Profile:
    """Load a move: samples or corners of the target velocity, or samples or waypoints of the position."""
    return _load(profile_from, path, options, changes)


def load_table(path: PathLike, options: ImportOptions | None = None, **changes: Any) -> FeedforwardTable:
    """Load a feedforward table."""
    return _load(table_from, path, options, changes)


def capture_from(log: Log, options: ImportOptions, notify: Notify) -> Capture:
    """`notify` is told how the signals were mended. What was left out of the file is in `log.notices`."""
    with _aligned(log, options, "capture", notify) as (signals, notices):
        position_rad = signals.differentiated_rad
        further = (
            signals.optional("target", "speed", "target_velocity_rad_s"),
            signals.optional("position", "position", "position_rad") if position_rad is None else position_rad,
            signals.optional("feedforward", "current", "feedforward_a"),
        )
        keywords = _keywords(log, signals, Capture)
        keywords["notes"] |= signals.mechanical_notes
        if told := [*log.notices, *notices, *[FLIPPED] * options.flip_current]:
            keywords["notes"][IMPORT_NOTICE] = " ".join(told)
        capture = Capture(signals.time_s, signals.velocity_rad_s, signals.iq_a, *further, **keywords)
        if log.about is None and not options.as_logged and (fault := lost_sign(capture)):
            raise Unsettled(log.name, [Question("as_logged", f"{fault} If it is right, keep it")])
        return capture


def profile_from(log: Log, options: ImportOptions, notify: Notify) -> Profile:
    with _aligned(log, options, "profile", notify) as (signals, _):
        move = Profile(signals.time_s, signals.velocity_rad_s, stated_position_rad=_stated_position_rad(log, signals))
        move.check_limits()
        if signals.differentiated_rad is not None and move.period_s > WAYPOINTS_APART_S:
            through = through_waypoints(move.time_s, signals.differentiated_rad)
            return through if move.stated_position_rad is None else through.starting_at(move.position_rad[0])
        return move


def table_from(log: Log, options: ImportOptions, notify: Notify) -> FeedforwardTable:
    if log.about and log.about.source != "imported":
        raise InputError(f"{log.name}: This is a recording, not a feedforward table. Predict a table from it first.")
    with _aligned(log, options, "table", notify) as (signals, _):
        return FeedforwardTable(
            signals.time_s,
            signals.velocity_rad_s,
            signals.iq_a,
            iq_std_a=signals.optional("spread", "current", "iq_std_a"),
            load_target_rad_s=_own_column(log, signals, "target", "speed", LOAD_TARGET),
            stated_position_rad=_stated_position_rad(log, signals),
            **_keywords(log, signals, FeedforwardTable),
        )


def _load[Signal](
    build: Callable[[Log, ImportOptions, Notify], Signal],
    path: PathLike,
    options: ImportOptions | None,
    changes: dict[str, Any],
) -> Signal:
    options = replace(options or ImportOptions(), **changes)
    log = read_log(path, sheet=options.sheet, decimal=options.decimal)
    notices = list(log.notices)
    try:
        return build(log, options, notices.append)
    finally:
        for notice in notices:
            warnings.warn(f"{log.name}: {notice}", ImportNotice, stacklevel=3)


@contextmanager
def _aligned(
    log: Log, options: ImportOptions, kind: Kind, notify: Notify
) -> Iterator[tuple[AlignedSignals, dict[str, None]]]:
    """The signals and the notices so far. Each is passed on once, and only if the reading succeeds."""
    options, questions = settle(log, options, kind)
    if questions:
        raise Unsettled(log.name, questions)
    if options.lead_m is None and is_linear(options.velocity_unit or ""):
        options = replace(options, lead_m=NO_LEAD_M)
    notices: dict[str, None] = {}
    with naming(log.name, CaptureError if kind == "capture" else None):
        yield AlignedSignals(log, options, kind, lambda notice: notices.setdefault(notice)), notices
    for notice in notices:
        notify(notice)


def _stated_position_rad(log: Log, signals: AlignedSignals) -> Array | None:
    """Only our own heading says that a move's position is in the capture's frame."""
    return _own_column(log, signals, "position", "position", "position_rad")


def _own_column(log: Log, signals: AlignedSignals, role: Role, quantity: Quantity, name: str) -> Array | None:
    is_there = any(column.name.lower() == name for column in candidates(log, role))
    return signals.optional(role, quantity, name) if is_there else None


def _keywords(log: Log, signals: AlignedSignals, kind: type[Capture | Profile]) -> dict[str, Any]:
    return (log.about or About()).keywords(kind) | {"effort_unit": signals.effort_unit}
