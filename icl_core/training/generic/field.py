"""Systems and recordings for the solve head: the corpus's own, and rougher ones such as the field brings."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import signal

from icl_core.jit import compiled
from icl_core.signals.arrays import Array, rms
from icl_core.training.generic import inputs, systems
from icl_core.training.generic.corpus import LENGTH
from icl_core.training.generic.inputs import BAND, log_uniform

QUERIES = 4

_SEED = 2603  # not the corpus's, so that these systems are new to the backbone
_ROUGH_SHARE = 0.45
_BROADBAND_SHARE = 0.75
_FEWEST_SAMPLES = 100

Respond = Callable[[Array], Array]  # (signals, T) -> (signals, T)


@dataclass(frozen=True, eq=False)
class Case:
    x: Array  # the prompt
    y: Array
    queries: Array  # (QUERIES, T)
    answers: Array  # without noise


def _curve(rng: np.random.Generator) -> Respond:
    """A static nonlinearity with a slope of about 1 or less."""
    knee, amount = log_uniform(rng, 0.1, 0.8), rng.uniform(0.2, 1.0)
    curves: tuple[Respond, ...] = (
        lambda u: knee * np.tanh(u / knee),
        lambda u: u.clip(-knee, knee),
        lambda u: u - (u.clip(-knee / 3, knee / 3)),
        lambda u: u - amount * np.logaddexp(0, 20 * (u - knee / 2)) / 20,
        lambda u: (u + amount * u * u) / (1 + amount),
        lambda u: (u + amount * u**3) / (1 + amount),
        lambda u: u + amount * (np.abs(u) - u),
    )
    return curves[rng.integers(len(curves))]


def _cascade(rng: np.random.Generator) -> Respond:
    """A curve with a filter before it, after it or both."""
    stages = [systems.draw_linear(rng).respond, _curve(rng), systems.draw_linear(rng).respond]
    stages = (stages[1:], stages[:-1], stages)[rng.integers(3)]

    def respond(signals: Array) -> Array:
        for stage in stages:
            signals = stage(signals)
        return signals

    return respond


@compiled
def _swing(force: Array, natural: float, damping: float, hardening: float, drag: float) -> Array:
    positions = np.empty_like(force)
    for row in range(len(force)):
        position = speed = 0.0
        for sample in range(force.shape[1]):
            resisting = position + hardening * position**3 + (2 * damping + drag * abs(speed)) * speed
            speed += natural * (force[row, sample] + 1e-30 - resisting)
            position += natural * speed
            positions[row, sample] = position
    return positions


def _oscillator(rng: np.random.Generator) -> Respond:
    """A mass on a hardening spring, with quadratic drag."""
    natural, damping = 2 * math.pi * log_uniform(rng, 0.1 * BAND, 0.7 * BAND), log_uniform(rng, 0.03, 0.7)
    hardening, drag = log_uniform(rng, 0.05, 2), rng.uniform(0, 0.5) * rng.integers(2)
    return lambda signals: _swing(2 * math.sqrt(damping) * signals / 1.5, natural, damping, hardening, drag)


def _rough(rng: np.random.Generator, signals: Array) -> Case:
    """Any of four families, coarsely sampled and noisy, perhaps cut short or caught in motion."""
    families = (systems.draw_linear(rng).respond, systems.draw_nonlinear(rng).respond, _cascade(rng), _oscillator(rng))
    signals[1:] *= np.exp(rng.uniform(-1, 0.5, (QUERIES, 1)))
    stride = round(log_uniform(rng, 4, 32))
    responses = families[rng.choice(4, p=[0.25, 0.15, 0.45, 0.15])](signals)[:, ::stride]
    signals = signals[:, ::stride]
    length = signals.shape[1]
    kept = length if rng.random() < 0.5 else max(_FEWEST_SAMPLES, round(length * rng.uniform(0.15, 1)))
    start = int(rng.integers(length - kept + 1) * rng.integers(2))
    x, y = signals[0, start : start + kept], responses[0, start : start + kept]
    noise = signal.lfilter([1.0], [1.0, -rng.choice([0, 0, 0.8, 0.98])], rng.normal(size=kept))
    return Case(x, y + noise * log_uniform(rng, 0.001, 0.3) * y.std() / rms(noise), signals[1:], responses[1:])


def draw_case(number: int) -> Case:
    """A case whose prompt varies."""
    rng = np.random.default_rng([_SEED, number])
    while True:
        narrow = rng.random() > _BROADBAND_SHARE
        prompt_type = rng.integers(len(inputs.BROADBAND)) + narrow * len(inputs.BROADBAND)
        types = [prompt_type, *rng.choice(len(inputs.INPUT_TYPES), QUERIES, replace=False)]
        signals = np.stack([inputs.draw_input(rng, int(input_type), LENGTH) for input_type in types])
        if rng.random() < _ROUGH_SHARE:
            case = _rough(rng, signals)
        else:
            responses = (systems.draw_nonlinear(rng) if rng.random() < 0.6 else systems.draw_linear(rng)).respond(
                signals
            )
            case = Case(signals[0], responses[0], signals[1:], responses[1:])
        if np.ptp(case.x) > 0.01 and np.ptp(case.y) > 1e-6:
            return case
