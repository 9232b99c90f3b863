"""A table as firmware holds it: whole microseconds, counts and milliamperes."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from icl_core.control.position_terms import own_ripple_a
from icl_core.drive.streaming.script import rows_checksum
from icl_core.drive.tmc9660.units import MAX_OFFSET_A, ChipScale
from icl_core.errors import InputError
from icl_core.signals import Array, FeedforwardTable, Profile

Integers = NDArray[np.int64]

PLAIN_VELOCITY_PER_RAD_S = 1000.0  # mrad/s, where no chip's unit is known
MAX_CHIP_VELOCITY = 2**27 - 1
MAX_INTEGER = 2**30  # so that the difference of two rows fits 32 bits as well
MAX_FIRMWARE_ROWS = 1_000_000
MAX_DURATION_S = 2000  # the players count microseconds in 32 bits
AT_REST = 0.01  # of the peak speed
SLOWEST_STOP_S = 1.0
STAIRCASE_PERIOD_S, STAIRCASE_SHARE = 0.099, 0.1  # rows this long that differ by this much of the peak speed
STAIRCASE = "Its rows are so far apart that the speed would jump between them. Predict it at a higher --rate."


def is_staircase(move: Profile) -> bool:
    """Such as a list of corners that happen to be evenly spaced."""
    speed_rad_s = move.velocity_rad_s
    jumps = np.abs(np.diff(speed_rad_s)).max() > STAIRCASE_SHARE * np.abs(speed_rad_s).max()
    return bool(jumps and move.period_s > STAIRCASE_PERIOD_S)


def from_rest_to_rest(move: Profile) -> bool:
    speed_rad_s = np.abs(move.velocity_rad_s)
    return bool(speed_rad_s[[0, -1]].max() <= AT_REST * speed_rad_s.max())


def at_rate(table: FeedforwardTable, rate_hz: float | None) -> FeedforwardTable:
    """The table with other rows. A longer row takes the mean of the current that it replaces, keeping the impulse."""
    if rate_hz is None or abs(rate_hz * table.period_s - 1) * len(table) < 0.01:
        return table
    move = table.resampled(rate_hz)
    # Over the longer of the two periods, which amounts to straight lines between the rows when the new one is shorter.
    half_s = max(move.period_s, table.period_s) / 2
    even_s = np.linspace(table.time_s[0], table.time_s[-1], len(table))
    far_s = 4 * half_s + move.period_s
    edges_s = np.concatenate([[even_s[0] - far_s], even_s[1:] - table.period_s / 2, [even_s[-1] + far_s]])

    def held(values: Array) -> Array:
        impulse = np.concatenate([[0.0], np.cumsum(values * np.diff(edges_s))])
        ends = [np.interp(move.time_s + side_s, edges_s, impulse) for side_s in (half_s, -half_s)]
        return np.asarray((ends[0] - ends[1]) / (2 * half_s))

    spread = None if table.iq_std_a is None else held(table.iq_std_a)
    # Ripple is rendered anew for the new rows, so that a player can still take exactly that part out.
    moved = replace(
        table,
        time_s=move.time_s,
        velocity_rad_s=move.velocity_rad_s,
        stated_position_rad=move.stated_position_rad,
        iq_a=held(table.iq_a - own_ripple_a(table)),
        iq_std_a=spread,
        load_target_rad_s=table.wanted.resampled(rate_hz).velocity_rad_s if table.track == "load" else None,
    )
    return replace(moved, iq_a=moved.iq_a + own_ripple_a(moved))


class Load(NamedTuple):
    offset_a: float
    coulomb_a: float


def _load_in(table: FeedforwardTable) -> Load | None:
    """A table that goes both ways tells a weight from friction."""
    speed_rad_s = table.velocity_rad_s
    if not speed_rad_s.min() < 0 < speed_rad_s.max():
        return None
    terms = [np.ones(len(table)), np.sign(speed_rad_s), speed_rad_s, np.gradient(speed_rad_s, table.time_s)]
    return Load(*np.linalg.lstsq(np.column_stack(terms), table.iq_a)[0][:2].tolist())


@dataclass(frozen=True, eq=False)
class IntegerTable:
    source: FeedforwardTable  # at this period, before rounding
    period_us: int
    velocity: Integers
    current_ma: Integers  # as written to the drive
    velocity_per_rad_s: float
    ma_per_ampere: float  # 1000, unless the chip's offset input was measured to differ
    scale: ChipScale | None

    @classmethod
    def of(cls, table: FeedforwardTable, scale: ChipScale | None) -> IntegerTable:
        """Round a table, for this chip if one is given. What does not fit is refused, never clipped."""
        _check_playable(table, scale)
        period_us = round(table.period_s * 1e6)
        table = at_rate(table, 1e6 / period_us)
        per_rad_s = scale.velocity_per_rad_s if scale else PLAIN_VELOCITY_PER_RAD_S
        per_ampere = 1000 / (scale.offset_scale if scale else 1.0)
        velocity, current = np.rint(table.velocity_rad_s * per_rad_s), np.rint(table.iq_a * per_ampere)
        most_velocity = MAX_CHIP_VELOCITY // scale.velocity_divisor if scale else MAX_INTEGER
        if (peak := np.abs(velocity).max()) > most_velocity:
            raise InputError(
                f"The move reaches {peak / per_rad_s:.4g} rad/s, and the most that the velocity column can hold is "
                f"{most_velocity / per_rad_s:.4g} rad/s. Slow the move down, or export CSV."
            )
        most_current = round(MAX_OFFSET_A * 1000) if scale else MAX_INTEGER
        if (peak := np.abs(current).max()) > most_current:
            at_s = table.time_s[np.abs(current).argmax()]
            raise InputError(
                f"The table needs {peak / abs(per_ampere):.3g} A at {at_s:.3g} s, and "
                f"{'TORQUE_OFFSET' if scale else 'the current column'} ends at {most_current / abs(per_ampere):.3g} A. "
                f"Lower the move's acceleration to under {most_current / peak:.0%} of what it is, or export CSV."
            )
        return cls(table, period_us, velocity.astype(np.int64), current.astype(np.int64), per_rad_s, per_ampere, scale)

    def as_table(self) -> FeedforwardTable:
        """What the machine is asked for when these integers are played."""
        speed_rad_s, iq_a = self.velocity / self.velocity_per_rad_s, self.current_ma / self.ma_per_ampere
        return replace(self.source, velocity_rad_s=speed_rad_s, iq_a=iq_a)

    @property
    def checksum(self) -> int:
        return rows_checksum(tuple(self.velocity.tolist()), tuple(self.current_ma.tolist()))

    @property
    def peak_velocity(self) -> int:
        return int(np.abs(self.velocity).max())

    def resting_ma(self, load: Load | None, *, can_fall: bool) -> tuple[int, int] | None:
        """The current at rest, and the part of it that holds a weight up. None if nothing shows them."""
        load = load or _load_in(self.source)
        start, end = (None if self.velocity[n].any() else self.current_ma[n][0] for n in (np.s_[:3], np.s_[:-4:-1]))
        # In a table that sets off at once, the first row already accelerates the load.
        fitted = load and load.offset_a * self.ma_per_ampere
        if (rest_ma := next((round(each) for each in (start, fitted, end) if each is not None), None)) is None:
            return None
        friction_holds = load and not can_fall and abs(rest_ma / self.ma_per_ampere) <= load.coulomb_a
        return rest_ma, 0 if friction_holds else rest_ma

    @property
    def braking_per_s(self) -> int:
        """The deceleration of a stop: the move's own hardest, which the machine is expected to manage."""
        hardest = np.abs(np.diff(self.source.velocity_rad_s)).max() * self.velocity_per_rad_s / self.source.period_s
        return max(round(hardest), round(self.peak_velocity / SLOWEST_STOP_S), 1)


def _check_playable(table: FeedforwardTable, scale: ChipScale | None) -> None:
    if table.effort_unit != "A":
        raise InputError(
            f"The table's effort is in {table.effort_unit}, not amperes, so it cannot be played. Export it as CSV, "
            "or import the capture with the current that one unit stands for, such as --current-unit 0.05A."
        )
    if is_staircase(table):
        raise InputError(f"The table cannot be played as it is. {STAIRCASE}")
    if scale and not scale.offset_scale:
        raise InputError("This chip's TORQUE_OFFSET had no effect when it was checked, so it cannot play a table.")
    if len(table) > MAX_FIRMWARE_ROWS or table.duration_s + table.period_s > MAX_DURATION_S or table.period_s < 1e-5:
        raise InputError(
            f"A table for firmware has at most {MAX_FIRMWARE_ROWS:,} rows, {MAX_DURATION_S} s and 100 kHz; this one "
            f"has {len(table):,} rows over {table.duration_s:.4g} s. Choose a lower rate or a shorter move."
        )
