"""Finetune on examples, and judge the result by trials that each hold some of them out."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from icl_core.errors import InputError
from icl_core.jobs import SILENT, Job
from icl_core.library import finetune_record
from icl_core.model.checkpoint import bundled_weights, save_checkpoint
from icl_core.model.motor.network import FINETUNE_KIND, MOTOR_KIND, MotorModel, finetune_config, load_motor_model
from icl_core.model.threads import one_thread
from icl_core.signals import Array
from icl_core.training.finetune import LAYERS, finetune_layer, tracking_errors
from icl_core.training.targets import Lesson
from icl_core.workflow.learning.examples import Example
from icl_core.workflow.learning.finetune_sources import copy_examples
from icl_core.workflow.learning.finetune_targets import lessons_from
from icl_core.workflow.preconditions import machine_of

EPOCHS = 20
MOST_EPOCHS = 1000
HELD_OUT_SHARE = 0.2  # of a single example
DEFAULT_METHOD = "icl"
CLEARLY_LOWER = 0.97  # of the error before
NO_HARM = 1.03  # the default method may not pay more than this for a finetune of the other
MUCH_WORSE = 1.25  # no single example may pay this much


@dataclass(frozen=True, eq=False)
class Finetuning:
    model: MotorModel
    base_hash: str
    method: str
    losses: tuple[float, ...]  # of each epoch
    held_out_losses: tuple[float, ...]  # after each epoch of the trials; the last is `after`
    taught: tuple[Example, ...]
    held_out: tuple[Lesson, ...]
    before: float  # the estimated RMS tracking error on the held-out examples, as a share of the chirp's peak speed
    after: float
    better: bool
    objection: str | None  # why a lower error would not be enough

    @property
    def examples(self) -> int:
        return len(self.taught)

    @property
    def sentence(self) -> str:
        held_out = (
            f"{self.examples} examples, held out in turn" if self.examples > 1 else "the end of the run, held out"
        )
        change = f"from {self.before:.2%} to {self.after:.2%} of the peak speed"
        verdict = "better" if self.better else "not better"
        if self.objection and self.after < CLEARLY_LOWER * self.before:
            verdict = f"lower, but {self.objection}"
        return f"On {held_out}, the estimated tracking error went {change}: {verdict}."

    def as_json(self) -> dict[str, object]:
        names = ("method", "base_hash", "examples", "before", "after", "better", "losses", "held_out_losses")
        return {name: getattr(self, name) for name in names} | {"layer": LAYERS[self.method].name}

    def beats(self, other: MotorModel) -> bool:
        """On the held-out examples."""
        if other.content_hash == self.base_hash:
            return self.better
        ours, theirs = (tracking_errors(each, self.held_out, DEFAULT_METHOD) for each in (self.model, other))
        is_lower = self.after < geometric_mean(tracking_errors(other, self.held_out, self.method))
        return is_lower and geometric_mean(ours / theirs) < NO_HARM

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write it whole or not at all. Returns the copy of its examples beside it, from which it can be rebuilt.

        A finetune of the bundled model holds just its one layer.
        """
        if Path(path).resolve() == bundled_weights("motor").resolve():
            raise InputError(f"{path} is the bundled model, which is never changed. Choose another file.")
        copy, machines = copy_examples(self.taught, Path(path)), [machine_of(each.prompt) for each in self.taught]
        record = self.as_json() | {
            "version": finetune_record.VERSION,
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "machines": [machine for index, machine in enumerate(machines) if machine not in machines[:index]],
            "examples_file": copy.name,
        }
        tensors = self.model.state_dict()
        if self.base_hash == load_motor_model().content_hash:
            changed = {name: tensor for name, tensor in tensors.items() if name.startswith(LAYERS[self.method].name)}
            config = finetune_config(self.base_hash)
            self.model.content_hash = save_checkpoint(path, FINETUNE_KIND, changed, config, record)
        else:
            self.model.content_hash = save_checkpoint(path, MOTOR_KIND, tensors, self.model.config, record)
        return copy


@one_thread()
def finetune(
    examples: Sequence[Example],
    *,
    method: str = DEFAULT_METHOD,
    epochs: int = EPOCHS,
    base: MotorModel | str | os.PathLike[str] | None = None,
    job: Job = SILENT,
) -> Finetuning:
    """Train one layer of a copy of `base`, by default the bundled model. Nothing is written."""
    if method not in LAYERS:
        raise InputError(f"The method {method!r} cannot be finetuned. Choose one of {', '.join(LAYERS)}.")
    if not 1 <= epochs <= MOST_EPOCHS:
        raise InputError(f"The number of epochs must be from 1 to {MOST_EPOCHS}, not {epochs}.")
    if not examples:
        raise InputError("There is no example to finetune on. Collect some first.")
    base = base if isinstance(base, MotorModel) else load_motor_model(base)
    lessons = lessons_from(examples, base, job)
    model, losses = finetune_layer(base, lessons, method, LAYERS[method], epochs, job)
    model.content_hash = f"unsaved finetune of {base.content_hash}"

    job.report("Checking on held-out examples")
    held_out: list[Lesson] = []
    errors: dict[str, list[float]] = {method: [], DEFAULT_METHOD: []}
    curves: list[Array] = []
    for training, unseen in _folds(lessons):
        trial, curve = _trial(base, training, unseen, method, epochs, Job(cancel=job.cancel))
        curves.append(curve)
        held_out += unseen
        for each, found in errors.items():
            found.extend(tracking_errors(trial, unseen, each))
    ratios = {each: found / tracking_errors(base, held_out, each) for each, found in errors.items()}
    after, ratio = geometric_mean(errors[method]), geometric_mean(ratios[method])
    objection: str | None
    if ratios[method].max() > MUCH_WORSE:
        objection = "much worse on one"
    else:
        objection = f"worse for {DEFAULT_METHOD}" if geometric_mean(ratios[DEFAULT_METHOD]) > NO_HARM else None
    return Finetuning(
        model,
        base.content_hash,
        method,
        tuple(losses),
        tuple(map(geometric_mean, np.hstack(curves))),
        tuple(examples),
        tuple(held_out),
        before=after / ratio,
        after=after,
        better=ratio < CLEARLY_LOWER and not objection,
        objection=objection,
    )


def _trial(
    base: MotorModel, training: list[Lesson], unseen: list[Lesson], method: str, epochs: int, job: Job
) -> tuple[MotorModel, Array]:
    """The model, and (epochs, unseen) its errors on the way."""
    curve: list[Array] = []

    def judge(model: MotorModel) -> None:
        curve.append(tracking_errors(model, unseen, method))

    return finetune_layer(base, training, method, LAYERS[method], epochs, job, judge)[0], np.array(curve)


def _folds(lessons: list[Lesson]) -> list[tuple[list[Lesson], list[Lesson]]]:
    """What each trial learns from, and is judged on. One move says little, so every example gets its turn."""
    if len(lessons) == 1:
        first, last = lessons[0].split(1 - HELD_OUT_SHARE)
        return [([first], [last])]
    # The kinds of move take turns, so simply alternating would keep some kinds out of each half.
    halves = [[lesson for n, lesson in enumerate(lessons) if n.bit_count() % 2 == half] for half in (0, 1)]
    return [(halves[0], halves[1]), (halves[1], halves[0])]
