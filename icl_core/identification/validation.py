"""Which predictor to use: each is refitted on two thirds of the capture, and scored as it stands on the rest."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from icl_core.identification.machine import Machine
from icl_core.identification.physics import fit_physics, loop_weights
from icl_core.identification.prompt import FRAME_ROWS, STEP, Prompt
from icl_core.identification.search import Found, search
from icl_core.signals import Capture

FOLLOWED = 0.15  # of the target's peak
FOLDS = 3
STRETCHES, LONG_STRETCHES = 12, 96
LONG_CYCLES = 1500  # of the band. One fold of such a capture holds out more than all those of a usual sweep
TIE = 0.97
SAMPLING_BIAS = 0.05  # of the current's variation
USEFUL = 0.9  # the better one's error must be below this share of the error with no feedforward


@dataclass(frozen=True)
class Validation:
    """Errors of the current on parts of the capture that each predictor was not fitted to."""

    physics_rmse_a: float
    icl_rmse_a: float
    none_rmse_a: float  # of a constant current, which the PI's integrator supplies by itself
    fit_rmse_a: float = math.inf  # of the model before the network's corrections
    followed: bool = True  # a motor that only strained against its friction or detent shows nothing of how it runs

    @property
    def recommended(self) -> Literal["icl", "physics", "neither"]:
        if not self.followed or min(self.icl_rmse_a, self.physics_rmse_a) > USEFUL * self.none_rmse_a:
            return "neither"
        # A sampled current is slightly off the one that acts. The model allows for that, and so departs from the log.
        is_allowed_for = self.icl_rmse_a < math.hypot(self.physics_rmse_a, SAMPLING_BIAS * self.none_rmse_a)
        wins = self.icl_rmse_a < self.physics_rmse_a or (is_allowed_for and self.fit_rmse_a < TIE * self.physics_rmse_a)
        return "icl" if wins else "physics"

    @property
    def sentence(self) -> str:
        held_out, ratio = "on held-out parts of the capture", self.physics_rmse_a / self.icl_rmse_a
        match self.recommended:
            case "icl" if self.physics_rmse_a > USEFUL * self.none_rmse_a:  # a ratio to a failed fit means nothing
                gain = self.none_rmse_a / self.icl_rmse_a
                return (
                    f"Use the model: {held_out} its error is {gain:.1f} times lower than with no feedforward, "
                    "and the physics fit fails."
                )
            case "icl" if ratio >= 1.05:
                return f"Use the model: {held_out} its error is {ratio:.1f} times lower than physics."
            case "icl":
                return f"Use the model: {held_out} it fits a little better than physics."
            case "physics":
                return f"Use physics: {held_out} the model does no better."
        cause = f"{held_out} both do little better than no feedforward" if self.followed else "the motor hardly moved"
        return f"Use neither, and capture again: {cause}. Allow more travel, speed or current, or raise the PI gains."


def _followed(capture: Capture) -> bool:
    target = capture.target_velocity_rad_s
    return target is None or bool(np.abs(capture.velocity_rad_s).max() > FOLLOWED * np.abs(target).max())


def validate(captures: Sequence[Capture], prompt: Prompt, believed: Callable[[Found], Machine]) -> Validation:
    """Cross-validate over interleaved stretches, weighing errors roughly as they would move the speed."""
    is_long = np.count_nonzero(prompt.valid_steps) * STEP > LONG_CYCLES
    folds, stretches = (1, LONG_STRETCHES) if is_long else (FOLDS, STRETCHES)
    stretch = np.arange(len(prompt.valid)) // max(len(prompt.valid) // stretches, FRAME_ROWS // 2)
    sliding, weights = prompt.sliding(), loop_weights(prompt)[:, None]
    energy, rows = np.zeros(4), 1e-12
    for fold in range(folds):
        seen = prompt.keeping(stretch % FOLDS != fold)
        physics = fit_physics(seen, check=False)
        found = search(seen, physics.delay_s)
        machine, fit = believed(found), found.machine(found.best)
        delays = np.array([physics.delay_s, machine.delay_s, 0.0, fit.delay_s]) * prompt.band_hz
        unseen = sliding.settled(delays.max()).keeping(stretch % FOLDS == fold)
        level = np.full(len(prompt.effort), prompt.effort[prompt.valid_steps].mean())
        predicted = [
            physics.current_a(*prompt.in_si()) / prompt.effort_a,
            machine.prompt_effort(),
            level,
            fit.prompt_effort(),
        ]
        errors = weights * (unseen.delayed_effort(delays) - unseen.spectrum(np.column_stack(predicted)))
        energy, rows = energy + np.square(errors).sum(axis=0), rows + float(np.square(unseen.window).sum())
    physics_a, icl_a, none_a, fit_a = ((np.sqrt(energy / rows) + 1e-12) * prompt.effort_a).tolist()
    return Validation(physics_a, icl_a, none_a, fit_a, any(map(_followed, captures)))
