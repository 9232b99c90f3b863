"""icltune beside other ways to do the same work. Both sides of each ratio are timed in one run."""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np

from icl_core.bench.speed.fits import least_squares_table, two_inertia_table
from icl_core.bench.speed.reference_drive import like_rig, like_table, motulator_speed_rad_s
from icl_core.bench.speed.stopwatch import Stopwatch
from icl_core.jobs import Job
from icl_core.signals import Capture, FeedforwardTable, Profile
from icl_core.signals.arrays import rms
from icl_core.sim.family import benchmark_case, benchmark_moves
from icl_core.sim.loop import simulate, tracking_rmse_rad_s
from icl_core.workflow.predict import identify, predict

Rows = dict[str, dict[str, float]]

MODEL = "icltune, model"
SLOW_PEER = "SciPy, two inertias with friction"
PREDICTORS: dict[str, Callable[[Capture, Profile], FeedforwardTable]] = {
    MODEL: predict,
    "icltune, physics": partial(predict, method="physics"),
    "least squares, 25 delays": least_squares_table,
    SLOW_PEER: two_inertia_table,
}
STARTS = 3


def prediction(watch: Stopwatch, rigs: int, first_seed: int, job: Job) -> Rows:
    """From a new 16 s capture at 160 Hz to a 4 s table, on two-inertia rigs, which take the model longest."""
    seeds = [seed for seed in range(first_seed, first_seed + 4 * rigs) if seed % 4 == 3]
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in PREDICTORS}
    for done, seed in enumerate(seeds):
        job.report("Predicting, by four methods", done / rigs)
        case = benchmark_case(seed)
        capture = Capture(case.capture.time_s, case.capture.velocity_rad_s, case.capture.iq_a)
        move = benchmark_moves(seed, case.rate_hz)[("ramp", "step", "sine")[done % 3]]
        for name, method in PREDICTORS.items():
            work = partial(method, capture, move)
            if done == 0:
                work()  # imports and compiles
            seconds, table = watch.once(work)
            seconds = seconds if name == SLOW_PEER else watch.best(work)
            results[name].append((seconds, tracking_rmse_rad_s(case.rig, table, seed=seed)))
    means = {name: np.exp(np.log(rows).mean(axis=0)).tolist() for name, rows in results.items()}
    return {
        name: {"ms": 1e3 * seconds, "time over model's": seconds / means[MODEL][0], "tracking RMSE": rmse}
        for name, (seconds, rmse) in means.items()
    }


def new_moves_per_s(watch: Stopwatch, first_seed: int) -> float:
    case = benchmark_case(first_seed + 3)
    known, move = identify(case.capture), benchmark_moves(first_seed, case.rate_hz)["ramp"]
    known.table(move)
    return 1 / watch.best(lambda: known.table(move))


def simulation(watch: Stopwatch, job: Job) -> Rows:
    """The same drive, controller and move in both simulators: their speed, and how far apart their results are."""
    table, rows = like_table(1.0), {}
    motulator_speed_rad_s(like_rig(False), like_table(0.02))  # imports
    for name, rig in (("rigid", like_rig(False)), ("two inertias", like_rig(True))):
        job.report("Simulating, here and in motulator")
        ours = simulate(rig, table).velocity_rad_s
        ours_s = watch.best(partial(simulate, rig, table))
        theirs_s, theirs = watch.once(partial(motulator_speed_rad_s, rig, table))
        rows[name] = {
            "icltune ms": 1e3 * ours_s / table.duration_s,
            "motulator ms": 1e3 * theirs_s / table.duration_s,
            "times faster": theirs_s / ours_s,
            "difference rad/s": rms(ours - theirs),
            "tracking RMSE rad/s": rms(ours - table.velocity_rad_s),
        }
    return rows


def start_up(watch: Stopwatch, icltune: str, job: Job) -> Rows:
    commands = {"import torch": [sys.executable, "-c", "import torch"], "icltune --help": [icltune, "--help"]}
    job.report("Starting up")
    times = np.min([[watch.program(command).seconds for command in commands.values()] for _ in range(STARTS)], axis=0)
    return {name: {"s": s, "share": s / times[0]} for name, s in zip(commands, times.tolist(), strict=True)}
