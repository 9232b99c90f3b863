"""Training examples for the solve head, regenerated from seeds and cached in shards."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from safetensors.torch import load_file, save
from scipy.signal import butter, sosfiltfilt
from torch import Tensor

from icl_core.control.physics import PhysicsFit, fit_physics
from icl_core.errors import InputError
from icl_core.jobs import Job
from icl_core.model.backbone import Backbone
from icl_core.model.motor.evidence import USUAL_CELLS, Evidence, Reading
from icl_core.signals import Profile
from icl_core.signals.arrays import rms
from icl_core.signals.prompt import Prompt, prepare
from icl_core.sim.inverse import true_inverse
from icl_core.sim.loop import tracking_rmse_rad_s
from icl_core.storage import replacing
from icl_core.training.motor.labels import feature_rows, gram, through_loop
from icl_core.training.motor.wide import Scene, another_use, random_moves, random_scene, record

SHARD = 100
RUNAWAY = 3.0  # a loop that overshoots its target this many times is unstable, and is drawn again
CUTOFFS = np.array([1.0, 2.0, 4.0])  # in bands
_STREAM = 7  # of seeds; no benchmark uses it


@dataclass(frozen=True)
class Draw:
    scene: Scene
    prompt: Prompt
    physics: PhysicsFit
    moves: list[Profile]
    rng: Generator


def draw(seed: int, stream: int) -> Draw:
    """A usable random rig, its prompt and three moves."""
    rng = np.random.default_rng([_STREAM, stream, seed])
    while True:
        scene = random_scene(rng)
        try:
            prompt = prepare([record(rng, scene)])
            physics = fit_physics(prompt)
        except InputError:
            continue
        if 0.1 < prompt.speed_rad_s < RUNAWAY:
            return Draw(scene, prompt, physics, random_moves(rng, scene, min(prompt.speed_rad_s, 1.0)), rng)


class Labels(NamedTuple):
    """M scores: the three moves' tracking errors, their current error, and the current error on a second log."""

    grams: Tensor  # (M, features + 1, features + 1)
    floors: Tensor  # (M,) the mean square error that even the true inverse has
    physics: Tensor  # (M,) the baseline's mean square error above that floor
    narrow: Tensor  # () 1 for a rig from the benchmark's ranges


MOVES, CURRENT, SECOND_LOG = slice(0, 3), 3, 4


def head_example(backbone: Backbone, seed: int) -> dict[str, Tensor]:
    case = draw(seed, stream=0)
    rig, unit_a = case.scene.rig, case.prompt.effort_a
    reading = Reading.of(backbone, case.prompt)
    scored, floors, currents = [], [], []
    for move in case.moves:
        truth = true_inverse(rig, move)
        physics_error = (case.physics.table(move).iq_a - truth.iq_a) / unit_a
        currents.append(np.column_stack([feature_rows(reading, move, truth.iq_a, eased=False), physics_error]))
        # Usually the integrator has absorbed the error of the resting value before the move starts.
        settled = currents[-1] - currents[-1][0] * (case.rng.random() < 0.7)
        scored.append(through_loop(rig, move, settled))
        floors.append((tracking_rmse_rad_s(rig, truth) / unit_a) ** 2)
    scored += [np.vstack(currents), _second_log(case, reading)]
    labels = Labels(
        torch.stack([gram(rows[:, :-1]) for rows in scored]),
        torch.tensor([*floors, 1e-3, 1e-4]),
        torch.tensor([rms(rows[:, -1]) ** 2 for rows in scored]),
        torch.tensor(float(case.scene.narrow)),
    )
    return reading.evidence(USUAL_CELLS)._asdict() | labels._asdict()


def _second_log(case: Draw, reading: Reading) -> np.ndarray:
    """Another logged run, its noisy velocity smoothed and taken as the move: what scoring on real data looks like."""
    if case.scene.narrow:
        return np.zeros((1, len(reading.features.anchor) + 2))
    run = record(case.rng, another_use(case.rng, case.scene))
    rate_hz = min(1 / run.period_s, 40 * case.prompt.band_hz)
    time_s = run.time_s[0] + np.arange(int(min(run.duration_s, 100 / case.prompt.band_hz) * rate_hz)) / rate_hz
    speed, iq_a = (np.interp(time_s, run.time_s, signal) for signal in (run.velocity_rad_s, run.iq_a))
    # Of a few cut-offs, the one that suits a physics fit best, as an engineer would choose it.
    cutoffs_hz = np.minimum(case.prompt.band_hz * case.rng.uniform(0.7, 1.4) * CUTOFFS, 0.4 * rate_hz)
    speeds = [sosfiltfilt(butter(4, cutoff_hz, fs=rate_hz, output="sos"), speed) for cutoff_hz in cutoffs_hz]
    late_a = np.interp(time_s - case.physics.delay_s, time_s, iq_a)
    move = Profile(time_s, min(speeds, key=lambda v: rms(case.physics.current_a(v, np.gradient(v, time_s)) - late_a)))
    physics_error = (case.physics.table(move).iq_a - iq_a) / case.prompt.effort_a
    return np.column_stack([feature_rows(reading, move, iq_a), physics_error])


def split(example: dict[str, Tensor]) -> tuple[Evidence, Labels]:
    return Evidence(*(example[name] for name in Evidence._fields)), Labels(*(example[name] for name in Labels._fields))


def cached(make: Callable[[int], dict[str, Tensor]], count: int, folder: Path, job: Job) -> list[dict[str, Tensor]]:
    """Examples 0 to `count` - 1. Processes that share the folder share the work, and a killed one loses a shard."""
    folder.mkdir(parents=True, exist_ok=True)
    return [example for first in range(0, count, SHARD) for example in _shard(make, first, count, folder, job)]


def _shard(
    make: Callable[[int], dict[str, Tensor]], first: int, count: int, folder: Path, job: Job
) -> Iterator[dict[str, Tensor]]:
    seeds = range(first, min(first + SHARD, count))
    path = folder / f"{seeds.start}-{seeds.stop}.shard"
    if not path.exists():
        tensors: dict[str, Tensor] = {}
        for seed in seeds:
            job.report("Simulating rigs", seed / count)
            tensors |= {f"{seed}/{name}": tensor.contiguous().clone() for name, tensor in _finite(make, seed).items()}
        with replacing(path) as scratch:
            scratch.write_bytes(save(tensors))
    examples: dict[int, dict[str, Tensor]] = {seed: {} for seed in seeds}
    for key, tensor in load_file(path).items():
        owner, name = key.split("/")
        examples[int(owner)][name] = tensor
    yield from examples.values()


def _finite(make: Callable[[int], dict[str, Tensor]], seed: int) -> dict[str, Tensor]:
    """Draw again where a rig turns out unstable on a later run."""
    try:
        example = make(seed)
    except InputError:
        return _finite(make, seed + 2**32)
    is_sane = all(tensor.float().abs().max() < 1e12 for tensor in example.values())
    return example if is_sane else _finite(make, seed + 2**32)
