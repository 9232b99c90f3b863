"""How fast the link is."""

import math
import statistics
from dataclasses import dataclass
from itertools import islice, pairwise

from icl_core.drive.errors import RunAborted
from icl_core.drive.tmc9660.motor.axis import Axis
from icl_core.signals import PiGains

TIMED_READS, LONGEST_TIMING_S = 200, 1.0
COMMANDS_PER_TICK = 4
SLOW_TICK_S, RECENT_COMMANDS = 0.04, 10
TOO_SLOW = "The link has become too slow to stream on. Check the cable."
RATE_SHARE = 0.99  # of what back-to-back reads reach, so that a late tick is caught up on


@dataclass(frozen=True)
class LinkTiming:
    commands_per_s: float
    jitter_s: float  # the standard deviation of the time between commands

    @property
    def rate_hz(self) -> float:
        return max(math.floor(RATE_SHARE * self.commands_per_s / COMMANDS_PER_TICK), 1.0)


def is_slow_tick(took_s: float, period_s: float) -> bool:
    return took_s > max(SLOW_TICK_S, 2.5 * period_s)


def require_quick_link(axis: Axis, rate_hz: float) -> None:
    """Judged by the quickest of the last commands. Short probes would each end before the stream could tell."""
    sent_s = [frame.time_s for frame in islice(reversed(axis.link.log), RECENT_COMMANDS)]
    if is_slow_tick(COMMANDS_PER_TICK * min(later - earlier for later, earlier in pairwise(sent_s)), 1 / rate_hz):
        raise RunAborted(TOO_SLOW, "slow-link")


def tick_rate_hz(link_hz: float, gains: PiGains) -> float:
    """In position mode a tick also writes the target position."""
    return link_hz * COMMANDS_PER_TICK / (COMMANDS_PER_TICK + 1) if gains.position_per_s else link_hz


def time_link(axis: Axis) -> LinkTiming:
    """Time back-to-back reads. A stall of this computer counts as jitter, and not against the rate."""
    sent_s: list[float] = []
    round_trips_s = []
    while len(sent_s) < TIMED_READS and (len(sent_s) < 20 or sent_s[-1] - sent_s[0] < LONGEST_TIMING_S):
        axis.read_speed()
        sent_s.append(axis.link.sent_s)
        round_trips_s.append(axis.link.round_trip_s)
    axis.latency_s = statistics.median(round_trips_s) / 2
    spacing_s = [later - earlier for earlier, later in pairwise(sent_s)]
    stalled_s = 1.5 * statistics.median(spacing_s)
    return LinkTiming(1 / statistics.fmean(s for s in spacing_s if s < stalled_s), statistics.pstdev(spacing_s))
