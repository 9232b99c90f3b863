"""Look a ripple map up where the rotor will be by the time that the current arrives.

A stepper's detents swing its rotor within a few ticks, so the last reading is already well out of date. The rotor is
therefore followed through the map and the currents sent, and each reading corrects that.
"""

import math
from typing import NamedTuple

from icl_core.drive.safety.machine import Loop
from icl_core.drive.safety.ripple import FINE_ORDER, fading_rad_s, sent_a

STEP_S = 0.002
CORRECTION = 1.4  # of the mean speed that a reading shows to be missing, as that has been growing since the last
TRUST = 0.8  # of the speed's estimated departure from its target; the whole of it would ring
SWING_SHARE, FORGETTING_S = 0.7, 0.3  # the map also fades for this share of the rotor's recent peak speed


class _Rotor(NamedTuple):
    time_s: float
    position_rad: float
    speed_rad_s: float


class Lookup:
    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        fine = [each for each in loop.ripple if each.order >= FINE_ORDER]
        self._fine_until_rad_s = max((fading_rad_s(each, loop.rate_hz)[1] for each in fine), default=0.0)
        self._rotor: _Rotor | None = None  # at the last reading, if that was in the last tick
        self._reckoned = (-math.inf, 0.0)  # a time and a position
        self._target_rad_s = self._swing_rad_s = 0.0
        self._before_a = self._current_a = self._since_s = 0.0  # the last two currents, and when the second set in

    def needs_position(self, target_rad_s: float) -> bool:
        """At every tick. For coarse orders, the speed fills in between occasional readings."""
        return abs(target_rad_s) < self._fine_until_rad_s

    def current_a(
        self, now_s: float, tick_s: float, target_rad_s: float, read: tuple[float, float], speed_rad_s: float
    ) -> float:
        """For a write that leaves now. `read` is when the position was last asked for, and the answer."""
        loop, arrival_s = self._loop, now_s + self._loop.current_lag_s
        self._swing_rad_s *= math.exp(-tick_s / FORGETTING_S)
        if self.needs_position(target_rad_s):
            self._rotor = rotor = self._corrected(*read, target_rad_s)
            self._swing_rad_s = max(self._swing_rad_s, SWING_SHARE * abs(rotor.speed_rad_s))
            rotor = rotor._replace(speed_rad_s=target_rad_s + TRUST * (rotor.speed_rad_s - target_rad_s))
            _, position_rad, speed_rad_s = self._advanced(rotor, self._current_a, arrival_s)
        else:
            since_s, position_rad = max(self._reckoned, read)
            self._rotor, self._reckoned = None, (now_s, position_rad + speed_rad_s * (now_s - since_s))
            position_rad = self._reckoned[1] + speed_rad_s * loop.current_lag_s
        position_rad += speed_rad_s * tick_s / 2
        fastest_rad_s = max(abs(target_rad_s), self._swing_rad_s)
        current_a = sum(
            sent_a(each, fastest_rad_s, loop.rate_hz, loop.current_lag_s) * each.wave(position_rad)
            for each in loop.ripple
        )
        self._before_a, self._current_a, self._since_s = self._current_a, current_a, arrival_s
        self._target_rad_s = target_rad_s
        return current_a

    def _corrected(self, time_s: float, position_rad: float, target_rad_s: float) -> _Rotor:
        if (last := self._rotor) is None or time_s <= last.time_s:
            return _Rotor(time_s, position_rad, target_rad_s)
        gained_rad_s = (target_rad_s - self._target_rad_s) / 2  # the table sees to that
        rotor = last._replace(speed_rad_s=last.speed_rad_s + gained_rad_s)
        rotor = self._advanced(
            self._advanced(rotor, self._before_a, min(self._since_s, time_s)), self._current_a, time_s
        )
        missing_rad_s = (position_rad - rotor.position_rad) / (time_s - last.time_s)
        return _Rotor(time_s, position_rad, rotor.speed_rad_s + gained_rad_s + CORRECTION * missing_rad_s)

    def _advanced(self, rotor: _Rotor, current_a: float, until_s: float) -> _Rotor:
        time_s, position_rad, speed_rad_s = rotor
        steps = max(math.ceil((until_s - time_s) / STEP_S), 1)
        step_s = (until_s - time_s) / steps
        for _ in range(steps):
            position_rad += speed_rad_s * step_s / 2
            left_a = current_a - sum(each.amplitude_a * each.wave(position_rad) for each in self._loop.ripple)
            speed_rad_s += left_a / self._loop.rotor_inertia_a_s2_rad * step_s
            position_rad += speed_rad_s * step_s / 2
        return _Rotor(until_s, position_rad, speed_rad_s)
