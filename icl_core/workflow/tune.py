"""Propose PI gains from a capture, and try them on the machine under an oscillation guard."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

from icl_core.control.metrics import measure
from icl_core.control.oscillation import Oscillation, OscillationGuard
from icl_core.control.pi import GAIN_MARGIN_DB, PHASE_MARGIN_DEG, PiDesign, design_for
from icl_core.drive.errors import RunAborted
from icl_core.drive.tmc9660.units import ChipScale
from icl_core.jobs import SILENT, Job
from icl_core.signals import Capture, FeedforwardTable, PiGains, Samples
from icl_core.signals.methods import Run
from icl_core.signals.moves import preset
from icl_core.workflow.default_moves import covered
from icl_core.workflow.player import Player
from icl_core.workflow.playing.trial_run import TRIAL
from icl_core.workflow.preconditions import require_same_machine
from icl_core.workflow.predict import identify

TUNED = "pi-tuned"
STEPS = (0.25, 0.5, 1.0)  # of the proposed kp; each doubles it, so that an instability is met while it is mild
WORTH_A_STEP = 1.3  # times the kp found
GENTLE = 0.5  # of the capture's acceleration


@dataclass(frozen=True)
class Tuning:
    design: PiDesign
    found: PiGains
    runs: tuple[Run, ...]  # under the gains found and, unless the loop oscillated, under the proposed ones
    scale: ChipScale | None

    @property
    def before_rmse_rad_s(self) -> float:
        return measure(self.runs[0].capture).rmse_rad_s

    @property
    def after_rmse_rad_s(self) -> float | None:
        return measure(self.runs[1].capture).rmse_rad_s if len(self.runs) > 1 else None

    @property
    def accepted(self) -> bool:
        return self.after_rmse_rad_s is not None and self.after_rmse_rad_s < self.before_rmse_rad_s

    @property
    def gains(self) -> PiGains:
        """Those to use from now on. Nothing stays on the chip."""
        return self.design.gains if self.accepted else self.found

    @property
    def chip(self) -> Mapping[str, int] | None:
        return chip_numbers(self.gains, self.scale)

    @property
    def sentence(self) -> str:
        if self.after_rmse_rad_s is None:
            return "The loop oscillated on the way to the proposed gains, so the gains found are kept."
        change = f"from {self.before_rmse_rad_s:.3g} to {self.after_rmse_rad_s:.3g} rad/s"
        if not self.accepted:
            return f"The proposed gains raised the RMS error {change}, so the gains found are kept."
        return f"{self.design.sentence} In a trial they lowered the RMS error {change}."

    def as_json(self) -> dict[str, object]:
        return {
            "design": asdict(self.design),
            "accepted": self.accepted,
            "gains": asdict(self.gains),
            "chip": self.chip,
            "found": asdict(self.found),
            "before_rmse_rad_s": self.before_rmse_rad_s,
            "after_rmse_rad_s": self.after_rmse_rad_s,
        }


def chip_numbers(gains: PiGains, scale: ChipScale | None) -> dict[str, int] | None:
    """The gains under the chip's parameter names, where its scaling is known."""
    return None if scale is None else scale.gains_to_chip(gains).by_name


def design_pi(
    capture: Capture | Sequence[Capture],
    *,
    phase_margin_deg: float = PHASE_MARGIN_DEG,
    gain_margin_db: float = GAIN_MARGIN_DB,
) -> PiDesign:
    """Well-tuned gains for the machine that the bundled model identifies. Nothing moves."""
    return design_for(identify(capture).loop, phase_margin_deg, gain_margin_db)


def tune(
    player: Player,
    capture: Capture | Sequence[Capture],
    *,
    phase_margin_deg: float = PHASE_MARGIN_DEG,
    gain_margin_db: float = GAIN_MARGIN_DB,
    job: Job = SILENT,
) -> Tuning:
    """Run a gentle ramp under the gains found, and then under gains that rise to the proposed ones."""
    captures = [capture] if isinstance(capture, Capture) else capture
    require_same_machine(captures, player, job)
    job.report("Designing PI gains")
    design = design_pi(captures, phase_margin_deg=phase_margin_deg, gain_margin_db=gain_margin_db)
    limits, acceleration_rad_s2 = covered(captures, player.limits)
    ramp = preset("ramp", limits, GENTLE * acceleration_rad_s2).profile(player.rate_hz)
    table = FeedforwardTable.without_feedforward(ramp)
    found, kp, ki = player.gains, design.gains.kp_a_s_rad, design.gains.ki_a_rad
    steps = [step for step in STEPS if step == 1 or step * kp > WORTH_A_STEP * found.kp_a_s_rad]

    job.report("Running the gains found", 0.0)
    stable = player.play(table, name=TRIAL, job=job)
    tried = None
    for done, step in enumerate(steps, start=1):
        job.report(f"Trying {step:.0%} of the proposed gain", done / (len(steps) + 1))
        if (tried := _guarded_run(player, table, PiGains(step * kp, step**2 * ki), stable, job)) is None:
            break
    runs = [Run("pi", table, stable)] + ([] if tried is None else [Run(TUNED, table, tried)])
    return Tuning(design, found, tuple(runs), ChipScale.from_notes(stable.notes))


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
