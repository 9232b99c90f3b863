"""One motor in physical units: its setpoints, its readings and its position."""

import math
from dataclasses import replace
from typing import Any

from icl_core.drive.errors import NO_LIMITS, RunAborted, RunStopped
from icl_core.drive.tmc9660.link import Link
from icl_core.drive.tmc9660.parameters import AP, FULL_VOLTAGE, MODE_CHANGE_S, Parameter, signed, to_celsius
from icl_core.drive.tmc9660.settings import Settings
from icl_core.drive.tmc9660.setup import DriveInfo
from icl_core.drive.tmc9660.status import Status, Watcher
from icl_core.errors import DriveError
from icl_core.signals import Limits
from icl_core.signals.units import RPM

STILL_SHARE = 0.02  # of the speed limit
PUBLISH_S = 0.1
CLEAR_SECTORS = 1.5  # more than one Hall edge, which the least twitch may cross
ENCODER_COUNTERS = {"encoder": AP.ABN_1_VALUE, "spi": AP.SPI_ENCODER_POSITION_COUNTER_VALUE}


class Axis:
    def __init__(self, link: Link, settings: Settings, watcher: Watcher, info: DriveInfo) -> None:
        self.link, self.settings, self.watcher, self.info = link, settings, watcher, info
        self.sleep = link.clock.sleep
        self.stated_limits: Limits | None = None
        self.status = Status(supply_v=info.supply_v)
        self.latency_s = 0.0  # from sending a request until the chip acts on it
        self.loop_closed = False
        self.brake_released = False
        self.offset_per_rad_s = 0.0  # of VELOCITY_OFFSET, while that carries the speed in place of TARGET_VELOCITY
        self.holds_position = False  # the chip's position loop is closed
        self.load_a = 0.0  # what the table gives for the load at this position, beyond the run's holding current
        self.written: dict[Parameter, int] = {}  # the setpoints that the chip is known to hold
        self.speed_rad_s = 0.0
        self.position_rad = 0.0  # as last read
        self.position_s = 0.0
        self.has_origin = False
        self._counts: int | None = None
        self._unpublished: dict[str, Any] = {}
        self._published_s = -math.inf

    def now_s(self) -> float:
        return self.link.clock.now_s()

    @property
    def has_one_sensor(self) -> bool:
        return self.info.has_one_sensor

    @property
    def limits(self) -> Limits:
        if self.stated_limits is None:
            raise DriveError(NO_LIMITS)
        return self.stated_limits

    @property
    def count_rad(self) -> float:
        return math.tau / self.info.scale.position_per_turn

    @property
    def still_rad_s(self) -> float:
        return min(STILL_SHARE * self.limits.max_speed_rad_s, 2.0)

    def room_rad(self, direction: float) -> float:
        low_rad, high_rad = self.limits.travel_rad or (-math.inf, math.inf)
        return high_rad - self.position_rad if direction > 0 else self.position_rad - low_rad

    def roomy_way(self) -> float:
        """The direction with more travel left, which changes as the axis moves."""
        return 1.0 if self.room_rad(1) >= self.room_rad(-1) else -1.0

    def send(self, parameter: Parameter, value: float) -> bool:
        """Write a setpoint unless the chip already holds it, and say whether that took a command."""
        if math.isfinite(value) and self.written.get(parameter) == round(value):
            return False
        self.written.pop(parameter, None)  # unknown, if the write fails
        self.link.set(parameter, value)
        self.written[parameter] = round(value)
        return True

    def send_target(self, speed_rad_s: float) -> bool:
        most = self.limits.max_speed_rad_s
        speed_rad_s = min(max(speed_rad_s, -most), most)
        if self.offset_per_rad_s:
            return self.send(AP.VELOCITY_OFFSET, speed_rad_s * self.offset_per_rad_s)
        return self.send(AP.TARGET_VELOCITY, self.info.scale.velocity_to_chip(speed_rad_s))

    def send_position(self, position_rad: float) -> bool:
        counts = (self._counts or 0) + (position_rad - self.position_rad) / self.count_rad
        if abs(counts) >= 2**31 - 1:
            raise RunAborted("The chip's position counter is at the end of its range. Reset the chip.", "following")
        return self.send(AP.TARGET_POSITION, counts)

    def send_offset(self, current_a: float, offset_scale: float) -> bool:
        most = self.limits.max_current_a
        return bool(offset_scale) and self.send(AP.TORQUE_OFFSET, 1e3 * min(max(current_a, -most), most) / offset_scale)

    def send_torque(self, current_a: float) -> None:
        self.send(AP.TARGET_TORQUE, 1e3 * current_a)

    def await_mode_change(self) -> None:
        """On a fast link, the next command could overtake the target that was just sent."""
        self.sleep(max(self.link.sent_s + self.link.round_trip_s / 2 + MODE_CHANGE_S - self.now_s(), 0.0))

    def set_brake(self, *, released: bool) -> None:
        self.brake_released = True  # until the chip has confirmed otherwise
        self.link.set(AP.RELEASE_BRAKE, released)
        self.brake_released = released

    def read_speed(self) -> float:
        self.speed_rad_s = self.link.get(AP.ACTUAL_VELOCITY) / self.info.scale.velocity_per_rad_s
        return self.speed_rad_s

    def read_guarded_speed(self) -> float:
        if abs(self.read_speed()) > self.limits.max_speed_rad_s:
            raise RunAborted(
                f"The motor reached {abs(self.speed_rad_s) / RPM:.0f} rpm, which is above the limit. "
                "Check the sensor and the gains.",
                "overspeed",
            )
        return self.speed_rad_s

    def read_current(self) -> float:
        return self.link.get(AP.ACTUAL_TORQUE) / 1e3

    def read_voltage_share(self) -> float:
        return self.link.get(AP.FOC_VOLTAGE_UQ) / FULL_VOLTAGE

    def read_position(self) -> float:
        counts = self.link.get(AP.ACTUAL_POSITION)
        if self._counts is None:
            self.note(origin_stamp_s=self.link.sent_s)
        else:
            self.position_rad = self.position_of(counts)
        self._counts, self.position_s = counts, self.link.sent_s
        self.note(position_rad=self.position_rad if self.has_origin else None)
        return self.position_rad

    def position_of(self, counts: int) -> float:
        return self.position_rad + signed(counts - (self._counts or 0)) * self.count_rad  # the counter wraps

    def read_hall_sectors(self) -> float | None:
        """Within an electrical turn, where Hall sensors are enabled beside the one sensor in use."""
        is_second = self.has_one_sensor and self.info.setup.sensor != "hall"
        angle = self.link.get_optional(AP.HALL_PHI_E) if is_second else None
        return None if angle is None else 6 * angle / 65536

    def turns_unseen(self, sectors: float | None, start_sectors: float, start_rad: float) -> bool:
        """Whether the Hall sensors have moved on from there and the encoder has not."""
        moved = abs(math.remainder((sectors or 0.0) - start_sectors, 6))
        # It may have counted a little before it died.
        least_rad = max(2 * self.count_rad, math.tau / 12 / max(self.info.setup.pole_pairs, 1))  # half a sector
        return moved > CLEAR_SECTORS and abs(self.read_position() - start_rad) < least_rad

    def doubt_phase(self) -> None:
        """The encoder may have lost counts: too few to matter to the travel, but enough for a ripple."""
        self.note(origin_stamp_s=self.now_s())

    def read_origin_angle(self) -> float | None:
        """Where in a turn the origin is by the encoder's own count, which no program sets."""
        if (counter := ENCODER_COUNTERS.get(self.info.setup.sensor)) is None:
            return None
        way = -1 if self.link.get(AP.MOTOR_DIRECTION) else 1
        before_rad, counts, after_rad = self.read_position(), self.link.get_optional(counter), self.read_position()
        return None if counts is None else (way * counts * self.count_rad - (before_rad + after_rad) / 2) % math.tau

    def position_now_rad(self) -> float:
        return self.position_rad + self.speed_rad_s * (self.now_s() - self.position_s)

    def set_position(self, position_rad: float) -> None:
        self._counts, self.position_rad = None, position_rad
        self.read_position()

    def lose_origin(self) -> None:
        self.has_origin, self._counts = False, None
        self.publish(position_rad=None, origin_stamp_s=None)

    def read_supply(self) -> None:
        self.note(supply_v=self.link.get(AP.SUPPLY_VOLTAGE) / 10)

    def read_temperature(self) -> None:
        self.note(temperature_c=to_celsius(self.link.get(AP.CHIP_TEMPERATURE)))

    def note(self, **changes: Any) -> None:
        """Change the status, and pass it on at a leisurely rate."""
        self._unpublished |= changes
        if self.now_s() - self._published_s > PUBLISH_S:
            self.publish()

    def publish(self, **changes: Any) -> None:
        self.status = replace(self.status, **self._unpublished | changes)
        self._unpublished, self._published_s = {}, self.now_s()
        self.watcher.emit(self.status)

    def obey_stop(self) -> None:
        if reason := self.watcher.stop_reason():
            raise RunStopped(reason)

    def watch(self, duration_s: float) -> float:
        """Wait with an eye on the speed, which also feeds the heartbeat. Return the fastest reading."""
        until_s, fastest = self.now_s() + duration_s, 0.0
        while True:
            self.obey_stop()
            fastest = max(fastest, self.read_guarded_speed(), key=abs)
            if self.now_s() >= until_s:
                return fastest
