"""A table's ripple map and positions as firmware holds them: whole counts, and phases that wrap by themselves."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from icl_core.control.position_terms import PositionTerms
from icl_core.drive.safety.ripple import NO_CYCLES, Harmonic
from icl_core.files.export.integer_table import MAX_INTEGER, IntegerTable

PLAIN_POSITION_PER_RAD = 1000.0  # mrad, where no chip's unit is known
SINE_ROWS, SINE_PEAK = 64, 2**14


class IntegerHarmonic(NamedTuple):
    """In the order of the C structure's members. Phases are in 2^-64 of a period."""

    per_count: int
    per_velocity_us: int
    phase: int
    amplitude_ma: int
    gone_per_khz: int  # the velocity at which it has faded out, for each kHz of polling,
    gone_at_most: int  # and whatever the rate
    least_hz: int  # of polling
    lowest: int  # the positions between which its phase holds
    highest: int

    @property
    def initialiser(self) -> str:
        return f"{{{', '.join([*(f'UINT64_C({each})' for each in self[:3]), *map(str, self[3:])])}}}"


@dataclass(frozen=True)
class IntegerRipple:
    harmonics: list[IntegerHarmonic]
    own_ma: list[int]  # the part of each row that the map replaces
    lag_us: int

    @property
    def sine(self) -> list[int]:
        return [round(SINE_PEAK * math.sin(math.tau * row / SINE_ROWS)) for row in range(SINE_ROWS + 1)]


def position_per_rad(table: IntegerTable) -> float:
    return table.scale.position_per_turn / math.tau if table.scale else PLAIN_POSITION_PER_RAD


def integer_positions(table: IntegerTable) -> list[int] | None:
    """Where the move states them, and 32 bits hold them."""
    if (position_rad := table.source.stated_position_rad) is None:
        return None
    counts = np.rint(position_rad * position_per_rad(table))
    return [int(each) for each in counts] if np.abs(counts).max() < 2**31 else None


def integer_ripple(table: IntegerTable) -> IntegerRipple | None:
    if not ((terms := PositionTerms.from_notes(table.source.notes)) and terms.ripple):
        return None
    per_rad = position_per_rad(table)

    def wrapped(periods: float) -> int:
        return round(periods % 1 * 2**64) % 2**64

    def bounded(value: float) -> int:
        return round(min(max(value, 1 - 2**31), 2**31 - 1))

    def rounded(each: Harmonic) -> IntegerHarmonic:
        velocity_per_hz = math.tau / each.order * table.velocity_per_rad_s
        return IntegerHarmonic(
            wrapped(each.order / math.tau / per_rad),
            wrapped(1e-6 / velocity_per_hz),
            wrapped(each.phase_rad / math.tau),
            round(min(max(each.amplitude_a * table.ma_per_ampere, -MAX_INTEGER / 32), MAX_INTEGER / 32)),
            bounded(1e3 * NO_CYCLES * velocity_per_hz),
            bounded(each.highest_hz * velocity_per_hz),
            bounded(math.ceil(terms.least_rate_hz(each))),
            *(bounded((each.centre_rad + side * each.reach_rad) * per_rad) for side in (-1, 1)),
        )

    own_ma = np.rint(terms.ripple_a(table.source) * table.ma_per_ampere).astype(int).tolist()
    return IntegerRipple(list(map(rounded, terms.harmonics)), own_ma, round(1e6 * terms.current_lag_s))
