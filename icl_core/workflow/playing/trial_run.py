"""On a real machine, a table that has never run is first played at reduced gain."""

from collections.abc import Iterable

import numpy as np

from icl_core.control.metrics import measure
from icl_core.control.position_terms import weakened
from icl_core.errors import DriveError
from icl_core.jobs import Job
from icl_core.signals import FeedforwardTable, PiGains
from icl_core.signals.methods import label
from icl_core.workflow.player import Player

TRIAL = "trial"  # the name of runs that are not scored
REDUCED_GAIN = 0.3
WORSE = 1.1  # times the error of PI alone. At this gain a sound table gives 0.7, and a reversed one 1.3.


def try_gently(player: Player, tables: Iterable[FeedforwardTable], gains: PiGains | None, job: Job) -> None:
    """Raise `DriveError` unless each of these tables for one move helps, or at least does no harm."""
    tables = [table for table in tables if np.ptp(table.iq_a) > 0]
    if player.source != "measured" or not tables:
        return

    def rmse_rad_s(table: FeedforwardTable, gain: float) -> float:
        return measure(player.play(weakened(table, gain), gains=gains, name=TRIAL, job=job)).rmse_rad_s

    job.report(f"Trying the feedforward at {REDUCED_GAIN:.0%} first")
    baselines: dict[str, float] = {}  # a table that tracks the load has other velocities
    for table in tables:
        alone = baselines[table.track] = baselines.get(table.track) or rmse_rad_s(table, 0.0)
        if (reduced := rmse_rad_s(table, REDUCED_GAIN)) > WORSE * alone:
            raise DriveError(
                f"At {REDUCED_GAIN:.0%} gain, {label(table.method)} raised the error from {alone:.3g} to "
                f"{reduced:.3g} rad/s, so it was not run in full. Capture this machine again."
            )
