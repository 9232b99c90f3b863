"""The wide family that the motor model trains on: far more kinds of rig, log and trouble than the benchmark has.

Maxwell-slip friction and a third inertia are left out on purpose, to test on. Units are normalised as in the
benchmark family; the model is indifferent to scale, so ratios stand for motors and loads of every size.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d

from icl_core.signals import Array, Capture, FeedforwardTable, PiGains, Profile
from icl_core.sim import excitation, family
from icl_core.sim.excitation import clock, log_uniform
from icl_core.sim.loop import simulate
from icl_core.sim.rig import CHIP_FILTER_DELAY_S, DAHL, ELASTIC, LUGRE, SMOOTH, Plant, Rig, Sensors

KIT_SHARE = 0.08
NARROW_SHARE = 0.4  # of the others: rigs from the benchmark's ranges, chirped as this product would
SMOOTH_RATE_HZ = 1000.0  # a target sent this fast is as good as no staircase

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
        viscous_nm_s_rad=log_uniform(rng, 0.02, 10) if rng.random() < 0.8 else log_uniform(rng, 10, 300),
        viscous_exponent=1 + _sometimes(rng, 0.5, rng.uniform(-0.5, 0.5)),
        viscous_asymmetry=_sometimes(rng, 0.3, rng.uniform(-0.3, 0.3)),
        drag_nm_s2_rad2=_sometimes(rng, 0.25, log_uniform(rng, 0.2, 8)),
        load_friction_share=rng.uniform(0, 1),
        gravity_nm=_sometimes(rng, 0.35, rng.normal() * log_uniform(rng, 0.2, 5)),
        spring_nm_rad=_sometimes(rng, 0.1, log_uniform(rng, 0.3, 100)),
        unbalance_nm=_sometimes(rng, 0.15, coulomb * log_uniform(rng, 0.03, 1.0)),
        unbalance_per_rad=log_uniform(rng, 0.5, 100),
        unbalance_phase_rad=rng.uniform(0, math.tau),
        inertia_ripple=_sometimes(rng, 0.08, rng.uniform(0, 0.3)),
        cogging_nm=_sometimes(rng, 0.7, coulomb * rng.uniform(0, 1) ** 2),
        cogging_per_rad=log_uniform(rng, 50, 10_000),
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
    noise = log_uniform(rng, 1e-4, 0.04)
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


def _kit_rig(rng: Generator) -> Rig:
    """Like a small motor on the chip: an encoder is the only noise, and a stepper cogs as hard as it rubs."""
    rig = family.benchmark_rig(rng, two_inertias=rng.random() < 0.5)
    plant = rig.plant._replace(
        cogging_nm=rig.plant.coulomb_nm * rng.uniform(0, 1), cogging_per_rad=log_uniform(rng, 500, 10_000)
    )
    sensors = Sensors(counts_per_turn=log_uniform(rng, 1e5, 3e6), current_noise_a=log_uniform(rng, 0.005, 0.3))
    return replace(rig, plant=plant, sensors=sensors)


def random_scene(rng: Generator) -> Scene:
    if rng.random() < KIT_SHARE:
        top_hz = log_uniform(rng, 6, 25)
        return Scene(_kit_rig(rng), top_hz, top_hz * log_uniform(rng, 6, 16), narrow=True, measured_lag=True)
    if rng.random() < NARROW_SHARE:
        rig = family.benchmark_rig(rng, two_inertias=rng.random() < 0.5)
        sensors = rig.sensors._replace(speed_noise_time_s=_sometimes(rng, 0.25, log_uniform(rng, 3e-4, 4e-3)))
        if rng.random() < 0.4:
            sensors = sensors._replace(speed_noise_rad_s=log_uniform(rng, 3e-4, 8e-3))
        law = int(rng.choice([DAHL, LUGRE, ELASTIC], p=[0.8, 0.12, 0.08]))
        rig = replace(rig, plant=rig.plant._replace(friction_law=law), sensors=sensors)
        rate_hz = rng.choice([*family.LINK_RATES_HZ, log_uniform(rng, 60, 400)])
        return Scene(rig, 10.0, float(rate_hz), narrow=True, tick_phase=_tick_phase(rng, 0.65))
    rig, top_hz = _wide_rig(rng), 10.0 if rng.random() < 0.35 else log_uniform(rng, 1.5, 40)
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


def _noise(rng: Generator, time_s: Array, band_hz: float) -> Array:
    """Unit-variance noise with most of its power below the band."""
    width = 0.2 / (band_hz * (time_s[1] - time_s[0]))
    knots = gaussian_filter1d(rng.standard_normal(int(len(time_s) / max(width / 2, 1)) + 2), min(width, 2.0))
    return np.asarray(
        np.interp(np.linspace(0, len(knots) - 1, len(time_s)), np.arange(len(knots)), knots / knots.std())
    )


def _excitation(rng: Generator, scene: Scene, time_s: Array) -> Profile:
    top_hz, kind = scene.top_hz * scene.pace, rng.random()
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


def _duration_s(rng: Generator, scene: Scene) -> float:
    if scene.narrow:
        return family.CHIRP_S if rng.random() < 0.7 else log_uniform(rng, 10, 25)
    cycles = log_uniform(rng, 30, 300) if rng.random() < 0.85 else log_uniform(rng, 300, 1200)
    return min(cycles / scene.top_hz, 60.0)


def record(rng: Generator, scene: Scene) -> Capture:
    """One run under the untuned PI, as the scene's logger would store it."""
    duration_s = _duration_s(rng, scene)
    target_s = clock(duration_s, SMOOTH_RATE_HZ if scene.tick_phase is None else scene.rate_hz)
    target = Profile(target_s, scene.size * _excitation(rng, scene, target_s).velocity_rad_s)
    table = FeedforwardTable(target_s, target.velocity_rad_s, _added_current(rng, scene, target))
    gains = scene.rig.gains
    if scene.drive == "current":
        gains = PiGains(gains.kp_a_s_rad / 20, gains.ki_a_rad / 400)
    disturbance = scene.disturbance * _noise(rng, target_s, scene.disturbance_hz)
    disturbance += scene.drift * _noise(rng, target_s, 0.5 / duration_s)

    time_s = clock(duration_s, scene.rate_hz)
    time_s = time_s + ((scene.tick_phase or 0.0) + scene.jitter * rng.uniform(-1, 1, len(time_s))) / scene.rate_hz
    if not scene.narrow and rng.random() < 0.15:
        time_s = time_s[int(rng.uniform(0, 0.2) * len(time_s)) :]  # begins in motion
    if not scene.narrow and rng.random() < 0.1:
        lost = gaussian_filter1d(rng.standard_normal(len(time_s)), log_uniform(rng, 1, 20))
        time_s = time_s[lost < np.quantile(lost, 0.97)]
    seed = int(rng.integers(2**31))
    return _as_logged(
        rng, scene, simulate(scene.rig, table, gains=gains, time_s=time_s, disturbance_nm=disturbance, seed=seed)
    )


def _added_current(rng: Generator, scene: Scene, target: Profile) -> Array:
    plant, time_s, speed = scene.rig.plant, target.time_s, target.velocity_rad_s
    push = np.gradient(speed, time_s) + plant.viscous_nm_s_rad * speed
    match scene.drive:
        case "rough feedforward":
            return push * rng.uniform(0.5, 1.1)
        case "current":
            return push + plant.gravity_nm + plant.coulomb_nm * rng.uniform(0.8, 1.5) * np.tanh(speed / 0.2)
        case "pulses":
            levels = _noise(rng, time_s, scene.top_hz * log_uniform(rng, 0.05, 0.5))
            return np.asarray((push.std() + plant.coulomb_nm) * rng.uniform(0.3, 2) * np.trunc(levels).clip(-1, 1))
    return np.zeros(len(time_s))


def _as_logged(rng: Generator, scene: Scene, run: Capture) -> Capture:
    stamps_s, speed, iq_a = run.time_s, run.velocity_rad_s, run.iq_a
    if scene.position_noise > 0 and run.position_rad is not None:
        speed = np.gradient(run.position_rad + scene.position_noise * rng.standard_normal(len(speed)), stamps_s)
    if scene.speed_step > 0:
        speed = np.round(speed / scene.speed_step) * scene.speed_step
    if scene.jitter > 0 and rng.random() < 0.4:  # stamped a little off the true instants
        stamps_s = np.sort(stamps_s + rng.normal(0, min(0.03 / scene.rate_hz, 3e-4), len(stamps_s)))
    if scene.evened and scene.jitter > 0 and len(stamps_s) > 0.99 * run.duration_s * scene.rate_hz:
        even_s = np.linspace(stamps_s[0], stamps_s[-1], len(stamps_s))
        stamps_s, speed, iq_a = even_s, np.interp(even_s, stamps_s, speed), np.interp(even_s, stamps_s, iq_a)
    measured = scene.measured_lag or (scene.tick_phase is None and rng.random() < 0.2)
    lag_s = scene.rig.plant.current_lag_s * rng.uniform(0.85, 1.15) if measured else None
    return Capture(stamps_s, speed, iq_a, current_lag_s=lag_s)


def random_moves(rng: Generator, scene: Scene, peak: float) -> list[Profile]:
    """A ramp, a step and a sine move, some of them faster or larger than the prompt."""
    pace = 1.0 if scene.narrow else scene.top_hz / 10 * log_uniform(rng, 0.5, 1.3)
    rate_hz = scene.rate_hz if scene.narrow else float(np.clip(scene.rate_hz, 60 * pace, 300 * pace))
    size = 1.0 if scene.narrow else peak * log_uniform(rng, 0.4, 1.25)
    moves = family.benchmark_moves(int(rng.integers(2**40, 2**41)), rate_hz / pace).values()
    one_way = scene.one_way and rng.random() < 0.6
    return [Profile(m.time_s / pace, size * (_one_way(m) if one_way else m).velocity_rad_s) for m in moves]
