"""A recording's spectra and its noise."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icl_core.signals.arrays import Array
from icl_core.signals.capture import Capture

Complex = NDArray[np.complexfloating[Any, Any]]

POINTS_PER_DECADE = 40
BAND_HALF_WIDTH = 0.08  # of each band's frequency
FEWEST_BINS_EACH_SIDE = 2
TAPER_SHARE = 0.02  # of the record, at each end: a sweep's highest frequencies come last
ABOVE_NOISE = 30.0  # power ratio
ACCELERATION_SHARE = 0.97  # what is left above the top is leakage, and the harmonics of corners


def noise_level(values: Array) -> float:
    """The standard deviation of the white noise on a signal that is smooth between rare corners."""
    third_difference_gain, median_of_magnitude = np.sqrt(20.0), 0.6745
    if len(values) < 4:
        return 0.0
    return float(np.median(np.abs(np.diff(values, 3))) / median_of_magnitude / third_difference_gain)


def on_even_grid(capture: Capture, values: Array) -> Array:
    """A column at the capture's typical period. Long gaps are shortened, so the size stays near the capture's."""
    longest_gap_periods = 10
    steps = np.minimum(np.diff(capture.time_s) / capture.period_s, longest_gap_periods)
    place = np.concatenate([[0.0], np.cumsum(steps)])
    return np.interp(np.arange(round(place[-1]) + 1), place, values)


@dataclass(frozen=True, eq=False)
class Spectra:
    """Transforms of a capture's whole length, averaged over bands that widen with frequency."""

    capture: Capture

    def of(self, values: Array) -> Complex:
        even = on_even_grid(self.capture, values)
        from_end = np.minimum(np.arange(len(even)), np.arange(len(even))[::-1]) + 0.5
        taper = np.sin(np.pi / 2 * np.minimum(from_end / (TAPER_SHARE * len(even)), 1.0)) ** 2
        return np.fft.rfft((even - even.mean()) * taper)

    @cached_property
    def velocity(self) -> Complex:
        return self.of(self.capture.velocity_rad_s)

    @cached_property
    def target(self) -> Complex | None:
        target = self.capture.target_velocity_rad_s
        return None if target is None or np.ptp(target) == 0 else self.of(target)

    @cached_property
    def _centres(self) -> NDArray[np.int64]:
        last = max(len(self.velocity) - 1, 1)
        return np.unique(np.geomspace(1, last, int(POINTS_PER_DECADE * np.log10(last)) + 2).round().astype(np.int64))

    @property
    def frequency_hz(self) -> Array:
        return self._centres / (2 * max(len(self.velocity) - 1, 1) * self.capture.period_s)

    def cross(self, first: Complex, second: Complex) -> Complex:
        """The mean of conj(first) × second in each band."""
        product = first.conj() * second
        reach = np.maximum((BAND_HALF_WIDTH * self._centres).astype(np.int64), FEWEST_BINS_EACH_SIDE)
        bands = zip(np.maximum(self._centres - reach, 1), self._centres + reach + 1, strict=True)
        return np.array([product[low:high].mean() for low, high in bands])

    def power(self, transform: Complex) -> Array:
        return np.asarray(self.cross(transform, transform).real, np.float64)

    @cached_property
    def top_hz(self) -> float:
        """The highest frequency at which the machine was driven: where a chirp ends."""
        frequency_hz = self.frequency_hz
        power = self.power(self.velocity if self.target is None else self.target)
        driven = power * (power > ABOVE_NOISE * np.median(power[frequency_hz >= frequency_hz[-1] / 2]))
        width_hz = np.diff(frequency_hz, prepend=0.0)
        acceleration = np.cumsum((driven if driven.any() else power) * frequency_hz**2 * width_hz)
        return float(frequency_hz[np.searchsorted(acceleration, ACCELERATION_SHARE * acceleration[-1])])
