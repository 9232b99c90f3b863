"""Still plots, for files and the report. They need no display."""

from collections.abc import Mapping

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from icl_core.files.export.save import check_output
from icl_core.files.reading import PathLike
from icl_core.signals import Capture, FeedforwardTable
from icl_core.signals.arrays import Array, rms
from icl_core.signals.methods import colour, label
from icl_core.signals.units import RPM
from icl_core.storage import replacing

WIDTH_IN = 9.0
PANEL_HEIGHT_IN = 2.1
DPI = 110


def save_comparison(path: PathLike, runs: Mapping[str, Capture], title: str = "") -> None:
    """Plot one run for each method: velocity, tracking error and current."""
    check_output(path, suffixes=(".png", ".svg", ".pdf"))
    figure = comparison_figure(runs)
    figure.suptitle(title, parse_math=False)
    with replacing(path) as scratch:
        figure.savefig(scratch)


def comparison_figure(runs: Mapping[str, Capture]) -> Figure:
    figure, (speed, error, current) = _panels("Time (s)", "Velocity (rpm)", "Error (rpm)", "Current (A)")
    for method, run in runs.items():
        name = f"{label(method)} ({run.source})"
        if run.target_velocity_rad_s is not None:
            if not speed.lines:
                _line(speed, run.time_s, run.target_velocity_rad_s / RPM, "target", label("target"))
            error_rpm = (run.target_velocity_rad_s - run.velocity_rad_s) / RPM
            name += f": {rms(error_rpm):.3g} rpm RMS"
            _line(error, run.time_s, error_rpm, method)
        _line(speed, run.time_s, run.velocity_rad_s / RPM, method, name)
        _line(current, run.time_s, run.iq_a, method)
    return _with_legend(figure)


def capture_figure(capture: Capture) -> Figure:
    figure, (speed, current) = _panels("Time (s)", "Velocity (rpm)", _effort_label(capture.effort_unit))
    if capture.target_velocity_rad_s is not None:
        _line(speed, capture.time_s, capture.target_velocity_rad_s / RPM, "target", label("target"))
    _line(speed, capture.time_s, capture.velocity_rad_s / RPM, "measured", f"Recording ({capture.source})")
    _line(current, capture.time_s, capture.iq_a, "measured")
    return _with_legend(figure)


def table_figure(*tables: FeedforwardTable) -> Figure:
    figure, (speed, current) = _panels("Time (s)", "Velocity (rpm)", _effort_label(tables[0].effort_unit))
    _line(speed, tables[0].time_s, tables[0].velocity_rad_s / RPM, "target", label("target"))
    for table in reversed(tables):  # the first is drawn on top
        _line(current, table.time_s, table.iq_a, table.method, f"Feedforward for {label(table.method)} (predicted)")
    return _with_legend(figure)


def friction_figure(speed_rad_s: Array, friction: Array, effort_unit: str) -> Figure:
    figure, (axes,) = _panels("Velocity (rpm)", f"Friction ({effort_unit})")
    _line(axes, speed_rad_s / RPM, friction, "icl")
    return figure


def _effort_label(unit: str) -> str:
    return "Current (A)" if unit == "A" else f"Effort ({unit})"


def _panels(x_label: str, *y_labels: str) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(WIDTH_IN, PANEL_HEIGHT_IN * len(y_labels) + 0.8), dpi=DPI, layout="constrained")
    panels: list[Axes] = list(figure.subplots(len(y_labels), sharex=True, squeeze=False).flat)
    for axes, y_label in zip(panels, y_labels, strict=True):
        axes.set_ylabel(y_label, parse_math=False)
        axes.margins(x=0)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel(x_label)
    figure.align_ylabels()
    return figure, panels


def _line(axes: Axes, x: Array, y: Array, method: str, name: str | None = None) -> None:
    axes.plot(x, y, color=colour(method), linewidth=2.5 if method == "target" else 1.0, label=name)


def _with_legend(figure: Figure) -> Figure:
    for text in figure.legend(loc="outside lower center", ncols=2, frameon=False).get_texts():
        text.set_parse_math(False)
    return figure
