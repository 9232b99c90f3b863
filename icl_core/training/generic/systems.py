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
