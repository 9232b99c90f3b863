"""A recorded run."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from icl_core.errors import CaptureError
from icl_core.signals.arrays import Array, freeze_columns, typical_period_s
from icl_core.signals.limits import PiGains

Source = Literal["measured", "emulated", "simulated", "imported"]

CAPTURE_COLUMNS = ("time_s", "velocity_rad_s", "iq_a", "target_velocity_rad_s", "position_rad", "feedforward_a")


class Samples(NamedTuple):
    """The newest part of a run in progress, for live plots."""

    time_s: Array
    target_velocity_rad_s: Array
    velocity_rad_s: Array
    iq_a: Array


@dataclass(frozen=True, eq=False)
class Capture:
    """A chirp or any other run. Time may be uneven; all columns of a row belong to the same instant."""

    time_s: Array
    velocity_rad_s: Array  # as the drive reports it, after its velocity filter
    iq_a: Array  # the measured torque-producing current
    target_velocity_rad_s: Array | None = None  # the smooth target, not the staircase that was sent
    position_rad: Array | None = None
    feedforward_a: Array | None = None
    _: KW_ONLY
    source: Source = "imported"
    gains: PiGains | None = None  # the effective gains during the run
    current_lag_s: float | None = None  # from a feedforward write to the current, where it was measured
    current_limit_a: float | None = None
    effort_unit: str = "A"  # of iq_a; anything else can be predicted but not played
    partial: bool = False  # the run was aborted
    notes: Mapping[str, str | int | float] = field(default_factory=dict)  # drive settings and the like

    def __post_init__(self) -> None:
        freeze_columns(self, CAPTURE_COLUMNS, "capture", CaptureError)

    def __len__(self) -> int:
        return len(self.time_s)

    @property
    def duration_s(self) -> float:
        return float(self.time_s[-1] - self.time_s[0])

    @cached_property
    def period_s(self) -> float:
        return typical_period_s(self.time_s)
