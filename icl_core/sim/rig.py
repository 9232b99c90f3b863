"""A simulated machine's true parameters. Tuples of floats, so that compiled code takes them as they are."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from icl_core.signals import PiGains
from icl_core.signals.chip import CHIP_FILTER_DELAY_S

# Friction laws. All slide at Coulomb × asymmetry × Stribeck; they differ in how they get there.
DAHL = 0  # one state that saturates exponentially with distance
LUGRE = 1  # the Stribeck level sets the state's target, so friction lags the speed; with bristle damping
SMOOTH = 2  # no memory: tanh of speed
ELASTIC = 3  # a spring that sticks until it slips, as in stick-slip
MAXWELL = 4  # three such springs in parallel, which gives hysteresis with memory

CHIP_LOOP_RATE_HZ = 25_000 / 6


class Plant(NamedTuple):
    """Motor and load, referred to the motor shaft. Pass floats, not ints, or the kernel compiles again."""

    torque_constant_nm_a: float
    motor_inertia_kg_m2: float  # with everything that is rigidly attached
    load_inertia_kg_m2: float = 0.0  # behind the coupling; zero is a rigid rig
    stiffness_nm_rad: float = 0.0
    damping_nm_s_rad: float = 0.0
    backlash_rad: float = 0.0  # half the gap
    tip_inertia_kg_m2: float = 0.0  # a third inertia, behind the load
    tip_stiffness_nm_rad: float = 0.0
    tip_damping_nm_s_rad: float = 0.0

    friction_law: int = DAHL
    coulomb_nm: float = 0.0
    asymmetry: float = 0.0  # Coulomb friction is (1 + asymmetry) forwards and (1 - asymmetry) backwards
    breakaway: float = 0.0  # how much higher friction is at rest, as a fraction
    stribeck_rad_s: float = 1.0
    stribeck_exponent: float = 2.0
    presliding_rad: float = 1e-3
    viscous_nm_s_rad: float = 0.0  # at the reference speed
    viscous_exponent: float = 1.0
    viscous_asymmetry: float = 0.0
    reference_rad_s: float = 1.0
    drag_nm_s2_rad2: float = 0.0
    load_friction_share: float = 0.0  # of Coulomb and viscous friction, where there is a coupling
    gear_loss: float = 0.0  # friction for each unit of the motor's torque; the SMOOTH law has none

    gravity_nm: float = 0.0  # a constant load, which positive current holds
    spring_nm_rad: float = 0.0
    unbalance_nm: float = 0.0  # a load that varies slowly with position, as on a crank or a pendulum
    unbalance_per_rad: float = 1.0
    unbalance_phase_rad: float = 0.0
    inertia_ripple: float = 0.0  # fraction by which the motor-side inertia varies over the same angle
    cogging_nm: float = 0.0
    cogging_per_rad: float = 1.0

    current_lag_s: float = 1e-3
    resistance_ohm: float = 0.0
    inductance_h: float = 1e-3
    back_emf_v_s_rad: float = 0.0
    voltage_limit_v: float = math.inf  # peak phase voltage

    @property
    def inertia_kg_m2(self) -> float:
        return self.motor_inertia_kg_m2 + self.load_inertia_kg_m2 + self.tip_inertia_kg_m2


class Sensors(NamedTuple):
    counts_per_turn: float = 0.0  # zero is an ideal encoder
    filter_delay_s: float = CHIP_FILTER_DELAY_S  # of the critically damped second-order velocity filter
    speed_noise_rad_s: float = 0.0  # on the filtered speed; the PI sees it too
    speed_noise_time_s: float = 0.0  # correlation time; zero is white
    current_noise_a: float = 0.0  # on the reading alone


@dataclass(frozen=True)
class Rig:
    plant: Plant
    sensors: Sensors
    gains: PiGains  # stable but untuned
    current_limit_a: float = math.inf
    loop_rate_hz: float = CHIP_LOOP_RATE_HZ
