"""Moves of the product's own choosing stay inside both the user's limits and what a capture has already done."""

from collections.abc import Sequence
from dataclasses import replace

from icl_core.signals import Capture, Limits, Profile
from icl_core.signals.moves import SPEED_SHARE, default_move
from icl_core.signals.prompt import prepare
from icl_core.workflow.trust import Coverage


def covered(captures: Sequence[Capture], limits: Limits) -> tuple[Limits, float]:
    """Limits and an acceleration for `moves.preset`."""
    reached = Coverage.of(prepare(captures))
    max_speed_rad_s = min(limits.max_speed_rad_s, reached.speed_rad_s / SPEED_SHARE)
    return replace(limits, max_speed_rad_s=max_speed_rad_s), reached.acceleration_rad_s2


def covered_move(captures: Sequence[Capture], limits: Limits) -> Profile:
    """The move for a comparison in which the user names none."""
    return default_move(*covered(captures, limits)).profile()
