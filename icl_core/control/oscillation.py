"""Notices an oscillating loop while it runs, by comparing it with a run of the same move that was stable."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from icl_core.control.metrics import target_of, tracking_error
from icl_core.errors import DriveError
from icl_core.signals import Array, Capture, Samples

WINDOW_S = 0.2
FEWEST_SAMPLES = 6
ROUGH_SHARE = 0.2  # of the stable run's largest swing in current, from one sample to the next
ROUGHER = 3.0  # times the stable run
LARGER_ERROR = 1.5  # times the stable run's worst window
SWING_WINDOWS = 3  # a swing has to last through most of this many windows
SWING_SHARE = 0.02  # of the peak speed


class Oscillation(DriveError):
    """The guard stopped a run."""


class OscillationGuard:
    """Watches one run. Fast ringing shows as a rough current, and slow ringing as an error that grows.

    Between the two, friction or the current limit can hold a swing steady, below the error of sluggish gains.
    """

    def __init__(self, stable: Capture) -> None:
        self._window = min(max(round(WINDOW_S / stable.period_s), FEWEST_SAMPLES), len(stable))
        error, roughness = self._worst(tracking_error(stable), stable.iq_a)
        self._error_limit = LARGER_ERROR * error
        self._roughness_limit = max(ROUGHER * roughness, ROUGH_SHARE * float(np.ptp(stable.iq_a)) / 2)
        least_swing = SWING_SHARE * float(np.abs(target_of(stable)).max())
        self._swing_limit = max(ROUGHER * self._swing(tracking_error(stable)), least_swing)
        self._error, self._iq_a = np.empty(0), np.empty(0)

    def watch(self, samples: Samples) -> None:
        """Raise `Oscillation` as soon as the newest samples show one."""
        kept = slice(1 - (SWING_WINDOWS + 1) * self._window, None)
        self._error = np.append(self._error[kept], samples.target_velocity_rad_s - samples.velocity_rad_s)
        self._iq_a = np.append(self._iq_a[kept], samples.iq_a)
        if len(self._error) >= self._window:
            error, roughness = self._worst(self._error, self._iq_a)
            if (
                error > self._error_limit
                or roughness > self._roughness_limit
                or self._swing(self._error) > self._swing_limit
            ):
                raise Oscillation("The loop began to oscillate.")

    def _swing(self, error: Array) -> float:
        """The typical size of the error about its own running mean, in the worst stretch."""
        if len(error) < (SWING_WINDOWS + 1) * self._window:
            return 0.0
        means = sliding_window_view(error, self._window).mean(axis=1)
        swings = np.abs(error[self._window // 2 :][: len(means)] - means)
        stretches = sliding_window_view(swings, SWING_WINDOWS * self._window)[:: max(self._window // 8, 1)]
        return float(np.median(stretches, axis=1).max())

    def _worst(self, error: Array, iq_a: Array) -> tuple[float, float]:
        # A median, because the current steps once at every corner of the move.
        roughness = np.median(sliding_window_view(np.abs(np.diff(iq_a)), self._window - 1), axis=1)
        return float(np.sqrt(sliding_window_view(error**2, self._window).mean(axis=1).max())), float(roughness.max())
