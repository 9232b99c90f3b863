"""Cells of text to columns of numbers, for delimited files and worksheets alike."""

import re
from collections.abc import Sequence
from functools import partial

import polars as pl

from icl_core.errors import InputError
from icl_core.files.about import HEADING, About
from icl_core.files.options import DecimalMark, Question, Unsettled
from icl_core.files.read.columns import Column, Log
from icl_core.files.read.layout import CLOCK, COMMENT, FORMULA_ERROR, PADDING, Layout
from icl_core.files.reading import check_size
from icl_core.signals import Array

MARK_SAMPLE = 20_000  # cells of each column that are searched for the decimal mark
_NAN = "^(?i:nan)$"
_OTHER: dict[DecimalMark, DecimalMark] = {".": ",", ",": "."}


def log_from_cells(
    name: str,
    cells: pl.DataFrame,
    layout: Layout,
    first_line: int,
    decimal: DecimalMark | None,
    dots_are_plain: bool,
    stored: Sequence[Array] = (),
) -> Log:
    """`cells` has one row a line from `first_line` on, and a spare column that shows rows with too many cells.

    `stored` gives, for each column, the numbers that need no parsing, and NaN elsewhere.
    """
    cells = cells.select(pl.all().str.strip_chars(PADDING).replace("", None))
    kept = _data_rows(cells)
    void = kept & _void_rows(cells)
    lines, cells = (kept & ~void).arg_true() + first_line, cells.filter(kept & ~void)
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

    about, columns = None, []
    for index, text in enumerate(texts):
        if index < len(layout.names) and layout.names[index].lower().startswith(HEADING):
            about = About.from_heading(layout.names[index])
            continue
        labels, unit = layout.heading(index)
        if re.fullmatch(CLOCK, text[0] or ""):
            values, unit = _clock_seconds(text), "s"
        else:
            values = _numbers(text, mark)
        if index < len(stored):
            values = pl.Series(stored[index], nan_to_null=True).filter(kept & ~void).fill_null(values)
        if labels or values.null_count() < len(values):
            written = partial(_written, text.filter(values.is_null()), values.is_null().arg_true())
            columns.append(Column(index + 1, labels, unit, values.to_numpy(), written))
    return Log(
        name,
        tuple(columns),
        lambda row: f"line {lines[int(row)]}",
        about,
        void_lines=tuple(void.arg_true() + first_line),
    )


def _void_rows(cells: pl.DataFrame) -> pl.Series:
    """Rows of nothing but NaN, which a logger writes for a failed read. They have no time, so no place in a signal."""
    only_nan = pl.all_horizontal(pl.all().str.contains(_NAN).fill_null(True))
    return cells.select(only_nan & (pl.sum_horizontal(pl.all().is_not_null()) > 1)).to_series()


def _data_rows(cells: pl.DataFrame) -> pl.Series:
    """All but empty rows, comments and lines of plain text after the last number."""
    first = pl.first().fill_null("")
    filled = pl.sum_horizontal(pl.all().is_not_null())
    comment = first.str.contains(COMMENT) & ~first.str.contains(FORMULA_ERROR)
    prose = (filled == 1) & first.str.contains(r"^[^-+.,\d]") & ~first.str.contains(f"{_NAN}|{FORMULA_ERROR}")
    kept = (filled > 0) & ~comment
    return cells.select(kept & ((kept & ~prose).cum_sum(reverse=True) > 0)).to_series()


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


def _clock_seconds(text: pl.Series) -> pl.Series:
    """Seconds since the first row, from stamps such as 14:03:07.125 or 2027-01-02T14:03:07.125."""
    date, *clock = text.str.extract_groups(f"^{CLOCK}$").struct.unnest().get_columns()
    days = date.str.to_date("%Y-%m-%d", strict=False).cast(pl.Float64).fill_null(0.0)
    hours, minutes, seconds = (part.str.replace(",", ".").cast(pl.Float64, strict=False) for part in clock)
    whole_minutes = ((days - days[0]) * 24 + hours - hours[0]) * 60 + minutes - minutes[0]
    elapsed_s: pl.Series = whole_minutes * 60 + (seconds - seconds[0])
    return elapsed_s
