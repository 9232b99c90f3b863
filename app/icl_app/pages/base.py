"""What every page has: a title, messages in place, a state for the sidebar and actions for the footer."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import ClassVar

from PySide6.QtCore import Qt
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QLayout, QScrollArea, QWidget

from icl_app.dialogs.files import ask_save
from icl_app.document import Document, Input
from icl_app.plots.live import LiveRuns
from icl_app.widgets.basics import Banner, Part, Remedy, Tone, column, label, listed, panel, row
from icl_app.widgets.footer import Action
from icl_app.widgets.sidebar import StepState
from icl_app.widgets.views import Views
from icl_app.workbench import Activity, Workbench
from icl_app.workers import Task, ignore
from icl_core.drive.errors import RunAborted, RunStopped
from icl_core.errors import Cancelled, DriveError, IclError, InputError
from icl_core.files.export.save import check_output
from icl_core.jobs import Job, Progress
from icl_core.signals import Capture
from icl_core.signals.methods import Run
from icl_core.storage import replacing
lazy from icl_core.workflow.session import Session

BUSY = "Wait for the work in progress."
CONTROLS_WIDTH = 306
PLAYED_INPUTS: tuple[Input, ...] = ("machine", "limits", "captures", "move", "model", "gains")


class Page(QWidget):
    key: ClassVar[str]
    title: ClassVar[str]
    purpose: ClassVar[str]

    def __init__(self, bench: Workbench) -> None:
        super().__init__()
        self.bench = bench
        self.banner = Banner(closable=True)
        self.notices = Banner(folded=True, narrow=True)  # of the last job; above the settings, to spare the plots
        self.live = LiveRuns()
        self.has_failed = False
        self.controls = QWidget()
        self._notices: dict[str, str] = {}
        bench.document_replaced.connect(self.reset)

    def arrange(self, controls: Iterable[Part], body: QLayout, views: Views | None = None) -> None:
        """Cards with settings on the left, and results on the right, with the tabs of their `views` above."""
        self.controls = scrolling(column(*controls))
        stacked = column(self.notices, self.controls)
        stacked.setStretchFactor(self.controls, 1)
        side = panel(stacked)
        side.setFixedWidth(CONTROLS_WIDTH)
        purpose = label(self.purpose, "muted", wrap=True)
        heading = row(label(self.title, "title"), purpose, *([views.bar] if views else []), gap=14)
        heading.setStretchFactor(purpose, 1)
        self.results = scrolling(body)  # only in a window too low for the plots
        content = row(side, self.results)
        content.setStretch(1, 1)
        layout = column(heading, self.banner, content)
        layout.setStretchFactor(content, 1)
        layout.setContentsMargins(20, 8, 20, 10)
        self.setLayout(layout)

    def state(self) -> StepState:
        raise NotImplementedError

    def next_actions(self) -> list[Action]:
        """The obvious next action, and perhaps one other."""
        raise NotImplementedError

    def refresh(self) -> None:
        """Show the workbench's present state. Called only while the page is visible."""
        raise NotImplementedError

    def draw_live(self) -> None:
        """Show the samples that have arrived since the last frame."""

    def reset(self) -> None:
        """Another project has been opened."""
        self.banner.clear()
        self.notices.clear()
        self.has_failed = False

    @property
    def document(self) -> Document:
        return self.bench.document

    @property
    def session(self) -> Session:
        if self.bench.session is None:
            raise DriveError("Connect a drive first.")
        return self.bench.session

    @property
    def working(self) -> bool:
        return self.bench.activity is not None and self.bench.activity.page == self.key

    def go_to(self, key: str, text: str, why_not: str | None = None, hint: str = "") -> Action:
        return Action(text, lambda: self.bench.page_requested.emit(key), why_not, hint)

    def go_to_capture(self) -> Action:
        return self.go_to("capture", "Go to Capture", hint="The model needs a capture of the machine first.")

    def tell_saved(self, path: Path, notices: Iterable[str] = ()) -> None:
        self.banner.tell(" ".join([f"Saved {path}.", *map(self.bench.units.restate, notices)]), "good")

    def start[T](
        self,
        stage: str,
        work: Callable[[Job], T],
        done: Callable[[T], None] = ignore,
        *,
        moves: bool = False,
        needs_libraries: bool = True,
        progress: Callable[[Progress], None] = ignore,
    ) -> None:
        if self.bench.activity:
            return
        self.banner.clear()
        self.notices.clear()
        self.live, self.has_failed, self._notices = LiveRuns(), False, {}
        task = Task(work, done, self.failed, progress, self.live.add, self.notice)
        self.bench.start(Activity(self.key, Progress(stage), moves), task, needs_libraries=needs_libraries)

    def recorder(self, result: str) -> Callable[[Run], None]:
        """For a worker to call with each finished run. The earlier result stays until the first run replaces it."""
        document, inputs, runs = self.document, self.document.inputs(PLAYED_INPUTS), list[Run]()

        def keep(run: Run) -> None:
            if not runs:
                document.begin_result(result, inputs)
                document.project.runs[result] = runs
            runs.append(run)
            self.bench.edited(keep=True)

        return self.bench.worker.in_gui(keep)

    def save_image(self, picture: QImage) -> None:
        if self.bench.activity:  # a dialog would stand between the user and Stop
            self.banner.tell("Wait for the work in progress, and then save the image.")
        elif path := ask_save(self, self.bench.settings, "Save the image", self.key, {".png": "PNG image"}):
            self.start(
                "Saving the image",
                lambda _: _write_image(picture, path),
                lambda _: self.tell_saved(path),
                needs_libraries=False,
            )

    def notice(self, sentence: str) -> None:
        self._notices[re.sub(r"\d", "", sentence)] = sentence  # the same notice with other figures replaces it
        self.notices.tell(self.bench.units.restate(listed(list(self._notices.values()))), "info")

    def failed(self, error: IclError) -> None:
        message = self.bench.units.restate(str(error))
        if isinstance(error, RunAborted | RunStopped) and error.capture is not None:
            self.keep_partial(error.capture)
            message += " What was recorded is kept on the Capture page, marked as partial."
        self.has_failed = not isinstance(error, Cancelled)
        if isinstance(error, DriveError) and self.bench.emulating_in_real_time:
            remedy = ("Use the virtual clock", self.bench.virtual_clock_requested.emit)
            self.banner.tell(
                f"{message} A busy computer may not keep up with the emulator in real time.", "error", remedy
            )
        else:
            self.banner.tell(message, "error" if self.has_failed else "info")

    def keep_partial(self, capture: Capture) -> None:
        self.document.add_capture(f"{self.title} (partial)", capture, made_here=True)
        self.bench.edited(keep=True)

    def ready_unless(self, why_not: str | None) -> StepState:
        """The state of a step that has its inputs and no result. `why_not` is what disables its button."""
        return StepState("waiting", self.bench.units.restate(why_not)) if why_not else StepState("ready", "Ready")

    def result_state(self, result: str, summary: str) -> StepState:
        return StepState("stale", "Out of date") if self.document.staleness(result) else StepState("done", summary)

    def show_verdict(
        self, banner: Banner, result: str, verdict: str, tone: Tone = "good", remedy: Remedy | None = None
    ) -> None:
        """A result in one sentence, or why it is out of date."""
        if self.working or not verdict:
            banner.clear()
        elif staleness := self.document.staleness(result):
            banner.tell(f"Out of date. {staleness}", "warning")
        else:
            banner.tell(self.bench.units.restate(verdict), tone, remedy)


def _write_image(picture: QImage, path: Path) -> None:
    check_output(path, suffixes=[".png"])
    with replacing(path) as scratch:
        if not picture.save(str(scratch)):
            raise InputError(f"Cannot write {path}. Choose another folder.")


def scrolling(layout: QLayout) -> QScrollArea:
    area = QScrollArea(widgetResizable=True)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setWidget(panel(layout))
    return area
