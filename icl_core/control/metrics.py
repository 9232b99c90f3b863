"""How well runs tracked their target."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from icl_core.errors import CaptureError
from icl_core.signals import Array, Capture
from icl_core.signals.arrays import rms

SETTLING_BAND = 0.02  # of the move's peak speed
SHORTEST_HOLD_S = 0.1


@dataclass(frozen=True)
class Metrics:
    rmse_rad_s: float
    peak_error_rad_s: float
    settling_time_s: float | None  # None if the move never holds a speed
    rms_current_a: float


@dataclass(frozen=True)
class Spread:
    mean: float
    std: float | None  # between repeats; None for a single run

    @classmethod
    def of(cls, values: Sequence[float]) -> Spread:
        return cls(statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None)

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


def target_of(run: Capture) -> Array:
    if run.target_velocity_rad_s is None:
        raise CaptureError("The run has no target velocity, so it has no tracking error.")
    return run.target_velocity_rad_s


def tracking_error(run: Capture) -> Array:
    return target_of(run) - run.velocity_rad_s


def measure(run: Capture) -> Metrics:
    error = tracking_error(run)
    return Metrics(rms(error), float(np.abs(error).max()), _settling_time_s(run), rms(run.iq_a))


def score(runs: Sequence[Capture]) -> Score:
    each = [measure(run) for run in runs]
    settling_s = [metrics.settling_time_s for metrics in each if metrics.settling_time_s is not None]
    return Score(
        Spread.of([metrics.rmse_rad_s for metrics in each]),
        Spread.of([metrics.peak_error_rad_s for metrics in each]),
        Spread.of(settling_s) if settling_s else None,
        Spread.of([metrics.rms_current_a for metrics in each]),
        len(each),
    )


def _settling_time_s(run: Capture) -> float | None:
    """The longest that the error takes to stay inside the band, once the target has reached a speed and holds it.

    A hold in which it never does counts with its whole length.
    """
    target = target_of(run)
    peak = np.abs(target).max()
    holding = np.abs(np.diff(target)) <= 1e-9 * peak
    starts, ends = np.flatnonzero(np.diff(holding, prepend=False, append=False)).reshape(-1, 2).T
    counted = (starts > 0) & (run.time_s[ends] - run.time_s[starts] >= SHORTEST_HOLD_S)
    if not counted.any():
        return None
    starts, ends = starts[counted], ends[counted]
    outside = np.abs(tracking_error(run)) > SETTLING_BAND * peak
    last_outside = np.maximum.accumulate(np.where(outside, np.arange(len(run)), -1))
    settled = np.clip(last_outside[ends] + 1, starts, ends)
    return float((run.time_s[settled] - run.time_s[starts]).max())
