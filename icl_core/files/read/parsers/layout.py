"""Where the header and the numbers are among the first rows of a table that a person or a logger laid out."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from icl_core.files.read.headings import agreed_unit, multiplier_in, split_unit, unit_alone

HEAD_ROWS = 600  # the numbers must start within these
MAX_LABEL = 200
FEWEST_TURNS = 10
COMMENT = r"^\s*(?:#|%|//)"
FORMULA_ERROR = r"^#(?:[A-Z/0]+[!?]|N/A|NV)$"  # a spreadsheet's failed cell, which starts like a comment
PADDING = " \t\u00a0\u202f\u200b\ufeff;'"  # some loggers end each row with a semicolon
CLOCK = r"(?:(\d{4}-\d\d-\d\d)[T ])?(\d{1,3}):(\d\d):(\d\d(?:[.,]\d+)?)(?:Z|[-+]\d\d:?\d\d)?"

NUMBER = rf"[-+−–]?(?:(?:\d+(?:[,.'\u2019 \u00a0\u202f]\d{{3}})*(?:[.,]\d*)?|[.,]\d+)(?:e[-+−]?\d+)?|nan|inf)|{CLOCK}"

_NUMERIC = re.compile(NUMBER, re.I)

Row = Sequence[str]


@dataclass(frozen=True)
class Layout:
    first_row: int  # of the numbers
    names: Row  # empty without a header
    subtitles: Sequence[Row]  # the rows between the names and the numbers
    numeric: frozenset[int]  # the columns that hold numbers
    numeric_share: float  # of the filled cells from `first_row` on
    preamble: frozenset[str] = frozenset()  # the first cells of the rows above the header, which a second run repeats

    @property
    def width(self) -> int:
        return max(len(self.names), max(self.numeric) + 1)

    @property
    def names_fit(self) -> bool:
        return len(self.names) == max(self.numeric) + 1

    def heading(self, index: int) -> tuple[tuple[str, ...], str | None]:
        """A column's labels and unit."""
        name, *below = (row[index][:MAX_LABEL] if index < len(row) else "" for row in (self.names, *self.subtitles))
        labels = [f"channel {name}" if name.isdecimal() else name]
        words = [cell for cell in below if not _NUMERIC.fullmatch(cell)]
        labels += [cell for cell in words if (len(below) == 1 and not unit_alone(cell)) or multiplier_in(cell)]
        stated = [*map(unit_alone, below), *(split_unit(label)[1] for label in labels)]
        return tuple(filter(None, labels)), agreed_unit([unit for unit in stated if unit])


def find_layout(head: Sequence[Row]) -> Layout | None:
    """The layout, or None where there are no numbers."""
    comments = [bool(row and re.match(COMMENT, row[0]) and not re.match(FORMULA_ERROR, row[0])) for row in head]
    rows = [_tidy(row, comment) for row, comment in zip(head, comments, strict=True)]
    numbers = [frozenset() if comment else _numeric_cells(row) for row, comment in zip(rows, comments, strict=True)]
    patterns = Counter(filter(None, numbers))
    if not patterns:
        return None
    numeric = max(patterns, key=lambda pattern: patterns[pattern] * len(pattern))
    # Where the rows start with empty cells, numbers behind a label are a preamble's.
    whole = [index for index, found in enumerate(numbers) if found >= numeric]
    unlabelled = [index for index in whole if not any(rows[index][: min(numeric)])]
    first = (unlabelled if 2 * len(unlabelled) > len(whole) else whole)[0]
    # A signal that takes turns with others fills another cell of the row.
    sparse = [found for found, count in patterns.items() if count >= FEWEST_TURNS and not found <= numeric]
    columns = numeric.union(*(found for found in sparse if found & numeric and not found > numeric))

    def naming_power(index: int) -> tuple[int, bool, int]:
        cells = {cell for column, cell in enumerate(rows[index]) if column in columns - numbers[index] and cell}
        return sum(not unit_alone(cell[:MAX_LABEL]) for cell in cells), not comments[index], index

    least = min(2, len(numeric))  # a title fills one cell
    wide = [i for i in range(first) if sum(map(bool, rows[i])) >= least and len(numbers[i]) < sum(map(bool, rows[i]))]
    named = max(wide, key=naming_power, default=-1)
    # Rows with numbers that follow the header are damaged data, which must be reported and not taken for a preamble.
    between = [i for i in range(named + 1, first) if any(rows[i])]
    early = [i for i in between if numbers[i] & columns and not _mostly_units(rows[i])]
    if early and all(numbers[i] or comments[i] for i in between if i > early[0]):
        first = early[0]
    subtitles = [rows[i] for i in between if i < first and (not comments[i] or _mostly_units(rows[i]))]
    filled = sum(sum(map(bool, rows[i])) for i in range(first, len(rows)) if not comments[i])
    share = sum(map(len, numbers[first:])) / filled
    preamble = frozenset(rows[i][0] for i in range(named) if rows[i] and rows[i][0] and 0 not in numbers[i])
    preamble -= {rows[first][0]}  # a tag that the rows of numbers carry too
    return Layout(first, rows[named] if wide else (), subtitles if wide else (), columns, share, preamble)


def _tidy(row: Row, comment: bool) -> Row:
    cells = [cell.strip(PADDING).replace("\n", " ") for cell in row]
    if comment:
        cells[0] = cells[0].lstrip("#%/ ")
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _numeric_cells(row: Row) -> frozenset[int]:
    return frozenset(index for index, cell in enumerate(row) if len(cell) < MAX_LABEL and _NUMERIC.fullmatch(cell))


def _mostly_units(row: Row) -> bool:
    return 2 * sum(bool(unit_alone(cell[:MAX_LABEL])) for cell in row) > len(row)
