"""Set-ups to start from: the kit motors, and those that the user has named."""

import json
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel

from icl_core.drive.tmc9660.setup import MotorType, Sensor, Setup
from icl_core.errors import InputError
from icl_core.files.about import validated
from icl_core.signals import Limits
from icl_core.storage import data_dir, data_path, replacing

VERSION = 1
FILE = "setups.json"
LONGEST_NAME = 80


@dataclass(frozen=True)
class Preset:
    motor_type: MotorType
    pole_pairs: int
    sensor: Sensor
    counts_per_turn: int | None = None  # None where the motor's name does not settle it
    hall_offset: int | None = None  # with the motor's leads connected as in ADI's examples
    hall_inverted: bool | None = None

    def applied_to(self, found: Setup) -> Setup:
        """The current scaling belongs to the board, so it stays."""
        return replace(found, **{name: value for name, value in vars(self).items() if value is not None})


@dataclass(frozen=True)
class SavedSetup:
    setup: Setup
    limits: Limits | None = None


class _Shelf(BaseModel):
    version: int = VERSION
    setups: dict[str, SavedSetup] = {}


def presets() -> dict[str, Preset]:
    motors = json.loads(files("icl_resources").joinpath("presets", "motors.json").read_text(encoding="utf-8"))
    return {name: Preset(**facts) for name, facts in motors.items()}


def saved_setups() -> dict[str, SavedSetup]:
    path = data_path(FILE)
    try:
        return validated(_Shelf, json.loads(path.read_bytes()), VERSION).setups if path.exists() else {}
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the saved set-ups in {path}. {error}") from error


def saved_setup(name: str) -> SavedSetup:
    if name not in (saved := saved_setups()):
        raise InputError(f"No set-up is saved as {name!r}. Saved: {', '.join(saved) or 'none'}.")
    return saved[name]


def save_setup(name: str, setup: Setup, limits: Limits | None = None) -> None:
    """Replaces a set-up of the same name."""
    if not (name.strip() and name.isprintable() and len(name) <= LONGEST_NAME):
        raise InputError(f"A set-up needs a name of 1 to {LONGEST_NAME} printable characters.")
    with FileLock(_path().with_suffix(".lock")):
        _write(saved_setups() | {name: SavedSetup(setup, limits)})


def delete_setup(name: str) -> None:
    with FileLock(_path().with_suffix(".lock")):
        saved_setup(name)
        _write({other: saved for other, saved in saved_setups().items() if other != name})


def _path() -> Path:
    return data_dir() / FILE


def _write(setups: dict[str, SavedSetup]) -> None:
    with replacing(_path()) as scratch:
        scratch.write_text(_Shelf(setups=setups).model_dump_json(indent=2), encoding="utf-8")
