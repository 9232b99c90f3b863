"""The named rigs: Trinamic kit motors with plausible loads.

Torque constants, resistances, inductances, rotor inertias and detent torques are the motor manuals' figures.
The manuals give no friction, so friction and the loads are estimates for such hardware.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

from icl_core.errors import InputError
from icl_core.signals import Limits, PiGains
from icl_core.sim.rig import Plant, Rig, Sensors

SUPPLY_V = 24.0
GRAVITY_M_S2 = 9.81
RPM = math.tau / 60


@dataclass(frozen=True)
class Motor:
    name: str
    kind: Literal["bldc", "stepper"]
    pole_pairs: int
    torque_constant_nm_a: float
    resistance_ohm: float  # per phase
    inductance_h: float
    inertia_kg_m2: float
    cogging_nm: float
    counts_per_turn: int

    def plant(self, rigid_load_kg_m2: float) -> Plant:
        """This motor on the supply with a flywheel, and as yet no friction."""
        three_phase = self.kind == "bldc"
        return Plant(
            torque_constant_nm_a=self.torque_constant_nm_a,
            motor_inertia_kg_m2=self.inertia_kg_m2 + rigid_load_kg_m2,
            cogging_nm=self.cogging_nm,
            cogging_per_rad=float(self.pole_pairs * (6 if three_phase else 4)),
            resistance_ohm=self.resistance_ohm,
            inductance_h=self.inductance_h,
            back_emf_v_s_rad=self.torque_constant_nm_a / (1.5 if three_phase else 1.0),
            voltage_limit_v=SUPPLY_V / (math.sqrt(3) if three_phase else 1.0),
        )


QBL4208_61 = Motor("QBL4208-61-04-013", "bldc", 4, 0.031, 0.36, 0.6e-3, 48e-6, 1.5e-3, 4096)
# The manuals' detent torque is cogging plus the iron's hysteresis drag; half is taken as each.
QSH4218_51 = Motor("QSH4218-51-10-049", "stepper", 50, 0.35, 5.0, 8.0e-3, 6.8e-6, 14e-3, 40_000)
QSH5718_56 = Motor("QSH5718-56-28-126", "stepper", 50, 0.32, 0.9, 2.5e-3, 30e-6, 19.5e-3, 40_000)


@dataclass(frozen=True)
class NamedRig:
    name: str
    description: str
    motor: Motor
    rig: Rig
    limits: Limits
    has_brake: bool = False


def _named(name: str, description: str, motor: Motor, plant: Plant, limits: Limits) -> NamedRig:
    # Untuned: a crossover near 3 Hz, which a cautious first guess gives and any of these loads tolerates.
    crossover_rad_s = math.tau * 3
    kp = crossover_rad_s * (plant.inertia_kg_m2 - plant.load_inertia_kg_m2 / 2) / plant.torque_constant_nm_a
    sensors = Sensors(counts_per_turn=float(motor.counts_per_turn), current_noise_a=0.005)
    rig = Rig(plant, sensors, PiGains(kp, kp * crossover_rad_s / 6), current_limit_a=limits.max_current_a)
    return NamedRig(name, description, motor, rig, limits)


def bldc(load_kg_m2: float = 1e-4, motor: Motor = QBL4208_61) -> NamedRig:
    plant = motor.plant(load_kg_m2)._replace(
        coulomb_nm=8e-3,
        asymmetry=0.08,
        breakaway=0.4,
        stribeck_rad_s=4.0,
        presliding_rad=0.02,
        viscous_nm_s_rad=4e-5,
        viscous_exponent=0.8,
        reference_rad_s=100.0,
        current_lag_s=0.8e-3,
    )
    return _named("bldc", f"{motor.name} with a flywheel", motor, plant, Limits(1000 * RPM, 3.0, None))


def stepper(load_kg_m2: float = 1e-4, motor: Motor = QSH4218_51) -> NamedRig:
    plant = motor.plant(load_kg_m2)._replace(
        coulomb_nm=motor.cogging_nm + 4e-3,
        asymmetry=-0.05,
        breakaway=0.3,
        stribeck_rad_s=2.0,
        presliding_rad=0.01,
        viscous_nm_s_rad=6e-4,
        viscous_exponent=0.7,
        reference_rad_s=30.0,
        current_lag_s=1e-3,
    )
    return _named("stepper", f"{motor.name} with a flywheel", motor, plant, Limits(400 * RPM, 1.4, None))


def slide(carriage_kg: float = 8.0, motor: Motor = QSH5718_56) -> NamedRig:
    lead_m, half_travel_m, belt_n_m = 0.04, 0.4, 4e4
    radius_m = lead_m / math.tau
    plant = motor.plant(6e-5)._replace(
        load_inertia_kg_m2=carriage_kg * radius_m**2,
        stiffness_nm_rad=belt_n_m * radius_m**2,
        damping_nm_s_rad=80.0 * radius_m**2,
        backlash_rad=2e-3,
        coulomb_nm=0.05 + 0.3 * carriage_kg * radius_m,
        asymmetry=0.1,
        breakaway=0.4,
        stribeck_rad_s=2.5,
        presliding_rad=0.015,
        viscous_nm_s_rad=1e-3,
        load_friction_share=0.55,
        current_lag_s=1e-3,
    )
    travel_rad = half_travel_m / radius_m
    limits = Limits(400 * RPM, 2.8, (-travel_rad, travel_rad), lead_m=lead_m)
    return _named("slide", f"{motor.name} driving a {carriage_kg:g} kg carriage by belt", motor, plant, limits)


def arm(payload_kg: float = 0.5, motor: Motor = QBL4208_61) -> NamedRig:
    """It is level at the origin, and swings from straight down to straight up."""
    ratio, reach_m, gearbox_kg_m2 = 20.0, 0.15, 4e-6
    plant = motor.plant(gearbox_kg_m2 + payload_kg * (reach_m / ratio) ** 2)._replace(
        unbalance_nm=payload_kg * GRAVITY_M_S2 * reach_m / ratio,
        unbalance_per_rad=1 / ratio,
        unbalance_phase_rad=math.pi / 2,
        coulomb_nm=12e-3,
        asymmetry=0.05,
        breakaway=0.3,
        stribeck_rad_s=4.0,
        presliding_rad=0.02,
        viscous_nm_s_rad=8e-5,
        viscous_exponent=0.8,
        reference_rad_s=50.0,
        gear_loss=0.08,
        current_lag_s=0.8e-3,
    )
    limits = Limits(600 * RPM, 3.5, (-ratio * math.pi / 2, ratio * math.pi / 2), load_can_fall=True)
    description = f"{motor.name} lifting {payload_kg:g} kg on an arm, through a {ratio:g}:1 gearbox"
    return replace(_named("arm", description, motor, plant, limits), has_brake=True)


def screw(carriage_kg: float = 15.0, motor: Motor = QBL4208_61) -> NamedRig:
    """A 16 mm ball screw, half a metre long. Its coupling is a little out of line, which binds once a turn."""
    lead_m, half_travel_m, screw_and_coupling_kg_m2 = 0.005, 0.2, 35e-6
    radius_m = lead_m / math.tau
    plant = motor.plant(screw_and_coupling_kg_m2 + carriage_kg * radius_m**2)._replace(
        unbalance_nm=5e-3,
        unbalance_phase_rad=0.7,
        coulomb_nm=22e-3,
        asymmetry=0.05,
        breakaway=0.25,
        stribeck_rad_s=5.0,
        presliding_rad=0.025,
        viscous_nm_s_rad=1e-4,
        viscous_exponent=0.8,
        reference_rad_s=100.0,
        current_lag_s=0.8e-3,
    )
    travel_rad = half_travel_m / radius_m
    limits = Limits(1200 * RPM, 3.0, (-travel_rad, travel_rad), lead_m=lead_m)
    return _named("screw", f"{motor.name} driving a {carriage_kg:g} kg carriage by ball screw", motor, plant, limits)


RIGS = {rig.name: rig for rig in (bldc(), stepper(), slide())}  # their loads are the same at every position
ALL_RIGS = RIGS | {rig.name: rig for rig in (arm(), screw())}


def named_rig(name: str) -> NamedRig:
    if name not in ALL_RIGS:
        raise InputError(f"There is no rig called {name!r}. Choose one of {', '.join(ALL_RIGS)}.")
    return ALL_RIGS[name]
