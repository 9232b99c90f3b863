"""Random linear (LTI) and nonlinear (NTI) systems. Frequencies are in cycles per sample; runs start at rest."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import signal

from icl_core.jit import compiled
from icl_core.signals.arrays import Array
from icl_core.training.generic.inputs import BAND, log_uniform

FILTER_TYPES = ("lowpass", "highpass", "bandpass", "bandstop")
SYSTEM_TYPES = (*FILTER_TYPES, "nonlinear")
_DESIGNS = ("butter", "cheby1", "cheby2", "ellip", "bessel")


@dataclass(frozen=True, eq=False)
class LinearSystem:
    system_type: str
    sections: Array

    def respond(self, inputs: Array) -> Array:
        """(pairs, T) -> (pairs, T)."""
        return np.asarray(signal.sosfilt(self.sections, inputs))


@dataclass(frozen=True)
class NonlinearSystem:
    """Dead zone -> one or two lags -> a mass on a spring, with static friction -> saturation."""

    lags: tuple[float, ...]  # each lag's share of the gap that it closes per sample
    natural_rad: float  # per sample
    damping: float
    gain: float
    dead_zone: tuple[float, float]
    breakaway: float  # the force that frees the mass
    sliding: float  # the friction once it moves
    limit: float
    system_type: str = "nonlinear"

    def respond(self, inputs: Array) -> Array:
        """(pairs, T) -> (pairs, T)."""
        force = self.gain * (inputs - np.clip(inputs, *self.dead_zone))
        position = _move_mass(force, np.array(self.lags), self.natural_rad, self.damping, self.breakaway, self.sliding)
        return np.clip(position, -self.limit, self.limit)


@compiled
def _move_mass(force: Array, lags: Array, natural: float, damping: float, breakaway: float, sliding: float) -> Array:
    positions = np.empty_like(force)
    for pair in range(len(force)):
        lagged = np.full(len(lags), 1e-30)
        position = speed = 0.0
        for sample in range(force.shape[1]):
            drive = force[pair, sample] + 1e-30  # keeps decaying states clear of slow subnormal numbers
            for lag in range(len(lags)):
                lagged[lag] += lags[lag] * (drive - lagged[lag])
                drive = lagged[lag]
            net = drive - position
            if speed != 0 or abs(net) > breakaway:
                direction = math.copysign(1.0, speed if speed != 0 else net)
                speed += natural * (net - 2 * damping * speed - sliding * direction)
                if speed * direction < 0:
                    speed = 0.0
                position += natural * speed
            positions[pair, sample] = position
    return positions


@dataclass(frozen=True, eq=False)
class RubbingSystem:
    """A high-pass filter beside static friction and a direct path, all acting on the input: as a force answers a speed."""

    sections: Array
    filter_gain: float
    direct_gain: float
    sliding: float  # the friction once the input is well clear of zero
    breakaway: float  # and its excess, as a share, near zero
    breakaway_width: float
    give: float  # the input's sum, over samples, in which the friction reverses
    system_type: str = "nonlinear"

    def respond(self, inputs: Array) -> Array:
        """(pairs, T) -> (pairs, T)."""
        level = self.sliding * (1 + self.breakaway * np.exp(-np.square(inputs / self.breakaway_width)))
        linear = self.filter_gain * signal.sosfilt(self.sections, inputs) + self.direct_gain * inputs
        return np.asarray(linear + level * _rub(inputs / self.give))


@compiled
def _rub(slips: Array) -> Array:
    held = np.zeros_like(slips)
    for pair in range(len(slips)):
        state = 0.0
        for sample, slip in enumerate(slips[pair]):
            state = held[pair, sample] = state - math.expm1(-abs(slip)) * (math.copysign(1.0, slip) - state)
    return held


def draw_linear(rng: np.random.Generator) -> LinearSystem:
    filter_type: Any = FILTER_TYPES[rng.integers(len(FILTER_TYPES))]
    design: Any = _DESIGNS[rng.integers(len(_DESIGNS))]
    order, ripple_db, stop_db = int(rng.integers(1, 5)), rng.uniform(0.1, 3), rng.uniform(20, 40)
    if filter_type.startswith("band"):
        centre, half_ratio = log_uniform(rng, 0.1 * BAND, 0.5 * BAND), math.sqrt(log_uniform(rng, 1.5, 4))
        edges: Any = [centre / half_ratio, centre * half_ratio]
    else:
        edges = log_uniform(rng, 0.05 * BAND, 0.8 * BAND)
    sections = signal.iirfilter(order, edges, ripple_db, stop_db, filter_type, ftype=design, output="sos", fs=1.0)
    return LinearSystem(filter_type, np.asarray(sections))


def draw_nonlinear(rng: np.random.Generator) -> NonlinearSystem:
    """Of third or fourth order. Each of the three nonlinearities is present with probability 0.7, and one always is."""
    natural_rad = 2 * math.pi * log_uniform(rng, 0.08 * BAND, 0.8 * BAND)
    lags = tuple(-math.expm1(-natural_rad * log_uniform(rng, 0.5, 4)) for _ in range(rng.integers(1, 3)))
    present = rng.random(3) < 0.7
    if not present.any():
        present[rng.integers(3)] = True
    has_dead_zone, has_friction, has_saturation = present.tolist()
    half_width = rng.uniform(0.02, 0.2) * has_dead_zone
    offset = half_width * rng.uniform(-0.5, 0.5)
    gain = rng.uniform(0.6, 1.4)
    breakaway = gain * rng.uniform(0.02, 0.15) * has_friction
    return NonlinearSystem(
        lags=lags,
        natural_rad=natural_rad,
        damping=log_uniform(rng, 0.2, 1.2),
        gain=gain,
        dead_zone=(offset - half_width, offset + half_width),
        breakaway=breakaway,
        sliding=breakaway * rng.uniform(0.6, 1.0),
        limit=gain * rng.uniform(0.3, 0.9) if has_saturation else math.inf,
    )


def draw_rubbing(rng: np.random.Generator) -> RubbingSystem:
    """Its first-order high-pass has its corner above the band, so that it differentiates. Half of them also ring."""
    corner = log_uniform(rng, 2 * BAND, 20 * BAND)
    sections = signal.butter(1, corner, "highpass", output="sos", fs=1.0)
    if rng.random() < 0.5:
        centre = log_uniform(rng, 0.2 * BAND, 2 * BAND)
        poles, zeros = (
            np.poly(np.exp(math.tau * at * (-damping + np.array([1j, -1j])))).real
            for at, damping in ((centre, log_uniform(rng, 0.04, 0.4)), (centre * rng.uniform(1.1, 2.5), 0.2))
        )
        sections = np.vstack([sections, np.concatenate([zeros * poles.sum() / zeros.sum(), poles])])
    lines = np.linspace(0.02 * BAND, BAND, 50)
    peak = float(np.abs(signal.freqz_sos(sections, lines, fs=1.0)[1]).max())
    return RubbingSystem(
        sections=np.asarray(sections),
        filter_gain=log_uniform(rng, 0.3, 3) / peak,
        direct_gain=log_uniform(rng, 0.01, 0.5),
        sliding=log_uniform(rng, 0.02, 0.4),
        breakaway=rng.uniform(0, 0.7),
        breakaway_width=log_uniform(rng, 0.02, 0.2),
        give=log_uniform(rng, 0.02, 3),
    )
