"""The wide family that the motor model trains on: far more kinds of rig, log and trouble than the benchmark has.

Maxwell-slip friction and a third inertia are left out on purpose, to test on. Units are normalised as in the
benchmark family; the model is indifferent to scale, so ratios stand for motors and loads of every size.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d

from icl_core.signals import Array, Capture, FeedforwardTable, PiGains, Profile
from icl_core.sim import excitation, family
from icl_core.sim.excitation import clock, log_uniform
from icl_core.sim.loop import simulate
from icl_core.sim.rig import CHIP_FILTER_DELAY_S, DAHL, ELASTIC, LUGRE, SMOOTH, Plant, Rig, Sensors

NARROW_SHARE = 0.4  # rigs from the benchmark's ranges, chirped as this product would
SMOOTH_RATE_HZ = 1000.0  # a target sent this fast is as good as no staircase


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


def _sometimes(rng: Generator, chance: float, value: float) -> float:
    return value if rng.random() < chance else 0.0


def _wide_plant(rng: Generator) -> Plant:
    coulomb = log_uniform(rng, 0.05, 20)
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
        viscous_nm_s_rad=log_uniform(rng, 0.02, 10) if rng.random() < 0.85 else log_uniform(rng, 10, 300),
        viscous_exponent=1 + _sometimes(rng, 0.5, rng.uniform(-0.5, 0.5)),
        viscous_asymmetry=_sometimes(rng, 0.3, rng.uniform(-0.3, 0.3)),
        drag_nm_s2_rad2=_sometimes(rng, 0.25, log_uniform(rng, 0.2, 8)),
        load_friction_share=rng.uniform(0, 1),
        gravity_nm=_sometimes(rng, 0.35, rng.normal() * log_uniform(rng, 0.2, 5)),
        spring_nm_rad=_sometimes(rng, 0.07, log_uniform(rng, 0.3, 30)),
        unbalance_nm=_sometimes(rng, 0.15, coulomb * log_uniform(rng, 0.03, 1.0)),
        unbalance_per_rad=log_uniform(rng, 0.5, 100),
        unbalance_phase_rad=rng.uniform(0, math.tau),
        inertia_ripple=_sometimes(rng, 0.08, rng.uniform(0, 0.3)),
        cogging_nm=_sometimes(rng, 0.7, coulomb * rng.uniform(0, 0.8) ** 2),
        cogging_per_rad=log_uniform(rng, 50, 5000),
        current_lag_s=log_uniform(rng, 0.25e-3, 3e-3),
    )
    if rng.random() < 0.5:
        return plant
    plant = family.coupled(plant, rng.uniform(0.1, 0.9), log_uniform(rng, 2, 60), log_uniform(rng, 0.02, 0.4))
    motor_side = min(plant.motor_inertia_kg_m2, plant.load_inertia_kg_m2)
    return plant._replace(
        backlash_rad=_sometimes(rng, 0.25, log_uniform(rng, 1e-4, 5e-3)),
        presliding_rad=max(plant.presliding_rad, 1e-5 * coulomb / motor_side),
    )


def _wide_rig(rng: Generator) -> Rig:
    plant = _wide_plant(rng)
    delay_s = CHIP_FILTER_DELAY_S if rng.random() < 0.5 else _sometimes(rng, 0.7, log_uniform(rng, 5e-4, 0.02))
    noise = log_uniform(rng, 1e-4, 0.02)
    sensors = Sensors(
        counts_per_turn=_sometimes(rng, 0.3, math.tau / (noise * max(delay_s, 5e-4) * 4)),
        filter_delay_s=delay_s,
        speed_noise_rad_s=noise,
        speed_noise_time_s=_sometimes(rng, 0.4, log_uniform(rng, 3e-4, 6e-3)),
        current_noise_a=log_uniform(rng, 0.003, 0.15) * (1 + plant.coulomb_nm / 2 + plant.viscous_nm_s_rad / 4),
    )
    omega = math.tau * log_uniform(rng, 0.7, 15)
    kp = min(omega, 0.8 * plant.motor_inertia_kg_m2 / (delay_s + plant.current_lag_s))
    ki = kp * kp / log_uniform(rng, 1.5, 15) + 0.3 * kp * plant.viscous_nm_s_rad
    limit_a = (abs(plant.gravity_nm) + 2 * plant.coulomb_nm + plant.viscous_nm_s_rad + 6) * rng.uniform(1, 2)
    return Rig(plant, sensors, PiGains(kp, ki), limit_a if rng.random() < 0.08 else math.inf)


def random_scene(rng: Generator) -> Scene:
    if rng.random() < NARROW_SHARE:
        rig = family.benchmark_rig(rng, two_inertias=rng.random() < 0.5)
        sensors = rig.sensors._replace(speed_noise_time_s=_sometimes(rng, 0.25, log_uniform(rng, 3e-4, 4e-3)))
        if rng.random() < 0.4:
            sensors = sensors._replace(speed_noise_rad_s=log_uniform(rng, 3e-4, 8e-3))
        law = int(rng.choice([DAHL, LUGRE, ELASTIC], p=[0.8, 0.12, 0.08]))
        rig = replace(rig, plant=rig.plant._replace(friction_law=law), sensors=sensors)
        rate_hz = rng.choice([*family.LINK_RATES_HZ, log_uniform(rng, 60, 400)])
        return Scene(rig, 10.0, float(rate_hz), narrow=True)
    rig, top_hz = _wide_rig(rng), 10.0 if rng.random() < 0.35 else log_uniform(rng, 1.5, 40)
    size = rig.plant.coulomb_nm + 0.3 * rig.plant.viscous_nm_s_rad + 0.1 * top_hz
    return Scene(
        rig,
        top_hz,
        log_uniform(rng, max(20, 3 * top_hz), min(2000, 120 * top_hz)) if rng.random() < 0.95 else 20 + 2 * top_hz,
        narrow=False,
        one_way=rng.random() < 0.12,
        jitter=_sometimes(rng, 0.4, rng.uniform(0, 0.45)),
        disturbance=_sometimes(rng, 0.45, size * log_uniform(rng, 0.01, 0.8)),
        disturbance_hz=top_hz * log_uniform(rng, 0.02, 3),
        drift=_sometimes(rng, 0.2, size * log_uniform(rng, 0.02, 0.4)),
    )


def _noise(rng: Generator, time_s: Array, band_hz: float) -> Array:
    """Unit-variance noise with most of its power below the band."""
    width = 0.2 / (band_hz * (time_s[1] - time_s[0]))
    knots = gaussian_filter1d(rng.standard_normal(int(len(time_s) / max(width / 2, 1)) + 2), min(width, 2.0))
    return np.interp(np.linspace(0, len(knots) - 1, len(time_s)), np.arange(len(knots)), knots / knots.std())


def _excitation(rng: Generator, scene: Scene, time_s: Array) -> Profile:
    top_hz, kind = scene.top_hz, rng.random()
    if scene.narrow and kind < 0.7:
        return excitation.chirp(time_s, 0.1, top_hz, knee_hz=2.5)
    if scene.narrow or kind < 0.4:
        low_hz = max(top_hz * log_uniform(rng, 0.004, 0.05), 0.7 / time_s[-1])
        target = excitation.chirp(
            time_s, low_hz, top_hz, top_hz * log_uniform(rng, 0.08, 1), scene.narrow or kind < 0.32
        )
    elif kind < 0.6:
        target = excitation.sines(rng, time_s, top_hz / 50, top_hz, int(rng.integers(4, 30)), rng.uniform(0, 0.8))
    elif kind < 0.85:
        fastest = top_hz * log_uniform(rng, 0.3, 3)
        target = excitation.ramps(
            rng, time_s, fastest / log_uniform(rng, 1, 8), fastest, log_uniform(rng, 3, 20) / top_hz
        )
    else:
        velocity = _noise(rng, time_s, top_hz / 2) + rng.uniform(0, 2) * _noise(rng, time_s, top_hz / 10)
        target = Profile(time_s, velocity / np.abs(velocity).max())
    return _one_way(target) if scene.one_way else target


def _one_way(move: Profile) -> Profile:
    return Profile(move.time_s, 0.55 * np.minimum(move.time_s / 0.5, 1) + 0.45 * move.velocity_rad_s)


def record(rng: Generator, scene: Scene) -> Capture:
    """One run under the untuned PI, as the scene's logger would store it."""
    usual = scene.narrow and rng.random() < 0.7
    duration_s = family.CHIRP_S if usual else log_uniform(rng, *((10, 25) if scene.narrow else (30, 300)))
    duration_s = duration_s if scene.narrow else min(duration_s / scene.top_hz, 40.0)
    staircase = scene.rate_hz > 5 * scene.top_hz and rng.random() < (0.6 if scene.narrow else 0.3)
    target_s = clock(duration_s, scene.rate_hz if staircase else SMOOTH_RATE_HZ)
    target = _excitation(rng, scene, target_s)
    table = FeedforwardTable.without_feedforward(target)
    plant = scene.rig.plant
    if not scene.narrow and rng.random() < 0.15:
        # Logs of machines that already have a rough feedforward, or are driven by current alone.
        push = np.gradient(target.velocity_rad_s, target_s) + plant.viscous_nm_s_rad * target.velocity_rad_s
        table = replace(table, iq_a=push * rng.uniform(0.5, 1.1))
    disturbance = scene.disturbance * _noise(rng, target_s, scene.disturbance_hz)
    disturbance += scene.drift * _noise(rng, target_s, 0.5 / duration_s)

    time_s = clock(duration_s, scene.rate_hz)
    time_s = time_s + scene.jitter * rng.uniform(-1, 1, len(time_s)) / scene.rate_hz
    if not scene.narrow and rng.random() < 0.15:
        time_s = time_s[int(rng.uniform(0, 0.2) * len(time_s)) :]  # begins in motion
    if not scene.narrow and rng.random() < 0.1:
        lost = gaussian_filter1d(rng.standard_normal(len(time_s)), log_uniform(rng, 1, 20))
        time_s = time_s[lost < np.quantile(lost, 0.97)]
    run = simulate(scene.rig, table, time_s=time_s, disturbance_nm=disturbance, seed=int(rng.integers(2**31)))
    stamps_s = run.time_s
    if scene.jitter > 0 and rng.random() < 0.4:  # stamped a little off the true instants
        stamps_s = np.sort(stamps_s + rng.normal(0, min(0.03 / scene.rate_hz, 3e-4), len(stamps_s)))
    known_lag_s = plant.current_lag_s * rng.uniform(0.85, 1.15) if not staircase and rng.random() < 0.3 else None
    return Capture(stamps_s, run.velocity_rad_s, run.iq_a, current_lag_s=known_lag_s)


def random_moves(rng: Generator, scene: Scene, peak: float) -> list[Profile]:
    """A ramp, a step and a sine move, some of them faster or larger than the prompt."""
    pace = 1.0 if scene.narrow else scene.top_hz / 10 * log_uniform(rng, 0.5, 1.3)
    rate_hz = scene.rate_hz if scene.narrow else float(np.clip(scene.rate_hz, 60 * pace, 300 * pace))
    size = 1.0 if scene.narrow else peak * log_uniform(rng, 0.4, 1.25)
    moves = family.benchmark_moves(int(rng.integers(2**40, 2**41)), rate_hz / pace).values()
    one_way = scene.one_way and rng.random() < 0.6
    return [Profile(m.time_s / pace, size * (_one_way(m) if one_way else m).velocity_rad_s) for m in moves]
