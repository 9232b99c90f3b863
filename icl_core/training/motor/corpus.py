"""Training examples for the solve head, each made from a seed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from scipy.signal import butter, sosfiltfilt
from torch import Tensor

from icl_core.errors import InputError
from icl_core.identification.physics import PhysicsFit, fit_physics
from icl_core.identification.preparation import prepare
from icl_core.identification.prompt import Prompt
from icl_core.model.backbone import Backbone
from icl_core.model.motor.evidence import USUAL_CELLS, Evidence, Reading
from icl_core.signals import Profile
from icl_core.signals.arrays import rms
from icl_core.sim.inverse import true_inverse
from icl_core.sim.loop import tracking_rmse_rad_s
from icl_core.training.motor.labels import error_left, feature_rows, gram, through_loop
from icl_core.training.motor.scenes import Scene, another_use, random_moves, random_scene, record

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
    physics: Tensor  # (M,) the baseline's mean square error
    narrow: Tensor  # () 1 for a rig from the benchmark's ranges


MOVES, CURRENT, SECOND_LOG = slice(0, 3), 3, 4


def head_example(backbone: Backbone, seed: int) -> dict[str, Tensor]:
    case = draw(seed, stream=0)
    rig, unit_a = case.scene.rig, case.prompt.effort_a
    reading = Reading.of(backbone, case.prompt)
    grams, physics, currents = [], [], []
    for move in case.moves:
        truth, baseline = true_inverse(rig, move), case.physics.table(move)
        rows = feature_rows(reading, move, truth.iq_a, eased=False)
        currents.append(np.column_stack([rows, (baseline.iq_a - truth.iq_a) / unit_a]))
        # Usually the integrator has absorbed the error of the resting value before the move starts.
        speeds = through_loop(rig, move, rows - rows[0] * (case.rng.random() < 0.7))
        speeds[:, -1] -= error_left(rig, reading, truth) / unit_a
        grams.append(gram(speeds))
        physics.append((tracking_rmse_rad_s(rig, baseline) / unit_a) ** 2)
    for rows in (np.vstack(currents), _second_log(case, reading)):
        grams.append(gram(rows[:, :-1]))
        physics.append(rms(rows[:, -1]) ** 2)
    labels = Labels(torch.stack(grams), torch.tensor(physics), torch.tensor(float(case.scene.narrow)))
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
