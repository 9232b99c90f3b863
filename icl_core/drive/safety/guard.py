"""Judge each reading of a run. An untuned loop lags and sticks a great deal, and none of that is a fault."""

import math
from collections import deque

from icl_core.drive.errors import RunAborted
from icl_core.drive.safety.machine import CLEAR_MOTION_RAD, PULSE_S, STALE_S, Follower, Loop, Machine
from icl_core.drive.safety.motor import Motor

MEMORY_S = 0.25  # the speed may be anything that the target or the model's speed was this recently
TOLERANCE = 0.25  # this and the other shares are of the run's size
PATIENCE_S = 0.06  # a flexible load throws the motor about for a moment
ESCAPE_GROWTH = 2.5  # a runaway gains this much more by the next reading than it did by the last
STILL, STANDSTILL_S = 0.02, 0.03
DRIFT_S, MODEL_STEP_S = 0.05, 0.01
SWING, SWINGS, SWINGS_WITHIN_S = 0.12, 6, 1.2
CURRENT_SWING = 0.7  # of the current limit
SATURATED_S = 1.0
WEIGHING_RAD, WEIGHING_S = 3.0, 0.1  # over which a change of weight is believed
FALLING = 0.5  # of the speed limit, which is far more than a jog asks for
FORESIGHT_S = 0.25  # for a motor that gains speed against its current

STALLED = "The motor stalled: it does not turn although current flows. Check for a jam, a hard stop or a dead sensor."
REVERSED = "The speed reads against the command. Check for a reversed sensor, or a rebound from a hard stop."
NEAR_THE_END = "The axis came too near the end of its travel. Make the move shorter or slower."
RAN_AWAY = "The motor ran away from its target. Check the sensor and the gains."
AGAINST_CURRENT = (
    "The motor gains speed against its current. Check the encoder's wiring, and reset the chip to align it."
)
OSCILLATING = "The velocity loop oscillates. Lower its gains."


class Swings:
    """The recent excursions of a signal to alternate sides."""

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self.peaks: deque[tuple[float, float]] = deque(maxlen=SWINGS)

    def add(self, time_s: float, value: float) -> None:
        if abs(value) < self._threshold:
            return
        if not self.peaks or self.peaks[-1][1] * value < 0:
            self.peaks.append((time_s, value))
        elif abs(value) > abs(self.peaks[-1][1]):
            self.peaks[-1] = (time_s, value)

    @property
    def sustained(self) -> bool:
        """Quick, and not dying away as a resonance would."""
        if len(self.peaks) < SWINGS:
            return False
        (first_s, first), (last_s, last) = self.peaks[0], self.peaks[-2]
        return last_s - first_s < SWINGS_WITHIN_S and abs(last) > 0.8 * abs(first)


class TravelGuard:
    """Enough for a run whose current limit keeps the load from going anywhere."""

    def __init__(self, axis: Motor) -> None:
        self._axis = axis

    def on_setpoints(self, time_s: float, target_rad_s: float, feedforward_a: float) -> None: ...

    def on_speed(self, time_s: float, speed_rad_s: float) -> None: ...

    def on_current(self, time_s: float, current_a: float) -> None: ...

    def on_position(self, time_s: float, position_rad: float) -> None:
        if min(self._axis.room_rad(-1), self._axis.room_rad(1)) < -CLEAR_MOTION_RAD:
            raise RunAborted(NEAR_THE_END, "travel")


class Guard(TravelGuard):
    def __init__(self, axis: Motor, loop: Loop) -> None:
        super().__init__(axis)
        self._loop, self._machine, start_s = loop, loop.machine, -1 / loop.rate_hz
        self._model = loop.machine and Follower(loop, loop.machine)
        self._model_s, self._setpoints = start_s, (0.0, loop.holding_a)
        size = loop.speed_rad_s
        self._still_rad_s = STILL * size if loop.machine else min(STILL * size, 0.1)
        # Sticking and slipping also swings the speed, but only a current that overcomes friction can drive a swing.
        friction_a = loop.machine.coulomb_a if loop.machine else loop.breakaway_a / 2
        swing_rad_s = min(max(SWING * size, 0.7 * friction_a / max(loop.gains.kp_a_s_rad, 1e-12)), 2 * size)
        if loop.machine:
            # Friction is higher at rest, and what it lets go of at breakaway speeds the motor up.
            self._breakaway_a = 2 * loop.machine.coulomb_a + 0.03 * loop.current_a
            self._slack_rad_s = TOLERANCE * size + loop.machine.coulomb_a / max(loop.gains.kp_a_s_rad, 1e-12)
            # The impulse that a standing rotor may swallow: it would have gained this much speed.
            self._stalled_a_s = (0.4 if loop.machine.can_run_away else 2) * size * loop.machine.inertia_a_s2_rad
        else:
            self._breakaway_a, self._slack_rad_s = 2.5 * loop.breakaway_a, 2 * size
            self._stalled_a_s = 2 * PULSE_S * self._breakaway_a
        self._recent = deque([(start_s, 0.0, 0.0)])
        self._astray_since_s = self._saturated_since_s = math.inf
        self._speed_s = self._current_s = self._moved_s = start_s
        self._impulse_a_s = self._drift_rad_s = self._speed_rad_s = self._deviation_rad_s = self._moved_at_rad = 0.0
        self._speed_swings, self._model_swings = Swings(swing_rad_s), Swings(0.08 * size)
        self._current_swings = Swings(CURRENT_SWING * loop.current_a)
        self._further_weight_a = 0.0
        self._position_rad, self._counted_rad, self._doubt_rad = axis.position_rad, 0.0, 0.0
        self._pushing_a, self._obeyed = 0.0, (start_s, 0.0)  # the time and speed when it last did as its current asks

    def on_setpoints(self, time_s: float, target_rad_s: float, feedforward_a: float) -> None:
        self._advance_model(time_s)
        self._setpoints = (target_rad_s, feedforward_a)

    def on_speed(self, time_s: float, speed_rad_s: float) -> None:
        dt_s, self._speed_s = time_s - self._speed_s, time_s
        unseen_rad_s = self._loop.speed_rad_s * min(dt_s * self._loop.rate_hz / 8, 2)  # between two readings
        self._doubt_rad += (0.3 * abs(speed_rad_s) + abs(speed_rad_s - self._speed_rad_s) + unseen_rad_s) * dt_s
        self._counted_rad += speed_rad_s * dt_s
        self._advance_model(time_s)
        if self._model:
            self._check_torque_sign(time_s, speed_rad_s, self._model)
        elif speed_rad_s * self._setpoints[0] < 0 and abs(speed_rad_s) > 1.2 * self._loop.speed_rad_s:
            raise RunAborted(REVERSED, "runaway")  # no lag of a jog explains that, and its slack is wide
        elif self._axis.limits.load_can_fall and abs(speed_rad_s) > FALLING * self._axis.limits.max_speed_rad_s:
            raise RunAborted(RAN_AWAY, "runaway")
        if self._machine and self._axis.limits.load_can_fall:
            self._weigh(dt_s, speed_rad_s, self._machine)
        self._speed_rad_s = speed_rad_s
        self._check_following(time_s, speed_rad_s)
        if self._model:
            self._check_escape(speed_rad_s, speed_rad_s - self._model.speed_rad_s)
            self._check_standstill(time_s, speed_rad_s, self._model)
        self._check_travel(dt_s, speed_rad_s)  # last, as it asks for a ramp, which a runaway leaves no time for

    def on_current(self, time_s: float, current_a: float) -> None:
        dt_s, self._current_s = time_s - self._current_s, time_s
        is_saturated, current_a = abs(current_a) >= 0.95 * self._loop.current_a, current_a - self._axis.load_a
        self._current_swings.add(time_s, current_a - (self._model.current_a if self._model else self._loop.holding_a))
        if self._current_swings.sustained:
            raise RunAborted(OSCILLATING, "oscillation")
        stuck = abs(self._axis.speed_rad_s) < self._still_rad_s
        if not (stuck and is_saturated):
            self._saturated_since_s = math.inf
        self._saturated_since_s = min(self._saturated_since_s, time_s)
        self._pushing_a = pushing_a = current_a - self._loop.holding_a
        pushing_a -= self._further_weight_a
        surplus_a = math.copysign(max(abs(pushing_a) - self._breakaway_a, 0.0), pushing_a)
        self._impulse_a_s = self._impulse_a_s + surplus_a * min(dt_s, 2 / self._loop.rate_hz, 0.02) if stuck else 0.0
        if abs(self._impulse_a_s) > self._stalled_a_s or time_s - self._saturated_since_s > SATURATED_S:
            raise RunAborted(STALLED, "stall")

    def on_position(self, time_s: float, position_rad: float) -> None:
        """Where the two come from different sensors, this catches the failure of either."""
        mismatch_rad = position_rad - self._position_rad - self._counted_rad
        uncounted_s = 0.03 + max(time_s - self._speed_s, 1 / self._loop.rate_hz)
        allowed_rad = self._doubt_rad + 3 * self._axis.count_rad + self._loop.speed_rad_s * uncounted_s
        self._position_rad, self._counted_rad, self._doubt_rad = position_rad, 0.0, 0.0
        if abs(mismatch_rad) > allowed_rad and not self._axis.has_one_sensor:
            raise RunAborted("The position and the speed disagree. Check the sensors and their counts.", "sensor")

    def _weigh(self, dt_s: float, speed_rad_s: float, machine: Machine) -> None:
        """An arm's weight changes as it swings, and holding that is no stall. A jam is too sudden to pass for it."""
        mean_rad_s = (speed_rad_s + self._speed_rad_s) / 2
        left_a = self._pushing_a - math.copysign(machine.friction_a(mean_rad_s), mean_rad_s) - self._further_weight_a
        impulse_a_s = left_a * dt_s - machine.inertia_a_s2_rad * (speed_rad_s - self._speed_rad_s)
        self._further_weight_a += impulse_a_s * min(abs(mean_rad_s) / WEIGHING_RAD, 0.5 / max(dt_s, WEIGHING_S))

    def _advance_model(self, time_s: float) -> None:
        if self._model:
            dt_s = time_s - self._model_s
            steps = math.ceil(dt_s / MODEL_STEP_S) if dt_s > 5 * MODEL_STEP_S else 1  # a link that was held up
            for _ in range(steps):
                self._model.step(dt_s / steps, *self._setpoints)
        self._model_s = time_s

    def _check_following(self, time_s: float, speed_rad_s: float) -> None:
        recent, target_rad_s = self._recent, self._setpoints[0]
        expected_rad_s = self._model.speed_rad_s if self._model else 0.0
        recent.append((time_s, min(target_rad_s, expected_rad_s), max(target_rad_s, expected_rad_s)))
        while len(recent) > 3 and recent[1][0] < time_s - MEMORY_S:
            recent.popleft()
        if recent[-1][1] <= speed_rad_s <= recent[-1][2]:
            self._astray_since_s = math.inf
            return
        nearest_rad_s = min(max(speed_rad_s, min(low for _, low, _ in recent)), max(high for _, _, high in recent))
        error_rad_s = speed_rad_s - nearest_rad_s
        self._speed_swings.add(time_s, error_rad_s)
        if self._speed_swings.sustained:
            raise RunAborted(OSCILLATING, "oscillation")
        if abs(error_rad_s) < self._slack_rad_s:
            self._astray_since_s = math.inf
            return
        self._astray_since_s = min(self._astray_since_s, time_s)
        along_rad_s = speed_rad_s if nearest_rad_s > 0 else -speed_rad_s
        should_move = abs(nearest_rad_s) > self._slack_rad_s
        if should_move and abs(speed_rad_s) < self._still_rad_s:
            raise RunAborted(STALLED, "stall")
        if should_move and along_rad_s < 0:
            raise RunAborted(REVERSED, "runaway")
        if time_s - self._astray_since_s > PATIENCE_S:
            if 0 < along_rad_s < abs(nearest_rad_s):
                message = "The following error is too large. Check the load and the supply, or lower the speed."
                raise RunAborted(message, "following")
            raise RunAborted(RAN_AWAY, "runaway")

    def _check_standstill(self, time_s: float, speed_rad_s: float, model: Follower) -> None:
        """A dead sensor reads as a stall, while the motor may be running away."""
        if abs(speed_rad_s) > self._still_rad_s:
            self._moved_s, self._moved_at_rad = time_s, model.position_rad
        should_move = min(abs(model.speed_rad_s), abs(self._setpoints[0])) > self._slack_rad_s
        unseen_rad = 3 * self._axis.count_rad * self._axis.has_one_sensor  # Hall sensors need a few edges
        is_overdue = time_s - self._moved_s > STANDSTILL_S and abs(model.position_rad - self._moved_at_rad) > unseen_rad
        if speed_rad_s:
            self._model_swings.peaks.clear()
        if self._axis.count_rad < CLEAR_MOTION_RAD or not self._axis.has_one_sensor:
            self._model_swings.add(time_s, model.speed_rad_s)
        if (should_move and is_overdue) or len(self._model_swings.peaks) > 3:  # a stuck rotor would have twitched
            raise RunAborted(STALLED, "stall")

    def _check_escape(self, speed_rad_s: float, deviation_rad_s: float) -> None:
        """On a slow link, waiting for one more reading can be too late for the speed limit."""
        growth_rad_s, self._deviation_rad_s = deviation_rad_s - self._deviation_rad_s, deviation_rad_s
        escapes = abs(speed_rad_s + ESCAPE_GROWTH * growth_rad_s) > self._axis.limits.max_speed_rad_s
        if escapes and abs(deviation_rad_s) > self._slack_rad_s and growth_rad_s * deviation_rad_s > 0:
            is_still = abs(speed_rad_s) < self._slack_rad_s / 4
            raise RunAborted(STALLED, "stall") if is_still else RunAborted(RAN_AWAY, "runaway")

    def _check_torque_sign(self, time_s: float, speed_rad_s: float, model: Follower) -> None:
        """Lost encoder counts can reverse the torque. A target may chase the speed, and hide that."""
        ahead_rad_s = math.copysign(1.0, speed_rad_s) * (speed_rad_s - model.speed_rad_s)
        gains = abs(speed_rad_s) > abs(self._speed_rad_s) and ahead_rad_s > SWING * self._loop.speed_rad_s
        if self._pushing_a * speed_rad_s >= 0 or not gains:
            self._obeyed = (time_s, abs(speed_rad_s))
            return
        for_s, gained_rad_s = time_s - self._obeyed[0], abs(speed_rad_s) - self._obeyed[1]
        if (
            for_s > PATIENCE_S
            and abs(speed_rad_s) + gained_rad_s * FORESIGHT_S / for_s > self._axis.limits.max_speed_rad_s
        ):
            raise RunAborted(AGAINST_CURRENT, "runaway")

    def _check_travel(self, dt_s: float, speed_rad_s: float) -> None:
        travel_rad = self._axis.limits.travel_rad
        # A flexible axis twitches, which takes it nowhere.
        self._drift_rad_s += (speed_rad_s - self._drift_rad_s) * min(dt_s / DRIFT_S, 1.0)
        speed_rad_s = self._drift_rad_s
        if travel_rad is None or abs(speed_rad_s) < STILL * self._loop.speed_rad_s:
            return
        # Were the link lost, the axis would coast from its own speed, but until then it follows the setpoints.
        ends = [high if speed_rad_s > 0 else -low for _, low, high in (self._recent[0], self._recent[-1])]
        asked_rad_s = 1.5 * max(*ends, 0.0)
        reserve_rad = math.copysign(min(abs(speed_rad_s), asked_rad_s), speed_rad_s) * STALE_S
        if self._machine:
            reserve_rad += self._machine.reserve_rad(speed_rad_s) - speed_rad_s * STALE_S
        reach_rad = self._axis.position_now_rad() + reserve_rad
        if reach_rad > travel_rad[1] if speed_rad_s > 0 else reach_rad < travel_rad[0]:
            raise RunAborted(NEAR_THE_END, "travel")
