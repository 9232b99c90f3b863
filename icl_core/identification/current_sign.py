"""Whether a logged current has lost the sign of the torque, which no fit can put back."""

from collections.abc import Iterator

import numpy as np

from icl_core.signals import Array, Capture

FEWEST_ROWS = 100
MOST_ROWS = 2048  # judged, after averaging
MOST_AVERAGED = 64  # rows in one, so of a longer capture only the liveliest stretch is judged
WIDTHS = (3, 9, 27)  # rows of smoothing to try, as the band is not known here
LAGS = (0, 1, 3)  # of the speed behind the current, in widths
TOUCHING_SHARE = 0.1  # of the peak: a current that stays further from zero carries a load
MOST_UNEXPLAINED = 0.3  # by the motion, with the sign put back
CLEARLY_BETTER = 0.6  # that error over the error of the current as it was logged
ROUNDS = 6

FOLDED = "The current seems to have lost its sign: it folds back at zero where the torque reverses."
BY_POWER = (
    "The current's sign does not follow the direction of torque: it shows driving or braking, whichever way the motor "
    "turns."
)
# As it was logged. A motor that runs one way folds its current only while it brakes, but needs both ways for the other.
LEAST_UNEXPLAINED = {FOLDED: 0.01, BY_POWER: 0.5}


def lost_sign(capture: Capture) -> str | None:
    """The fault, if a rigid load explains the current far better with its sign put back. Otherwise None."""
    if len(capture) < FEWEST_ROWS:
        return None
    speed, current = _excerpt(capture)
    if not (np.ptp(speed) and np.ptp(current)):
        return None
    speed, current = speed / np.abs(speed).max(), current / np.abs(current).max()
    is_one_signed = capture.iq_a.min() >= 0 or capture.iq_a.max() <= 0
    can_fold = is_one_signed and np.abs(current).min() < TOUCHING_SHARE
    fits = list(_fits(speed, current))
    for fault in [FOLDED] * bool(can_fold) + [BY_POWER]:
        for width in WIDTHS:
            near = [fit for fit in fits if fit.width == width]
            if near and _is_shown(near, fault):
                return f"{fault} Log the signed q-axis current."
    return None


def _is_shown(fits: list[_Fit], fault: str) -> bool:
    logged_error, logged_variance = min(fit.error(1.0) for fit in fits)
    error, variance = min(fit.error(fit.unfolding() if fault == FOLDED else fit.direction) for fit in fits)
    is_unexplained = logged_error > LEAST_UNEXPLAINED[fault] * logged_variance
    return is_unexplained and error < min(CLEARLY_BETTER * logged_error, MOST_UNEXPLAINED * variance)


class _Fit:
    """Current = inertia, viscous and Coulomb friction, a spring and an offset, with both sides smoothed alike."""

    def __init__(self, speed: Array, current: Array, width: int) -> None:
        self.width, self._current = width, current
        smooth = self._smoothed(speed)
        self.direction = np.sign(smooth)
        terms = np.column_stack([np.gradient(smooth), smooth, self.direction, np.cumsum(smooth), np.ones_like(smooth)])
        self._terms = terms / (np.abs(terms).max(axis=0) + 1e-300)
        self._inverse = np.linalg.pinv(self._terms.T @ self._terms, rcond=1e-10) @ self._terms.T

    def _smoothed(self, values: Array) -> Array:
        return np.convolve(np.pad(values, self.width // 2, mode="edge"), np.full(self.width, 1 / self.width), "valid")

    def _explained(self, current: Array) -> Array:
        return np.asarray(self._terms @ (self._inverse @ current))

    def error(self, sign: Array | float) -> tuple[float, float]:
        """The mean square error of the current times this sign, and that current's variance."""
        current = self._smoothed(self._current * sign)
        return float(np.mean(np.square(current - self._explained(current)))), float(current.var())

    def unfolding(self) -> Array:
        """The best signs for a magnitude, starting from those of the acceleration and from those of the speed."""
        found = []
        for sign in (np.sign(self._terms[:, 0]), self.direction):
            for _ in range(ROUNDS):
                sign = np.sign(self._explained(np.abs(self._current) * sign))
            found.append(sign)
        return min(found, key=self.error)


def _fits(speed: Array, current: Array) -> Iterator[_Fit]:
    for width in WIDTHS:
        for lag in (lag * width for lag in LAGS if 10 * max(lag, 1) * width < len(speed)):
            yield _Fit(speed[lag:], current[: len(current) - lag], width)


def _excerpt(capture: Capture) -> tuple[Array, Array]:
    """Speed and current on an even grid of at most MOST_ROWS."""
    length = min(len(capture), MOST_ROWS * MOST_AVERAGED)
    starts = range(0, len(capture) - length + 1, length)
    start = max(starts, key=lambda start: float(capture.velocity_rad_s[start : start + length : 16].std()))
    time_s, block = capture.time_s[start : start + length], -(-length // MOST_ROWS)
    even_s = np.linspace(time_s[0], time_s[-1], length // block * block)
    speed, current = (
        np.interp(even_s, time_s, values[start : start + length]).reshape(-1, block).mean(axis=1)
        for values in (capture.velocity_rad_s, capture.iq_a)
    )
    return speed, current
