"""The `icltune` entry point. Qt is imported only to open the window."""

import io
import multiprocessing
import os
import signal
import sys
from pathlib import Path

lazy from icl_app.application import run
lazy from icl_app.display import start_qt
lazy from icl_core.cli.main import bench, cli

PROJECT_SUFFIX = ".icltune"


def main() -> None:
    try:
        _run()
    except KeyboardInterrupt:  # while the libraries load, before a command or the window can answer it
        print("Cancelled.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)


def _run() -> None:
    _provide_streams()
    multiprocessing.freeze_support()
    arguments = sys.argv[1:]
    if not arguments or (len(arguments) == 1 and arguments[0].lower().endswith(PROJECT_SUFFIX)):
        application = start_qt()

        sys.exit(run(application, Path(arguments[0]) if arguments else None))

    bench.modules["app"] = "icl_app.measuring.command"
    cli(prog_name="icltune")


def _provide_streams() -> None:
    """A windowed build has no console, and libraries write to one without asking."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open("w", encoding="utf-8"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it has a code page without most symbols
        sys.stdout.reconfigure(errors="backslashreplace")
