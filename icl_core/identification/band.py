"""The band that a capture excited: up to where it shows the machine, and not noise or the controller."""

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d

from icl_core.signals import Array, Capture

ENERGY_SHARE = 0.96
MARGIN = 1.3  # the last of the energy still informs
MIN_CYCLES = 8.0
BINS = 60
# Each pair is the range of a measure over which a bin goes from ignored to believed, or the other way.
OPPOSED = (0.6, 0.85)  # minus the cosine of their phase: from still a delayed inertia to clearly the controller
COHERENT = (0.1, 0.4)
HEAVY_ENOUGH = (0.03, 0.1)  # the apparent inertia over that of the slow motion; a motor alone is seldom lighter
VALLEY = 0.02  # of the energy's peak
MOTION_SHARE = 0.95  # of the speed's variance; past that, what rises again after a valley is vibration


def excited_band_hz(capture: Capture) -> float:
    """The frequency below which lies nearly all that speed and effort have in common above their noise floors."""
    count = min(round(capture.duration_s / capture.period_s) + 1, 4 * len(capture))
    time_s = np.linspace(capture.time_s[0], capture.time_s[-1], count)
    size = fft.next_fast_len(count, real=True)
    edges = np.append(np.unique(np.geomspace(8, size, BINS).astype(int))[:-1] - 8, size)
    upper_hz = (edges[1:] - 1) / (2 * size * (time_s[1] - time_s[0]))
    clear, waves = [], []
    for signal in (capture.velocity_rad_s, capture.iq_a):
        even = np.interp(time_s, capture.time_s, signal)
        even = np.pad((even - even.mean()) / np.ptp(signal), (0, size - count), mode="symmetric")
        waves.append(fft.rfft(even, 2 * size)[:-1])
        power = fft.dct(even) ** 2
        total = np.add.reduceat(power, edges[:-1])
        floor = np.median(power[size // 2 :]) / 0.455  # the median of a squared normal variable
        clear.append(np.maximum(total - 2 * floor * np.diff(edges), 1e-6 * total))
    energy = np.sqrt(clear[0] * clear[1]) * upper_hz**0.75 * _believed(waves[0], waves[1], edges)

    level = uniform_filter1d(energy, 5, mode="nearest")
    is_past = np.cumsum(clear[0]) > MOTION_SHARE * clear[0].sum()
    ended = np.maximum.accumulate(is_past & (level < VALLEY * np.maximum.accumulate(level)))
    below = np.cumsum(energy * ~ended)
    band_hz = MARGIN * float(np.interp(ENERGY_SHARE * below[-1], below, upper_hz))
    return min(max(band_hz, MIN_CYCLES / capture.duration_s), 0.3 / capture.period_s)


def _believed(speed: np.ndarray, effort: np.ndarray, edges: np.ndarray) -> Array:
    """How far each bin looks like a machine that is being driven."""
    products = speed.conj() * effort
    cross = np.add.reduceat(products, edges[:-1])
    speed_power, effort_power = (np.add.reduceat(np.abs(x) ** 2, edges[:-1]) + 1e-300 for x in (speed, effort))
    coherence, frequency = np.abs(cross) ** 2 / speed_power / effort_power, (edges[1:] + edges[:-1]) / 2
    # Where the effort simply opposes the speed, the pair shows the controller answering noise or cogging.
    opposition = -cross.real / (np.add.reduceat(np.abs(products), edges[:-1]) + 1e-300)
    inertia = (cross.imag.clip(0) / frequency).sum() / ((speed_power * coherence).sum() + 1e-300)
    heaviness = np.abs(cross) / speed_power / frequency / (inertia + 1e-300)
    return np.asarray(
        np.interp(opposition, OPPOSED, (1.0, 0.01))
        * np.interp(coherence, COHERENT, (0.01, 1.0))
        * np.interp(heaviness, HEAVY_ENOUGH, (0.001, 1.0))
    )
