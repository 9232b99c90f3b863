"""A rough, rigid picture of the machine, as the check measures it: enough to preview a move and to guard it."""

import math
from dataclasses import dataclass

from icl_core.drive.safety.ripple import Harmonic
from icl_core.signals import PiGains
from icl_core.signals.chip import TYPICAL_CURRENT_LAG_S

HEARTBEAT_S = 0.397  # an odd figure, by which a chip that has not been reset since is recognised
SHORT_HEARTBEAT_S = 0.097  # while the torque is not under closed-loop control
PATIENT_HEARTBEAT_S = 0.197  # in its place, on a computer that has been seen to stall
TRIP_HEARTBEAT_S = 0.003  # runs out at once: one frame that both closes the brake and switches off
STALE_S = 0.45  # how long a setpoint can outlive the link: the heartbeat, and the tick that sent it
CLEAR_MOTION_RAD = 0.03  # more than friction and cogging give elastically
PULSE_S = 0.02  # of torque, which is enough to show that a rotor can move
WEIGHING = 1.5  # times the friction: how far the current at a stop may be from the weight
SLOW_LINK_HZ = 40.0
FRICTION_TRUST = 0.7  # friction falls as a machine warms up, and the inertia is only an estimate


@dataclass(frozen=True)
class Machine:
    inertia_a_s2_rad: float
    coulomb_a: float
    viscous_a_s_rad: float
    brake_a: float = 0.0  # what a falling load's brake has been shown to hold, beyond the weight
    top_speed_rad_s: float = math.inf  # where the back-EMF reaches the supply
    delay_s: float = 0.0  # around the velocity loop
    can_run_away: bool = False  # the speed has a sensor of its own, so commutation outlives its failure
    start_shift_rad: float = 0.0  # how far every switch-on may move it, on a drive that aligns its encoder each time

    def friction_a(self, speed_rad_s: float) -> float:
        return self.coulomb_a + self.viscous_a_s_rad * abs(speed_rad_s)

    def coasting_rad_s2(self, speed_rad_s: float) -> float:
        """The mean deceleration from this speed, with the motor off."""
        return FRICTION_TRUST * max(self.friction_a(speed_rad_s / 2), self.brake_a, 1e-9) / self.inertia_a_s2_rad

    def reserve_rad(self, speed_rad_s: float) -> float:
        """How far the axis runs on if the link is lost at this speed; signed like the speed."""
        return speed_rad_s * (STALE_S + abs(speed_rad_s) / (2 * self.coasting_rad_s2(speed_rad_s)))

    def speed_for_rad_s(self, reserve_rad: float) -> float:
        """A speed that needs no more room than this."""
        slowing = self.coasting_rad_s2(0.0)
        return slowing * (math.sqrt(STALE_S**2 + 2 * max(reserve_rad, 0.0) / slowing) - STALE_S)


@dataclass(frozen=True)
class Loop:
    """Everything that one run is set up and guarded with."""

    rate_hz: float
    gains: PiGains
    chip_gains: tuple[int, ...]  # the same as the drive holds them, which nothing here looks into
    current_a: float  # the limit that the drive is given
    speed_rad_s: float  # the size of the run, which the guards' tolerances follow
    machine: Machine | None = None  # None until it has been measured
    holding_a: float = 0.0  # the weight of a load that can fall
    offset_scale: float = 0.0  # the current for each ampere of the drive's feedforward input; 0 leaves that alone
    most_feedforward_a: float = math.inf  # that the input can give
    breakaway_a: float = math.inf  # what is known to move the rotor, while there is no `machine`
    update_s: float = 0.0  # the period of the drive's own velocity loop
    filter_delay_s: float = 0.0  # of the speed that the drive reports
    current_lag_s: float = TYPICAL_CURRENT_LAG_S
    ripple: tuple[Harmonic, ...] = ()  # looked up at the measured position
    rotor_inertia_a_s2_rad: float = math.inf  # what that ripple shakes, without a load behind a spring
    reads_position: bool = False  # at every tick
    chip_notch: tuple[int, ...] = ()
    peak_rad_s: float = 0.0  # of a move in position mode,
    fastest_target_rad_s: float = math.inf  # and what the position loop may ask for to catch up with it


class Follower:
    """The loop closed around the rigid machine. Steps are implicit, so they may be of any length."""

    def __init__(self, loop: Loop, machine: Machine) -> None:
        self._kp, self._ki = loop.gains.kp_a_s_rad, loop.gains.ki_a_rad
        self._limit_a, self._holding_a, self._machine = loop.current_a, loop.holding_a, machine
        self._damping = max(self._kp + machine.viscous_a_s_rad, 1e-12)
        self._settled = -math.expm1(-self._damping * STALE_S / machine.inertia_a_s2_rad)
        self._overshoot = 0.7 * min(self._ki * machine.inertia_a_s2_rad / self._damping**2, 1.0)
        self._position_per_s, self._fastest_rad_s = loop.gains.position_per_s or 0.0, loop.fastest_target_rad_s
        self.speed_rad_s = self.position_rad = self._integral_a = self._asked_rad = 0.0
        self.current_a = loop.holding_a

    def step(self, dt_s: float, target_rad_s: float, feedforward_a: float) -> None:
        if dt_s <= 0:
            return
        moved_rad, target_rad_s = target_rad_s * dt_s, self._corrected(target_rad_s, dt_s)
        self._asked_rad += moved_rad
        mass = self._machine.inertia_a_s2_rad / dt_s
        momentum_a = mass * self.speed_rad_s - self._holding_a
        gain = self._kp + self._ki * dt_s
        wanted_a = gain * target_rad_s + self._integral_a + feedforward_a
        speed = self._beyond_friction(momentum_a + wanted_a) / (mass + gain + self._machine.viscous_a_s_rad)
        self.current_a = wanted_a - gain * speed
        if abs(self.current_a) > self._limit_a:
            self.current_a = math.copysign(self._limit_a, self.current_a)
            speed = self._beyond_friction(momentum_a + self.current_a) / (mass + self._machine.viscous_a_s_rad)
        integral_a = self._integral_a + self._ki * (target_rad_s - speed) * dt_s
        self._integral_a = min(max(integral_a, -self._limit_a), self._limit_a)
        self.position_rad += speed * dt_s
        self.speed_rad_s = speed

    def stale_speed_rad_s(self, target_rad_s: float, feedforward_a: float) -> float:
        """The speed that these setpoints would lead to, were they the last that the chip ever received."""
        target_rad_s = self._corrected(target_rad_s, 0.0)
        drive_a = self._kp * target_rad_s + self._integral_a + feedforward_a - self._holding_a
        change = (self._beyond_friction(drive_a) / self._damping - self.speed_rad_s) * self._settled
        change += self._overshoot * self._settled * (target_rad_s - self.speed_rad_s)
        most = 2 * self._limit_a / self._machine.inertia_a_s2_rad * STALE_S
        return self.speed_rad_s + min(max(change, -most), most)

    def feedforward_for(self, stale_change_rad_s: float) -> float:
        """The feedforward that changes the stale speed by this much."""
        return stale_change_rad_s * self._damping / self._settled

    def _corrected(self, target_rad_s: float, dt_s: float) -> float:
        """With what the position loop adds."""
        if not self._position_per_s:
            return target_rad_s
        target_rad_s += (self._asked_rad - self.position_rad) / (1 / self._position_per_s + dt_s)
        return min(max(target_rad_s, -self._fastest_rad_s), self._fastest_rad_s)

    def _beyond_friction(self, current_a: float) -> float:
        return math.copysign(max(abs(current_a) - self._machine.coulomb_a, 0.0), current_a)
