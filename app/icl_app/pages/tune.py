"""Tune PI: gains from the capture or typed in, with the reasons for them, tried under an oscillation guard."""

from dataclasses import dataclass, replace
from functools import partial

from icl_app import theme
from icl_app.analyst import Derived, with_record
from icl_app.document import STEP_RECORD
from icl_app.pages.base import scrolling
from icl_app.pages.playing import PlayingPage, entries
from icl_app.plots.loop import BodePlot, StepPlot
from icl_app.units import HERTZ, PERCENT
from icl_app.widgets.basics import Banner, Facts, Form, button, card, column
from icl_app.widgets.footer import Action
from icl_app.widgets.number import NumberField
from icl_app.widgets.sidebar import StepState
from icl_app.widgets.views import Views
from icl_app.workbench import Workbench
from icl_core.control.judgement import Judgement
from icl_core.control.pi import GAIN_MARGIN_DB, PHASE_MARGIN_DEG
from icl_core.jobs import Job
from icl_core.signals import Capture, FeedforwardTable, PiGains
from icl_core.signals.display import Unit
from icl_core.signals.mechanical import Mechanics
from icl_core.signals.methods import Run, colour
from icl_core.workflow.exporting.export import chip_numbers, recorded_scale
from icl_core.workflow.known import Identification
from icl_core.workflow.simulated import pi_current
from icl_core.workflow.tune import TUNED, Tuning, design_pi, judge_gains, tune

TIPS = {
    "Phase margin": "How much more phase lag the loop could bear. More is calmer and slower.",
    "Gain margin": "How much more gain the loop could bear before it oscillates.",
    "Crossover": "Where the loop's gain last falls through 1.",
    "Bandwidth": "Where the closed loop's gain first falls by 3 dB.",
    "Notch": "In the chip's biquad. Without it, these gains may be unstable.",
    "Position gain": "For a position loop around these gains. Close that loop on the Compare page.",
}
MOTION = "The motor will get short steps of current, and then play a gentle ramp up to ten times as the gains rise."
KEPT = "The gains that were tuned earlier stay on offer."
TRIAL_S = 3.0


@dataclass(frozen=True, eq=False)
class Reasons:
    found: Judgement | None
    new: Judgement
    rows: list[tuple[str, str]]
    chip: list[tuple[str, str]]  # its parameters, where their scaling is known


def reasons(
    known: Identification,
    record: Capture | None,
    found: PiGains | None,
    gains: PiGains | None,
    margins: tuple[float, float],
) -> Reasons:
    """For `gains`, or else for those that meet the margins of phase and gain."""
    known = with_record(known, record)
    new = judge_gains(known, gains or design_pi(known, phase_margin_deg=margins[0], gain_margin_db=margins[1]).gains)
    notch, position_per_s = new.gains.notch, new.position_gain_per_s
    rows = {
        "Notch": notch and HERTZ.text(notch.frequency_hz),
        "Phase margin": f"{new.phase_margin_deg:.0f}°",
        "Gain margin": f"{new.gain_margin_db:.0f} dB",
        "Crossover": HERTZ.text(new.crossover_hz),
        "Bandwidth": new.step is not None and HERTZ.text(new.bandwidth_hz),
        "Overshoot": new.overshoot is not None and PERCENT.text(new.overshoot, 2),
        "Position gain": position_per_s and f"{position_per_s:.3g} /s",
    }
    chip = [(name, str(value)) for name, value in (chip_numbers(new.gains, recorded_scale(known)) or {}).items()]
    before = judge_gains(known, found) if found and found.kp_a_s_rad else None
    return Reasons(before, new, [(name, text) for name, text in rows.items() if text], chip)


class TunePage(PlayingPage):
    key, title = "tune", "Tune PI"
    purpose = "Better velocity-loop gains from the same capture."

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench, "A run under the gains found, and one under the new gains, will be shown here.")
        self.phase = NumberField(PHASE_MARGIN_DEG, Unit("°"), low=20, high=80)
        self.gain = NumberField(GAIN_MARGIN_DB, Unit("dB"), low=3, high=40)
        self.kp, self.ki = NumberField(low=1e-9), NumberField()
        self.tuned = self.gains_box()
        margins, gains = Form(), Form()
        margins.add("Phase margin", self.phase, TIPS["Phase margin"])
        margins.add("Gain margin", self.gain, TIPS["Gain margin"])
        for name, field in (("kp", self.kp), ("ki", self.ki)):
            gains.add(name, field, "Type gains of your own to see them judged.")
            field.edited.connect(self._type)
        self.facts = Facts(TIPS)
        self.reset_button = button("Reset", self._forget_typed, "quiet", tip="Forget the gains that you typed.")
        self._gains_card = card("Gains", gains, self.tuned, self.facts, corner=[self.reset_button])

        self.chip = Facts(wide=True)
        self._chip_view = scrolling(column(card("These gains as the chip's parameters", self.chip), None))
        self.verdict, self.tabs = Banner(folded=True), Views()
        self.loops: dict[str, BodePlot | StepPlot] = {
            "Open loop": BodePlot(closed=False),
            "Closed loop": BodePlot(closed=True),
            "Step": StepPlot(),
        }
        for name, view in {**self.loops, "Runs": self.plot, "Chip": self._chip_view}.items():
            self.tabs.add(view, name)
        body = column(self.verdict, self.tabs, gap=8)
        body.setStretchFactor(self.tabs, 1)
        self.arrange([card("Margins, at least", margins), self._gains_card, None], body, self.tabs)

        self._reasons: Derived[Reasons] = bench.analyst.derived()
        self._tuned_for = self._margins
        self._drawn: object = None
        for field in (self.phase, self.gain):
            field.edited.connect(self._forget_typed)
        self.tabs.currentChanged.connect(bench.refresh)

    @property
    def _margins(self) -> tuple[float, float]:
        return self.phase.si, self.gain.si

    @property
    def typed(self) -> PiGains | None:
        return self.document.project.gains.get("typed")

    def state(self) -> StepState:
        if self.key not in self.document.view.verdicts:
            return StepState("waiting", "Better feedback gains")
        summary = "In use" if self.document.chosen_gains else "Tried" if self.document.tuned_gains else "Proposed only"
        return self.result_state(self.key, summary)

    def next_actions(self) -> list[Action]:
        bench, shown = self.bench, self._reasons.value
        unstable = shown.new.sentence if shown and shown.new.step is None else None
        unjudged = self._reasons.problem or unstable or (None if shown else "Judging the gains…")
        if bench.session is None:
            hint = "Without a drive, the gains are only simulated."
            return [Action("Simulate", self.simulate, bench.why_no_prediction() or unjudged, hint)]
        why_not = bench.why_not_play() or unjudged
        if self.typed:
            return [Action("Try these gains", self.tune, why_not, MOTION)]
        if self.document.tuned_gains and self._tuned_for == self._margins and not self.working:
            onward = self.go_to("compare", "Next: Compare", hint="Compare now offers these gains.")
            return [onward, Action("Tune again", self.tune, why_not, MOTION)]
        return [Action("Tune", self.tune, why_not, MOTION)]

    def refresh(self) -> None:
        document, analysis = self.document, self.bench.analysis.value
        if analysis:
            known = analysis.identification
            gains = self.typed or (document.tuned_gains if self._tuned_for == self._margins else None)
            inputs = (known, document.step_record, known.captures[0].gains, gains, self._margins)
            self._reasons.want(inputs, partial(reasons, *inputs))
        else:
            self._reasons.forget()
        self._show_reasons(self._reasons.latest)
        self.refresh_gains_box(self.tuned)
        if self.working and self.live.runs:
            self.draw_live()
        else:
            self.show_finished(document.runs(self.key))
        shown = self._reasons.latest
        if self.tabs.currentWidget() is self.plot:
            verdict = document.view.verdicts.get(self.key, "")
            self.show_verdict(
                self.verdict, self.key, verdict, "good" if document.tuned_gains and KEPT not in verdict else "warning"
            )
        else:
            self.verdict.tell(*((shown.new.sentence, shown.new.tone) if shown else (self._reasons.problem, "error")))

    def _show_reasons(self, shown: Reasons | None) -> None:
        effort, gains = self.bench.units.effort.name, self.typed or (shown.new.gains if shown else None)
        self._gains_card.setVisible(gains is not None)
        self.reset_button.setVisible(self.typed is not None)
        self.facts.show_rows(shown.rows if shown else [])
        self.chip.show_rows(shown.chip if shown else [])
        self.tabs.offer(*self.loops.values(), self.plot, self._chip_view if self.chip.rows else None)
        if gains and self.document.prompt:
            size, distance = Mechanics.of(self.document.prompt[0]).distance
            self.kp.set_unit(Unit(f"{effort}·s/{distance}", size))
            self.ki.set_unit(Unit(f"{effort}/{distance}", size))
            self.kp.si, self.ki.si = gains.kp_a_s_rad, gains.ki_a_rad
        for plot in self.loops.values():
            plot.placeholder.setText("" if shown else self.bench.why_no_analysis() or "")
        if self._drawn == (drawn := (shown, theme.current())):
            return
        self._drawn = drawn
        loops = entries([("pi", shown.found)], "predicted") if shown and shown.found else {}
        if shown:
            loops[f"{'Typed' if self.typed else 'New'} gains · predicted"] = (colour("icl"), shown.new)
        for plot in self.loops.values():
            plot.show_loops(loops)

    def live_duration_s(self) -> float:
        return TRIAL_S

    def _type(self) -> None:
        shown = self._reasons.latest
        before = self.typed or (shown.new.gains if shown else PiGains(0, 0))
        self.document.project.gains["typed"] = replace(before, kp_a_s_rad=self.kp.si, ki_a_rad=self.ki.si)
        self._show_loop()

    def _forget_typed(self) -> None:
        self.document.project.gains.pop("typed", None)
        self._show_loop()

    def _show_loop(self) -> None:
        if self.tabs.currentWidget() is self.plot:
            self.tabs.setCurrentIndex(0)
        self.bench.edited()

    def simulate(self) -> None:
        if (shown := self._reasons.value) is None:
            return
        known, table = self.identification, FeedforwardTable.without_feedforward(self.profile)
        gains = {"pi": known.captures[0].gains, TUNED: shown.new.gains}

        def work(_: Job) -> list[Run]:
            return [Run(method, table, pi_current(known, table, each)) for method, each in gains.items() if each]

        sentence = f"{shown.new.sentence} They have not been tried on a machine."
        self.tabs.setCurrentWidget(self.plot)
        self.start("Simulating", work, partial(self._keep, self.document.inputs(("machine", "captures")), sentence))

    def tune(self) -> None:
        inputs, margins = self.document.inputs(("machine", "captures")), self._margins
        session, known, typed = self.session, self.identification, self.typed

        def work(job: Job) -> Tuning:
            return tune(session, known, phase_margin_deg=margins[0], gain_margin_db=margins[1], gains=typed, job=job)

        def finished(tuning: Tuning) -> None:
            self._tuned_for = margins
            proven, records = tuning.gains if tuning.accepted else None, tuning.identification.records
            self._keep(inputs, tuning.describe(self.bench.units.display), list(tuning.runs), proven, *records[-1:])

        self.tabs.setCurrentWidget(self.plot)
        self.start("Designing PI gains", work, finished, moves=True)

    def _keep(
        self,
        inputs: dict[str, str],
        sentence: str,
        runs: list[Run],
        proven: PiGains | None = None,
        record: Capture | None = None,
    ) -> None:
        """Only gains that passed their trial may be used."""
        document, project = self.document, self.document.project
        if document.tuned_gains and proven is None:  # a failed trial or a simulation costs no gains that are proven
            sentence += f" {KEPT}"
        else:
            project.gains.pop("tuned", None)
            project.runs.pop(STEP_RECORD, None)
        document.begin_result(self.key, inputs)
        document.view.verdicts[self.key], project.runs[self.key] = sentence, runs
        if proven:
            project.gains["tuned"] = proven
            project.gains.pop("typed", None)
        if record:
            played = FeedforwardTable(record.time_s, 0 * record.time_s, record.iq_a)
            project.runs[STEP_RECORD] = [Run(STEP_RECORD, played, record)]
        self.bench.edited(keep=True)
