"""Moves of the product's own choosing stay inside both the user's limits and what a capture has already done."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from icl_core.identification.preparation import prepare
from icl_core.identification.trust import Coverage
from icl_core.signals import Capture, Limits, Profile
from icl_core.signals.moves import SPEED_SHARE, Points, default_move

ACCELERATION_SHARE = 0.4  # of the capture's, in the default move's steepest ramp; at more, the speed guard can clip it


def covered(captures: Sequence[Capture], limits: Limits) -> tuple[Limits, float]:
    """Limits and an acceleration for `moves.preset`."""
    return _within(Coverage.of(prepare(captures)), limits)


def _within(reached: Coverage, limits: Limits) -> tuple[Limits, float]:
    max_speed_rad_s = min(limits.max_speed_rad_s, reached.speed_rad_s / SPEED_SHARE)
    return replace(limits, max_speed_rad_s=max_speed_rad_s), reached.acceleration_rad_s2


def covered_move(captures: Sequence[Capture], limits: Limits) -> Profile:
    """The move for a comparison in which the user names none."""
    return covered_points(captures, limits).profile()


def covered_points(captures: Sequence[Capture], limits: Limits) -> Points:
    """That move's corners. It asks as much of a nimble machine as of a heavy one."""
    reached = Coverage.of(prepare(captures))
    move = cast(Points, default_move(*_within(reached, limits)))
    time_s, change_rad_s = np.array(move.time_s), np.abs(np.diff(move.velocity_rad_s))
    span_s, ramps = np.diff(time_s), change_rad_s > 0
    for_acceleration = (change_rad_s / span_s).max() / (ACCELERATION_SHARE * reached.acceleration_rad_s2)
    for_band = 1 / (reached.band_hz * span_s[ramps].min())  # no ramp is shorter than the capture's fastest cycle
    # Each ramp shrinks about its middle, so the distances stay as they were.
    cut_s = ramps * span_s * max(1 - max(for_acceleration, for_band), 0.0) / 2
    return replace(move, time_s=tuple((time_s + np.append(cut_s, 0) - np.append(0, cut_s)).tolist()))
