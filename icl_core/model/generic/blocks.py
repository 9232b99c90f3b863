"""The block channel: static nonlinearities before, after, between and around linear dynamics.

    u = f(x)        z = Z u + R w        w = g(z)        y = Y u + W w

Z, R, Y and W are taps on two banks with the same poles, one driven by u and one by w. Hammerstein, Wiener,
Wiener-Hammerstein and feedback (Duffing) systems are special cases.
"""

import numpy as np

from icl_core.jit import compiled, inlined
from icl_core.model.generic.fitting import Channel, Prompt, descend
from icl_core.model.generic.linear import LinearFit, bank
from icl_core.signals.arrays import Array

_INPUT_KNOTS = np.array([-0.5, -0.15, -0.05, 0.05, 0.15, 0.5])
_INNER_KNOTS = np.array([-0.7, -0.35, 0.0, 0.35, 0.7])  # z has a peak of about 1
_INNER_TERMS = len(_INNER_KNOTS) + 2  # and a square and a cube
_TRUSTED = 1.6  # the powers of z go no further
_BOUND = 6.0  # nor does the rest of g beyond this, so that feedback cannot run away
_SHAPES = len(_INPUT_KNOTS) + _INNER_TERMS + 1  # parameters before the dynamics; the last is the output's offset


@inlined
def _advance(states: Array, through: Array, sines: Array, cosines: Array) -> None:
    """One sample of `linear.bank`, for many models."""
    for first in range(0, len(states), 2):
        for m in range(len(through)):
            inner, outer = states[first, m], states[first + 1, m]
            forward = sines[first + 1, m] * through[m] - cosines[first + 1, m] * outer
            through[m] = cosines[first + 1, m] * through[m] + sines[first + 1, m] * outer
            states[first, m] = sines[first, m] * forward + cosines[first, m] * inner
            states[first + 1, m] = sines[first, m] * inner - cosines[first, m] * forward


@compiled
def simulate(parameters: Array, x: Array) -> Array:
    """The parameters are f, g, the offset, the angles, and the taps Z, Y, W and R. R has no direct term."""
    size, models = (len(parameters) - _SHAPES - 3) // 5, parameters.shape[1]
    g_row, z_row = len(_INPUT_KNOTS), _SHAPES + size
    y_row, w_row, r_row = z_row + size + 1, z_row + 2 * size + 2, z_row + 3 * size + 3
    sines, cosines = np.sin(parameters[_SHAPES:z_row]), np.cos(parameters[_SHAPES:z_row])
    u_states, w_states = np.zeros((size, models)), np.zeros((size, models))
    u, z, w, y = np.empty(models), np.empty(models), np.empty(models), np.empty(models)
    outputs = np.empty((len(x), models))
    for sample in range(len(x)):
        now = x[sample] + 1e-30
        u[:] = now
        for index, knot in enumerate(_INPUT_KNOTS):
            bend = max(now - knot, 0.0) if knot > 0 else min(now - knot, 0.0)
            if bend != 0:
                for m in range(models):
                    u[m] += parameters[index, m] * bend
        for m in range(models):
            z[m] = parameters[z_row + size, m] * u[m]
            y[m] = parameters[y_row + size, m] * u[m] + parameters[_SHAPES - 1, m]
        for row in range(size):
            for m in range(models):
                z[m] += parameters[z_row + row, m] * u_states[row, m] + parameters[r_row + row, m] * w_states[row, m]
            for m in range(models):
                y[m] += parameters[y_row + row, m] * u_states[row, m] + parameters[w_row + row, m] * w_states[row, m]
        for m in range(models):
            z[m] = min(max(z[m], -_BOUND), _BOUND)
            held = min(max(z[m], -_TRUSTED), _TRUSTED)
            w[m] = (
                parameters[g_row, m] * min(z[m] - _INNER_KNOTS[0], 0.0)
                + parameters[g_row + 1, m] * min(z[m] - _INNER_KNOTS[1], 0.0)
                + parameters[g_row + 2, m] * abs(z[m])
                + parameters[g_row + 3, m] * max(z[m] - _INNER_KNOTS[3], 0.0)
                + parameters[g_row + 4, m] * max(z[m] - _INNER_KNOTS[4], 0.0)
                + (parameters[g_row + 5, m] + parameters[g_row + 6, m] * held) * held * held
                + 1e-30
            )
        for m in range(models):
            outputs[sample, m] = y[m] + parameters[w_row + size, m] * w[m]
        _advance(u_states, u, sines, cosines)
        _advance(w_states, w, sines, cosines)
    return outputs


def fit_blocks(prompt: Prompt, linear: LinearFit) -> Channel:
    """Start from the linear fit with g after it, and with g around it, and go on from the better."""
    rows = bank(linear.angles, prompt.x)
    peak = np.abs(linear.taps @ rows).max() + 1e-12
    size = np.linalg.norm(linear.taps) + 1e-12
    shared = [np.zeros(_SHAPES - 1), [linear.offset], linear.angles, linear.taps / peak, linear.taps]
    direct = np.eye(len(linear.taps))[-1]
    after = np.concatenate([*shared, peak * direct, np.zeros(len(linear.angles))])
    around = np.concatenate([*shared, linear.taps, linear.taps[:-1] / peak])
    spreads = (0.5, 0.3, 1.0, 0.3, size / peak, size, max(size, peak), size / peak)
    counts = (len(_INPUT_KNOTS), _INNER_TERMS, 1, len(linear.angles), *[len(direct)] * 3, len(linear.angles))
    spread = np.repeat(spreads, counts)
    tries = [(descend(simulate, start, start, spread, prompt, rounds=5), start) for start in (after, around)]
    better, mean = min(tries, key=lambda tried: tried[0].mean_square)
    return descend(simulate, better.parameters, mean, spread, prompt, rounds=15)
