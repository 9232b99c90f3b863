"""Few-shot finetuning: the codec stays frozen, and one layer learns from a handful of runs."""

import copy
import statistics
from collections.abc import Callable, Sequence
from functools import cache
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from icl_core.identification.machine import Machine
from icl_core.identification.prompt import Prompt
from icl_core.jobs import SILENT, Job
from icl_core.model.codec import HOP
from icl_core.model.motor.direct import EFFORT_GAIN, DirectPath, direct_move, on_grid, speed_signal
from icl_core.model.motor.evidence import Evidence, Reading, stack
from icl_core.model.motor.network import MotorModel
from icl_core.model.motor.predictor import believed_machine
from icl_core.signals import Array, FeedforwardTable, Profile
from icl_core.training.motor.labels import bending, mean_square_error, slope_rows
from icl_core.training.targets import Lesson
from icl_core.training.trainer import Schedule, fit

STAGE = "Finetuning"
FLOOR = 1e-7  # added to a mean square error, so that a run which is already tracked does not rule the loss
LINEAR_EPOCHS = 5  # for how long one set of slopes serves
OWN_EFFECT_COST = 0.01
SHIFTS, SHIFTS_PER_STEP = 16, 6

Error = Callable[[], Tensor]  # a lesson's mean square speed error under the model as it now is


class Layer(NamedTuple):
    name: str  # its parameters' names start so
    learning_rate: float


LAYERS = {
    "icl": Layer("head.finish.scatter", 4e-3),
    "icl-direct": Layer("backbone.detail.settings", 3e-3),
}


def tracking_errors(model: MotorModel, lessons: Sequence[Lesson], method: str) -> Array:
    """Each lesson's estimated RMS tracking error, as a share of its prompt's speed."""

    @cache
    def tables(prompt: Prompt, reading: Reading) -> Callable[[Profile], FeedforwardTable]:
        return (believed_machine(model, reading) if method == "icl" else DirectPath.of(model.backbone, prompt)).table

    def error(lesson: Lesson) -> float:
        iq_a = torch.tensor(tables(lesson.prompt, lesson.reading)(lesson.table).iq_a)
        unseen = lesson.unseen_rad_s / lesson.prompt.speed_rad_s
        return float(lesson.error_with(iq_a).square().mean().add(unseen**2 + FLOOR).sqrt())

    return np.array([error(lesson) for lesson in lessons])


def finetune_layer(
    base: MotorModel,
    lessons: Sequence[Lesson],
    method: str,
    layer: Layer,
    epochs: int,
    job: Job = SILENT,
    after_epoch: Callable[[MotorModel], None] = lambda _: None,
) -> tuple[MotorModel, list[float]]:
    """Return a tuned copy and each epoch's loss. `base` stays as it is, however this ends."""
    model = copy.deepcopy(base)
    for name, parameter in model.named_parameters():
        parameter.requires_grad_(name.startswith(layer.name))
    prepare = _head_errors(model) if method == "icl" else _direct_errors(model)
    errors: list[Error] = []
    for lesson in lessons:
        job.report("Reading the examples", len(errors) / len(lessons))
        errors.append(prepare(lesson))
    waiting: list[int] = []
    seen: list[float] = []
    losses: list[float] = []

    def step(rng: np.random.Generator) -> dict[str, Tensor]:
        model.eval()  # no dropout: a few examples are to be fitted closely
        if not waiting:
            if losses:
                after_epoch(model)
            waiting.extend(rng.permutation(len(errors)).tolist())
        loss = (errors[waiting.pop()]() + FLOOR).log() / 2
        seen.append(loss.exp().item())
        if not waiting:
            losses.append(statistics.geometric_mean(seen[-len(errors) :]))
        job.report(STAGE, len(seen) / schedule.steps, None if waiting else losses[-1])
        return {"loss": loss}

    schedule = Schedule(
        steps=epochs * len(errors), batch=1, learning_rate=layer.learning_rate, weight_decay=0.0, device="cpu"
    )
    fit(model, step, schedule)
    after_epoch(model)
    return model, losses


def _head_errors(model: MotorModel) -> Callable[[Lesson], Error]:
    """A table is nearly linear in the head's change, so each lesson comes down to one small matrix."""

    @cache
    def read(reading: Reading) -> tuple[Evidence, Tensor, Tensor]:
        evidence, z = stack([reading.evidence()]), DirectPath.of(model.backbone, reading.found.problem.prompt).z
        return evidence, z, model.head(evidence, z).change.detach()

    def prepare(lesson: Lesson) -> Error:
        evidence, z, untuned = read(reading := lesson.reading)
        uses, around, gram = count(), untuned, torch.empty(0)

        def error() -> Tensor:
            nonlocal around, gram
            change, covariance, _ = model.head(evidence, z)
            if next(uses) % LINEAR_EPOCHS == 0:
                around = change.detach()
                gram = _gram(lesson, reading.changed(around[0].numpy(), covariance[0].detach().numpy(), 0.0))
            # Large changes that cancel each other on these moves would not on others.
            alone: Tensor = (change - untuned)[0].square() @ gram.diagonal()[:-1]
            missed = mean_square_error(change - around, gram[None, None])[0, 0]
            return (missed + OWN_EFFECT_COST * alone) * (2 * bending(change)[0]).exp()

        return error

    return prepare


def _gram(lesson: Lesson, machine: Machine) -> Tensor:
    """Of the speed that each column's change would add, and then the error that the machine's table leaves."""
    tables_a = torch.from_numpy(slope_rows(machine, lesson.table, lesson.table.iq_a).T * lesson.prompt.effort_a)
    own_a = torch.tensor(lesson.table.iq_a) - tables_a[-1]
    columns = torch.cat([lesson.response(tables_a[:-1]), lesson.error_with(own_a)[None]])
    return columns @ columns.T / columns.shape[1]


def _direct_errors(model: MotorModel) -> Callable[[Lesson], Error]:
    backbone = model.backbone

    @cache
    def read(prompt: Prompt) -> Tensor:
        return DirectPath.of(backbone, prompt).z

    def prepare(lesson: Lesson) -> Error:
        prompt = lesson.prompt
        move = direct_move(prompt, lesson.table)
        signal = speed_signal(*on_grid(prompt, move))
        length, rows = signal.shape[1], (len(move.velocity_rad_s) - 1) // move.factor
        # A few moves are soon learned by heart, unless each is seen at many places within the codec's tokens.
        shifts = torch.arange(0, HOP, HOP // SHIFTS)
        shifted = signal[0, (torch.arange(length + HOP) - shifts[:, None]).clamp(0, length - 1)]

        def error() -> Tensor:
            drawn = torch.randperm(SHIFTS)[:SHIFTS_PER_STEP]
            effort = backbone.respond(read(prompt).expand(len(drawn), -1), shifted[drawn])
            effort = effort.gather(1, shifts[drawn, None] + torch.arange(length))
            steps = interpolate(effort[None] / EFFORT_GAIN, rows * move.factor, mode="linear")
            iq_a = steps.reshape(len(drawn), rows, -1).mean(dim=2)[:, move.rows] * prompt.effort_a
            return lesson.error_with(iq_a).square().mean()

        return error

    return prepare
