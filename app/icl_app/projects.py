"""New, Open and Save, and the recovery of work after a crash."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QMessageBox, QWidget

from icl_app.dialogs.files import ask_open, ask_save
from icl_app.dialogs.question import ask
from icl_app.document import Document
from icl_app.widgets.basics import Banner
from icl_app.workbench import Activity, Workbench
from icl_app.workers import Task, ignore
from icl_core.errors import IclError
from icl_core.files.project.archive import SUFFIX, Project, load_project, save_project
from icl_core.files.project.recovery import Abandoned, abandoned
from icl_core.jobs import Progress

Button = QMessageBox.StandardButton


class Projects:
    def __init__(self, window: QWidget, bench: Workbench, banner: Banner) -> None:
        self._window, self._bench, self._banner = window, bench, banner

    def begin(self, path: Path | None) -> None:
        """Open the project that the app was started with, or else what a crash has left."""
        if path:
            self.open(path)
        elif left := abandoned():
            self._recover(left[0])

    def new(self) -> None:
        """The drive stays connected."""

        def start_again() -> None:
            old, connected = self._bench.document.project, self._bench.session is not None
            self._banner.clear()
            self._bench.open(Document(Project(old.device, old.setup, old.limits) if connected else None))
            self._bench.page_requested.emit("connect")

        self.after_asking_to_save(start_again)

    def open(self, path: Path | None = None) -> None:
        """A project brings its own machine and limits, so the drive is disconnected."""
        bench = self._bench
        file = path or ask_open(self._window, bench.settings, "Open a project", [SUFFIX])
        if file is None:
            return

        def opened(project: Project) -> None:
            bench.settings.remember_project(file)
            self._show(Document(project, file))

        self.after_asking_to_save(lambda: self._start(f"Opening {file.name}", partial(load_project, file), opened))

    def save(self, then: Callable[[], None] = ignore) -> None:
        if path := self._bench.document.path:
            self._write(path, then)
        else:
            self.save_as(then)

    def save_as(self, then: Callable[[], None] = ignore) -> None:
        name, formats = self._bench.document.name, {SUFFIX: "icltune project"}
        if path := ask_save(self._window, self._bench.settings, "Save the project", name, formats):
            self._write(path, then)

    def after_asking_to_save(self, then: Callable[[], None]) -> None:
        document, answer = self._bench.document, Button.Discard
        if document.has_unsaved_work:
            question = f"Save the changes to “{document.name}”?"
            answer = ask(self._window, question, Button.Save | Button.Discard | Button.Cancel)
        if answer == Button.Save:
            self.save(then)
        elif answer == Button.Discard:
            then()

    def _write(self, path: Path, then: Callable[[], None]) -> None:
        bench, document = self._bench, self._bench.document

        def saved(_: None) -> None:
            document.path, document.modified = path, False
            bench.settings.remember_project(path)
            bench.forget_autosave()
            then()

        self._start(f"Saving {path.name}", partial(save_project, path, document.snapshot()), saved)

    def _recover(self, work: Abandoned) -> None:
        def recovered(project: Project) -> None:
            self._show(Document(project, work.origin))
            self._bench.adopt_recovered(work)
            self._banner.tell(f"Unsaved work from {work.saved_at:%d %B, %H:%M} has been recovered. Save it to keep it.")

        def failed(error: IclError) -> None:
            self._banner.tell(f"Unsaved work could not be recovered. {error}", "error", ("Delete it", work.discard))

        self._start("Recovering unsaved work", work.load, recovered, failed)

    def _show(self, document: Document) -> None:
        self._bench.disconnect_drive()
        self._bench.open(document)
        reached = {
            "compare": document.runs("compare"),
            "predict": document.prompt,
            "capture": document.project.captures,
        }
        self._bench.page_requested.emit(next((key for key, result in reached.items() if result), "connect"))

    def _start[T](
        self,
        stage: str,
        work: Callable[[], T],
        done: Callable[[T], None],
        failed: Callable[[IclError], None] | None = None,
    ) -> None:
        self._banner.clear()
        task = Task(lambda _: work(), done, failed or self._bench.trouble.emit)
        self._bench.start(Activity("", Progress(stage), moves=False), task, needs_libraries=False)
