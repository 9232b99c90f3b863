"""The streaming loop. A tick is four commands: feedforward, target, velocity, current."""

import math
from collections.abc import Callable
from functools import partial
from itertools import cycle

from icl_core.drive.errors import RunAborted
from icl_core.drive.safety.guard import Guard, TravelGuard
from icl_core.drive.safety.machine import Loop
from icl_core.drive.streaming.events import Channel, Chunk
from icl_core.drive.tmc9660.motor.axis import Axis
from icl_core.drive.tmc9660.motor.health import check_errors, check_gate_driver, check_mode
from icl_core.drive.tmc9660.motor.standstill import Standstill
from icl_core.drive.tmc9660.motor.timing import TOO_SLOW, is_slow_tick

HEALTH_S = 0.024  # health reads use the slots of skipped writes, and the current's slot after this long without one
CHUNK_S = 1 / 80
MOST_SLOW_TICKS, LONGEST_SLOW_S = 3, 0.36  # so many in a row, for so long, leave the guards blind

Setpoints = Callable[[float], tuple[float, float] | None]  # target and feedforward at a time; None after the end


class Stream:
    def __init__(self, axis: Axis, loop: Loop, emit: Callable[[Chunk], None], guard: TravelGuard | None = None) -> None:
        self._axis, self._loop, self._link, self._emit = axis, loop, axis.link, emit
        self._period_s = 1 / loop.rate_hz
        self._lead_s = axis.latency_s + self._period_s / 2  # from sending a write to the middle of its stair
        self._zero_s = axis.now_s() + self._lead_s
        self._guard = guard or Guard(axis, loop)
        self._stamped = [(Channel.TARGET, -1.0, 0.0, 0.0), (Channel.OFFSET, -1.0, loop.holding_a, 0.0)]
        self._ticks: list[tuple[float, float, float]] = []
        self._health_s = -math.inf
        self._standstill = Standstill(axis)
        self._borrowed_slots = 0  # further commands of this tick, which skipped writes make up for
        self._target_rad_s, self._feedforward_a, self._current_a = 0.0, loop.holding_a, loop.holding_a
        position, mode = self._read_position, partial(check_mode, axis)
        others: list[Callable[[], None]]
        others = [position, mode, axis.read_supply, position, partial(check_gate_driver, axis), mode]
        others = [*others, position, axis.read_temperature] if loop.machine else [position, self._read_voltage, mode]
        self._health_reads = cycle([read for other in others for read in (other, partial(check_errors, axis))])

    def run(self, setpoints: Setpoints) -> None:
        """Each value comes from the clock, so a late tick sends what is due then and delays nothing after it."""
        axis, period_s = self._axis, self._period_s
        tick, slow_ticks, sent_s, current_was_read = 0, 0, 0.0, False
        slow_since_s = axis.now_s()
        try:
            while True:
                axis.obey_stop()
                if (early_s := tick * period_s - self._stair_s()) > 0:
                    axis.sleep(early_s)
                if (due := setpoints(self._stair_s())) is None:
                    return
                tick_s = axis.now_s()
                self._borrowed_slots = 0
                self._write_setpoints(setpoints, due)
                time_s = self._read_speed()
                health_is_due = self._health_s < tick_s and axis.now_s() - self._health_s > HEALTH_S
                if current_was_read := not (current_was_read and health_is_due):
                    self._read_current()
                else:
                    self._read_health()
                self._ticks.append((time_s, axis.speed_rad_s, self._current_a))
                if time_s - sent_s > CHUNK_S:
                    sent_s = time_s
                    self._flush()
                slow_ticks = slow_ticks + 1 if is_slow_tick(axis.now_s() - tick_s, period_s) else 0
                slow_since_s = tick_s if slow_ticks == 1 else slow_since_s
                if slow_ticks >= MOST_SLOW_TICKS and axis.now_s() - slow_since_s > LONGEST_SLOW_S:
                    raise RunAborted(TOO_SLOW, "slow-link")
                tick = max(tick + 1, math.floor(self._stair_s() / period_s))
        finally:
            self._flush()

    def _flush(self) -> None:
        chunk = Chunk(self._stamped, self._ticks)
        self._stamped, self._ticks = [], []
        self._emit(chunk)

    def _stair_s(self) -> float:
        """The plan's time in the middle of a stair that is sent now."""
        return self._axis.now_s() + self._lead_s - self._zero_s

    def _stamp(self, channel: Channel, value: float) -> float:
        time_s = self._link.sent_s + self._axis.latency_s - self._zero_s
        self._stamped.append((channel, time_s, value, self._link.round_trip_s))
        return time_s

    def _write_setpoints(self, setpoints: Setpoints, due: tuple[float, float]) -> None:
        self._write_feedforward(due[1])
        self._write_target((setpoints(self._stair_s()) or due)[0])

    def _write_feedforward(self, current_a: float, cancelling_a: float = 0.0) -> None:
        """The guard's machine knows nothing of what `cancelling_a` cancels, so it is not told of that."""
        if self._axis.send_offset(current_a + cancelling_a, self._loop.offset_scale):
            self._feedforward_a, time_s = current_a, self._stamp(Channel.OFFSET, current_a + cancelling_a)
            self._guard.on_setpoints(time_s, self._target_rad_s, current_a)
        else:
            self._use_spare_slot()

    def _write_target(self, speed_rad_s: float) -> None:
        if self._axis.send_target(speed_rad_s):
            self._target_rad_s = speed_rad_s
            self._guard.on_setpoints(self._stamp(Channel.TARGET, speed_rad_s), speed_rad_s, self._feedforward_a)
        else:
            self._use_spare_slot()

    def _use_spare_slot(self) -> None:
        if self._borrowed_slots:
            self._borrowed_slots -= 1
        else:
            self._read_health()

    def _read_speed(self) -> float:
        speed_rad_s = self._axis.read_guarded_speed()
        time_s = self._stamp(Channel.VELOCITY, speed_rad_s)
        self._guard.on_speed(time_s, speed_rad_s)
        if self._axis.brake_released:
            self._standstill.on_speed(speed_rad_s)
        return time_s

    def _read_current(self) -> None:
        self._current_a = self._axis.read_current()
        self._guard.on_current(self._stamp(Channel.CURRENT, self._current_a), self._current_a)

    def _read_position(self) -> None:
        position_rad = self._axis.read_position()
        self._guard.on_position(self._stamp(Channel.POSITION, position_rad), position_rad)

    def _read_voltage(self) -> None:
        self._stamp(Channel.VOLTAGE, self._axis.read_voltage_share())

    def _read_health(self) -> None:
        self._health_s = self._axis.now_s()
        next(self._health_reads)()
