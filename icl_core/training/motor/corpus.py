"""Training examples for the solve head, each made from a seed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from icl_core.errors import InputError
from icl_core.identification.machine import COLUMNS, Machine
from icl_core.identification.physics import PhysicsFit, fit_physics
from icl_core.identification.preparation import prepare
from icl_core.identification.prompt import Prompt
from icl_core.model.codec import HOP
from icl_core.model.motor.direct import prompt_signals
from icl_core.model.motor.evidence import USUAL_CELLS, Evidence, Reading
from icl_core.signals import Profile
from icl_core.signals.arrays import rms
from icl_core.signals.resample import low_passed
from icl_core.sim.loop import simulate, tracking_rmse_rad_s
from icl_core.training.motor.labels import gram, slope_rows, through_loop, wanted_table
from icl_core.training.motor.recording import random_moves, record
from icl_core.training.motor.scenes import Scene, another_use, random_scene

RUNAWAY = 3.0  # a loop that overshoots its target this many times is unstable, and is drawn again
MOST_TOKENS = 96  # of a prompt, that are stored
OVERFLOWING = 1e9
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
            run = record(rng, scene)
            if np.abs(run.velocity_rad_s).max() > OVERFLOWING:
                continue
            prompt = prepare([run])
            physics = fit_physics(prompt)
        except InputError:
            continue
        if (0.02 if scene.meagre else 0.1) < prompt.speed_rad_s < RUNAWAY:
            return Draw(scene, prompt, physics, random_moves(rng, scene, min(prompt.speed_rad_s, 1.0)), rng)


class Labels(NamedTuple):
    """M scores: the three moves' tracking errors, their current error, and the current error on a second log."""

    grams: Tensor  # (M, columns + 1, columns + 1)
    physics: Tensor  # (M,) the baseline's mean square error
    narrow: Tensor  # () 1 for a rig that was chirped as this product would


MOVES, CURRENT, SECOND_LOG = slice(0, 3), 3, 4


def stored_pair(prompt: Prompt) -> Tensor:
    """What the backbone reads of a prompt."""
    return prompt_signals(prompt)[:, : MOST_TOKENS * HOP].half()


def head_example(seed: int) -> dict[str, Tensor]:
    case = draw(seed, stream=2)
    rig, unit_a = case.scene.rig, case.prompt.effort_a
    reading = Reading.of(case.prompt, case.physics.delay_s)
    machine = reading.found.machine(reading.found.best)
    grams, physics, currents = [], [], []
    knows_cogging = any(abs(ripple.order / rig.plant.cogging_per_rad - 1) < 0.01 for ripple in machine.ripples)
    for move in case.moves:
        truth, is_inverse = wanted_table(rig, move, case.prompt.band_hz, knows_cogging)
        baseline = case.physics.table(move)
        rows = slope_rows(machine, move, truth.iq_a)
        currents.append(np.column_stack([rows, (baseline.iq_a - truth.iq_a) / unit_a]))
        # Usually the integrator has absorbed the error of the resting value before the move starts.
        speeds = through_loop(rig, move, rows - rows[0] * (case.rng.random() < 0.7))
        # The true inverse leaves an error too, from the staircase and the lags, and a table can take some of it back.
        left = (simulate(rig, truth, noisy_readings=False).velocity_rad_s - move.velocity_rad_s) / unit_a
        speeds[:, -1] -= left * is_inverse
        grams.append(gram(speeds))
        grams[-1][-1, -1] += rms(left) ** 2 * (not is_inverse)
        physics.append((tracking_rmse_rad_s(rig, baseline) / unit_a) ** 2)
    for rows in (np.vstack(currents), _second_log(case, machine)):
        grams.append(gram(rows[:, :-1]))
        physics.append(rms(rows[:, -1]) ** 2)
    labels = Labels(torch.stack(grams), torch.tensor(physics), torch.tensor(float(case.scene.narrow)))
    return reading.evidence(USUAL_CELLS)._asdict() | labels._asdict() | {"pair": stored_pair(case.prompt)}


def _second_log(case: Draw, machine: Machine) -> np.ndarray:
    """Another logged run, its noisy velocity smoothed and taken as the move: what scoring on real data looks like."""
    if case.scene.narrow:
        return np.zeros((1, len(COLUMNS) + 2))
    run, band_hz = record(case.rng, another_use(case.rng, case.scene)), case.prompt.band_hz
    rate_hz = min(1 / run.period_s, 30 * band_hz)
    time_s = run.time_s[0] + np.arange(int(min(run.duration_s, 80 / band_hz) * rate_hz)) / rate_hz
    speed, iq_a = (np.interp(time_s, run.time_s, signal) for signal in (run.velocity_rad_s, run.iq_a))
    position = None if run.position_rad is None else np.interp(time_s, run.time_s, run.position_rad)
    # Of a few cut-offs, the one that suits a physics fit best, as an engineer would choose it.
    cutoffs_hz = np.minimum(band_hz * case.rng.uniform(0.7, 1.4) * CUTOFFS, 0.4 * rate_hz)
    late_a = np.interp(time_s - case.physics.delay_s, time_s, iq_a)

    def smooth(values: np.ndarray, cutoff_hz: float) -> np.ndarray:
        return low_passed(values, lambda f: 1 / (1 + (f * rate_hz / cutoff_hz) ** 8))

    def misfit(cutoff_hz: float) -> float:
        return rms(case.physics.current_a(v := smooth(speed, cutoff_hz), np.gradient(v, time_s)) - late_a)

    cutoff_hz = min(cutoffs_hz.tolist(), key=misfit)
    move = Profile(time_s, smooth(speed, cutoff_hz), stated_position_rad=position)
    physics_error = (case.physics.table(move).iq_a - iq_a) / case.prompt.effort_a
    return smooth(np.column_stack([slope_rows(machine, move, iq_a), physics_error]), cutoff_hz)


def split(example: dict[str, Tensor]) -> tuple[Evidence, Labels]:
    return Evidence(*(example[name] for name in Evidence._fields)), Labels(*(example[name] for name in Labels._fields))
