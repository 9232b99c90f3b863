"""The foot of the window: what to do next, or the progress of what is being done."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QFrame, QProgressBar, QPushButton

from icl_app.widgets.basics import allow, button, column, label, row
from icl_core.jobs import Progress

PROGRESS_STEPS = 1000


@dataclass(frozen=True)
class Action:
    text: str
    run: Callable[[], object]
    why_not: str | None = None
    hint: str = ""  # what pressing it will do


class ActionButton(QPushButton):
    """Its meaning changes with each click, so the second half of a double click could start the motor."""

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        event.accept()


class Footer(QFrame):
    def __init__(self, cancel: Callable[[], None]) -> None:
        super().__init__()
        self.setObjectName("footer")
        self._actions: list[Action] = []
        self.hint = label(role="muted", wrap=True)
        self.bar = QProgressBar(textVisible=False)
        self.primary, self.secondary = ActionButton(), ActionButton()
        self.primary.setProperty("role", "primary")
        self.primary.clicked.connect(lambda: self._actions[0].run())
        self.secondary.clicked.connect(lambda: self._actions[1].run())
        self.cancel = button("Cancel", cancel)
        self.primary.setMinimumWidth(170)
        # Cancel keeps away from the primary button's place, so that a double click cannot cancel its own work.
        layout = row(column(None, self.hint, self.bar, None, gap=4), self.cancel, self.secondary, self.primary)
        layout.setStretch(0, 1)
        layout.setContentsMargins(20, 4, 20, 4)
        self.setLayout(layout)
        self.setFixedHeight(58)

    def show_actions(self, actions: Sequence[Action], progress: Progress | None) -> None:
        """The first action is the obvious one."""
        self._actions = list(actions)
        busy = progress and f"Wait for this to finish: {progress.stage}"
        self.secondary.setVisible(len(actions) > 1 and not busy)
        for control, action in zip((self.primary, self.secondary), actions, strict=False):
            control.setText(action.text)
            control.setProperty("tip", action.hint)
            allow(control, busy or action.why_not)
        self.cancel.setVisible(progress is not None)
        self.bar.setVisible(progress is not None)
        if progress:
            self.show_progress(progress)
        else:
            self.hint.setText(actions[0].why_not or actions[0].hint)

    def show_progress(self, progress: Progress) -> None:
        self.hint.setText(progress.stage)
        self.bar.setMaximum(0 if progress.fraction is None else PROGRESS_STEPS)
        self.bar.setValue(round(PROGRESS_STEPS * (progress.fraction or 0)))
