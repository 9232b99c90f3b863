"""What took runs of the machine to make is never thrown away for want of a place to write it."""

from collections.abc import Callable
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile

from icl_core.errors import InputError
from icl_core.files.reading import PathLike
from icl_core.storage import data_dir


def check_writable(path: PathLike) -> None:
    try:
        TemporaryFile(dir=Path(path).resolve().parent).close()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def rescue(path: Path, tag: str, save: Callable[[Path], None]) -> Path:
    """Save as STEM.TAG beside `path`, or else in the user's data folder, and never over an earlier file."""

    def save_in(folder: Path) -> Path:
        names = (folder / f"{path.stem}.{tag}{number or ''}{path.suffix}" for number in count())
        save(free := next(name for name in names if not name.exists()))
        return free

    try:
        return save_in(path.parent)
    except InputError, OSError:
        return save_in(data_dir("rescued"))
