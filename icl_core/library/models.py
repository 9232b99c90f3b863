"""The user's finetuned models, and which one is in use. Listing them does not load torch."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from icl_core.errors import InputError, ModelError
from icl_core.library.finetune_record import FinetuneRecord, read_record
from icl_core.library.folder import Shelf
from icl_core.storage import data_dir, data_path, replacing

BUNDLED = "bundled"
MODELS = Shelf("model", ".safetensors", reserved=(BUNDLED,))
_ADOPTED = "adopted.json"
_REBUILT = ("models", "rebuilt")


class AdoptedFile(Path):
    """A model that applies by default, and so only to the machines that it was made on."""


@dataclass(frozen=True)
class SavedModel:
    name: str
    path: Path
    base_hash: str
    method: str
    examples: int
    before: float  # the error on held-out examples, without and with the finetune
    after: float
    created: str
    active: bool


class _Adopted(BaseModel):
    version: Literal[1] = 1
    history: list[str | None] = []  # the last is in use; None is the bundled model


def list_models() -> list[SavedModel]:
    """Those that can be read, oldest first. One that was rebuilt has the figures of its latest rebuild."""
    in_use, models = name_in_use(), []
    for name in MODELS.names():
        with suppress(ModelError):
            record = _record(name)
            latest = next(filter(None, map(read_record, rebuilds_of(record))), record)
            facts = latest.model_dump(include={"base_hash", "method", "examples", "before", "after"})
            created = record.created.isoformat()
            models.append(SavedModel(name, MODELS.path(name), **facts, created=created, active=name == in_use))
    return models


def name_in_use() -> str:
    """Whether or not its file can be read."""
    return _history()[-1] or BUNDLED


def is_in_use(path: Path) -> bool:
    name = _history()[-1]
    return name is not None and MODELS.path(name).samefile(path)


def active_model() -> Path | None:
    """The adopted model's file, or None for the bundled model."""
    name = _history()[-1]
    if name is None:
        return None
    _record(name)
    return AdoptedFile(MODELS.path(name))


def use_model(name: str | None) -> None:
    if name is not None:
        _record(name)
    _store([*_history(), name])


def can_go_back() -> bool:
    return len(_history()) > 1


def go_back() -> str | None:
    """Return to the model that was in use before this one, and give its name."""
    _store(_history()[:-1])
    return _history()[-1]


def delete_model(name: str) -> None:
    """With its copy of the examples and its rebuilds, unless another model shares them."""
    path, unshared = MODELS.path(name), _belongings(name)
    for other in set(MODELS.names()) - {name}:
        unshared -= _belongings(other)
    for file in (path, *unshared):
        file.unlink(missing_ok=True)
    _store(_history())


def rebuilt_path(record: FinetuneRecord, base_hash: str, *, create: bool = False) -> Path:
    """Where a finetune is kept once it has been rebuilt on this base. `create` makes the folder."""
    folder = (data_dir if create else data_path)(*_REBUILT)
    return folder / f"{record.content_hash[:16]}-{base_hash[:16]}{MODELS.suffix}"


def rebuilds_of(record: FinetuneRecord) -> list[Path]:
    """Newest first."""
    files = MODELS.existing(f"{_REBUILT[-1]}/{rebuilt_path(record, '*').name}")
    return sorted(files, key=lambda file: file.stat().st_mtime_ns, reverse=True)


def resolve_model(text: str | None) -> Path | None:
    """What `--model` means: a file, a saved name, "bundled" or, if it was left out, the adopted model."""
    if text is None:
        return active_model()
    if Path(text).is_file():
        return Path(text)
    if text == BUNDLED:
        return None
    if Path(text).suffix == MODELS.suffix:
        raise InputError(f"There is no weights file at {text}.")
    return MODELS.path(text)


def _record(name: str) -> FinetuneRecord:
    if (record := read_record(MODELS.path(name))) is None:
        raise ModelError(f"The saved model {name!r} is no finetune. Give its file to --model instead.")
    return record


def _belongings(name: str) -> set[Path]:
    files: set[Path | None] = set()
    with suppress(ModelError):
        rebuilds = rebuilds_of(_record(name))
        files.update(rebuilds)
        for path in (MODELS.path(name), *rebuilds):
            if record := read_record(path):
                files.add(record.examples_path(path))
    return {file for file in files if file}


def _history() -> list[str | None]:
    """Starts from the bundled model, and leaves out repeats and models that are gone."""
    file = next(iter(MODELS.existing(_ADOPTED)), None)
    try:
        stored = _Adopted.model_validate_json(file.read_bytes()).history if file else []
    except ValidationError as error:
        raise ModelError(f"{file} is damaged or from a newer icltune. Upgrade, or delete it.") from error
    history: list[str | None] = [None]
    for name in stored:
        if name != history[-1] and (name is None or name in MODELS.names()):
            history.append(name)
    return history


def _store(history: list[str | None]) -> None:
    with replacing(MODELS.folder / _ADOPTED) as scratch:
        scratch.write_text(_Adopted(history=history).model_dump_json(), encoding="utf-8")
