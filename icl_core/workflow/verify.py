"""Verify: play what would be shipped, beside the table that it stands in for."""

from dataclasses import dataclass, replace

from icl_core.control.metrics import measure
from icl_core.drive.tmc9660.units import ChipScale
from icl_core.errors import InputError
from icl_core.files.export.integer_table import IntegerTable, at_rate
from icl_core.jobs import SILENT, Job
from icl_core.signals import Capture, FeedforwardTable, PiGains, Profile
from icl_core.workflow.exporting.export import RATE_TOLERANCE, recorded_scale
from icl_core.workflow.known import Identification
from icl_core.workflow.player import Player
from icl_core.workflow.playing.trial_run import try_gently
from icl_core.workflow.preconditions import require_same_machine

NOTICEABLE = 1.25  # times the reference's error; single runs differ by less


@dataclass(frozen=True)
class Verification:
    table: FeedforwardTable  # quantised, at the chosen rate
    run: Capture
    reference_run: Capture  # of the unrounded table, as fast as the link allows

    @property
    def rmse_rad_s(self) -> float:
        return measure(self.run).rmse_rad_s

    @property
    def reference_rmse_rad_s(self) -> float:
        return measure(self.reference_run).rmse_rad_s

    @property
    def sentence(self) -> str:
        worse = self.rmse_rad_s > NOTICEABLE * self.reference_rmse_rad_s
        return (
            f"At {1 / self.table.period_s:.4g} Hz the quantised table tracks with {self.rmse_rad_s:.3g} rad/s RMS, "
            f"against {self.reference_rmse_rad_s:.3g} rad/s for the original ({self.run.source}). "
            + ("A higher rate would track better." if worse else "Little or nothing is lost.")
        )

    def as_json(self) -> dict[str, object]:
        errors = {"quantised": self.rmse_rad_s, "original": self.reference_rmse_rad_s}
        return {"source": self.run.source, "rate_hz": 1 / self.table.period_s, "rmse_rad_s": errors}


class FilterVerification(Verification):
    """`table` is what the filter gave, and the reference is the model's table."""

    @property
    def sentence(self) -> str:
        worse = self.rmse_rad_s > NOTICEABLE * self.reference_rmse_rad_s
        return (
            f"At {1 / self.table.period_s:.4g} Hz the filter tracks with {self.rmse_rad_s:.3g} rad/s RMS, "
            f"against {self.reference_rmse_rad_s:.3g} rad/s for the model's table ({self.run.source}). "
            + ("At this rate, a table serves this move better." if worse else "Little or nothing is lost.")
        )

    def as_json(self) -> dict[str, object]:
        return super().as_json() | {"rmse_rad_s": {"filter": self.rmse_rad_s, "icl": self.reference_rmse_rad_s}}


def verify(
    player: Player,
    table: FeedforwardTable,
    rate_hz: float | None = None,
    *,
    identification: Identification | None = None,
    scale: ChipScale | None = None,
    gains: PiGains | None = None,
    job: Job = SILENT,
) -> Verification:
    """Run the table as `export` would write it at `rate_hz`, which by default is the table's own.

    It is rounded to the units of `scale`, or else to those of the chip that the identification's capture came from.
    """
    if identification:
        require_same_machine(identification.captures, player, job)
    shipped = IntegerTable.of(at_rate(table, rate_hz), scale or recorded_scale(identification)).as_table()
    _require_playable(player, 1 / shipped.period_s)
    reference = at_rate(table, min(player.rate_hz, 1 / table.period_s))
    try_gently(player, [shipped], gains, job)
    job.report("Running the original table", 0.0)
    reference_run = player.play(reference, gains=gains, name=table.method, job=job)
    job.report("Running the quantised table", 0.5)
    return Verification(shipped, player.play(shipped, gains=gains, name="quantised", job=job), reference_run)


def verify_filter(
    player: Player,
    identification: Identification,
    profile: Profile,
    rate_hz: float | None = None,
    *,
    gains: PiGains | None = None,
    job: Job = SILENT,
) -> FilterVerification:
    """Run a move as the exported filter would at `rate_hz`, by default the link's, and with the model's table."""
    require_same_machine(identification.captures, player, job)
    _require_playable(player, rate_hz or player.rate_hz)
    job.report("Predicting")
    reference = identification.table(profile.resampled(player.rate_hz))
    shipped = identification.table(profile.resampled(rate_hz or player.rate_hz), "filter")
    if limit_a := identification.current_limit_a:
        shipped = replace(shipped, iq_a=shipped.iq_a.clip(-limit_a, limit_a))
    try_gently(player, [reference, shipped], gains, job)
    job.report("Running the model's table", 0.0)
    reference_run = player.play(reference, gains=gains, name=reference.method, job=job)
    job.report("Running the filter", 0.5)
    return FilterVerification(shipped, player.play(shipped, gains=gains, name=shipped.method, job=job), reference_run)


def _require_playable(player: Player, rate_hz: float) -> None:
    if rate_hz > RATE_TOLERANCE * player.rate_hz:
        raise InputError(
            f"This link plays {player.rate_hz:.0f} rows a second, so it cannot verify {rate_hz:.4g} Hz. "
            f"Verify at {int(player.rate_hz)} Hz or less, or use a faster link."
        )
