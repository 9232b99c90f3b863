"""What a user can say about a log, and what the reader asks when the log itself does not say."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from typing import Literal, NamedTuple, get_args

from icl_core.errors import InputError
from icl_core.signals.units import Axis

DecimalMark = Literal[".", ","]
Fill = Literal["hold", "interpolate"]
FILLS: tuple[Fill, ...] = get_args(Fill)
Notify = Callable[[str], None]  # takes a sentence about how a log was read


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
    current_time_column: str | int | None = None  # where the current has a time column of its own
    run_number: int | None = None  # counted from 1, where the file holds several runs
    fill: Fill | None = None  # what an empty cell stands for
    wrap: float | None = None  # the period of a position that wraps around, in the log's unit
    as_logged: bool = False  # neither mend nor doubt the values
    torque_constant_nm_a: float | None = None  # the current stays in amperes; this is for showing and exporting

    def __post_init__(self) -> None:
        if self.sample_rate_hz is not None and not 0 < self.sample_rate_hz < math.inf:
            raise InputError(f"The sample rate must be a finite number above zero, not {self.sample_rate_hz:g}.")
        if self.sample_rate_hz is not None and self.time_column is not None:
            raise InputError("Give a time column or a sample rate, not both.")
        if self.velocity_column is not None and self.position_column is not None:
            raise InputError("Give a velocity column or a position column, not both.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark is '.' or ',', not {self.decimal!r}.")
        if self.fill not in (None, *FILLS):
            raise InputError(f"Empty cells are filled by 'hold' or 'interpolate', not {self.fill!r}.")
        if self.run_number is not None and not (isinstance(self.run_number, int) and self.run_number > 0):
            raise InputError(f"Runs are counted from 1, so there is no run {self.run_number!r}.")
        if (constant := self.torque_constant_nm_a) is not None and not 0 < constant < math.inf:
            raise InputError(f"The torque constant must be a finite number above zero, not {constant:g}.")
        if self.wrap is not None and not 0 < self.wrap < math.inf:
            raise InputError(f"The period of the wrap must be a finite number above zero, not {self.wrap:g}.")
        if self.sample_rate_hz is not None and self.current_time_column is not None:
            raise InputError("Give the current's time column or a sample rate, not both.")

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
        asked = " ".join(f"{question.message} (set {question.option})." for question in self.questions)
        super().__init__(f"{file_name}: {asked}")


def respelled(message: str, spell: Callable[[str], str]) -> str:
    """A question or a notice, with each option spelled the way its reader would give it."""
    options = "|".join(field.name for field in fields(ImportOptions))
    return re.sub(rf"\(set ({options})\)", lambda found: f"(set {spell(found[1])})", message)
