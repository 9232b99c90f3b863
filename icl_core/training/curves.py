"""Loss curves, as a table and as a picture."""

import csv
from pathlib import Path

lazy from matplotlib.figure import Figure

from icl_core.storage import replacing

Curve = list[dict[str, float]]  # each point has "step", and the figures known at that step


def write_curves(curve: Curve, run_dir: Path, *, plot: bool) -> None:
    names = list(dict.fromkeys(name for point in curve for name in point))
    with replacing(run_dir / "losses.csv") as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, names)
        writer.writeheader()
        writer.writerows(curve)
    if plot:
        _plot(curve, [name for name in names if name != "step"], run_dir / "losses.png")


def _plot(curve: Curve, names: list[str], path: Path) -> None:
    figure = Figure(figsize=(9, 4), layout="constrained")
    axes = figure.subplots()
    for name in names:
        steps, values = zip(*((point["step"], point[name]) for point in curve if name in point), strict=True)
        axes.plot(steps, values, "o--" if name.startswith("validation") else "-", label=name, markersize=3)
    if all(point[name] > 0 for point in curve for name in point):
        axes.set_yscale("log")
    axes.set_xlabel("step")
    figure.legend(loc="outside right upper")
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=90)
