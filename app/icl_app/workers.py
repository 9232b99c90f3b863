"""Run plain functions off the GUI thread, and bring what they report back to it."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue
from threading import Event
from typing import Any

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from icl_core.errors import IclError
from icl_core.jobs import Job, Progress
from icl_core.signals import Samples

DELIVERY_MS = 5
log = logging.getLogger(__name__)


def ignore(*_: object) -> None:
    """Stand in for a callback."""


@dataclass(frozen=True, eq=False)
class Task[T]:
    """`work` runs in the worker; every callback runs in the GUI thread."""

    work: Callable[[Job], T]
    done: Callable[[T], None] = ignore
    failed: Callable[[IclError], None] = ignore
    progress: Callable[[Progress], None] = ignore
    samples: Callable[[str, Samples], None] = ignore
    notice: Callable[[str], None] = ignore
    cancel: Event = field(default_factory=Event)


class Worker(QObject):
    """One thread that does tasks in turn. It touches no Qt object: a GUI timer empties its mailbox."""

    busy_changed = Signal()

    def __init__(self, name: str, parent: QObject) -> None:
        super().__init__(parent)
        self._pool = ThreadPoolExecutor(1, thread_name_prefix=name)
        self._mailbox: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._tasks: list[Task[Any]] = []
        self._timer = QTimer(self, interval=DELIVERY_MS, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._deliver)

    @property
    def busy(self) -> bool:
        return bool(self._tasks)

    def submit(self, task: Task[Any]) -> None:
        self._tasks.append(task)
        self._pool.submit(self._run, task)
        self._timer.start()
        self.busy_changed.emit()

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel.set()

    def in_gui(self, callback: Callable[..., None]) -> Callable[..., None]:
        """A function that the worker may call in place of `callback`."""
        return lambda *arguments: self._mailbox.put(partial(callback, *arguments))

    def shut_down(self) -> None:
        self.cancel()
        self._timer.stop()
        self._pool.shutdown(wait=True)

    def _run(self, task: Task[Any]) -> None:
        job = Job(self.in_gui(task.progress), self.in_gui(task.samples), self.in_gui(task.notice), task.cancel)
        try:
            outcome = partial(task.done, task.work(job))
        except IclError as error:
            log.info("%s: %s", type(error).__name__, error)
            outcome = partial(task.failed, error)
        except Exception as error:
            log.exception("A task failed")
            outcome = partial(task.failed, unexpected(error))
        self._mailbox.put(partial(self._finish, task, outcome))

    def _finish(self, task: Task[Any], outcome: Callable[[], None]) -> None:
        self._tasks.remove(task)
        try:
            outcome()
        finally:
            self.busy_changed.emit()

    def _deliver(self) -> None:
        for _ in range(self._mailbox.qsize()):
            if not self._mailbox.empty():  # a callback that opens a dialog may have delivered the rest
                self._mailbox.get()()
        if not self._tasks:
            self._timer.stop()


def unexpected(error: BaseException) -> IclError:
    return IclError(
        f"Something unexpected went wrong ({type(error).__name__}: {error}). "
        "Help > Show log file has the details for a bug report."
    )
