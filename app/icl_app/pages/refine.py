"""Refine: learn a repeated move's table from its own tracking error."""

import numpy as np
from PySide6.QtWidgets import QSpinBox

from icl_app.pages.playing import PlayingPage
from icl_app.plots.plot import Plot
from icl_app.plots.row import Trace
from icl_app.widgets.basics import Banner, Form, allow, button, card, column, label
from icl_app.widgets.footer import Action
from icl_app.widgets.sidebar import StepState
from icl_app.workbench import Workbench
from icl_core.control.metrics import measure
from icl_core.jobs import Job
from icl_core.signals.display import Unit
from icl_core.signals.methods import Run, colour
from icl_core.workflow.learning.examples import Example, save_example
from icl_core.workflow.learning.refine import Refinement, refine

EXPLAINED = (
    "Starting from the model's table, each run learns from the error of the best run so far. "
    "It stops when that no longer helps, and keeps the best table. The result fits this one move."
)


class RefinePage(PlayingPage):
    key, title = "refine", "Refine"
    purpose = "For a move that repeats: run it, learn from the error, and run it again."

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench, "No refinement yet.\nThe first and the best run will be shown here.")
        self.runs = QSpinBox(minimum=1, maximum=100, value=6)
        self.runs.valueChanged.connect(bench.refresh)
        self.tuned = self.gains_box()
        self.example_button = button(
            "Keep as a finetuning example",
            self.keep_example,
            tip="A refined run is a good example of well-tuned motion.",
        )
        form = Form()
        form.add("Corrections, at most", self.runs, "Run 0 plays the model's table, and each later run a correction.")
        self.errors = Plot({"error": 1}, "The error of each run will be shown here.", x=("Run", Unit("")), counted=True)
        self.errors.fit_button.hide()
        self.errors.setFixedHeight(300)
        self.errors.rows["error"].from_zero = True
        self.verdict = Banner(folded=True)
        body = column(self.verdict, self.plot, gap=8)
        body.setStretchFactor(self.plot, 1)
        self.arrange(
            [
                card("Refinement", label(EXPLAINED, "small", wrap=True), form, self.tuned, self.example_button),
                self.errors,
                None,
            ],
            body,
        )

    @property
    def best(self) -> Run | None:
        return next(
            (run for run in self.document.runs(self.key) if run.table is self.document.project.tables.get("refined")),
            None,
        )

    def state(self) -> StepState:
        if self.best:
            return self.result_state(self.key, f"Run {self.document.runs(self.key).index(self.best)} is kept")
        return StepState("waiting", "For a repeated move")

    def next_actions(self) -> list[Action]:
        why_not, hint = (
            self.why_not_play_move(),
            f"The motor will play the model's table, and up to {self.runs.value()} corrections of it.",
        )
        if self.document.refined_table and not self.working:
            return [
                self.go_to("export", "Next: Export", hint="Export and Compare now offer the refined table."),
                Action("Refine again", self.refine, why_not, hint),
            ]
        return [Action("Refine", self.refine, why_not, hint)]

    def refresh(self) -> None:
        runs, best, units = self.document.runs(self.key), self.best, self.bench.units
        self.refresh_gains_box(self.tuned)
        allow(self.example_button, None if best and self.document.refined_table else "Refine the present move first.")
        self.show_verdict(
            self.verdict,
            self.key,
            self.document.view.verdicts.get(self.key, ""),
            "info" if runs and best is runs[0] else "good",
        )
        errors = np.array([measure(run.capture).rmse_rad_s for run in runs])
        source = runs[0].capture.source if runs else ""
        self.errors.set_axes(error=("RMS error", units.speed))
        self.errors.draw(
            [Trace("error", source.capitalize(), colour("refined"), np.arange(float(len(runs))), errors, "marked")]
        )
        if self.working and self.live.runs:
            self.draw_live()
            return
        shown = {f"PI + model, the first run · {source}": (colour("icl"), runs[0].capture)} if runs else {}
        if best and best is not runs[0]:
            shown[f"PI + refined, the best run · {source}"] = (colour("refined"), best.capture)
        self.plot.show_runs(shown, units)

    def refine(self) -> None:
        session, identification, profile = self.session, self.identification, self.profile
        corrections, gains, on_run = self.runs.value(), self.gains, self.recorder(self.key)
        track = self.document.track

        def work(job: Job) -> Refinement:
            return refine(
                session, identification, profile, corrections, track=track, gains=gains, on_run=on_run, job=job
            )

        self.start("Starting the refinement", work, self._finished, moves=True)

    def _finished(self, refinement: Refinement) -> None:
        self.document.project.tables["refined"] = refinement.table
        self.document.view.verdicts[self.key] = refinement.describe(self.bench.units.display)
        self.bench.edited(keep=True)

    def keep_example(self) -> None:
        if best := self.best:
            example = Example(self.document.prompt[0], best.capture, "refined move")
            self.start(
                "Saving the example",
                lambda _: save_example(example),
                lambda name: self.banner.tell(f"Kept as “{name}”, for the Finetune page.", "good"),
            )
