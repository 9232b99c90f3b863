"""Predict: a move, and the feedforward current that the model and physics give for it."""

from pathlib import Path
from typing import cast

from PySide6.QtWidgets import QBoxLayout

from icl_app import theme
from icl_app.analyst import Prediction
from icl_app.dialogs.files import ask_save
from icl_app.document import BEST_SHAPER, FILE_MOVE
from icl_app.pages.base import Page
from icl_app.pages.importing import import_file
from icl_app.pages.playing import MAY_COG, entries
from icl_app.plots.outcomes import LoadPlot
from icl_app.plots.plot import Plot
from icl_app.plots.row import Limit, Trace
from icl_app.plots.tracking import current_axis
from icl_app.widgets.basics import Banner, Choice, Form, Tone, button, card, column, label, listed, say
from icl_app.widgets.footer import Action
from icl_app.widgets.move_editor import MoveEditor
from icl_app.widgets.sidebar import StepState
from icl_app.widgets.views import Views
from icl_app.workbench import Workbench
from icl_core.control.load.shaper import SHAPERS
from icl_core.identification.validation import Validation
from icl_core.signals import Profile
from icl_core.signals.methods import colour
from icl_core.signals.moves import MOVES, Move
from icl_core.workflow.load import export_impulses

KINDS = {"point-to-point": "Point to point", "targets": "List of targets"}
KINDS |= {kind: kind.capitalize() for kind in MOVES} | {"points": "List of speeds", FILE_MOVE: "From a file"}
TRACKS = {"motor": "The motor", "load": "The load"}
TRACK_TIP = "Which of the two is to follow the move. Holding the motor on its target leaves the load to ring."
HARMS_LOAD = "But with the motor held on its target, the load follows worse than under physics."
SHAPING_TIP = "Spend a little time, so that the move does not excite the resonance."
BAND_SIGMAS = 2.0
ADVICE_TONES: dict[str, Tone] = {"icl": "good", "physics": "info", "neither": "error"}


class PredictPage(Page):
    key, title = "predict", "Predict"
    purpose = "Shape a move, and see the feedforward current that it needs."

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.kind = Choice(KINDS)
        self.kind.setAccessibleName("Kind of move")
        self.editor = MoveEditor()
        self.file_name = label(role="muted", wrap=True)
        self.file_button = button(
            "Choose a file…", self.import_move, tip="Time, and velocity or position: text, .xlsx or .mat."
        )
        self.reset_button = button(
            "Reset", self._reset_move, "quiet", tip="Start again from a move that fits the limits."
        )
        self.summary = label(role="small", wrap=True)
        self._move_card = card(
            "Move", self.kind, self.editor, self.file_name, self.file_button, self.summary, corner=[self.reset_button]
        )
        self._move_layout = cast(QBoxLayout, self._move_card.layout())
        self.track = Choice(TRACKS)
        self.shaper = Choice(
            {"": "None", BEST_SHAPER: "The best for this move"}
            | {kind: words[0].upper() + words[1:] for kind, words in SHAPERS.items()}
        )
        self.load_note = label(role="small", wrap=True)
        self.impulses_button = button(
            "Save impulses…", self.save_impulses, "quiet", tip="The shaper, for your own firmware."
        )
        form = Form()
        form.add("Track", self.track, TRACK_TIP)
        form.add("Shaping", self.shaper, SHAPING_TIP)
        self.ripple_note = label(role="small", wrap=True)
        self.sweep_button = button("Go to Capture", self.go_to_capture().run, "quiet")
        self._ripple_card = card("Ripple", self.ripple_note, corner=[self.sweep_button])
        self._load_card = card("Sprung load", form, self.load_note, corner=[self.impulses_button])

        self.recommendation, self.warnings = Banner(folded=True), Banner(folded=True)
        self.plot = Plot({"velocity": 3, "travel": 3, "current": 5})
        self.load_plot, self.tabs = LoadPlot(), Views()
        self.tabs.add(self.plot, "Feedforward", "The move, and the current that it needs.")
        self.tabs.add(self.load_plot, "Load", "How the load will follow, simulated on the identified machine.")
        body = column(self.recommendation, self.tabs, self.warnings, gap=8)
        body.setStretchFactor(self.tabs, 1)
        self._controls = column(self._move_card, self._load_card, self._ripple_card, None)
        self.arrange([self._controls], body, self.tabs)

        self._drawn: object = None
        self.kind.activated.connect(self._choose_kind)
        self.track.activated.connect(lambda: bench.choose(track=self.track.value))
        self.shaper.activated.connect(lambda: bench.choose(shaper=self.shaper.value))
        self.tabs.currentChanged.connect(bench.refresh)
        self.editor.edited.connect(self._set_move)
        self.editor.refused.connect(self._refuse)

    def state(self) -> StepState:
        bench = self.bench
        if not self.document.prompt:
            return StepState("waiting", "Needs a capture")
        if bench.analysis.problem or bench.prediction.problem:
            return StepState("failed", "No prediction")
        if bench.analysis.pending:
            return StepState("busy", "Reading the capture…")
        if bench.prediction.latest is None:
            return StepState("ready", "Choose a move")
        if self.document.prompt_is_foreign:
            return StepState("stale", "From another set-up")
        return StepState(
            "done", f"{KINDS.get(self.document.view.move, 'Move')}, {bench.prediction.latest.profile.duration_s:.3g} s"
        )

    def next_actions(self) -> list[Action]:
        if not self.document.prompt:
            return [self.go_to_capture()]
        why_not = None if self.bench.prediction.latest else self.bench.why_no_prediction()
        return [
            self.go_to("compare", "Next: Compare", why_not, "See how well each table tracks before you use one."),
            self.go_to("export", "Skip to Export", why_not),
        ]

    def refresh(self) -> None:
        bench, view, move = self.bench, self.document.view, self.document.move
        analysis, prediction, limits = bench.analysis.latest, bench.prediction.latest, self.document.project.limits
        self.kind.choose(view.move)
        from_file = view.move == FILE_MOVE or isinstance(move, Profile)
        top_speed_rad_s = analysis.top_speed_rad_s if analysis else 1.0
        self.editor.show_move(None if isinstance(move, Profile) else move, bench.units, top_speed_rad_s)
        self.editor.setVisible(move is not None and not from_file)
        tall = self.editor.has_table
        self._move_layout.setStretchFactor(self.editor, int(tall))
        self._controls.setStretch(0, int(tall))
        self._controls.setStretch(3, int(not tall))
        say(self.file_name, view.move_file if from_file and move else "")
        self.file_button.setVisible(from_file)
        self.reset_button.setVisible(not from_file and move is not None)
        if problem := bench.analysis.problem or bench.prediction.problem:
            self.recommendation.tell(bench.units.restate(problem), "error")
        elif analysis is not None and prediction is not None:
            self._recommend(analysis.identification.validation, prediction)
        else:
            self.recommendation.clear()
        self.plot.placeholder.setText("" if problem else bench.why_no_prediction() or "")
        self._show_load(prediction)
        self._show_ripple(prediction)
        drawn = (prediction, bench.units, limits, theme.current(), self.tabs.currentWidget())
        if prediction is None:
            self.plot.draw([])
            self.warnings.clear()
            say(self.summary, "")
        elif drawn != self._drawn:  # an edit alone redraws nothing, so a drag stays smooth
            if self.tabs.currentWidget() is self.plot:
                self._draw(prediction)
            else:
                self.load_plot.show_loads(entries(prediction.loads.items(), "simulated"), bench.units)
            self._describe(prediction)
        self._drawn = drawn

    def _recommend(self, validation: Validation, prediction: Prediction) -> None:
        if validation.recommended == "icl" and prediction.harms_load:
            remedy = ("Track the load", lambda: self.bench.choose(track="load"))
            self.recommendation.tell(f"{validation.sentence} {HARMS_LOAD}", "warning", remedy)
        else:
            self.recommendation.tell(validation.sentence, ADVICE_TONES[validation.recommended])

    def _show_ripple(self, prediction: Prediction | None) -> None:
        analysis, may_cog = self.bench.analysis.latest, bool(prediction and prediction.may_cog)
        sentences = [analysis.ripple.sentence] if analysis and analysis.ripple else []
        self.ripple_note.setText(self.bench.units.restate(" ".join([*sentences, *[MAY_COG] * may_cog])))
        self.sweep_button.setVisible(may_cog and self.bench.session is not None)
        self._ripple_card.setVisible(bool(self.ripple_note.text()))

    def _show_load(self, prediction: Prediction | None) -> None:
        analysis, units = self.bench.analysis.latest, self.bench.units
        self._load_card.setVisible(bool(analysis and analysis.identification.load_mode))
        self.track.choose(self.document.track)
        self.shaper.choose(self.document.view.shaper)
        shaping, loads = (prediction.shaping, prediction.loads) if prediction else (None, {})
        self.tabs.offer(self.plot, self.load_plot if loads else None)
        self.impulses_button.setVisible(shaping is not None)
        errors = [units.speed.text(loads[method].rmse_rad_s) for method in ("icl", "physics") if loads]
        scores = "The load's RMS error will be {}; with physics, {}.".format(*errors) if errors else ""
        say(self.load_note, f"{scores} {shaping.describe(units.display)}" if shaping else scores)

    def _draw(self, prediction: Prediction) -> None:
        units, limits = self.bench.units.for_move(self.document.move), self.document.project.limits
        profile, model, physics = prediction.profile, prediction.tables["icl"], prediction.tables["physics"]
        travel = "Travel" if profile.stated_position_rad is None else "Position"
        self.plot.set_axes(
            velocity=("Velocity", units.speed), travel=(travel, units.distance), current=current_axis(model.effort_unit)
        )
        traces = [
            Trace(
                "velocity",
                "Target",
                colour("target"),
                profile.time_s,
                profile.velocity_rad_s,
                "dashed" if prediction.loads else "thin",
            ),
            Trace("travel", "Target", colour("target"), profile.time_s, profile.position_rad),
        ]
        if model.track == "load":
            traces.append(Trace("velocity", "Motor's setpoint", colour("measured"), model.time_s, model.velocity_rad_s))
        if load := prediction.loads.get("icl"):
            traces.append(Trace("velocity", "Load · simulated", colour("refined"), load.time_s, load.velocity_rad_s))
        if pi := prediction.pi_alone:
            traces.append(Trace("current", "PI alone · simulated", colour("pi"), pi.time_s, pi.iq_a))
        band = None if model.iq_std_a is None else BAND_SIGMAS * model.iq_std_a
        traces += [
            Trace("current", "Physics · predicted", colour("physics"), physics.time_s, physics.iq_a, "bold"),
            Trace(
                "current", f"Model ±{BAND_SIGMAS:g}σ · predicted", colour("icl"), model.time_s, model.iq_a, "bold", band
            ),
        ]
        lines = []
        if limits:
            sizes = {"velocity": limits.max_speed_rad_s} | (
                {"current": limits.max_current_a} if model.effort_unit == "A" else {}
            )
            lines = [Limit(key, sign * size) for key, size in sizes.items() for sign in (-1, 1)]
            lines += [Limit("travel", end) for end in limits.travel_rad or ()]
        self.plot.draw(
            traces, lines, {"Beyond the capture": [span for each in prediction.uncovered for span in each.spans_s]}
        )

    def _describe(self, prediction: Prediction) -> None:
        units, limits = self.bench.units.for_move(self.document.move), self.document.project.limits
        profile, model = prediction.profile, prediction.tables["icl"]
        peak_a, position_rad = float(abs(model.iq_a).max()), profile.position_rad
        peak = (
            f"{units.effort.number(peak_a)} of {limits.max_current_a:g} A"
            if limits and model.effort_unit == "A"
            else units.effort.text(peak_a)
        )
        travel = units.distance.text(float(position_rad.max() - position_rad.min()))
        parts = (f"{profile.duration_s:.3g} s", f"travel {travel}", f"peak {peak}")
        say(self.summary, " · ".join(part.replace(" ", "\N{NO-BREAK SPACE}") for part in parts))
        doubts = [prediction.misfit, *prediction.cautions, *(each.message for each in prediction.uncovered)]
        if analysis := self.bench.analysis.latest:
            doubts += analysis.model_notices
        self.warnings.tell(
            units.restate(listed([each for each in doubts if each])), "error" if prediction.misfit else "warning"
        )

    def _choose_kind(self) -> None:
        self.banner.clear()
        self.document.view.move = self.kind.value
        self.bench.edited()
        if self.kind.value == FILE_MOVE and self.document.move is None:
            self.import_move()

    def _set_move(self, move: Move | Profile) -> None:
        self.banner.clear()
        self.document.project.moves[self.document.view.move] = move
        self.bench.edited()

    def _reset_move(self) -> None:
        kind, before = self.document.view.move, self.document.project.moves.pop(self.document.view.move)

        def undo() -> None:
            self.document.view.move = kind
            self._set_move(before)

        self.banner.tell("The move is reset.", "info", ("Undo", undo))
        self.bench.edited()

    def _refuse(self, message: str) -> None:
        self.banner.tell(message, "error")
        self.bench.refresh()

    def save_impulses(self) -> None:
        prediction, formats = self.bench.prediction.latest, {".csv": "CSV", ".json": "JSON"}
        shaping, inputs = prediction and prediction.shaping, self.document.input_files
        if shaping and (path := ask_save(self, self.bench.settings, "Save the impulses", "shaper", formats)):
            self.start(
                "Saving", lambda _: export_impulses(path, shaping, inputs=inputs), lambda _: self.tell_saved(path)
            )

    def import_move(self, path: Path | None = None) -> None:
        def receive(file: Path, profile: Profile) -> None:
            self.document.view.move, self.document.view.move_file = FILE_MOVE, file.name
            self._set_move(profile)

        import_file(self, "profile", "Import a move", receive, path)
