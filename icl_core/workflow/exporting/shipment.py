"""A table at the rate at which it will be played, before it is written or verified."""

import math
from dataclasses import dataclass

import numpy as np

from icl_core.errors import InputError
from icl_core.files.export.integer_table import at_rate
from icl_core.signals import FeedforwardTable, Limits, Profile
from icl_core.signals.profile import Track
from icl_core.workflow.exporting.export import link_rate_hz, quantised
from icl_core.workflow.known import Identification
from icl_core.workflow.simulated import RATE_RANGE_HZ

CORNERS_APART_S = 0.05  # a file with rows this far apart lists corners, not samples


@dataclass(frozen=True)
class Shipment:
    source: FeedforwardTable  # at least as fine as the playback rate
    table: FeedforwardTable  # at that rate
    refusal: str  # why firmware cannot hold it


def own_rate_hz(move: Profile) -> float | None:
    """The rate of a move's rows, if they are samples."""
    return 1 / move.period_s if move.is_even and move.period_s < CORNERS_APART_S else None


def plausible_link_hz(identification: Identification) -> float:
    """Without a drive, a log's own rate stands in, within what a link could carry."""
    return float(np.clip(round(link_rate_hz(identification)), *RATE_RANGE_HZ))


def prepare(
    identification: Identification,
    move: Profile,
    method: str,
    rate_hz: float,
    link_hz: float,
    track: Track = "motor",
    limits: Limits | None = None,
) -> Shipment:
    """At the link's rate this is the very table that Compare plays, and a slower one is averaged from that.

    `move` may be a finished table, as after refinement.
    """
    if isinstance(move, FeedforwardTable):
        source = move
    else:
        has_that_rate = math.isclose(rate_hz * move.period_s, 1.0)
        rows = move if has_that_rate else move.resampled(max(rate_hz, link_hz))
        source = identification.table(rows, method, track=track, limits=limits)
    try:
        quantised(source, rate_hz, identification)
    except InputError as error:
        return Shipment(source, at_rate(source, rate_hz), str(error))
    return Shipment(source, at_rate(source, rate_hz), "")
