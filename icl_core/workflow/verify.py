"""Verify: play what would be shipped, beside the table that it stands in for."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

from icl_core.control.load.motion import LoadMotion
from icl_core.control.metrics import measure
from icl_core.drive.tmc9660.units import ChipScale
from icl_core.errors import InputError
from icl_core.files.export.integer_table import IntegerTable, at_rate
from icl_core.jobs import SILENT, Job
from icl_core.signals import Capture, FeedforwardTable, PiGains, Profile
from icl_core.signals.display import Display
from icl_core.signals.profile import Track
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
    identification: Identification | None = None  # with it, a table that tracks the load is judged by the load

    names: ClassVar = ("quantised table", "original", "A higher rate would track better.")

    @property
    def track(self) -> Track:
        """Whose error is given."""
        return self.table.track if self.identification and self.identification.load_mode else "motor"

    def _rmse_rad_s(self, run: Capture) -> float:
        if self.identification and self.track == "load":
            return LoadMotion.of(self.identification.learned, self.table.wanted, run).rmse_rad_s
        return measure(run).rmse_rad_s

    @cached_property
    def rmse_rad_s(self) -> float:
        return self._rmse_rad_s(self.run)

    @cached_property
    def reference_rmse_rad_s(self) -> float:
        return self._rmse_rad_s(self.reference_run)

    @property
    def sentence(self) -> str:
        return self.describe(Display.of(self.run))

    def describe(self, display: Display) -> str:
        (shipped, reference, advice), speed = self.names, display.speed
        what, source = (" the load", f"estimated, {self.run.source}") if self.track == "load" else ("", self.run.source)
        if not measure(self.run).moved:
            advice = "But the motor hardly moved."
        elif self.rmse_rad_s <= NOTICEABLE * self.reference_rmse_rad_s:
            advice = "Little or nothing is lost."
        return (
            f"At {1 / self.table.period_s:.4g} Hz the {shipped} tracks{what} with {speed.text(self.rmse_rad_s)} RMS, "
            f"against {speed.text(self.reference_rmse_rad_s)} for the {reference} ({source}). {advice}"
        )

    def as_json(self) -> dict[str, object]:
        errors = {"quantised": self.rmse_rad_s, "original": self.reference_rmse_rad_s}
        return {
            "source": self.run.source,
            "rate_hz": 1 / self.table.period_s,
            "track": self.track,
            "rmse_rad_s": errors,
        }


class FilterVerification(Verification):
    """`table` is what the filter gave, and the reference is the model's table."""

    names: ClassVar = ("filter", "model's table", "At this rate, a table serves this move better.")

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
    return Verification(
        shipped, player.play(shipped, gains=gains, name="quantised", job=job), reference_run, identification
    )


def verify_filter(
    player: Player,
    identification: Identification,
    profile: Profile,
    rate_hz: float | None = None,
    *,
    track: Track = "motor",
    gains: PiGains | None = None,
    job: Job = SILENT,
) -> FilterVerification:
    """Run a move as the exported filter would at `rate_hz`, by default the link's, and with the model's table."""
    require_same_machine(identification.captures, player, job)
    _require_playable(player, rate_hz or player.rate_hz)
    job.report("Predicting")
    reference = identification.table(profile.resampled(player.rate_hz), track=track, limits=player.limits)
    shipped = identification.table(profile.resampled(rate_hz or player.rate_hz), "filter", track=track)
    if limit_a := identification.current_limit_a:
        shipped = replace(shipped, iq_a=shipped.iq_a.clip(-limit_a, limit_a))
    try_gently(player, [reference, shipped], gains, job)
    job.report("Running the model's table", 0.0)
    reference_run = player.play(reference, gains=gains, name=reference.method, job=job)
    job.report("Running the filter", 0.5)
    return FilterVerification(
        shipped, player.play(shipped, gains=gains, name=shipped.method, job=job), reference_run, identification
    )


def _require_playable(player: Player, rate_hz: float) -> None:
    if rate_hz > RATE_TOLERANCE * player.rate_hz:
        raise InputError(
            f"This link plays {player.rate_hz:.0f} rows a second, so it cannot verify {rate_hz:.4g} Hz. "
            f"Verify at {int(player.rate_hz)} Hz or less, or use a faster link."
        )
