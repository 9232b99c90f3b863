"""Which model reads a capture: adopting a finetune, rebuilding an outdated one, and keeping each to its machines."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from icl_core.errors import OutdatedModel
from icl_core.jobs import SILENT, Job
from icl_core.library.finetune_record import FinetuneRecord, read_record
from icl_core.library.models import MODELS, AdoptedFile, active_model, is_in_use, rebuilt_path, use_model
from icl_core.model.motor.network import MotorModel, load_motor_model
from icl_core.signals import Capture
from icl_core.workflow.learning.finetune import Finetuning, finetune
from icl_core.workflow.learning.finetune_contest import wins_on
from icl_core.workflow.learning.finetune_sources import examples_behind
from icl_core.workflow.player import Player
from icl_core.workflow.preconditions import IDENTITY, machine_of, setup_difference

BUNDLED_INSTEAD = "The bundled model is used instead."


@dataclass(frozen=True, eq=False)
class OpenModel:
    model: MotorModel
    name: str = ""
    record: FinetuneRecord | None = None  # None unless it is a finetune
    by_default: bool = False  # it was adopted, and not asked for by name

    def for_captures(self, captures: Sequence[Capture], job: Job = SILENT) -> MotorModel:
        """By default, a finetune serves only captures with the set-up of one of its examples."""
        if self.record is None:
            return self.model
        taught, theirs = self.record.machines or [{}], [machine_of(capture) for capture in captures]
        alike = [[each for each in taught if not setup_difference(machine, each)] for machine in theirs]
        if not all(alike):
            how = setup_difference(theirs[alike.index([])], taught[0])
            ending = BUNDLED_INSTEAD if self.by_default else "Compare it with the bundled model."
            job.on_notice(f"The capture is from another set-up than the finetune {self.name!r}: {how}. {ending}")
            return load_motor_model() if self.by_default else self.model
        if not all(IDENTITY.keys() & machine.keys() for machine in theirs):
            job.on_notice(
                f"The capture does not say which machine it is from. Make sure that {self.name!r} was finetuned on it."
            )
        elif not all(any(IDENTITY.keys() & each.keys() for each in machines) for machines in alike):
            job.on_notice(
                f"The finetune {self.name!r} does not say which machine it is for. Make sure that it is this one."
            )
        return self.model


def open_model(source: str | os.PathLike[str] | None, job: Job = SILENT, *, may_rebuild: bool = True) -> OpenModel:
    """Load a file, or the bundled model. An outdated finetune is rebuilt once, so call this while nothing moves."""
    if source is None:
        return OpenModel(load_motor_model())
    path, by_default = Path(source), isinstance(source, AdoptedFile)
    try:
        return OpenModel(load_motor_model(path), path.stem, read_record(path), by_default)
    except OutdatedModel:
        if (record := read_record(path)) is None:
            raise
        rebuilt = rebuilt_path(record, load_motor_model().content_hash)
        if not (rebuilt.is_file() or may_rebuild):
            raise
    if not rebuilt.is_file():
        try:
            is_better = _rebuild(path, record, job)
        except OutdatedModel as error:
            if not by_default:
                raise
            job.on_notice(f"{error} {BUNDLED_INSTEAD}")
            return OpenModel(load_motor_model())
        if by_default and not is_better:
            return OpenModel(load_motor_model())
    return OpenModel(load_motor_model(rebuilt), path.stem, read_record(rebuilt), by_default)


def _rebuild(path: Path, record: FinetuneRecord, job: Job) -> bool:
    """On the bundled model, into a file of its own. If that is no better, it ceases to be the model in use."""
    outdated = f"The finetune {path.stem!r} is for another version of the model"
    if not (examples := examples_behind(path, record)):
        raise OutdatedModel(f"{outdated}, and its examples are gone. Collect some and finetune again.")
    job.report(f"Rebuilding the finetune {path.stem!r}")
    finetuning = finetune(examples, method=record.method, epochs=len(record.losses), job=job)
    sentences = [f"{outdated}, and was rebuilt from {len(examples)} of its {record.examples} examples."]
    sentences.append(finetuning.sentence)
    if is_in_use(path) and not finetuning.better:
        use_model(None)
        sentences.append("The bundled model is now in use; `icltune models back` undoes that.")
    finetuning.save(rebuilt_path(record, finetuning.base_hash, create=True))
    job.on_notice(" ".join(sentences))
    return finetuning.better


def keep(
    finetuning: Finetuning,
    name: str,
    *,
    player: Player | None = None,
    captures: Sequence[Capture] = (),
    job: Job = SILENT,
) -> bool:
    """Save it under a name. It is adopted only if it also beats the model in use; the result says whether it was.

    With a `player`, it has to win there too. `captures` are of that machine; by default, the last example's chirp.
    """
    path = MODELS.new_path(name)
    finetuning.save(path)
    prompts = [example.prompt for example in finetuning.taught]
    rival = open_model(active_model(), job).for_captures(prompts) if finetuning.better else None
    adopt = rival is not None and finetuning.beats(rival)
    if rival and adopt and player:
        adopt = wins_on(player, captures or prompts[-1:], finetuning, rival, job)
    if adopt:
        use_model(path.stem)
    return adopt
