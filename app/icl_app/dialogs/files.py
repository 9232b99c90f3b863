"""Ask for a file, starting in the folder that was used last."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QWidget

from icl_app.settings import Settings


def ask_open(parent: QWidget, settings: Settings, title: str, suffixes: Iterable[str]) -> Path | None:
    patterns = " ".join(f"*{suffix}" for suffix in suffixes)
    dialog = QFileDialog(parent, title, str(settings.folder), f"Supported files ({patterns});;All files (*)")
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    return _chosen(dialog, settings)


def ask_save(parent: QWidget, settings: Settings, title: str, name: str, formats: Mapping[str, str]) -> Path | None:
    """`formats` gives a description for each suffix; the first is the default."""
    filters = {f"{description} (*{suffix})": suffix for suffix, description in formats.items()}
    dialog = QFileDialog(parent, title, str(settings.folder))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setNameFilters(list(filters))
    # The dialog adds the suffix itself, so that its question about overwriting concerns the real name.
    dialog.setDefaultSuffix(next(iter(formats)))
    dialog.filterSelected.connect(lambda chosen: dialog.setDefaultSuffix(filters[chosen]))
    dialog.selectFile(name + next(iter(formats)))
    return _chosen(dialog, settings)


def _chosen(dialog: QFileDialog, settings: Settings) -> Path | None:
    path = Path(dialog.selectedFiles()[0]) if dialog.exec() else None
    dialog.deleteLater()
    if path:
        settings.folder = path.parent
    return path
