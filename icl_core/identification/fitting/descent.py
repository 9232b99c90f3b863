"""Levenberg-Marquardt within bounds, under a Gaussian prior. Every nonlinear fit goes through it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from icl_core.signals import Array

LEAST_DAMPING = 1e-10  # with less, two parameters that do the same make the equations singular


class Point[T](NamedTuple):
    """What the data say of one set of parameters, as of a sum of squares |r - J step|²."""

    cost: float
    curvature: Array  # JᵀJ
    descent: Array  # Jᵀr
    result: T
    held: NDArray[np.bool_] | bool = False  # parameters that may not move from here


class Prior(NamedTuple):
    typical: Array
    spread: Array
    lowest: Array | float = -math.inf
    highest: Array | float = math.inf


def most_probable[T](
    evaluate: Callable[[Array], Point[T]],
    start: Array,
    prior: Prior,
    steps: int,
    is_done: Callable[[float, float], bool],
) -> T:
    """The result of the best of `steps` evaluations. `is_done` is asked of a bold step's gain and the cost after it."""
    typical, spread, lowest, highest = prior
    place = trial = start.clip(lowest, highest)
    best, least, damping = None, math.inf, 1e-3
    for _ in range(steps):
        point, distance = evaluate(trial), (trial - typical) / spread
        cost = point.cost + float(distance @ distance)
        if best is None or cost < least:
            gained, least, best, place = least - cost, cost, point, trial
            if not math.isfinite(cost) or (damping < 0.01 and is_done(gained, cost)):
                break
            damping = max(damping / 5, LEAST_DAMPING)
            curvature, descent = point.curvature + np.diag(spread**-2.0), point.descent - distance / spread
            pinned = np.where(descent > 0, trial >= highest, trial <= lowest) | point.held
            curvature[pinned] = curvature[:, pinned] = descent[pinned] = 0
        else:
            damping = max(10 * damping, 0.01)
        move = np.linalg.solve(curvature + np.diag(damping * curvature.diagonal() + pinned), descent)
        trial = np.clip(place + move / max(np.abs(move / spread).max(), 1.0), lowest, highest)
    assert best is not None
    return best.result
