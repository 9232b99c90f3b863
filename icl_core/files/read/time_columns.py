"""Which time column belongs to which signal, in a log that has several."""

from collections.abc import Iterable

import numpy as np

from icl_core.files.read.columns import Column, Log
from icl_core.files.read.headings import role_of, words_of

SAMPLE_ROWS = 10_000
RISING_SHARE = 0.9  # of its steps: a column of time may wrap or restart, but a duration goes up and down
SPAN_SLACK = 0.1


def own_times(log: Log, chosen: Column | None = None) -> dict[Column, Column]:
    """Each signal's time column. Empty if one serves them all, however many others stand beside it."""
    clocks = [
        column
        for column in log.columns
        if "time" in map(role_of, column.labels) or (chosen and column.labels and column.labels == chosen.labels)
    ]
    if len(clocks) < 2 or len(clocks := [*filter(_is_rising, clocks)]) < 2:
        return {}
    signals = [column for column in log.columns if column not in clocks and _count(column)]
    time_leads = bool(signals) and (clocks[0].number < signals[0].number or clocks[-1].number < signals[-1].number)
    sizes = {column: (len(column.values), _count(column)) for column in (*clocks, *signals)}
    owners = {}
    for signal in signals:
        near = _best(clocks, (len(clock.values) == len(signal.values) for clock in clocks))
        near = _best(near, (_shared_words(clock, signal) for clock in near))
        near = _best(near, (sizes[clock] == sizes[signal] for clock in near))
        near = _best(near, ((clock.number < signal.number) == time_leads for clock in near))
        owners[signal] = min(near, key=lambda clock: abs(clock.number - signal.number))
    return owners if len(set(owners.values())) > 1 else {}


def unnamed_time(log: Log, chosen: Column, signals: Iterable[Column]) -> Column | None:
    """A column that stands before one of the signals as the time does before the other, and covers about that time."""
    before = {column for signal in signals for column in log.columns if column.number == signal.number - 1}
    if chosen not in before or len(others := before - {chosen, *signals}) != 1:
        return None
    (other,) = others
    if "position" in map(role_of, other.labels) or not (_is_rising(other) and _is_rising(chosen)):
        return None
    ends, other_ends = (np.array([np.nanmin(each.values), np.nanmax(each.values)]) for each in (chosen, other))
    if not np.isfinite([ends, other_ends]).all() or np.array_equal(chosen.values, other.values):
        return None
    overlap = min(ends[1], other_ends[1]) - max(ends[0], other_ends[0])
    starts_alike = abs(ends[0] - other_ends[0]) <= SPAN_SLACK * np.ptp(ends)
    return other if starts_alike and overlap > SPAN_SLACK * max(np.ptp(ends), np.ptp(other_ends)) else None


def differ_in_rate(one: Column, other: Column) -> bool:
    spans = [np.ptp(column.values[np.isfinite(column.values)]) for column in (one, other)]
    return _count(one) != _count(other) or bool(one.unit == other.unit and np.ptp(spans) > SPAN_SLACK * max(spans))


def _best(clocks: list[Column], scores: Iterable[int]) -> list[Column]:
    scored = list(scores)
    return [clock for clock, score in zip(clocks, scored, strict=True) if score == max(scored)]


def _shared_words(clock: Column, signal: Column) -> int:
    return len(words_of(clock.name) & words_of(signal.name))


def _count(column: Column) -> int:
    return int(np.isfinite(column.values).sum())


def _is_rising(column: Column) -> bool:
    head = column.values[:SAMPLE_ROWS]
    steps = np.diff(head[np.isfinite(head)])
    return bool((steps > 0).any() and (steps > 0).sum() >= RISING_SHARE * np.count_nonzero(steps))
