"""What every reader shares: the limits, and errors that name the file."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from icl_core.errors import Cancelled, InputError
from icl_core.files.options import Unsettled
from icl_core.signals.profile import MAX_ROWS

PathLike = str | os.PathLike[str]

MAX_BYTES = 2_000_000_000  # of a file, and of an archive once unpacked
MAX_COLUMNS = 1000
MAX_CELLS = 100_000_000


def check_size(size_bytes: int = 0, rows: int = 0, columns: int = 0, cells: int = 0) -> None:
    for size, limit, what in (
        (size_bytes, MAX_BYTES, "bytes"),
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (max(cells, rows * columns), MAX_CELLS, "cells"),
    ):
        if size > limit:
            raise too_large(size, limit, what)


def too_large(size: int, limit: int, what: str) -> InputError:
    return InputError(f"It has {size:,} {what} or more, and the limit is {limit:,}. Save only the part that you need.")


def open_archive(path: Path) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(path)
    try:
        check_size(sum(member.file_size for member in archive.infolist()))
    except InputError:
        archive.close()
        raise
    return archive


@contextmanager
def naming(file_name: str, kind: type[InputError] | None = None) -> Iterator[None]:
    """Put the file's name before any refusal, and raise it as `kind` if one is given."""
    try:
        yield
    except Unsettled:
        raise
    except InputError as error:
        raise (kind or type(error))(f"{file_name}: {error}") from error


@contextmanager
def reading(path: PathLike, what: str) -> Iterator[Path]:
    """Yield the path of a file within the size limit, and turn a failure to parse it into one line."""
    file = Path(path)
    with naming(os.fspath(path)):
        try:
            if not file.is_file():
                raise InputError("This is not a file." if file.exists() else "There is no such file.")
            if not file.stat().st_size:
                raise InputError("The file is empty.")
            check_size(file.stat().st_size)
            yield file
        except InputError, Cancelled:
            raise
        except PermissionError as error:
            raise InputError(f"It cannot be read: {error.strerror}. Is it open in another program?") from error
        except Exception as error:  # on damaged bytes, parsers raise anything from IndexError to zlib.error
            detail = " ".join(str(error).split())[:120].rstrip(".") or type(error).__name__
            raise InputError(f"It is damaged, or not {what} ({detail}).") from error
