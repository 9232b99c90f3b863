"""The frame in which a prompt is solved: its resting levels, scales, dead time and working sample rate."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import fft, signal

from icl_core.signals.arrays import Array

_OVERSAMPLED_BANDS = ((0.99, 0.15), (0.9999, 0.4))  # shares of the input's energy, and the frequency each stays under
_FEWEST_WORKING_SAMPLES = 2048  # a prompt is never thinned below this
_MARGIN = 6  # working samples that the resampling filter reaches to each side
_QUIET = 0.02  # of a signal's range
_GAIN_BANDS = 24
_ONSET = 0.15  # of the impulse response's peak


def bandwidth(values: Array, share: float = 0.99) -> float:
    """The frequency, in cycles per sample, below which `share` of the variation lies."""
    unit = values / (np.abs(values).max() or 1.0)
    varying = np.pad(unit - unit.mean(), (0, fft.next_fast_len(len(unit), real=True) - len(unit)), mode="edge")
    energy = np.cumsum(np.square(fft.dct(varying)))
    return float(np.searchsorted(energy, share * energy[-1]) + 1) / (2 * len(energy))


def working_factor(prompt_input: Array, *queries: Array) -> int:
    """How many samples can make one working sample, without losing anything of these inputs."""
    factor = len(prompt_input) // _FEWEST_WORKING_SAMPLES
    for values in (prompt_input, *queries):
        for share, frequency in _OVERSAMPLED_BANDS:
            if factor > 1:
                factor = min(factor, int(frequency / bandwidth(values, share)))
    return max(1, factor)


def _low_pass(factor: int) -> Any:
    """The taps, untyped: SciPy's stubs leave out that `resample_poly` takes an array as its window."""
    return signal.firwin(2 * _MARGIN * factor + 1, 1 / factor, window=("kaiser", 8.0))


def thin(values: Array, factor: int) -> Array:
    """Keep the band of one sample in `factor`. The signal is zero before its start, and carries on past its end."""
    if factor == 1:
        return values
    extended = np.pad(values, (0, _MARGIN * factor), mode="reflect", reflect_type="odd")
    return np.asarray(signal.resample_poly(extended, 1, factor, window=_low_pass(factor))[:-_MARGIN])


def thicken(values: Array, factor: int) -> Array:
    """Undo `thin`."""
    if factor == 1:
        return values
    extended = np.pad(values, (0, _MARGIN), mode="reflect", reflect_type="odd")
    return np.asarray(signal.resample_poly(extended, factor, 1, window=_low_pass(factor))[: len(values) * factor])


@dataclass(frozen=True)
class Frame:
    """In it the system rests at zero, the prompt's input has peak 1, and the largest gain is about 1."""

    x_rest: float
    x_scale: float
    y_rest: float
    y_scale: float
    factor: int  # samples per working sample
    delay: int = 0  # in samples

    @property
    def margin(self) -> int:
        """Working samples of rest that precede each signal. As many after its start, and at its end, are blurred."""
        return _MARGIN if self.factor > 1 else 0

    def input(self, x: Array) -> Array:
        return self._working(self._delayed(x))

    def output(self, y: Array) -> Array:
        return self._working((y - self.y_rest) / self.y_scale)

    def restore(self, y: Array, x: Array, fast_gain: float) -> Array:
        """The response to `x` in the user's terms. What of `x` is too fast for the frame passes with `fast_gain`."""
        own = slice(self.margin * self.factor, self.margin * self.factor + len(x))
        slow = thicken(y - fast_gain * self.input(x), self.factor)[own]
        return self.y_rest + self.y_scale * (slow + fast_gain * self._delayed(x))

    def _delayed(self, x: Array) -> Array:
        return np.pad((x - self.x_rest) / self.x_scale, (self.delay, 0))[: len(x)]

    def _working(self, values: Array) -> Array:
        return thin(np.pad(values, (self.margin * self.factor, 0)), self.factor)


def plausible_frames(x: Array, y: Array, factor: int) -> list[Frame]:
    """One frame for each level at which the system may rest, the likeliest first."""
    start = slice(min(math.ceil(1 / bandwidth(x)), len(x) // 50) + 2)
    x_level, y_level = float(np.median(x[start])), float(np.median(y[start]))
    quiet = all(np.ptp(values[start]) < _QUIET * np.ptp(values) for values in (x, y))
    switched_on = (0.0, 0.0 if _spans_zero(y) else y_level if quiet else float(y[0]))
    if quiet and abs(x_level) > _QUIET * np.ptp(x):
        rests = [(x_level, y_level), (0.0, y_level)]
    elif quiet or np.ptp(x) == 0 or (_spans_zero(x) and _spans_zero(y)):
        rests = [switched_on]
    else:
        rests = [(float(x.mean()), float(y.mean())), switched_on]
    frames = []
    for x_rest, y_rest in rests:
        x_scale = float(np.abs(x - x_rest).max())
        frames.append(Frame(x_rest, x_scale, y_rest, _peak_gain((x - x_rest) / x_scale, y - y_rest), factor))
    return frames


def dead_time(x: Array, y: Array) -> int:
    """Samples before the impulse response begins, less what the input's band blurs."""
    size = fft.next_fast_len(2 * len(x), real=True)
    x_spectrum, y_spectrum = (fft.rfft(values - values.mean(), size) for values in (x, y))
    power = np.abs(x_spectrum) ** 2
    impulse = np.abs(
        fft.irfft(y_spectrum * x_spectrum.conj() / (power + 3 * power.mean() + 1e-30), size)[: len(x) // 4]
    )
    return max(0, int(np.argmax(impulse >= _ONSET * impulse.max())) - math.ceil(0.5 / bandwidth(x)))


def _spans_zero(values: Array) -> bool:
    slack = 0.1 * np.ptp(values)
    return bool(values.min() - slack <= 0 <= values.max() + slack)


def _peak_gain(x: Array, y: Array) -> float:
    """The largest ratio of output to input over bands of frequency, discounting those that are barely excited."""
    size = fft.next_fast_len(len(x), real=True)
    y_peak = float(np.abs(y).max())
    starts = np.unique(np.geomspace(2, size // 2 + 2, _GAIN_BANDS + 1).astype(int) - 2)[:-1]
    x_energy, y_energy = (np.add.reduceat(np.abs(fft.rfft(values, size)) ** 2, starts) for values in (x, y / y_peak))
    return y_peak * float(np.sqrt(y_energy / (x_energy + 0.003 * x_energy.sum())).max())
