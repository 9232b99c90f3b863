"""Well-tuned PI gains from a capture, with margins that hold for the delay and for any coupling."""

import math
from dataclasses import dataclass

import numpy as np

from icl_core.control.plant import LinearPlant, LoopModel
from icl_core.errors import InputError
from icl_core.signals import Array, PiGains

PHASE_MARGIN_DEG = 50.0
GAIN_MARGIN_DB = 8.0
PHASE_MARGIN_RANGE_DEG = (20.0, 80.0)
GAIN_MARGIN_RANGE_DB = (3.0, 40.0)
UNSEEN_GAIN_MARGIN_DB = 2.0  # kept for every machine that the capture cannot rule out
INTEGRAL_SHARES = np.geomspace(0.03, 0.7, 14)  # the PI's corner, over the whole inertia's crossover
GAIN_STEPS = np.geomspace(1.0, 0.01, 100)
SAMPLING_DELAY_S = 0.25e-3  # one period of the chip's velocity loop
FREQUENCY_HZ = np.geomspace(0.003, 1500.0, 1500)


@dataclass(frozen=True)
class Margins:
    crossover_hz: float  # the highest, where a coupling gives several
    phase_margin_deg: float
    gain_margin_db: float


@dataclass(frozen=True)
class PiDesign(Margins):
    gains: PiGains
    measured_to_hz: float
    limited_by: str

    @property
    def sentence(self) -> str:
        return (
            f"kp {self.gains.kp_a_s_rad:.4g} A·s/rad and ki {self.gains.ki_a_rad:.4g} A/rad cross over at "
            f"{self.crossover_hz:.3g} Hz with {self.phase_margin_deg:.0f}° of phase margin and "
            f"{self.gain_margin_db:.0f} dB of gain margin on the fitted machine. They are limited by {self.limited_by}."
        )


class _OpenLoop:
    """A machine with its lags, as gain and unwrapped phase. A passive machine's own phase stays within ±90°."""

    def __init__(self, loop: LoopModel, plant: LinearPlant) -> None:
        stiffness = plant.dynamic_stiffness(FREQUENCY_HZ)
        gain, phase = loop.lags(FREQUENCY_HZ)
        self.gain = gain / np.abs(stiffness)
        self.phase = phase - np.angle(stiffness) - math.tau * FREQUENCY_HZ * SAMPLING_DELAY_S

    def with_pi(self, corner_rad_s: Array) -> tuple[Array, Array]:
        """(corners, frequencies): gain for a kp of 1, and the phase left before -180°."""
        lag = corner_rad_s[:, None] / (math.tau * FREQUENCY_HZ)
        return self.gain * np.hypot(1, lag), self.phase - np.arctan(lag) + math.pi

    def critical_kp(self, corner_rad_s: Array) -> Array:
        gain, spare = self.with_pi(corner_rad_s)
        return np.asarray(1 / np.where(spare <= 0, gain, 0.0).max(axis=1))

    def margins(self, kp: float, corner_rad_s: Array) -> list[Margins]:
        gain, spare = self.with_pi(corner_rad_s)
        crossing = np.diff(kp * gain > 1, axis=1)
        least_spare = np.where(crossing, np.minimum(spare[:, 1:], spare[:, :-1]), math.pi).min(axis=1)
        crossover_hz = np.where(crossing, FREQUENCY_HZ[1:], 0.0).max(axis=1)
        gain_margin_db = 20 * np.log10(self.critical_kp(corner_rad_s) / kp)
        rows = np.column_stack([crossover_hz, np.degrees(least_spare), gain_margin_db])
        return [Margins(*row) for row in rows.tolist()]


def margins_of(loop: LoopModel, gains: PiGains) -> Margins:
    """On the loop's best machine."""
    return _OpenLoop(loop, loop.best).margins(gains.kp_a_s_rad, np.array([gains.ki_a_rad / gains.kp_a_s_rad]))[0]


def design_for(
    loop: LoopModel, phase_margin_deg: float = PHASE_MARGIN_DEG, gain_margin_db: float = GAIN_MARGIN_DB
) -> PiDesign:
    """The gains with the largest kp × ki, and so the least squared error after a step in load, within the margins."""
    _check_range("phase margin", phase_margin_deg, PHASE_MARGIN_RANGE_DEG, "degrees")
    _check_range("gain margin", gain_margin_db, GAIN_MARGIN_RANGE_DB, "dB")
    best, inertia = _OpenLoop(loop, loop.best), loop.best.inertia_a_s2_rad
    ceiling_kp, limited_by = _ceiling(loop)

    designs: list[PiDesign] = []
    for kp in (ceiling_kp * GAIN_STEPS).tolist():
        corners_rad_s = INTEGRAL_SHARES * kp / inertia
        if designs and kp * kp * corners_rad_s[-1] < _stiffness(designs[-1]):
            break
        for corner_rad_s, margins in zip(corners_rad_s.tolist(), best.margins(kp, corners_rad_s), strict=True):
            design = PiDesign(
                **vars(margins),
                gains=PiGains(kp, kp * corner_rad_s),
                measured_to_hz=loop.top_hz,
                limited_by=limited_by if kp == ceiling_kp else "the margins",
            )
            safe = margins.phase_margin_deg >= phase_margin_deg and margins.gain_margin_db >= gain_margin_db
            if safe and (not designs or _stiffness(design) > _stiffness(designs[-1])):
                designs.append(design)
    if not designs:
        raise InputError("No PI gains give these margins on this machine. Ask for smaller ones.")
    return designs[-1]


def _stiffness(design: PiDesign) -> float:
    return design.gains.kp_a_s_rad * design.gains.ki_a_rad


def _ceiling(loop: LoopModel) -> tuple[float, str]:
    """The largest kp that the capture can vouch for, and what sets it."""
    # The whole inertia's crossover stays inside what was measured.
    reach_kp = math.tau * loop.top_hz * loop.best.inertia_a_s2_rad
    corner_rad_s = np.array([math.tau * min(loop.top_hz, 3.0) / 3])
    critical_kp = min(float(_OpenLoop(loop, plant).critical_kp(corner_rad_s)[0]) for plant in loop.plausible)
    unseen_kp = critical_kp / 10 ** (UNSEEN_GAIN_MARGIN_DB / 20)
    beyond = f"the {loop.top_hz:.2g} Hz that the capture reached; a chirp that ends higher may allow more"
    if reach_kp < unseen_kp:
        return reach_kp, beyond
    return unseen_kp, f"a resonance that could lie above {beyond}"


def _check_range(name: str, value: float, allowed: tuple[float, float], unit: str) -> None:
    if not allowed[0] <= value <= allowed[1]:
        raise InputError(f"The {name} must be from {allowed[0]:g} to {allowed[1]:g} {unit}, not {value:g}.")
