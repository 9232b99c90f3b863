"""The mechanical channel: dead zone, two lags, a mass on a spring with friction, and saturation."""

import math

import numpy as np
from scipy.stats import qmc

from icl_core.jit import compiled
from icl_core.model.generic.fitting import Channel, Prompt, descend
from icl_core.signals.arrays import Array

NATURAL, DAMPING, LAG1, LAG2, LEAD, GAIN, DEAD, SHIFT, FRICTION, STICK, BIAS, OFFSET, LOW, HIGH = range(14)

_NO_LIMIT = 1e3
_GUESSES = 64
_STARTS = 3


@compiled
def simulate(parameters: Array, x: Array) -> Array:
    """Rates are logarithms, and the lags are relative to the natural frequency."""
    models = parameters.shape[1]
    natural = np.minimum(np.exp(parameters[NATURAL]), 1.5)
    drag = np.exp(parameters[DAMPING]) * natural
    kept, pushed = (1 - drag) / (1 + drag), natural / (1 + drag)
    lag1, lag2 = -np.expm1(-natural * np.exp(parameters[LAG1])), -np.expm1(-natural * np.exp(parameters[LAG2]))
    low, high = parameters[SHIFT] - np.abs(parameters[DEAD]), parameters[SHIFT] + np.abs(parameters[DEAD])
    friction = np.abs(parameters[FRICTION])
    breakaway = friction * (1 + np.abs(parameters[STICK]))
    state = np.zeros((4, models))
    outputs = np.empty((len(x), models))
    for sample in range(len(x)):
        now = x[sample]
        for m in range(models):
            state[0, m] += lag1[m] * (now - min(max(now, low[m]), high[m]) + parameters[BIAS, m] + 1e-30 - state[0, m])
        for m in range(models):
            change = lag2[m] * (state[0, m] - state[1, m])
            state[1, m] += change
            speed = state[2, m]
            free = kept[m] * speed + pushed[m] * (state[1, m] + parameters[LEAD, m] * change - state[3, m])
            moving = min(abs(speed) / (0.3 * pushed[m] * friction[m] + 1e-12), 1.0)
            grip = pushed[m] * (breakaway[m] + moving * (friction[m] - breakaway[m]))
            state[2, m] = free - min(max(free, -grip), grip)
        for m in range(models):
            position = parameters[GAIN, m] * state[3, m]
            outputs[sample, m] = min(max(position, parameters[LOW, m]), parameters[HIGH, m]) + parameters[OFFSET, m]
            state[3, m] += natural[m] * state[2, m]
    return outputs


def _guesses(prompt: Prompt) -> Array:
    """The most promising of a spread of mechanisms, each with its best gain."""
    unit = qmc.Halton(5, scramble=False).random(_GUESSES + 1)[1:].T
    guesses = np.zeros((HIGH + 1, _GUESSES))
    guesses[NATURAL] = math.log(2 * math.pi * min(2 * prompt.band, 0.2)) - 4.5 * unit[0]
    guesses[DAMPING] = np.log(0.15) + 2 * unit[1]
    guesses[LAG1], guesses[LAG2] = 2 * unit[2] - 0.7, 3 * unit[3]
    guesses[FRICTION], guesses[DEAD], guesses[STICK] = 0.01 + 0.05 * unit[4], 0.05, 0.2
    guesses[GAIN], guesses[LOW], guesses[HIGH] = 1, -_NO_LIMIT, _NO_LIMIT
    outputs = simulate(guesses, prompt.x)[prompt.skip :]
    outputs -= outputs.mean(axis=0)
    moments = prompt.scored @ outputs
    guesses[GAIN] = moments / (np.einsum("tl,tl->l", outputs, outputs) + 1e-20)
    return guesses.T[np.argsort(-guesses[GAIN] * moments)[:_STARTS]]


def _limits(y: Array) -> tuple[float, float]:
    """Where the output dwells at an extreme. A limit seen on one side is expected on the other, unless passed."""
    near = 0.01 * np.ptp(y)
    low, high = np.quantile(y, [0.003, 0.997])
    return float(min(low + near, -high + near)), float(max(high - near, -low - near))


def fit_mechanism(prompt: Prompt) -> Channel:
    mean, spread = np.zeros(HIGH + 1), np.ones(HIGH + 1)
    mean[[NATURAL, DAMPING, LAG1, LAG2, STICK, LOW, HIGH]] = -2.5, -0.7, 0.3, 1.2, 0.25, *_limits(prompt.scored)
    spread[[NATURAL, GAIN, DEAD, SHIFT, FRICTION, STICK, BIAS]] = 2, 3, 0.15, 0.04, 0.1, 0.15, 0.003
    # Limits at the output's extremes do little harm where there are none, so the search starts with them.
    guesses = _guesses(prompt)
    guesses[:, [LOW, HIGH]] = mean[[LOW, HIGH]]
    tries = [descend(simulate, guess, mean, spread, prompt, rounds=5) for guess in guesses]
    start = min(tries, key=lambda fit: fit.mean_square).parameters
    limited = descend(simulate, start, mean, spread, prompt, rounds=25)
    start = limited.parameters.copy()
    start[[LOW, HIGH]] = mean[[LOW, HIGH]] = -_NO_LIMIT, _NO_LIMIT
    unlimited = descend(simulate, start, mean, spread, prompt, rounds=15)
    return limited if prompt.cost(limited.mean_square, 2) < prompt.cost(unlimited.mean_square, 0) else unlimited
