"""A dead encoder reads as rest, while a released load falls or is driven away. Hall sensors still show that."""

import math

from icl_core.drive.errors import RunAborted
from icl_core.drive.safety.machine import CLEAR_MOTION_RAD
from icl_core.drive.tmc9660.motor.axis import CLEAR_SECTORS, Axis

DEAD_RAD_S = 0.2
SUDDEN = 0.1  # of the reading before; the chip's filter has not quite let go of that yet
CLOSE_LOOKS = 3
CREEP_S = 0.2  # a load that is slower than DEAD_RAD_S crosses no two Hall edges in this time
FALLS_UNSEEN = "The load moves, but the encoder does not show it. Check its wiring."


class Standstill:
    def __init__(self, axis: Axis) -> None:
        self._axis = axis
        self._hall_counts_position = not axis.has_one_sensor and axis.count_rad > CLEAR_MOTION_RAD
        self._speed_rad_s = self._start_rad = self._start_sectors = self._sectors = 0.0
        self._since_s: float | None = None

    def on_speed(self, speed_rad_s: float) -> None:
        before_rad_s, self._speed_rad_s = abs(self._speed_rad_s), speed_rad_s
        is_sudden = before_rad_s > self._axis.still_rad_s and abs(speed_rad_s) < SUDDEN * before_rad_s
        if abs(speed_rad_s) > DEAD_RAD_S and not is_sudden:
            self._since_s = None
        elif self._hall_counts_position:
            self._watch_position()
        else:
            self._watch_sectors(is_sudden)

    def _watch_position(self) -> None:
        axis, position_rad = self._axis, self._axis.read_position()
        if self._since_s is not None and abs(position_rad - self._start_rad) > CLEAR_SECTORS * axis.count_rad:
            raise RunAborted(FALLS_UNSEEN, "sensor")
        if self._since_s is None or axis.now_s() > self._since_s + CREEP_S:
            self._since_s, self._start_rad = axis.now_s(), position_rad

    def _watch_sectors(self, is_sudden: bool) -> None:
        """The Hall angle repeats with each electrical turn, which a slow tick can span: so look again at once."""
        axis, before = self._axis, self._sectors
        if (sectors := axis.read_hall_sectors()) is None:
            return
        self._sectors = sectors
        if self._since_s is None:
            self._since_s, self._start_sectors, self._start_rad = axis.now_s(), sectors, axis.read_position()
            is_suspect = is_sudden
        else:
            is_suspect = abs(math.remainder(sectors - before, 6)) > 0.5
            self._refuse_motion(sectors)
        for _ in range(CLOSE_LOOKS * is_suspect):
            self._refuse_motion(axis.read_hall_sectors())
            if self._has_counted(axis.read_position()):
                break
        if self._has_counted(axis.position_rad):
            self._since_s = None

    def _refuse_motion(self, sectors: float | None) -> None:
        if self._axis.turns_unseen(sectors, self._start_sectors, self._start_rad):
            raise RunAborted(FALLS_UNSEEN, "sensor")

    def _has_counted(self, position_rad: float) -> bool:
        return abs(position_rad - self._start_rad) >= 2 * self._axis.count_rad
