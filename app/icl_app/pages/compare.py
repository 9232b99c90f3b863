"""Compare: the methods on one move, interleaved and repeated."""

from functools import partial

from PySide6.QtWidgets import QSpinBox

from icl_app import theme
from icl_app.analyst import Derived
from icl_app.pages.playing import PlayingPage
from icl_app.plots.tracking import current_axis
from icl_app.units import MILLISECONDS, Unit
from icl_app.widgets.basics import Banner, Choice, Form, allow, card, check_box, column, label, panel, say, swatch
from icl_app.widgets.footer import Action
from icl_app.widgets.sidebar import StepState
from icl_app.widgets.table import ResultTable
from icl_app.workbench import Workbench
from icl_core.control.metrics import Spread
from icl_core.jobs import Job
from icl_core.signals import methods
from icl_core.signals.methods import Run
from icl_core.workflow.compare import Comparison, compare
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
SETTLING = (
    "From the start of a hold until the error stays within 2 % of the peak speed, in the slowest hold. "
    "A hold that never settles counts with its whole length."
)
NO_GAINS = "The log holds no PI gains, so well-tuned ones stand in for those found."


def scored(runs: tuple[Run, ...]) -> Comparison:
    comparison = Comparison(runs)
    comparison.scores  # noqa: B018 (computed here, off the GUI thread)
    return comparison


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
        self.note = label(role="small", wrap=True)
        self.verdict, self.table = Banner(folded=True), ResultTable()
        scores = column(self.table)
        scores.setContentsMargins(8, 4, 8, 4)
        self._scores_card = panel(scores, "card")
        body = column(self.verdict, self.plot, self._scores_card, gap=8)
        body.setStretchFactor(self.plot, 1)
        self.arrange([card("Methods", *self.methods.values()), card("Runs", form, self.tuned, self.note), None], body)
        self._comparison: Derived[Comparison] = bench.analyst.derived()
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
        count = len(self.chosen) * self.repeats.value()
        hint = (
            "Nothing moves: this is a simulation."
            if self.simulating
            else f"The motor will play the move {count} times."
        )
        text = "Simulate" if self.simulating else "Run comparison"
        if self.document.runs(self.key) and not self.document.staleness(self.key) and not self.working:
            onward = self.go_to(
                "export", "Next: Export", hint="For a move that repeats, Refine lowers the error further."
            )
            return [onward, Action("Run again", self.compare, why_not, hint)]
        return [Action(text, self.compare, why_not, hint)]

    def refresh(self) -> None:
        session, runs = self.bench.session, self.document.runs(self.key)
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
        say(self.note, "\n\n".join([IDENTIFIED_CAVEAT, *[NO_GAINS] * lacks_gains]) if self.simulating else real)
        if runs:
            self._comparison.want(tuple(runs), partial(scored, tuple(runs)))
        else:
            self._comparison.forget()
        comparison = self._comparison.latest
        self._scores_card.setVisible(comparison is not None)
        self.show_verdict(self.verdict, self.key, comparison.sentence if comparison else "")
        if comparison:
            self._show_scores(comparison)
        if self.working and self.live.runs:
            self.draw_live()
        else:
            self.show_finished(runs)

    def live_source(self) -> str:
        return "simulated" if self.simulating else super().live_source()

    def _show_scores(self, comparison: Comparison) -> None:
        speed, current = self.bench.units.speed, self.bench.units.effort
        spread = "Mean ± standard deviation over the repeats."
        columns = {
            "Method": "",
            f"RMS error ({speed.name})": f"The root mean square of target minus velocity. {spread}",
            f"Peak error ({speed.name})": f"The largest difference from the target. {spread}",
            "Settling (ms)": f"{SETTLING} {spread}",
            f"RMS {current_axis(current.name)[0].lower()} ({current.name})": f"What heats the motor. {spread}",
            "Runs": "",
        }
        scores = comparison.scores
        rows = [
            [
                methods.label(method),
                _text(each.rmse_rad_s, speed),
                _text(each.peak_error_rad_s, speed),
                _text(each.settling_time_s, MILLISECONDS),
                _text(each.rms_current_a, current),
                str(each.repeats),
            ]
            for method, each in scores.items()
        ]
        errors = list(comparison.rmse_rad_s.values())
        self.table.show_rows(
            columns, rows, [theme.ink(methods.colour(method)) for method in scores], errors.index(min(errors))
        )

    def compare(self) -> None:
        document, identification, profile = self.document, self.identification, self.profile
        session, limits = None if self.simulating else self.session, document.project.limits
        chosen, repeats, on_run = self.chosen, self.repeats.value(), self.recorder(self.key)
        gains, tuned_gains, refined = document.chosen_gains, document.tuned_gains, document.refined_table
        tables = {"refined": refined} if refined and "refined" in chosen else {}

        def work(job: Job) -> None:
            player = session or identified_player(identification, limits)
            compare(
                player,
                identification,
                profile,
                chosen,
                repeats=repeats,
                gains=gains,
                tuned_gains=tuned_gains,
                tables=tables,
                on_run=on_run,
                job=job,
            )

        self.start("Starting the comparison", work, moves=session is not None)


def _text(spread: Spread | None, unit: Unit) -> str:
    if spread is None:
        return "–"
    mean = unit.number(spread.mean)
    decimals = len(mean.partition(".")[2])
    return mean if spread.std is None or "e" in mean else f"{mean} ± {spread.std / unit.si:.{decimals}f}"
