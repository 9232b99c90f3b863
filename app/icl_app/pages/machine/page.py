"""Machine: the model's parameters with their intervals, and the model over the data."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QHeaderView

from icl_app import theme
from icl_app.analyst import Derived
from icl_app.pages.base import Page, scrolling
from icl_app.pages.importing import import_file
from icl_app.pages.machine.evidence import Evidence, Gatherer
from icl_app.plots.plot import Plot
from icl_app.plots.row import Trace
from icl_app.units import PERCENT
from icl_app.widgets.basics import Banner, Choice, Facts, Form, allow, button, card, column, label, listed, say
from icl_app.widgets.check_list import CheckList
from icl_app.widgets.footer import Action
from icl_app.widgets.number import NumberField
from icl_app.widgets.sidebar import StepState
from icl_app.widgets.table import ResultTable
from icl_app.widgets.views import Views
from icl_app.workbench import Workbench
from icl_core.files.export.chart import Chart
from icl_core.identification.datasheet import TOLERANCE
from icl_core.signals import Capture
from icl_core.signals.display import Display
lazy from icl_core.workflow.datasheet.sheet import NOTHING_NEXT, RIPPLE_COLUMNS

# By chart: its tab, the tab's tip, and its rows' shares of the height.
VIEWS = {
    "effort": (
        "Effort",
        "The effort that was measured, and what the model and physics give for the same motion.",
        {"speed": 2, "effort": 5, "residual": 3},
    ),
    "response": (
        "Response",
        "From effort to velocity. The model's curve is for the same motion, so friction bends both alike.",
        {"gain": 4, "phase": 2, "coherence": 2},
    ),
    "friction": ("Friction", "Each point is a recorded effort, less the model's other terms.", {"effort": 1}),
    "travel": ("Position", "The effort that depends on where the axis is.", {"effort": 1}),
    "ripple": ("Ripple", "The largest fine ripple, such as cogging, with its harmonics.", {"effort": 1}),
}
TIPS = {
    "Inertia": "The effort for each unit of acceleration. Each margin is a 95 % interval.",
    "Coulomb friction": "The part of friction that does not grow with speed.",
    "Viscous friction": "The part that does.",
    "Offset": "A constant load, such as gravity, with any difference in friction between the two directions.",
    "Delay": "From the current to the reported velocity. A table leads by this much.",
    "Spring": "A load that grows with the position, within the travel that the capture covered.",
    "Antiresonance": "Where the load swings while the motor stands still.",
    "Resonance": "Where the load swings against the motor.",
    "Stiffness": "Of the belt or coupling between motor and load.",
    "Backlash": "The whole gap between motor and load.",
}
OTHERS = "Tick a log to draw it over this machine, and to see what differs."
NO_OTHERS = "Check the model on another log, or compare another unit or date."


class MachinePage(Page):
    key, title = "machine", "Machine"
    purpose = "Check the model against the data."

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.facts = Facts(TIPS)
        self.advice = label(wrap=True)
        self.sweep_button = button("Set up", self.set_up_sweep, "quiet", tip="Show this sweep on the Capture page.")
        self.log, self.others = Choice(), CheckList("Other logs", most_rows=4)
        self.tolerance = NumberField(unit=PERCENT, low=0, high=1)
        self.tolerance.si = TOLERANCE
        self._form = Form()
        self._form.add("Effort of", self.log, "The log on which the Effort view checks the model.")
        self._form.add("Tolerance", self.tolerance, "A change counts if it exceeds both this and its own uncertainty.")
        self.note = label(role="small", wrap=True)
        add = button("Import…", self.import_log, "quiet", tip="Another log of this machine, or one of another unit.")
        self._cards = [
            card("Parameters", self.facts),
            card("Capture next", self.advice, corner=[self.sweep_button]),
            card("Other logs", self.note, self.others, self._form, corner=[add]),
        ]

        self.verdict, self.views = Banner(folded=True), Views()
        self.plots = {key: Plot(rows, log_x=key == "response") for key, (*_, rows) in VIEWS.items()}
        for key, (name, tip, _) in VIEWS.items():
            self.views.add(self.plots[key], name, tip)
        self.table, self.ripples = ResultTable(), ResultTable()
        self._tables = scrolling(column(self.table, self.ripples, None))
        self.views.add(self._tables, "Table", "Each parameter's interval, and each ripple with its likely source.")
        body = column(self.verdict, self.views, gap=6)
        body.setStretchFactor(self.views, 1)
        self.arrange([*self._cards, None], body, self.views)

        self._evidence: Derived[Evidence] = bench.analyst.derived()
        self._gatherer, self._ticked = Gatherer(), list[str]()
        self._prompt: list[str] = []
        self._drawn: object = None
        self.log.activated.connect(self._show_log)
        self.others.ticked.connect(self._use_ticked)
        self.tolerance.edited.connect(bench.refresh)
        self.views.currentChanged.connect(bench.refresh)

    def state(self) -> StepState:
        analysis = self.bench.analysis
        if not self.document.prompt:
            return StepState("waiting", "Needs a capture")
        if analysis.problem:
            return StepState("failed", "No model")
        if analysis.value is None:
            return StepState("busy", "Reading the capture…")
        load = analysis.value.identification.learned.coupling
        return StepState("done", f"Load swings at {load.antiresonance_hz:.3g} Hz" if load else "No resonance seen")

    def next_actions(self) -> list[Action]:
        if not self.document.prompt:
            return [self.go_to_capture()]
        return [self.go_to("predict", "Next: Predict", self.bench.analysis.problem or None)]

    def reset(self) -> None:
        super().reset()
        self._evidence.forget()
        self._gatherer, self._ticked = Gatherer(), []

    def refresh(self) -> None:
        bench, captures, prompt = self.bench, self.document.project.captures, self.document.view.prompt
        others = [name for name in captures if name not in prompt]
        self._ticked = [name for name in self._ticked if name in others]
        self.others.show_items({name: name for name in others}, self._ticked)
        self.log.offer({name: name for name in (*prompt, *others)})
        if prompt and prompt != self._prompt:  # a new model is first shown on its own capture
            self.log.choose(prompt[0])
        self._prompt = list(prompt)
        say(self.note, "" if self._ticked else OTHERS if others else NO_OTHERS)
        self._form.setRowVisible(self.log, len(captures) > 1)
        self._form.setRowVisible(self.tolerance, bool(self._ticked))
        if analysis := bench.analysis.value:
            display = Display.of(captures[prompt[0]], bench.units.speed.name, self.document.lead_m)
            ticked = {name: captures[name] for name in self._ticked}
            inputs = (analysis.identification, captures[self.log.value], ticked, display, self.tolerance.si)
            key = (*inputs[:2], tuple(ticked.items()), *inputs[3:])
            self._evidence.want(key, partial(self._gatherer.gather, *inputs))
        else:
            self._evidence.forget()
        self._show(self._evidence.latest)

    def _show(self, evidence: Evidence | None) -> None:
        restate, view = self.bench.units.restate, self.views.currentWidget()
        for each in self._cards:
            each.setVisible(evidence is not None)
        if evidence is None:
            why_not = self.bench.why_no_analysis() or self._evidence.problem or "Working out the intervals…"
            self.plots["effort"].placeholder.setText(restate(why_not))
            self.plots["effort"].draw([])
            self.views.offer(self.plots["effort"])
            self.verdict.clear()
            self._drawn = None
            return
        if self._evidence.pending:
            self.verdict.tell("Reading the logs…")
        elif evidence.verdicts and view is not self.plots["effort"]:
            self.verdict.tell(restate(listed(evidence.verdicts)), evidence.tone)
        else:
            fit = f"On {self.log.value}: {evidence.fit}"
            self.verdict.tell(
                restate(listed([fit, *evidence.verdicts])), evidence.tone if evidence.verdicts else "info"
            )
        allow(self.sweep_button, None if self.bench.session else "Connect a drive first.")
        if self._drawn == (evidence, theme.current()):
            return
        self._drawn = (evidence, theme.current())
        self.facts.show_rows(evidence.facts)
        self.advice.setText(evidence.advice[0].sentence if evidence.advice else NOTHING_NEXT)
        self.sweep_button.setVisible(bool(evidence.advice))
        self.plots["effort"].placeholder.setText("The model cannot be checked on this log.")
        for key, chart in evidence.charts.items():
            _draw(self.plots[key], chart)
        offered = (self.plots[key] for key, chart in evidence.charts.items() if chart or key == "effort")
        self.views.offer(*offered, self._tables)
        _fill(self.table, evidence.header, evidence.rows)
        _fill(self.ripples, RIPPLE_COLUMNS, evidence.ripples)
        for index in range(len(RIPPLE_COLUMNS) - 1):  # the source is a sentence, and needs the room
            self.ripples.horizontalHeader().setSectionResizeMode(index, QHeaderView.ResizeMode.ResizeToContents)

    def _show_log(self) -> None:
        self.views.setCurrentWidget(self.plots["effort"])
        self.bench.refresh()

    def _use_ticked(self) -> None:
        self._ticked = self.others.checked
        self.bench.refresh()

    def set_up_sweep(self) -> None:
        if (evidence := self._evidence.latest) and evidence.advice:
            self.document.view.chirp = evidence.advice[0].chirp or self.document.view.chirp
            self.bench.edited()
            self.bench.page_requested.emit("capture")

    def import_log(self, path: Path | None = None) -> None:
        """It joins the project, and the model stays as it is."""
        view = self.document.view
        prompt, lead_m = list(view.prompt), view.lead_m

        def receive(file: Path, capture: Capture) -> None:
            name = self.document.add_capture(file.stem, capture, made_here=False)
            view.prompt, view.lead_m = prompt, lead_m
            self._ticked.append(name)
            self.log.offer({name: name})
            self.bench.edited(keep=True)

        import_file(self, "capture", "Import another log", receive, path)


def _draw(plot: Plot, chart: Chart | None) -> None:
    if chart is None:
        plot.draw([])
        return
    plot.set_x_axis(*chart.x)
    plot.set_axes(**chart.rows)
    plot.draw([Trace(*line) for line in chart.lines], shaded=chart.shaded)


def _fill(table: ResultTable, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table.setVisible(bool(rows))
    table.show_rows(dict.fromkeys(header, ""), rows, ["#00000000"] * len(rows))
