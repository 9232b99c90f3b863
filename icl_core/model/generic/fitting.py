"""What the fitted channels share: the prompt they fit, how a fit is judged, and the search for it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from icl_core.identification.fitting.descent import Point, Prior, most_probable
from icl_core.model.generic.frame import Frame, bandwidth
from icl_core.signals.arrays import Array

Simulate = Callable[[Array, Array], Array]  # parameters (P, L) of L models, input (T,) -> outputs (T, L)

EXACT = 1e-4  # a residual this share of the output is as good as none

_FEWEST_INDEPENDENT = 100
_NUDGE = 1e-6
_TRIES = 2  # evaluations for each round, as some steps are taken back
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
    scored, nudges = prompt.scored, _NUDGE * np.eye(len(start), len(start) + 1)

    def evaluate(trial: Array) -> Point[Channel]:
        outputs = simulate(trial[:, None] + nudges, prompt.x)[prompt.skip :]
        unmoved = outputs[:, -1].copy()
        outputs -= unmoved[:, None]
        outputs[:, -1] = _NUDGE * (scored - unmoved)  # the residual rides along in the same matrix product
        products = outputs.T @ outputs / (len(scored) * _NUDGE**2)
        mean_square = float(products[-1, -1]) if np.isfinite(products).all() else math.inf
        level = mean_square + prompt.floor
        products *= prompt.independent / level
        channel = Channel(simulate, trial, mean_square, len(trial))
        return Point(prompt.independent * math.log(level), products[:-1, :-1], products[:-1, -1], channel)

    return most_probable(evaluate, start, Prior(mean, spread), _TRIES * rounds, lambda gain, _: gain < 2 * _WORTHWHILE)
