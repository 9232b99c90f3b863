"""What the driver tells whoever waits for it."""

from enum import IntEnum
from typing import NamedTuple

from icl_core.drive.tmc9660.motor.timing import LinkTiming
from icl_core.drive.tmc9660.setup import DriveInfo
from icl_core.drive.tmc9660.status import Status
from icl_core.jobs import Progress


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
