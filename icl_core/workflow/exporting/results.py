"""A folder of runs, for those who want more than the printed figures."""

from collections.abc import Callable, Iterable
from itertools import count
from pathlib import Path

from icl_core.errors import InputError
from icl_core.files.export.save import save_capture
from icl_core.signals.methods import Run
lazy from icl_core.files.export.plots import save_comparison

PLOT = "compare.png"


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot use {path} as a folder: {error.strerror}.") from error


def run_saver(folder: Path | None) -> Callable[[Run], None]:
    """An `on_run` that writes each run as it ends, as METHOD-N.csv. Numbers go on from earlier runs in the folder."""
    if folder is None:
        return lambda _: None
    make_folder(folder)

    def save(run: Run) -> None:
        paths = (folder / f"{run.method}-{number}.csv" for number in count(1))
        save_capture(next(path for path in paths if not path.exists()), run.capture)

    return save


def save_plot(folder: Path, runs: Iterable[Run], title: str = "") -> Path:
    """Plot the last run of each method."""
    save_comparison(folder / PLOT, {run.method: run.capture for run in runs}, title)
    return folder / PLOT
