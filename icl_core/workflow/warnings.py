"""Every reason to doubt a prediction, as sentences."""

from icl_core.identification.grade import grade
from icl_core.signals import FeedforwardTable, Profile
from icl_core.signals.display import Display
from icl_core.workflow.known import Identification
lazy from icl_core.identification.machine import Machine
lazy from icl_core.workflow.load import load_notices

LISTED_SPANS = 3
TRAVEL_MARGIN = 0.05


def doubts(
    identification: Identification, move: Profile, *, has_drive: bool = False, display: Display | None = None
) -> list[str]:
    """The captures' faults, and where the move leaves what they covered. A drive places a move by itself."""
    lines = []
    for number, capture in enumerate(identification.captures, start=1):
        which = f"Capture {number}: " if len(identification.captures) > 1 else ""
        if "sweep" not in capture.notes:  # a slow sweep for ripple is no chirp, and is not graded as one
            lines += [which + warning for warning in grade(capture).warnings]
    for uncovered in identification.uncovered(move):
        spans = ", ".join(f"{start_s:.3g} to {end_s:.3g} s" for start_s, end_s in uncovered.spans_s[:LISTED_SPANS])
        more = " and later" if len(uncovered.spans_s) > LISTED_SPANS else ""
        lines.append(f"{uncovered.message} This affects {spans}{more}.")
    if isinstance(move, FeedforwardTable) and move.method == "icl":
        lines += position_notices(identification.learned, move, has_drive)
        lines += load_notices(identification, move, display)
    return lines


def position_notices(machine: Machine, move: Profile, has_drive: bool = False) -> list[str]:
    """Where the model's terms of position cannot be used for this move."""
    if not machine.depends_on_position:
        return []
    averaged = "so the table holds their average."
    if machine.prompt.frame == "unknown":
        return [f"Some loads depend on position, but the captures have no position that fits their speed, {averaged}"]
    if move.stated_position_rad is None:
        unplaced = f"Some loads depend on position, and the move states none, {averaged} Give it a position_rad column."
        return [] if has_drive else [unplaced]
    low_rad, high_rad = machine.travel_rad
    beyond_rad = max(low_rad - move.position_rad.min(), move.position_rad.max() - high_rad)
    if machine.is_bound_to_travel and beyond_rad > TRAVEL_MARGIN * (high_rad - low_rad):
        return [
            f"The move leaves the {low_rad:.3g} to {high_rad:.3g} rad that the capture covered. "
            "Beyond that, a load that depends on position is taken to stay level."
        ]
    return []
