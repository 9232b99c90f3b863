"""Bring a file into a page, through the import dialog unless icltune wrote the file itself."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from icl_app.dialogs.files import ask_open
from icl_app.dialogs.importer import ImportDialog, Kind, Reading, read
from icl_app.pages.base import Page
from icl_core.files.options import ImportOptions
from icl_core.files.read.log import LOG_SUFFIXES
from icl_core.jobs import Job
from icl_core.signals import Capture
from icl_core.signals.mechanical import NO_LEAD_M, Mechanics


def import_file(
    page: Page, kind: Kind, title: str, receive: Callable[[Path, Any], None], path: Path | None = None
) -> None:
    """Ask for the file unless `path` is given. `receive` gets the path and the capture or profile."""
    file = path or ask_open(page, page.bench.settings, title, LOG_SUFFIXES)
    if file is None:
        return

    lead_m = NO_LEAD_M if kind == "profile" and page.document.lead_m == NO_LEAD_M else None  # as its capture

    def take(reading: Reading) -> None:
        view = page.document.view
        view.imported = list(dict.fromkeys([*view.imported, str(file.resolve())]))
        if isinstance(reading.signal, Capture) and Mechanics.of(reading.signal).has_no_shaft:
            view.lead_m = NO_LEAD_M
        elif reading.options.lead_m or (kind == "capture" and view.lead_m == NO_LEAD_M):
            view.lead_m = reading.options.lead_m
        receive(file, reading.signal)

    def settle(reading: Reading) -> None:
        if reading.signal and reading.log and reading.log.about and not reading.notices:
            take(reading)
            return
        dialog = ImportDialog(page, file, kind, reading, page.bench.units)
        dialog.accepted.connect(lambda: take(dialog.reading))
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def work(job: Job) -> Reading:
        reading = read(file, kind, ImportOptions(lead_m=lead_m))
        job.report(f"Reading {file.name}")  # heeds Cancel
        return reading

    page.start(f"Reading {file.name}", work, settle, needs_libraries=False)
