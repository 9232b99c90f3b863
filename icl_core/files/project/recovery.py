"""Unsaved work, kept on disk as it is done so that a crash loses none of it."""

import os
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout

from icl_core.files.project.archive import SUFFIX, Project, load_project, save_project
from icl_core.storage import data_dir, replacing


class Autosave:
    """One for each open window. It holds a lock, which the system releases when the process dies."""

    def __init__(self) -> None:
        self._file = data_dir("recovery") / f"{uuid.uuid4().hex}{SUFFIX}"
        self._alive = _lock(self._file)
        self._writing = threading.Lock()

    def save(self, project: Project, origin: Path | None = None) -> None:
        """Keep this state. `origin` is the user's own file, if there is one; it is never touched."""
        with self._writing:
            self._alive.acquire()
            with replacing(_origin_note(self._file)) as note:
                note.write_bytes(os.fsencode(Path(origin).resolve()) if origin else b"")
            save_project(self._file, project)

    def discard(self) -> None:
        """Forget it: the user has saved, or has chosen not to."""
        with self._writing:
            self._alive.release(force=True)
            _remove(self._file)


@dataclass(frozen=True)
class Abandoned:
    """What a process left behind. It stays on disk until it is discarded."""

    file: Path
    origin: Path | None
    saved_at: datetime

    def load(self) -> Project:
        return load_project(self.file)

    def discard(self) -> None:
        _remove(self.file)


def abandoned() -> list[Abandoned]:
    """The work of processes that are no longer running, newest first."""
    found = []
    for file in data_dir("recovery").glob(f"[!.]*{SUFFIX}"):  # a leading dot marks a write that never finished
        with suppress(Timeout, FileNotFoundError), _lock(file):
            note = _origin_note(file)
            origin = os.fsdecode(note.read_bytes()) if note.exists() else ""
            saved_at = datetime.fromtimestamp(file.stat().st_mtime)
            found.append(Abandoned(file, Path(origin) if origin else None, saved_at))
    return sorted(found, key=lambda work: work.saved_at, reverse=True)


def _lock(file: Path) -> FileLock:
    return FileLock(file.with_suffix(".lock"), blocking=False, thread_local=False)


def _origin_note(file: Path) -> Path:
    return file.with_suffix(".origin")


def _remove(file: Path) -> None:
    for part in (file, _origin_note(file), file.with_suffix(".lock")):
        part.unlink(missing_ok=True)
