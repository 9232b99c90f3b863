"""One signal on its own time base: the instants at which it was really sampled, and its values there."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from icl_core.errors import InputError
from icl_core.files.options import FILLS, Fill, Notify, Question, Unsettled
from icl_core.files.read.columns import Column, Log
from icl_core.files.read.timeline import Timeline, scaled
from icl_core.files.read.wrapping import FEWEST_VALUES
from icl_core.files.reading import check_size
from icl_core.signals import Array

LARGEST = 1e15  # in SI. No measurement is, but instruments mark a failed one with the likes of 9.9e37.
SPARSE_SHARE = 0.3  # of the rows: with fewer empty, they are lost values and not another signal's turn
JITTER_PERIODS = 1.75  # between most values of a signal that is sampled steadily
LONGEST_PERIODS = 3.5  # and where it has lost two
STALE_SHARE = 0.2  # of the rows: with fewer repeats, nothing is held
FEWEST_FRAMES = 12
CHANCE_FRAME_ROWS = 1.75
LEAP_QUANTA = 4  # a signal that only rests on one step of its resolution leaves it by the next
JUDGED_CHANGES = 20_000
_MEND = "Mend it, or choose a time range without it."


@dataclass(frozen=True, eq=False)
class Series:
    column: Column
    time_s: Array  # rising
    values: Array  # in the log's unit
    rows: range | NDArray[np.intp]  # where each is in the log
    is_held: bool = False  # a value lasts until the next, in place of a straight line to it
    fills_rows: bool = False  # the user asked for a value in each row that has none

    def part(self, kept: NDArray[np.bool_]) -> Series:
        return replace(self, time_s=self.time_s[kept], values=self.values[kept], rows=np.asarray(self.rows)[kept])

    def at(self, time_s: Array) -> Array:
        if time_s is self.time_s or np.array_equal(time_s, self.time_s):
            return self.values
        if self.is_held:
            return self.values[np.maximum(np.searchsorted(self.time_s, time_s, "right") - 1, 0)]
        return np.interp(time_s, self.time_s, self.values)

    def covers(self, time_s: Array) -> NDArray[np.bool_]:
        """Signals that take turns start and end up to one sample apart, which is close enough."""
        reach_s = 0.999 * float(np.median(np.diff(self.time_s)))
        first_s, last_s = float(self.time_s[0]), np.inf if self.is_held else float(self.time_s[-1])
        return (time_s > first_s - reach_s) & (time_s < last_s + reach_s)


def series_of(log: Log, column: Column, size: float, line: Timeline, fill: Fill | None, notify: Notify) -> Series:
    """The column's values that are there. `size` is its unit in SI. The stamps may still repeat or run backwards."""
    values, rows = column.values[line.rows], range(line.rows.start, line.rows.stop)
    series = Series(column, line.time_s, values, rows, is_held=fill == "hold")
    if all(_is_sound(each, unit) for each, unit in ((values, size), (line.time_s, 1.0))):
        return series
    has_value, has_time = ~np.isnan(values), np.abs(line.time_s) <= LARGEST
    if line.column and (faulty := has_value & ~has_time).any():
        raise InputError(f"{_fault(log, line.column, rows[faulty.argmax()])}. {_MEND}")
    if (faulty := has_value & ~(np.abs(scaled(values, size)) <= LARGEST)).any() or has_value.sum() < 2:
        fault = _fault(log, column, rows[faulty.argmax() if faulty.any() else has_value.argmin()])
        raise InputError(f"{fault}. {_MEND}")
    series, empty = series.part(has_value), has_time & ~has_value
    if not empty.any():
        return series
    if fill != "hold" and empty.sum() >= SPARSE_SHARE * has_time.sum() and _is_sampled(series):
        notify(f"{column.name!r} is in {len(series.values):,} of {has_time.sum():,} rows, and was read at their times.")
        return series
    if fill is None:
        doubt = (
            f"{_fault(log, column, rows[empty.argmax()])}{f' and {empty.sum() - 1:,} more' * bool(empty.sum() > 1)}. "
            "Hold the last value if it is written only on change, or interpolate if samples are missing"
        )
        raise Unsettled(log.name, [Question("fill", doubt, FILLS)])
    notify(f"{empty.sum():,} empty cell(s) of {column.name!r} were {'held' if fill == 'hold' else 'interpolated'}.")
    return replace(series, fills_rows=True)


def _is_sound(values: Array, size: float) -> bool:
    return not len(values) or bool(-LARGEST / abs(size) <= values.min() and values.max() <= LARGEST / abs(size))


def _is_sampled(series: Series) -> bool:
    """A value that is written only on change never repeats, and comes at no steady rate."""
    spacing_s = np.diff(series.time_s)
    usual_s = np.median(spacing_s)
    is_steady = np.quantile(spacing_s, 0.9) < JITTER_PERIODS * usual_s and spacing_s.max() < LONGEST_PERIODS * usual_s
    return len(series.values) >= FEWEST_VALUES and bool(is_steady or (np.diff(series.values) == 0).any())


def _fault(log: Log, column: Column, row: int) -> str:
    text = column.text_at(row) if column.text_at else None
    found = f"is {text[:40]!r}, not a finite number," if text else "is empty, NaN or infinite"
    if np.isfinite(column.values[row]):
        found = f"is {column.values[row]:g}, which no instrument measured,"
    return f"{column.name!r} {found} at {log.place(row)}"


def in_order(log: Log, series: Series, advice: str, notify: Notify) -> Series:
    """Without rows that were written twice. `advice` is for time that stands still otherwise."""
    time_s = series.time_s
    if (rising := time_s[1:] > time_s[:-1]).all():
        return series
    copies = (time_s[1:] == time_s[:-1]) & (series.values[1:] == series.values[:-1])
    if (sound := rising | copies).all() and len(time_s) >= FEWEST_VALUES:
        notify(f"Left out {copies.sum():,} row(s) that repeat the one before, time and all.")
        return series.part(np.append(True, rising))
    row = int((rising if sound.all() else sound).argmin()) + 1
    place, before_s, after_s = log.place(series.rows[row]), time_s[row - 1], time_s[row]
    if after_s < before_s:
        raise InputError(
            f"Time runs backwards at {place}, from {before_s:g} to {after_s:g} s. Choose a time range before it."
        )
    raise InputError(f"Time stands still at {place} ({after_s:g} s). {advice}")


def frame_rows(values: Array, is_position: bool = False) -> float | None:
    """For how many rows each value is held, if the log is written faster than this signal is updated."""
    is_change = values[1:] != values[:-1]
    if len(values) < FEWEST_VALUES or not FEWEST_FRAMES <= is_change.sum() <= (1 - STALE_SHARE) * len(is_change):
        return None
    changes = np.flatnonzero(is_change)[:JUDGED_CHANGES]
    steps, waits = np.abs(values[changes + 1] - values[changes]), np.diff(changes)
    # The smallest steps show the resolution. A position may have no small ones, but then two of them differ by little.
    apart = np.diff(np.unique(np.append(steps, 0.0)))
    finest = apart[apart > 1e-9 * np.abs(values[changes]).max()].min(initial=np.inf)
    leaps = steps >= LEAP_QUANTA * (finest if is_position else np.quantile(steps, 0.1))
    waits = waits[leaps[1:] & leaps[:-1]]
    if len(waits) < FEWEST_FRAMES:
        return None
    usual = np.median(waits)
    is_usual = np.abs(waits - usual) <= max(1, usual / 4)
    frame = float(waits[is_usual].mean()) if is_usual.mean() >= 0.9 else 0.0
    # Each repeat of a position is a standstill in the velocity, but a noisy reading often repeats by chance.
    return frame if frame > (1 + STALE_SHARE if is_position else CHANCE_FRAME_ROWS) else None


def fresh_only(series: Series, frame: float) -> Series:
    """The first row of each frame. In a rest nothing shows the frames, so they are spread evenly over it."""
    changes = np.flatnonzero(np.diff(series.values, prepend=np.nan, append=np.nan))
    frames = np.append(0, np.cumsum(np.maximum(np.round(np.diff(changes) / frame), 1)))
    kept = np.zeros(len(series.values), dtype=bool)
    kept[np.interp(np.arange(frames[-1]), frames, changes).astype(np.intp)] = True
    return series.part(kept)


def every_row(series: Series, line: Timeline) -> Series:
    """With a value at each of the log's stamps and, if it is held, through the pauses between them too."""
    time_s = series.time_s
    if series.fills_rows:
        time_s = np.unique(line.time_s[np.abs(line.time_s) <= LARGEST])
        time_s = time_s[(time_s >= series.time_s[0]) & (series.is_held | (time_s <= series.time_s[-1]))]
    if series.is_held and len(time_s) >= FEWEST_VALUES:
        spacing_s = np.diff(time_s)
        steps = np.append(0, np.cumsum(np.maximum(np.round(spacing_s / np.median(spacing_s)), 1)))
        check_size(rows=int(min(steps[-1], LARGEST)))
        time_s = np.interp(np.arange(steps[-1] + 1), steps, time_s)
    rows = np.asarray(series.rows)[np.searchsorted(series.time_s, time_s, "right") - 1]
    return replace(series, time_s=time_s, values=series.at(time_s), rows=rows)
