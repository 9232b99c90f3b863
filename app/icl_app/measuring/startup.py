"""Time from the start of a process to a usable window. This module stays light, as the timed process imports it."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from multiprocessing.connection import Connection

from icl_core.errors import IclError
from icl_core.spawn import spawn

REPEATS = 5


def startup_figures() -> dict[str, float]:
    """Medians of fresh processes, in turns, so that both meet the same machine."""
    pairs = [(_time_s(_open_window), _time_s(_import_torch)) for _ in range(REPEATS)]
    window_s, torch_s = map(statistics.median, zip(*pairs, strict=True))
    return {"usable_window_s": window_s, "import_torch_s": torch_s, "window_over_torch": window_s / torch_s}


def _time_s(target: Callable[[Connection], None]) -> float:
    ours, theirs = multiprocessing.Pipe()
    start_s = time.perf_counter()
    process = spawn(target, theirs)
    theirs.close()
    try:
        ours.recv()
        return time.perf_counter() - start_s
    except EOFError as error:
        raise IclError("The timed process ended early. Check that `icltune` opens its window.") from error
    finally:
        process.kill()
        process.join()


def _import_torch(pipe: Connection) -> None:
    import torch  # noqa: F401

    pipe.send(None)


def _open_window(pipe: Connection) -> None:
    """Usable means painted, with the event loop running and Connect ready for a click."""
    from icl_app.display import start_qt

    application = start_qt()

    from PySide6.QtCore import QTimer

    from icl_app.application import launch

    window = launch(application)

    def check() -> None:
        if window.windowHandle().isExposed() and window.footer.primary.isEnabled():
            window.repaint()
            pipe.send(None)
            os._exit(0)

    timer = QTimer(interval=1)
    timer.timeout.connect(check)
    timer.start()
    application.exec()
