"""What the pages that play tables have in common."""

from collections.abc import Iterable, Sequence

from PySide6.QtWidgets import QCheckBox

from icl_app.pages.base import Page
from icl_app.plots.tracking import TrackingPlot
from icl_app.widgets.basics import check_box
from icl_app.workbench import Workbench
from icl_core.errors import InputError
from icl_core.signals import PiGains, Profile
from icl_core.signals.methods import Run, colour, label
from icl_core.workflow.known import Identification

UNSCORED = {"trial": "Trial run", "example": "Example run"}
MAY_COG = "On a move this slow, cogging may cause most of the error. Sweep slowly on the Capture page to map it."
GAINS_TIP = "Run under the well-tuned gains, in place of those found on the drive."


class PlayingPage(Page):
    def __init__(self, bench: Workbench, empty: str) -> None:
        super().__init__(bench)
        self.plot = TrackingPlot(empty)

    @property
    def identification(self) -> Identification:
        if (analysis := self.bench.analysis.value) is None:
            raise InputError(self.bench.why_no_analysis())
        return analysis.identification

    @property
    def profile(self) -> Profile:
        if (prediction := self.bench.prediction.value) is None:
            raise InputError(self.bench.why_no_prediction())
        return prediction.profile

    @property
    def gains(self) -> PiGains | None:
        """For the move: the chosen velocity gains, and the position loop if it is closed."""
        prediction = self.bench.prediction.value
        return prediction.gains if prediction else self.document.chosen_gains

    def why_not_play_move(self) -> str | None:
        prediction = self.bench.prediction.value
        misfit = (
            prediction
            and prediction.misfit
            and f"{self.bench.units.restate(prediction.misfit)} Change it on the Predict page."
        )
        return self.bench.why_not_play() or self.bench.why_no_prediction() or misfit or None

    def gains_box(self) -> QCheckBox:
        box = check_box("Use the well-tuned gains", GAINS_TIP)
        box.clicked.connect(lambda use: self.bench.choose(use_tuned_gains=use))
        return box

    def refresh_gains_box(self, box: QCheckBox) -> None:
        box.setChecked(self.document.chosen_gains is not None)
        box.setVisible(self.document.tuned_gains is not None)

    def live_source(self) -> str:
        return self.bench.session.source if self.bench.session else "simulated"

    def live_duration_s(self) -> float:
        prediction = self.bench.prediction.latest
        return prediction.profile.duration_s if prediction else 1.0

    def show_finished(self, runs: Sequence[Run]) -> None:
        source = runs[0].capture.source if runs else ""
        self.plot.show_runs(entries(((run.method, run.capture) for run in runs), source), self.bench.units)

    def draw_live(self) -> None:
        live = self.live
        runs = [(name, run) for name, run in live.runs.items() if name == live.latest or name not in UNSCORED]
        self.plot.show_runs(entries(runs, self.live_source()), self.bench.units, live_s=self.live_duration_s())


def entries[T](runs: Iterable[tuple[str, T]], source: str) -> dict[str, tuple[str, T]]:
    """Runs by method as legend entries. A later run of a method replaces an earlier one."""
    return {f"{UNSCORED.get(method, label(method))} · {source}": (colour(method), run) for method, run in runs}
