"""The machine's parameters, each with a 95 % interval around the model's own value.

An interval adds three things in squares: two deviations of the fit, how far the network moved the value, and an
allowance for errors that leave no residual. The allowances were set on development rigs of the benchmark family.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from icl_core.identification.datasheet.uncertainty import Uncertainty
from icl_core.identification.machine import NOTABLE_SPRING, Machine, Ripple
from icl_core.signals import Array
from icl_core.signals.mechanical import Mechanics, significant

DEVIATIONS = 2.0
SETTLED_RATIO = 3.0  # of an interval's ends
NEGLIGIBLE = 0.05  # of the effort's spread: a term that is known this closely is settled, even if it may be zero
ONE_WAY = 0.02  # of the time in motion
NO_INERTIA = 1e-6  # in the prompt's units
MOVING = 0.02  # of the peak speed

INERTIA_BIAS = 0.0075  # a current that is sampled once a setpoint
STEEP_START = (
    0.05  # of the viscous effort at the peak speed, which may rise so early that it passes for Coulomb friction
)
GAP_SOFTENING = 2.0  # a gap is found too narrow, and the spring then too soft; for each `gap_share`
EXTRAPOLATION = 0.05  # for each band by which the antiresonance lies beyond the excited one
SHARE_BIAS = 0.04  # of the resonance, whose peak mostly lies above the sweep
DELAY_BIAS_S = 5e-4
DAMPING_BIAS = 0.2  # presliding damps too
GAP_BIAS = (0.3, 1.0)
RIPPLE_BIAS = 0.1


class Quantity(NamedTuple):
    label: str
    unit: str  # with "A" for the capture's effort


QUANTITIES = {
    "inertia": Quantity("Inertia", "A/rad/s²"),
    "coulomb": Quantity("Coulomb friction", "A"),
    "viscous": Quantity("Viscous friction", "A/rad/s"),
    "offset": Quantity("Offset", "A"),
    "delay": Quantity("Delay", "s"),
    "spring": Quantity("Spring", "A/rad"),
    "antiresonance": Quantity("Antiresonance", "Hz"),
    "resonance": Quantity("Resonance", "Hz"),
    "stiffness": Quantity("Stiffness", "A/rad"),
    "damping": Quantity("Damping ratio", ""),
    "backlash": Quantity("Backlash", "rad"),  # the whole gap
}


@dataclass(frozen=True)
class Estimate:
    """In SI units at the shaft, and the capture's unit of effort."""

    quantity: Quantity
    value: float
    low: float
    high: float
    noise: float  # one standard deviation between runs of the same sweep
    negligible: float = 0.0

    @property
    def half_width(self) -> float:
        return (self.high - self.low) / 2

    @property
    def is_clear_of_zero(self) -> bool:
        near, far = sorted((abs(self.low), abs(self.high)))
        return self.low * self.high > 0 and far < SETTLED_RATIO * near

    @property
    def settled(self) -> bool:
        return self.is_clear_of_zero or self.half_width < self.negligible

    def shown(self, units: Mechanics) -> tuple[float, float, float, str]:
        """The value and the interval's ends in mechanical units, and that unit."""
        match self.quantity.unit.partition("/"):
            case "A", _, per:
                size, unit = units.effort_per(per)
            case "s", *_:
                size, unit = 1e3, "ms"
            case "rad", *_:
                size, unit = (1e3 * units.distance[0], "mm") if units.lead_m else (360 / math.tau, "°")
            case unit, *_:
                size = 1.0
        return self.value * size, self.low * size, self.high * size, unit

    def value_text(self, units: Mechanics) -> str:
        value, low, high, unit = self.shown(units)
        text = "0" if abs(value) < 1e-3 * (high - low) else significant(value)
        return text + (unit if unit in ("", "°") else f" {unit}")

    def interval_text(self, units: Mechanics) -> str:
        """Its ends are rounded outwards."""
        _, low, high, _ = self.shown(units)
        power = math.floor(math.log10((high - low) / 4))
        step, form = 10.0**power, f".{max(-power, 0)}f" if power > -7 else ".4g"
        ends = f"{math.floor(low / step) * step:{form}} to {math.ceil(high / step) * step:{form}}"
        return ends if self.settled else f"not settled: {ends}"

    def margin_text(self, units: Mechanics) -> str:
        """The interval in few letters."""
        if not self.settled:
            return "not settled"
        value, low, high, unit = self.shown(units)
        if not self.is_clear_of_zero:
            return f"±{significant((high - low) / 2, 1)} {unit}"
        down, up = (math.ceil(100 * abs(end / value - 1)) for end in (low, high))
        return f"±{max(down, up)} %" if abs(down - up) <= 1 else f"−{down}/+{up} %"


class RippleEstimate(NamedTuple):
    ripple: Ripple
    amplitude: Estimate


def figures(machine: Machine) -> dict[str, float]:
    """For each of `QUANTITIES` that the machine has, with a sprung load's even if it is no resonance."""
    found = {
        "inertia": machine.inertia_a_s2_rad,
        "coulomb": machine.coulomb_a,
        "viscous": machine.viscous_a_s_rad,
        "offset": machine.offset_a,
        "delay": machine.delay_s,
        "spring": machine.spring_a_rad,
    }
    if load := machine.sprung_load:
        found |= {
            "antiresonance": load.antiresonance_hz,
            "resonance": load.resonance_hz,
            "stiffness": machine.inertia_a_s2_rad * load.load_share * (math.tau * load.antiresonance_hz) ** 2,
            "damping": load.damping,
            "backlash": 2 * load.backlash_rad,
        }
    return found


def excited_hz(machine: Machine) -> float:
    return machine.prompt.excited * machine.prompt.band_hz


def gap_share(machine: Machine) -> float:
    """Half the backlash, over the spring's twist if the peak speed were swung at the top of the band."""
    if (load := machine.coupling) is None:
        return 0.0
    acceleration_rad_s2 = math.tau * excited_hz(machine) * machine.prompt.speed_rad_s
    return load.backlash_rad * (math.tau * load.antiresonance_hz) ** 2 / acceleration_rad_s2


def runs_one_way(machine: Machine) -> bool:
    speed = machine.prompt.step_velocity[machine.prompt.valid_steps]
    forwards, backwards = np.count_nonzero(speed > MOVING), np.count_nonzero(speed < -MOVING)
    return bool(min(forwards, backwards) < ONE_WAY * (forwards + backwards))


def estimate(machine: Machine, uncertainty: Uncertainty) -> dict[str, Estimate]:
    """By the keys of `QUANTITIES`, without those that the capture shows no sign of."""
    values = figures(machine)
    if abs(machine.parameters.spring) <= NOTABLE_SPRING:
        del values["spring"]
    if machine.coupling is None:
        values = {key: value for key, value in values.items() if key in ("inertia", *_EFFORTS, "delay", "spring")}
    elif not values["backlash"]:
        del values["backlash"]

    def chosen(other: Machine) -> Array:
        found = figures(other)
        return np.array([found.get(key, 0.0) for key in values])

    noises, deviations = uncertainty.deviations(uncertainty.slopes(chosen))
    allowances, negligible = _allowances(machine, values), _negligible(machine)
    estimates = {}
    for key, fitted, noise, deviation in zip(values, chosen(uncertainty.fitted), noises, deviations, strict=True):
        value = values[key]
        down, up = (math.hypot(DEVIATIONS * deviation, value - fitted, side) for side in allowances.get(key, (0, 0)))
        low = value - down if key in _SIGNED else max(value - down, 0.0)
        estimates[key] = Estimate(QUANTITIES[key], value, low, value + up, float(noise), negligible.get(key, 0.0))
    return estimates


def estimate_ripples(machine: Machine, uncertainty: Uncertainty) -> list[RippleEstimate]:
    """Those of the effort come first, and the largest first."""
    noises, deviations = uncertainty.deviations(uncertainty.amplitude_slopes())
    found, prompt = [], machine.prompt
    for ripple, fitted, noise, spread in zip(
        machine.ripples, uncertainty.fitted.ripples, noises, deviations, strict=True
    ):
        size, unit = ripple.amplitude, prompt.effort_a / (prompt.speed_rad_s * prompt.band_hz) ** ripple.in_inertia
        half = math.hypot(DEVIATIONS * spread * unit, size - fitted.amplitude, RIPPLE_BIAS * size)
        quantity = Quantity("Ripple of inertia", "A/rad/s²") if ripple.in_inertia else Quantity("Ripple", "A")
        amplitude = Estimate(quantity, size, max(size - half, 0.0), size + half, float(noise * unit))
        found.append(RippleEstimate(ripple, amplitude))
    return sorted(found, key=lambda each: (each.ripple.in_inertia, -each.ripple.amplitude))


_EFFORTS = ("coulomb", "viscous", "offset")
_SIGNED = (*_EFFORTS, "delay", "spring")


def _negligible(machine: Machine) -> dict[str, float]:
    prompt = machine.prompt
    effort_a = NEGLIGIBLE * prompt.effort_a
    sizes = {"coulomb": effort_a, "offset": effort_a, "viscous": effort_a / prompt.speed_rad_s}
    return sizes | {"delay": NEGLIGIBLE / (math.tau * excited_hz(machine)) + DELAY_BIAS_S}


def _allowances(machine: Machine, values: dict[str, float]) -> dict[str, tuple[float, float]]:
    """Downwards and upwards."""
    prompt = machine.prompt
    # Without inertia the fit holds it at zero, so its covariance says nothing.
    unit = prompt.effort_a / prompt.speed_rad_s / prompt.band_hz
    inertia = INERTIA_BIAS * values["inertia"] if values["inertia"] > NO_INERTIA * unit else unit
    sides = {
        "inertia": (inertia, inertia),
        "coulomb": (STEEP_START * abs(values["viscous"]) * prompt.speed_rad_s, 0.0),
        "delay": (DELAY_BIAS_S, DELAY_BIAS_S),
    }
    if runs_one_way(machine):  # only their sum shows
        either = max(abs(values["coulomb"]) + abs(values["offset"]), NEGLIGIBLE * prompt.effort_a)
        sides["coulomb"] = sides["offset"] = (either, either)
    if load := machine.coupling:
        down = EXTRAPOLATION * max(load.antiresonance_hz / excited_hz(machine) - 1, 0.0)
        up = math.hypot(down, GAP_SOFTENING * gap_share(machine))
        shares = {
            "antiresonance": (down, up),
            "resonance": (math.hypot(down, SHARE_BIAS), math.hypot(up, SHARE_BIAS)),
            "stiffness": (2 * down, 2 * up),
            "damping": (DAMPING_BIAS, DAMPING_BIAS),
            "backlash": GAP_BIAS,
        }
        sides |= {key: (a * values[key], b * values[key]) for key, (a, b) in shares.items() if key in values}
    return sides
