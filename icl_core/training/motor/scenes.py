"""The wide family that the motor model trains on: far more kinds of rig, log and trouble than the benchmark has.

Maxwell-slip friction and a third inertia are left out on purpose, to test on. Units are normalised as in the
benchmark family; the model is indifferent to scale, so ratios stand for motors and loads of every size.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
from numpy.random import Generator

from icl_core.signals import PiGains
from icl_core.signals.chip import CHIP_FILTER_DELAY_S
from icl_core.sim import family
from icl_core.sim.excitation import log_uniform
from icl_core.sim.rig import DAHL, ELASTIC, LUGRE, SMOOTH, Plant, Rig, Sensors

KIT_SHARE = 0.12
MEAGRE_SHARE = 0.09  # of those that are chirped as this product would
STICKY_SHARE = 0.14
FIELD_SHARE = 0.2
NARROW_SHARE = 0.33  # rigs from the benchmark's ranges, chirped as this product would

Drive = Literal[
    "loop", "rough feedforward", "current", "pulses"
]  # what is added to the PI; "current" is nearly open loop


@dataclass(frozen=True)
class Scene:
    """A rig, and the way that its runs are excited and logged."""

    rig: Rig
    top_hz: float
    rate_hz: float  # of the log
    narrow: bool
    one_way: bool = False
    jitter: float = 0.0  # in periods
    disturbance: float = 0.0
    disturbance_hz: float = 1.0
    drift: float = 0.0
    pace: float = 1.0  # of the excitation, in top frequencies
    size: float = 1.0
    drive: Drive = "loop"
    tick_phase: float | None = None  # where in a staircase's step the log is sampled; None is a smooth target
    position_noise: float = 0.0  # above zero, the logged speed is the difference of a noisy position
    speed_step: float = 0.0  # of the logged speed
    measured_lag: bool = False
    evened: bool = False  # the log was interpolated to an even grid
    logs_position: bool = False
    held_rows: int = 1  # the logged speed is renewed this seldom
    slow: bool = False  # a few cycles of a gentle motion, logged fast
    meagre: bool = False  # the capture asks far less of the machine than the moves do
    neighbours: float = 0.0  # other joints move too, and change the inertia by this share


def _sometimes(rng: Generator, chance: float, value: float) -> float:
    return value if rng.random() < chance else 0.0


def _wide_plant(rng: Generator, coulomb: float, coupled_chance: float) -> Plant:
    plant = Plant(
        torque_constant_nm_a=1.0,
        motor_inertia_kg_m2=1.0,
        friction_law=int(rng.choice([DAHL, LUGRE, SMOOTH, ELASTIC], p=[0.35, 0.25, 0.2, 0.2])),
        coulomb_nm=coulomb,
        asymmetry=_sometimes(rng, 0.8, rng.uniform(-0.35, 0.35)),
        breakaway=_sometimes(rng, 0.8, rng.uniform(-0.1, 1.0)),
        stribeck_rad_s=log_uniform(rng, 0.01, 0.35),
        stribeck_exponent=float(rng.choice([2.0, 2.0, 1.0, 0.7])),
        presliding_rad=max(log_uniform(rng, 3e-5, 1e-2), 2e-5 * coulomb),  # no stiffer than the time step allows
        viscous_nm_s_rad=log_uniform(rng, 0.02, 10) if rng.random() < 0.8 else log_uniform(rng, 10, 300),
        viscous_exponent=1 + _sometimes(rng, 0.5, rng.uniform(-0.5, 0.5)),
        viscous_asymmetry=_sometimes(rng, 0.3, rng.uniform(-0.3, 0.3)),
        drag_nm_s2_rad2=_sometimes(rng, 0.25, log_uniform(rng, 0.2, 8)),
        load_friction_share=rng.uniform(0, 1),
        gravity_nm=_sometimes(rng, 0.35, rng.normal() * log_uniform(rng, 0.2, 20)),
        spring_nm_rad=_sometimes(rng, 0.1, log_uniform(rng, 0.3, 100)),
        unbalance_nm=_sometimes(rng, 0.15, coulomb * log_uniform(rng, 0.03, 1.0)),
        unbalance_per_rad=log_uniform(rng, 0.5, 100),
        unbalance_phase_rad=rng.uniform(0, math.tau),
        inertia_ripple=_sometimes(rng, 0.08, rng.uniform(0, 0.3)),
        gear_loss=_sometimes(rng, 0.25, rng.uniform(0, 0.2)),
        cogging_nm=_sometimes(rng, 0.7, coulomb * rng.uniform(0, 1) ** 2),
        cogging_per_rad=log_uniform(rng, 50, 10_000),
        current_lag_s=log_uniform(rng, 0.25e-3, 3e-3),
    )
    if rng.random() > coupled_chance:
        return plant
    plant = family.coupled(plant, rng.uniform(0.1, 0.9), log_uniform(rng, 2, 60), log_uniform(rng, 0.02, 0.4))
    motor_side = min(plant.motor_inertia_kg_m2, plant.load_inertia_kg_m2)
    return plant._replace(
        backlash_rad=_sometimes(rng, 0.25, log_uniform(rng, 1e-4, 5e-3)),
        presliding_rad=max(plant.presliding_rad, 1e-5 * coulomb / motor_side),
    )


def _wide_rig(rng: Generator, plant: Plant, crossover_hz: float) -> Rig:
    delay_s = CHIP_FILTER_DELAY_S if rng.random() < 0.3 else _sometimes(rng, 0.7, log_uniform(rng, 5e-4, 0.05))
    noise = log_uniform(rng, 1e-4, 0.04)
    sensors = Sensors(
        counts_per_turn=_sometimes(rng, 0.3, math.tau / (noise * max(delay_s, 5e-4) * 4)),
        filter_delay_s=delay_s,
        speed_noise_rad_s=noise,
        speed_noise_time_s=_sometimes(rng, 0.4, log_uniform(rng, 3e-4, 6e-3)),
        current_noise_a=log_uniform(rng, 0.003, 0.15) * (1 + plant.coulomb_nm / 2 + plant.viscous_nm_s_rad / 4),
    )
    kp = min(math.tau * crossover_hz, 0.8 * plant.motor_inertia_kg_m2 / (delay_s + plant.current_lag_s))
    kp += 0.3 * plant.viscous_nm_s_rad
    ki = kp * kp / log_uniform(rng, 1.5, 15) + 0.3 * kp * plant.viscous_nm_s_rad
    limit_a = (abs(plant.gravity_nm) + 2 * plant.coulomb_nm + plant.viscous_nm_s_rad + 6) * rng.uniform(1, 2)
    return Rig(plant, sensors, PiGains(kp, ki), limit_a if rng.random() < 0.08 else math.inf)


def _kit_rig(rng: Generator) -> Rig:
    """Like a small motor on the chip: an encoder is the only noise, and a stepper cogs as hard as it rubs."""
    rig = family.benchmark_rig(rng, two_inertias=rng.random() < 0.5)
    plant = rig.plant._replace(
        cogging_nm=rig.plant.coulomb_nm * rng.uniform(0, 1), cogging_per_rad=log_uniform(rng, 500, 10_000)
    )
    sensors = Sensors(counts_per_turn=log_uniform(rng, 1e5, 3e6), current_noise_a=log_uniform(rng, 0.005, 0.3))
    return replace(rig, plant=plant, sensors=sensors)


def _sticky_rig(rng: Generator) -> Rig:
    """A geared mechanism, whose motor stands dead still at each reversal."""
    rig = family.benchmark_rig(rng, two_inertias=False)
    coulomb = log_uniform(rng, 0.5, 15)
    plant = rig.plant._replace(
        friction_law=int(rng.choice([DAHL, LUGRE])),
        coulomb_nm=coulomb,
        asymmetry=_sometimes(rng, 0.5, rig.plant.asymmetry),
        viscous_nm_s_rad=coulomb * log_uniform(rng, 0.1, 3),
        load_friction_share=_sometimes(rng, 0.5, rng.uniform(0, 0.7)),
        gear_loss=_sometimes(rng, 0.7, rng.uniform(0, 0.15)),
        gravity_nm=_sometimes(rng, 0.3, coulomb * rng.normal(0, 3)),
        unbalance_nm=_sometimes(rng, 0.3, coulomb * log_uniform(rng, 0.2, 4)),
        unbalance_per_rad=log_uniform(rng, 0.3, 30),
        unbalance_phase_rad=rng.uniform(0, math.tau),
        inertia_ripple=_sometimes(rng, 0.12, rng.uniform(0, 0.6)),
        cogging_nm=_sometimes(rng, 0.4, coulomb * rng.uniform(0, 1) ** 2),
        cogging_per_rad=log_uniform(rng, 30, 3000),
    )
    if rng.random() < 0.6:
        antiresonance_hz = log_uniform(rng, 2, 40) if rng.random() < 0.88 else log_uniform(rng, 0.3, 2)
        plant = family.coupled(plant, rng.uniform(0.25, 0.88), antiresonance_hz, log_uniform(rng, 0.008, 0.15))
        plant = plant._replace(backlash_rad=_sometimes(rng, 0.25, log_uniform(rng, 2e-4, 3e-3)))
        if antiresonance_hz < 2:
            plant = plant._replace(load_friction_share=0.0, unbalance_nm=0.0, drag_nm_s2_rad2=0.0)
    lightest = min(plant.motor_inertia_kg_m2, plant.load_inertia_kg_m2 or 1.0)
    plant = plant._replace(presliding_rad=log_uniform(rng, 1e-6, 1e-5) * coulomb / lightest)
    sensors = Sensors(
        counts_per_turn=log_uniform(rng, 1e5, 3e6),
        speed_noise_rad_s=log_uniform(rng, 3e-4, 5e-3),
        current_noise_a=log_uniform(rng, 0.003, 0.03) * (2 + coulomb),
    )
    return replace(rig, plant=plant, sensors=sensors)


def _chirped_scene(rng: Generator, rig: Rig, logs_position: bool) -> Scene:
    """A sweep to 10 Hz, as this product would record it, on the chip's filter or another."""
    if rng.random() < 0.35:
        rig = replace(rig, sensors=rig.sensors._replace(filter_delay_s=log_uniform(rng, 1.5e-3, 8e-3)))
    rate_hz = float(rng.choice([*family.LINK_RATES_HZ, log_uniform(rng, 60, 400)]))
    tick_phase, measured_lag = _tick_phase(rng, 0.75), rng.random() < 0.25
    return Scene(
        rig, 10.0, rate_hz, narrow=True, tick_phase=tick_phase, measured_lag=measured_lag, logs_position=logs_position
    )


def _narrow_rig(rng: Generator) -> Rig:
    rig = family.benchmark_rig(rng, two_inertias=rng.random() < 0.5)
    sensors = rig.sensors._replace(speed_noise_time_s=_sometimes(rng, 0.25, log_uniform(rng, 3e-4, 4e-3)))
    if rng.random() < 0.4:
        sensors = sensors._replace(speed_noise_rad_s=log_uniform(rng, 3e-4, 8e-3))
    law = int(rng.choice([DAHL, LUGRE, ELASTIC], p=[0.8, 0.12, 0.08]))
    return replace(rig, plant=rig.plant._replace(friction_law=law), sensors=sensors)


def _field_scene(rng: Generator) -> Scene:
    """A joint of a robot or a servo at its everyday work. Time is scaled up, as the model does not mind."""
    top_hz, coulomb = log_uniform(rng, 1.5, 6), log_uniform(rng, 0.3, 40)
    plant = _wide_plant(rng, coulomb, coupled_chance=0.15)
    plant = plant._replace(
        viscous_nm_s_rad=coulomb * log_uniform(rng, 0.2, 10), cogging_per_rad=log_uniform(rng, 50, 3000)
    )
    rig, size = _wide_rig(rng, plant, top_hz * log_uniform(rng, 2, 20)), coulomb + 0.3 * plant.viscous_nm_s_rad + 1
    rate_hz, noise = log_uniform(rng, 200, 2000), log_uniform(rng, 2e-4, 0.015)
    sensors = rig.sensors._replace(
        speed_noise_rad_s=noise, counts_per_turn=0.0, current_noise_a=size * log_uniform(rng, 0.003, 0.1)
    )
    return Scene(
        replace(rig, sensors=sensors, plant=plant._replace(current_lag_s=log_uniform(rng, 0.25e-3, 0.8e-3))),
        top_hz,
        rate_hz,
        narrow=False,
        one_way=rng.random() < 0.06,
        jitter=_sometimes(rng, 0.2, rng.uniform(0, 0.45)),
        disturbance=_sometimes(rng, 0.7, size * log_uniform(rng, 0.01, 0.2)),
        disturbance_hz=top_hz * log_uniform(rng, 0.1, 15),
        drift=_sometimes(rng, 0.3, size * log_uniform(rng, 0.01, 0.1)),
        drive=_drive(rng, [0.5, 0.3, 0.2, 0.0]),
        position_noise=_sometimes(rng, 0.6, noise / rate_hz) if sensors.filter_delay_s < 1e-3 else 0.0,
        speed_step=_sometimes(rng, 0.1, log_uniform(rng, 0.002, 0.02)),
        evened=True,
        logs_position=rng.random() < 0.8,
        held_rows=1 + int(_sometimes(rng, 0.08, int(rng.integers(1, 5)))),
        slow=True,
        neighbours=_sometimes(rng, 0.5, log_uniform(rng, 0.03, 0.4)),
    )


def random_scene(rng: Generator) -> Scene:
    scene = _any_scene(rng)
    return replace(scene, meagre=scene.narrow and rng.random() < MEAGRE_SHARE)


def _any_scene(rng: Generator) -> Scene:
    match int(np.searchsorted(np.cumsum([KIT_SHARE, STICKY_SHARE, NARROW_SHARE, FIELD_SHARE]), rng.random())):
        case 0:
            top_hz, logs_position = log_uniform(rng, 6, 25), rng.random() < 0.8
            rate_hz = top_hz * log_uniform(rng, 6, 16)
            return Scene(_kit_rig(rng), top_hz, rate_hz, narrow=True, measured_lag=True, logs_position=logs_position)
        case 1:
            return _chirped_scene(rng, _sticky_rig(rng), logs_position=True)
        case 2:
            return _chirped_scene(rng, _narrow_rig(rng), logs_position=rng.random() < 0.15)
        case 3:
            return _field_scene(rng)
    return _wide_scene(rng)


def _wide_scene(rng: Generator) -> Scene:
    plant = _wide_plant(rng, log_uniform(rng, 0.05, 20), coupled_chance=0.5)
    rig = _wide_rig(rng, plant, log_uniform(rng, 0.7, 15))
    top_hz = 10.0 if rng.random() < 0.35 else log_uniform(rng, 2.5, 40)
    size = rig.plant.coulomb_nm + 0.3 * rig.plant.viscous_nm_s_rad + 0.1 * top_hz
    rate_hz = log_uniform(rng, max(20, 3 * top_hz), min(2000, 150 * top_hz)) if rng.random() < 0.95 else 20 + 2 * top_hz
    dead_s, noise = rig.sensors.filter_delay_s + 1 / rate_hz, rig.sensors.speed_noise_rad_s
    lag_s = min(rig.plant.current_lag_s, dead_s * rng.uniform(0.1, 0.6))
    return Scene(
        replace(rig, plant=rig.plant._replace(current_lag_s=lag_s)),
        top_hz,
        rate_hz,
        narrow=False,
        one_way=rng.random() < 0.12,
        jitter=_sometimes(rng, 0.4, rng.uniform(0, 0.45)),
        disturbance=_sometimes(rng, 0.45, size * log_uniform(rng, 0.01, 0.8)),
        disturbance_hz=top_hz * log_uniform(rng, 0.02, 3),
        drift=_sometimes(rng, 0.2, size * log_uniform(rng, 0.02, 0.4)),
        drive=_drive(rng, [0.78, 0.1, 0.1, 0.02]),
        tick_phase=_tick_phase(rng, 0.3) if rate_hz > 5 * top_hz else None,
        position_noise=_sometimes(rng, 0.6, noise / rate_hz) if rig.sensors.filter_delay_s < 1e-3 else 0.0,
        speed_step=_sometimes(rng, 0.1, log_uniform(rng, 0.002, 0.04)),
        evened=rng.random() < 0.4,
        logs_position=rng.random() < (0.9 if plant.spring_nm_rad or plant.unbalance_nm else 0.5),
        held_rows=1 + int(_sometimes(rng, 0.05 * (rate_hz > 30 * top_hz), int(rng.integers(1, 4)))),
    )


def _drive(rng: Generator, chances: list[float]) -> Drive:
    drives: tuple[Drive, ...] = get_args(Drive)
    return drives[rng.choice(len(drives), p=chances)]


def _tick_phase(rng: Generator, chance: float) -> float | None:
    return _sometimes(rng, 0.12, rng.uniform(-0.45, 0.45)) if rng.random() < chance else None


def another_use(rng: Generator, scene: Scene) -> Scene:
    """The same machine and logger on another day: often slower or faster, smaller or larger, or otherwise driven."""
    if rng.random() < 0.3:
        return scene
    pace = min(log_uniform(rng, 0.4, 2.0), scene.rate_hz / (3 * scene.top_hz))
    return replace(scene, pace=pace, size=log_uniform(rng, 0.4, 2.2), drive=_drive(rng, [0.6, 0.1, 0.05, 0.25]))
