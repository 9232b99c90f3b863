"""What the app remembers between launches, and its log file."""

import logging
from logging.handlers import RotatingFileHandler
from pathlib import Path

from PySide6.QtCore import QSettings

from icl_core.storage import data_dir

RECENT_FILES = 8
LOG_BYTES = 1_000_000


class Settings(QSettings):
    def __init__(self) -> None:
        super().__init__(str(data_dir() / "settings.ini"), QSettings.Format.IniFormat)

    def text(self, key: str, default: str = "") -> str:
        return str(self.value(key, default))

    @property
    def recent(self) -> list[Path]:
        return [Path(text) for index in range(RECENT_FILES) if (text := self.text(f"recent/{index}"))]

    def remember_project(self, path: Path) -> None:
        paths = dict.fromkeys([path.resolve(), *self.recent])
        for index, recent in enumerate(list(paths)[:RECENT_FILES]):
            self.setValue(f"recent/{index}", str(recent))

    @property
    def folder(self) -> Path:
        """Where the user last opened or saved a file."""
        return Path(self.text("folder", str(Path.home())))

    @folder.setter
    def folder(self, folder: Path) -> None:
        self.setValue("folder", str(folder))


def log_path() -> Path:
    return data_dir("logs") / "icltune.log"


def start_log() -> None:
    handler = RotatingFileHandler(log_path(), maxBytes=LOG_BYTES, backupCount=2, encoding="utf-8")
    logging.basicConfig(
        level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s", handlers=[handler]
    )
    logging.captureWarnings(True)
