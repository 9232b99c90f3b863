"""What finetuning achieves on rig families that training left out. Every figure is simulated."""

import statistics
import time
from collections.abc import Mapping, Sequence

from icl_core.bench.learning import OTHER_SEEDS, Table, player_of
from icl_core.jobs import SILENT, Job
from icl_core.model.motor.network import MotorModel, load_motor_model
from icl_core.sim.family import HELD_OUT, Case, HeldOut, benchmark_moves, chirped, held_out_case
from icl_core.sim.loop import tracking_rmse_rad_s
from icl_core.training.finetune import LAYERS
from icl_core.workflow.learning.examples import Example, play_examples
from icl_core.workflow.learning.finetune import finetune
from icl_core.workflow.predict import identify

EXAMPLES = 10

Tests = Mapping[int, Case]  # by the seed of their moves


def finetuning(seeds: range, unseen_rigs: int, job: Job = SILENT) -> Table:
    """Closed-loop RMSE before over after, on moves that no example had, whether or not the result was adopted."""
    table: Table = {}
    for kind in HELD_OUT:
        for method in LAYERS:
            trials = []
            for done, seed in enumerate(seeds):
                job.report(f"Finetuning {method} on one rig with {kind}", done / len(seeds))
                trials.append(_on_one_rig(kind, seed, method))
            job.report(f"Finetuning {method} on {EXAMPLES} rigs with {kind}")
            same, new, adopted, cpu_s = zip(*trials, strict=True)
            table[f"{kind}, {method}"] = {
                "same chirp": statistics.geometric_mean(same),
                "least": min(same),
                "new chirp": statistics.geometric_mean(new),
                "unseen rigs": _across_rigs(kind, seeds.start, unseen_rigs, method),
                "called better": sum(adopted),
                "wrongly": sum(better and gain < 1 for better, gain in zip(adopted, same, strict=True)),
                "CPU s": statistics.median(cpu_s),
            }
    return table


def _on_one_rig(kind: HeldOut, seed: int, method: str) -> tuple[float, float, bool, float]:
    case = held_out_case(kind, seed)
    examples = examples_of(case, seed, EXAMPLES)
    started_s = time.process_time()
    result = finetune(examples, method=method)
    cpu_s = time.process_time() - started_s
    again = chirped(case.rig, case.rate_hz, seed + OTHER_SEEDS)
    return gain(result.model, {seed: case}, method), gain(result.model, {seed: again}, method), result.better, cpu_s


def _across_rigs(kind: HeldOut, first: int, unseen_rigs: int, method: str) -> float:
    """One example from each of several rigs, and the test on others."""
    taught = range(first, first + EXAMPLES)
    examples = [example for seed in taught for example in examples_of(held_out_case(kind, seed), seed, 1)]
    unseen = range(first + OTHER_SEEDS, first + OTHER_SEEDS + unseen_rigs)
    return gain(finetune(examples, method=method).model, {seed: held_out_case(kind, seed) for seed in unseen}, method)


def examples_of(case: Case, seed: int, count: int) -> Sequence[Example]:
    return list(play_examples(player_of(case, seed), identify(case.capture), count, first=seed * (EXAMPLES + 1)))


def gain(model: MotorModel, tests: Tests, method: str) -> float:
    """How many times lower the closed-loop RMSE is than with the bundled model."""

    def rmse_rad_s(model: MotorModel) -> float:
        errors = []
        for seed, case in tests.items():
            known, moves = identify(case.capture, model), benchmark_moves(seed, case.rate_hz).values()
            errors += [tracking_rmse_rad_s(case.rig, known.table(move, method), seed=seed) for move in moves]
        return statistics.geometric_mean(errors)

    return rmse_rad_s(load_motor_model()) / rmse_rad_s(model)
