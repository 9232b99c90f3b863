"""Delimited text."""

import csv
import io
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import charset_normalizer
import numpy as np
import polars as pl

from icl_core.errors import InputError
from icl_core.files.options import DecimalMark
from icl_core.files.read.columns import Log
from icl_core.files.read.parsers.cells import log_from_cells
from icl_core.files.read.parsers.labelled import find_labels, has_monitor_clock, read_labelled, without_monitor_clock
from icl_core.files.read.parsers.layout import HEAD_ROWS, Layout, find_layout
from icl_core.files.reading import MAX_COLUMNS, check_size
from icl_core.signals.profile import MAX_ROWS

ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
DELIMITERS = ("\t", ";", ",", "|", " ")
HEAD_CHARACTERS = 4_000_000
_ALIGNMENT = re.compile(r"(?<=[^\s#%])[ \t]+(?=[^\s\[(])")  # between columns, but not within "Time [s]"


class _Dialect(NamedTuple):
    delimiter: str
    layout: Layout
    lines_before: int  # the numbers; a quoted heading may span lines


def read_text(name: str, path: Path, decimal: DecimalMark | None) -> Log:
    text, notices = _decoded(path), []
    if has_monitor_clock(_head(text)):
        text = without_monitor_clock(text)
        notices.append("Left out the serial monitor's clock before each line.")
    if labels := find_labels(_head(text)):
        log = read_labelled(name, text, labels, decimal)
    else:
        cells, dialect = _cells(text)
        ends_mid_line = not text.endswith("\n")
        del text
        lines, is_plain = np.arange(cells.height) + dialect.lines_before + 1, dialect.delimiter in ", "
        log = log_from_cells(
            name, cells, dialect.layout, lines, decimal, dots_are_plain=is_plain, ends_mid_line=ends_mid_line
        )
    return replace(log, notices=(*notices, *log.notices))


def _head(text: str) -> list[str]:
    return [f"{line}\n" for line in text[:HEAD_CHARACTERS].split("\n", HEAD_ROWS)[:HEAD_ROWS]]


def _cells(text: str) -> tuple[pl.DataFrame, _Dialect]:
    dialect = _dialect("".join(_head(text)))
    check_size(rows=min(text.count("\n") - dialect.lines_before, MAX_ROWS), columns=dialect.layout.width)
    source = (_ALIGNMENT.sub("\t", text) if dialect.delimiter == " " else text).encode()
    cells = pl.read_csv(
        source,
        has_header=False,
        separator=dialect.delimiter.replace(" ", "\t"),
        skip_lines=dialect.lines_before,
        schema={f"column_{index}": pl.String for index in range(dialect.layout.width + 1)},
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
    )
    return cells, dialect


def _decoded(path: Path) -> str:
    data = path.read_bytes()
    if (lines := data.count(b"\n")) > MAX_ROWS + HEAD_ROWS:
        check_size(rows=lines - 1)
    # A table of numbers looks like noise to the library's test for prose, so that test is switched off.
    # Nor can prose vouch for an encoding, but valid UTF-8 is never an accident, unless its NULs show it to be UTF-16.
    matches = charset_normalizer.from_bytes(data, cp_isolation=ENCODINGS, threshold=float("inf"))
    decoded = max(matches, key=lambda match: "utf_8" in match.could_be_from_charset and 0 not in data, default=None)
    if decoded is None:
        raise InputError("It is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV (UTF-8).")
    return str(decoded).replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def _dialect(head: str) -> _Dialect:
    """The delimiter that leaves the most numbers whole. Decimal commas mislead anything that only counts."""
    tried = [_split(head, delimiter) for delimiter in DELIMITERS if delimiter in head or delimiter == "\t"]
    if not any(tried):
        raise InputError(f"It is empty, or has no rows of numbers within its first {HEAD_ROWS} lines.")
    return max(filter(None, tried), key=lambda d: (d.layout.numeric_share, d.layout.names_fit, len(d.layout.numeric)))


def _split(head: str, delimiter: str) -> _Dialect | None:
    aligned = delimiter == " "
    lines = io.StringIO(_ALIGNMENT.sub("\t", head) if aligned else head)
    reader = csv.reader(lines, delimiter="\t" if aligned else delimiter, skipinitialspace=True)
    rows, ends = [], [0]
    for row in reader:
        rows.append(row[: MAX_COLUMNS + 1])
        ends.append(reader.line_num)
    if (layout := find_layout(rows)) is None:
        return None
    if aligned and not layout.names_fit:  # names with spaces in them would slip onto the wrong columns
        layout = replace(layout, names=(), subtitles=())
    return _Dialect(delimiter, layout, ends[layout.first_row])
