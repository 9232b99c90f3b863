"""The prompt: a logarithmic sweep of the velocity, with its amplitude shaped to what the machine allows."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from icl_core.errors import InputError
from icl_core.signals.arrays import Array
from icl_core.signals.profile import Profile

DURATION_RANGE_S = (2.0, 3000.0)
FADE_IN_CYCLES, FADE_OUT_CYCLES = 0.25, 2.0
LONGEST_FADE = 0.1  # of the duration


@dataclass(frozen=True)
class ChirpOptions:
    duration_s: float = 20.0
    start_hz: float = 0.15
    end_hz: float = 15.0
    amplitude: float = 1.0  # as a share of what the limits allow

    def __post_init__(self) -> None:
        shortest_s, longest_s = DURATION_RANGE_S
        if not shortest_s <= self.duration_s <= longest_s:
            raise InputError(f"A chirp lasts from {shortest_s:g} to {longest_s:g} s, not {self.duration_s:g} s.")
        if not 0 < self.start_hz < self.end_hz < math.inf:
            raise InputError(
                f"A chirp's frequency rises from above zero, so it cannot go from {self.start_hz:g} to "
                f"{self.end_hz:g} Hz."
            )
        if not 0 < self.amplitude <= 1:
            raise InputError(f"A chirp's amplitude is above 0 and at most 100 %, not {100 * self.amplitude:g} %.")


PAPER_CHIRP = ChirpOptions(duration_s=1000.0, start_hz=0.001, end_hz=10.0)


def chirp(options: ChirpOptions, rate_hz: float, allowed_rad_s: Callable[[Array], Array]) -> Profile:
    """From rest to rest. `allowed_rad_s` gives the largest amplitude at each frequency.

    It is the position that is swept, so the axis swings about where it starts, and ends there.
    """
    time_s = np.arange(round(options.duration_s * rate_hz) + 1) / rate_hz
    growth_per_s = math.log(options.end_hz / options.start_hz) / time_s[-1]
    frequency_hz = options.start_hz * np.exp(growth_per_s * time_s)
    cycles = (frequency_hz - options.start_hz) / growth_per_s
    allowed = allowed_rad_s(frequency_hz)
    fade = _fade(time_s, FADE_IN_CYCLES / options.start_hz) * _fade(time_s[::-1], FADE_OUT_CYCLES / options.end_hz)
    velocity = np.gradient(fade * allowed / (math.tau * frequency_hz) * np.sin(math.tau * cycles), time_s)
    velocity[[0, -1]] = 0.0
    return Profile(time_s, options.amplitude * velocity.clip(-allowed.max(), allowed.max()))


def _fade(time_s: Array, length_s: float) -> Array:
    return np.sin(np.minimum(time_s / min(length_s, LONGEST_FADE * time_s.max()), 1.0) * math.pi / 2)
