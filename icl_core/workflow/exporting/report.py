"""What the HTML report says."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from icl_core.drive.tmc9660.setup import describe_gains
from icl_core.drive.tmc9660.units import ChipScale, Notes
from icl_core.errors import InputError
from icl_core.files.export import plots
from icl_core.files.export.report import Section, save_report
from icl_core.files.reading import PathLike
from icl_core.identification.grade import grade
from icl_core.signals import Capture, FeedforwardTable, Limits, PiGains, Profile
from icl_core.signals.arrays import rms
from icl_core.signals.display import Display
from icl_core.signals.mechanical import restated
from icl_core.signals.methods import Run, label
from icl_core.signals.units import RPM
from icl_core.workflow.comparison import Comparison
from icl_core.workflow.datasheet.charts import Charts
from icl_core.workflow.datasheet.sheet import NOTHING_NEXT, PARAMETER_COLUMNS, RIPPLE_COLUMNS, Datasheet
from icl_core.workflow.known import Identification
from icl_core.workflow.load import load_summary
from icl_core.workflow.warnings import doubts

SAME_SETPOINT = 2e-3  # of its RMS
POINTS = "Each point is recorded effort, less the model's other terms."
SIMULATED = "Simulated runs use a model of the machine, and are not measurements."


def write_report(
    path: PathLike,
    table: FeedforwardTable,
    identification: Identification | None,
    runs: Mapping[str, Sequence[Capture]],
    limits: Limits | None,
    gains: PiGains | None,
    name: str,
    notes: str,
    notices: Sequence[str],
    *,
    display: Display | None = None,
) -> None:
    played = [Run(method, _played(table, capture), capture) for method, each in runs.items() for capture in each]
    captures = [*(identification.captures if identification else ()), *(run.capture for run in played)]
    lead_m = limits.lead_m if limits else None
    usual = Display.for_axis(lead_m, None if lead_m else "rpm", table.effort_unit)
    display = display or (plots.usual_display(captures[0]) if captures and not lead_m else usual)
    sections = [*_tracking(played, identification, display), _table(table, identification, display)]
    if identification:
        sections += _machine(Charts(Datasheet(identification), display))
    if settings := _settings(identification.captures[0].notes if identification else {}, limits, gains, display):
        sections.append(Section("Drive settings", rows=settings))
    warnings = [*(doubts(identification, table) if identification else []), *notices]
    save_report(path, name, notes, [_restated(warning, display) for warning in warnings], sections)


def _restated(sentence: str, display: Display) -> str:
    speed, distance = display.speed, display.distance
    units = {"rad": (1 / distance.si, distance.suffix), "rad/s": (1 / speed.si, speed.suffix)}
    acceleration = f"{speed.suffix}²" if speed.name.endswith("/s") else f"{speed.suffix}/s"
    units |= {} if speed.name == "rpm" else {"rpm": (RPM / speed.si, speed.suffix)}
    return restated(sentence, units | {"rad/s²": (1 / speed.si, acceleration)})


def _played(table: FeedforwardTable, run: Capture) -> FeedforwardTable:
    """This table if the run had its setpoint, as it knows what the load was to do. Otherwise the run's own move."""
    if (target := run.target_velocity_rad_s) is None:
        raise InputError("A run for the report needs its target velocity. Use those that `compare --out` saves.")
    apart_rad_s = np.interp(run.time_s, table.time_s, table.velocity_rad_s) - target
    if rms(apart_rad_s) <= SAME_SETPOINT * rms(target):
        return table
    return FeedforwardTable.without_feedforward(Profile(run.time_s, target))


def _tracking(runs: Sequence[Run], identification: Identification | None, display: Display) -> Iterator[Section]:
    if not runs:
        yield Section("Tracking", "No runs were given, so the table below is a prediction only.")
        return
    comparison = Comparison(tuple(runs), identification)
    motor, *others = comparison.tables(display)
    last = {run.method: run.capture for run in runs}
    rows = [
        [label(method), last[method].source, str(len(comparison.runs_of(method))), *cells]
        for method, cells in motor.rows.items()
    ]
    simulated = any(capture.source == "simulated" for capture in last.values())
    text = (
        f"{comparison.describe(display)} Figures are the motor's, as mean ± standard deviation over the runs. "
        f"The plot shows each method's last. {SIMULATED * simulated}"
    )
    yield Section(
        "Tracking", text, rows, ["Method", "Source", "Runs", *motor.columns], plots.comparison_figure(last, display)
    )
    for title, columns, cells in others:
        yield Section(title, "", [[label(method), *each] for method, each in cells.items()], ["Method", *columns])


def _table(table: FeedforwardTable, identification: Identification | None, display: Display) -> Section:
    rows = [
        ("Method", label(table.method)),
        ("Tracks", "the load, through the motor's setpoint" if table.track == "load" else "the motor"),
        ("Model hash", table.model_hash or "none recorded with this table"),
        ("Rows", f"{len(table):,} at {1 / table.period_s:.4g} Hz, over {table.duration_s:.4g} s"),
        ("Peak speed", display.speed.text(float(np.abs(table.velocity_rad_s).max()))),
        ("Peak feedforward", f"{np.abs(table.iq_a).max():.3g} {table.effort_unit}"),
    ]
    beside = [identification.table(table.wanted, "physics")] if identification and table.method != "physics" else []
    text = None
    with suppress(InputError):  # a machine that cannot be simulated still has its report
        text = load_summary(identification, table, display) if identification else None
    return Section("Feedforward table", text or "", rows, figure=plots.table_figure(display, table, *beside))


def _machine(charts: Charts) -> Iterator[Section]:
    sheet, known = charts.sheet, charts.sheet.known
    text = f"As read by model {known.model_hash[:12]}. {known.validation.sentence}"
    yield Section("The machine", text, sheet.rows(charts.units), PARAMETER_COLUMNS)
    for number, (capture, replay) in enumerate(zip(known.captures, sheet.replays, strict=True), start=1):
        size = f"{len(capture):,} samples over {capture.duration_s:.3g} s ({capture.source})."
        title = f"Capture {number}" if len(known.captures) > 1 else "Capture"
        text = f"{size} {grade(capture).summary} {replay.sentence}"
        yield Section(title, text, figure=plots.chart_figure(charts.effort(replay)))
    views = [
        (
            "Frequency response",
            "The model's curve is for the same motion, so friction bends both alike.",
            charts.response(),
        ),
        ("Friction", POINTS, charts.friction()),
        ("Effort against position", POINTS, charts.travel()),
    ]
    yield from (Section(title, text, figure=plots.chart_figure(chart)) for title, text, chart in views if chart)
    if sheet.ripples:
        chart = charts.ripple()
        yield Section(
            "Ripple", "", sheet.ripple_rows(charts.units), RIPPLE_COLUMNS, plots.chart_figure(chart) if chart else None
        )
    steps = [(each.sentence, f"icltune capture {each.flags}") for each in sheet.advice]
    yield Section("What to capture next", "" if steps else NOTHING_NEXT, steps)


def _settings(recorded: Notes, limits: Limits | None, gains: PiGains | None, display: Display) -> list[tuple[str, str]]:
    rows = [("PI gains", describe_gains(gains.kp_a_s_rad, gains.ki_a_rad))] if gains else []
    if limits:
        travel = " to ".join(map(display.distance.text, limits.travel_rad)) if limits.travel_rad else "unlimited"
        speed = display.speed.text(limits.max_speed_rad_s)
        rows.append(("Limits", f"{speed}, {limits.max_current_a:g} A, travel {travel}"))
    if (scale := ChipScale.from_notes(recorded)) is None:
        return rows + [(key, str(note)) for key, note in recorded.items()]
    parameters = {
        "COMMUTATION_MODE": scale.commutation_mode,
        "CURRENT_SCALING_FACTOR": scale.current_scaling,
        "VELOCITY_SCALING_FACTOR": scale.velocity_divisor,
        **(scale.gains_to_chip(gains).by_name if gains else {}),
    }
    return [
        *rows,
        ("Link", f"{recorded.get('link', 'unknown')}, {recorded.get('rate_hz', 'unknown')} rows a second"),
        ("Velocity unit", f"{scale.velocity_per_rad_s * RPM:.6g} counts for each rpm"),
        ("Velocity loop", f"{scale.loop_rate_hz:.0f} Hz, with a filter delay of {scale.filter_delay_s * 1e3:.1f} ms"),
        ("TORQUE_OFFSET", f"{scale.offset_scale:.3g} mA of i_q for each unit"),
        *((name, str(value)) for name, value in parameters.items()),
    ]
