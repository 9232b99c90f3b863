"""Open the window, and look after the process around it."""

import gc
import logging
import signal
import sys
from pathlib import Path
from types import TracebackType

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

from icl_app import theme
from icl_app.settings import start_log
from icl_app.window import Window
from icl_app.workers import unexpected
from icl_core.errors import InputError

# Each call into Qt gives up the GIL, and by default a busy worker keeps it for 5 ms every time.
SWITCH_INTERVAL_S = 0.0002
COLLECT_MS = 500
LIBRARY_MODULES = 20
COLLECTIONS_PER_FULL = 60
log = logging.getLogger(__name__)


def run(application: QApplication, project: Path | None) -> int:
    try:
        window = launch(application, project)
    except OSError as error:
        sys.exit(f"Error: Cannot write {error.filename}: {error.strerror}. Set ICLTUNE_HOME to a writable folder.")
    except InputError as error:
        sys.exit(f"Error: {error}")

    def report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        log.error("Unhandled", exc_info=(kind, error, trace))
        window.bench.stop()
        window.show_trouble(unexpected(error))

    sys.excepthook = report
    window.finished.connect(application.exit)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: QTimer.singleShot(0, window, window.quit_now))
    return application.exec()


def launch(application: QApplication, project: Path | None = None) -> Window:
    """Show the first page at once; the other pages and the model load behind it."""
    gc.disable()
    start_log()
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    application.setApplicationName("icltune")
    application.setDesktopFileName("icltune")
    application.setWindowIcon(theme.icon())
    window = Window()
    window.show()
    _collect_in_gui_thread(window)
    QTimer.singleShot(0, window, lambda: window.begin(project))
    return window


def _collect_in_gui_thread(window: Window) -> None:
    """Left alone, Python collects in any thread, which can destroy a widget there.

    What newly imported libraries have made is exempt: walking through it would stall the window for 0.1 s.
    """
    modules = 0

    def collect() -> None:
        nonlocal modules
        if len(sys.modules) > modules + LIBRARY_MODULES:
            modules = len(sys.modules)
            gc.freeze()
        else:
            gc.collect(2 if gc.get_count()[2] >= COLLECTIONS_PER_FULL else 1)

    timer = QTimer(window, interval=COLLECT_MS)
    timer.timeout.connect(collect)
    timer.start()
