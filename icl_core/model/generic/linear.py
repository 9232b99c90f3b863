"""The linear channel: a bank of resonators whose poles are moved to suit the prompt (vector fitting).

The bank is a chain of all-pass lattice sections. Its states are orthonormal for any poles, and it is stable for any
angles, so fits stay well conditioned however slow the system is.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from icl_core.jit import compiled
from icl_core.model.generic.fitting import Prompt
from icl_core.signals.arrays import Array

_MAX_SECTIONS = 16
_FREE_SECTIONS = 4  # beyond these, each two more must cut the squared error to
_WORTH_MORE = 0.8  # this share
_RELOCATIONS = 6
_RIDGE = 1e-11
_TAP_SPREAD = 1.0  # the bank is orthonormal and the gain about 1, so no tap is much larger
_START_SAMPLES = 4
_SURPRISE = 4.0  # a start in motion is missed by this many times the typical squared error


@compiled
def bank(angles: Array, x: Array) -> Array:
    """Angles (2 × sections,), input (T,) -> the states and then the input, (2 × sections + 1, T)."""
    states = np.zeros((len(angles) + 1, len(x) + 1))
    through = x + 1e-30  # keeps decaying states clear of slow subnormal numbers
    for first in range(0, len(angles), 2):
        sin1, cos1 = math.sin(angles[first]), math.cos(angles[first])
        sin2, cos2 = math.sin(angles[first + 1]), math.cos(angles[first + 1])
        inner = outer = 0.0
        for sample in range(len(x)):
            forward = sin2 * through[sample] - cos2 * outer
            through[sample] = cos2 * through[sample] + sin2 * outer
            inner, outer = sin1 * forward + cos1 * inner, sin1 * inner - cos1 * forward
            states[first, sample + 1], states[first + 1, sample + 1] = inner, outer
    states[-1, :-1] = x
    return states[:, :-1]


def angles_of(poles: NDArray[np.complex128]) -> Array:
    """The sections that have these poles. Unstable ones are mirrored, and real ones paired with their neighbours."""
    radius = np.abs(poles)
    poles = poles * np.minimum(1 / np.maximum(radius, 1) ** 2, (1 - 1e-6) / np.maximum(radius, 1e-9))
    real, upper = np.sort(poles[poles.imag == 0]), poles[poles.imag > 0]
    first, second = np.concatenate([upper, real[::2]]), np.concatenate([upper.conj(), real[1::2]])
    product, total = (first * second).real, (first + second).real
    return np.asarray(np.arccos(np.column_stack([total / (1 + product), product]).clip(-1, 1))).ravel()


def resonators(frequencies: Array, damping: float) -> Array:
    """The angles of sections at these natural frequencies, in cycles per sample."""
    poles = np.exp(2 * np.pi * frequencies * complex(-damping, math.sqrt(1 - damping**2)))
    return angles_of(np.concatenate([poles, poles.conj()]))


@compiled
def _state_space(angles: Array) -> tuple[Array, Array]:
    """A and B of the bank."""
    size = len(angles)
    step = np.zeros((size, size + 1))
    through = np.zeros(size + 1)
    through[size] = 1.0
    for first in range(0, size, 2):
        forward = math.sin(angles[first + 1]) * through
        forward[first + 1] -= math.cos(angles[first + 1])
        through *= math.cos(angles[first + 1])
        through[first + 1] += math.sin(angles[first + 1])
        step[first], step[first + 1] = math.sin(angles[first]) * forward, -math.cos(angles[first]) * forward
        step[first, first] += math.cos(angles[first])
        step[first + 1, first] += math.sin(angles[first])
    return step[:, :size], step[:, size]


@dataclass(frozen=True, eq=False)
class LinearFit:
    angles: Array
    taps: Array  # one for each row of the bank
    offset: float
    mean_square: float
    transient: Array  # what of the prompt's output is due to its initial state; zero unless that was fitted

    @property
    def freedom(self) -> int:
        return len(self.angles) + len(self.taps) + 1

    def respond(self, x: Array) -> Array:
        return self.taps @ bank(self.angles, x) + self.offset


def least_squares(gram: Array, moment: Array, ridge: float = 0.0) -> Array:
    return np.asarray(np.linalg.solve(gram + np.diag(_RIDGE * np.diag(gram) + ridge + 1e-20), moment), np.float64)


def _relocate(angles: Array, prompt: Prompt, free_start: bool, rounds: int = _RELOCATIONS) -> LinearFit:
    """Fit the output from the banks of both input and output, whose zeros are better poles. Return the best round."""
    size, y = len(angles), prompt.scored
    impulse = np.eye(1, len(prompt.x))[0]
    fits: list[LinearFit] = []
    for _ in range(rounds):
        unknown_start = [bank(angles, impulse)[:-1]] if free_start else []
        blocks = [bank(angles, prompt.x), np.ones((1, len(prompt.x))), *unknown_start, bank(angles, prompt.y)]
        rows = np.concatenate(blocks)[:, prompt.skip :]
        gram, known = rows @ rows.T, len(rows) - size - 1
        weights = least_squares(gram[:known, :known], gram[:known, -1])
        mean_square = float(np.mean(np.square(y - weights @ rows[:known])))
        ridge = mean_square * len(y) / (prompt.independent * _TAP_SPREAD**2)
        weights = least_squares(gram[:known, :known], gram[:known, -1], ridge)
        mean_square = float(np.mean(np.square(y - weights @ rows[:known])))
        transient = weights[size + 2 :] @ rows[size + 2 : known]
        fits.append(LinearFit(angles, weights[: size + 1], float(weights[size + 1]), mean_square, transient))
        if len(fits) > 1 and abs(mean_square - fits[-2].mean_square) < 0.01 * mean_square + prompt.floor:
            break
        feedback = least_squares(gram[:-1, :-1], gram[:-1, -1])[known:]
        transition, entry = _state_space(angles)
        angles = angles_of(np.linalg.eigvals(transition + np.outer(entry, feedback)).astype(complex))
    return min(fits, key=lambda fit: fit.mean_square)


def fit_linear(prompt: Prompt) -> list[LinearFit]:
    """Fits of 1, 2, ... sections, for as long as more of them help."""
    fits: list[LinearFit] = []
    costs: list[float] = []
    for sections in range(1, max(1, min(_MAX_SECTIONS, len(prompt.scored) // 24)) + 1):
        spread = min(prompt.band, 0.4) * np.geomspace(0.03, 1, 2 * sections + 1)[1::2]
        fits.append(_relocate(resonators(spread, 0.5), prompt, free_start=False))
        costs.append(prompt.cost(fits[-1].mean_square, fits[-1].freedom))
        if fits[-1].mean_square < prompt.floor or np.argmin(costs) < sections - 2:
            break
        if sections > _FREE_SECTIONS and fits[-1].mean_square > _WORTH_MORE * fits[-3].mean_square:
            break
    return fits


def best_linear(fits: list[LinearFit], prompt: Prompt) -> LinearFit:
    return min(fits, key=lambda fit: prompt.cost(fit.mean_square, fit.freedom))


def without_transient(prompt: Prompt, at_rest: LinearFit) -> Prompt:
    """If the prompt starts in motion, leave its start unscored until that motion has died away."""
    if at_rest.mean_square < 100 * prompt.floor:
        return prompt
    moving = _relocate(at_rest.angles, prompt, free_start=True, rounds=3)
    # A free start also soaks up nonlinearity, so the output itself must show the motion.
    start = prompt.first(_START_SAMPLES)
    surprise = np.mean(np.square(start.scored - (at_rest.respond(start.x) - at_rest.offset)[start.skip :]))
    if min(surprise, np.mean(np.square(start.scored))) < _SURPRISE * moving.mean_square:
        return prompt
    noticeable = np.flatnonzero(np.square(moving.transient) > 0.03 * moving.mean_square + prompt.floor)
    return replace(prompt, skip=prompt.skip + min(int(noticeable.max(initial=0)) + 1, len(prompt.scored) // 4))
