"""One frame for captures, moves and runs: what each notes of its origin, and how two origins are brought together."""

import math
from collections.abc import Sequence
from dataclasses import replace

from icl_core.drive.safety.plan import travel_margin_rad
from icl_core.drive.tmc9660.units import Notes, limits_from_notes
from icl_core.signals import Capture

STAMP, ANGLE = "origin_stamp_s", "origin_angle_rad"
_FRAME = (STAMP, "travel_low_rad", "travel_high_rad", "load_can_fall", "holding_a")


def origin_notes(stamp_s: float | None, angle_rad: float | None = None) -> Notes:
    return {name: value for name, value in {STAMP: stamp_s, ANGLE: angle_rad}.items() if value is not None}


def frame_of(captures: Sequence[Capture]) -> dict[str, float]:
    """Without a stamp unless all share it: the encoder's count cannot prove that no reset came between two."""
    notes = captures[0].notes
    frame = {
        key: float(note) for key in _FRAME if isinstance(note := notes.get(key), int | float) and math.isfinite(note)
    }
    if any(capture.notes.get(STAMP) != frame.get(STAMP) for capture in captures):
        frame.pop(STAMP, None)
    return frame


def in_one_frame(captures: Sequence[Capture]) -> tuple[Capture, ...]:
    """With all positions counted from the first capture's origin, as far as the encoder's own count shows that."""
    return tuple(_from_origin_of(captures[0], capture) for capture in captures)


def _from_origin_of(first: Capture, capture: Capture) -> Capture:
    ours, theirs = capture.notes.get(ANGLE), first.notes.get(ANGLE)
    if capture.position_rad is None or not (isinstance(ours, float) and isinstance(theirs, float)) or ours == theirs:
        return capture
    if capture.notes.get(STAMP) == first.notes.get(STAMP):
        return capture
    shift_rad, limits = math.remainder(ours - theirs, math.tau), limits_from_notes(capture.notes)
    if limits and limits.travel_rad and abs(shift_rad) > travel_margin_rad(limits):
        return capture  # the user has confirmed the same origin, so it is the count that was lost
    return replace(capture, position_rad=capture.position_rad + shift_rad, notes={**capture.notes, ANGLE: theirs})
