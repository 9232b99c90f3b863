"""What the driver tells whoever waits for it."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Protocol

from icl_core.drive.commissioning.report import LinkTiming
from icl_core.drive.tmc9660.setup import DriveInfo
from icl_core.jobs import Progress


@dataclass(frozen=True)
class Status:
    connected: bool = True
    motor_live: bool = False
    supply_v: float | None = None
    temperature_c: float | None = None
    position_rad: float | None = None  # from the origin; None until that is confirmed
    fault: str | None = None  # what ended the last run
    resets: int = 0  # of the chip, since connecting


class Channel(IntEnum):
    TARGET = 0
    OFFSET = 1  # as i_q
    VELOCITY = 2
    CURRENT = 3
    POSITION = 4
    VOLTAGE = 5  # as a share of the supply


class Chunk(NamedTuple):
    """The newest part of a run. Times count from the first row of its plan."""

    stamped: list[tuple[Channel, float, float, float]]  # when the chip handled it, the value, the round trip
    ticks: list[tuple[float, float, float]]  # time, velocity and the latest current


Event = Status | DriveInfo | LinkTiming | Progress | Chunk | str  # a string is a notice


class Watcher(Protocol):
    def emit(self, event: Event) -> None:
        """Never blocks the driver's own process."""

    def stop_reason(self) -> str | None:
        """Why the motor has to stop now, if it does."""
