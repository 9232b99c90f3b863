"""A machine's steady friction as a curve, and as the three numbers that engineers quote."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from icl_core.identification.physics import least_squares
from icl_core.identification.prompt import Prompt
from icl_core.signals import Array

CURVE_SPEEDS = np.linspace(0.12, 1.0, 32) ** 2  # in peak speeds; dense where friction bends
SPEEDS = np.concatenate([-CURVE_SPEEDS[::-1], CURVE_SPEEDS])


@dataclass(frozen=True, eq=False)
class FrictionCurve:
    speed_rad_s: Array  # in ascending order
    friction_a: Array  # without the offset
    # Coulomb × sign(speed) + viscous × speed + offset is the nearest such line, at the speeds that the capture ran at.
    coulomb_a: float
    viscous_a_s_rad: float
    offset_a: float

    @classmethod
    def of(cls, prompt: Prompt, steady_effort: Callable[[Array], Array]) -> "FrictionCurve":
        effort, ran = steady_effort(SPEEDS), prompt.step_velocity[prompt.valid_steps]
        sliding = ran[np.abs(ran) > CURVE_SPEEDS[0]]
        steps = np.bincount(np.searchsorted((SPEEDS[1:] + SPEEDS[:-1]) / 2, sliding), minlength=len(SPEEDS))
        line = np.column_stack([0 * SPEEDS, SPEEDS, np.sign(SPEEDS), np.ones(len(SPEEDS))])
        weights = np.sqrt(steps)[:, None]
        _, viscous, coulomb, offset = (
            least_squares(weights * line, weights * effort[:, None])[0][:, 0] * prompt.effort_a
        )
        return cls(
            SPEEDS * prompt.speed_rad_s,
            effort * prompt.effort_a - offset,
            float(coulomb),
            float(viscous / prompt.speed_rad_s),
            float(offset),
        )
