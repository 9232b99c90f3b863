"""How well a run kept to its target's position, and how it came to rest."""

from dataclasses import dataclass

import numpy as np

from icl_core.control.metrics import holds, settling_time_s
from icl_core.identification.position import aligned_rad
from icl_core.signals import Array, Capture, FeedforwardTable, Profile
from icl_core.signals.arrays import integrate, rms

WINDOW_SHARE = 0.005  # of the move's travel, unless the user sets a window


@dataclass(frozen=True)
class Positioning:
    """The last three are of the worst stop, and None if the move has none."""

    following_rad: float  # RMS
    peak_following_rad: float
    final_error_rad: float | None
    overshoot_rad: float | None
    settling_time_s: float | None  # also None if the axis does not stay in the window


def default_window_rad(move: Profile) -> float:
    return WINDOW_SHARE * float(np.ptp(move.position_rad))


def following_error_rad(table: Profile, run: Capture) -> Array:
    """Target less position, at the run's times.

    It counts from the run's start: a drive reaches a stated start only roughly, which is no fault of the method.
    A table makes the filtered speed meet its target, so the position is taken as late as that speed.
    """
    target_rad = _position_at(table, run.time_s)
    if run.position_rad is None:
        return np.asarray(target_rad - target_rad[0] - integrate(run.time_s, run.velocity_rad_s))
    late_rad = aligned_rad(run.time_s, run.velocity_rad_s, run.position_rad)
    error_rad = target_rad - (run.position_rad if late_rad is None else late_rad)
    return np.asarray(error_rad - error_rad[0])


def positioning(table: FeedforwardTable, run: Capture, window_rad: float) -> Positioning:
    time_s, error_rad = run.time_s, following_error_rad(table, run)
    following = rms(error_rad), float(np.abs(error_rad).max())
    speed_rad_s = np.interp(time_s, table.time_s, table.wanted.velocity_rad_s)
    if not (stops := _stops(time_s, speed_rad_s)):
        return Positioning(*following, None, None, None)
    position_rad, target_rad = _position_at(table, time_s) - error_rad, _position_at(table.wanted, time_s)
    overshoots = [0.0]
    for start, end in stops:
        direction = np.sign(speed_rad_s[start - 1])
        turned = np.flatnonzero(np.sign(speed_rad_s[:start]) != direction).max(initial=0)
        overshoots.append(float((direction * (position_rad[turned : end + 1] - target_rad[end])).max()))
    short_rad = np.abs(target_rad - position_rad)
    final_rad = max(float(short_rad[end]) for _, end in stops)
    return Positioning(*following, final_rad, max(overshoots), settling_time_s(time_s, stops, short_rad > window_rad))


def moved_after_stop_rad(time_s: Array, target_rad_s: Array, position_rad: Array, cycle_s: float) -> float | None:
    """From end to end, in the worst stop. A pause of under one cycle of the load, as in a shaped move, is none."""
    stops = [
        (a, b) for a, b in _stops(time_s, target_rad_s) if time_s[b] - time_s[a] >= cycle_s or b == len(time_s) - 1
    ]
    return max((float(np.ptp(position_rad[start : end + 1])) for start, end in stops), default=None)


def _stops(time_s: Array, target_rad_s: Array) -> list[tuple[int, int]]:
    still = 1e-9 * np.abs(target_rad_s).max()
    return [(start, end) for start, end in holds(time_s, target_rad_s) if abs(target_rad_s[start]) <= still]


def _position_at(move: Profile, time_s: Array) -> Array:
    """Between rows the speed draws the curve."""
    row = (np.searchsorted(move.time_s, time_s) - 1).clip(0, len(move) - 1)
    mean_rad_s = (move.velocity_rad_s[row] + np.interp(time_s, move.time_s, move.velocity_rad_s)) / 2
    return np.asarray(move.position_rad[row] + mean_rad_s * (time_s - move.time_s[row]))
