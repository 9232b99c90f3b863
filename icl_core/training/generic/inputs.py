"""The six input types. Each has peak 1 and content up to about `BAND` cycles per sample."""

from collections.abc import Callable

import numpy as np
from scipy import fft

from icl_core.signals.arrays import Array

BAND = 0.01


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def _sine_of(cycles: Array) -> Array:
    return np.sin((2 * np.pi * (cycles - np.rint(cycles))).astype(np.float32)).astype(np.float64)


def chirp(rng: np.random.Generator, length: int) -> Array:
    low, high = log_uniform(rng, 0.005 * BAND, 0.03 * BAND), BAND * rng.uniform(0.8, 1.0)
    sweep = np.linspace(0, 1, length)
    frequency = low * np.exp(np.log(high / low) * sweep) if rng.random() < 0.5 else low + (high - low) * sweep
    return _sine_of(np.cumsum(frequency))


def multisine(rng: np.random.Generator, length: int) -> Array:
    """20 to 60 tones of random phase, spread over the band and denser at its low end."""
    tones = rng.integers(20, 61)
    places = ((np.arange(tones) + rng.random(tones)) / tones) ** rng.uniform(1, 2)
    spectrum = np.zeros(length // 2 + 1, dtype=complex)
    spectrum[1 + (places * BAND * length).astype(int)] = np.exp(2j * np.pi * rng.random(tones))
    return np.asarray(fft.irfft(spectrum, length))


def noise(rng: np.random.Generator, length: int) -> Array:
    """Gaussian noise under a fourth-order low-pass."""
    frequency = np.arange(int(3 * BAND * length) + 1) / length
    gain = (1 + (frequency / (BAND * rng.uniform(0.6, 1.0))) ** 8) ** -0.5
    return np.asarray(fft.irfft(gain * (rng.normal(size=len(gain)) + 1j * rng.normal(size=len(gain))), length))


def _levels(rng: np.random.Generator, length: int, shortest: float, longest: float) -> Array:
    """Held levels joined by straight lines, whose durations lie between the two bounds, in samples."""
    count = rng.integers(2, 9)
    slot = length / count
    durations = np.minimum(rng.uniform(shortest, longest, count), 0.9 * slot)
    starts = slot * np.arange(count) + rng.random(count) * (slot - durations)
    levels = np.concatenate([[0.0], rng.uniform(-1, 1, count)])
    corners = np.column_stack([starts, starts + durations]).ravel()
    return np.asarray(np.interp(np.arange(length), corners, levels.repeat(2)[1:-1]))


def ramp(rng: np.random.Generator, length: int) -> Array:
    return _levels(rng, length, 3 / BAND, 30 / BAND)


def step(rng: np.random.Generator, length: int) -> Array:
    return _levels(rng, length, 0.2 / BAND, 0.6 / BAND)


def sine(rng: np.random.Generator, length: int) -> Array:
    cycles = log_uniform(rng, 0.02 * BAND, BAND) * np.arange(1, length + 1, dtype=np.float64)
    return _sine_of(cycles) * float(rng.choice([-1, 1]))


BROADBAND = (chirp, multisine, noise)
NARROW_BAND = (ramp, step, sine)
INPUT_TYPES: tuple[Callable[[np.random.Generator, int], Array], ...] = BROADBAND + NARROW_BAND


def draw_input(rng: np.random.Generator, input_type: int, length: int) -> Array:
    signal = INPUT_TYPES[input_type](rng, length)
    return np.asarray(signal / np.abs(signal).max())
