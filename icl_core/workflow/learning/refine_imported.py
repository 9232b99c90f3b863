"""One step of refinement from a log of any drive: a table and its run give the next table."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import signal

from icl_core.control.metrics import measure
from icl_core.control.refinement import Learner
from icl_core.errors import InputError
from icl_core.signals import Array, Capture, FeedforwardTable, PiGains
from icl_core.signals.arrays import rms
from icl_core.signals.display import Display
from icl_core.signals.spectrum import Spectra
from icl_core.workflow.exporting.export import found_gains
from icl_core.workflow.known import Identification
from icl_core.workflow.learning.refine import METHOD
from icl_core.workflow.preconditions import difference

FINE = 8  # trial shifts for each row
SAME_CLOCK_S = 0.05  # a speed that lags the table by less was logged on the table's clock
OTHER_TARGET, OTHER_MOVE = 0.1, 0.5  # of the move's RMS speed
LEAST_COVERED = 0.98  # of the table's duration
BY_SPEED = (
    "The run has no target velocity and its own clock, so it was lined up with the table by its speed. "
    "A steady lag cannot be learned that way: log the target too."
)


@dataclass(frozen=True)
class NextTable:
    table: FeedforwardTable
    rmse_rad_s: float  # of the run that it was learned from
    notices: tuple[str, ...]

    @property
    def sentence(self) -> str:
        return self.describe(Display())

    def describe(self, display: Display) -> str:
        return (
            f"That run's error was {display.speed.text(self.rmse_rad_s)} RMS. The next table is untried: play it "
            "under the same gains, and go back to the one before if the error rises."
        )


def refine_from_run(
    identification: Identification, table: FeedforwardTable, run: Capture, *, gains: PiGains | None = None
) -> NextTable:
    """`run` is a log of `table` being played, under `gains`: by default the run's own, or else the capture's."""
    capture, gains = identification.captures[0], gains or run.gains or found_gains(identification)
    if gains is None:
        raise InputError("Refinement takes over what the PI supplied, so it needs the run's gains (--gains KP,KI).")
    if table.effort_unit != capture.effort_unit:
        raise InputError(f"The table's effort is in {table.effort_unit}, and the capture's in {capture.effort_unit}.")
    if how := difference(run.notes, capture.notes):
        raise InputError(f"The run is from another drive or set-up than the capture: {how}.")
    if not table.velocity_rad_s.any():
        raise InputError("The table never moves, so there is nothing to refine.")
    run, notices = _on_the_tables_clock(table, run)
    top_hz = max(Spectra(each).top_hz for each in identification.captures)
    limit_a = run.current_limit_a or identification.current_limit_a or math.inf
    played = replace(table, method=METHOD, iq_std_a=None)
    proposed = Learner(identification.table, gains, top_hz, limit_a, played, run).propose()
    return NextTable(proposed, measure(run).rmse_rad_s, notices)


def _on_the_tables_clock(table: FeedforwardTable, run: Capture) -> tuple[Capture, tuple[str, ...]]:
    """The part of the run that played the table, with the table's velocity as its target."""
    target, notices = run.target_velocity_rad_s, tuple[str, ...]()
    shift_s = _shift_s(table, run.time_s, run.velocity_rad_s if target is None else target)
    if target is None and abs(shift_s) < SAME_CLOCK_S:
        shift_s = 0.0
    elif target is None:
        notices = (BY_SPEED,)
    time_s = run.time_s - shift_s
    rows = np.abs(time_s - table.time_s[[0, -1]].mean()) <= (table.duration_s + table.period_s) / 2
    wanted = np.interp(time_s[rows], table.time_s, table.velocity_rad_s)
    if rows.sum() < 2 or np.ptp(time_s[rows]) < LEAST_COVERED * table.duration_s - 2 * run.period_s:
        raise InputError("The run does not cover the whole table. Log it from before the move until after it.")
    other_target = target is not None and rms(target[rows] - wanted) > OTHER_TARGET * rms(wanted)
    if other_target or rms(run.velocity_rad_s[rows] - wanted) > OTHER_MOVE * rms(wanted):
        raise InputError("The run does not follow this table's velocity. Check the files, and the run's units.")
    return Capture(time_s[rows], run.velocity_rad_s[rows], run.iq_a[rows], wanted), notices


def _shift_s(table: FeedforwardTable, time_s: Array, speed_rad_s: Array) -> float:
    """By how much the log's clock is ahead of the table's: the least squared difference over the table's length."""
    step_s = max(table.period_s / FINE, (time_s[-1] - time_s[0] + table.duration_s) / 4e6)
    move = np.interp(np.arange(table.time_s[0], table.time_s[-1], step_s), table.time_s, table.velocity_rad_s)
    log_s = np.arange(time_s[0] - table.duration_s / 2, time_s[-1] + table.duration_s / 2 + step_s, step_s)
    log = np.interp(log_s, time_s, speed_rad_s)
    energy = signal.correlate(log**2, np.ones(len(move)), "valid")
    return float(log_s[np.argmin(energy - 2 * signal.correlate(log, move, "valid"))] - table.time_s[0])
