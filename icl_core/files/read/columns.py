"""A log as named columns of numbers, whatever kind of file it came from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from icl_core.errors import InputError
from icl_core.files.about import About
from icl_core.files.read.headings import multiplier_in, split_unit
from icl_core.signals import Array

LISTED = 8  # columns named in one message


@dataclass(frozen=True, eq=False)
class Column:
    number: int  # counted from 1
    labels: tuple[str, ...]  # its cells in the header rows
    unit: str | None
    values: Array  # NaN where a cell is empty, and infinite where it holds text
    text_at: Callable[[int], str | None] | None = None  # a cell as it was written, for messages

    @property
    def name(self) -> str:
        return ": ".join(self.labels) or f"column {self.number}"

    @property
    def multiplier(self) -> str | None:
        """A factor that the heading states outside its unit."""
        return next(filter(None, map(multiplier_in, self.labels)), None)


def _none() -> NDArray[np.intp]:
    return np.zeros(0, np.intp)


@dataclass(frozen=True, eq=False)
class Omissions:
    """The lines between the rows that were left out."""

    void_lines: NDArray[np.intp] = field(default_factory=_none)  # every cell was NaN
    text_lines: NDArray[np.intp] = field(default_factory=_none)
    header_rows: NDArray[np.intp] = field(default_factory=_none)  # the rows that follow a repeated header


@dataclass(frozen=True, eq=False)
class Log:
    name: str
    columns: tuple[Column, ...]
    place: Callable[[int], str] = lambda row: f"row {row + 1}"  # where a user finds this row in the file
    about: About | None = None  # only in our own files
    sheets: tuple[str, ...] = ()
    omissions: Omissions = field(default_factory=Omissions)
    notices: tuple[str, ...] = ()  # what the user must be told about the reading

    @property
    def rows(self) -> int:
        return max(len(column.values) for column in self.columns)

    def find(self, wanted: str | int) -> Column:
        """The column with this name, with or without its unit, or else with this number."""
        text = str(wanted).strip()
        spellings: tuple[Callable[[Column], Sequence[str]], ...] = (
            lambda column: [column.name, *column.labels],
            lambda column: [split_unit(label)[0] for label in column.labels],
            lambda column: [str(column.number)],
        )
        for fold in (str, str.casefold):
            for spell in spellings:
                found = [column for column in self.columns if fold(text) in map(fold, spell(column))]
                if len(found) == 1:
                    return found[0]
                if found:
                    raise InputError(f"Several columns are called {text!r}: {listing(found)}. Give its number.")
        raise InputError(f"There is no column {text!r}. The columns are {listing(self.columns)}.")


def listing(columns: Sequence[Column]) -> str:
    named = ", ".join(f"{column.number} {column.name[:40]!r}" for column in columns[:LISTED])
    return named if len(columns) <= LISTED else f"{named} and {len(columns) - LISTED} more"
