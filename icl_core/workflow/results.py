"""A folder of runs, for those who want more than the printed figures."""

from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from icl_core.errors import InputError
from icl_core.files.save import save_capture
from icl_core.signals.methods import Run

PLOT = "compare.png"


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot use {path} as a folder: {error.strerror}.") from error


def run_saver(folder: Path | None, inputs: Iterable[Path] = ()) -> Callable[[Run], None]:
    """An `on_run` that writes each run as it ends, as METHOD-N.csv."""
    if folder is not None:
        make_folder(folder)
    counts: Counter[str] = Counter()

    def save(run: Run) -> None:
        counts[run.method] += 1
        if folder is not None:
            save_capture(folder / f"{run.method}-{counts[run.method]}.csv", run.capture, inputs=inputs)

    return save


def save_plot(folder: Path, runs: Iterable[Run], title: str = "") -> Path:
    """Plot the last run of each method."""
    from icl_core.files.plots import save_comparison

    save_comparison(folder / PLOT, {run.method: run.capture for run in runs}, title)
    return folder / PLOT
