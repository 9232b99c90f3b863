"""The main window: the steps, the status strip, the present page and its actions."""

from itertools import pairwise
from pathlib import Path
from typing import Any

from PySide6.QtCore import QByteArray, QMargins, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QGuiApplication, QKeySequence, QShortcut
from PySide6.QtWidgets import QMainWindow, QStackedWidget, QWidget

from icl_app import theme
from icl_app.document import device_name
from icl_app.menus import Menus
from icl_app.pages.base import BUSY, Page
from icl_app.pages.connect import ConnectPage
from icl_app.projects import Projects
from icl_app.widgets.basics import Banner, allow, column, panel, row
from icl_app.widgets.footer import Footer
from icl_app.widgets.sidebar import Sidebar, StepState
from icl_app.widgets.status_strip import StatusStrip
from icl_app.widgets.welcome import Welcome
from icl_app.workbench import Workbench
from icl_app.workers import Task
from icl_core.errors import Cancelled, IclError
from icl_core.files.project.archive import SUFFIX
lazy from icl_app.pages.registry import LATER_PAGES

FRAME_MS, IDLE_FRAME_MS = 25, 200
SIZE, SMALLEST = (1366, 768), (1080, 540)  # the smallest fits 1366 by 768 at a scale of 125 %
FRAME = QMargins(8, 48, 8, 8)  # Qt knows a title bar's height only once the window is shown


class Window(QMainWindow):
    finished = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setAcceptDrops(True)
        self.bench = bench = Workbench(self)
        self.use_theme(bench.settings.text("theme", "system"))
        self.banner = Banner(closable=True)
        self.projects = Projects(self, bench, self.banner)
        self.sidebar = Sidebar(self.show_page, bench.use_unit)
        self.status = StatusStrip(bench.stop)
        self.footer = Footer(bench.stop)
        self.pages: dict[str, Page] = {}
        self._stack = QStackedWidget()
        self.page = self._add(ConnectPage(bench, Welcome(self.import_log, self.projects.open)))
        self.menus = Menus(
            self,
            bench,
            self.projects,
            self.sidebar,
            import_log=self.import_log,
            next_action=self.footer.primary.click,
            use_theme=self.use_theme,
        )
        self._arrange()

        # While nothing runs, Esc keeps its usual meaning in dialogs and editors.
        self._escape = QShortcut(QKeySequence.StandardKey.Cancel, self, bench.stop)
        self._escape.setContext(Qt.ShortcutContext.ApplicationShortcut)
        self._frames = QTimer(self, timerType=Qt.TimerType.PreciseTimer)
        self._frames.timeout.connect(self._draw_frame)
        self._frames.start(IDLE_FRAME_MS)
        self._shown_status: object = None
        self._closing = self._shut = False
        bench.changed.connect(self.refresh)
        bench.progressed.connect(self.footer.show_progress)
        bench.page_requested.connect(self.show_page)
        bench.trouble.connect(self.show_trouble)
        bench.noticed.connect(lambda sentence: self.banner.tell(sentence, "info"))
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._follow_system)
        self.show_page(self.page.key)
        self.footer.primary.setFocus()

    def _arrange(self) -> None:
        self.banner.setProperty("place", "window")
        work = column(self.status, self.banner, self._stack, self.footer, gap=0)
        work.setStretchFactor(self._stack, 1)
        self.setCentralWidget(panel(row(self.sidebar, work, gap=0)))
        self.setMinimumSize(*SMALLEST)
        if not self.restoreGeometry(QByteArray.fromHex(self.bench.settings.text("geometry").encode())):
            room = self.screen().availableSize().shrunkBy(FRAME)
            self.resize(QSize(*SIZE).boundedTo(room))

    def begin(self, project: Path | None) -> None:
        self.page_at("connect").scan_ports()
        self.bench.analyst.warm_up(Task(lambda _: LATER_PAGES, lambda _: self._build_next_page()))  # the lazy import
        self.projects.begin(project)
        self.bench.use_adopted_model()

    def page_at(self, key: str) -> Any:
        """Pages other than the first are built behind the window, or here if the user is quicker."""
        if key not in self.pages:
            self._add(LATER_PAGES[key](self.bench))
        return self.pages[key]

    def _add(self, page: Page) -> Page:
        self.pages[page.key] = page
        self._stack.addWidget(page)
        for plot in page.findChildren(QWidget):
            if hasattr(plot, "save_requested"):
                plot.save_requested.connect(page.save_image)
        return page

    def _build_next_page(self) -> None:
        if key := next((key for key in self.sidebar.steps if key not in self.pages), None):
            self.page_at(key).ensurePolished()
            QTimer.singleShot(FRAME_MS, self, self._build_next_page)
        else:
            self.refresh()

    def show_page(self, key: str) -> None:
        if key != self.page.key and not self.page.working:
            self.page.notices.clear()
        self.page = self.page_at(key)
        self._stack.setCurrentWidget(self.page)
        self.sidebar.steps[key].setChecked(True)
        self.bench.refresh()
        self._order_tabs()

    def _order_tabs(self) -> None:
        """Settings from top to bottom, the page's actions, Stop, and then the steps."""
        controls = [
            each for each in self.page.controls.findChildren(QWidget) if each.window() is self and not each.focusProxy()
        ]
        footer = self.footer
        chain = [each for each in controls if each.focusPolicy().value & Qt.FocusPolicy.TabFocus.value]
        chain.sort(key=lambda each: each.mapTo(self, each.rect().center()).toTuple()[::-1])
        chain += [footer.primary, footer.secondary, footer.cancel, self.status.stop, *self.sidebar.from_the_top]
        for before, after in pairwise(chain):
            self.setTabOrder(before, after)

    def refresh(self) -> None:
        if self._shut:
            return
        bench, activity = self.bench, self.bench.activity
        for key, page in self.pages.items():
            self.sidebar.steps[key].show_state(self._state_of(page))
        self.sidebar.show_units(bench.units.speed.name, bench.document.lead_m)
        self.sidebar.show_note(bench.analyst.note)
        allow(self.page.controls, BUSY if activity else None)
        self.page.refresh()
        self.footer.show_actions(self.page.next_actions(), activity.progress if activity else None)
        self.menus.refresh()
        self.setWindowTitle(f"{bench.document.name}[*] – icltune")
        self.setWindowModified(bench.document.has_unsaved_work)
        self._show_status()
        if self._frames.interval() != (interval := FRAME_MS if activity else IDLE_FRAME_MS):
            self._frames.start(interval)
        if self._closing and activity is None:
            self._closing = False
            QTimer.singleShot(0, self, self.close)

    @staticmethod
    def _state_of(page: Page) -> StepState:
        if page.working:
            return StepState("busy", "Working…")
        return StepState("failed", "See the message") if page.has_failed and page.banner.text else page.state()

    def _show_status(self) -> None:
        bench, session = self.bench, self.bench.session
        self._shown_status = session and session.status
        self.status.show_status(device_name(bench.document.project.device), session, bench.units)
        self._escape.setEnabled(bool(bench.activity or (session and session.status.motor_live)))

    def _draw_frame(self) -> None:
        page, session = self.page, self.bench.session
        if page.working and page.live.fresh:
            page.live.fresh = False
            page.draw_live()
        if session:
            session.keep_alive()
        if session and session.status is not self._shown_status:
            self._show_status()
            self.bench.notice_status()

    def use_theme(self, choice: str) -> None:
        self.bench.settings.setValue("theme", choice)
        theme.apply(choice)
        self.bench.refresh()

    def _follow_system(self) -> None:
        self.use_theme(self.bench.settings.text("theme"))

    def show_trouble(self, error: IclError) -> None:
        self.banner.tell(str(error), "info" if isinstance(error, Cancelled) else "error")

    def import_log(self, path: Path | None = None) -> None:
        self.show_page("capture")
        self.page_at("capture").import_log(path)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        urls = event.mimeData().urls()
        event.setAccepted(self.bench.activity is None and len(urls) == 1 and urls[0].isLocalFile())

    def dropEvent(self, event: QDropEvent) -> None:
        path = Path(event.mimeData().urls()[0].toLocalFile())
        QTimer.singleShot(0, self, lambda: self.open_file(path))  # a dialog here would freeze the drag's source

    def open_file(self, path: Path) -> None:
        """A project, or a log; for the capture at hand, a move on the Predict page and a second log on Machine."""
        if path.suffix.lower() == SUFFIX:
            self.projects.open(path)
        elif self.page.key == "predict" and self.bench.document.prompt:
            self.page_at("predict").import_move(path)
        elif self.page.key == "machine" and self.bench.document.prompt:
            self.page_at("machine").import_log(path)
        else:
            self.import_log(path)

    def closeEvent(self, event: QCloseEvent) -> None:
        """The motor stops first, and only then is there a question about saving."""
        if self._shut:
            return
        event.ignore()
        if activity := self.bench.activity:
            self._closing = True
            if activity.page:  # a project that is being written is left to finish
                self.bench.stop()
        else:
            self.projects.after_asking_to_save(lambda: self.quit_now(keep_unsaved=False))

    def quit_now(self, *, keep_unsaved: bool = True) -> None:
        """Without a question: work that is not saved comes back at the next launch."""
        if self._shut:
            return
        self._shut = True
        self._frames.stop()
        self.bench.stop()
        self.bench.settings.setValue("geometry", bytes(self.saveGeometry().toHex().data()).decode())
        self.hide()
        self.bench.shut_down(keep_unsaved=keep_unsaved)
        self.finished.emit()
