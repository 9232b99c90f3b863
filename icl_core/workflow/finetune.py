"""Finetune on examples, judge the result on those that were held out, and keep it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from icl_core.errors import InputError
from icl_core.jobs import SILENT, Job
from icl_core.library.models import MODELS, active_model, use_model
from icl_core.model.checkpoint import bundled_weights, save_checkpoint
from icl_core.model.motor.network import FINETUNE_KIND, MOTOR_KIND, MotorModel, load_motor_model
from icl_core.model.threads import one_thread
from icl_core.training.finetune import LAYERS, finetune_layer, tracking_error
from icl_core.training.targets import Lesson
from icl_core.workflow.examples import Example
from icl_core.workflow.finetune_targets import lessons_from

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
    examples: int
    held_out: tuple[Lesson, ...]
    before: float  # the estimated RMS tracking error on the held-out examples, as a share of the chirp's peak speed
    after: float
    better: bool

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

    def save(self, path: str | os.PathLike[str]) -> None:
        """A finetune of the bundled model holds just its one layer. The file is written whole or not at all."""
        record = self.as_json() | {"created": datetime.now(UTC).isoformat(timespec="seconds")}
        tensors = self.model.state_dict()
        if Path(path).resolve() == bundled_weights("motor").resolve():
            raise InputError(f"{path} is the bundled model, which is never changed. Choose another file.")
        if self.base_hash == load_motor_model().content_hash:
            changed = {name: tensor for name, tensor in tensors.items() if name.startswith(LAYERS[self.method].name)}
            self.model.content_hash = save_checkpoint(
                path, FINETUNE_KIND, changed, {"base_hash": self.base_hash}, record
            )
        else:
            self.model.content_hash = save_checkpoint(path, MOTOR_KIND, tensors, self.model.config, record)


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
    return Finetuning(model, base.content_hash, method, tuple(losses), len(examples), held_out, before, after, better)


def keep(finetuning: Finetuning, name: str) -> bool:
    """Save it under a name. It is adopted only if it also beats the model in use; the result says whether it was."""
    path = MODELS.new_path(name)
    finetuning.save(path)
    in_use, held_out = load_motor_model(active_model()), finetuning.held_out
    adopt = finetuning.better and (
        in_use.content_hash == finetuning.base_hash
        or (
            finetuning.after < tracking_error(in_use, held_out, finetuning.method)
            and _does_no_harm(finetuning.model, in_use, held_out)
        )
    )
    if adopt:
        use_model(path.stem)
    return adopt


def _split(lessons: list[Lesson]) -> tuple[tuple[Lesson, ...], tuple[Lesson, ...]]:
    """Hold out every fifth example, and of a single one its last fifth."""
    if len(lessons) == 1:
        first, last = lessons[0].split(1 - HELD_OUT_SHARE)
        return (first,), (last,)
    held_out = lessons[1 :: round(1 / HELD_OUT_SHARE)]
    return tuple(lesson for lesson in lessons if lesson not in held_out), tuple(held_out)


def _does_no_harm(model: MotorModel, other: MotorModel, lessons: Sequence[Lesson]) -> bool:
    return tracking_error(model, lessons, "icl") < NO_HARM * tracking_error(other, lessons, "icl")
