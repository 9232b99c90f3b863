"""The project file: a zip of `project.json` and one .npy array for each signal."""

import io
import zipfile
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, TypeAdapter
from pydantic_core import from_json

from icl_core.errors import InputError
from icl_core.files.about import About, validated
from icl_core.files.export.save import check_output, columns_of
from icl_core.files.reading import PathLike, check_size, open_archive, reading
from icl_core.signals import Capture, FeedforwardTable, Limits, PiGains, Profile
from icl_core.signals.methods import Run
from icl_core.signals.moves import ALL_MOVES, Move
from icl_core.storage import replacing

SUFFIX = ".icltune"
VERSION = 2  # added positioning moves, a table's load target, and the notch and position gain
MANIFEST = "project.json"


@dataclass
class Project:
    device: str = ""
    setup: dict[str, Any] = field(default_factory=dict)  # JSON values
    limits: Limits | None = None
    gains: dict[str, PiGains] = field(default_factory=dict)
    captures: dict[str, Capture] = field(default_factory=dict)
    moves: dict[str, Move | Profile] = field(default_factory=dict)
    tables: dict[str, FeedforwardTable] = field(default_factory=dict)
    runs: dict[str, list[Run]] = field(default_factory=dict)  # by group, such as "compare"
    model_hash: str | None = None
    notes: str = ""
    view: dict[str, Any] = field(default_factory=dict)  # JSON values that the app wants back

    def snapshot(self) -> Project:
        """A copy that later edits do not reach, for saving in another thread. Signals are immutable, so shared."""
        return replace(self, **{name: _copied(value) for name, value in vars(self).items()})


def _copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return list(map(_copied, value)) if isinstance(value, list) else value


class _StoredSignal(BaseModel):
    columns: list[str]  # the rows of its array
    about: About


class _StoredMove(BaseModel):
    kind: str  # one of ALL_MOVES, or "profile"
    parameters: dict[str, Any] = {}
    signal: int = 0


class _StoredRun(BaseModel):
    method: str
    table: int
    capture: int


class _Manifest(BaseModel):
    """Signals are referred to by their place in `signals`, so that repeats share one table."""

    model_config = ConfigDict(protected_namespaces=(), ser_json_inf_nan="constants")

    format: Literal["icltune project"]
    version: int
    device: str
    setup: dict[str, Any]
    limits: Limits | None
    gains: dict[str, PiGains]
    captures: dict[str, int]
    moves: dict[str, _StoredMove]
    tables: dict[str, int]
    runs: dict[str, list[_StoredRun]]
    model_hash: str | None
    notes: str
    view: dict[str, Any]
    signals: list[_StoredSignal]


_PLAIN_FIELDS = ("device", "setup", "limits", "gains", "model_hash", "notes", "view")


def save_project(path: PathLike, project: Project) -> None:
    """Write the project. The old file stays whole until the new one is."""
    check_output(path, suffixes=[SUFFIX])
    numbers: dict[Capture | Profile, int] = {}
    manifest = _manifest(project, lambda signal: numbers.setdefault(signal, len(numbers)))
    manifest.signals = [_StoredSignal(columns=list(columns_of(signal)), about=About.of(signal)) for signal in numbers]
    text = manifest.model_dump_json(indent=1, exclude_defaults=True, fallback=_json_value).encode()
    with replacing(path) as scratch:
        # Measured values hardly compress, and this runs after every run, so the archive is only stored.
        with zipfile.ZipFile(scratch, "w") as archive:
            archive.writestr(MANIFEST, text)
            for signal, number in numbers.items():
                with archive.open(_member(number), "w", force_zip64=True) as member:
                    np.save(member, np.stack(list(columns_of(signal).values())))
        try:
            check_size(scratch.stat().st_size)
        except InputError as error:
            raise InputError(f"Cannot write {path}, as it could not be opened again. {error}") from error


def load_project(path: PathLike) -> Project:
    with reading(path, "an icltune project") as file, open_archive(file) as archive:
        manifest = validated(_Manifest, from_json(archive.read(MANIFEST)), VERSION)

        @cache
        def load(kind: Any, number: int) -> Any:
            stored = manifest.signals[number]
            array = np.load(io.BytesIO(archive.read(_member(number))), allow_pickle=False)
            return kind(**dict(zip(stored.columns, array, strict=True)), **stored.about.keywords(kind))

        return _project(manifest, load)


def _member(number: int) -> str:
    return f"signals/{number}.npy"


def _json_value(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"a project cannot hold a {type(value).__name__}")


def _manifest(project: Project, number: Callable[[Capture | Profile], int]) -> _Manifest:
    def stored_move(move: Move | Profile) -> _StoredMove:
        if isinstance(move, Profile):
            return _StoredMove(kind="profile", signal=number(move.as_move()))
        return _StoredMove(kind=move.kind, parameters=asdict(move))

    def stored_run(run: Run) -> _StoredRun:
        return _StoredRun(method=run.method, table=number(run.table), capture=number(run.capture))

    return _Manifest(
        format="icltune project",
        version=VERSION,
        captures={name: number(capture) for name, capture in project.captures.items()},
        moves={name: stored_move(move) for name, move in project.moves.items()},
        tables={name: number(table) for name, table in project.tables.items()},
        runs={group: list(map(stored_run, runs)) for group, runs in project.runs.items()},
        signals=[],
        **{name: getattr(project, name) for name in _PLAIN_FIELDS},
    )


def _project(manifest: _Manifest, load: Callable[[Any, int], Any]) -> Project:
    def move(stored: _StoredMove) -> Any:
        if stored.kind == "profile":
            return load(Profile, stored.signal)
        return TypeAdapter(ALL_MOVES[stored.kind]).validate_python(stored.parameters)

    def run(stored: _StoredRun) -> Run:
        return Run(stored.method, load(FeedforwardTable, stored.table), load(Capture, stored.capture))

    return Project(
        captures={name: load(Capture, number) for name, number in manifest.captures.items()},
        moves={name: move(stored) for name, stored in manifest.moves.items()},
        tables={name: load(FeedforwardTable, number) for name, number in manifest.tables.items()},
        runs={group: list(map(run, runs)) for group, runs in manifest.runs.items()},
        **{name: getattr(manifest, name) for name in _PLAIN_FIELDS},
    )
