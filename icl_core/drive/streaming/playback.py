"""Stream a plan with all that follows the position: the ripple map, the load and the chip's position loop."""

from collections.abc import Callable

from icl_core.drive.safety.machine import Loop
from icl_core.drive.safety.plan import LOOKUP_TICK, Plan
from icl_core.drive.streaming.events import Chunk
from icl_core.drive.streaming.lookup import Lookup
from icl_core.drive.streaming.stream import Setpoints, Stream
from icl_core.drive.tmc9660.motor.axis import Axis

ONTO_START_S = 0.15  # for the position loop to take the axis to the very start that a move states


class Playback(Stream):
    def __init__(self, axis: Axis, loop: Loop, emit: Callable[[Chunk], None], plan: Plan) -> None:
        super().__init__(axis, loop, emit)
        self._plan, self._start_rad = plan, axis.position_rad
        self._off_start_rad = 0.0 if plan.start_rad is None else plan.start_rad - axis.position_rad
        self._lookup = Lookup(loop)

    def play(self) -> None:
        self.run(self._plan.at)

    def _write_setpoints(self, setpoints: Setpoints, due: tuple[float, float]) -> None:
        axis = self._axis
        ripple_a = self._look_up(due[0])
        due = setpoints(self._stair_s()) or due
        axis.load_a = self._plan.load_at(self._stair_s())
        self._write_feedforward(due[1], axis.load_a + ripple_a)
        self._write_target((setpoints(self._stair_s()) or due)[0])
        if axis.holds_position and not axis.send_position(self._position_target_rad(due[0])):
            self._read_position()

    def _look_up(self, target_rad_s: float) -> float:
        axis, tick_s = self._axis, self._period_s
        if self._loop.reads_position or self._lookup.needs_position(target_rad_s):
            self._read_position()
            self._borrowed_slots += 1
            tick_s *= 1.0 if target_rad_s == self._target_rad_s else LOOKUP_TICK
        self._lead_s = axis.latency_s + tick_s / 2
        if not self._loop.ripple:
            return 0.0
        read = axis.position_s, axis.position_rad
        return self._lookup.current_a(axis.now_s(), tick_s, target_rad_s, read, axis.speed_rad_s)

    def _position_target_rad(self, speed_rad_s: float) -> float:
        """It is the filtered speed that meets the target, so the rotor itself is that filter's delay ahead.

        The chip's ramp takes a while to climb each stair, and its loop waits for the next update. Those are led too.
        """
        time_s = self._stair_s()
        climbing_s = self._period_s / 2 * abs(speed_rad_s) / self._loop.fastest_target_rad_s
        travel_rad = self._plan.travel_rad(time_s + self._loop.filter_delay_s + self._loop.update_s / 2 + climbing_s)
        return self._start_rad + self._off_start_rad * min(max(time_s, 0.0) / ONTO_START_S, 1.0) + travel_rad
