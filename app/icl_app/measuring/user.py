"""A scripted user, for the benchmark, the tests and the pictures in the docs."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from PySide6.QtCore import QEventLoop, Qt, QTimer
from PySide6.QtWidgets import QAbstractButton, QApplication, QFileDialog, QLineEdit, QMessageBox, QWidget

from icl_app.widgets.basics import Choice
from icl_app.widgets.number import NumberField
from icl_app.widgets.sidebar import StepButton
from icl_app.window import Window

POLL_MS = 10
PATIENCE_S = 600.0  # a first launch on a slow machine compiles for minutes


class User:
    """Reaches only controls that are visible and enabled."""

    def __init__(self, window: Window) -> None:
        QApplication.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)
        self.window, self.bench = window, window.bench

    @property
    def page(self) -> Any:
        return self.window.page

    def wait(self, until: Callable[[], object]) -> None:
        loop, timer, deadline_s = QEventLoop(), QTimer(interval=POLL_MS), time.monotonic() + PATIENCE_S
        timer.timeout.connect(loop.quit)
        timer.start()
        loop.exec()
        while not until():
            if time.monotonic() > deadline_s:
                raise TimeoutError(f"The window still says: {self.page.banner.text} {self.window.footer.hint.text()}")
            loop.exec()

    @contextmanager
    def repeating(self, interval_ms: int, act: Callable[[], object]) -> Iterator[None]:
        timer = QTimer(interval=interval_ms, timerType=Qt.TimerType.PreciseTimer)
        timer.timeout.connect(act)
        timer.start()
        try:
            yield
        finally:
            timer.stop()

    def pause(self, seconds: float) -> None:
        end_s = time.monotonic() + seconds
        self.wait(lambda: time.monotonic() > end_s)

    def settle(self) -> None:
        bench = self.bench
        self.wait(lambda: not (bench.worker.busy or bench.saver.busy) and bench.analyst.idle)

    def find[W: QWidget](self, kind: type[W], name: str) -> W:
        """A control of the dialog in front, or of the window, by its text or its label."""
        for widget in (QApplication.activeModalWidget() or self.window).findChildren(kind):
            if (
                widget.isVisible()
                and not isinstance(widget, StepButton)
                and name in (widget.accessibleName(), widget.property("text"))
            ):
                if not widget.isEnabled():
                    raise LookupError(f"{name} is disabled: {widget.toolTip()}")
                return widget
        raise LookupError(f"There is no {name} on the {self.page.title} page. {self.page.banner.text}")

    def click(self, text: str) -> None:
        self.find(QAbstractButton, text).click()

    def press(self, *texts: str) -> None:
        """Click these in turn, each once the work of the one before is done."""
        for text in texts:
            self.click(text)
            self.settle()

    def go(self, key: str) -> None:
        self.window.sidebar.steps[key].click()
        self.settle()

    def choose(self, name: str, value: object) -> None:
        box = self.find(Choice, name)
        box.choose(value)
        if box.value != value:
            raise LookupError(f"{name} does not offer {value}")
        box.activated.emit(box.currentIndex())
        self.settle()

    def enter(self, name: str, shown: float) -> None:
        self.find(NumberField, name).setValue(shown)
        self.settle()

    def write(self, name: str, text: str) -> None:
        field = self.find(QLineEdit, name)
        field.setText(text)
        field.textEdited.emit(text)
        self.settle()

    def will_answer(self, *answers: Path | QMessageBox.StandardButton | None) -> None:
        """Give these to the next file dialogs and questions, in turn. None cancels a file dialog."""
        dialog = QApplication.activeModalWidget()
        if not answers:
            return
        if isinstance(dialog, QFileDialog) and isinstance(answers[0], Path):
            if name_field := dialog.findChild(QLineEdit, "fileNameEdit"):
                name_field.setText(str(answers[0]))
            answers = answers[1:]
            QTimer.singleShot(0, dialog, dialog.accept)
        elif isinstance(dialog, QFileDialog) and answers[0] is None:
            dialog.reject()
            answers = answers[1:]
        elif isinstance(dialog, QMessageBox) and isinstance(answers[0], QMessageBox.StandardButton):
            dialog.button(answers[0]).click()
            answers = answers[1:]
        QTimer.singleShot(POLL_MS, self.window, lambda: self.will_answer(*answers))
