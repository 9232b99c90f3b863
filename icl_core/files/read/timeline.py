"""A time column in seconds, and the rows of it that the user wants: one run, and a range within that."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from icl_core.errors import InputError
from icl_core.files.options import ImportOptions, Notify, Question, Unsettled
from icl_core.files.read.columns import LISTED, Column, Log
from icl_core.files.read.wrapping import unwrapped_stamps
from icl_core.signals import Array

GAP_PERIODS = 20  # a pause is a gap if it is longer than this and than GAP_S; grading warns of shorter ones
GAP_S = 0.05
DAY_S = 86_400.0
MOST_RUNS = 1000  # time that starts again more often is no time at all

Rows = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Timeline:
    """Its stamps are not yet checked, as a row that lacks a signal need not be in order with those that have it."""

    column: Column | None  # None with a sample rate
    rows: slice
    time_s: Array  # of those rows


def longest_pause_s(period_s: float) -> float:
    return max(GAP_PERIODS * period_s, GAP_S)


def scaled(values: Array, size: float) -> Array:
    with np.errstate(over="ignore"):  # the infinity is then refused with its line
        return values if size == 1 else values * size


def from_column(log: Log, column: Column, size_s: float, options: ImportOptions, notify: Notify) -> Timeline:
    time_s, starts = scaled(column.values, size_s), np.zeros(0, np.intp)
    if len(log.omissions.header_rows) or not (time_s[1:] > time_s[:-1]).all():
        known = np.flatnonzero(np.abs(time_s) < 1e100)
        headers = np.searchsorted(known, log.omissions.header_rows) - 1
        headers = headers[(headers >= 0) & (headers < len(known) - 1)]
        stamps, period = unwrapped_stamps(column.values[known], DAY_S / size_s, headers)
        if period and not options.as_logged:
            notify(f"{column.name!r} starts again at {period:.10g}, and was continued.")
            time_s = time_s.copy()
            time_s[known] = stamps * size_s
        starts = known[_run_ends(time_s[known], headers)] + 1
    rows = _chosen_run(log, time_s, starts, options, notify)
    return _within_range(Timeline(column, rows, time_s[rows]), options)


def from_rate(log: Log, length: int, rate_hz: float, options: ImportOptions, notify: Notify) -> Timeline:
    """Here a row that was left out would shift every later one in time."""
    omitted, rows = log.omissions, slice(0, length)
    if len(omitted.void_lines):
        raise InputError(f"Line {omitted.void_lines[0]} is NaN, and there is no time column to bridge it.")
    headers = omitted.header_rows[(omitted.header_rows > 0) & (omitted.header_rows < length)]
    if options.run_number is not None or (0 < len(headers) < MOST_RUNS and not options.allow_gaps):
        try:
            rows = _chosen_run(log, np.arange(length) / rate_hz, headers, options, notify)
        except Unsettled as unsettled:
            joined = Question("allow_gaps", "If the header only repeats within one run, join them instead")
            raise Unsettled(log.name, [*unsettled.questions, joined]) from None
    elif len(omitted.text_lines) and not options.allow_gaps:
        doubt = (
            f"Line {omitted.text_lines[0]} is text, and no time column shows whether rows were lost there. Accept it"
        )
        raise Unsettled(log.name, [Question("allow_gaps", doubt)])
    return _within_range(Timeline(None, rows, np.arange(rows.stop - rows.start) / rate_hz), options)


def _run_ends(time_s: Array, headers: Rows) -> Rows:
    """The steps after which time starts again, or that have both a header and a gap."""
    steps_s = np.diff(time_s)
    if not (steps_s > 0).any():
        return headers[:0]
    period_s = float(np.median(steps_s[steps_s > 0]))
    back = np.flatnonzero(steps_s[1:-1] < 0) + 1
    is_far = (steps_s[back] < -GAP_PERIODS * period_s) | (time_s[back + 1] <= time_s[0])
    is_lasting = (time_s[back + 2] < time_s[back]) & (time_s[back + 1] <= time_s[back - 1])  # not one wild stamp
    is_padding = back >= np.flatnonzero(steps_s)[-1]  # loggers fill their buffer's end with one stamp
    is_break = (steps_s[headers] < 0) | (steps_s[headers] > longest_pause_s(period_s))
    ends = np.union1d(back[is_far & is_lasting & ~is_padding], headers[is_break])
    return ends if len(ends) < MOST_RUNS else ends[:0]


def _chosen_run(log: Log, time_s: Array, starts: Rows, options: ImportOptions, notify: Notify) -> slice:
    runs = [slice(int(start), int(stop)) for start, stop in pairwise([0, *starts, len(time_s)])]
    if (number := options.run_number) is not None:
        if number > len(runs):
            raise InputError(f"There is no run {number}: the file holds {len(runs)}.")
        return runs[number - 1]
    if len(runs) == 1:
        return runs[0]
    stamps_s = [time_s[run][np.isfinite(time_s[run])] for run in runs]
    holds = f"The file holds {'two' if len(runs) == 2 else len(runs)} runs"
    ends_s = [end_s for end_s in (options.start_s, options.end_s) if end_s is not None]
    touching = [index for index, run_s in enumerate(stamps_s) if _is_inside(run_s, options).any()]
    spanning = [index for index in touching if all(stamps_s[index][0] <= at <= stamps_s[index][-1] for at in ends_s)]
    for found in (touching, spanning):
        if len(found) == 1:
            notify(f"{holds}, and only run {found[0] + 1} covers the time range.")
            return runs[found[0]]
    if options.allow_gaps and all(one[-1] < other[0] for one, other in pairwise(stamps_s)):
        return slice(0, len(time_s))
    listed = "; ".join(
        f"{index + 1} from {log.place(run.start)}, of {np.ptp(run_s):.4g} s"
        for index, (run, run_s) in enumerate(zip(runs[:LISTED], stamps_s, strict=False))
    )
    doubt = f"{holds}: {listed}{' and more' * (len(runs) > LISTED)}. Choose one"
    raise Unsettled(log.name, [Question("run_number", doubt, tuple(map(str, range(1, len(runs) + 1))))])


def _is_inside(time_s: Array, options: ImportOptions) -> NDArray[np.bool_]:
    start_s = -math.inf if options.start_s is None else options.start_s
    return (
        np.isfinite(time_s) & (time_s >= start_s) & (time_s <= (math.inf if options.end_s is None else options.end_s))
    )


def _within_range(line: Timeline, options: ImportOptions) -> Timeline:
    """Whatever is wrong outside the time range does not matter."""
    if options.start_s is None and options.end_s is None:
        return line
    time_s = line.time_s
    inside = np.flatnonzero(_is_inside(time_s, options))
    if len(inside) < 2:
        known_s = time_s[np.isfinite(time_s)]
        span = f", which runs from {known_s.min():g} to {known_s.max():g} s" if len(known_s) else ""
        raise InputError(f"The time range holds fewer than two rows of the log{span}.")
    # Loggers pad the end with a constant stamp. Other rows that come back into the range are kept, and refused.
    late = np.cumsum(np.isfinite(time_s) & (time_s > (math.inf if options.end_s is None else options.end_s)))
    first_pass = late[inside] == late[inside[0]]
    if len(np.unique(time_s[inside[~first_pass]])) <= 1:
        inside = inside[first_pass]
    start, stop = 0 if options.start_s is None else int(inside[0]), int(inside[-1]) + 1
    return Timeline(line.column, slice(line.rows.start + start, line.rows.start + stop), time_s[start:stop])
