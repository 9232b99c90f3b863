"""Refine a table for a move that repeats, by running it and learning from the error."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from icl_core.control.metrics import badness, measure
from icl_core.control.refinement import Learner, as_played, is_better
from icl_core.errors import InputError
from icl_core.jobs import SILENT, Job
from icl_core.signals import FeedforwardTable, PiGains, Profile
from icl_core.signals.display import Display
from icl_core.signals.methods import Run
from icl_core.signals.profile import Track
from icl_core.signals.spectrum import Spectra
from icl_core.workflow.known import Identification
from icl_core.workflow.player import Player
from icl_core.workflow.playing.trial_run import try_gently
from icl_core.workflow.preconditions import require_same_machine

METHOD = "refined"
MOST_RUNS = 100
CLEAR_WIN = 0.8  # of the first run's error
FAILURES_TO_STOP = 3  # runs in a row that are no better than an earlier one


@dataclass(frozen=True)
class Refinement:
    runs: tuple[Run, ...]  # the first played the starting table
    best: Run

    @property
    def table(self) -> FeedforwardTable:
        return self.best.table

    @property
    def rmse_rad_s(self) -> tuple[float, ...]:
        return tuple(measure(run.capture).rmse_rad_s for run in self.runs)

    @property
    def sentence(self) -> str:
        return self.describe(Display.of(self.best.capture))

    def describe(self, display: Display) -> str:
        errors, best, speed = self.rmse_rad_s, self.runs.index(self.best), display.speed
        if not measure(self.best.capture).moved:
            return "The motor hardly moved in any run. Raise the gains or the speed."
        if best == 0:
            return f"No run clearly beat the starting table ({speed.text(errors[0])} RMS), so it is kept."
        change = f"from {speed.number(errors[0])} to {speed.text(errors[best])}"
        which = (
            "RMS error" if self.table.track == "motor" else "motor's RMS error from the setpoint that leads the load"
        )
        return (
            f"The {which} {'fell' if errors[best] < errors[0] else 'went'} {change} ({self.best.capture.source}). "
            f"The table of run {best} of {len(errors) - 1} is kept."
        )

    def as_json(self) -> dict[str, object]:
        return {"rmse_rad_s_per_run": self.rmse_rad_s, "best_run": self.runs.index(self.best)}


def refine(
    player: Player,
    identification: Identification,
    profile: Profile,
    runs: int = 6,
    *,
    track: Track = "motor",
    start: FeedforwardTable | None = None,
    gains: PiGains | None = None,
    on_run: Callable[[Run], None] = lambda _: None,
    job: Job = SILENT,
) -> Refinement:
    """Play `start` (by default the model's table), then up to `runs` learned tables, and keep the best.

    With `track="load"` the motor learns to follow the setpoint that leads the load.
    """
    if not 1 <= runs <= MOST_RUNS:
        raise InputError(f"The number of refinement runs must be from 1 to {MOST_RUNS}, not {runs}.")
    require_same_machine(identification.captures, player, job)
    job.report("Predicting")
    table = start or identification.table(profile.resampled(player.rate_hz), track=track, limits=player.limits)
    try_gently(player, [table], gains, job)
    played: list[Run] = []
    errors: list[float] = []
    limit_a = player.limits.max_current_a

    def play(table: FeedforwardTable) -> Run:
        capture = player.play(table, gains=gains, name=METHOD, job=job)
        run = Run(METHOD, as_played(table, capture), capture)
        played.append(run)
        errors.append(measure(run.capture).rmse_rad_s)
        on_run(run)
        job.report("Refining", len(played) / (runs + 1), errors[-1])
        return run

    job.report("Refining", 0.0)
    first = play(replace(table, iq_a=table.iq_a.clip(-limit_a, limit_a), method=METHOD, iq_std_a=None))
    top_hz = max(Spectra(capture).top_hz for capture in identification.captures)
    learner = Learner(identification.table, gains or player.gains, top_hz, limit_a, first.table, first.capture)
    while len(played) <= runs and len(errors) - errors.index(min(errors)) <= FAILURES_TO_STOP:
        learner.observe(play(learner.propose()).capture)
    best = min(played, key=lambda run: badness(run.capture))
    if measure(best.capture).moved and not measure(first.capture).moved:
        return Refinement(tuple(played), best)
    # Sticking and backlash make runs of one table differ, so a narrow win needs a second run that agrees.
    agreed = min(errors) < CLEAR_WIN * errors[0] or sum(error < errors[0] for error in errors) > 1
    return Refinement(tuple(played), best if agreed and is_better(best.capture, first.capture) else first)
