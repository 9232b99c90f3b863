"""Still plots, for files and the report. They need no display."""

import math
from collections.abc import Mapping
from itertools import product
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from icl_core.files.export.chart import Chart
from icl_core.files.export.save import check_output
from icl_core.files.reading import PathLike
from icl_core.signals import Capture, FeedforwardTable
from icl_core.signals.arrays import Array, rms
from icl_core.signals.display import Display, lead_of
from icl_core.signals.methods import colour, label
from icl_core.storage import replacing

WIDTH_IN = 9.0
PANEL_HEIGHT_IN = 2.1
DPI = 110
SHADE = "#8a8a8a30"
STYLES: dict[str, dict[str, Any]] = {
    "thin": {"linewidth": 0.7},
    "bold": {"linewidth": 1.6},
    "marked": {"linestyle": "none", "marker": "o", "markersize": 7, "clip_on": False},
    "dots": {"linestyle": "none", "marker": ".", "markersize": 3},
}


def usual_display(capture: Capture) -> Display:
    """In mm/s for an axis with a lead, and otherwise in rpm."""
    return Display.of(capture, None if lead_of(capture) else "rpm")


def save_comparison(path: PathLike, runs: Mapping[str, Capture], title: str = "") -> None:
    """Plot one run for each method: velocity, tracking error and current."""
    check_output(path, suffixes=(".png", ".svg", ".pdf"))
    figure = comparison_figure(runs, usual_display(next(iter(runs.values()))))
    figure.suptitle(title, parse_math=False)
    with replacing(path) as scratch:
        figure.savefig(scratch)


def comparison_figure(runs: Mapping[str, Capture], display: Display) -> Figure:
    """Each run's error is against its own target."""
    unit = display.speed
    labels = f"Velocity ({unit.name})", f"Error ({unit.name})", _effort_label(display.effort.name)
    figure, (speed, error, current) = _panels("Time (s)", *labels)
    for method, run in runs.items():
        name = f"{label(method)} ({run.source})"
        if run.target_velocity_rad_s is not None:
            if not speed.lines:
                _line(speed, run.time_s, run.target_velocity_rad_s / unit.si, "target", label("target"))
            error_rad_s = run.target_velocity_rad_s - run.velocity_rad_s
            name += f": {unit.text(rms(error_rad_s))} RMS"
            _line(error, run.time_s, error_rad_s / unit.si, method)
        _line(speed, run.time_s, run.velocity_rad_s / unit.si, method, name)
        _line(current, run.time_s, run.iq_a, method)
    return _with_legend(figure)


def table_figure(display: Display, *tables: FeedforwardTable) -> Figure:
    first, unit = tables[0], display.speed
    figure, (speed, current) = _panels("Time (s)", f"Velocity ({unit.name})", _effort_label(first.effort_unit))
    _line(speed, first.time_s, first.wanted.velocity_rad_s / unit.si, "target", f"Target of the {first.track}")
    if first.track == "load":
        _line(speed, first.time_s, first.velocity_rad_s / unit.si, "measured", "The motor's setpoint")
    for table in reversed(tables):  # the first is drawn on top
        _line(current, table.time_s, table.iq_a, table.method, f"Feedforward for {label(table.method)} (predicted)")
    return _with_legend(figure)


def chart_figure(chart: Chart) -> Figure:
    titles = (f"{title} ({unit.name})" if unit.name else title for title, unit in (chart.x, *chart.rows.values()))
    figure, panels = _panels(*titles, height_in=PANEL_HEIGHT_IN * (1.4 if len(chart.rows) == 1 else 0.9))
    rows, x_size, named = dict(zip(chart.rows, panels, strict=True)), chart.x[1].si, set()
    for row, name, ink, x, y, style in chart.lines:
        entry = None if name in named else name
        rows[row].plot(x / x_size, y / chart.rows[row][1].si, color=ink, label=entry, **STYLES[style])
        named.add(name)
    for name, spans in chart.shaded.items():
        for axes, (start, end) in product(panels, spans):
            axes.axvspan(start / x_size, end / x_size, color=SHADE, linewidth=0, label=None if name in named else name)
            named.add(name)
    if chart.log_x:
        panels[-1].set_xscale("log")
        panels[-1].xaxis.set_major_locator(LogLocator(subs=(1, 2, 5), numticks=20))
        panels[-1].xaxis.set_major_formatter("{x:g}")
        panels[-1].minorticks_off()
    return _with_legend(figure, columns=5)


def _effort_label(unit: str) -> str:
    return "Current (A)" if unit == "A" else f"Effort ({unit})"


def _panels(x_label: str, *y_labels: str, height_in: float = PANEL_HEIGHT_IN) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(WIDTH_IN, height_in * len(y_labels) + 1.1), dpi=DPI)
    panels: list[Axes] = list(figure.subplots(len(y_labels), sharex=True, squeeze=False).flat)
    for axes, y_label in zip(panels, y_labels, strict=True):
        axes.set_ylabel(y_label, parse_math=False)
        axes.yaxis.set_label_coords(-0.07, 0.5)
        axes.margins(x=0)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel(x_label)
    return figure, panels


def _line(axes: Axes, x: Array, y: Array, method: str, name: str | None = None) -> None:
    axes.plot(x, y, color=colour(method), linewidth=2.5 if method == "target" else 1.0, label=name)


def _with_legend(figure: Figure, columns: int = 2) -> Figure:
    """Margins are fixed, as letting matplotlib find them takes longer than the drawing."""
    texts = figure.legend(loc="lower center", ncols=columns, frameon=False).get_texts()
    for text in texts:
        text.set_parse_math(False)
    height_in, below_in = figure.get_figheight(), 0.6 + 0.22 * math.ceil(len(texts) / columns)
    figure.subplots_adjust(left=0.095, right=0.98, bottom=below_in / height_in, top=1 - 0.35 / height_in, hspace=0.1)
    return figure
