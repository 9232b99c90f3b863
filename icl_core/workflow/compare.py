"""Run one move under several methods, in turn and repeatedly, and score them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from icl_core.errors import InputError
from icl_core.jobs import SILENT, Job
from icl_core.signals import FeedforwardTable, PiGains, Profile
from icl_core.signals.methods import Run, label
from icl_core.signals.profile import Track
from icl_core.workflow.comparison import Comparison
from icl_core.workflow.known import Identification
from icl_core.workflow.player import Player
from icl_core.workflow.playing.trial_run import try_gently
from icl_core.workflow.preconditions import require_same_machine
from icl_core.workflow.tune import TUNED, tune

__all__ = ["DEFAULT_METHODS", "Comparison", "compare"]

DEFAULT_METHODS = ("pi", "physics", "icl")
MOST_REPEATS = 100


def compare(
    player: Player,
    identification: Identification,
    profile: Profile,
    methods: Sequence[str] = DEFAULT_METHODS,
    *,
    repeats: int = 3,
    track: Track = "motor",
    window_rad: float | None = None,
    gains: PiGains | None = None,
    tuned_gains: PiGains | None = None,
    tables: Mapping[str, FeedforwardTable] | None = None,
    on_run: Callable[[Run], None] = lambda _: None,
    job: Job = SILENT,
) -> Comparison:
    """All methods share `gains` (by default those found) except "pi-tuned". `tables` adds ready-made methods.

    The repeats are interleaved, so that a machine which warms up favours no method. With `track="load"` the model
    leads a resonant load, and the load's estimated error decides. `window_rad` is what a stop has to settle into.
    """
    ready = tables or {}
    if not 1 <= repeats <= MOST_REPEATS:
        raise InputError(f"The number of repeats must be from 1 to {MOST_REPEATS}, not {repeats}.")
    if not methods and not ready:
        raise InputError("Choose at least one method to compare.")
    empty = Comparison((), identification, window_rad)  # which refuses a bad window before anything moves
    require_same_machine(identification.captures, player, job)
    job.report("Predicting")
    move = profile.resampled(player.rate_hz)
    chosen = {
        method: ready.get(method)
        or identification.table(move, "pi" if method == TUNED else method, track=track, limits=player.limits)
        for method in (*methods, *ready)
    }
    if TUNED in chosen and tuned_gains is None:
        tuning = tune(player, identification, job=job)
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
    return replace(empty, runs=tuple(runs))
