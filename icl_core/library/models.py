"""The user's finetuned models, and which one is in use. Listing them does not load torch."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open

from icl_core.errors import InputError, ModelError
from icl_core.library.folder import Shelf
from icl_core.storage import replacing

BUNDLED = "bundled"
MODELS = Shelf("model", ".safetensors", reserved=(BUNDLED,))
_ADOPTED = "adopted.json"
_RECORDED = ("base_hash", "method", "examples", "before", "after", "created")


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
    """Those that can be read, oldest first."""
    in_use, models = name_in_use(), []
    for name in MODELS.names():
        with suppress(ModelError):
            models.append(SavedModel(name, MODELS.path(name), **_record(name), active=name == in_use))
    return models


def name_in_use() -> str:
    """Whether or not its file can be read."""
    return _history()[-1] or BUNDLED


def active_model() -> Path | None:
    """The adopted model's file, or None for the bundled model."""
    name = _history()[-1]
    if name is None:
        return None
    _record(name)
    return MODELS.path(name)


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
    MODELS.path(name).unlink()
    _store(_history())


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


def _record(name: str) -> dict[str, Any]:
    path = MODELS.path(name)
    try:
        with safe_open(path, framework="numpy") as file:
            header = json.loads(file.metadata()["icltune"])
        return {key: header["record"][key] for key in _RECORDED}
    except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(
            f"The saved model {name!r} is damaged. Restore {path} from a copy, "
            f"or choose another, as with `icltune models use {BUNDLED}`."
        ) from error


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
