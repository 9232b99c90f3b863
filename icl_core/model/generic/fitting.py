"""What the fitted channels share: the prompt they fit, how a fit is judged, and Levenberg-Marquardt."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from icl_core.model.generic.frame import Frame, bandwidth
from icl_core.signals.arrays import Array

Simulate = Callable[[Array, Array], Array]  # parameters (P, L) of L models, input (T,) -> outputs (T, L)

EXACT = 1e-4  # a residual this share of the output is as good as none

_FEWEST_INDEPENDENT = 100
_NUDGE = 1e-6
_DAMPINGS = np.array([0.03, 0.3, 3.0, 100.0])  # tried side by side, relative to the last that worked
_WORTHWHILE = 1.0  # the fall in cost, in nats, below which a search stops


@dataclass(frozen=True, eq=False)
class Prompt:
    """At the working rate and scale."""

    x: Array
    y: Array
    skip: int  # samples at the start that are not scored, because the state there is unknown
    band: float  # of the input, in cycles per sample

    @classmethod
    def of(cls, frame: Frame, x: Array, y: Array) -> Prompt:
        x, y = (values[: len(values) - frame.margin] for values in (frame.input(x), frame.output(y)))
        return cls(x, y, 2 * frame.margin, bandwidth(x))

    def first(self, samples: int) -> Prompt:
        return replace(self, x=self.x[: self.skip + samples], y=self.y[: self.skip + samples])

    @property
    def independent(self) -> float:
        """About how many of the samples say something new."""
        return min(len(self.scored), max(_FEWEST_INDEPENDENT, 2 * self.band * len(self.scored)))

    @property
    def scored(self) -> Array:
        return self.y[self.skip :]

    @cached_property
    def floor(self) -> float:
        return EXACT**2 * float(self.scored.var()) + 1e-30

    def cost(self, mean_square: float, parameters: int) -> float:
        """The Bayesian information criterion, in nats."""
        return (self.independent * math.log(mean_square + self.floor) + parameters * math.log(self.independent)) / 2


@dataclass(frozen=True, eq=False)
class Channel:
    """A small dynamic model fitted to the prompt. Its output is one feature of the solve."""

    simulate: Simulate
    parameters: Array
    mean_square: float  # of its residual
    freedom: int  # how many parameters were fitted

    def respond(self, x: Array) -> Array:
        return self.simulate(self.parameters[:, None].copy(), x)[:, 0]


def descend(simulate: Simulate, start: Array, mean: Array, spread: Array, prompt: Prompt, rounds: int) -> Channel:
    """Find the most probable parameters near `start`, under a Gaussian prior and noise of unknown level.

    The kernels simulate many models side by side for little more than the price of one, so the Jacobian is taken by
    finite differences.
    """
    scored, floor, count = prompt.scored, prompt.floor, len(start)

    def judge(candidates: Array) -> tuple[Array, Array]:
        errors = simulate(candidates, prompt.x)[prompt.skip :] - scored[:, None]
        mean_squares = np.nan_to_num(np.einsum("tl,tl->l", errors, errors) / len(errors), nan=np.inf)
        penalties = np.square((candidates.T - mean) / spread).sum(axis=1)
        return mean_squares, (prompt.independent * np.log(mean_squares + floor) + penalties) / 2

    best, damping = start, 1e-3
    (mean_square,), (cost,) = judge(best[:, None].copy())
    nudges = _NUDGE * np.eye(count, count + 1)
    stalled = 0
    for _ in range(rounds):
        outputs = simulate(best[:, None] + nudges, prompt.x)[prompt.skip :]
        unmoved = outputs[:, -1].copy()
        outputs -= unmoved[:, None]
        outputs[:, -1] = _NUDGE * (scored - unmoved)  # the residual rides along in the same matrix product
        products = outputs.T @ outputs * (prompt.independent / (len(scored) * (mean_square + floor) * _NUDGE**2))
        if not np.isfinite(products).all():
            break
        curvature = products[:-1, :-1] + np.diag(spread**-2)
        slope = products[:-1, -1] - (best - mean) / spread**2
        damped = curvature + (damping * _DAMPINGS)[:, None, None] * np.diag(np.diag(curvature))
        candidates = np.ascontiguousarray((best + np.linalg.solve(damped, slope[:, None])[:, :, 0]).T)
        mean_squares, costs = judge(candidates)
        pick = int(costs.argmin())
        gain = cost - costs[pick]
        if gain > 0:
            best, mean_square, cost = candidates[:, pick], mean_squares[pick], costs[pick]
        damping = max(1e-10, damping * (_DAMPINGS[pick] if gain > 0 else 10 * _DAMPINGS[-1]))
        stalled = 0 if gain > _WORTHWHILE else stalled + 1
        if stalled == 2:
            break
    return Channel(simulate, best, float(mean_square), count)
