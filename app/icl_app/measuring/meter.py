"""Frames, stalls and memory of the running app."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil
from PySide6.QtCore import QEvent, QObject, Qt, QTimer

from icl_app.plots.plot import Plot

TICK_MS = 5
MEGABYTE = 1e6


class Meter(QObject):
    """A frame is a paint of the plot. A stall is the time between two ticks of a fast timer on the GUI thread."""

    def __init__(self, plot: Plot | None, content: Callable[[], object] | None) -> None:
        super().__init__()
        self._frames = 0
        self._content, self._painted = content, object()
        self._start_s = self._tick_s = time.perf_counter()
        self._longest_s = 0.0
        self._timer = QTimer(self, interval=TICK_MS, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._tick)
        self._timer.start()
        self._viewport = plot and plot.view.viewport()
        if self._viewport:
            self._viewport.installEventFilter(self)

    def _tick(self) -> None:
        before_s, self._tick_s = self._tick_s, time.perf_counter()
        self._longest_s = max(self._longest_s, self._tick_s - before_s)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Paint:
            content = self._content() if self._content else object()
            self._frames += content is not self._painted
            self._painted = content
        return False

    def finish(self) -> dict[str, float | None]:
        self._tick()
        self._timer.stop()
        if self._viewport:
            self._viewport.removeEventFilter(self)
        rate = self._frames / (self._tick_s - self._start_s) if self._viewport else None
        return {"frames_per_s": rate, "longest_stall_ms": self._longest_s * 1e3}


@contextmanager
def metered(
    rows: dict[str, dict[str, float | None]],
    name: str,
    plot: Plot | None = None,
    content: Callable[[], object] | None = None,
) -> Iterator[None]:
    """With `content`, only a paint that shows something new counts as a frame."""
    meter = Meter(plot, content)
    yield
    rows[name] = meter.finish()


def memory_mb() -> float:
    """Resident, with the libraries."""
    return psutil.Process().memory_info().rss / MEGABYTE


def helpers_memory_mb() -> float:
    """What the driver's and the emulator's processes add. Libraries that they share with the app count once."""
    return sum(helper.memory_full_info().uss for helper in psutil.Process().children()) / MEGABYTE
