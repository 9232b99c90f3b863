"""Finetune on examples, and judge the result on those that were held out."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from icl_core.errors import InputError
from icl_core.jobs import SILENT, Job
from icl_core.library import finetune_record
from icl_core.model.checkpoint import bundled_weights, save_checkpoint
from icl_core.model.motor.network import FINETUNE_KIND, MOTOR_KIND, MotorModel, finetune_config, load_motor_model
from icl_core.model.threads import one_thread
from icl_core.training.finetune import LAYERS, finetune_layer, tracking_error
from icl_core.training.targets import Lesson
from icl_core.workflow.examples import Example
from icl_core.workflow.finetune_sources import copy_examples
from icl_core.workflow.finetune_targets import lessons_from
from icl_core.workflow.preconditions import machine_of

EPOCHS = 20
MOST_EPOCHS = 1000
HELD_OUT_SHARE = 0.2
CLEARLY_LOWER = 0.97  # of the error before
NO_HARM = 1.03  # the default method may not pay more than this for a finetune of the other


@dataclass(frozen=True, eq=False)
class Finetuning:
    model: MotorModel
    base_hash: str
    method: str
    losses: tuple[float, ...]  # of each epoch
    taught: tuple[Example, ...]  # the held-out ones too
    held_out: tuple[Lesson, ...]
    before: float  # the estimated RMS tracking error on the held-out examples, as a share of the chirp's peak speed
    after: float
    better: bool

    @property
    def examples(self) -> int:
        return len(self.taught)

    @property
    def sentence(self) -> str:
        held_out = f"{len(self.held_out)} of {self.examples} examples" if self.examples > 1 else "the end of the run"
        change = f"from {self.before:.2%} to {self.after:.2%} of the peak speed"
        verdict = "better" if self.better else "not better"
        if not self.better and self.after < CLEARLY_LOWER * self.before:
            verdict = f"better for {self.method}, but worse for icl"
        return f"On {held_out}, held out, the estimated tracking error went {change}: {verdict}."

    def as_json(self) -> dict[str, object]:
        names = ("method", "base_hash", "examples", "before", "after", "better", "losses")
        return {name: getattr(self, name) for name in names} | {"layer": LAYERS[self.method].name}

    def beats(self, other: MotorModel) -> bool:
        """On the held-out examples."""
        if other.content_hash == self.base_hash:
            return self.better
        is_lower = self.after < tracking_error(other, self.held_out, self.method)
        return is_lower and _does_no_harm(self.model, other, self.held_out)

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
    method: str = "icl",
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
    training, held_out = _split(lessons_from(examples, base, job))
    model, losses = finetune_layer(base, training, method, LAYERS[method], epochs, job)
    model.content_hash = f"unsaved finetune of {base.content_hash}"

    job.report("Checking on the held-out examples")
    before, after = (tracking_error(each, held_out, method) for each in (base, model))
    better = after < CLEARLY_LOWER * before and (method == "icl" or _does_no_harm(model, base, held_out))
    return Finetuning(model, base.content_hash, method, tuple(losses), tuple(examples), held_out, before, after, better)


def _split(lessons: list[Lesson]) -> tuple[tuple[Lesson, ...], tuple[Lesson, ...]]:
    """Hold out every fifth example, and of a single one its last fifth."""
    if len(lessons) == 1:
        first, last = lessons[0].split(1 - HELD_OUT_SHARE)
        return (first,), (last,)
    held_out = lessons[1 :: round(1 / HELD_OUT_SHARE)]
    return tuple(lesson for lesson in lessons if lesson not in held_out), tuple(held_out)


def _does_no_harm(model: MotorModel, other: MotorModel, lessons: Sequence[Lesson]) -> bool:
    return tracking_error(model, lessons, "icl") < NO_HARM * tracking_error(other, lessons, "icl")
