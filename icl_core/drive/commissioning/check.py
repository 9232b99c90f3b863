"""The check before the first run. Each step measures what the next would otherwise have to assume."""

import math
from dataclasses import replace

import numpy as np

from icl_core.drive.commissioning import brake, estimates, probes
from icl_core.drive.commissioning.probes import Breakaway
from icl_core.drive.commissioning.report import CheckReport
from icl_core.drive.errors import RunAborted
from icl_core.drive.safety.guard import TravelGuard
from icl_core.drive.safety.machine import SLOW_LINK_HZ, STALE_S, Loop, Machine
from icl_core.drive.safety.plan import Plan, unseen_speed_rad_s
from icl_core.drive.streaming.events import Chunk
from icl_core.drive.streaming.stream import Stream
from icl_core.drive.streaming.trace import Trace
from icl_core.drive.tmc9660.motor.axis import Axis
from icl_core.drive.tmc9660.motor.power import CURRENT_SHARE, energized
from icl_core.drive.tmc9660.motor.timing import LinkTiming, time_link
from icl_core.drive.tmc9660.units import MAX_GAIN, MAX_OFFSET_A
from icl_core.errors import DriveError
from icl_core.jobs import Progress
from icl_core.signals import PiGains
from icl_core.signals.chip import TYPICAL_CURRENT_LAG_S
from icl_core.signals.units import RPM

STEP_SHARE, PROBE_SHARE = 0.6, 0.3  # of the current that moved the rotor
OFFSET_SCALES = (1.0, math.sqrt(0.5), math.sqrt(2))  # the likeliest first; the others are peak against RMS
DOUBT_PER_NOISE, CLEAR_DOUBT, HOPELESS_DOUBT = 0.35, 0.06, 0.3  # of a step's measured size
LEAST_OFFSET_SCALE = 0.25
SLOW_CURRENT_S, LONGEST_LAG_S = 5e-3, 0.04

PROBE_SPEED, PROBE_S, PROBE_TICKS = 0.1, 0.15, 6  # the speed is a share of the limit
MOST_STEPS, MOST_PROBES, MOST_CYCLES = 5, 8, 5
AGREES = 0.15  # a measured gain this near its assumed value confirms the assumption

JOG_SPEED, JOG_CURRENT = 0.3, 0.4  # shares of the limits
JOG_RAMP_S, JOG_HOLD_S = (0.2, 0.6), 0.3
# Each trial's gains, per unit of the rough inertia. A rotor that sticks needs more integral action, and little more kp:
# the more friction dominates, and the slower the link, the further that inertia errs on the high side.
JOG_KI_PER_S2 = (32.0, 192.0, 1728.0)
JOG_KP_PER_S, SLOW_LINK_JOG_KP_PER_S = (8.0, 24.0, 40.0), (8.0, 8.0, 8.0)
SCALE_TOLERANCE = 0.1

NO_FEEDFORWARD = "This chip does not add TORQUE_OFFSET in velocity mode, so it cannot play a feedforward table."


def _contradiction(measured: float, assumed: float, clarity: float) -> float:
    """Their ratio, or 1 unless it is beyond doubt."""
    if not (0 < measured < math.inf and assumed):
        return 1.0
    return measured / assumed if abs(math.log(measured / assumed)) > AGREES + 1 / clarity else 1.0


def check(axis: Axis) -> CheckReport:
    axis.watcher.emit(Progress("Timing the link", 0.0))
    return _Check(axis, time_link(axis)).run()


class _Check:
    def __init__(self, axis: Axis, timing: LinkTiming) -> None:
        self.axis, self.limits, self.timing, self.scale = axis, axis.limits, timing, axis.info.scale
        self.lag_s: float | None = None
        self.noise_a = self.offset_doubt = 0.0
        self.steps: list[tuple[float, float, float]] = []  # each one's scale, lag and weight
        self.target_steps: list[tuple[float, float]] = []
        self.target_share = 1.0  # of a step of the torque target, which the current reaches in that time
        self.keeps_integral = True

    def run(self) -> CheckReport:
        axis = self.axis
        if self.limits.load_can_fall:
            self._begin("Testing the brake", 0.0)
            brake_a = brake.test_brake(axis)
            self._begin("Weighing the load", 0.1)
            breakaway = brake.weigh(axis)._replace(brake_a=brake_a)
        else:
            self._begin("Checking the sensor's sign", 0.0)
            breakaway = probes.pulse_until_moving(axis)
        self._begin("Checking the feedforward input", 0.3)
        step_a = breakaway.brake_a / 2 or STEP_SHARE * self._gentle_a(breakaway)
        self._step_offset(step_a)
        if self.limits.load_can_fall and not self.scale.offset_scale:
            raise DriveError(f"{NO_FEEDFORWARD} Without it, a load that can fall would drop as its brake opens.")
        self._begin("Measuring the PI gains", 0.45)
        self._probe_gains(breakaway)
        self._begin("Jogging", 0.65)
        machine, holding_a = self._jog(breakaway)
        self._confirm_offset(step_a, machine)
        machine = replace(machine, delay_s=self.scale.filter_delay_s + self._lag_s + 0.5 / self.scale.loop_rate_hz)
        if (alignment := axis.info.alignment) and alignment.repeats:
            machine = replace(machine, start_shift_rad=alignment.reach_rad)
        found = self.scale.gains_from_chip(axis.info.chip_gains)
        gains = replace(found, ki_a_rad=found.ki_a_rad * self.keeps_integral)
        notices = self._notices(machine)
        return CheckReport(
            self.limits, self.timing, self.scale, gains, machine, holding_a, self.lag_s, self.keeps_integral, notices
        )

    def _begin(self, stage: str, fraction: float) -> None:
        self.axis.obey_stop()
        self.axis.watcher.emit(Progress(stage, fraction))

    def _loop(self, gains: PiGains, current_a: float, speed_rad_s: float) -> Loop:
        chip = self.scale.gains_to_chip(gains)
        current_a = min(current_a, CURRENT_SHARE * self.limits.max_current_a)
        return Loop(self.timing.rate_hz, self.scale.gains_from_chip(chip), chip, current_a, speed_rad_s)

    def _record(self, loop: Loop, corners_s: list[float], speeds: list[float], *, probing: bool = False) -> Trace:
        targets = np.interp(np.arange(corners_s[-1] * loop.rate_hz + 1) / loop.rate_hz, corners_s, speeds).tolist()
        chunks: list[Chunk] = []
        plan = Plan(loop.rate_hz, targets, [loop.holding_a] * len(targets))
        with energized(self.axis, loop, release_brake=not probing):
            Stream(self.axis, loop, chunks.append, TravelGuard(self.axis) if probing else None).run(plan.at)
        return Trace(chunks)

    def _gentle_a(self, breakaway: Breakaway) -> float:
        """A current that gets the load nowhere within a heartbeat, for its friction or for its inertia."""
        speed_rad_s = min(PROBE_SPEED * self.limits.max_speed_rad_s, 0.1 * self.axis.room_rad(self.axis.roomy_way()))
        by_inertia_a = breakaway.rough_inertia_a_s2_rad * speed_rad_s / STALE_S
        return min(max(breakaway.current_a, by_inertia_a), 0.8 * self.limits.max_current_a)

    def _step_offset(self, step_a: float, *, brisk: bool = False) -> None:
        """With both gains at zero, the current is the offset's alone. Each step adds to the earlier ones.

        A slow current loop falls short as a weak input does. The same step of the torque target tells them apart.
        """
        step_a, way = min(step_a, MAX_OFFSET_A, 0.6 * self.limits.max_current_a), self.axis.roomy_way()
        loop = self._loop(PiGains(0.0, 0.0), 1.6 * step_a, PROBE_SPEED * self.limits.max_speed_rad_s)
        offset_scale, self.lag_s, self.offset_doubt = 0.0, None, 0.0
        if step := probes.step_current(self.axis, loop, way * step_a, brisk=brisk):
            fit = estimates.fit_step(step)
            self.noise_a = max(fit.noise_a, self.scale.amperes_per_count / 2)
            share, doubt = fit.change_a / (way * step_a), DOUBT_PER_NOISE * self.noise_a / step_a
            self.steps.append((share, fit.lag_s, doubt**-2))
            if abs(share) < 1 - SCALE_TOLERANCE:
                self._step_target(loop, step_a, doubt, brisk=brisk)
            shares, lags_s, weights = zip(*self.steps, strict=True)
            scale, self.offset_doubt = float(np.average(shares, weights=weights)), sum(weights) ** -0.5
            if abs(scale) > LEAST_OFFSET_SCALE:
                scale /= self.target_share
                near = (each for each in OFFSET_SCALES if abs(abs(scale) - each) < max(0.1, 2.5 * self.offset_doubt))
                offset_scale = math.copysign(next(near, scale), scale)
                self.lag_s = min(float(np.average(lags_s, weights=weights)), LONGEST_LAG_S)
        self.scale = replace(self.scale, offset_scale=offset_scale)

    def _step_target(self, loop: Loop, step_a: float, doubt: float, *, brisk: bool) -> None:
        """Refuse a current loop so slow that no velocity loop around it keeps to a move."""
        step_a *= self.axis.roomy_way()
        if (step := probes.step_current(self.axis, loop, step_a, brisk=brisk, by_offset=False)) is None:
            return
        self.target_steps.append((estimates.fit_step(step).change_a / step_a, doubt**-2))
        shares, weights = zip(*self.target_steps, strict=True)
        share, doubt = max(float(np.average(shares, weights=weights)), 0.01), sum(weights) ** -0.5
        self.target_share = share if share + 2 * doubt < 1 - SCALE_TOLERANCE / 2 else 1.0
        if share + 3 * doubt < -math.expm1(-step.time_s.max() / LONGEST_LAG_S):
            lag_s = -step.time_s.max() / math.log1p(-share)
            p, i = (
                min(round(max(gain, 1) * lag_s / SLOW_CURRENT_S), MAX_GAIN) for gain in probes.current_gains(self.axis)
            )
            raise DriveError(
                f"The current follows its setpoint about {lag_s * 1e3:.0f} ms late, too slowly to control a move. "
                f"Tune the current loop in the TMCL-IDE, starting from TORQUE_P {p} and TORQUE_I {i}."
            )

    def _confirm_offset(self, gentle_a: float, machine: Machine) -> None:
        """A noisy answer is measured again, harder now that the load is known. A surprising one needs more proof."""
        step_a = gentle_a if self.limits.load_can_fall else max(gentle_a, self._brisk_a(machine))
        while len(self.steps) < MOST_STEPS and self.offset_doubt > CLEAR_DOUBT / (1 + (self.scale.offset_scale != 1)):
            self._step_offset(step_a, brisk=step_a > gentle_a)
        if self.offset_doubt > HOPELESS_DOUBT:
            raise DriveError(
                f"The current reading has {self.noise_a * 1e3:.0f} mA of noise, which hides the {step_a * 1e3:.0f} mA "
                "that this load takes. Raise the current amplifier's gain, or add a load."
            )

    def _brisk_a(self, machine: Machine) -> float:
        """The current that takes the load to a low speed within a step, and leaves it room to stop."""
        speed_rad_s = 2 * PROBE_SPEED * self.limits.max_speed_rad_s
        while machine.reserve_rad(2 * speed_rad_s) > self.axis.room_rad(self.axis.roomy_way()):
            speed_rad_s *= 0.8
        return 0.7 * machine.coulomb_a + machine.inertia_a_s2_rad * speed_rad_s / probes.STEP_S

    def _probe_gains(self, breakaway: Breakaway) -> None:
        """Find the PI's arithmetic, with too little current to go anywhere.

        The manual leaves a factor of 256 open, so each trial assumes the strongest reading that is still possible.
        """
        way, half_s = self.axis.roomy_way(), max(PROBE_S, PROBE_TICKS / self.timing.rate_hz, 6 * self._lag_s)
        speed_rad_s = min(PROBE_SPEED * self.limits.max_speed_rad_s, 0.2 * self.axis.room_rad(way) / half_s)
        gentle_a = self._gentle_a(breakaway)
        kp = min(PROBE_SHARE * gentle_a / speed_rad_s, 40 * breakaway.rough_inertia_a_s2_rad)
        needed_ticks = (8 * self.noise_a / (kp * speed_rad_s)) ** 2
        halves = 2 * min(math.ceil(needed_ticks / (2 * half_s * self.timing.rate_hz) + 1e-9), MOST_CYCLES)
        corners_s = [half_s * (half + part) for half in range(halves) for part in (0, 0.999)]
        speeds = [way * speed_rad_s * (-1) ** half for half in range(halves) for _ in range(2)]

        def loop_with(gains: PiGains) -> Loop:
            return self._loop(gains, kp * speed_rad_s / PROBE_SHARE, speed_rad_s)

        def probe(gains: PiGains) -> estimates.GainsFit:
            trace = self._record(loop_with(gains), corners_s, speeds, probing=True)
            return estimates.fit_gains(trace, loop_with(gains), self._lag_s)

        factor = 1.0
        for _ in range(MOST_PROBES):
            self.scale = replace(self.scale, p_factor=factor, i_factor=factor)
            if 0.3 < (ratio := probe(PiGains(kp, 0.0)).kp / kp) < 2.2:  # near enough for the jog to measure it better
                break
            factor *= 4.0 if ratio > 1 else 1 / 16
        else:
            raise DriveError("The current does not answer to the velocity gains as a PI's would. Check the firmware.")

        ki = 2 * kp / half_s
        self.scale = replace(self.scale, series_pi=int(probe(PiGains(0.0, ki)).ki < 0.3 * ki))  # it needs P to act
        loop = loop_with(PiGains(kp, ki / 2))
        self.keeps_integral = not probes.rewrite_clears_integrator(self.axis, loop, way * speed_rad_s)

    @property
    def _lag_s(self) -> float:
        return self.lag_s or TYPICAL_CURRENT_LAG_S

    def _jog(self, breakaway: Breakaway) -> tuple[Machine, float]:
        """Out and back under gains of the check's own, as those on the chip may be of any size."""
        info, filter_s = self.axis.info, self.scale.filter_delay_s
        kps_per_s = SLOW_LINK_JOG_KP_PER_S if self.timing.rate_hz < SLOW_LINK_HZ else JOG_KP_PER_S
        for trial in zip(kps_per_s, JOG_KI_PER_S2, strict=True):
            corners_s, speeds = self._jog_corners(breakaway)
            kp, ki = (gain * breakaway.rough_inertia_a_s2_rad for gain in trial)
            most_a = abs(breakaway.holding_a) + 3 * breakaway.current_a
            most_a += 2 * breakaway.rough_inertia_a_s2_rad * max(speeds) / JOG_RAMP_S[0]
            loop = self._loop(PiGains(kp, ki * self.keeps_integral), most_a, max(speeds))
            loop = replace(loop, breakaway_a=breakaway.current_a)
            if self.limits.load_can_fall:
                loop = replace(loop, holding_a=breakaway.holding_a, offset_scale=self.scale.offset_scale)
            trace = self._record(loop, corners_s, speeds)
            if fit := estimates.fit_machine(trace, loop, filter_s, breakaway):
                break
        else:
            message = "The motor did not follow a small jog. Check for a jam, and the current limit."
            raise RunAborted(message + probes.locked_hint(self.axis), "stall")
        machine, load_a = fit
        ratio, doubt = estimates.position_per_speed(trace, filter_s)
        if abs(ratio - 1) > SCALE_TOLERANCE + doubt:
            raise RunAborted(
                f"In a jog the position moved {ratio:.3g} times as far as the speed implies. "
                "Check the pole pairs and the encoder's counts.",
                "sensor",
            )
        held_a = machine.friction_a(loop.speed_rad_s) + 0.02 * self.limits.max_current_a
        if not self.limits.load_can_fall and abs(load_a) > held_a:
            raise DriveError(
                f"A constant load of {load_a:.2g} A outweighs the friction, so this axis can run away with the motor "
                "off. State that its load can fall (--load-can-fall); it then needs a brake."
            )
        self._confirm_gains(trace, loop)
        machine = estimates.with_top_speed(machine, trace, info.usable_supply, JOG_CURRENT * self.limits.max_current_a)
        return replace(
            machine, brake_a=breakaway.brake_a, can_run_away=not info.has_one_sensor
        ), load_a * self.limits.load_can_fall

    def _jog_corners(self, breakaway: Breakaway) -> tuple[list[float], list[float]]:
        """As fast as leaves room to coast in. Near an end of the travel, it finishes further from that end."""
        way, inertia = self.axis.roomy_way(), breakaway.rough_inertia_a_s2_rad
        rough = Machine(inertia, 0.2 * breakaway.current_a, 0.0, breakaway.brake_a)
        acceleration = JOG_CURRENT * (self.limits.max_current_a - abs(breakaway.holding_a)) / inertia
        speed = min(JOG_SPEED * self.limits.max_speed_rad_s, acceleration * JOG_RAMP_S[1])
        while True:
            ramp_s, hold_s = max(speed / acceleration, JOG_RAMP_S[0]), max(JOG_HOLD_S, 6 / self.timing.rate_hz)
            out_rad, reserve_rad = speed * (ramp_s + 1.5 * hold_s), rough.reserve_rad(1.4 * speed)
            shift_rad = max(reserve_rad + 0.3 * out_rad - self.axis.room_rad(-way), 0.0)
            if shift_rad + out_rad + reserve_rad < 0.9 * self.axis.room_rad(way):
                break
            speed *= 0.8
        half_s = ramp_s / 2
        spans_s = [0, half_s, hold_s, half_s, hold_s + shift_rad / speed, 2 * ramp_s, hold_s, half_s, hold_s, half_s]
        return np.cumsum(spans_s).tolist(), [
            way * speed * share for share in (0, 0.5, 0.5, 1, 1, -1, -1, -0.5, -0.5, 0)
        ]

    def _confirm_gains(self, trace: Trace, loop: Loop) -> None:
        """Where the jog shows a gain clearly, and contradicts the probes, it counts."""
        fit, scale = estimates.fit_gains(trace, loop, self._lag_s), self.scale
        p_ratio = _contradiction(fit.kp, loop.gains.kp_a_s_rad, fit.kp_clarity)
        i_ratio = _contradiction(fit.ki, p_ratio * loop.gains.ki_a_rad, fit.ki_clarity)
        self.scale = replace(scale, p_factor=scale.p_factor * p_ratio, i_factor=scale.i_factor * p_ratio * i_ratio)

    def _notices(self, machine: Machine) -> tuple[str, ...]:
        notices = []
        if not self.scale.offset_scale:
            notices.append(f"{NO_FEEDFORWARD} Captures still work.")
        elif self.scale.offset_scale != 1:
            notices.append(f"TORQUE_OFFSET acts with a scale of {self.scale.offset_scale:.2f}, which is allowed for.")
        if self._lag_s > SLOW_CURRENT_S:
            notices.append(
                f"The current follows TORQUE_OFFSET {self._lag_s * 1e3:.0f} ms late, which blunts any feedforward. "
                "Tune the current loop (TORQUE_P and TORQUE_I) in the TMCL-IDE."
            )
        if self.timing.rate_hz < SLOW_LINK_HZ:
            notices.append(
                f"This link streams only {self.timing.rate_hz:.0f} samples a second, which hides resonances and slows "
                "the guards. A direct UART with a low-latency adapter, or a V3 bridge, gives better tables."
            )
        if threshold := self.axis.info.meter_threshold:
            notices.append(
                f"Runs raise VELOCITY_METER_SWITCH_THRESHOLD to {threshold}, or each Hall edge would be a spike in "
                "the speed. Set it so in your firmware too."
            )
        loop = self._loop(PiGains(0.0, 0.0), math.inf, 0.0)
        if (unseen_rad_s := unseen_speed_rad_s(loop, machine)) > self.limits.max_speed_rad_s / 2:
            notices.append(
                f"If its encoder fails, this motor can gain {unseen_rad_s / RPM:.0f} rpm before the link shows it, "
                "and so pass the speed limit. Lower the current limit or OUTPUT_VOLTAGE_LIMIT, or use a faster link."
            )
        if not self.keeps_integral:
            notices.append("This chip clears its integrator whenever the target is written, so runs use kp alone.")
        if machine.top_speed_rad_s < self.limits.max_speed_rad_s:
            notices.append(f"The supply drives this motor to about {machine.top_speed_rad_s / RPM:.0f} rpm at most.")
        return tuple(notices)
