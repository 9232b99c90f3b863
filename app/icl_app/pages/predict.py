"""Predict: a move, and the feedforward current that the model and physics give for it."""

from pathlib import Path
from typing import cast

from PySide6.QtWidgets import QBoxLayout

from icl_app import theme
from icl_app.analyst import Prediction
from icl_app.document import FILE_MOVE
from icl_app.pages.base import Page
from icl_app.pages.importing import import_file
from icl_app.plots.plot import Plot
from icl_app.plots.row import Limit, Trace
from icl_app.plots.tracking import current_axis
from icl_app.widgets.basics import Banner, Choice, Facts, Tone, button, card, column, label, listed, say
from icl_app.widgets.footer import Action
from icl_app.widgets.move_editor import MoveEditor
from icl_app.widgets.sidebar import StepState
from icl_app.workbench import Workbench
from icl_core.signals import Profile
from icl_core.signals.methods import colour
from icl_core.signals.moves import MOVES, Move

KINDS = {kind: kind.capitalize() for kind in MOVES} | {"points": "List of points", FILE_MOVE: "From a file"}
BAND_SIGMAS = 2.0
ADVICE_TONES: dict[str, Tone] = {"icl": "good", "physics": "info", "neither": "error"}
LEARNED_TIPS = {
    "Inertia": "The current for each unit of acceleration.",
    "Offset": "A constant load, such as gravity.",
    "Delay": "From the current to the reported velocity. The table leads by this much.",
    "Spring": "A load that grows with the position, within the travel that the capture covered.",
    "Ripple": "The largest load that repeats with the position, such as cogging or unbalance.",
    "Resonance": "Where the load swings against the motor.",
}


class PredictPage(Page):
    key, title = "predict", "Predict"
    purpose = "Shape a move, and see the feedforward current that it needs."

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.kind = Choice(KINDS)
        self.kind.setAccessibleName("Kind of move")
        self.editor = MoveEditor()
        self.file_name = label(role="muted", wrap=True)
        self.file_button = button("Choose a file…", self.import_move, tip="Time and velocity: text, .xlsx or .mat.")
        self.reset_button = button(
            "Reset", self._reset_move, "quiet", tip="Start again from a move that fits the limits."
        )
        self.summary = label(role="small", wrap=True)
        self._move_card = card(
            "Move", self.kind, self.editor, self.file_name, self.file_button, self.summary, corner=[self.reset_button]
        )
        self._move_layout = cast(QBoxLayout, self._move_card.layout())
        self.learned = Facts(LEARNED_TIPS)
        self._learned_card = card("What the model learned", self.learned)

        self.recommendation, self.warnings = Banner(folded=True), Banner(folded=True)
        self.plot = Plot({"velocity": 3, "travel": 3, "current": 5})
        body = column(self.recommendation, self.plot, self.warnings, gap=8)
        body.setStretchFactor(self.plot, 1)
        self._controls = column(self._move_card, self._learned_card, None)
        self.arrange([self._controls], body)

        self._drawn: object = None
        self.kind.activated.connect(self._choose_kind)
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
        tall = self.editor.points.isVisibleTo(self)
        self._move_layout.setStretchFactor(self.editor, int(tall))
        self._controls.setStretch(0, int(tall))
        self._controls.setStretch(2, int(not tall))
        say(self.file_name, view.move_file if from_file and move else "")
        self.file_button.setVisible(from_file)
        self.reset_button.setVisible(not from_file and move is not None)
        self._learned_card.setVisible(analysis is not None)
        if analysis is not None:
            self.learned.show_rows(analysis.identification.learned.rows(analysis.identification.mechanics))
        if problem := bench.analysis.problem or bench.prediction.problem:
            self.recommendation.tell(bench.units.restate(problem), "error")
        elif analysis is not None and prediction is not None:
            validation = analysis.identification.validation
            self.recommendation.tell(validation.sentence, ADVICE_TONES[validation.recommended])
        else:
            self.recommendation.clear()
        self.plot.placeholder.setText("" if problem else bench.why_no_prediction() or "")
        if prediction is None:
            self.plot.draw([])
            self.warnings.clear()
            say(self.summary, "")
        elif self._drawn != (
            prediction,
            bench.units,
            limits,
            theme.current(),
        ):  # an edit alone redraws nothing, so a drag stays smooth
            self._show_prediction(prediction)
        self._drawn = (prediction, bench.units, limits, theme.current())

    def _show_prediction(self, prediction: Prediction) -> None:
        units, limits = self.bench.units, self.document.project.limits
        profile, model, physics = prediction.profile, prediction.tables["icl"], prediction.tables["physics"]
        axis = current_axis(model.effort_unit)
        self.plot.set_axes(velocity=("Velocity", units.speed), travel=("Travel", units.distance), current=axis)
        position_rad = profile.position_rad
        traces = [
            Trace("velocity", "Target", colour("target"), profile.time_s, profile.velocity_rad_s),
            Trace("travel", "Target", colour("target"), profile.time_s, position_rad),
        ]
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
        peak_a = float(abs(model.iq_a).max())
        peak = (
            f"{axis[1].number(peak_a)} of {limits.max_current_a:g} A"
            if limits and model.effort_unit == "A"
            else axis[1].text(peak_a)
        )
        travel = units.distance.text(float(position_rad.max() - position_rad.min()))
        say(self.summary, f"{profile.duration_s:.3g} s  ·  travel {travel}  ·  peak {peak}")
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

    def import_move(self, path: Path | None = None) -> None:
        def receive(file: Path, profile: Profile) -> None:
            self.document.view.move, self.document.view.move_file = FILE_MOVE, file.name
            self._set_move(profile)

        import_file(self, "profile", "Import a move", receive, path)
