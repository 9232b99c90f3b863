"""Notices an oscillating loop while it runs, by comparing it with a run of the same move that was stable."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from icl_core.control.metrics import tracking_error
from icl_core.errors import DriveError
from icl_core.signals import Array, Capture, Samples

WINDOW_S = 0.2
FEWEST_SAMPLES = 6
ROUGH_SHARE = 0.2  # of the stable run's largest swing in current, from one sample to the next
ROUGHER = 3.0  # times the stable run
LARGER_ERROR = 1.5  # times the stable run's worst window


class Oscillation(DriveError):
    """The guard stopped a run."""


class OscillationGuard:
    """Watches one run. Fast ringing shows as a rough current, and slow ringing as an error that grows."""

    def __init__(self, stable: Capture) -> None:
        self._window = min(max(round(WINDOW_S / stable.period_s), FEWEST_SAMPLES), len(stable))
        error, roughness = self._worst(tracking_error(stable), stable.iq_a)
        self._error_limit = LARGER_ERROR * error
        self._roughness_limit = max(ROUGHER * roughness, ROUGH_SHARE * float(np.ptp(stable.iq_a)) / 2)
        self._error, self._iq_a = np.empty(0), np.empty(0)

    def watch(self, samples: Samples) -> None:
        """Raise `Oscillation` as soon as the newest samples show one."""
        kept = slice(1 - self._window, None)
        self._error = np.append(self._error[kept], samples.target_velocity_rad_s - samples.velocity_rad_s)
        self._iq_a = np.append(self._iq_a[kept], samples.iq_a)
        if len(self._error) >= self._window:
            error, roughness = self._worst(self._error, self._iq_a)
            if error > self._error_limit or roughness > self._roughness_limit:
                raise Oscillation("The loop began to oscillate.")

    def _worst(self, error: Array, iq_a: Array) -> tuple[float, float]:
        # A median, because the current steps once at every corner of the move.
        roughness = np.median(sliding_window_view(np.abs(np.diff(iq_a)), self._window - 1), axis=1)
        return float(np.sqrt(sliding_window_view(error**2, self._window).mean(axis=1).max())), float(roughness.max())
