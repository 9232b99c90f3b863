"""`icltune bench app`."""

import os
import tempfile
from pathlib import Path

import click

from icl_core.cli.output import json_option, print_figures, terminal_job
lazy from icl_app.display import start_qt
lazy from icl_app.measuring.benchmark import bench_app
lazy from icl_app.measuring.startup import startup_figures


@click.command("app")
@click.option("--runs", type=click.IntRange(40, 10_000), default=100, show_default=True, help="For the memory test.")
@json_option
def command(runs: int, as_json: bool) -> None:
    """The window's frame rate, stalls, memory and time to open. Needs a display, or QT_QPA_PLATFORM=offscreen."""
    application = start_qt()

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, terminal_job() as job:
        os.environ["ICLTUNE_HOME"] = folder  # the user's own settings, examples and models stay out of it
        job.report("Opening the window, against importing torch")
        figures = startup_figures() | bench_app(application, Path(folder), runs, job)
    print_figures(figures, as_json)
