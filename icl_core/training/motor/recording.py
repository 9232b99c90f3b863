"""The runs of a training scene: what excites it, and what its logger stores."""

import math

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d

from icl_core.signals import Array, Capture, FeedforwardTable, PiGains, Profile
from icl_core.sim import excitation, family
from icl_core.sim.excitation import clock, log_uniform
from icl_core.sim.loop import simulate
from icl_core.training.motor.scenes import Scene

HARMONICS = 5
SMOOTH_RATE_HZ = 1000.0  # a target sent this fast is as good as no staircase


def _noise(rng: Generator, time_s: Array, band_hz: float) -> Array:
    """Unit-variance noise with most of its power below the band."""
    width = 0.2 / (band_hz * (time_s[1] - time_s[0]))
    knots = gaussian_filter1d(rng.standard_normal(int(len(time_s) / max(width / 2, 1)) + 2), min(width, 2.0))
    return np.asarray(
        np.interp(np.linspace(0, len(knots) - 1, len(time_s)), np.arange(len(knots)), knots / knots.std())
    )


def _series(rng: Generator, time_s: Array, base_hz: float, harmonics: int) -> Array:
    """A Fourier series with a peak of 1. It repeats, and so does all that goes with it."""
    orders = np.arange(1, harmonics + 1)
    waves = np.sin(math.tau * (np.outer(time_s * base_hz, orders) + rng.random(harmonics))) @ rng.random(harmonics)
    return np.asarray(waves / np.abs(waves).max())


def _slow_excitation(rng: Generator, scene: Scene, time_s: Array) -> Profile:
    top_hz, kind = scene.top_hz * scene.pace, rng.random()
    if kind < 0.5:
        target = Profile(time_s, _series(rng, time_s, top_hz / HARMONICS, HARMONICS))
    elif kind < 0.62:
        target = Profile(time_s, _series(rng, time_s, top_hz / 3, 1))
    elif kind < 0.77:
        target = excitation.chirp(time_s, top_hz / 10, top_hz, top_hz, logarithmic=False)
    else:
        target = excitation.ramps(rng, time_s, top_hz / 2, 2 * top_hz, log_uniform(rng, 0.5, 6) / top_hz)
    return Profile(time_s, target.velocity_rad_s * np.minimum(time_s * top_hz, 1))


def _neighbours_nm(rng: Generator, scene: Scene, target: Profile) -> Array:
    """What other joints add: an inertia that changes in time, and a push of their own."""
    time_s, base_hz = target.time_s, scene.top_hz * scene.pace / HARMONICS
    inertia, push = (scene.neighbours * _series(rng, time_s, base_hz, HARMONICS) for _ in range(2))
    inertia += scene.neighbours * rng.normal(0, 0.5)
    return np.asarray(push * scene.top_hz * rng.uniform(0, 3) - np.gradient(inertia * target.velocity_rad_s, time_s))


def _excitation(rng: Generator, scene: Scene, time_s: Array) -> Profile:
    top_hz, kind = scene.top_hz * scene.pace, rng.random()
    if scene.slow:
        target = _slow_excitation(rng, scene, time_s)
        return _one_way(target) if scene.one_way else target
    if scene.meagre:
        ramp = log_uniform(rng, 0.3, 3)
        full = (
            excitation.ramps(rng, time_s, ramp, ramp, 2.0) if kind < 0.6 else excitation.chirp(time_s, 0.5, top_hz, 5)
        )
        return Profile(time_s, full.velocity_rad_s * log_uniform(rng, 0.05, 0.4))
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
    if scene.meagre:
        return log_uniform(rng, 3, 16)
    if scene.narrow:
        return family.CHIRP_S if rng.random() < 0.7 else log_uniform(rng, 10, 25)
    if scene.slow:
        return log_uniform(rng, 6, 30) / scene.top_hz
    cycles = log_uniform(rng, 30, 250) if rng.random() < 0.93 else log_uniform(rng, 250, 700)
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
    if scene.neighbours:
        disturbance += _neighbours_nm(rng, scene, target)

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
    position = np.asarray(run.position_rad) + scene.position_noise * rng.standard_normal(len(speed))
    if scene.position_noise > 0:
        speed = np.gradient(position, stamps_s)
    speed = speed[:: scene.held_rows].repeat(scene.held_rows)[: len(speed)]
    if scene.speed_step > 0:
        speed = np.round(speed / scene.speed_step) * scene.speed_step
    if scene.jitter > 0 and rng.random() < 0.4:  # stamped a little off the true instants
        stamps_s = np.sort(stamps_s + rng.normal(0, min(0.03 / scene.rate_hz, 3e-4), len(stamps_s)))
    if scene.evened and scene.jitter > 0 and len(stamps_s) > 0.99 * run.duration_s * scene.rate_hz:
        even_s = np.linspace(stamps_s[0], stamps_s[-1], len(stamps_s))
        speed, iq_a, position = (np.interp(even_s, stamps_s, column) for column in (speed, iq_a, position))
        stamps_s = even_s
    measured = scene.measured_lag or (scene.tick_phase is None and rng.random() < 0.2)
    lag_s = scene.rig.plant.current_lag_s * rng.uniform(0.85, 1.15) if measured else None
    return Capture(stamps_s, speed, iq_a, position_rad=position if scene.logs_position else None, current_lag_s=lag_s)


def random_moves(rng: Generator, scene: Scene, peak: float) -> list[Profile]:
    """A ramp, a step and a sine move, some of them faster or larger than the prompt."""
    pace = 1.0 if scene.narrow else scene.top_hz / 10 * log_uniform(rng, 0.5, 1.3)
    pace *= 2 if scene.slow else 1
    rate_hz = scene.rate_hz if scene.narrow else float(np.clip(scene.rate_hz, 60 * pace, 300 * pace))
    size = 1.0 if scene.narrow else peak * log_uniform(rng, 0.4, 1.25)
    moves = list(family.benchmark_moves(int(rng.integers(2**40, 2**41)), rate_hz / pace).values())
    one_way = scene.one_way and rng.random() < 0.6
    moves = [Profile(m.time_s / pace, size * (_one_way(m) if one_way else m).velocity_rad_s) for m in moves]
    return [move.starting_at(0.0) for move in moves] if scene.logs_position else moves
