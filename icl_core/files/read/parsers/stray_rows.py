"""The lines among a table's numbers that are no rows of it: comments, messages, headers again, and a cut end."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from icl_core.files.read.columns import LISTED, Omissions
from icl_core.files.read.headings import role_of, unit_alone
from icl_core.files.read.parsers.layout import COMMENT, FORMULA_ERROR, HEAD_ROWS, MAX_LABEL, NUMBER, Layout

WITNESSES = 10  # rows beside an end, which must agree on what a whole row looks like
FORMAT_WITNESSES = 200
_SHAPE = str.maketrans("123456789+", "000000000-")
_WORD = r"^[^-+−–.,\d]"
_NUMBER = f"(?i)^(?:{NUMBER})$"
_NAN = "^(?i:nan)$"

Mask = NDArray[np.bool_]


class Sorted(NamedTuple):
    kept: Mask
    omissions: Omissions
    notices: tuple[str, ...]


def sort_rows(cells: pl.DataFrame, layout: Layout, lines: NDArray[np.int64], ends_mid_line: bool) -> Sorted:
    """`cells` is stripped text, with null for an empty cell. `lines` has each row's line in the file."""
    first = pl.first().fill_null("")
    comment = first.str.contains(COMMENT) & ~first.str.contains(FORMULA_ERROR)
    kept = _mask(cells, pl.any_horizontal(pl.all().is_not_null()) & ~comment)
    # Few rows start with a word, so only they pay for a closer look.
    leading = pl.coalesce(pl.nth(range(min(layout.numeric) + 1)))
    suspects = np.flatnonzero(kept & _mask(cells, leading.str.contains(_WORD)))
    void, header, message = (suspects[found] for found in _classified(cells[suspects], layout))
    for rows in (void, header, message):
        kept[rows] = False
    data = np.flatnonzero(kept)
    cut = _cut_ends(cells, data, layout, ends_mid_line)
    kept[cut] = False
    header, message = (rows[rows < data.max(initial=0)] for rows in (header, message))  # a footer needs no notice
    found = {
        "row(s) of nothing but NaN": void,
        "repeated header(s)": header,
        "line(s) of text among the numbers": message,
        "line(s) cut short": cut,
    }
    notices = [
        f"Left out {len(rows):,} {what}, at {_listed(lines[rows])}." for what, rows in found.items() if len(rows)
    ]
    between = np.union1d(header, message[message > data.min(initial=len(kept))])
    omissions = Omissions(lines[void], lines[between], np.searchsorted(data[kept[data]], header))
    return Sorted(kept, omissions, tuple(notices))


def _mask(cells: pl.DataFrame, condition: pl.Expr) -> Mask:
    return np.array(cells.select(condition.fill_null(False)).to_series().to_numpy(), dtype=bool)


def _classified(cells: pl.DataFrame, layout: Layout) -> tuple[Mask, Mask, Mask]:
    """Which rows are a failed read, the header again, and other text. Text in place of one value is a fault."""
    numeric = pl.nth(sorted(layout.numeric))
    only_nan = pl.all_horizontal(pl.all().str.contains(_NAN).fill_null(True))
    void = _mask(cells, only_nan & (pl.sum_horizontal(pl.all().is_not_null()) > 1))
    numbers = pl.sum_horizontal(numeric.str.contains(_NUMBER).fill_null(False))
    starts_with_word = ~pl.coalesce(numeric).str.contains(f"{_NUMBER}|{FORMULA_ERROR}").fill_null(False)
    text = _mask(cells, (2 * numbers < len(layout.numeric)) & starts_with_word)
    named = [pl.nth(index) == name for index, name in enumerate(layout.names) if name and index in layout.numeric]
    header = text & _mask(cells, pl.all_horizontal(named)) if named else np.zeros_like(text)
    # The header of another table stays, to be refused: the rows below it are not what the columns say.
    whole = np.flatnonzero(text & ~header & _mask(cells, pl.all_horizontal(numeric.is_not_null())))[:HEAD_ROWS]
    text[whole] = [not _names_signals(row, layout) for row in cells[whole].iter_rows()]
    preamble = _mask(cells, pl.first().is_in(list(layout.preamble))) if layout.preamble else np.zeros_like(text)
    return void, header, (text | preamble) & ~header & ~void


def _names_signals(row: Sequence[str | None], layout: Layout) -> bool:
    """Whether this reads like a row of a header, and is none of this table's."""
    cells = {index: cell[:MAX_LABEL] for index, cell in enumerate(row) if cell}
    is_known = any(list(above) == [cells.get(index, "") for index in range(len(above))] for above in layout.subtitles)
    headings = sum(bool(role_of(cell) or unit_alone(cell)) for cell in cells.values())
    return bool(layout.names) and headings > 1 and not is_known and cells.get(0) not in layout.preamble


def _cut_ends(cells: pl.DataFrame, data: NDArray[np.intp], layout: Layout, ends_mid_line: bool) -> NDArray[np.intp]:
    """A recording can stop anywhere in a line, and one without a header can also start there."""
    if len(data) <= WITNESSES:
        return data[:0]
    column, cut = cells.to_series(max(layout.numeric)), []
    first, *following = column[data[: WITNESSES + 1]]
    if first is None and all(following) and not layout.names:
        cut.append(data[0])
    *before, last = column[data[-FORMAT_WITNESSES:]]
    if all(before[-WITNESSES:]) and (last is None or (ends_mid_line and _lost_digits(last, [*filter(None, before)]))):
        cut.append(data[-1])
    return np.array(cut, dtype=np.intp)


def _lost_digits(last: str, before: list[str]) -> bool:
    """Whether a number stops short of its column's fixed format. Trailing zeros show that there is one."""
    ending, *endings = (re.sub(r"^[-+]?\d*", "", cell).translate(_SHAPE) for cell in (last, *before))
    is_fixed = len(set(endings)) == 1 and any(re.search(r"[.,]\d+0(?!\d)", cell) for cell in before)
    return last in "+-" or (is_fixed and ending != endings[0] and endings[0].startswith(ending))


def _listed(lines: NDArray[np.int64]) -> str:
    return f"line {', '.join(map(str, lines[:LISTED]))}" + " and later" * (len(lines) > LISTED)
