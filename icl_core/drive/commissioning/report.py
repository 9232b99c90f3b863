"""What the check found, and whether a pair of gains can run that machine."""

import math
from dataclasses import dataclass, replace

import numpy as np

from icl_core.drive.commissioning.sweep import SPEED_SHARE, highest_chirp_hz
from icl_core.drive.errors import GainsUnusable
from icl_core.drive.safety.machine import Machine
from icl_core.drive.tmc9660.motor.timing import LinkTiming
from icl_core.drive.tmc9660.setup import describe_gains
from icl_core.drive.tmc9660.units import ChipScale
from icl_core.errors import InputError
from icl_core.signals import Limits, PiGains
from icl_core.signals.chip import TYPICAL_CURRENT_LAG_S

SLOWEST_LOOP_RAD_S = 0.5
WIND_UP_S = 1.0  # how long the integral has to break the rotor free, within a slow half cycle
LEAST_MARGIN_DEG = 12.0
STARTING_CROSSOVER_RAD_S = math.tau * 3
STARTING_PHASE_RAD = 0.3  # the most that the loop's delay may cost at the crossover


def safe_gains(machine: Machine, limits: Limits) -> PiGains:
    """A slow loop, made quicker only where friction would otherwise hold the rotor."""
    against_friction = 4 * machine.coulomb_a / _chirp_speed_rad_s(machine, limits) / machine.inertia_a_s2_rad
    quickest = STARTING_PHASE_RAD / max(machine.delay_s, TYPICAL_CURRENT_LAG_S)
    crossover = min(max(STARTING_CROSSOVER_RAD_S, against_friction), quickest)
    kp = crossover * machine.inertia_a_s2_rad
    return PiGains(kp, kp * crossover / 5)


def would_oscillate(gains: PiGains, machine: Machine) -> bool:
    s = 1j * np.geomspace(0.01, 1e5, 700)
    parts = [gains.kp_a_s_rad + gains.ki_a_rad / s, 1 / (machine.inertia_a_s2_rad * s + machine.viscous_a_s_rad)]
    parts.append(1 + (gains.position_per_s or 0.0) / s)
    if notch := gains.notch:
        x = s / (math.tau * notch.frequency_hz)
        parts.append((x**2 + 2 * notch.depth * notch.width * x + 1) / (x**2 + 2 * notch.width * x + 1))
    size = np.abs(np.prod(parts, axis=0))
    at = np.argmax(size < 1) if size.min() < 1 < size.max() else np.abs(size - 1).argmin()
    return math.degrees(math.pi + np.angle(parts)[:, at].sum() - s[at].imag * machine.delay_s) < LEAST_MARGIN_DEG


def _chirp_speed_rad_s(machine: Machine, limits: Limits) -> float:
    return SPEED_SHARE * min(limits.max_speed_rad_s, machine.top_speed_rad_s)


@dataclass(frozen=True)
class CheckReport:
    limits: Limits
    timing: LinkTiming
    scale: ChipScale  # with the PI's arithmetic and the feedforward input as measured
    gains: PiGains  # the effective ones on the chip
    machine: Machine
    holding_a: float  # the weight of a load that can fall
    current_lag_s: float | None  # None where the feedforward input does not work
    keeps_integral: bool  # while the target is rewritten
    notices: tuple[str, ...]

    @property
    def max_chirp_hz(self) -> float:
        return highest_chirp_hz(self.timing.rate_hz)

    @property
    def starting_gains(self) -> PiGains | None:
        """Safe gains, where those on the chip cannot run this machine."""
        return self.safe_gains if self._why_unusable(self.gains) else None

    @property
    def safe_gains(self) -> PiGains:
        gains = safe_gains(self.machine, self.limits)
        return replace(gains, ki_a_rad=gains.ki_a_rad * self.keeps_integral)

    def require_usable(self, gains: PiGains) -> None:
        gains = replace(gains, position_per_s=None)
        if reason := self._why_unusable(gains):
            raise GainsUnusable(
                f"The velocity gains ({describe_gains(gains.kp_a_s_rad, gains.ki_a_rad)}) {reason}. Safe starting "
                f"gains are {describe_gains(self.safe_gains.kp_a_s_rad, self.safe_gains.ki_a_rad)}.",
                self.safe_gains,
            )

    def require_steady_position(self, gains: PiGains) -> None:
        if gains.position_per_s and would_oscillate(gains, self.machine):
            raise InputError(
                f"With a position gain of {gains.position_per_s:g} /s it would oscillate. Lower it, or tune the PI."
            )

    def _why_unusable(self, gains: PiGains) -> str | None:
        if gains == self.safe_gains:  # the best that this loop's delay allows, however weak
            return None
        machine, kp, ki = self.machine, gains.kp_a_s_rad, gains.ki_a_rad
        too_slow = kp + math.sqrt(ki * machine.inertia_a_s2_rad) < SLOWEST_LOOP_RAD_S * machine.inertia_a_s2_rad
        if too_slow or (kp + ki * WIND_UP_S) * _chirp_speed_rad_s(machine, self.limits) < 2 * machine.coulomb_a:
            return "are too weak to move this load"
        return "would make this load oscillate" if would_oscillate(gains, machine) else None

    def rows(self) -> list[tuple[str, str]]:
        timing, machine, lag_s = self.timing, self.machine, self.current_lag_s
        feedforward = f"scale {self.scale.offset_scale:.2f}, lag {lag_s * 1e3:.1f} ms" if lag_s else "does not work"
        rows = [
            ("Link", f"{timing.commands_per_s:.0f} commands/s, jitter {timing.jitter_s * 1e3:.2f} ms"),
            ("Streaming", f"{timing.rate_hz:.0f} Hz, chirps up to {self.max_chirp_hz:.3g} Hz"),
            ("Sensor", "sign and scale agree"),
            ("PI gains, effective", describe_gains(self.gains.kp_a_s_rad, self.gains.ki_a_rad)),
            ("Feedforward input", feedforward),
            ("Load, roughly", f"inertia {machine.inertia_a_s2_rad:.2g} A·s²/rad, friction {machine.coulomb_a:.2g} A"),
        ]
        if self.limits.load_can_fall:
            rows.append(("Brake", f"held {machine.brake_a:.2g} A; the weight takes {self.holding_a:.2g} A"))
        return rows
