"""Seeded target velocities for random rigs, with a peak near 1."""

import math

import numpy as np
from numpy.random import Generator

from icl_core.signals import Array, Profile

REST_S = 0.15  # at the start of every move
PEAK = 0.95


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def clock(duration_s: float, rate_hz: float) -> Array:
    return np.arange(round(duration_s * rate_hz)) / rate_hz


def chirp(time_s: Array, low_hz: float, high_hz: float, knee_hz: float, logarithmic: bool = True) -> Profile:
    """A sweep whose amplitude falls in proportion to frequency above the knee."""
    part = time_s / time_s[-1]
    frequency_hz = low_hz * (high_hz / low_hz) ** part if logarithmic else low_hz + (high_hz - low_hz) * part
    phase = math.tau * (np.cumsum(frequency_hz) - frequency_hz[0]) * (time_s[1] - time_s[0])
    return Profile(time_s, np.minimum(1.0, knee_hz / frequency_hz) * np.sin(phase))


def ramps(rng: Generator, time_s: Array, slowest: float, fastest: float, hold_s: float = 0.6) -> Profile:
    """Straight ramps between random speeds and rests, at accelerations within the given range."""
    corners_s, speeds = [0.0, REST_S], [0.0, 0.0]
    while corners_s[-1] < time_s[-1]:
        rest = speeds[-1] != 0 and rng.random() < 0.25
        speed = 0.0 if rest else rng.uniform(0.1, PEAK) * rng.choice([-1.0, 1.0])
        reached_s = corners_s[-1] + abs(speed - speeds[-1]) / log_uniform(rng, slowest, fastest)
        corners_s += [reached_s, reached_s + hold_s * rng.uniform(0.2, 1.0)]
        speeds += [speed, speed]
    return Profile(time_s, np.interp(time_s, corners_s, speeds))


def sines(rng: Generator, time_s: Array, low_hz: float, high_hz: float, count: int = 3, slope: float = 0.5) -> Profile:
    """A sum of sines, faded in from rest, whose amplitudes fall as frequency to the power `slope`."""
    frequency_hz = np.array([log_uniform(rng, low_hz, high_hz) for _ in range(count)])
    waves = np.sin(math.tau * (time_s[:, None] * frequency_hz + rng.random(count)))
    velocity = waves @ (rng.uniform(0.3, 1.0, count) * frequency_hz**-slope)
    velocity *= np.sin(np.clip((time_s - REST_S) / 0.4, 0, 1) * math.pi / 2) ** 2
    return Profile(time_s, velocity * rng.uniform(0.5, PEAK) / np.abs(velocity).max())
