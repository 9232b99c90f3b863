"""Export: a table at a playback rate, verified if the user wishes, or coefficients for any move."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QLineEdit, QMessageBox

from icl_app.analyst import Derived
from icl_app.dialogs.files import ask_save
from icl_app.dialogs.question import ask
from icl_app.document import Input
from icl_app.pages.base import PLAYED_INPUTS
from icl_app.pages.playing import PlayingPage
from icl_app.plots.plot import Plot
from icl_app.plots.row import Trace
from icl_app.plots.tracking import current_axis, show_friction
from icl_app.units import HERTZ
from icl_app.widgets.basics import Banner, Choice, Facts, Form, card, column, label, listed, say
from icl_app.widgets.drive_settings import DRIVE_NAMES, SettingsText
from icl_app.widgets.footer import Action
from icl_app.widgets.number import NumberField
from icl_app.widgets.sidebar import StepState
from icl_app.widgets.views import Views
from icl_app.workbench import Workbench
from icl_core.signals import Array, Capture, FeedforwardTable, Profile
from icl_core.signals.display import Unit
from icl_core.signals.methods import Run, colour
from icl_core.workflow.exporting.coefficients import COEFFICIENT_FORMATS, export_coefficients
from icl_core.workflow.exporting.export import (
    FORMATS,
    export,
    stated_limits,
)
from icl_core.workflow.exporting.other_drives import drive_settings
from icl_core.workflow.exporting.shipment import Shipment, own_rate_hz, plausible_link_hz, prepare
from icl_core.workflow.known import Identification
from icl_core.workflow.preconditions import limits_exceeded
from icl_core.workflow.verify import Verification, verify, verify_filter
from icl_core.workflow.warnings import position_notices

COEFFICIENTS, OTHER_DRIVE = "coefficients", "other-drive"
VERIFY, VERIFY_FILTER = "verify", "verify-filter"
CONTENTS = {
    "icl": "The model's table",
    "physics": "The physics table",
    "icl-direct": "The network's table, with no fit",
    "refined": "The refined table",
    COEFFICIENTS: "Firmware filter, for any move",
    OTHER_DRIVE: "Settings for another drive",
}
ABOUT_FORMAT = {
    ".csv": "time_s, velocity_rad_s and iq_a, and position_rad if the move states its start.",
    ".json": "The columns, with the method and the model's hash.",
    ".mat": "The columns, with the method and the model's hash.",
    ".npz": "The columns, with the method and the model's hash.",
    ".h": "Self-contained C99: integer tables, a checksum and a non-blocking player.",
    ".py": "A stand-alone script that plays the table with the heartbeat armed.",
    ".html": "One file with the plots, the comparison, the drive's settings and the model's hash.",
}
ABOUT_COEFFICIENTS = (
    "Both formats hold inertia, a friction table and the gains. The header adds the whole model as a filter."
)
ABOUT_OTHER_DRIVE = "Feedforward terms and PI gains under that drive's own names. None has been tried on hardware."
FOR_FIRMWARE = (".h", ".py")
SHOWN_RATE_TOLERANCE = 1e-4  # the field shows five digits
RATE_RANGE_HZ = (1.0, 100_000.0)
DRAWN_AS_STEPS = 5000  # rows


class ExportPage(PlayingPage):
    key, title = "export", "Export"
    purpose = "Take the feedforward to your firmware, a script or a report."

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench, "Verify on the drive to see how the export tracks at this rate.")
        self.content, self.format = Choice(), Choice()
        self.rate = NumberField(100.0, HERTZ, low=RATE_RANGE_HZ[0], high=RATE_RANGE_HZ[1])
        self.notes = QLineEdit(placeholderText="Optional", maxLength=500)
        self.about = label(role="small", wrap=True)
        self.tuned = self.gains_box()
        self.content.setAccessibleName("What to export")
        self._form = Form()
        self.drive, self.torque_constant = Choice(DRIVE_NAMES), NumberField(unit=Unit("N·m/A"), unset="not known")
        self._form.add("Format", self.format)
        self._form.add("Drive", self.drive)
        self._form.add("Torque constant", self.torque_constant, "The one that the drive itself is set to.")
        self._form.add("Playback rate", self.rate, "Rows a second. Each is held for one period, centred on its time.")
        self._form.add("Notes", self.notes, "Kept in the project, and written into a header, a script or a report.")
        self.facts = Facts({"Model": "The start of the hash of the weights that made this table."})
        self._facts_card = card("In the file", self.facts)

        self.verdict, self.warnings = Banner(folded=True), Banner(folded=True)
        self.preview = Plot({"velocity": 1, "current": 2})
        self.friction = Plot({"friction": 1})
        self.tabs = Views()
        self.settings = SettingsText()
        views = {
            "Table": self.preview,
            "Friction table": self.friction,
            "Verification": self.plot,
            "Text": self.settings,
        }
        for name, view in views.items():
            self.tabs.add(view, name)
        body = column(self.verdict, self.warnings, self.tabs, gap=8)
        body.setStretchFactor(self.tabs, 1)
        self.arrange(
            [card("Export", self.content, self._form, self.tuned, self.about), self._facts_card, None], body, self.tabs
        )

        self._shipment: Derived[Shipment] = bench.analyst.derived()
        self._settings: Derived[str] = bench.analyst.derived()
        self.content.activated.connect(self._choose_content)
        self.drive.activated.connect(lambda: self._choose(other_drive=self.drive.value))
        self.torque_constant.edited.connect(lambda: self._choose(torque_constant_nm_a=self.torque_constant.si or None))
        self.format.activated.connect(self._remember_format)
        self.rate.edited.connect(self._choose_rate)
        self.notes.textEdited.connect(self._note)

    @property
    def method(self) -> str:
        chosen = self.document.view.export
        return chosen if chosen in self._contents() else "icl" if chosen else self._usual_method

    @property
    def _usual_method(self) -> str:
        return "refined" if self.document.refined_table else "icl"

    @property
    def is_table(self) -> bool:
        return self.method not in (COEFFICIENTS, OTHER_DRIVE)

    @property
    def rate_hz(self) -> float:
        return self.document.view.rate_hz or self._usual_rate_hz

    @property
    def _usual_rate_hz(self) -> float:
        """That of the table or file at hand, and otherwise that of the link."""
        document, analysis = self.document, self.bench.analysis.latest
        given = document.refined_table if self.method == "refined" else document.move
        own_hz = own_rate_hz(given) if isinstance(given, Profile) and self.is_table else None
        return own_hz or (self._link_hz(analysis.identification) if analysis else self.rate.si)

    def _link_hz(self, known: Identification) -> float:
        return self.session.rate_hz if self.bench.session else plausible_link_hz(known)

    def _contents(self) -> dict[str, str]:
        return {key: text for key, text in CONTENTS.items() if key != "refined" or self.document.refined_table}

    def state(self) -> StepState:
        if name := self.document.view.verdicts.get(self.key):
            return self.result_state(self.key, name)
        if not self.bench.prediction.latest:
            return StepState("waiting", "Needs a prediction")
        problems = {COEFFICIENTS: "", OTHER_DRIVE: self._settings.problem}
        return self.ready_unless(problems.get(self.method, self._shipment.problem or self._refusal()))

    def next_actions(self) -> list[Action]:
        bench, shipment = self.bench, self._shipment.value
        if not self.document.prompt:
            return [self.go_to_capture()]
        if self.method == OTHER_DRIVE:
            why_not = bench.why_no_analysis() or (None if self._settings.value else self._why_no_settings())
            return [Action("Copy", self.copy_settings, why_not, "Put the text on the clipboard.")]
        if self.method == COEFFICIENTS:
            hint = "The motor will play the move with the model's table, and with the filter."
            return [
                Action("Export…", self.export, bench.why_no_analysis(), "For moves that are not known in advance."),
                Action("Verify on the drive", self.verify_filter, self.why_not_play_move(), hint),
            ]
        waiting = bench.why_no_prediction() or self._shipment.problem or (None if shipment else "Preparing the table…")
        refusal = shipment.refusal if shipment else None
        why_not_verify = waiting or self.why_not_play_move() or refusal
        hint = "The motor will play the original table and the rounded one." if bench.session else ""
        return [
            Action("Export…", self.export, waiting or self._refusal(), "Choose where to write the file."),
            Action("Verify on the drive", self.verify, why_not_verify, hint),
        ]

    def _why_no_settings(self) -> str:
        return self.bench.units.restate(self._settings.problem) or "Preparing the settings…"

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
        bench, view, method, is_table = self.bench, self.document.view, self.method, self.is_table
        self.content.offer(self._contents())
        self.content.choose(method)
        self.format.offer(
            FORMATS if is_table else {suffix: FORMATS[suffix].split(" with")[0] for suffix in COEFFICIENT_FORMATS}
        )
        self.format.choose(bench.settings.text("format"))
        self.drive.choose(view.other_drive)
        self.rate.si, self.torque_constant.si = self.rate_hz, view.torque_constant_nm_a or 0.0
        if self.notes.text() != self.document.project.notes:
            self.notes.setText(self.document.project.notes)
        for field, shown in {
            self.format: method != OTHER_DRIVE,
            self.drive: method == OTHER_DRIVE,
            self.torque_constant: method == OTHER_DRIVE
            and bench.units.effort.name == "A"
            and self.drive.value != "wpilib",
            self.rate: is_table or (method == COEFFICIENTS and bench.session is not None),
            self.notes: is_table and self.format.value in (*FOR_FIRMWARE, ".html"),
        }.items():
            self._form.setRowVisible(field, shown)
        self.refresh_gains_box(self.tuned)
        if is_table:
            self._show_table(method)
            self._show_verification(VERIFY)
        elif method == COEFFICIENTS:
            self._show_coefficients()
            self._show_verification(VERIFY_FILTER)
        else:
            self._show_settings()
        self._facts_card.setVisible(bool(self.facts.rows))

    def _show_table(self, method: str) -> None:
        bench, analysis, prediction = self.bench, self.bench.analysis.value, self.bench.prediction.value
        self.tabs.offer(self.preview, self.plot)
        say(self.about, ABOUT_FORMAT[self.format.value])
        if analysis and prediction:
            move = (self.document.refined_table if method == "refined" else None) or prediction.profile
            inputs = (
                analysis.identification,
                move,
                method,
                self.rate_hz,
                self._link_hz(analysis.identification),
                self.document.track,
                self.document.project.limits,
            )
            self._shipment.want(inputs, partial(prepare, *inputs))
        else:
            self._shipment.forget()
        problem = self._shipment.problem or self._refusal() or self._exceeded()
        advice = analysis and method == "icl" and analysis.identification.validation.recommended != "icl"
        remarks = [analysis.identification.validation.sentence] if analysis and advice else []
        if analysis and prediction and method == "icl":  # only a player can look up where the axis is
            terms = analysis.identification.position_terms
            is_all_mapped = bool(self.format.value in FOR_FIRMWARE and terms and not (terms.slow or terms.spring_a))
            remarks += position_notices(analysis.identification.learned, prediction.profile, is_all_mapped)
        self.warnings.tell(problem or bench.units.restate(listed(remarks)), "error" if problem else "info")
        self.preview.placeholder.setText(bench.why_no_prediction() or "")
        if (shipment := self._shipment.latest) is None:
            self.preview.draw([])
            self.facts.show_rows([])
            return
        table = shipment.table
        axis = current_axis(table.effort_unit)
        name = f"{CONTENTS[table.method]} · {'learned from runs' if table.method == 'refined' else 'predicted'}"
        setpoint, gains = "Target" if table.track == "motor" else "Motor's setpoint", self.gains
        self.preview.set_axes(velocity=("Velocity", bench.units.speed), current=axis)
        self.preview.draw([
            Trace("velocity", setpoint, colour("target"), *_staircase(table, table.velocity_rad_s)),
            Trace("current", name, colour(table.method), *_staircase(table, table.iq_a)),
        ])  # fmt: skip
        self.facts.show_rows([
            ("Rows", f"{len(table):,}"),
            ("Duration", f"{table.duration_s:.3g} s"),
            ("Peak speed", bench.units.speed.text(float(np.abs(table.velocity_rad_s).max()))),
            ("Peak feedforward", axis[1].text(float(np.abs(table.iq_a).max()))),
            *([("Tracks", "The load")] if table.track == "load" else []),
            *([("Position gain", f"{gains.position_per_s:.3g} /s")] if gains and gains.position_per_s else []),
            *([("Model", table.model_hash[:12])] if table.model_hash else []),
        ])  # fmt: skip

    def _show_verification(self, result: str) -> None:
        runs = self.document.runs(result)
        self.show_verdict(self.verdict, result, self.document.view.verdicts.get(result, ""), "info")
        if self.working and self.live.runs:
            self.draw_live()
        else:
            self.show_finished(runs)

    def _show_coefficients(self) -> None:
        analysis = self.bench.analysis.value
        self.tabs.offer(self.friction, self.plot)
        say(self.about, ABOUT_COEFFICIENTS)
        self.warnings.clear()
        self.friction.placeholder.setText(self.bench.why_no_analysis() or "")
        show_friction(self.friction, analysis.identification if analysis else None, self.bench.units)
        self.facts.show_rows(
            analysis.identification.learned.rows(analysis.identification.mechanics) if analysis else []
        )

    def _show_settings(self) -> None:
        analysis, view = self.bench.analysis.value, self.document.view
        self.tabs.offer(self.settings)
        say(self.about, ABOUT_OTHER_DRIVE)
        self.verdict.clear()
        self.warnings.clear()
        self.facts.show_rows([])
        if analysis:
            drive, known, gains, constant = (
                self.drive.value,
                analysis.identification,
                self.document.chosen_gains,
                view.torque_constant_nm_a,
            )
            compute = partial(drive_settings, drive, known, gains=gains, torque_constant_nm_a=constant)
            self._settings.want((drive, known, gains, constant), compute)
        else:
            self._settings.forget()
        self.settings.show_text(self._settings.value or "", self.bench.why_no_analysis() or self._why_no_settings())

    def copy_settings(self) -> None:
        QGuiApplication.clipboard().setText(self._settings.value or "")
        self.banner.tell(f"The settings for {self.drive.currentText()} are on the clipboard.", "good")

    def _choose_content(self) -> None:
        """Coming back to the usual choice is no change, so that it leaves a verification valid."""
        self._choose(export="" if self.content.value == self._usual_method else self.content.value)

    def _choose_rate(self) -> None:
        is_usual = math.isclose(self.rate.si, self._usual_rate_hz, rel_tol=SHOWN_RATE_TOLERANCE)
        self._choose(rate_hz=None if is_usual else self.rate.si)

    def _choose(self, **choice: object) -> None:
        self.banner.clear()
        self.bench.choose(**choice)

    def _remember_format(self) -> None:
        self.bench.settings.setValue("format", self.format.value)
        self.bench.refresh()

    def _note(self, text: str) -> None:
        self.document.project.notes = text
        self.bench.edited()

    def export(self) -> None:
        document, suffix, shipment = self.document, self.format.value, self._shipment.value
        is_table = self.is_table
        name = ("report" if suffix == ".html" else "feedforward") if is_table else COEFFICIENTS
        exceeded = self._exceeded() if is_table else ""
        if exceeded and suffix not in (".py", ".html"):
            buttons = QMessageBox.StandardButton
            if ask(self, f"{exceeded}\n\nExport it all the same?", buttons.Yes | buttons.Cancel) != buttons.Yes:
                return
        path = ask_save(self, self.bench.settings, "Export", name, {suffix: self.format.currentText()})
        if path is None:
            return
        known, gains, inputs = self.identification, self.gains, document.input_files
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
                display=self.bench.units.display,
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
        if shipment := self._shipment.value:
            session, source = self.session, shipment.source
            play = partial(
                verify, session, source, self.rate_hz, identification=self.identification, scale=session.scale
            )
            self._verify(VERIFY, play, source, "quantised", (*PLAYED_INPUTS, "export"))

    def verify_filter(self) -> None:
        if prediction := self.bench.prediction.value:
            play = partial(
                verify_filter,
                self.session,
                self.identification,
                prediction.profile,
                self.rate_hz,
                track=self.document.track,
            )
            self._verify(VERIFY_FILTER, play, prediction.tables["icl"], "filter", PLAYED_INPUTS)

    def _verify(
        self,
        result: str,
        play: Callable[..., Verification],
        reference: FeedforwardTable,
        name: str,
        inputs: Iterable[Input],
    ) -> None:
        gains, made_from = self.gains, self.document.inputs(inputs)

        def finished(verification: Verification) -> None:
            self.document.begin_result(result, made_from)
            self.document.view.verdicts[result] = verification.describe(self.bench.units.display)
            self.document.project.runs[result] = [
                Run(reference.method, reference, verification.reference_run),
                Run(name, verification.table, verification.run),
            ]
            self.bench.edited(keep=True)

        self.tabs.setCurrentWidget(self.plot)
        self.start("Starting the verification", lambda job: play(gains=gains, job=job), finished, moves=True)


def _staircase(table: FeedforwardTable, values: Array) -> tuple[Array, Array]:
    if len(table) > DRAWN_AS_STEPS:
        return table.time_s, values
    return np.add.outer(table.time_s, [-0.499 * table.period_s, 0.499 * table.period_s]).ravel(), values.repeat(2)
