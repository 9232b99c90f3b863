"""A mechanism with a motor sized for it, that motor's friction and sensors, and an untuned PI."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import Polynomial
from numpy.random import Generator

from icl_core.bench.mechanisms.kinds import KINDS
from icl_core.bench.mechanisms.mechanism import Mechanism
from icl_core.errors import InputError
from icl_core.signals import PiGains
from icl_core.signals.chip import CHIP_FILTER_DELAY_S
from icl_core.sim.excitation import log_uniform
from icl_core.sim.rig import Sensors

TICK_S = 1 / 1600  # of the velocity loop
KNEE_HZ = 2.5  # of the chirp, whose acceleration peaks there
OVERLOAD = 4.0  # the drive's current limit over the rated current
GAIN_MARGIN = 2.0
BREAKAWAY_ERROR = 0.5  # of the chirp's speed: by then the proportional term alone frees the motor


@dataclass(frozen=True)
class Machine:
    """Everything but the mechanism is at the motor shaft."""

    mechanism: Mechanism
    rated_nm: float
    torque_constant_nm_a: float
    current_lag_s: float
    coulomb_nm: float
    breakaway: float  # how much higher friction is at rest, as a fraction
    stribeck_rad_s: float
    viscous_nm_s_rad: float
    gear_loss: float  # friction as a share of the torque that passes through
    sensors: Sensors
    gains: PiGains
    detuning: float = 1.0  # a factor on its modes' frequencies, as after wear

    @property
    def speed_rad_s(self) -> float:
        return self.mechanism.speed * self.mechanism.ratio

    @property
    def current_limit_a(self) -> float:
        return OVERLOAD * self.rated_nm / self.torque_constant_nm_a


def _is_stable(mechanism: Mechanism, kp: float, corner_rad_s: float, lag_s: float) -> bool:
    """Of the linear loop without friction, in the joint's units."""
    s = Polynomial([0.0, 1.0])
    inertia, divisor = Polynomial([mechanism.rigid_inertia]), Polynomial([1.0])
    for mode in mechanism.modes:
        pull = 1 + 2 * mode.damping * s / mode.omega_rad_s
        ring = pull + (s / mode.omega_rad_s) ** 2
        inertia, divisor = inertia * ring + mode.inertia * pull * divisor, divisor * ring
    lags = (1 + lag_s * s) * (1 + TICK_S / 2 * s) * (1 + CHIP_FILTER_DELAY_S / 2 * s) ** 2
    return bool((s**2 * inertia * lags + kp * (s + corner_rad_s) * divisor).roots().real.max() < 0)


def _untuned_gains(
    rng: Generator, mechanism: Mechanism, torque_constant_nm_a: float, lag_s: float, stiction_nm: float
) -> PiGains:
    """Drawn as in the tracking benchmark; then raised until the axis moves, and lowered until it has a margin."""
    omega = math.tau * log_uniform(rng, 1.5, 5)
    kp, corner_rad_s = omega * (mechanism.inertia + mechanism.rigid_inertia) / 2, omega / log_uniform(rng, 3, 12)
    kp = max(kp, stiction_nm * mechanism.ratio / (BREAKAWAY_ERROR * mechanism.speed))
    while not _is_stable(mechanism, GAIN_MARGIN * kp, corner_rad_s, lag_s):
        kp, corner_rad_s = 0.8 * kp, 0.8 * corner_rad_s
    kp_a_s_rad = kp / mechanism.ratio**2 / torque_constant_nm_a
    return PiGains(kp_a_s_rad, kp_a_s_rad * corner_rad_s)


def draw_machine(kind: str, seed: int) -> Machine:
    if kind not in KINDS:
        raise InputError(f"There is no mechanism called {kind!r}. Choose one of {', '.join(KINDS)}.")
    rng = np.random.default_rng([seed, *kind.encode()])
    mechanism = KINDS[kind](rng)
    speed_rad_s = mechanism.speed * mechanism.ratio
    rated_nm = (mechanism.inertia * mechanism.speed * math.tau * KNEE_HZ + mechanism.peak_weight) / mechanism.ratio
    rated_a, lag_s = log_uniform(rng, 2, 10), rng.uniform(0.7e-3, 1.3e-3)
    least_friction, most_friction = (0.04, 0.2) if mechanism.geared else (0.01, 0.06)
    coulomb_nm, breakaway = rated_nm * log_uniform(rng, least_friction, most_friction), rng.uniform(0.1, 0.5)
    gear_loss = rng.uniform(0.03, 0.12) * mechanism.geared
    stiction_nm = (1 + breakaway) * (coulomb_nm + gear_loss * mechanism.peak_weight / mechanism.ratio)
    return Machine(
        mechanism,
        rated_nm,
        torque_constant_nm_a=rated_nm / rated_a,
        current_lag_s=lag_s,
        coulomb_nm=coulomb_nm,
        breakaway=breakaway,
        stribeck_rad_s=speed_rad_s * log_uniform(rng, 0.02, 0.1),
        viscous_nm_s_rad=rated_nm * log_uniform(rng, least_friction, most_friction) / speed_rad_s,
        gear_loss=gear_loss,
        sensors=Sensors(
            counts_per_turn=float(rng.choice([2**12, 2**14, 2**17])),
            speed_noise_rad_s=speed_rad_s * log_uniform(rng, 5e-4, 5e-3),
            current_noise_a=rated_a * log_uniform(rng, 0.002, 0.01),
        ),
        gains=_untuned_gains(rng, mechanism, rated_nm / rated_a, lag_s, stiction_nm),
    )
