"""The settings found on a chip, on disk until they have been put back."""

import hashlib
from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, ValidationError

from icl_core.drive.tmc9660.parameters import Parameter, by_name
from icl_core.drive.tmc9660.settings import Journal
from icl_core.storage import data_dir, replacing


class _Stored(BaseModel):
    version: Literal[1] = 1
    found: dict[str, int] = {}


class FileJournal(Journal):
    def __init__(self, device: str) -> None:
        self._path = data_dir("restore") / f"{hashlib.sha256(device.encode()).hexdigest()[:16]}.json"

    def load(self) -> dict[Parameter, int] | None:
        try:
            return {by_name(name): v for name, v in _Stored.model_validate_json(self._path.read_bytes()).found.items()}
        except (FileNotFoundError, ValidationError, AttributeError):
            return None

    def save(self, found: Mapping[Parameter, int]) -> None:
        if not found:
            self._path.unlink(missing_ok=True)
            return
        stored = _Stored(found={parameter.name: value for parameter, value in found.items()})
        with replacing(self._path) as scratch:
            scratch.write_text(stored.model_dump_json(), encoding="utf-8")
