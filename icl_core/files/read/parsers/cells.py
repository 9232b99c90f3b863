"""Cells of text to columns of numbers, for delimited files and worksheets alike."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from icl_core.errors import InputError
from icl_core.files.about import HEADING, About
from icl_core.files.options import DecimalMark, Question, Unsettled
from icl_core.files.read.columns import Column, Log
from icl_core.files.read.parsers.layout import CLOCK, HEAD_ROWS, PADDING, Layout
from icl_core.files.read.parsers.named_rows import spread
from icl_core.files.read.parsers.stray_rows import sort_rows
from icl_core.files.reading import check_size
from icl_core.signals import Array

MARK_SAMPLE = 20_000  # cells of each column that are searched for the decimal mark
_ABSENT = "^(?i:n/?a|null|none)$"  # what data libraries write for an empty cell
_OTHER: dict[DecimalMark, DecimalMark] = {".": ",", ",": "."}


def log_from_cells(
    name: str,
    cells: pl.DataFrame,
    layout: Layout,
    lines: NDArray[np.intp],
    decimal: DecimalMark | None,
    *,
    dots_are_plain: bool = True,
    ends_mid_line: bool = False,
    stored: Sequence[Array] = (),
) -> Log:
    """`cells` has a row for each of `lines`, and a spare column that shows rows with too many cells.

    `stored` gives, for each column, the numbers that need no parsing, and NaN elsewhere.
    """
    cells = cells.select(pl.all().str.strip_chars(PADDING).replace("", None))
    kept, omissions, notices = sort_rows(cells, layout, lines, ends_mid_line)
    if not kept.all():
        lines, cells, stored = lines[kept], cells.filter(kept), [numbers[kept] for numbers in stored]
    if cells.is_empty():
        raise InputError("It is empty, or has no rows of numbers.")
    check_size(rows=cells.height)
    *texts, spare = cells.get_columns()
    mark = decimal or _decimal_mark(name, [texts[index] for index in sorted(layout.numeric)], dots_are_plain)

    surplus = [spare, *texts[len(layout.names) :]] if layout.names else [spare]
    if overlong := [row for text in surplus for row in _numbers(text, mark).is_not_null().arg_true().head(1)]:
        raise InputError(
            f"Line {lines[min(overlong)]} has more values than there are columns. "
            "With decimal commas, separate the columns with semicolons or tabs."
        )

    about, columns, origins = None, [], dict[bool, str]()
    for index, text in enumerate(texts):
        if index < len(layout.names) and layout.names[index].lower().startswith(HEADING):
            about = About.from_heading(layout.names[index])
            continue
        labels, unit = layout.heading(index)
        if stamp := re.fullmatch(CLOCK, next(iter(text.head(HEAD_ROWS).drop_nulls()), "")):
            values, unit = _clock_seconds(text, origins.setdefault(bool(stamp[1]), stamp[0])), "s"
        else:
            values = _numbers(text, mark)
        if index < len(stored):
            values = pl.Series(stored[index], nan_to_null=True).fill_null(values)
        if labels or values.null_count() < len(values):
            columns.append(_column(index + 1, labels, unit, values, text))
    columns = spread(columns, texts, layout)
    return Log(name, tuple(columns), lambda row: f"line {lines[int(row)]}", about, omissions=omissions, notices=notices)


def _column(number: int, labels: tuple[str, ...], unit: str | None, values: pl.Series, text: pl.Series) -> Column:
    rows = (values.is_null() & text.is_not_null()).arg_true()
    rows = rows.filter(~text.gather(rows).str.contains(_ABSENT))
    numbers = values.to_numpy(writable=bool(len(rows)))
    if len(rows):
        numbers[rows.to_numpy()] = np.inf
    return Column(number, labels, unit, numbers, partial(_written, text.gather(rows), rows))


def _written(texts: pl.Series, rows: pl.Series, row: int) -> str | None:
    found: str | None = next(iter(texts.filter(rows == int(row))), None)
    return found


def _grouped(mark: DecimalMark) -> str:
    """The pattern of a number with this decimal mark and with separators between its thousands."""
    return rf"^[-+]?[1-9]\d{{0,2}}(?:[{_OTHER[mark]}'\u2019 \u00a0\u202f]\d{{3}})+(?:[{mark}]\d*)?$"


def _decimal_mark(name: str, texts: list[pl.Series], dots_are_plain: bool) -> DecimalMark:
    marked = pl.concat(text.filter(text.str.contains("[.,]")).head(MARK_SAMPLE).alias("") for text in texts)
    marked = marked.str.replace("^[−–]", "-")
    last = {mark: marked.filter(marked.str.contains(rf"^[-+\d][^:]*[{mark}]\d+(?:[eE][-+]?\d+)?$")) for mark in _OTHER}
    proof = {mark: cells.filter(~cells.str.contains(_grouped(_OTHER[mark]))) for mark, cells in last.items()}
    proven = [mark for mark in _OTHER if len(proof[mark])]
    if len(proven) == 1:
        return proven[0]
    if proven:
        doubt = f"Numbers are written both like {proof['.'][0]} and like {proof[','][0]}"
    elif unclear := [*last[","].head(1), *last["."].head(0 if dots_are_plain else 1)]:
        doubt = f"{unclear[0]} may have a decimal mark or a thousands separator"
    else:
        return "."
    raise Unsettled(name, [Question("decimal", doubt, tuple(_OTHER))])


def _numbers(text: pl.Series, mark: DecimalMark) -> pl.Series:
    swapped = text if mark == "." else text.str.replace_many([",", "."], [".", ","])
    values = swapped.cast(pl.Float64, strict=False)
    typeset = (values.is_null() & text.is_not_null()).arg_true()
    if len(typeset):
        odd = swapped.gather(typeset).str.replace_all("[−–]", "-")
        plain = odd.str.replace_all(r"[^-+.\d]", "").zip_with(odd.str.contains(_grouped(".")), odd)
        values = values.scatter(typeset, plain.cast(pl.Float64, strict=False))
    return values


def _clock_seconds(text: pl.Series, origin: str) -> pl.Series:
    """Seconds since the origin, from stamps such as 14:03:07.125 or 2027-01-02T14:03:07.125."""
    date, *clock = pl.Series([origin]).append(text).str.extract_groups(f"^{CLOCK}$").struct.unnest().get_columns()
    days = date.str.to_date("%Y-%m-%d", strict=False).cast(pl.Float64).fill_null(0.0)
    hours, minutes, seconds = (part.str.replace(",", ".").cast(pl.Float64, strict=False) for part in clock)
    whole_minutes = ((days - days[0]) * 24 + hours - hours[0]) * 60 + minutes - minutes[0]
    elapsed_s: pl.Series = whole_minutes * 60 + (seconds - seconds[0])
    return elapsed_s[1:]
