"""The menu bar, which also lists the keyboard shortcuts."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version

from PySide6.QtCore import QUrl
from PySide6.QtGui import QAction, QActionGroup, QDesktopServices, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu, QMessageBox

from icl_app import theme
from icl_app.dialogs.question import ask
from icl_app.projects import Projects
from icl_app.settings import log_path
from icl_app.widgets.sidebar import Sidebar
from icl_app.workbench import Workbench

Key = QKeySequence.StandardKey
ABOUT = (
    "Feedforward tuning for the Trinamic TMC9660 from one chirp.\n\n"
    "A reimplementation of the paper by Jian, Dai and Yu (arXiv 2602.07173). "
    "It has run on an emulator, and not yet on a physical TMC9660.\n\n"
    "A software stop is no emergency stop."
)


class Menus:
    def __init__(
        self,
        window: QMainWindow,
        bench: Workbench,
        projects: Projects,
        sidebar: Sidebar,
        *,
        import_log: Callable[[], None],
        next_action: Callable[[], None],
        use_theme: Callable[[str], None],
    ) -> None:
        self._window, self._bench, self._projects = window, bench, projects
        bar = window.menuBar()

        file = bar.addMenu("&File")
        self._add(file, "&New project", projects.new, Key.New)
        self._add(file, "&Open project…", projects.open, Key.Open)
        self.recent = file.addMenu("Open &recent")
        file.aboutToShow.connect(self.list_recent)
        self._add(file, "&Save", projects.save, Key.Save)
        self._add(file, "Save &as…", projects.save_as, "Ctrl+Shift+S")
        file.addSeparator()
        self._add(file, "&Import a log…", import_log, "Ctrl+I")
        self._need_idle = list(file.actions())
        file.addSeparator()
        self._add(file, "&Quit", window.close, "Ctrl+Q")

        go = bar.addMenu("&Go")
        self._add(go, "Do the &next action", next_action, "Ctrl+Return")
        self._add(go, "&Stop\tEsc", bench.stop)
        go.addSeparator()
        for number, step in enumerate(sidebar.steps.values(), start=1):
            self._add(go, step.text(), step.click, f"Ctrl+{number}")

        view, themes = bar.addMenu("&View"), QActionGroup(window)
        for choice, text in theme.CHOICES.items():
            action = themes.addAction(self._add(view, text, partial(use_theme, choice)))
            action.setCheckable(True)
            action.setChecked(choice == bench.settings.text("theme"))

        about = bar.addMenu("&Help")
        self._add(about, "Show &log file", lambda: QDesktopServices.openUrl(QUrl.fromLocalFile(log_path())))
        self._add(about, "&About icltune", self.about)

    def _add(self, menu: QMenu, text: str, run: Callable[[], object], keys: Key | str = "") -> QAction:
        action = menu.addAction(text)
        action.setShortcut(QKeySequence(keys))
        action.setAutoRepeat(False)  # a held key must not run through the steps and start the motor
        action.triggered.connect(lambda: run())
        self._window.addAction(action)
        return action

    def refresh(self) -> None:
        """While the motor may run, nothing opens that would stand between the user and Stop."""
        activity = self._bench.activity
        self._window.menuBar().setEnabled(not (activity and activity.moves))
        for action in self._need_idle:
            action.setEnabled(activity is None)

    def list_recent(self) -> None:
        self.recent.clear()
        for path in self._bench.settings.recent:
            self.recent.addAction(str(path).replace("&", "&&"), partial(self._projects.open, path))
        if self.recent.isEmpty():
            self.recent.addAction("No project has been saved yet").setEnabled(False)

    def about(self) -> None:
        ask(self._window, f"icltune {version('icltune')}\n\n{ABOUT}", QMessageBox.StandardButton.Close)
