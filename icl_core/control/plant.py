"""The linear machine that the velocity loop sees, and the others that the capture cannot rule out.

A chirp ends near 10 Hz, but a loop goes unstable far above that, where a coupling leaves the motor with its own
inertia alone. So gains and learning are judged on all of these machines, and not on the best fit only.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from icl_core.errors import CaptureError
from icl_core.identification.fitting.parameters import LARGEST_LOAD_SHARE
from icl_core.identification.machine import Machine
from icl_core.identification.search import Found
from icl_core.signals import Array, Capture
from icl_core.signals.chip import CHIP_FILTER_DELAY_S
from icl_core.signals.spectrum import Complex, Spectra

LOAD_SHARES = (0.3, 0.45, 0.6, 0.75, 0.85)
LIGHT_DAMPING = 0.04
UNSEEN_SWELL = 0.04  # a coupling can hide if it raises the apparent inertia at the capture's top by less than this
UNSEEN_RATIOS = (1.0, 1.2, 1.45, 1.75, 2.1)  # of the lowest antiresonance that can hide
SURE_BELOW = 1.5  # times the capture's top; a resonance found above it may stand for a stiffer, heavier load
SHARE_DOUBT = (0.06, 0.25)  # for an antiresonance well inside the capture's band, and for one far above it
FREQUENCY_DOUBT = (0.9, 1.0, 1.1)


@dataclass(frozen=True)
class LinearPlant:
    inertia_a_s2_rad: float
    load_share: float = 0.0  # of the inertia, behind the coupling
    antiresonance_hz: float = 1.0
    damping: float = 0.1

    @property
    def resonance_hz(self) -> float:
        return self.antiresonance_hz / math.sqrt(1 - self.load_share)

    def dynamic_stiffness(self, frequency_hz: Array) -> Complex:
        """Current per speed. Friction only ever damps, and fades at speed, so it is left out."""
        ratio = 1j * frequency_hz / self.antiresonance_hz
        spring = 1 + 2 * self.damping * ratio
        felt = 1 - self.load_share + self.load_share * spring / (spring + ratio**2)
        return np.asarray(1j * math.tau * frequency_hz * self.inertia_a_s2_rad * felt)


@dataclass(frozen=True)
class LoopModel:
    best: LinearPlant
    plausible: tuple[LinearPlant, ...]  # the best one included
    filter_delay_s: float
    current_lag_s: float
    top_hz: float  # how far up the capture reached
    effort_unit: str = "A"
    is_recorded: bool = False  # a fast record of steps has shown the machine above the chirp's band

    @classmethod
    def of(cls, machine: Machine, found: Found, captures: Sequence[Capture]) -> LoopModel:
        """The machine's linear part, among those that its search could not rule out."""
        if machine.inertia_a_s2_rad <= 0:
            raise CaptureError("The capture shows no inertia. Check the current's sign, or record a faster chirp.")
        best, top_hz = _linear(machine), max(Spectra(each).top_hz for each in captures)
        others = [*_near(best, top_hz)] if machine.coupled else []
        if not machine.resonant or best.antiresonance_hz > SURE_BELOW * top_hz:
            others += _unseen(best, top_hz)
        if (runner_up := found.machine(found.runner_up)).inertia_a_s2_rad > 0:
            others.append(_linear(runner_up))
        delay_s = max(machine.delay_s, CHIP_FILTER_DELAY_S)  # a shorter one is not trusted
        return cls(best, (best, *others), delay_s, machine.current_lag_s, top_hz, captures[0].effort_unit)

    def lags(self, frequency_hz: Array) -> tuple[Array, Array]:
        """Gain and phase, in radians, of all that lies between the PI's output and its input, the machine aside.

        Up to the chip's own figure the delay is its second-order filter. Any more is dead time, the worst case.
        """
        omega = math.tau * frequency_hz
        filtered, lagged = omega * CHIP_FILTER_DELAY_S / 2, omega * self.current_lag_s
        dead_time_s = self.filter_delay_s - CHIP_FILTER_DELAY_S
        gain = 1 / ((1 + filtered**2) * np.hypot(1, lagged))
        return gain, -2 * np.arctan(filtered) - np.arctan(lagged) - omega * dead_time_s


def _linear(machine: Machine) -> LinearPlant:
    inertia, load = machine.inertia_a_s2_rad, machine.sprung_load
    return LinearPlant(inertia, load.load_share, load.antiresonance_hz, load.damping) if load else LinearPlant(inertia)


def _unseen(rigid: LinearPlant, top_hz: float) -> Iterator[LinearPlant]:
    # Heavy friction can mask even a coupling inside the band, and that leaves the motor lightest of all.
    yield LinearPlant(rigid.inertia_a_s2_rad, LOAD_SHARES[-1], top_hz, LIGHT_DAMPING)
    for share, ratio in product(LOAD_SHARES, UNSEEN_RATIOS):
        antiresonance_hz = ratio * top_hz * math.sqrt(1 + share / UNSEEN_SWELL)
        yield LinearPlant(rigid.inertia_a_s2_rad, share, antiresonance_hz, LIGHT_DAMPING)


def _near(found: LinearPlant, top_hz: float) -> Iterator[LinearPlant]:
    """Below its antiresonance a coupling shows only its compliance, so a heavier load on a stiffer one fits too."""
    beyond = float(np.interp(found.antiresonance_hz / top_hz, (0.8, 2.0), (0.0, 1.0)))
    doubt = float(np.interp(beyond, (0.0, 1.0), SHARE_DOUBT))
    for side, ratio in product((-1.0, -0.5, 0.0, 0.5, 1.0), FREQUENCY_DOUBT):
        share = float(np.clip(found.load_share + side * doubt, found.load_share / 2, LARGEST_LOAD_SHARE))
        antiresonance_hz = ratio * found.antiresonance_hz * (share / found.load_share) ** (beyond / 2)
        yield replace(found, load_share=share, antiresonance_hz=antiresonance_hz, damping=0.7 * found.damping)
