"""How long work reports progress and is cancelled, without knowing who is watching."""

from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Event
from typing import TYPE_CHECKING

from icl_core.errors import Cancelled

if TYPE_CHECKING:
    from icl_core.signals import Samples


@dataclass(frozen=True)
class Progress:
    stage: str
    fraction: float | None = None  # None while the length of the stage is unknown
    value: float | None = None  # a figure to plot as it arrives, such as a loss or a run's RMSE


def _ignore(*_: object) -> None:
    """Stand in for a watcher."""


@dataclass(frozen=True)
class Job:
    """The CLI passes printers and the app passes signals. `Job()` is silent."""

    on_progress: Callable[[Progress], None] = _ignore
    on_samples: Callable[[str, "Samples"], None] = _ignore  # the run's name, and its newest samples
    on_notice: Callable[[str], None] = _ignore  # a sentence that the user should read
    cancel: Event = field(default_factory=Event)

    def report(self, stage: str, fraction: float | None = None, value: float | None = None) -> None:
        """Report progress, and raise `Cancelled` if the user has asked for that."""
        if self.cancel.is_set():
            raise Cancelled
        self.on_progress(Progress(stage, fraction, value))


SILENT = Job()  # the default argument of long work; never cancel it
