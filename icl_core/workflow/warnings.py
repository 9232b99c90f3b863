"""Every reason to doubt a prediction, as sentences."""

from icl_core.identification.grade import grade
from icl_core.signals import Profile
from icl_core.workflow.predict import Identification

LISTED_SPANS = 3


def doubts(identification: Identification, move: Profile) -> list[str]:
    """The captures' faults, and where the move leaves what they covered."""
    lines = []
    for number, capture in enumerate(identification.captures, start=1):
        which = f"Capture {number}: " if len(identification.captures) > 1 else ""
        lines += [which + warning for warning in grade(capture).warnings]
    for uncovered in identification.uncovered(move):
        spans = ", ".join(f"{start_s:.3g} to {end_s:.3g} s" for start_s, end_s in uncovered.spans_s[:LISTED_SPANS])
        more = " and later" if len(uncovered.spans_s) > LISTED_SPANS else ""
        lines.append(f"{uncovered.message} This affects {spans}{more}.")
    return lines
