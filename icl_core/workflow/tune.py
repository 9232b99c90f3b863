"""Propose PI gains from a capture, and try them on the machine under an oscillation guard."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property

from icl_core.control.judgement import Judgement, judge
from icl_core.control.metrics import badness, measure
from icl_core.control.oscillation import Oscillation, OscillationGuard
from icl_core.control.pi import GAIN_MARGIN_DB, PHASE_MARGIN_DEG, PiDesign, design_for, notched_design
from icl_core.control.plant import LoopModel
from icl_core.drive.errors import RunAborted
from icl_core.drive.tmc9660.units import ChipScale
from icl_core.errors import DriveError, InputError
from icl_core.jobs import SILENT, Job
from icl_core.signals import Capture, FeedforwardTable, Notch, PiGains, Samples
from icl_core.signals.display import Display
from icl_core.signals.methods import Run
from icl_core.signals.moves import preset
from icl_core.workflow.default_moves import covered
from icl_core.workflow.exporting.export import chip_numbers
from icl_core.workflow.known import Identification
from icl_core.workflow.player import Player
from icl_core.workflow.playing.trial_run import TRIAL
from icl_core.workflow.preconditions import require_same_machine
from icl_core.workflow.predict import identify

TUNED = "pi-tuned"
STEPS = (0.25, 0.5, 1.0)  # of the proposed kp; each doubles it, so that an instability is met while it is mild
WORTH_A_STEP = 1.3  # times the kp found
GENTLE = 0.5  # of the capture's acceleration


type Known = Capture | Sequence[Capture] | Identification


@dataclass(frozen=True)
class Tuning:
    design: PiDesign  # the best that passed its trial, or else the first that was tried
    found: PiGains
    runs: tuple[Run, ...]  # under the gains found and, unless the loop oscillated, under the design's
    scale: ChipScale | None
    identification: Identification  # with the record of steps, if one was made
    remarks: tuple[str, ...] = ()

    @property
    def before_rmse_rad_s(self) -> float:
        return measure(self.runs[0].capture).rmse_rad_s

    @property
    def after_rmse_rad_s(self) -> float | None:
        return measure(self.runs[1].capture).rmse_rad_s if len(self.runs) > 1 else None

    @property
    def accepted(self) -> bool:
        before, *after = (run.capture for run in self.runs)
        return bool(after) and measure(after[0]).moved and badness(after[0]) < badness(before)

    @property
    def gains(self) -> PiGains:
        """Those to use from now on, with the position loop as it was. Nothing stays on the chip."""
        return replace(self.design.gains, position_per_s=self.found.position_per_s) if self.accepted else self.found

    @property
    def notch(self) -> Notch | None:
        return self.gains.notch

    @cached_property
    def judgement(self) -> Judgement:
        """Of the design's gains."""
        return judge_gains(self.identification, self.design.gains)

    @property
    def position_gain_per_s(self) -> float | None:
        """For a position loop around `gains`. It has not been tried."""
        if self.accepted:
            return self.design.position_gain_per_s
        return judge_gains(self.identification, self.found).position_gain_per_s if self.found.kp_a_s_rad else None

    @property
    def chip(self) -> Mapping[str, int] | None:
        return chip_numbers(self.gains, self.scale)

    @property
    def sentence(self) -> str:
        return self.describe(self.identification.display)

    def describe(self, display: Display) -> str:
        if self.after_rmse_rad_s is None:
            return "The loop oscillated on the way to the proposed gains, so the gains found are kept."
        if not measure(self.runs[1].capture).moved:
            return "The motor hardly moved under the proposed gains, so the gains found are kept."
        change = f"from {display.speed.number(self.before_rmse_rad_s)} to {display.speed.text(self.after_rmse_rad_s)}"
        if not self.accepted:
            return f"The proposed gains raised the RMS error {change}, so the gains found are kept."
        effect = f"lowered the RMS error {change}" if measure(self.runs[0].capture).moved else "freed the stuck motor"
        return " ".join([f"{self.design.sentence} In a trial they {effect}.", *self.remarks])

    def as_json(self) -> dict[str, object]:
        return {
            "design": asdict(self.design),
            "judgement": self.judgement.as_json(),
            "accepted": self.accepted,
            "gains": asdict(self.gains),
            "position_gain_per_s": self.position_gain_per_s,
            "chip": self.chip,
            "found": asdict(self.found),
            "before_rmse_rad_s": self.before_rmse_rad_s,
            "after_rmse_rad_s": self.after_rmse_rad_s,
        }


def _identified(known: Known) -> Identification:
    return known if isinstance(known, Identification) else identify(known)


def design_pi(
    capture: Known, *, phase_margin_deg: float = PHASE_MARGIN_DEG, gain_margin_db: float = GAIN_MARGIN_DB
) -> PiDesign:
    """Well-tuned gains for an identified machine. Nothing moves. Given a record of steps, they may have a notch."""
    return _designs(_identified(capture).loop, phase_margin_deg, gain_margin_db)[-1]


def _designs(loop: LoopModel, phase_margin_deg: float, gain_margin_db: float) -> list[PiDesign]:
    plain = design_for(loop, phase_margin_deg, gain_margin_db)
    return [plain, *filter(None, [notched_design(loop, plain, phase_margin_deg, gain_margin_db)])]


def judge_gains(capture: Known, gains: PiGains) -> Judgement:
    """Bode plots, margins, bandwidth and the step response of any gains. Nothing moves."""
    return judge(_identified(capture).loop, gains)


def tune(
    player: Player,
    capture: Known,
    *,
    phase_margin_deg: float = PHASE_MARGIN_DEG,
    gain_margin_db: float = GAIN_MARGIN_DB,
    gains: PiGains | None = None,
    record: bool = True,
    job: Job = SILENT,
) -> Tuning:
    """Run a gentle ramp under the gains found, and then under gains that rise to the proposed ones, or to `gains`.

    With `record`, a drive first records steps of current, which show the machine above the chirp's band. The bolder
    gains that this allows are tried after those from the chirp alone, and the best that pass are kept.
    """
    given = capture.captures if isinstance(capture, Identification) else capture
    require_same_machine([given] if isinstance(given, Capture) else given, player, job)
    job.report("Designing PI gains")
    known = _identified(capture)
    designs = [design_for(known.swept_loop, phase_margin_deg, gain_margin_db)]
    if record and not known.records:
        known = _with_record(player, known, job)
    if gains:
        designs = [_typed(known.loop, gains)]
    elif known.records:
        designs = _rising([*designs, *_designs(known.loop, phase_margin_deg, gain_margin_db)])
    limits, acceleration_rad_s2 = covered(known.captures, player.limits)
    ramp = preset("ramp", limits, GENTLE * acceleration_rad_s2).profile(player.rate_hz)
    table, found = FeedforwardTable.without_feedforward(ramp), player.gains

    job.report("Running the gains found", 0.0)
    alone = replace(found, position_per_s=None) if found.position_per_s else None  # as the trials run
    stable = player.play(table, gains=alone, name=TRIAL, job=job)
    passed, remarks = list[tuple[PiDesign, Capture]](), list[str]()
    for design in designs:
        known_kp = max([found.kp_a_s_rad, *(each.gains.kp_a_s_rad for each, _ in passed)])
        if (tried := _raised_to(design.gains, known_kp, player, table, stable, job)) is None:
            remarks.append(f"Higher gains{' with a notch' * bool(design.gains.notch)} made the loop oscillate.")
            break
        passed.append((design, tried))
    design, tried = min(passed, key=lambda each: badness(each[1])) if passed else (designs[0], None)
    runs = [Run("pi", table, stable)] + ([] if tried is None else [Run(TUNED, table, tried)])
    return Tuning(design, found, tuple(runs), ChipScale.from_notes(stable.notes), known, tuple(remarks))


def _with_record(player: Player, known: Identification, job: Job) -> Identification:
    """A drive that cannot record is tuned from the chirp alone. A stop or a fault ends the tuning."""
    if (record_step := getattr(player, "record_step", None)) is None:
        return known
    try:
        more = known.with_record(record_step(job=job))
        more.loop  # noqa: B018 (fitted here, as that may refuse the record)
    except RunAborted:
        raise
    except (DriveError, InputError) as error:
        job.on_notice(f"{error} The gains allow for any resonance above the chirp.")
        return known
    return more


def _rising(designs: list[PiDesign]) -> list[PiDesign]:
    """The first, from the chirp alone, is only a stage on the way if the record allows clearly more."""
    swept, plain, *_ = designs
    return designs[1:] if plain.gains.kp_a_s_rad < WORTH_A_STEP * swept.gains.kp_a_s_rad else designs


def _typed(loop: LoopModel, gains: PiGains) -> PiDesign:
    judged = judge(loop, gains)
    if judged.position_gain_per_s is None:
        raise InputError(f"{judged.sentence} They were not tried.")
    return PiDesign(
        **vars(judged.margins),
        gains=gains,
        measured_to_hz=loop.top_hz,
        limited_by="your choice",
        position_gain_per_s=judged.position_gain_per_s,
        effort_unit=loop.effort_unit,
    )


def _raised_to(
    gains: PiGains, known_kp: float, player: Player, table: FeedforwardTable, stable: Capture, job: Job
) -> Capture | None:
    """The run under these gains, or None if the loop oscillated on the way from a kp that is known to be stable."""
    kp, ki, tried = gains.kp_a_s_rad, gains.ki_a_rad, None
    steps = [step for step in STEPS if step == 1 or step * kp > WORTH_A_STEP * known_kp]
    for done, step in enumerate(steps, start=1):
        job.report(f"Trying {step:.0%} of kp {kp:.3g}{' with a notch' * bool(gains.notch)}", done / (len(steps) + 1))
        if (tried := _guarded_run(player, table, PiGains(step * kp, step**2 * ki, gains.notch), stable, job)) is None:
            break
    return tried


def _guarded_run(player: Player, table: FeedforwardTable, gains: PiGains, stable: Capture, job: Job) -> Capture | None:
    """None if the loop oscillated."""
    guard = OscillationGuard(stable)

    def watch(name: str, samples: Samples) -> None:
        job.on_samples(name, samples)
        guard.watch(samples)

    try:
        return player.play(table, gains=gains, name=TRIAL, job=replace(job, on_samples=watch))
    except Oscillation:
        return None
    except RunAborted as stop:
        if stop.fault != "oscillation":
            raise
        return None
