"""What a user can say about a log, and what the reader asks when the log itself does not say."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from icl_core.errors import InputError
from icl_core.signals.units import Axis

DecimalMark = Literal[".", ","]


@dataclass(frozen=True)
class ImportOptions:
    """A column is its name or its number, counted from 1. A unit given here overrides the header's."""

    time_column: str | int | None = None
    time_unit: str | None = None
    sample_rate_hz: float | None = None  # in place of a time column
    velocity_column: str | int | None = None
    position_column: str | int | None = None  # in place of a velocity column
    velocity_unit: str | None = None  # of whichever of those two is used
    current_column: str | int | None = None
    current_unit: str | None = None  # anything but amperes is kept as it is
    start_s: float | None = None
    end_s: float | None = None
    flip_current: bool = False
    allow_gaps: bool = False
    decimal: DecimalMark | None = None
    sheet: str | None = None
    lead_m: float | None = None
    pole_pairs: int | None = None
    counts_per_turn: float | None = None

    def __post_init__(self) -> None:
        if self.sample_rate_hz is not None and not 0 < self.sample_rate_hz < math.inf:
            raise InputError(f"The sample rate must be a finite number above zero, not {self.sample_rate_hz:g}.")
        if self.sample_rate_hz is not None and self.time_column is not None:
            raise InputError("Give a time column or a sample rate, not both.")
        if self.velocity_column is not None and self.position_column is not None:
            raise InputError("Give a velocity column or a position column, not both.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark is '.' or ',', not {self.decimal!r}.")

    @property
    def axis(self) -> Axis:
        return Axis(self.lead_m, self.pole_pairs, self.counts_per_turn)


class ImportNotice(UserWarning):
    """The file was read, but the user should know how."""


class Question(NamedTuple):
    option: str  # the field of ImportOptions that answers it
    message: str
    choices: tuple[str, ...] = ()  # where the answers can be listed before any column is read


class Unsettled(InputError):
    """The file can be read once the user has answered. Nothing is guessed in their place."""

    def __init__(self, file_name: str, questions: Iterable[Question]) -> None:
        self.file_name, self.questions = file_name, tuple(questions)
        super().__init__(self.worded(str))

    def worded(self, spell: Callable[[str], str]) -> str:
        """The message, with each option spelled the way its reader would type it."""
        asked = " ".join(f"{question.message} (set {spell(question.option)})." for question in self.questions)
        return f"{self.file_name}: {asked}"
