"""Well-tuned PI gains from a capture, with margins that hold for the delay and for any coupling."""

import math
from contextlib import suppress
from dataclasses import dataclass
from itertools import product

import numpy as np

from icl_core.control.plant import LinearPlant, LoopModel
from icl_core.errors import InputError
from icl_core.signals import Array, Notch, PiGains
from icl_core.signals.spectrum import Complex

PHASE_MARGIN_DEG = 50.0
GAIN_MARGIN_DB = 8.0
PHASE_MARGIN_RANGE_DEG = (20.0, 80.0)
GAIN_MARGIN_RANGE_DB = (3.0, 40.0)
UNSEEN_GAIN_MARGIN_DB = 2.0  # kept for every machine that the capture cannot rule out
INTEGRAL_SHARES = np.geomspace(0.03, 0.7, 14)  # the PI's corner, over the whole inertia's crossover
GAIN_STEPS = np.geomspace(1.0, 0.01, 100)
SAMPLING_DELAY_S = 0.25e-3  # one period of the chip's velocity loop
FREQUENCY_HZ = np.geomspace(0.003, 1500.0, 1500)
POSITION_SHARE = 0.25  # of the whole inertia's crossover
POSITION_PEAK = 1.4  # of the position loop's sensitivity
NOTCH_DEPTHS, NOTCH_WIDTHS = (0.05, 0.2), (0.3, 0.6, 1.0)
NARROWEST_NOTCH_HZ = 16.0  # width times frequency, which the chip's biquad can still hold
WORTH_A_NOTCH = 1.25  # times the kp without it


class NoGains(InputError):
    """The margins cannot be met."""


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
    position_gain_per_s: float  # for a position loop around these gains
    effort_unit: str = "A"

    @property
    def sentence(self) -> str:
        unit, notch = self.effort_unit, self.gains.notch
        return (
            f"kp {self.gains.kp_a_s_rad:.4g} {unit}·s/rad and ki {self.gains.ki_a_rad:.4g} {unit}/rad"
            + (f", with a notch at {notch.frequency_hz:.3g} Hz," if notch else "")
            + f" cross over at {self.crossover_hz:.3g} Hz with {self.phase_margin_deg:.0f}° of phase margin and "
            f"{self.gain_margin_db:.0f} dB of gain margin on the fitted machine. They are limited by {self.limited_by}."
            + " Without the notch they may be unstable."
            * bool(notch)
        )


class _OpenLoop:
    """A machine with its lags, as gain and unwrapped phase. A passive machine's own phase stays within ±90°."""

    def __init__(
        self, loop: LoopModel, plant: LinearPlant, notch: Notch | None = None, frequency_hz: Array = FREQUENCY_HZ
    ) -> None:
        stiffness = plant.dynamic_stiffness(frequency_hz)
        gain, phase = loop.lags(frequency_hz)
        self.gain = gain / np.abs(stiffness)
        self.phase = phase - np.angle(stiffness) - math.tau * frequency_hz * SAMPLING_DELAY_S
        if notch:
            ratio = 1j * frequency_hz / notch.frequency_hz
            passed = 1 - (1 - notch.depth) * 2 * notch.width * ratio / (1 + 2 * notch.width * ratio + ratio**2)
            self.gain, self.phase = self.gain * np.abs(passed), self.phase + np.angle(passed)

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


def loop_response(loop: LoopModel, plant: LinearPlant, gains: PiGains, frequency_hz: Array) -> Complex:
    """Once around the open loop."""
    machine = _OpenLoop(loop, plant, gains.notch, frequency_hz)
    pi = gains.kp_a_s_rad + gains.ki_a_rad / (1j * math.tau * frequency_hz)
    return np.asarray(pi * machine.gain * np.exp(1j * machine.phase))


def is_stable(loop: LoopModel, plant: LinearPlant, gains: PiGains) -> bool:
    """Nyquist's test: from between -180° and -90° at the lowest frequencies, 1 + L has to turn to zero."""
    opened = loop_response(loop, plant, gains, FREQUENCY_HZ)
    turned = np.unwrap(np.angle(1j * (1 + opened))) - math.pi / 2
    return bool(abs(turned[-1]) < math.pi and abs(opened[-1]) < 1)


def margins_of(loop: LoopModel, gains: PiGains) -> Margins:
    """On the loop's best machine."""
    corner_rad_s = np.array([gains.ki_a_rad / gains.kp_a_s_rad])
    return _OpenLoop(loop, loop.best, gains.notch).margins(gains.kp_a_s_rad, corner_rad_s)[0]


def position_gain_per_s(loop: LoopModel, gains: PiGains) -> float:
    """For a position loop around a stable velocity loop: a quarter as fast, or less if it would then ring."""
    opened = loop_response(loop, loop.best, gains, FREQUENCY_HZ)
    per_gain = opened / (1 + opened) / (1j * math.tau * FREQUENCY_HZ)
    trials = POSITION_SHARE * gains.kp_a_s_rad / loop.best.inertia_a_s2_rad * GAIN_STEPS[::-3]
    is_calm = np.logical_and.accumulate(np.abs(1 + trials[:, None] * per_gain).min(axis=1) > 1 / POSITION_PEAK)
    return float(trials[max(is_calm.sum() - 1, 0)])


def design_for(
    loop: LoopModel,
    phase_margin_deg: float = PHASE_MARGIN_DEG,
    gain_margin_db: float = GAIN_MARGIN_DB,
    notch: Notch | None = None,
) -> PiDesign:
    """The gains with the largest kp × ki, and so the least squared error after a step in load, within the margins."""
    _check_range("phase margin", phase_margin_deg, PHASE_MARGIN_RANGE_DEG, "degrees")
    _check_range("gain margin", gain_margin_db, GAIN_MARGIN_RANGE_DB, "dB")
    best, inertia = _OpenLoop(loop, loop.best, notch), loop.best.inertia_a_s2_rad
    ceiling_kp, limited_by = _ceiling(loop, notch)

    chosen: tuple[PiGains, Margins] | None = None
    for kp in (ceiling_kp * GAIN_STEPS).tolist():
        corners_rad_s = INTEGRAL_SHARES * kp / inertia
        if chosen and kp * kp * corners_rad_s[-1] < _stiffness(chosen[0]):
            break
        for corner_rad_s, margins in zip(corners_rad_s.tolist(), best.margins(kp, corners_rad_s), strict=True):
            gains = PiGains(kp, kp * corner_rad_s, notch)
            safe = margins.phase_margin_deg >= phase_margin_deg and margins.gain_margin_db >= gain_margin_db
            if safe and (not chosen or _stiffness(gains) > _stiffness(chosen[0])):
                # A notch's lag adds to the integrator's, which the ceiling does not allow for.
                holds = not notch or all(is_stable(loop, plant, gains) for plant in loop.plausible)
                chosen = (gains, margins) if holds else chosen
    if not chosen:
        raise NoGains("No PI gains give these margins on this machine. Ask for smaller ones.")
    gains, margins = chosen
    return PiDesign(
        **vars(margins),
        gains=gains,
        measured_to_hz=loop.top_hz,
        limited_by=limited_by if gains.kp_a_s_rad == ceiling_kp else "the margins",
        position_gain_per_s=position_gain_per_s(loop, gains),
        effort_unit=loop.effort_unit,
    )


def notched_design(loop: LoopModel, plain: PiDesign, phase_margin_deg: float, gain_margin_db: float) -> PiDesign | None:
    """With a notch on a resonance that a fast record has shown, if that allows clearly higher gains than `plain`."""
    if not (loop.is_recorded and loop.best.load_share):
        return None
    designs, at_hz = [plain], loop.best.resonance_hz
    for depth, width in product(NOTCH_DEPTHS, NOTCH_WIDTHS):
        if width * at_hz >= NARROWEST_NOTCH_HZ:
            with suppress(NoGains):
                designs.append(design_for(loop, phase_margin_deg, gain_margin_db, Notch(at_hz, depth, width)))
    best = max(designs, key=lambda design: _stiffness(design.gains))
    return best if best.gains.kp_a_s_rad >= WORTH_A_NOTCH * plain.gains.kp_a_s_rad else None


def _stiffness(gains: PiGains) -> float:
    return gains.kp_a_s_rad * gains.ki_a_rad


def _ceiling(loop: LoopModel, notch: Notch | None) -> tuple[float, str]:
    """The largest kp that the capture can vouch for, and what sets it."""
    # The whole inertia's crossover stays inside what was measured.
    reach_kp = math.tau * loop.top_hz * loop.best.inertia_a_s2_rad
    corner_rad_s = np.array([math.tau * min(loop.top_hz, 3.0) / 3])
    critical_kp = min(float(_OpenLoop(loop, plant, notch).critical_kp(corner_rad_s)[0]) for plant in loop.plausible)
    unseen_kp = critical_kp / 10 ** (UNSEEN_GAIN_MARGIN_DB / 20)
    if loop.is_recorded:
        return min(reach_kp, unseen_kp), "what is not known of the resonances, even with the record of steps"
    beyond = f"the {loop.top_hz:.2g} Hz that the capture reached; a chirp that ends higher may allow more"
    if reach_kp < unseen_kp:
        return reach_kp, beyond
    return unseen_kp, f"a resonance that could lie above {beyond}"


def _check_range(name: str, value: float, allowed: tuple[float, float], unit: str) -> None:
    if not allowed[0] <= value <= allowed[1]:
        raise InputError(f"The {name} must be from {allowed[0]:g} to {allowed[1]:g} {unit}, not {value:g}.")
