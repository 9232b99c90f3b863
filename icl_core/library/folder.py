"""Named files in a folder of the user's data."""

import os
import re
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from icl_core.errors import InputError
from icl_core.storage import data_dir, data_path

LONGEST_NAME = 60
# What every system takes as a file name. Windows reserves a few words for devices.
_NAME = re.compile(rf"(?!(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$))\w[\w .+()-]{{0,{LONGEST_NAME}}}(?<![ .])", re.I)


@dataclass(frozen=True)
class Shelf:
    what: str
    suffix: str
    reserved: tuple[str, ...] = ()  # names that count as taken

    @property
    def folder(self) -> Path:
        """To write in."""
        return data_dir(f"{self.what}s")

    def existing(self, pattern: str) -> list[Path]:
        """The files that match. A folder that is missing or out of reach holds none."""
        folder = data_path(f"{self.what}s")
        return list(folder.glob(pattern)) if os.access(folder, os.R_OK) else []

    def names(self) -> list[str]:
        """Oldest first. Files that are still being written start with a dot."""
        files = sorted(self.existing(f"[!.]*{self.suffix}"), key=lambda file: (file.stat().st_mtime_ns, file.name))
        return [file.stem for file in files]

    def path(self, name: str) -> Path:
        """Where an existing one is."""
        if name not in (names := self.names()):
            saved = f"The saved ones are: {', '.join(names)}." if names else "None is saved yet."
            raise InputError(f"There is no saved {self.what} called {name!r}. {saved}")
        return self.folder / f"{name}{self.suffix}"

    def new_path(self, name: str) -> Path:
        """Where to write a new one. A name that is taken gets a number, so nothing is ever overwritten."""
        if not _NAME.fullmatch(name):
            raise InputError(
                f"{name!r} cannot name a file. Use up to {LONGEST_NAME} letters, digits, spaces and - + _ . ( )."
            )
        taken = {other.casefold() for other in (*self.names(), *self.reserved)}
        candidates = (f"{name} {number}" if number > 1 else name for number in count(1))
        return self.folder / f"{next(free for free in candidates if free.casefold() not in taken)}{self.suffix}"
