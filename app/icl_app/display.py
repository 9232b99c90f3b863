"""Start Qt, or say in one line why it cannot start."""

import builtins
import ctypes
import logging
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from PySide6.QtWidgets import QApplication

DEBIAN_PACKAGES = (
    "libegl1 libgl1 libglib2.0-0 libfontconfig1 libdbus-1-3 libxkbcommon-x11-0 libxcb-cursor0 libxcb-icccm4 "
    "libxcb-keysyms1 libxcb-shape0"
)
WITHOUT_WINDOW = "`icltune --help` lists what works without a window."


def start_qt() -> QApplication:
    """Call this before NumPy loads."""
    # The model's matrices are small, and idle BLAS threads spin on the cores that the window and the stream need.
    for library in ("OMP", "OPENBLAS"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")
    try:
        from PySide6.QtCore import QtMsgType, qInstallMessageHandler
        from PySide6.QtWidgets import QApplication
    except ImportError as error:
        sys.exit(_missing_library(error))

    # PySide hooks every later import and keeps the module's source, which for torch and SciPy costs 100 MB.
    builtins.__import__ = getattr(builtins, "__orig_import__", builtins.__import__)
    if existing := QApplication.instance():
        return cast(QApplication, existing)

    def on_message(kind: QtMsgType, _context: object, message: str) -> None:
        # Qt aborts the process as soon as this returns from a fatal message, and raises nothing.
        if kind == QtMsgType.QtFatalMsg:
            print(_why_no_window(), file=sys.stderr, flush=True)
            os._exit(1)
        logging.getLogger("qt").info(message)

    previous = qInstallMessageHandler(on_message)
    application = QApplication(["icltune"])
    qInstallMessageHandler(previous)
    return application


def _missing_library(error: Exception) -> str:
    cause = " ".join(str(error).split())
    remedy = (
        f"On Debian or Ubuntu, run: sudo apt install {DEBIAN_PACKAGES}"
        if sys.platform == "linux"
        else "Run: pip install --force-reinstall PySide6-Essentials"
    )
    return f"Error: Qt cannot load a library that it needs ({cause}). {remedy}"


def _why_no_window() -> str:
    from PySide6.QtCore import QLibraryInfo

    platform = os.environ.get("QT_QPA_PLATFORM", "")
    if sys.platform != "linux" or platform not in ("", "xcb", "wayland"):
        return (
            f"Error: Qt cannot start its {platform or 'default'} platform. Unset QT_QPA_PLATFORM, or reinstall PySide6."
        )
    display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if not display:
        return f"Error: There is no display. Start icltune from a desktop, or over ssh -X; {WITHOUT_WINDOW}"
    plugins = Path(QLibraryInfo.path(QLibraryInfo.LibraryPath.PluginsPath))
    try:
        ctypes.CDLL(str(plugins / "platforms" / "libqxcb.so"))
    except OSError as error:
        return _missing_library(error)
    return f"Error: The display {display} does not answer. Check DISPLAY; {WITHOUT_WINDOW}"
