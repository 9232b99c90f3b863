"""Export: a table at a playback rate, verified if the user wishes, or coefficients for any move."""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtWidgets import QLineEdit, QMessageBox, QTabWidget

from icl_app.analyst import CORNERS_APART_S, Derived
from icl_app.dialogs.files import ask_save
from icl_app.dialogs.question import ask
from icl_app.pages.base import PLAYED_INPUTS
from icl_app.pages.playing import PlayingPage
from icl_app.plots.plot import Plot
from icl_app.plots.row import Trace
from icl_app.plots.tracking import current_axis, show_friction
from icl_app.units import HERTZ
from icl_app.widgets.basics import Banner, Choice, Facts, Form, card, column, label, say
from icl_app.widgets.footer import Action
from icl_app.widgets.number import NumberField
from icl_app.widgets.sidebar import StepState
from icl_app.workbench import Workbench
from icl_core.errors import InputError
from icl_core.files.export.integer_table import at_rate
from icl_core.jobs import Job
from icl_core.signals import Array, Capture, FeedforwardTable, Profile
from icl_core.signals.methods import Run, colour
from icl_core.workflow.exporting.coefficients import COEFFICIENT_FORMATS, export_coefficients
from icl_core.workflow.exporting.export import (
    FORMATS,
    export,
    link_rate_hz,
    quantised,
    stated_limits,
)
from icl_core.workflow.known import Identification
from icl_core.workflow.preconditions import limits_exceeded
from icl_core.workflow.verify import Verification, verify

COEFFICIENTS, VERIFY = "coefficients", "verify"
CONTENTS = {
    "icl": "The model's table",
    "physics": "The physics table",
    "icl-direct": "The direct path's table",
    "refined": "The refined table",
    COEFFICIENTS: "Coefficients for any move",
}
ABOUT_FORMAT = {
    ".csv": "Three columns: time_s, velocity_rad_s and iq_a.",
    ".json": "The columns, with the method and the model's hash.",
    ".mat": "The columns, with the method and the model's hash.",
    ".npz": "The columns, with the method and the model's hash.",
    ".h": "Self-contained C99: integer tables, a checksum and a non-blocking player.",
    ".py": "A stand-alone script that plays the table with the heartbeat armed.",
    ".html": "One file with the plots, the comparison, the drive's settings and the model's hash.",
}
ABOUT_COEFFICIENTS = "Inertia, a friction table and the gains. The header also has the whole model as a filter."
FOR_FIRMWARE = (".h", ".py")
RATE_RANGE_HZ = (1.0, 100_000.0)
LINK_RANGE_HZ = (20.0, 1000.0)
DRAWN_AS_STEPS = 5000  # rows


@dataclass(frozen=True)
class Shipment:
    source: FeedforwardTable  # at least as fine as the playback rate
    table: FeedforwardTable  # at that rate
    refusal: str  # why firmware cannot hold it


def prepare(identification: Identification, move: Profile, method: str, rate_hz: float, link_hz: float) -> Shipment:
    """At the link's rate this is the very table that Compare plays, and a slower one is averaged from that.

    `move` may be a finished table, as after refinement.
    """
    if isinstance(move, FeedforwardTable):
        source = move
    else:
        has_that_rate = math.isclose(rate_hz * move.period_s, 1.0)
        source = identification.table(move if has_that_rate else move.resampled(max(rate_hz, link_hz)), method)
    try:
        quantised(source, rate_hz, identification)
    except InputError as error:
        return Shipment(source, at_rate(source, rate_hz), str(error))
    return Shipment(source, at_rate(source, rate_hz), "")


class ExportPage(PlayingPage):
    key, title = "export", "Export"
    purpose = "Take the feedforward to your firmware, a script or a report."

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench, "Verify on the drive to see how the rounded table tracks at this rate.")
        self.content, self.format = Choice(), Choice()
        self.rate = NumberField(100.0, HERTZ, low=RATE_RANGE_HZ[0], high=RATE_RANGE_HZ[1])
        self.notes = QLineEdit(placeholderText="Optional", maxLength=500)
        self.about = label(role="small", wrap=True)
        self.tuned = self.gains_box()
        self.content.setAccessibleName("What to export")
        self._form = Form()
        self._form.add("Format", self.format)
        self._form.add("Playback rate", self.rate, "Rows a second. Each is held for one period, centred on its time.")
        self._form.add("Notes", self.notes, "Kept in the project, and written into a header, a script or a report.")
        self.facts = Facts({"Model": "The start of the hash of the weights that made this table."})
        self._facts_card = card("In the file", self.facts)

        self.verdict, self.warnings = Banner(), Banner()
        self.preview = Plot({"velocity": 1, "current": 2})
        self.friction = Plot({"friction": 1})
        self.tabs = QTabWidget()
        for plot, name in ((self.preview, "Table"), (self.friction, "Friction table"), (self.plot, "Verification")):
            self.tabs.addTab(plot, name)
        body = column(self.verdict, self.warnings, self.tabs, gap=4)
        body.setStretchFactor(self.tabs, 1)
        self.arrange([card("Export", self.content, self._form, self.tuned, self.about), self._facts_card, None], body)

        self._shipment: Derived[Shipment] = bench.analyst.derived()
        self.content.activated.connect(lambda: self._choose(export=self.content.value))
        self.format.activated.connect(self._remember_format)
        self.rate.edited.connect(lambda: self._choose(rate_hz=self.rate.si))
        self.notes.textEdited.connect(self._note)

    @property
    def method(self) -> str:
        """Until the user chooses, the refined table if there is one, and otherwise the model's."""
        chosen, refined = self.document.view.export, self.document.refined_table
        return "refined" if refined and not chosen else chosen if chosen in self._contents() else "icl"

    @property
    def rate_hz(self) -> float:
        """Until the user chooses, that of the table or file at hand, and otherwise that of the link."""
        document, analysis = self.document, self.bench.analysis.latest
        given = document.refined_table if self.method == "refined" else document.move
        if document.view.rate_hz or analysis is None:
            return document.view.rate_hz or self.rate.si
        if isinstance(given, Profile) and given.is_even and given.period_s < CORNERS_APART_S:
            return 1 / given.period_s
        return self._link_hz(analysis.identification)

    def _link_hz(self, known: Identification) -> float:
        """Without a drive, a log's own rate stands in, within what a link could carry."""
        return (
            self.session.rate_hz if self.bench.session else float(np.clip(round(link_rate_hz(known)), *LINK_RANGE_HZ))
        )

    def _contents(self) -> dict[str, str]:
        return {key: text for key, text in CONTENTS.items() if key != "refined" or self.document.refined_table}

    def state(self) -> StepState:
        if name := self.document.view.verdicts.get(self.key):
            return self.result_state(self.key, name)
        return (
            StepState("ready", "Ready") if self.bench.prediction.latest else StepState("waiting", "Needs a prediction")
        )

    def next_actions(self) -> list[Action]:
        bench, shipment = self.bench, self._shipment.value
        if not self.document.prompt:
            return [self.go_to_capture()]
        if self.method == COEFFICIENTS:
            return [Action("Export…", self.export, bench.why_no_analysis(), "For moves that are not known in advance.")]
        waiting = bench.why_no_prediction() or self._shipment.problem or (None if shipment else "Preparing the table…")
        refusal = shipment.refusal if shipment else None
        why_not_verify = waiting or self.why_not_play_move() or refusal
        hint = "The motor will play the original table and the rounded one." if bench.session else ""
        return [
            Action("Export…", self.export, waiting or self._refusal(), "Choose where to write the file."),
            Action("Verify on the drive", self.verify, why_not_verify, hint),
        ]

    def _refusal(self) -> str:
        shipment = self._shipment.value
        return self.bench.units.restate(shipment.refusal) if shipment and self.format.value in FOR_FIRMWARE else ""

    def _exceeded(self) -> str:
        shipment, analysis = self._shipment.value, self.bench.analysis.value
        if not (shipment and analysis):
            return ""
        limits = self.document.project.limits or stated_limits(analysis.identification)
        return self.bench.units.restate(" ".join(limits_exceeded(shipment.table, limits)))

    def refresh(self) -> None:
        bench, method, is_table = self.bench, self.method, self.method != COEFFICIENTS
        self.content.offer(self._contents())
        self.content.choose(method)
        self.format.offer(
            FORMATS if is_table else {suffix: FORMATS[suffix].split(" with")[0] for suffix in COEFFICIENT_FORMATS}
        )
        self.format.choose(bench.settings.text("format"))
        self.rate.si = self.rate_hz
        if self.notes.text() != self.document.project.notes:
            self.notes.setText(self.document.project.notes)
        self._form.setRowVisible(self.rate, is_table)
        self._form.setRowVisible(self.notes, is_table and self.format.value in (*FOR_FIRMWARE, ".html"))
        self.refresh_gains_box(self.tuned)
        say(self.about, ABOUT_FORMAT[self.format.value] if is_table else ABOUT_COEFFICIENTS)
        for index, shown in enumerate((is_table, not is_table, is_table)):
            self.tabs.setTabVisible(index, shown)
        if is_table:
            self._show_table(method)
            self._show_verification()
        else:
            self._show_coefficients()
        self._facts_card.setVisible(bool(self.facts.rows))

    def _show_table(self, method: str) -> None:
        bench, analysis, prediction = self.bench, self.bench.analysis.value, self.bench.prediction.value
        if analysis and prediction:
            move = (self.document.refined_table if method == "refined" else None) or prediction.profile
            inputs = (analysis.identification, move, method, self.rate_hz, self._link_hz(analysis.identification))
            self._shipment.want(inputs, partial(prepare, *inputs))
        else:
            self._shipment.forget()
        problem = self._shipment.problem or self._refusal() or self._exceeded()
        advice = analysis and method == "icl" and analysis.identification.validation.recommended != "icl"
        self.warnings.tell(
            problem or (analysis.identification.validation.sentence if analysis and advice else ""),
            "error" if problem else "info",
        )
        self.preview.placeholder.setText(bench.why_no_prediction() or "")
        if (shipment := self._shipment.latest) is None:
            self.preview.draw([])
            self.facts.show_rows([])
            return
        table = shipment.table
        axis = current_axis(table.effort_unit)
        name = f"{CONTENTS[table.method]} · {'learned from runs' if table.method == 'refined' else 'predicted'}"
        self.preview.set_axes(velocity=("Velocity", bench.units.speed), current=axis)
        self.preview.draw([
            Trace("velocity", "Target", colour("target"), *_staircase(table, table.velocity_rad_s)),
            Trace("current", name, colour(table.method), *_staircase(table, table.iq_a)),
        ])  # fmt: skip
        self.facts.show_rows([
            ("Rows", f"{len(table):,}"),
            ("Duration", f"{table.duration_s:.3g} s"),
            ("Peak speed", bench.units.speed.text(float(np.abs(table.velocity_rad_s).max()))),
            ("Peak feedforward", axis[1].text(float(np.abs(table.iq_a).max()))),
            *([("Model", table.model_hash[:12])] if table.model_hash else []),
        ])  # fmt: skip

    def _show_verification(self) -> None:
        runs = self.document.runs(VERIFY)
        self.show_verdict(self.verdict, VERIFY, self.document.view.verdicts.get(VERIFY, ""), "info")
        if self.working and self.live.runs:
            self.draw_live()
        else:
            self.show_finished(runs)

    def _show_coefficients(self) -> None:
        analysis = self.bench.analysis.value
        self.verdict.clear()
        self.warnings.clear()
        self.friction.placeholder.setText(self.bench.why_no_analysis() or "")
        show_friction(self.friction, analysis.identification if analysis else None, self.bench.units)
        self.facts.show_rows(
            analysis.identification.learned.rows(analysis.identification.mechanics) if analysis else []
        )

    def _choose(self, **choice: object) -> None:
        self.banner.clear()
        self.document.view = self.document.view.model_copy(update=choice)
        self.bench.edited()

    def _remember_format(self) -> None:
        self.bench.settings.setValue("format", self.format.value)
        self.bench.refresh()

    def _note(self, text: str) -> None:
        self.document.project.notes = text
        self.bench.edited()

    def export(self) -> None:
        document, suffix, shipment = self.document, self.format.value, self._shipment.value
        is_table = self.method != COEFFICIENTS
        name = ("report" if suffix == ".html" else "feedforward") if is_table else COEFFICIENTS
        exceeded = self._exceeded() if is_table else ""
        if exceeded and suffix not in (".py", ".html"):
            buttons = QMessageBox.StandardButton
            if ask(self, f"{exceeded}\n\nExport it all the same?", buttons.Yes | buttons.Cancel) != buttons.Yes:
                return
        path = ask_save(self, self.bench.settings, "Export", name, {suffix: self.format.currentText()})
        if path is None:
            return
        known, gains, inputs = self.identification, document.chosen_gains, document.input_files
        if shipment and is_table:
            write = partial(
                export,
                path,
                shipment.source,
                identification=known,
                rate_hz=self.rate_hz,
                runs=self._compared(),
                limits=document.project.limits,
                gains=gains,
                notes=document.project.notes,
                inputs=inputs,
                beyond_limits=bool(exceeded),
            )
        else:
            write = partial(export_coefficients, path, known, gains=gains, inputs=inputs)
        made_from = document.inputs(("captures", "move", "model") if is_table else ("captures", "model"))
        self.start(f"Writing {path.name}", lambda _: write(), partial(self._written, path, made_from, bool(exceeded)))

    def _compared(self) -> dict[str, list[Capture]]:
        """A comparison that is out of date has no place in a report on the present table."""
        runs: dict[str, list[Capture]] = {}
        for run in [] if self.document.staleness("compare") else self.document.runs("compare"):
            runs.setdefault(run.method, []).append(run.capture)
        return runs

    def _written(self, path: Path, made_from: dict[str, str], is_beyond_limits: bool, notices: list[str]) -> None:
        self.document.begin_result(self.key, made_from)
        self.document.view.verdicts[self.key] = path.name
        if is_beyond_limits:
            said = " ".join([f"Saved {path}, although it exceeds the limits.", *notices])
            self.banner.tell(self.bench.units.restate(said), "warning")
        else:
            self.tell_saved(path, notices)

    def verify(self) -> None:
        session, known, shipment = self.session, self.identification, self._shipment.value
        rate_hz, gains, made_from = (
            self.rate_hz,
            self.document.chosen_gains,
            self.document.inputs((*PLAYED_INPUTS, "export")),
        )
        if shipment is None:
            return

        def work(job: Job) -> Verification:
            return verify(
                session, shipment.source, rate_hz, identification=known, scale=session.scale, gains=gains, job=job
            )

        def finished(result: Verification) -> None:
            self.document.begin_result(VERIFY, made_from)
            self.document.view.verdicts[VERIFY] = result.sentence
            self.document.project.runs[VERIFY] = [
                Run(shipment.source.method, shipment.source, result.reference_run),
                Run("quantised", result.table, result.run),
            ]
            self.bench.edited(keep=True)

        self.tabs.setCurrentWidget(self.plot)
        self.start("Starting the verification", work, finished, moves=True)


def _staircase(table: FeedforwardTable, values: Array) -> tuple[Array, Array]:
    if len(table) > DRAWN_AS_STEPS:
        return table.time_s, values
    return np.add.outer(table.time_s, [-0.499 * table.period_s, 0.499 * table.period_s]).ravel(), values.repeat(2)
