"""The drive's speed filter, (1 + s delay blur)^(-1 / blur): from dead time at no blur to a first-order lag at 1."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import fft

from icl_core.identification.prompt import JOIN_STEPS, STEP, Prompt
from icl_core.signals.spectrum import Complex

MOST_GAIN = 15.0


class SpeedFilter(NamedTuple):
    delay: float  # in cycles
    blur: float

    def logs(self, s: Complex) -> Complex:
        """(3, lines): the log of its response, and the derivatives of that by the delay and by the blur."""
        base = 1 + s * self.delay * self.blur
        log = (np.log1p(base.imag**2) / 2 + 1j * np.arctan(base.imag)) / self.blur
        return np.array([-log, -s / base, (log - s * self.delay / base) / self.blur])

    def log_smoothing(self, s: Complex) -> Complex:
        """What it does beyond delaying, as far as that can be undone."""
        log = self.logs(s)[0] + s * self.delay
        return np.asarray(np.maximum(log.real, -math.log(MOST_GAIN)) + 1j * log.imag)

    def undone(self, prompt: Prompt) -> Prompt:
        """The prompt with a speed that is as late, but not smoothed. Friction turns with the true speed alone."""
        size, velocity = fft.next_fast_len(len(prompt.velocity) + 2 * JOIN_STEPS, real=True), prompt.velocity
        closing = np.interp(np.linspace(0, 1, size - len(velocity)), (0.25, 0.75), velocity[[-1, 0]])
        smoothing = np.exp(self.log_smoothing(1j * math.tau * fft.rfftfreq(size, STEP)))
        sharp = fft.irfft(fft.rfft(np.append(velocity, closing)) / smoothing, size)
        return replace(prompt, velocity=sharp[: len(velocity)])
