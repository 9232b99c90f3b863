"""Excel workbooks."""

import re
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from python_calamine import CalamineWorkbook

from icl_core.errors import InputError
from icl_core.files.options import DecimalMark, Question, Unsettled
from icl_core.files.read.columns import Log
from icl_core.files.read.parsers.cells import log_from_cells
from icl_core.files.read.parsers.layout import HEAD_ROWS, find_layout
from icl_core.files.reading import check_size, open_archive
from icl_core.signals import Array

SPARE_CELLS = 3_000_000  # empty ones, within a sheet's rectangle
_SHEET = re.compile(r"sheets/[^/]+$")
_ROW = re.compile(rb' r="[A-Z]*(\d+)"')
_WIDE_CELL = re.compile(rb' r="([A-Z]{2,3})\d+"[^>/]*>')  # with content, and beyond column Z


def read_workbook(name: str, path: Path, sheet: str | None, decimal: DecimalMark | None) -> Log:
    _check_extents(path)
    with CalamineWorkbook.from_path(path) as book:
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(f"There is no sheet {sheet!r}. The sheets are {', '.join(map(repr, book.sheet_names))}.")
        titles = tuple(book.sheet_names)
        pages = {
            title: book.get_sheet_by_name(title, load_merged_cells=False) for title in titles if sheet in (None, title)
        }
    heads = {title: page.to_python(skip_empty_area=False, nrows=HEAD_ROWS) for title, page in pages.items()}
    layouts = {title: find_layout([list(map(str, row)) for row in head]) for title, head in heads.items()}
    tables = {title: layout for title, layout in layouts.items() if layout and layout.first_row < len(heads[title]) - 1}
    if not tables:
        raise InputError("It is empty, or no sheet has rows of numbers.")
    if len(tables) > 1:
        doubt = f"Several sheets hold numbers: {', '.join(map(repr, tables))}"
        raise Unsettled(name, [Question("sheet", doubt, tuple(tables))])
    ((title, layout),) = tables.items()
    rows = pages[title].to_python(skip_empty_area=False)[layout.first_row :]
    # Cells to the right of a sheet's table are remarks, never the overflow of a row.
    columns = [[row[index] for row in rows] for index in range(len(layout.names) or layout.width)]
    texts, numbers = zip(*map(_texts_and_numbers, columns), strict=True)
    blanks = [pl.repeat("", len(rows), eager=True)] * (layout.width + 1 - len(texts))
    cells = pl.DataFrame({str(index): text for index, text in enumerate([*texts, *blanks])})
    lines = np.arange(len(rows)) + layout.first_row + 1
    return replace(log_from_cells(name, cells, layout, lines, decimal, stored=numbers), sheets=titles)


def _texts_and_numbers(column: list[Any]) -> tuple[pl.Series, Array]:
    """Only numbers that are stored as text have a decimal mark, so true ones bypass the parsing."""
    if set(map(type, column)) == {float}:
        return pl.repeat("0", len(column), eager=True), np.array(column)
    texts = pl.Series(["0" if type(cell) is float else str(cell) for cell in column])
    return texts, np.array([cell if type(cell) is float else np.nan for cell in column])


def _check_extents(path: Path) -> None:
    """The parser allocates a sheet's whole rectangle, which one stray cell can make enormous.

    The extent that a sheet states is no guide: it may be missing, and it counts cells that have only a format.
    """
    with open_archive(path) as archive:
        for member in filter(_SHEET.search, archive.namelist()):
            xml = archive.read(member)
            end = max(xml.rfind(b"</c>"), xml.rfind(b":c>"), 0)
            last = _ROW.match(xml, max(xml.rfind(b' r="', 0, end), 0))
            widest = max(set(_WIDE_CELL.findall(xml)), key=lambda letters: (len(letters), letters), default=b"")
            rows = int(last[1]) if last else 0
            columns = reduce(lambda count, letter: count * 26 + letter - ord("A") + 1, widest or b"Z", 0)
            check_size(rows=rows, columns=columns)
            if rows * columns > SPARE_CELLS + len(xml):  # a cell with a value takes over a dozen bytes
                reach = f"row {rows:,}" + f" and column {widest.decode()}" * bool(widest)
                raise InputError(f"A sheet is nearly empty, yet reaches {reach}. Delete the stray cells out there.")
