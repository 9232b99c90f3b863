"""What the pages share: the document, the drive, the model's results and the one job in progress."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from icl_app.analyst import Analysis, Analyst, Derived, Prediction, Request, analyse, predict
from icl_app.document import Document
from icl_app.settings import Settings
from icl_app.units import Units
from icl_app.workers import Task, Worker
from icl_core.errors import IclError, OutdatedModel
from icl_core.files.project.recovery import Abandoned, Autosave
from icl_core.jobs import Job, Progress
from icl_core.library import models
from icl_core.signals import PiGains
from icl_core.signals.moves import ALL_MOVES
lazy from icl_core.workflow.preconditions import why_not_play
lazy from icl_core.workflow.saved_models import open_model
lazy from icl_core.workflow.session import Session

log = logging.getLogger(__name__)


@dataclass
class Activity:
    page: str
    progress: Progress
    moves: bool  # the motor may run


class Workbench(QObject):
    changed = Signal()
    progressed = Signal(object)
    document_replaced = Signal()
    page_requested = Signal(str)
    virtual_clock_requested = Signal()
    trouble = Signal(object)  # an IclError that belongs to no page
    noticed = Signal(str)  # and a sentence that belongs to none

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.settings = Settings()
        self.document = Document()
        self.session: Session | None = None
        self.limits_edited = False  # the form differs from what the drive has been given
        self.model: Path | None = None  # the bundled one
        self.activity: Activity | None = None
        self.worker = Worker("job", self)
        self.saver = Worker("saver", self)
        self.analyst = Analyst(self)
        self.analysis: Derived[Analysis] = self.analyst.derived()
        self.prediction: Derived[Prediction] = self.analyst.derived()
        self._autosave = Autosave()
        self._opened: Session | None = None
        self._health: object = None
        self.analyst.updated.connect(self.refresh)

    @property
    def units(self) -> Units:
        effort = next((capture.effort_unit for capture in self.document.prompt), "A")
        return Units.of(self.settings.text("unit", "rpm"), self.document.lead_m, effort)

    @property
    def emulating_in_real_time(self) -> bool:
        return (
            self.session is not None and self.session.source == "emulated" and self.settings.text("realtime") == "yes"
        )

    def use_unit(self, speed: str) -> None:
        self.settings.setValue("unit", speed)
        self.refresh()

    def use_adopted_model(self) -> None:
        try:
            self.model = models.active_model()
        except IclError as error:
            self.model = None
            self.trouble.emit(error)
        self.refresh()

    def _rebuild_model(self, path: Path) -> None:
        """As a job, so that it never overlaps a motor run."""

        def work(job: Job) -> None:
            open_model(Path(path), job)

        def done(_: None) -> None:
            self.analysis.forget()
            self.use_adopted_model()

        def failed(error: IclError) -> None:
            self.model = None
            self.trouble.emit(type(error)(f"{error} The bundled model is used instead."))

        activity = Activity("finetune", Progress("Rebuilding the finetune"), moves=False)
        self.start(activity, Task(work, done, failed, notice=self.noticed.emit))

    def open(self, document: Document) -> None:
        self.forget_autosave()
        self.document = document
        self.analysis.forget()
        self.prediction.forget()
        self.document_replaced.emit()
        self.refresh()

    def edited(self, *, keep: bool = False) -> None:
        """Note a change to the document. With `keep`, it is on disk at once, in case of a crash."""
        self.document.modified = True
        if keep:
            project, path = self.document.snapshot(), self.document.path
            self.saver.submit(Task(lambda _: self._autosave.save(project, path), failed=self.trouble.emit))
        self.refresh()

    def choose(self, **choices: object) -> None:
        """Change fields of the document's view."""
        for name, value in choices.items():
            setattr(self.document.view, name, value)
        self.edited()

    def adopt_recovered(self, work: Abandoned) -> None:
        """The crashed process's copy goes only once this one has its own."""
        self.document.modified = True
        project, path = self.document.snapshot(), self.document.path

        def take_over(_: Job) -> None:
            self._autosave.save(project, path)
            work.discard()

        self.saver.submit(Task(take_over, failed=self.trouble.emit))

    def forget_autosave(self) -> None:
        self.saver.submit(Task(lambda _: self._autosave.discard()))

    def refresh(self) -> None:
        self._derive()
        self.analyst.proceed()  # works while the window draws
        self.changed.emit()
        self.analyst.proceed()  # for what the page has asked for

    def start(self, activity: Activity, task: Task[Any], *, needs_libraries: bool = True) -> None:
        """Only one job runs at a time, which also keeps finetuning from ever overlapping a motor run.

        The motor also waits for the libraries: loading one can freeze the window, and a frozen window stops a run.
        """
        if self.activity:
            return
        log.info(activity.progress.stage)

        def work(job: Job) -> object:
            while (needs_libraries or activity.moves) and not self.analyst.libraries_loaded.wait(0.05):
                job.report("Loading the model…")
            job.report(first_stage)
            return task.work(job)

        def progress(update: Progress) -> None:
            activity.progress = update
            self.progressed.emit(update)
            task.progress(update)

        def finish(callback: Any, outcome: object) -> None:
            self.activity = None
            try:
                callback(outcome)
            finally:
                self.refresh()

        first_stage, self.activity = activity.progress.stage, activity
        done, failed = partial(finish, task.done), partial(finish, task.failed)
        self.worker.submit(replace(task, work=work, done=done, failed=failed, progress=progress))
        self.refresh()

    def stop(self) -> None:
        """Stop the motor and whatever else is in progress."""
        log.info("Stop")
        self.worker.cancel()
        if self.session:
            self.session.stop()

    def own(self, session: Session) -> Session:
        """For the worker that connects, so that the session is closed even if the window closes first."""
        self._opened = session
        return session

    def disconnect_drive(self) -> None:
        session, self.session, self.limits_edited = self.session, None, False
        if session:
            self.worker.submit(Task(lambda _: session.close(), failed=self.trouble.emit))
            self.refresh()

    def notice_status(self) -> None:
        """Readings change all the time; the pages hear only of a lost link, a reset or a fault."""
        status = self.session and self.session.status
        health = status and (status.connected, status.resets, status.fault)
        if health != self._health:
            self._health = health
            self.refresh()

    def shut_down(self, *, keep_unsaved: bool) -> None:
        self.stop()
        self.analyst.cancel()
        self.worker.shut_down()
        try:
            if self._opened:
                self._opened.close()
        except IclError as error:
            log.warning("Closing the drive: %s", error)
        self.session = None
        keep = keep_unsaved and self.document.has_unsaved_work
        if keep:
            self.edited(keep=True)
        else:
            self.forget_autosave()
        self.saver.shut_down()
        self.settings.sync()
        self.analyst.shut_down()

    def why_not_move(self) -> str | None:
        """What must happen before the motor may run."""
        session = self.session
        if session is None:
            return "Connect a drive first."
        if not session.status.connected:
            return "The link to the drive is lost. Reconnect on the Connect page."
        if session.info.problems:
            return "Correct the drive's set-up on the Connect page first."
        if not session.has_limits or self.limits_edited:
            return "State and apply the limits on the Connect page first."
        if session.needs_origin:
            return "Confirm the origin on the Connect page first."
        if session.report is None:
            return "Run the check on the Connect page first."
        return "Take the safe starting gains on the Connect page first." if self.offered_gains else None

    @property
    def offered_gains(self) -> PiGains | None:
        """Safe starting gains, while those on the chip are in use and cannot run the machine."""
        session = self.session
        report = session.report if session else None
        return report.starting_gains if session and report and session.gains == report.gains else None

    def why_no_analysis(self) -> str | None:
        if not self.document.prompt:
            have = bool(self.document.project.captures)
            return "Tick a capture on the Capture page first." if have else "Capture a chirp or import a log first."
        return "The model is reading the capture…" if self.analysis.pending else self.analysis.problem or None

    def why_no_prediction(self) -> str | None:
        waiting = "Predicting…" if self.prediction.pending else self.prediction.problem
        return (
            self.why_no_analysis()
            or waiting
            or (None if self.prediction.value else "Choose a move on the Predict page.")
        )

    def why_not_play(self) -> str | None:
        """What must happen before something that was learned from the captures may run on the drive."""
        if why_not := self.why_not_move() or self.why_no_analysis():
            return why_not
        if self.document.prompt_is_foreign:  # the project also knows this of captures too old to say so themselves
            return "The capture is from another drive or set-up. Capture this one first."
        return why_not_play(self.document.prompt, self.session) if self.session else None

    def _derive(self) -> None:
        document, project = self.document, self.document.project
        if not document.prompt:
            self.analysis.forget()
            self.prediction.forget()
            return
        inputs = (tuple(document.prompt), self.model, project.limits)
        self.analysis.want(inputs, partial(analyse, *inputs))
        analysis = self.analysis.value
        if analysis is None:
            self.prediction.forget()
            if self.model and self.analysis.problem and isinstance(self.analysis.error, OutdatedModel):
                self._rebuild_model(self.model)
            return
        project.model_hash = analysis.identification.model_hash
        if document.move is None and document.view.move in ALL_MOVES:
            project.moves[document.view.move] = self.units.tidy(analysis.first_moves[document.view.move])
        if (move := document.move) is None:
            self.prediction.forget()
            return
        session = None if self.why_not_move() else self.session
        view = document.view
        request = Request(
            move,
            document.track,
            view.shaper,
            document.chosen_gains,
            document.step_record,
            view.position_loop,
            view.position_per_s,
            project.limits,
            self.units.display,
        )
        wanted = (analysis.identification, request, session)
        self.prediction.want((wanted, session and (session.report, session.gains)), partial(predict, *wanted))
        if prediction := self.prediction.value:
            project.tables.update(prediction.tables)
