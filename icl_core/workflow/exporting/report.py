"""What the HTML report says."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from icl_core.control.metrics import Spread, score
from icl_core.drive.tmc9660.setup import describe_gains
from icl_core.drive.tmc9660.units import ChipScale, Notes
from icl_core.files.export import plots
from icl_core.files.export.report import Section, save_report
from icl_core.files.reading import PathLike
from icl_core.identification.grade import grade
from icl_core.signals import Capture, FeedforwardTable, Limits, PiGains
from icl_core.signals.methods import label
from icl_core.signals.units import RPM
from icl_core.workflow.known import Identification
from icl_core.workflow.warnings import doubts

METRICS = ("Method", "Source", "Runs", "RMS error (rpm)", "Peak error (rpm)", "Settling (s)", "RMS current (A)")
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
) -> None:
    sections = [_tracking({method: each for method, each in runs.items() if each}), _table(table, identification)]
    if identification:
        sections += _machine(identification)
    if settings := _settings(identification.captures[0].notes if identification else {}, limits, gains):
        sections.append(Section("Drive settings", rows=settings))
    warnings = doubts(identification, table) if identification else []
    save_report(path, name, notes, [*warnings, *notices], sections)


def _tracking(runs: Mapping[str, Sequence[Capture]]) -> Section:
    if not runs:
        return Section("Tracking", "No runs were given, so the table below is a prediction only.")
    rows = []
    for method, captures in runs.items():
        result = score(captures)
        errors = map(_in_rpm, (result.rmse_rad_s, result.peak_error_rad_s))
        figures = (*errors, result.settling_time_s or "–", result.rms_current_a)
        rows.append([label(method), captures[0].source, str(result.repeats), *map(str, figures)])
    simulated = any(captures[0].source == "simulated" for captures in runs.values())
    text = f"Mean ± standard deviation over the runs; the plot shows each method's last. {SIMULATED * simulated}"
    figure = plots.comparison_figure({method: captures[-1] for method, captures in runs.items()})
    return Section("Tracking", text, rows, METRICS, figure)


def _in_rpm(rad_s: Spread) -> Spread:
    return Spread(rad_s.mean / RPM, rad_s.std and rad_s.std / RPM)


def _table(table: FeedforwardTable, identification: Identification | None) -> Section:
    rows = [
        ("Method", label(table.method)),
        ("Model hash", table.model_hash or "none recorded with this table"),
        ("Rows", f"{len(table):,} at {1 / table.period_s:.4g} Hz, over {table.duration_s:.4g} s"),
        ("Peak speed", f"{np.abs(table.velocity_rad_s).max() / RPM:.4g} rpm"),
        ("Peak feedforward", f"{np.abs(table.iq_a).max():.3g} {table.effort_unit}"),
    ]
    beside = [identification.table(table, "physics")] if identification and table.method != "physics" else []
    return Section("Feedforward table", rows=rows, figure=plots.table_figure(table, *beside))


def _machine(identification: Identification) -> Iterator[Section]:
    learned, unit = identification.learned, identification.captures[0].effort_unit
    friction = plots.friction_figure(learned.speed_rad_s, learned.friction_a, unit)
    text = f"As read by model {identification.model_hash[:12]}. {identification.validation.sentence}"
    yield Section("The machine", text, learned.rows(identification.mechanics), figure=friction)
    for number, capture in enumerate(identification.captures, start=1):
        text = f"{len(capture):,} samples over {capture.duration_s:.3g} s. {grade(capture).summary}"
        title = f"Capture {number}" if len(identification.captures) > 1 else "Capture"
        yield Section(title, text, figure=plots.capture_figure(capture))


def _settings(recorded: Notes, limits: Limits | None, gains: PiGains | None) -> list[tuple[str, str]]:
    rows = [("PI gains", describe_gains(gains.kp_a_s_rad, gains.ki_a_rad))] if gains else []
    if limits:
        travel = "{:.4g} to {:.4g} rad".format(*limits.travel_rad) if limits.travel_rad else "unlimited"
        rows.append(("Limits", f"{limits.max_speed_rad_s / RPM:.4g} rpm, {limits.max_current_a:g} A, travel {travel}"))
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
