"""Where the user's files live, and how they are written."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from icl_core.errors import InputError


def data_path(*parts: str) -> Path:
    """A place in the user's icltune data, which need not exist. ICLTUNE_HOME moves the whole tree."""
    return Path(os.environ.get("ICLTUNE_HOME") or platformdirs.user_data_dir("icltune", appauthor=False), *parts)


def data_dir(*parts: str) -> Path:
    """A folder there to write in, created on demand. What only reads must work without it."""
    folder = data_path(*parts)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error.strerror}. Set ICLTUNE_HOME to a writable folder.") from error
    return folder


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only once it is completely written."""
    final = Path(path).resolve()
    scratch = final.with_name(f".{uuid.uuid4().hex[:12]}{final.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(final)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if scratch.exists():
            scratch.unlink()
