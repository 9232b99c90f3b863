"""Where a unit differs from a golden one, by more than both a tolerance and what the two captures leave open."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Protocol

import numpy as np
from scipy import fft

from icl_core.identification.datasheet.estimates import DEVIATIONS, Estimate, RippleEstimate, excited_hz, gap_share
from icl_core.identification.machine import Machine
from icl_core.identification.prompt import STEPS_PER_ROW
from icl_core.signals.mechanical import Mechanics

NOISES = 3.0  # deviations; two would mark a healthy unit now and then, as each has several parameters
# Two sweeps share their systematic errors within this ratio of peak speed and of rate, and above this correlation.
LIKE_SIZE, LIKE_SHAPE = 1.25, 0.9
SAME_ORDER = 0.01
# A smaller term may be missed in one capture and found in the next.
NEW_RIPPLE = 0.2  # of the effort's spread
NEW_GAP = 0.02  # as a `gap_share`

# Only causes are compared. The antiresonance follows from the load and the stiffness, and would name either twice.
_REPEATABLE = ("inertia", "coulomb", "viscous", "offset", "stiffness", "spring")
_CAUSES = (*_REPEATABLE, "delay", "backlash")
_ESSENTIAL = ("inertia", "coulomb", "stiffness")
_NOUNS = {
    "coulomb": "Coulomb friction",
    "viscous": "viscous friction",
    "offset": "constant load",
    "stiffness": "stiffness between motor and load",
    "spring": "spring rate",
}


class Described(Protocol):
    @property
    def machine(self) -> Machine: ...
    @property
    def estimates(self) -> Mapping[str, Estimate]: ...
    @property
    def ripples(self) -> Sequence[RippleEstimate]: ...
    @property
    def units(self) -> Mechanics: ...


@dataclass(frozen=True)
class Change:
    parameter: str  # a key of `QUANTITIES`, or "ripple"
    share: float | None  # of the golden value; None where one of the two has none
    text: str


@dataclass(frozen=True)
class Verdict:
    changes: tuple[Change, ...]
    unsettled: tuple[str, ...]  # what the golden capture settles and this one does not, so that a change could hide

    uncompared: tuple[str, ...]  # what the golden capture itself does not settle
    same_sweep: bool

    @property
    def status(self) -> Literal["same", "differs", "unsure"]:
        return "differs" if self.changes else "unsure" if self.unsettled else "same"

    @property
    def sentence(self) -> str:
        if self.changes:
            caution = " Its motion is not the golden log's, which can shift a parameter too." * (not self.same_sweep)
            return f"Differs: {', '.join(change.text for change in self.changes)}.{caution}"
        if self.unsettled:
            return f"Unsure: the capture does not settle the {' or the '.join(self.unsettled)}."
        if self.uncompared:
            return f"No difference seen, but the golden log does not settle the {' or the '.join(self.uncompared)}."
        return "No difference."


def verdict(unit: Described, golden: Described, tolerance: float) -> Verdict:
    news = {**unit.estimates, **_steadied_stiffness(unit, golden)}
    alike, changes = _like_sweeps(unit.machine, golden.machine), []
    for key in _CAUSES:
        if (new := news.get(key)) and (old := golden.estimates.get(key)):
            if key == "inertia" and not (new.settled and old.settled):
                continue  # a motion that hardly accelerates can put it anywhere, whatever its interval says
            # An offset holds the asymmetry of friction, and so changes with it.
            size = max(abs(old.value), golden.estimates["coulomb"].value * (key == "offset"))
            if _differs(new, old, tolerance * size, alike and key in _REPEATABLE):
                noun = _noun(key, unit.units)
                if key == "stiffness":  # the evidence, as the two fitted stiffnesses are rougher than their ratio
                    now, then = (each.estimates["antiresonance"].value_text(each.units) for each in (unit, golden))
                    noun += f" (antiresonance {now}, not {then})"
                changes.append(_change(key, noun, new, old, unit.units))
    changes += [*_new_or_gone(unit, golden), *_ripple_changes(unit, golden, tolerance, alike)]
    essential = {key: _noun(key, unit.units) for key in _ESSENTIAL if key in golden.estimates}
    uncompared = [key for key in essential if not golden.estimates[key].settled]
    unsettled = [key for key in essential if key not in uncompared and not (key in news and news[key].settled)]
    return Verdict(
        tuple(changes), tuple(essential[key] for key in unsettled), tuple(essential[key] for key in uncompared), alike
    )


def _steadied_stiffness(unit: Described, golden: Described) -> dict[str, Estimate]:
    """The unit's stiffness, given that inertia was added or taken away on the two sides of the spring, not moved over.

    The antiresonance and the whole inertia are known several times better than the load's share of it.
    """
    new, old = unit.machine.coupling, golden.machine.coupling
    if new is None or old is None:
        return {}
    fitted, inertia = unit.estimates["stiffness"], golden.machine.inertia_a_s2_rad
    same_load = golden.estimates["stiffness"].value * (new.antiresonance_hz / old.antiresonance_hz) ** 2
    gained = (unit.machine.inertia_a_s2_rad / inertia - 1) / old.load_share
    low, high = sorted((same_load, same_load * (1 + gained)))
    shift = min(max(fitted.value, low), high) - fitted.value
    return {"stiffness": replace(fitted, value=fitted.value + shift, low=fitted.low + shift, high=fitted.high + shift)}


def _noun(key: str, units: Mechanics) -> str:
    return "mass" if key == "inertia" and units.lead_m else _NOUNS.get(key, key)


def _like_sweeps(first: Machine, second: Machine) -> bool:
    """Whether the two made one motion, at any offset in time, and were sampled alike."""
    one, other = first.prompt, second.prompt
    ratios = one.speed_rad_s / other.speed_rad_s, one.sample_rate * one.band_hz / (other.sample_rate * other.band_hz)
    stride = STEPS_PER_ROW * other.band_hz / one.band_hz
    if not all(1 / LIKE_SIZE < ratio < LIKE_SIZE for ratio in ratios) or not 1 < stride < STEPS_PER_ROW**2:
        return False
    steps = np.arange(len(other.velocity))
    rows = one.velocity[::STEPS_PER_ROW], np.interp(np.arange(0, len(steps), stride), steps, other.velocity)
    size = sum(map(len, rows))
    waves = [fft.rfft(each - each.mean(), size) / (each.std() * math.sqrt(len(each))) for each in rows]
    return bool(fft.irfft(waves[0] * waves[1].conj(), size).max() > LIKE_SHAPE)


def _differs(new: Estimate, old: Estimate, allowed: float, repeatable: bool) -> bool:
    lower, higher = sorted((new, old), key=lambda each: each.value)
    if repeatable and new.settled and old.settled:
        doubt = NOISES * math.hypot(new.noise, old.noise)
    else:
        doubt = NOISES / DEVIATIONS * math.hypot(lower.high - lower.value, higher.value - higher.low)
    return higher.value - lower.value > max(allowed, doubt)


def _change(key: str, noun: str, new: Estimate, old: Estimate, units: Mechanics) -> Change:
    if not old.is_clear_of_zero or new.value * old.value <= 0:
        return Change(key, None, f"{noun} {new.value_text(units)} in place of {old.value_text(units)}")
    share = new.value / old.value - 1
    return Change(key, share, f"{100 * abs(share):.0f} % {'more' if share > 0 else 'less'} {noun}")


def _new_or_gone(unit: Described, golden: Described) -> Iterator[Change]:
    """A term that one of the two lacks counts only if its capture would have shown it."""
    for having, lacking, words in ((unit, golden, "new"), (golden, unit, "no longer the")):
        if found := having.estimates.get("antiresonance"):
            if "antiresonance" not in lacking.estimates:
                if found.high < excited_hz(lacking.machine):
                    yield Change("antiresonance", None, f"{words} antiresonance at {found.value_text(unit.units)}")
            elif "backlash" not in lacking.estimates and gap_share(having.machine) > NEW_GAP:
                yield Change(
                    "backlash", None, f"{words} backlash of {having.estimates['backlash'].value_text(unit.units)}"
                )


def _ripple_changes(unit: Described, golden: Described, tolerance: float, alike: bool) -> Iterator[Change]:
    """Against the spread of the effort, as a weak ripple can double without harm."""
    effort_a = golden.machine.prompt.effort_a
    news, olds = (
        {each.ripple.order: each.amplitude for each in sheet.ripples if not each.ripple.in_inertia}
        for sheet in (unit, golden)
    )
    periodic = {each.ripple.order for sheet in (unit, golden) for each in sheet.ripples if each.ripple.periodic}
    for order, new in news.items():
        noun = f"ripple {unit.units.pitch(order)}"
        if old := next((old for other, old in olds.items() if abs(other / order - 1) < SAME_ORDER), None):
            if _differs(new, old, tolerance * max(old.value, effort_a), repeatable=False):
                yield _change("ripple", noun, new, old, unit.units)
        elif alike and order in periodic and new.low > max(NEW_RIPPLE, tolerance) * effort_a:
            yield _change("ripple", noun, new, replace(new, value=0.0, low=0.0), unit.units)
