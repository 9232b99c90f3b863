"""Run one move under several methods, in turn and repeatedly, and score them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

from icl_core.control.metrics import Score, score
from icl_core.errors import InputError
from icl_core.jobs import SILENT, Job
from icl_core.signals import FeedforwardTable, PiGains, Profile, Source
from icl_core.signals.methods import Run, label
from icl_core.workflow.known import Identification
from icl_core.workflow.player import Player
from icl_core.workflow.playing.trial_run import try_gently
from icl_core.workflow.preconditions import require_same_machine
from icl_core.workflow.tune import TUNED, tune

DEFAULT_METHODS = ("pi", "physics", "icl")
MOST_REPEATS = 100


@dataclass(frozen=True)
class Comparison:
    runs: tuple[Run, ...]

    def runs_of(self, method: str) -> list[Run]:
        return [run for run in self.runs if run.method == method]

    @cached_property
    def scores(self) -> dict[str, Score]:
        methods = dict.fromkeys(run.method for run in self.runs)
        return {method: score([run.capture for run in self.runs_of(method)]) for method in methods}

    @property
    def rmse_rad_s(self) -> dict[str, float]:
        return {method: result.rmse_rad_s.mean for method, result in self.scores.items()}

    @property
    def source(self) -> Source:
        return self.runs[0].capture.source

    @property
    def sentence(self) -> str:
        rmse = self.rmse_rad_s
        best, *others = sorted(rmse, key=rmse.__getitem__)
        opening = f"{label(best)} tracks {'best, ' if others else ''}with {rmse[best]:.3g} rad/s RMS ({self.source})"
        if not others or rmse[best] == 0:
            return f"{opening}."
        spread = sum(self.scores[method].rmse_rad_s.std or 0.0 for method in (best, others[0]))
        if rmse[others[0]] - rmse[best] <= spread:
            return f"{opening}, but {label(others[0])} is within the spread of the repeats."
        ratios = [f"{rmse[method] / rmse[best]:.1f} times lower than {label(method)}" for method in others]
        return f"{opening}: {', '.join(ratios)}."

    def as_json(self) -> dict[str, object]:
        scores = {method: asdict(result) for method, result in self.scores.items()}
        return {"source": self.source, "rmse_rad_s": self.rmse_rad_s, "scores": scores}


def compare(
    player: Player,
    identification: Identification,
    profile: Profile,
    methods: Sequence[str] = DEFAULT_METHODS,
    *,
    repeats: int = 3,
    gains: PiGains | None = None,
    tuned_gains: PiGains | None = None,
    tables: Mapping[str, FeedforwardTable] | None = None,
    on_run: Callable[[Run], None] = lambda _: None,
    job: Job = SILENT,
) -> Comparison:
    """All methods share `gains` (by default those found) except "pi-tuned". `tables` adds ready-made methods.

    The repeats are interleaved, so that a machine which warms up favours no method.
    """
    ready = tables or {}
    if not 1 <= repeats <= MOST_REPEATS:
        raise InputError(f"The number of repeats must be from 1 to {MOST_REPEATS}, not {repeats}.")
    if not methods and not ready:
        raise InputError("Choose at least one method to compare.")
    require_same_machine(identification.captures, player, job)
    job.report("Predicting")
    move = profile.resampled(player.rate_hz)
    chosen = {
        method: ready.get(method) or identification.table(move, "pi" if method == TUNED else method)
        for method in (*methods, *ready)
    }
    if TUNED in chosen and tuned_gains is None:
        tuning = tune(player, identification.captures, job=job)
        job.on_notice(tuning.sentence)
        tuned_gains = tuning.gains
    try_gently(player, chosen.values(), gains, job)

    runs: list[Run] = []
    for repeat in range(1, repeats + 1):
        for method, table in chosen.items():
            job.report(f"Running {label(method)}, {repeat} of {repeats}", len(runs) / (repeats * len(chosen)))
            capture = player.play(table, gains=tuned_gains if method == TUNED else gains, name=method, job=job)
            runs.append(Run(method, table, capture))
            on_run(runs[-1])
    return Comparison(tuple(runs))
