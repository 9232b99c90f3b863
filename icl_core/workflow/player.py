"""What comparing, refining and tuning need from a machine, be it a drive or a simulation."""

from typing import Protocol

from icl_core.jobs import SILENT, Job
from icl_core.signals import Capture, FeedforwardTable, Limits, PiGains, Source


class Player(Protocol):
    @property
    def rate_hz(self) -> float:
        """The rate at which table rows are played; predict for `profile.resampled(rate_hz)`."""

    @property
    def source(self) -> Source:
        """What its runs are; "measured" means that a real machine moves."""

    @property
    def limits(self) -> Limits: ...

    @property
    def gains(self) -> PiGains:
        """The effective gains that were found on the machine."""

    def play(
        self, table: FeedforwardTable, *, gains: PiGains | None = None, name: str = "", job: Job = SILENT
    ) -> Capture:
        """Run the table once from a settled start, under `gains` or those found; record on the table's clock."""
