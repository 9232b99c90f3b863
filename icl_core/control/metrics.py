"""How well runs tracked their target."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from icl_core.errors import CaptureError
from icl_core.signals import Array, Capture
from icl_core.signals.arrays import integrate, rms
from icl_core.signals.display import Unit

SETTLING_BAND = 0.02  # of the move's peak speed
SHORTEST_HOLD_S = 0.1
SETTLED_SHARE = 0.2  # of a hold; an error that is inside the band for less only passes through it
STUCK_SHARE = 0.25  # of the target's travel


@dataclass(frozen=True)
class Metrics:
    rmse_rad_s: float
    peak_error_rad_s: float
    settling_time_s: float | None  # None if the move holds no speed, or the run does not settle
    rms_current_a: float
    settles: bool  # in every hold
    moved: bool


@dataclass(frozen=True)
class Spread:
    mean: float
    std: float | None  # between repeats; None for a single run

    @classmethod
    def of(cls, values: Sequence[float]) -> Spread:
        return cls(statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None)

    @classmethod
    def of_all(cls, values: Sequence[float | None]) -> Spread | None:
        """None unless every repeat has a value."""
        known = [value for value in values if value is not None]
        return cls.of(known) if len(known) == len(values) else None

    def text(self, unit: Unit) -> str:
        """The mean as a sentence gives it, and the spread to the same decimal place."""
        mean = unit.number(self.mean)
        decimals = len(mean.partition(".")[2])
        return mean if self.std is None or "e" in mean else f"{mean} ± {self.std / unit.si:.{decimals}f}"

    def __str__(self) -> str:
        """Three digits of the mean, and the spread to the same decimal place."""
        decimals = max(2 - math.floor(math.log10(abs(self.mean) or 1)), 0)
        return " ± ".join(f"{round(value, decimals):g}" for value in (self.mean, self.std) if value is not None)


@dataclass(frozen=True)
class Score:
    """The metrics of one method over its repeats."""

    rmse_rad_s: Spread
    peak_error_rad_s: Spread
    settling_time_s: Spread | None
    rms_current_a: Spread
    repeats: int
    settles: bool
    moved: bool


def target_of(run: Capture) -> Array:
    if run.target_velocity_rad_s is None:
        raise CaptureError("The run has no target velocity, so it has no tracking error.")
    return run.target_velocity_rad_s


def tracking_error(run: Capture) -> Array:
    return target_of(run) - run.velocity_rad_s


def measure(run: Capture) -> Metrics:
    error, target = tracking_error(run), target_of(run)
    held = holds(run.time_s, target)
    settling_s = settling_time_s(run.time_s, held, np.abs(error) > SETTLING_BAND * np.abs(target).max())
    travel_rad, asked_rad = (np.ptp(integrate(run.time_s, speed)) for speed in (run.velocity_rad_s, target))
    settles, moved = settling_s is not None or not held, bool(travel_rad >= STUCK_SHARE * asked_rad)
    return Metrics(rms(error), float(np.abs(error).max()), settling_s, rms(run.iq_a), settles, moved)


def badness(run: Capture) -> tuple[bool, float]:
    """For ranking runs of one move. A stuck motor can have the least error, so it comes last."""
    metrics = measure(run)
    return not metrics.moved, metrics.rmse_rad_s


def score(runs: Sequence[Capture]) -> Score:
    each = [measure(run) for run in runs]
    return Score(
        Spread.of([metrics.rmse_rad_s for metrics in each]),
        Spread.of([metrics.peak_error_rad_s for metrics in each]),
        Spread.of_all([metrics.settling_time_s for metrics in each]),
        Spread.of([metrics.rms_current_a for metrics in each]),
        len(each),
        all(metrics.settles for metrics in each),
        all(metrics.moved for metrics in each),
    )


def holds(time_s: Array, target_rad_s: Array) -> list[tuple[int, int]]:
    """The first and last row of each stretch in which the target has reached a speed and keeps it."""
    holding = np.abs(np.diff(target_rad_s)) <= 1e-9 * np.abs(target_rad_s).max()
    rows = np.flatnonzero(np.diff(holding, prepend=False, append=False)).reshape(-1, 2)
    counted = (rows[:, 0] > 0) & (np.diff(time_s[rows])[:, 0] >= SHORTEST_HOLD_S)
    return [(start, end) for start, end in rows[counted].tolist()]


def settling_time_s(time_s: Array, held: list[tuple[int, int]], outside: NDArray[np.bool_]) -> float | None:
    """The longest that any hold takes to stay inside. None if there is none, or one never does."""
    if not held:
        return None
    starts, ends = np.transpose(held)
    last_outside = np.maximum.accumulate(np.where(outside, np.arange(len(time_s)), -1))
    taken_s = time_s[np.clip(last_outside[ends] + 1, starts, ends)] - time_s[starts]
    return float(taken_s.max()) if (taken_s <= (1 - SETTLED_SHARE) * (time_s[ends] - time_s[starts])).all() else None
