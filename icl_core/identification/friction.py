"""A machine's steady friction as a curve, and as the three numbers that engineers quote."""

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
    coulomb_a: float
    viscous_a_s_rad: float
    offset_a: float

    @classmethod
    def of(cls, prompt: Prompt, effort: Array, without_breakaway: Array, least_coulomb: float) -> FrictionCurve:
        """From the steady effort at `SPEEDS`, in the prompt's units.

        The numbers are those of the line nearest to the curve at the speeds that the capture ran at. Breakaway does
        not count as Coulomb friction, and where the curve bends upwards, the line starts from the curve's own level.
        """
        ran = prompt.step_velocity[prompt.valid_steps]
        nearest = np.searchsorted((SPEEDS[1:] + SPEEDS[:-1]) / 2, ran[np.abs(ran) > CURVE_SPEEDS[0]])
        weights, direction = np.sqrt(np.bincount(nearest, minlength=len(SPEEDS)))[:, None], np.sign(SPEEDS)
        line = weights * np.column_stack([0 * SPEEDS, SPEEDS, direction, np.ones(len(SPEEDS))])
        _, _, coulomb, offset = least_squares(line, weights * without_breakaway[:, None])[0][:, 0].tolist()
        coulomb = max(coulomb, least_coulomb)
        rest = weights[:, 0] * (without_breakaway - coulomb * direction - offset)
        viscous, unit_a = float(rest @ line[:, 1] / (line[:, 1] @ line[:, 1])), prompt.effort_a
        return cls(
            SPEEDS * prompt.speed_rad_s,
            (effort - offset) * unit_a,
            coulomb * unit_a,
            viscous * unit_a / prompt.speed_rad_s,
            offset * unit_a,
        )
