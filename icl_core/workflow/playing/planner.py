"""From gains and a table to the loop and the previewed move of one run, on a drive as it stands now."""

from dataclasses import dataclass, replace

from icl_core.drive.commissioning.report import CheckReport
from icl_core.drive.commissioning.step import CRUISE_SHARE
from icl_core.drive.safety.machine import WEIGHING, Loop
from icl_core.drive.safety.plan import Move, plan_move
from icl_core.drive.safety.ripple import Harmonic
from icl_core.drive.streaming.homing import HOMING_SPEED
from icl_core.drive.tmc9660.motor.power import make_loop
from icl_core.drive.tmc9660.motor.timing import tick_rate_hz
from icl_core.drive.tmc9660.status import Status
from icl_core.drive.tmc9660.units import ChipGains
from icl_core.signals import FeedforwardTable, PiGains
lazy from icl_core.control.position_terms import PositionTerms
lazy from icl_core.workflow.playing import placing


@dataclass(frozen=True)
class Planner:
    report: CheckReport
    status: Status
    chip_gains: ChipGains  # as found

    def loop(self, gains: PiGains, speed_rad_s: float) -> Loop:
        report = self.report
        report.require_steady_position(gains)
        is_the_chips = replace(gains, notch=None, position_per_s=None) == report.gains and report.keeps_integral
        gains = replace(gains, ki_a_rad=gains.ki_a_rad * report.keeps_integral)
        rate_hz, chip = tick_rate_hz(report.timing.rate_hz, gains), self.chip_gains if is_the_chips else None
        loop = make_loop(report.scale, gains, report.limits, rate_hz, speed_rad_s, report.machine, self.holding_a, chip)
        return replace(loop, current_lag_s=report.current_lag_s or loop.current_lag_s)

    @property
    def homing_loop(self) -> Loop:
        return self.loop(self.report.safe_gains, HOMING_SPEED * self.report.limits.max_speed_rad_s)

    @property
    def own_loop(self) -> Loop:
        """For the sweeps and steps of the tool's own."""
        return self.loop(self.report.safe_gains, CRUISE_SHARE * self.report.limits.max_speed_rad_s)

    @property
    def holding_a(self) -> float:
        """An arm's weight changes with its angle. The current at which it last stopped shows that, within friction."""
        report, weight_a = self.report, self.status.weight_a
        if weight_a is None or not report.limits.load_can_fall:
            return report.holding_a
        return weight_a if abs(weight_a - report.holding_a) > WEIGHING * report.machine.coulomb_a else report.holding_a

    def knows_place(self, terms: PositionTerms) -> bool:
        return placing.is_same_frame(terms, self.status.origin_stamp_s) or placing.is_same_place(terms, self.report)

    def move(
        self, table: FeedforwardTable, gains: PiGains, start_rad: float, ripple: tuple[Harmonic, ...] | None = None
    ) -> tuple[Loop, Move]:
        """`ripple` is the table's map in the drive's present frame, once that is known."""
        loop = self.loop(gains, float(abs(table.velocity_rad_s).max()))
        if (terms := PositionTerms.from_notes(table.notes)) is None:
            return loop, plan_move(table, loop, self.report.machine, self.report.limits)
        loop = placing.with_ripple(loop, table, terms, terms.harmonics if ripple is None else ripple)
        return placing.planned(table, terms, start_rad if self.knows_place(terms) else None, loop, self.report)

    def preview(self, table: FeedforwardTable, gains: PiGains) -> tuple[Loop, Move]:
        """From where the axis is, or else from where the move has room."""
        here_rad = self.status.position_rad or 0.0
        loop, move = self.move(table, gains, here_rad)
        start_rad = move.start_from(here_rad, self.report.limits)
        is_elsewhere = start_rad != here_rad and move.plan.load_a and move.stated_start_rad is None
        return self.move(table, gains, start_rad) if is_elsewhere else (loop, move)
