"""Iterative learning control: from each run's tracking error to a table that cancels it.

The error goes through the inverse of the identified loop: the PI, plus the model's own nonlinear inverse of the
machine. No model is right everywhere, so every run also shows how much of the intended change came about, at each
frequency and at each moment. The next step allows for that, and a run that went wrong still teaches something.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter1d, uniform_filter1d

from icl_core.control.metrics import tracking_error
from icl_core.signals import Array, Capture, FeedforwardTable, PiGains, Profile
from icl_core.signals.arrays import integrate
from icl_core.signals.spectrum import Complex, noise_level

Inverse = Callable[[Profile], FeedforwardTable]

OCTAVES = 5  # below the table's Nyquist frequency, in which noise is taken out
NOISE_FACTOR = 1.5  # error is learned where its local power is more than this many times the noise's
LOCAL_CYCLES = 2.0
TOP_SHARE = 0.9  # of the Nyquist frequency: a staircase has little say above it
FADE_CYCLES = 0.5  # of the capture's top frequency; nothing can be corrected before the first row or after the last
MOMENT_CYCLES = 0.8  # the span over which a step is judged to have helped
# The variance of achieved over intended change, before any run has shown it: in the band, and at most.
DOUBT = (0.05, 10.0)
DOUBT_FROM = 1.7  # times the capture's top frequency, where that variance passes 1
SMOOTHING = 0.15  # of the capture's top frequency
EVIDENCE = 2.0  # how many independent looks one run gives at a frequency
LARGEST_GAIN = 2.0
STANDARD_ERRORS = 3.5  # high, because it is the best of several runs that is tested
STILL_SHARE = 0.03  # of the move's peak speed
STILL_CYCLES = 0.1


class Learner:
    """Call `propose`, play the table, and pass the run to `observe`."""

    def __init__(
        self, inverse: Inverse, gains: PiGains, top_hz: float, limit_a: float, table: FeedforwardTable, run: Capture
    ) -> None:
        self._inverse, self._gains, self._top_hz, self._limit_a = inverse, gains, top_hz, limit_a
        self._table, self._error = table, _error_on(table, run)
        self._nominal_a = inverse(table).iq_a
        self._noise = noise_level(run.velocity_rad_s)
        self._size = fft.next_fast_len(2 * len(table), real=True)
        self._frequency_hz = fft.rfftfreq(self._size, table.period_s)
        self._intended, self._proposed = np.zeros(len(table)), table
        # At a rest the least creep would flip the model's friction, so there only the PI's part is learned.
        self._moving = moving_share(table, top_hz) * (table.velocity_rad_s != 0)
        self._sums = np.zeros((3, len(self._frequency_hz)), complex)  # intended², intended × achieved, achieved²

    def propose(self) -> FeedforwardTable:
        table = self._table
        from_end_s = np.minimum(table.time_s - table.time_s[0], table.time_s[-1] - table.time_s)
        fade = np.sin(np.minimum(from_end_s * self._top_hz / FADE_CYCLES, 1.0) * math.pi / 2) ** 2
        lines = fft.rfft(fade * without_noise(self._error, self._noise), self._size)
        self._intended = fade * fft.irfft(self._step_gain() * lines, self._size)[: len(table)]
        self._proposed = self._changed(self._intended)
        return self._proposed

    def observe(self, run: Capture) -> None:
        """Keep the step at the moments where it helped, and note how it came out at each frequency."""
        achieved = self._error - _error_on(self._table, run)
        wanted, got = fft.rfft([self._intended, achieved], self._size)
        self._sums += [wanted.conj() * wanted, wanted.conj() * got, got.conj() * got]
        width = MOMENT_CYCLES / (self._top_hz * self._table.period_s)
        helped, power = gaussian_filter1d([self._error * achieved, achieved**2], width)
        # Both errors carry noise, which alone would make every step look half right.
        slack = 2 * self._noise**2 + 1e-3 * power.mean() + np.finfo(float).tiny
        kept = gaussian_filter1d(np.clip((helped + self._noise**2 + slack) / (power + slack), 0.0, 1.0), width / 2)
        table = self._changed(kept * self._intended)
        clipped_a = as_played(self._proposed, run).iq_a - self._proposed.iq_a
        self._table, self._error = replace(table, iq_a=table.iq_a + kept * clipped_a), self._error - kept * achieved

    def _changed(self, change_rad_s: Array) -> FeedforwardTable:
        """Take over what the PI supplied for this error, and add what the machine needs to make it up."""
        table = self._table
        moved = self._moving * change_rad_s
        short_a, over_a = (
            self._inverse(Profile(table.time_s, table.velocity_rad_s + by)).iq_a for by in (-moved, moved)
        )
        # Friction can jump on one side, and a jump before a rest would be held all through it. So of the two
        # one-sided changes the smaller counts, and neither if they disagree.
        machine_a = np.median([self._nominal_a - short_a, over_a - self._nominal_a, np.zeros(len(table))], axis=0)
        pi_a = self._gains.kp_a_s_rad * change_rad_s + self._gains.ki_a_rad * integrate(table.time_s, change_rad_s)
        change_a = pi_a + machine_a
        return replace(table, iq_a=np.clip(table.iq_a + change_a - change_a[0], -self._limit_a, self._limit_a))

    def _step_gain(self) -> Complex:
        """The filter with the least expected error, given what is known of achieved over intended change."""
        frequency_hz = self._frequency_hz
        prior = np.minimum(DOUBT[0] + (frequency_hz / (DOUBT_FROM * self._top_hz)) ** 4, DOUBT[1])
        width = SMOOTHING * self._top_hz / frequency_hz[1]
        wanted, shared, got = gaussian_filter1d(self._sums, width)
        wanted, tiny = wanted.real, np.finfo(float).tiny
        scatter = np.maximum(got.real - np.abs(shared) ** 2 / (wanted + tiny), 1e-6 * got.real) / EVIDENCE + tiny
        ratio = (prior * shared + scatter) / (prior * wanted + scatter)
        doubt = prior * scatter / (prior * wanted + scatter)
        gain = ratio.conj() / np.maximum(np.abs(ratio) ** 2 + doubt, np.abs(ratio) / LARGEST_GAIN)
        return np.asarray(gain / (1 + (frequency_hz / (TOP_SHARE * frequency_hz[-1])) ** 8))


def moving_share(move: Profile, top_hz: float) -> Array:
    """0 at a rest, rising smoothly to 1 in motion."""
    speed = gaussian_filter1d(np.abs(move.velocity_rad_s), STILL_CYCLES / (top_hz * move.period_s))
    return np.asarray(np.minimum(speed / (STILL_SHARE * speed.max() + np.finfo(float).tiny), 1.0) ** 2)


def as_played(table: FeedforwardTable, run: Capture) -> FeedforwardTable:
    """Less what the drive clipped, which learning would otherwise pile up unseen."""
    if run.feedforward_a is None:
        return table
    clipped_a = run.feedforward_a - np.interp(run.time_s, table.time_s, table.iq_a)
    return replace(table, iq_a=table.iq_a + np.interp(table.time_s, run.time_s, clipped_a))


def _error_on(table: FeedforwardTable, run: Capture) -> Array:
    return np.interp(table.time_s, run.time_s, tracking_error(run))


def without_noise(error: Array, noise: float) -> Array:
    """Keep each octave only where it stands above white noise. Errors bunch at corners; noise is everywhere."""
    lines = fft.dct(error)
    place = np.arange(len(error)) / len(error)
    kept, below = np.zeros(len(error)), np.zeros(len(error))
    for octave in range(OCTAVES, -1, -1):
        low_pass = 1 / (1 + (place * 2**octave) ** 6) if octave else np.ones(len(error))
        band, below = low_pass - below, low_pass
        part = fft.idct(lines * band)
        power = uniform_filter1d(part**2, round(LOCAL_CYCLES * 2 ** (octave + 1)) | 1)
        floor = NOISE_FACTOR * noise**2 * np.mean(band**2)
        kept += part * np.maximum(power - floor, 0.0) / np.maximum(power, np.finfo(float).tiny)
    return kept


def is_better(run: Capture, other: Capture) -> bool:
    """Whether `run` tracked better than `other`, by more than the sensor's noise could make it seem."""
    first, second = (float(np.mean(tracking_error(each) ** 2)) for each in (run, other))
    noise = noise_level(other.velocity_rad_s) ** 2
    variance = 2 * noise * (2 * max(second, noise) - noise) * (1 / len(run) + 1 / len(other))
    return first < second - STANDARD_ERRORS * math.sqrt(variance)
