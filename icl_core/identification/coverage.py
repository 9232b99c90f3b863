"""What a capture covered, and where a move leaves that."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, uniform_filter1d

from icl_core.identification.prompt import STEPS_PER_CYCLE, Prompt
from icl_core.signals import Profile

MARGIN = 1.15  # a move may exceed the capture by this factor before it counts as uncovered
MOVING = 0.05  # of the capture's peak speed
FAST_SHARE = 0.04  # of the move's peak speed, in frequencies above the capture's band


@dataclass(frozen=True)
class Uncovered:
    kind: Literal["speed", "acceleration", "direction", "frequency"]
    spans_s: list[tuple[float, float]]
    message: str


@dataclass(frozen=True)
class Coverage:
    """What the capture reached."""

    lowest_rad_s: float
    highest_rad_s: float
    acceleration_rad_s2: float
    band_hz: float

    @property
    def speed_rad_s(self) -> float:
        return max(-self.lowest_rad_s, self.highest_rad_s)

    @classmethod
    def of(cls, prompt: Prompt) -> Coverage:
        steps = round(STEPS_PER_CYCLE / 4 / prompt.excited)
        speed, acceleration = (uniform_filter1d(x, steps)[prompt.valid_steps] for x in prompt.in_si())
        return cls(
            float(speed.min()), float(speed.max()), float(np.abs(acceleration).max()), prompt.excited * prompt.band_hz
        )

    def uncovered(self, profile: Profile) -> list[Uncovered]:
        profile = profile.evenly()
        speed, rows_per_cycle = profile.velocity_rad_s, 1 / (self.band_hz * profile.period_s)
        reached = np.where(speed > 0, self.highest_rad_s, -self.lowest_rad_s)
        untried = reached < MOVING * self.speed_rad_s
        beyond = np.abs(speed) > np.maximum(MARGIN * reached, MOVING * self.speed_rad_s)
        acceleration = np.abs(uniform_filter1d(np.gradient(speed, profile.period_s), max(round(rows_per_cycle / 4), 1)))
        # Smoothing the remainder again makes a high-pass that is steep enough to leave the band alone.
        fast = speed
        for _ in range(3):
            fast = fast - gaussian_filter1d(fast, 0.17 * rows_per_cycle, mode="nearest")
        found = (
            Uncovered(
                "direction",
                _spans(profile, beyond & untried, rows_per_cycle),
                "The capture never moved in this direction, so its friction there is a guess.",
            ),
            Uncovered(
                "speed",
                _spans(profile, beyond & ~untried, rows_per_cycle),
                f"The move reaches {np.abs(speed).max():.3g} rad/s; the capture covered "
                f"{self.lowest_rad_s:.3g} to {self.highest_rad_s:.3g} rad/s.",
            ),
            Uncovered(
                "acceleration",
                _spans(profile, acceleration > MARGIN * self.acceleration_rad_s2, rows_per_cycle),
                f"The move accelerates at {acceleration.max():.3g} rad/s²; the capture reached "
                f"{self.acceleration_rad_s2:.3g} rad/s².",
            ),
            Uncovered(
                "frequency",
                _spans(profile, np.abs(fast) > FAST_SHARE * np.abs(speed).max(), rows_per_cycle),
                f"The move has content above the {self.band_hz:.2g} Hz that the capture excited.",
            ),
        )
        return [each for each in found if each.spans_s]


def _spans(profile: Profile, rows: NDArray[np.bool_], rows_per_cycle: float) -> list[tuple[float, float]]:
    """Runs of marked rows, joined where they are less than a cycle apart."""
    joined = maximum_filter1d(rows, max(round(rows_per_cycle), 1))
    starts, ends = np.flatnonzero(np.diff(joined, prepend=False, append=False)).reshape(-1, 2).T
    return list(zip(profile.time_s[starts].tolist(), profile.time_s[ends - 1].tolist(), strict=True))
