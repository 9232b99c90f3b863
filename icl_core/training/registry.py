"""The stages that `icltune train` runs. A subpackage of `training` offers its own as `STAGES` in `stages.py`."""

import json
import os
import pkgutil
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from torch import nn

from icl_core import training
from icl_core.errors import InputError
from icl_core.jobs import SILENT, Job
from icl_core.model.checkpoint import Config, describe_invalid, save_checkpoint
from icl_core.storage import replacing
from icl_core.training import ranks
from icl_core.training.trainer import Schedule


class StageConfig(Config):
    schedule: Schedule = Schedule()
    cache: Path = Path("runs/cache")


@dataclass(frozen=True)
class Trained:
    """What a stage hands back to be saved."""

    kind: str
    model: nn.Module
    config: Config  # what rebuilds the model
    record: Mapping[str, Any]
    half: bool = False


@dataclass(frozen=True)
class Stage[S: StageConfig]:
    name: str
    summary: str
    config_type: type[S]  # every field has a default
    train: Callable[[S, Path, Job], Trained]  # given the run's folder, to pass to `fit`


def stages() -> dict[str, Stage[Any]]:
    packages = [f"{training.__name__}.{found.name}" for found in pkgutil.iter_modules(training.__path__) if found.ispkg]
    modules = [import_module(f"{package}.stages") for package in packages if find_spec(f"{package}.stages")]
    return {stage.name: stage for module in modules for stage in module.STAGES}


def find_stage(name: str) -> Stage[Any]:
    if name not in (known := stages()):
        raise InputError(f"There is no training stage {name!r}. Choose from: {', '.join(known)}.")
    return known[name]


def read_settings(config_file: Path | None, assignments: Sequence[str] = ()) -> dict[str, Any]:
    """Settings from a TOML file, then from assignments such as `schedule.steps=100`."""
    try:
        settings = tomllib.loads(config_file.read_text(encoding="utf-8-sig")) if config_file else {}
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the config {config_file}: {error}.") from error
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"A setting looks like schedule.steps=100, not {assignment!r}.")
        try:
            value = json.loads(text)
        except ValueError:
            value = text  # a bare word or a path
        for part in reversed(key.strip().split(".")):
            value = {part: value}
        settings = _merged(settings, value)
    return settings


def configure[S: StageConfig](stage: Stage[S], settings: Mapping[str, Any]) -> S:
    """The stage's defaults, with the nested `settings` laid over them."""
    try:
        return stage.config_type.model_validate(_merged(stage.config_type().model_dump(), settings))
    except ValidationError as error:
        raise InputError(f"The {stage.name} config has {describe_invalid(error)}.") from error


def run_stage(name: str, settings: Mapping[str, Any], out: str | os.PathLike[str], job: Job = SILENT) -> Path:
    """Train in the folder `out`, or resume the run that is there, and return the path of the weights."""
    stage, run_dir = find_stage(name), Path(out)
    config = configure(stage, settings)
    weights = run_dir / f"{name}.safetensors"
    with ranks.process_group():
        with ranks.one_rank_first():
            _claim(run_dir, name, config)
        torch.manual_seed(config.schedule.seed)
        trained = stage.train(config, run_dir, job if ranks.rank() == 0 else SILENT)
        if ranks.rank() == 0:
            record = {"stage": name, **trained.record}
            save_checkpoint(
                weights, trained.kind, trained.model.state_dict(), trained.config, record, half=trained.half
            )
        ranks.agree_on(0.0)
    return weights


def _claim(run_dir: Path, name: str, config: StageConfig) -> None:
    """Note the config in the folder, and refuse to resume a run that had another. A run may change machines."""
    settings = config.model_dump(mode="json", exclude={"cache": True, "schedule": {"device", "save_every_s"}})
    text = json.dumps({"stage": name, **settings}, indent=2)
    note = run_dir / "config.json"
    try:
        run_dir.mkdir(parents=True, exist_ok=True)
        started = any(run_dir.rglob("*.safetensors"))
        if started and not (note.exists() and note.read_text(encoding="utf-8") == text):
            raise InputError(f"{run_dir} holds weights from other settings. Repeat those, or choose a new folder.")
    except OSError as error:
        raise InputError(f"Cannot use the folder {run_dir}: {error.strerror or error}.") from error
    with replacing(note) as scratch:
        scratch.write_text(text, encoding="utf-8")


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = _merged(base[key], value) if nested else value
    return merged
