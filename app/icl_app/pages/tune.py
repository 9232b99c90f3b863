"""Tune PI: gains from the capture, with stated margins, tried under an oscillation guard."""

from dataclasses import dataclass
from functools import partial

from icl_app.pages.playing import PlayingPage
from icl_app.widgets.basics import Banner, Facts, Form, card, column, label
from icl_app.widgets.footer import Action
from icl_app.widgets.number import NumberField
from icl_app.widgets.sidebar import StepState
from icl_app.workbench import Workbench
from icl_core.control.pi import GAIN_MARGIN_DB, PHASE_MARGIN_DEG
from icl_core.drive.tmc9660.units import ChipScale
from icl_core.jobs import Job
from icl_core.signals import FeedforwardTable, PiGains, Profile
from icl_core.signals.display import Unit
from icl_core.signals.methods import Run
from icl_core.workflow.known import Identification
from icl_core.workflow.session import Session
from icl_core.workflow.simulated import pi_current
from icl_core.workflow.tune import chip_numbers, design_pi, tune

EXPLAINED = (
    "The gains respect the loop's delay and any resonance. They are tried in rising steps, "
    "and dropped at the first sign of oscillation. Nothing stays on the chip."
)
PHASE_TIP = "How much more phase lag the loop could bear. More is calmer and slower."
GAIN_TIP = "How much more gain the loop could bear before it oscillates."
TRIAL_S = 3.0


@dataclass(frozen=True)
class Outcome:
    sentence: str
    rows: list[tuple[str, str]]
    proven: PiGains | None  # only gains that passed their trial may be used
    runs: list[Run]


def propose(
    known: Identification, move: Profile | None, session: Session | None, phase_deg: float, gain_db: float, job: Job
) -> Outcome:
    """Without a drive, `move` is simulated in place of the trial."""
    captures, proven = known.captures, None
    if session is None:
        design = design_pi(captures, phase_margin_deg=phase_deg, gain_margin_db=gain_db)
        sentence = f"{design.sentence} They have not been tried on a machine."
        gains = {"pi": captures[0].gains, "pi-tuned": design.gains}
        table = FeedforwardTable.without_feedforward(move) if move else None
        runs = [Run(method, table, pi_current(known, table, each)) for method, each in gains.items() if each and table]
    else:
        tuning = tune(session, captures, phase_margin_deg=phase_deg, gain_margin_db=gain_db, job=job)
        design, sentence, runs = tuning.design, tuning.sentence, list(tuning.runs)
        proven = tuning.gains if tuning.accepted else None
    effort = captures[0].effort_unit
    chip = chip_numbers(design.gains, ChipScale.from_notes(captures[0].notes)) or {}
    rows = [
        ("kp", f"{design.gains.kp_a_s_rad:.4g} {effort}·s/rad"),
        ("ki", f"{design.gains.ki_a_rad:.4g} {effort}/rad"),
        ("Crossover", f"{design.crossover_hz:.3g} Hz"),
        ("Phase margin", f"{design.phase_margin_deg:.0f}°"),
        ("Gain margin", f"{design.gain_margin_db:.0f} dB"),
        *((name, str(value)) for name, value in chip.items()),
    ]
    return Outcome(sentence, rows, proven, runs)


class TunePage(PlayingPage):
    key, title = "tune", "Tune PI"
    purpose = "Better velocity-loop gains from the same capture."

    def __init__(self, bench: Workbench) -> None:
        super().__init__(
            bench, "No tuning yet.\nA run under the gains found, and one under the new gains, will be shown here."
        )
        self.phase = NumberField(PHASE_MARGIN_DEG, Unit("°"), low=20, high=80)
        self.gain = NumberField(GAIN_MARGIN_DB, Unit("dB"), low=3, high=40)
        self.tuned = self.gains_box()
        form = Form()
        form.add("Phase margin", self.phase, PHASE_TIP)
        form.add("Gain margin", self.gain, GAIN_TIP)
        self.facts = Facts(
            {
                "Crossover": "Where the loop's gain last falls through 1.",
                "Phase margin": PHASE_TIP,
                "Gain margin": GAIN_TIP,
            }
        )
        self._gains_card = card("Proposed gains", self.facts, self.tuned)
        self.verdict = Banner(folded=True)
        body = column(self.verdict, self.plot, gap=8)
        body.setStretchFactor(self.plot, 1)
        self.arrange(
            [card("Margins, at least", form, label(EXPLAINED, "small", wrap=True)), self._gains_card, None], body
        )

    def state(self) -> StepState:
        if not self.document.view.tuning:
            return StepState("waiting", "Better feedback gains")
        summary = "In use" if self.document.chosen_gains else "Tried" if self.document.tuned_gains else "Proposed only"
        return self.result_state(self.key, summary)

    def next_actions(self) -> list[Action]:
        if self.bench.session is None:
            return [
                Action(
                    "Propose gains",
                    self.tune,
                    self.bench.why_no_analysis(),
                    "Without a drive, the gains are only simulated.",
                )
            ]
        why_not, hint = self.bench.why_not_play(), "The motor will play a gentle ramp up to four times."
        if self.document.tuned_gains and not self.working:
            return [
                self.go_to("compare", "Next: Compare", hint="Compare now offers these gains."),
                Action("Tune again", self.tune, why_not, hint),
            ]
        return [Action("Tune", self.tune, why_not, hint)]

    def refresh(self) -> None:
        view, runs = self.document.view, self.document.runs(self.key)
        self.facts.show_rows(view.tuning)
        self._gains_card.setVisible(bool(view.tuning))
        self.refresh_gains_box(self.tuned)
        self.show_verdict(
            self.verdict, self.key, view.verdicts.get(self.key, ""), "good" if self.document.tuned_gains else "warning"
        )
        if self.working and self.live.runs:
            self.draw_live()
        else:
            self.show_finished(runs)

    def live_duration_s(self) -> float:
        return TRIAL_S

    def tune(self) -> None:
        session, inputs = self.bench.session, self.document.inputs(("machine", "captures"))

        def finished(outcome: Outcome) -> None:
            document = self.document
            document.begin_result(self.key, inputs)
            document.view.tuning, document.view.verdicts[self.key] = outcome.rows, outcome.sentence
            document.project.runs[self.key] = outcome.runs
            document.project.gains.pop("tuned", None)
            if outcome.proven:
                document.project.gains["tuned"] = outcome.proven
            self.bench.edited(keep=True)

        prediction = self.bench.prediction.value
        move = prediction.profile if prediction and prediction.pi_alone else None
        work = partial(propose, self.identification, move, session, self.phase.si, self.gain.si)
        self.start("Designing PI gains", work, finished, moves=session is not None)
