"""What the model found in a prompt, in an engineer's terms. Efforts are in the capture's unit, usually amperes."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from icl_core.identification import load
from icl_core.identification.physics import term_rows
from icl_core.identification.prompt import Prompt
from icl_core.identification.shape import Shape
from icl_core.model.motor.features import Features
from icl_core.signals import Array

LARGEST_LOAD_SHARE = 0.92
REACH = 1.5  # in bands; a coupling above it shows only in the harmonics of friction,
FAINT_SHARE = 0.3  # where cogging and the velocity filter can pass for one with less load than this
CURVE_SPEEDS = np.linspace(0.12, 1.0, 32) ** 2  # in peak speeds; dense where friction bends
_SWEEP_STEP, _SWEEP_STEPS = 1 / 32, 5000


class Coupling(NamedTuple):
    antiresonance_hz: float
    resonance_hz: float
    damping: float
    load_share: float  # of the inertia
    load_friction_share: float
    backlash_rad: float  # half the gap


@dataclass(frozen=True, eq=False)
class Learned:
    inertia_a_s2_rad: float
    offset_a: float  # at rest
    delay_s: float  # from the current to the reported speed
    speed_rad_s: Array  # the friction curve, in ascending order and without the offset
    friction_a: Array
    coulomb_a: float
    viscous_a_s_rad: float  # the slope from the Coulomb level to the curve at the capture's peak speed
    coupling: Coupling | None
    presliding_rad: float
    reach_hz: float  # up to which a coupling is known well

    def rows(self, unit: str = "A") -> list[tuple[str, str]]:
        rows = term_rows(self, unit)
        if (found := self.coupling) is None:
            return [*rows, ("Resonance", f"none below {self.reach_hz:.2g} Hz")]
        hertz = {"Resonance": found.resonance_hz, "Antiresonance": found.antiresonance_hz}
        form = "{:.3g} Hz" if found.antiresonance_hz < self.reach_hz else "perhaps {:.0f} Hz"
        return [*rows, *((name, form.format(hz)) for name, hz in hertz.items())]


def inertia_a_s2_rad(shape: Shape, prompt: Prompt) -> float:
    return float(shape.plain[0] * prompt.effort_a / prompt.speed_rad_s / prompt.band_hz)


def coupling(shape: Shape, prompt: Prompt) -> Coupling | None:
    if not shape.coupled or shape.plain[0] <= 0:
        return None
    inertia, omega, damping = np.exp(shape.entries[[load.LOG_INERTIA, load.LOG_OMEGA, load.LOG_DAMPING]]).tolist()
    share, antiresonance_hz = min(inertia / shape.plain[0], LARGEST_LOAD_SHARE), omega * prompt.band_hz / math.tau
    return Coupling(
        antiresonance_hz,
        antiresonance_hz / math.sqrt(1 - share),
        damping,
        float(share),
        float(shape.entries[load.FRICTION_SHARE]),
        float(shape.entries[load.BACKLASH] * prompt.speed_rad_s / prompt.band_hz),
    )


def describe(prompt: Prompt, features: Features, weights: Array) -> Learned:
    """The friction curve is measured on the model as on a machine: by a slow sweep up and down in each direction."""
    rising = np.linspace(0, 1.05, _SWEEP_STEPS + 1)
    speeds = (rising[1:] + rising[:-1]) / 2
    curves = []
    for direction in (-1, 1):
        velocity = direction * np.concatenate([[0.0], rising, rising[-2::-1]])
        effort = features.unsprung_effort(velocity, _SWEEP_STEP, weights)
        offset, (up, down) = effort[0], np.split(effort[1:], 2)
        curves.append(np.interp(CURVE_SPEEDS, speeds, (up + down[::-1]) / 2) - offset)
    backward, forward = curves
    coulomb = features.shape.entries[load.COULOMB] * prompt.effort_a
    viscous = (forward[-1] - backward[-1]) / 2 * prompt.effort_a - coulomb
    found, reach_hz = coupling(features.shape, prompt), REACH * prompt.band_hz
    is_faint = found is not None and found.antiresonance_hz > reach_hz and found.load_share < FAINT_SHARE
    return Learned(
        inertia_a_s2_rad(features.shape, prompt),
        float(offset * prompt.effort_a),
        features.shape.delay / prompt.band_hz,
        np.concatenate([-CURVE_SPEEDS[::-1], CURVE_SPEEDS]) * prompt.speed_rad_s,
        np.concatenate([backward[::-1], forward]) * prompt.effort_a,
        float(coulomb),
        float(viscous / prompt.speed_rad_s),
        None if is_faint else found,
        math.exp(features.shape.entries[load.LOG_PRESLIDING]) * prompt.speed_rad_s / prompt.band_hz,
        reach_hz,
    )
