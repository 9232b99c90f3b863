"""Compare: the methods on one move, interleaved and repeated."""

from dataclasses import dataclass
from functools import partial

from PySide6.QtWidgets import QSpinBox

from icl_app import theme
from icl_app.analyst import Derived
from icl_app.document import BEST_SHAPER
from icl_app.pages.playing import MAY_COG, PlayingPage, entries
from icl_app.plots.outcomes import Following, LoadPlot, PositionPlot
from icl_app.widgets.basics import (
    Banner,
    Choice,
    Form,
    allow,
    card,
    check_box,
    column,
    label,
    panel,
    say,
    swatch,
)
from icl_app.widgets.footer import Action
from icl_app.widgets.number import NumberField
from icl_app.widgets.sidebar import StepState
from icl_app.widgets.table import ResultTable
from icl_app.widgets.views import Views
from icl_app.workbench import Workbench
from icl_core.control.load.motion import LoadMotion
from icl_core.control.positioning import default_window_rad
from icl_core.jobs import Job
from icl_core.signals import methods
from icl_core.signals.display import Display, Unit
from icl_core.signals.methods import Run
from icl_core.signals.moves import POSITIONING_MOVES
from icl_core.workflow.compare import Comparison, compare
from icl_core.workflow.comparison import REMEDIES, ScoreTable
from icl_core.workflow.known import Identification
from icl_core.workflow.simulated import IDENTIFIED_CAVEAT, identified_player

METHODS = {
    "pi": "The PI alone, with the gains that were found on the drive.",
    "pi-tuned": "The PI alone, with gains tuned from the capture. They are tried with care first.",
    "physics": "Feedforward from fitted inertia, viscous and Coulomb friction, offset and delay.",
    "icl": "Feedforward from the in-context model.",
    "icl-direct": "The paper's network alone, with no fitted machine model.",
    "filter": "The model as the exported firmware filter, which needs no knowledge of the whole move.",
    "refined": "The table from the Refine page.",
}
TICKED_AT_FIRST = ("pi", "physics", "icl")
EMPTY = "No comparison yet.\nEach method plays the same move in turn, and the traces grow here."
SPREAD = "Mean ± standard deviation over the repeats."
POSITION_LOOP_TIP = "The chip also corrects the position. Refine and Export then use this loop too."
BUTTONS = {"track": ("Track the load", {"track": "load"}), "shape": ("Shape the move", {"shaper": BEST_SHAPER})}
SHARED_GAINS = "Every method runs under them, “PI as found” too."
NO_GAINS = "The log holds no PI gains, so well-tuned ones stand in for those found."


@dataclass(frozen=True, eq=False)
class Scored:
    """A comparison, with all that the page shows worked out off the GUI thread."""

    comparison: Comparison
    tables: dict[str, ScoreTable]  # by the first word of their title
    following: dict[str, Following]  # of each method's last run
    loads: dict[str, LoadMotion]


def scored(runs: tuple[Run, ...], known: Identification | None, window_rad: float | None, display: Display) -> Scored:
    comparison, last = Comparison(runs, known, window_rad), {run.method: run for run in runs}
    tables = {table.title.split()[0]: table for table in comparison.tables(display)}
    following = {method: Following.of(run) for method, run in last.items() if comparison.is_positioning}
    loads = {method: load for method, run in last.items() if (load := comparison.load_of(run))}
    return Scored(comparison, tables, following, loads)


class ComparePage(PlayingPage):
    key, title = "compare", "Compare"
    purpose = "Play the move under each method, and see which tracks best."

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench, EMPTY)
        self.methods = {}
        for method, tip in METHODS.items():
            box = self.methods[method] = check_box(methods.label(method), tip, checked=method in TICKED_AT_FIRST)
            box.clicked.connect(bench.refresh)
        self.where = Choice()
        self.repeats = QSpinBox(minimum=1, maximum=100, value=3)
        self.tuned = self.gains_box()
        form = Form()
        form.add("Run on", self.where, "The drive, or a simulation of the machine that the model identified.")
        form.add("Repeats", self.repeats, "The methods take turns, so that a machine which warms up favours none.")
        self.settling_window = NumberField(unset="not scored")
        self.position_loop = check_box("Close the position loop", POSITION_LOOP_TIP)
        self.position_gain = NumberField(unit=Unit("/s"))
        self._position = Form()
        self._position.add("Window, ±", self.settling_window, "A stop has settled once the position stays this near.")
        self._position.addRow(self.position_loop)
        self._position.add("Position gain", self.position_gain, "Enter 0 for the gain proposed for these PI gains.")
        self._position_card = card("Position", self._position)
        self.position_plot, self.load_plot, self.tabs = PositionPlot(), LoadPlot(), Views()
        self._views = {"Motor": self.plot, "Position": self.position_plot, "Load": self.load_plot}
        for name, view in self._views.items():
            self.tabs.add(view, name)
        self.note = label(role="small", wrap=True)
        self.verdict, self.table = Banner(folded=True), ResultTable()
        scores = column(self.table)
        scores.setContentsMargins(8, 4, 8, 4)
        self._scores_card = panel(scores, "card")
        body = column(self.verdict, self.tabs, self._scores_card, gap=8)
        body.setStretchFactor(self.tabs, 1)
        methods_card = card("Methods", column(*self.methods.values(), gap=4))
        self.arrange(
            [methods_card, card("Runs", form, self.tuned, self.note), self._position_card, None], body, self.tabs
        )
        self._scored: Derived[Scored] = bench.analyst.derived()
        self._first_view_due = True
        self.tabs.currentChanged.connect(self._show_scores)
        self.settling_window.edited.connect(lambda: bench.choose(window_rad=self.settling_window.si or None))
        self.position_loop.clicked.connect(lambda closed: bench.choose(position_loop=closed))
        self.position_gain.edited.connect(lambda: bench.choose(position_per_s=self.position_gain.si or None))
        self._had_drive = False
        self.where.activated.connect(bench.refresh)
        self.repeats.valueChanged.connect(bench.refresh)

    @property
    def simulating(self) -> bool:
        return self.bench.session is None or (self._had_drive and self.where.value == "simulation")

    @property
    def chosen(self) -> list[str]:
        usable = [method for method in METHODS if method != "refined" or self.document.refined_table]
        return [method for method in usable if self.methods[method].isChecked()]

    def state(self) -> StepState:
        if runs := self.document.runs(self.key):
            return self.result_state(self.key, f"{len(runs)} run{'s' * (len(runs) > 1)}, {runs[0].capture.source}")
        return self.ready_unless(self._why_not() if self.bench.prediction.latest else "Needs a prediction")

    def _why_not(self) -> str | None:
        why_not = self.bench.why_no_prediction() if self.simulating else self.why_not_play_move()
        return why_not or (None if self.chosen else "Tick at least one method.")

    def next_actions(self) -> list[Action]:
        if not self.document.prompt:
            return [self.go_to_capture()]
        why_not = self._why_not()
        is_tuned_first = "pi-tuned" in self.chosen and self.document.tuned_gains is None
        count = len(self.chosen) * self.repeats.value()
        hint = (
            "Nothing moves: this is a simulation."
            if self.simulating
            else f"The motor will play the move {count} times{', after a trial of new gains' * is_tuned_first}."
        )
        text = "Simulate" if self.simulating else "Run comparison"
        if self.document.runs(self.key) and not self.document.staleness(self.key) and not self.working:
            prediction = self.bench.prediction.latest
            advice = (
                MAY_COG
                if prediction and prediction.may_cog
                else "For a move that repeats, Refine lowers the error further."
            )
            onward = self.go_to("export", "Next: Export", hint=advice)
            return [onward, Action("Run again", self.compare, why_not, hint)]
        return [Action(text, self.compare, why_not, hint)]

    def refresh(self) -> None:
        session = self.bench.session
        self.where.offer(({"drive": "The drive"} if session else {}) | {"simulation": "A simulation"})
        if session and not self._had_drive:
            self.where.choose("drive")
        self._had_drive = session is not None
        for method, box in self.methods.items():
            box.setIcon(swatch(theme.ink(methods.colour(method))))
            allow(
                box,
                "Refine this move on the Refine page first."
                if method == "refined" and not self.document.refined_table
                else None,
            )
        self.refresh_gains_box(self.tuned)
        real = (
            "Each table first plays at reduced gain, and in full only if that helps."
            if self.live_source() == "measured"
            else ""
        )
        lacks_gains = any(capture.gains is None for capture in self.document.prompt[:1])
        notes = [IDENTIFIED_CAVEAT, NO_GAINS * lacks_gains] if self.simulating else [real]
        say(self.note, "\n\n".join(filter(None, [SHARED_GAINS * bool(self.document.chosen_gains), *notes])))
        self._show_position_choices()
        self._show_result()

    def _show_position_choices(self) -> None:
        view, prediction = self.document.view, self.bench.prediction.latest
        self._position_card.setVisible(bool(self.document.prompt))  # also to undo what stands in a prediction's way
        self.settling_window.set_unit(self.bench.units.position)
        is_scored = self._scored.latest.following if self._scored.latest else view.move in POSITIONING_MOVES
        usual_rad = default_window_rad(prediction.profile) if prediction and is_scored else 0.0
        self.settling_window.si = view.window_rad or usual_rad
        self.position_loop.setChecked(view.position_loop)
        self._position.setRowVisible(self.position_gain, view.position_loop)
        self.position_gain.si = (
            view.position_per_s or (prediction and prediction.gains and prediction.gains.position_per_s) or 0.0
        )

    def _show_result(self) -> None:
        runs, analysis, units = self.document.runs(self.key), self.bench.analysis.value, self.bench.units
        if runs:
            # Another machine's model says nothing of the load in these runs.
            known = analysis.identification if analysis and self.document.is_from_these_captures(self.key) else None
            inputs = (tuple(runs), known, self.document.view.window_rad, units.display)
            self._scored.want(inputs, partial(scored, *inputs))
        else:
            self._scored.forget()
        if self.working and self.live.runs:
            self.draw_live()
        else:
            self.show_finished(runs)
        result = self._scored.latest
        self._scores_card.setVisible(result is not None)
        self.tabs.offer(*(self._views[name] for name in (result.tables if result and not self.working else ["Motor"])))
        if result is None:
            self.verdict.clear()
            return
        comparison = result.comparison
        self._show_verdict(comparison)
        move, source = comparison.runs[0].table.wanted, comparison.source
        self.position_plot.show_runs(
            entries(result.following.items(), source), move, comparison.settling_window_rad, units
        )
        self.load_plot.show_loads(entries(result.loads.items(), "estimated"), units)
        if self._first_view_due and self._scored.value and not self.working:  # the one that the verdict is about
            self._first_view_due = False
            judged = "Load" if comparison.track == "load" or comparison.remedy else "Position"
            self.tabs.setCurrentWidget(self._views[judged if judged in result.tables else "Motor"])
        self._show_scores()

    def _show_verdict(self, comparison: Comparison) -> None:
        """A remedy changes the move and nothing else: the motor waits for the usual button."""
        sentence, remedy = comparison.describe(self.bench.units.display), None
        if comparison.remedy == "shape" and self.document.view.shaper:  # runs do not say that their move was shaped
            sentence = sentence.removesuffix(REMEDIES["shape"])
        elif comparison.remedy:
            name, choice = BUTTONS[comparison.remedy]
            remedy = (name, partial(self.bench.choose, **choice))
        self.show_verdict(self.verdict, self.key, sentence, comparison.tone, remedy)

    def live_source(self) -> str:
        return "simulated" if self.simulating else super().live_source()

    def _show_scores(self) -> None:
        name = next(name for name, view in self._views.items() if view is self.tabs.currentWidget())
        if (result := self._scored.latest) is None or name not in result.tables:
            return
        table, comparison = result.tables[name], result.comparison
        columns = {heading: f"{meaning} {SPREAD}" for heading, meaning in table.columns.items()}
        is_judged = name == ("Load" if comparison.track == "load" and result.loads else "Motor")
        self.table.show_rows(
            {"Method" if name == "Motor" else table.title: ""} | columns | {"Runs": ""},
            [
                [methods.label(method), *cells, str(comparison.scores[method].repeats)]
                for method, cells in table.rows.items()
            ],
            [theme.ink(methods.colour(method)) for method in table.rows],
            list(table.rows).index(comparison.best) if is_judged and comparison.best else None,
        )

    def compare(self) -> None:
        document, identification, profile = self.document, self.identification, self.profile
        session, limits = None if self.simulating else self.session, document.project.limits
        chosen, repeats, on_run = self.chosen, self.repeats.value(), self.recorder(self.key)
        track, gains, tuned_gains, refined = document.track, self.gains, document.tuned_gains, document.refined_table
        tables = {"refined": refined} if refined and "refined" in chosen else {}

        def work(job: Job) -> None:
            player = session or identified_player(identification, limits)
            compare(
                player,
                identification,
                profile,
                chosen,
                repeats=repeats,
                track=track,
                gains=gains,
                tuned_gains=tuned_gains,
                tables=tables,
                on_run=on_run,
                job=job,
            )

        self.tabs.setCurrentWidget(self.plot)
        self._first_view_due = True
        self.start("Starting the comparison", work, moves=session is not None)
