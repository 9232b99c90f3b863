"""A move, and the feedforward table for it."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from icl_core.errors import InputError
from icl_core.signals.arrays import Array, freeze_columns, integrate, typical_period_s

Track = Literal["motor", "load"]  # which of the two is to follow the move

MAX_ROWS = 10_000_000
SHORTEST_MOVE_S = 1e-3
LONGEST_MOVE_S = 3600.0
FASTEST_MOVE_HZ = 1e6  # rows a second
CORNER_LIST_RATE_HZ = 250.0  # an uneven profile is filled in at least this finely
FINEST_CORNERS_HZ = 10_000.0  # and no more finely than this for the sake of a few close corners
ROUNDING_S = 1e-3  # stamps rounded for a file still count as even
MOST_CORNERS = 32  # a longer profile is a sampled one, whose stamps may also jitter by a tenth of a row


@dataclass(frozen=True, eq=False)
class Profile:
    """The target velocity; straight lines join the points."""

    time_s: Array
    velocity_rad_s: Array
    stated_position_rad: Array | None = field(default=None, kw_only=True)  # in the capture's frame

    def __post_init__(self) -> None:
        freeze_columns(self, ("time_s", "velocity_rad_s", "stated_position_rad"), "profile", InputError)

    def __len__(self) -> int:
        return len(self.time_s)

    @property
    def duration_s(self) -> float:
        return float(self.time_s[-1] - self.time_s[0])

    @property
    def period_s(self) -> float:
        return self.duration_s / (len(self) - 1)

    @property
    def travel_rad(self) -> Array:
        """From the start of the move."""
        return integrate(self.time_s, self.velocity_rad_s)

    @property
    def position_rad(self) -> Array:
        """As the move states it, and otherwise from its own start."""
        return self.travel_rad if self.stated_position_rad is None else self.stated_position_rad

    def starting_at(self, start_rad: float) -> Profile:
        """The same velocities from this position in the capture's frame."""
        return Profile(self.time_s, self.velocity_rad_s, stated_position_rad=start_rad + self.travel_rad)

    def as_move(self) -> Profile:
        """The motion alone, without what a table adds."""
        return Profile(self.time_s, self.velocity_rad_s, stated_position_rad=self.stated_position_rad)

    @cached_property
    def is_even(self) -> bool:
        grid_s = np.linspace(self.time_s[0], self.time_s[-1], len(self))
        slack_rows = np.clip(ROUNDING_S / self.period_s, 0.1 * (len(self) > MOST_CORNERS), 0.4)  # a lost row gives 0.5
        return bool(np.abs(self.time_s - grid_s).max() <= slack_rows * self.period_s)

    def check_limits(self) -> None:
        """Refuse a move that is beyond any real one, before work is spent on it. Mostly its time has the wrong unit."""
        if not SHORTEST_MOVE_S <= self.duration_s <= LONGEST_MOVE_S:
            limits = f"{SHORTEST_MOVE_S:g} to {LONGEST_MOVE_S:,g} s"
            advice = "Check its time unit." + " Split it if it is that long." * (self.duration_s > LONGEST_MOVE_S)
            raise InputError(f"The move lasts {self.duration_s:,g} s, and the limits are {limits}. {advice}")
        if self.period_s * FASTEST_MOVE_HZ < 1 - 1e-6:
            rates = f"{1 / self.period_s:,.0f} rows a second, and the limit is {FASTEST_MOVE_HZ:,.0f}"
            raise InputError(f"The move has {rates}. Check its time unit.")

    def resampled(self, rate_hz: float) -> Profile:
        """The same move at an even rate. The last row is at or just past the end."""
        if not 0 < rate_hz * self.duration_s < MAX_ROWS:
            raise InputError(f"{self.duration_s:g} s at {rate_hz:g} Hz does not give 2 to {MAX_ROWS:,} rows.")
        time_s = self.time_s[0] + np.arange(max(np.ceil(self.duration_s * rate_hz - 1e-6), 1) + 1) / rate_hz
        move = Profile(time_s, np.interp(time_s, self.time_s, self.velocity_rad_s))
        if self.stated_position_rad is None:
            return move
        # Between two corners the position curves, so only what it differs from the travel by is interpolated.
        apart_rad = np.interp(time_s, self.time_s, self.stated_position_rad - self.travel_rad)
        return Profile(time_s, move.velocity_rad_s, stated_position_rad=move.travel_rad + apart_rad)

    def evenly(self) -> Profile:
        """This profile if it is evenly sampled, and otherwise the same move on an even grid."""
        self.check_limits()
        if self.is_even:
            return self
        rate_hz = min(1 / typical_period_s(self.time_s), max(2 / self.period_s, FINEST_CORNERS_HZ))
        return self.resampled(max(rate_hz, CORNER_LIST_RATE_HZ))


@dataclass(frozen=True, eq=False)
class FeedforwardTable(Profile):
    """Each row is held for one period, centred on its time, and already leads by the loop's delay."""

    iq_a: Array
    _: KW_ONLY
    method: str = "imported"  # "pi" (all zero), "physics", "icl", "icl-direct", "refined", ...
    iq_std_a: Array | None = None  # one standard deviation of the prediction, where the method knows it
    load_target_rad_s: Array | None = None  # if the load is to follow this, and the velocity is the motor's setpoint
    effort_unit: str = "A"
    model_hash: str | None = None
    notes: Mapping[str, str | int | float] = field(default_factory=dict)  # which machine it is for

    def __post_init__(self) -> None:
        columns = ("time_s", "velocity_rad_s", "iq_a", "iq_std_a", "stated_position_rad", "load_target_rad_s")
        freeze_columns(self, columns, "table", InputError)
        if not self.is_even:
            raise InputError("The table's rows are not evenly spaced in time.")

    @property
    def track(self) -> Track:
        return "motor" if self.load_target_rad_s is None else "load"

    @cached_property
    def wanted(self) -> Profile:
        """The move that the user asked for."""
        if self.load_target_rad_s is None:
            return self.as_move()
        move = Profile(self.time_s, self.load_target_rad_s)
        return move if self.stated_position_rad is None else move.starting_at(float(self.stated_position_rad[0]))

    @classmethod
    def of(cls, move: Profile, iq_a: Array, method: str, iq_std_a: Array | None = None) -> FeedforwardTable:
        """The table that plays an even move with these currents."""
        time_s, velocity, position = move.time_s, move.velocity_rad_s, move.stated_position_rad
        return cls(time_s, velocity, iq_a, method=method, iq_std_a=iq_std_a, stated_position_rad=position)

    @classmethod
    def without_feedforward(cls, profile: Profile) -> FeedforwardTable:
        """The table that leaves the whole move to the PI controller."""
        even = profile.evenly()
        return cls.of(even, np.zeros(len(even)), "pi")
