"""What a run wrote and read, each value at its own time."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from icl_core.drive.streaming.events import Channel, Chunk
from icl_core.signals import Array
from icl_core.signals.arrays import integrate

LATE_FACTOR, LATE_S = 2.0, 2e-3  # a reply this much slower than usual could belong to any moment of its wait


class Series(NamedTuple):
    time_s: Array
    values: Array

    def at(self, time_s: Array) -> Array:
        return np.interp(time_s, self.time_s, self.values)

    def integral(self) -> "Series":
        return Series(self.time_s, integrate(self.time_s, self.values))

    def held_at(self, time_s: Array) -> Array:
        """As a staircase."""
        return self.values.take(self._stairs(time_s))

    def held_integral(self, time_s: Array) -> Array:
        stair = self._stairs(time_s)
        areas = np.append(0.0, np.cumsum(np.diff(self.time_s) * self.values[:-1]))
        integral: Array = areas[stair] + (time_s - self.time_s[stair]) * self.values[stair]
        return integral

    def _stairs(self, time_s: Array) -> NDArray[np.intp]:
        return np.maximum(np.searchsorted(self.time_s, time_s, "right") - 1, 0)


class Trace:
    def __init__(self, chunks: Iterable[Chunk]) -> None:
        self._rows = np.array([row for chunk in chunks for row in chunk.stamped], dtype=np.float64).reshape(-1, 4)

    def written(self, channel: Channel) -> Series:
        rows = self._rows[self._rows[:, 0] == channel]
        return Series(rows[:, 1], rows[:, 2])

    def read(self, channel: Channel) -> Series:
        """Without the readings whose time is in doubt."""
        rows = self._rows[self._rows[:, 0] == channel]
        if len(rows):
            rows = rows[rows[:, 3] <= LATE_FACTOR * np.median(rows[:, 3]) + LATE_S]
        return Series(rows[:, 1], rows[:, 2])
