"""Bring a limited axis to a position, with a slow position loop on the host."""

import math

from icl_core.drive.errors import RunAborted
from icl_core.drive.safety.machine import Loop, Machine
from icl_core.drive.tmc9660.motor.axis import Axis

HOMING_SPEED = 0.3  # of the limit
GAIN_PER_S = 1.2  # slow enough that the room to stop in never reaches past the goal
COASTING_SHARE = 0.3
CREEP_SHARE = 0.1  # of the loop's speed
ACCELERATION_SHARE = 0.3  # of the current limit
RAMP_S = 0.3
SLACK_S = 10.0


class Homing:
    def __init__(self, axis: Axis, loop: Loop, machine: Machine, goal_rad: float, tolerance_rad: float) -> None:
        self._axis, self._loop, self._machine = axis, loop, machine
        self._goal_rad, self._tolerance_rad = goal_rad, tolerance_rad
        self._direction = math.copysign(1.0, goal_rad - axis.position_rad)
        self._acceleration = min(
            ACCELERATION_SHARE * loop.current_a / machine.inertia_a_s2_rad, loop.speed_rad_s / RAMP_S
        )
        self._creep_rad_s = min(CREEP_SHARE * loop.speed_rad_s, 2 * tolerance_rad)
        self._push_a = self._time_s = 0.0
        distance_rad = abs(goal_rad - axis.position_rad)
        self._longest_s = SLACK_S + 4 * distance_rad / self._speed_rad_s(distance_rad, math.inf)

    def at(self, time_s: float) -> tuple[float, float] | None:
        left_rad = self._direction * (self._goal_rad - self._axis.position_now_rad())
        if left_rad < self._tolerance_rad / 2:
            return None
        if time_s > self._longest_s:
            raise RunAborted("The axis did not get to the start of the move in time. Check for a jam.", "following")
        speed_rad_s = self._speed_rad_s(left_rad, time_s)
        if not self._loop.gains.ki_a_rad:  # stand in for the chip's integrator
            lacking_a = self._loop.gains.kp_a_s_rad * (speed_rad_s - self._direction * self._axis.speed_rad_s)
            self._push_a += lacking_a * (time_s - self._time_s) / RAMP_S
            self._time_s = time_s
        friction_a = self._machine.friction_a(speed_rad_s) * min(time_s / RAMP_S, 1.0) + self._push_a
        return self._direction * speed_rad_s, self._loop.holding_a + self._direction * friction_a

    def _speed_rad_s(self, left_rad: float, time_s: float) -> float:
        slowing = min(COASTING_SHARE * self._machine.coasting_rad_s2(self._axis.speed_rad_s + 1e-3), self._acceleration)
        approach_rad_s = max(min(GAIN_PER_S * left_rad, math.sqrt(2 * slowing * left_rad)), self._creep_rad_s)
        return min(approach_rad_s, self._loop.speed_rad_s, self._acceleration * max(time_s, 0.0))
