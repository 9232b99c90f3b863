"""The benchmark family of random rigs. It is fixed, so that the headline figure cannot drift with the rigs.

Units are normalised: total inertia, torque constant and peak chirp speed are all 1.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.random import Generator

from icl_core.signals import Capture, FeedforwardTable, PiGains, Profile
from icl_core.sim import excitation
from icl_core.sim.excitation import clock, log_uniform
from icl_core.sim.loop import simulate
from icl_core.sim.rig import MAXWELL, Plant, Rig, Sensors

HeldOut = Literal["maxwell-friction", "three-inertia"]
HELD_OUT: tuple[HeldOut, ...] = ("maxwell-friction", "three-inertia")  # never trained on
LINK_RATES_HZ = (83.0, 160.0)
CHIRP_S = 16.0
CHIRP_TOP_HZ = 10.0
MOVE_S = 4.0
FIRST_DEVELOPMENT_SEED = 100_000  # benchmarks report on seeds below this; nothing is tuned on those

_RIG_STREAM, _MOVE_STREAM, _HELD_OUT_STREAM = range(3)


@dataclass(frozen=True)
class Case:
    """A rig, and the one run of it that a predictor may see."""

    rig: Rig
    capture: Capture
    rate_hz: float


def coupled(plant: Plant, load_share: float, antiresonance_hz: float, damping: float) -> Plant:
    """Move a share of the inertia behind a spring."""
    omega = math.tau * antiresonance_hz
    return plant._replace(
        motor_inertia_kg_m2=1 - load_share,
        load_inertia_kg_m2=load_share,
        stiffness_nm_rad=load_share * omega**2,
        damping_nm_s_rad=2 * damping * load_share * omega,
    )


def benchmark_rig(rng: Generator, two_inertias: bool) -> Rig:
    coulomb = log_uniform(rng, 0.2, 6)
    plant = Plant(
        torque_constant_nm_a=1.0,
        motor_inertia_kg_m2=1.0,
        coulomb_nm=coulomb,
        asymmetry=rng.uniform(-0.25, 0.25),
        breakaway=rng.uniform(0, 0.7),
        stribeck_rad_s=log_uniform(rng, 0.02, 0.2),
        presliding_rad=log_uniform(rng, 2e-4, 3e-3),
        viscous_nm_s_rad=log_uniform(rng, 0.05, 6),
        viscous_exponent=rng.uniform(0.6, 1.4) if rng.random() < 0.5 else 1.0,
        load_friction_share=rng.uniform(0.1, 0.9),
        drag_nm_s2_rad2=rng.uniform(0, 3) * (rng.random() < 0.3),
        gravity_nm=rng.normal(0, 2) * (rng.random() < 0.3),
        cogging_nm=coulomb * rng.uniform(0, 0.4),
        cogging_per_rad=log_uniform(rng, 300, 3000),
        current_lag_s=log_uniform(rng, 0.3e-3, 2e-3),
    )
    if two_inertias:
        plant = coupled(plant, rng.uniform(0.3, 0.85), log_uniform(rng, 3, 25), log_uniform(rng, 0.03, 0.25))
        plant = plant._replace(backlash_rad=log_uniform(rng, 2e-4, 2e-3) * (rng.random() < 0.2))
    omega = math.tau * log_uniform(rng, 1.5, 5)
    kp = omega * (1 - plant.load_inertia_kg_m2 / 2)
    sensors = Sensors(speed_noise_rad_s=rng.uniform(5e-4, 8e-3), current_noise_a=log_uniform(rng, 0.01, 0.15))
    return Rig(plant, sensors, PiGains(kp, kp * omega / log_uniform(rng, 3, 12)))


def chirped(rig: Rig, rate_hz: float, seed: int) -> Case:
    chirp = excitation.chirp(clock(CHIRP_S, rate_hz), 0.1, CHIRP_TOP_HZ, knee_hz=2.5)
    run = simulate(rig, FeedforwardTable.without_feedforward(chirp), seed=seed)
    return Case(rig, run, rate_hz)


def benchmark_case(seed: int) -> Case:
    """Odd seeds have two inertias, and pairs of seeds alternate between the link rates."""
    rig = benchmark_rig(np.random.default_rng([_RIG_STREAM, seed]), two_inertias=seed % 2 == 1)
    return chirped(rig, LINK_RATES_HZ[seed // 2 % 2], seed)


def held_out_case(kind: HeldOut, seed: int) -> Case:
    """A benchmark rig with another friction law, or with its load split over a second spring."""
    rng = np.random.default_rng([_HELD_OUT_STREAM, HELD_OUT.index(kind), seed])
    rig = benchmark_rig(rng, two_inertias=kind == "three-inertia" or seed % 2 == 1)
    if kind == "maxwell-friction":
        plant = rig.plant._replace(friction_law=MAXWELL)
    else:
        tip = rig.plant.load_inertia_kg_m2 * rng.uniform(0.3, 0.6)
        omega = math.tau * log_uniform(rng, 3, 25)
        plant = rig.plant._replace(
            load_inertia_kg_m2=rig.plant.load_inertia_kg_m2 - tip,
            tip_inertia_kg_m2=tip,
            tip_stiffness_nm_rad=tip * omega**2,
            tip_damping_nm_s_rad=2 * log_uniform(rng, 0.03, 0.25) * tip * omega,
        )
    return chirped(replace(rig, plant=plant), LINK_RATES_HZ[seed // 2 % 2], seed)


def benchmark_moves(seed: int, rate_hz: float) -> dict[str, Profile]:
    rng = np.random.default_rng([_MOVE_STREAM, seed])
    time_s = clock(MOVE_S, rate_hz)
    return {
        "ramp": excitation.ramps(rng, time_s, 1, 8),
        "step": excitation.ramps(rng, time_s, 10, 30),
        "sine": excitation.sines(rng, time_s, 0.2, 6),
    }
