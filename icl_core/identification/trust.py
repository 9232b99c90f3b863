"""How far a prediction can be trusted: what the capture covered, and how both predictors do on held-out parts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, uniform_filter1d

from icl_core.identification.physics import fit_physics, loop_weights
from icl_core.identification.prompt import FRAME_ROWS, STEPS_PER_CYCLE, STEPS_PER_ROW, Prompt
from icl_core.signals import Array, Profile

MARGIN = 1.15  # a move may exceed the capture by this factor before it counts as uncovered
MOVING = 0.05  # of the capture's peak speed
FAST_SHARE = 0.04  # of the move's peak speed, in frequencies above the capture's band
FOLDS = 3
TIE = 0.95  # the model's held-out error must be below this share of the baseline's

Fitter = Callable[[Prompt], tuple[Array, float]]  # gives the effort at each of the prompt's steps, and its delay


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
    def of(cls, prompt: Prompt) -> "Coverage":
        valid = prompt.valid.repeat(STEPS_PER_ROW)
        speed, acceleration = (uniform_filter1d(x, STEPS_PER_CYCLE // 4)[valid] for x in prompt.in_si())
        return cls(float(speed.min()), float(speed.max()), float(np.abs(acceleration).max()), prompt.band_hz)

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


@dataclass(frozen=True)
class Validation:
    """Errors of the current on parts of the capture that each predictor was not fitted to."""

    physics_rmse_a: float
    icl_rmse_a: float

    @property
    def recommended(self) -> Literal["icl", "physics"]:
        return "icl" if self.icl_rmse_a < TIE * self.physics_rmse_a else "physics"

    @property
    def sentence(self) -> str:
        if self.recommended == "icl":
            ratio = self.physics_rmse_a / self.icl_rmse_a
            return f"Use the model: on held-out parts of the capture its error is {ratio:.1f} times lower than physics."
        return "Use physics: on held-out parts of the capture the model does no better."


def validate(prompt: Prompt, fit_model: Fitter) -> Validation:
    """Cross-validate over interleaved stretches, weighing errors roughly as they would move the speed."""
    stretch = np.arange(len(prompt.valid)) // max(len(prompt.valid) // (4 * FOLDS), FRAME_ROWS // 2)
    energy, weight = np.zeros(2), 1e-12
    for fold in range(FOLDS):
        seen, unseen = prompt.keeping(stretch % FOLDS != fold), prompt.keeping(stretch % FOLDS == fold)
        for index, (effort, delay) in enumerate(fit(seen) for fit in (_fit_physics, fit_model)):
            # A sampled current is slightly off the one that acts, in gain and timing. The model allows for that on
            # purpose, and the integrator absorbs an offset, so each predictor is first trimmed to what it has seen.
            trims = [effort, np.gradient(effort), prompt.acceleration, prompt.step_velocity, np.ones(len(effort))]
            columns = np.column_stack([prompt.delayed_effort(delay) - effort, *trims])
            known, new = (loop_weights(prompt)[:, None] * part.spectrum(columns) for part in (seen, unseen))
            error = new[:, 0] - new[:, 1:] @ np.linalg.lstsq(known[:, 1:], known[:, 0])[0]
            energy[index] += error @ error
        weight += float(np.square(unseen.window).sum())
    return Validation(*(np.sqrt(energy / weight) * prompt.effort_a + 1e-12 * prompt.effort_a).tolist())


def _fit_physics(prompt: Prompt) -> tuple[Array, float]:
    fit = fit_physics(prompt, check=False)
    return fit.current_a(*prompt.in_si()) / prompt.effort_a, fit.delay_s * prompt.band_hz
