"""`icltune predict`."""

from dataclasses import asdict
from pathlib import Path

import click

from icl_core.cli.file_options import (
    FILE,
    import_options,
    load_target,
    model_option,
    naming_options,
    rate_option,
    target_import_options,
)
from icl_core.cli.limit_override import beyond_limits_option, naming_the_flag
from icl_core.cli.load_options import shaped_option, track_option
from icl_core.cli.output import json_option, print_json
from icl_core.errors import InputError
from icl_core.jobs import Job
lazy from icl_core.files.export.save import check_output
lazy from icl_core.files.options import ImportOptions
lazy from icl_core.files.read.load import load_capture
lazy from icl_core.files.reading import naming
lazy from icl_core.identification.grade import grade
lazy from icl_core.identification.physics import TERMS, term_rows
lazy from icl_core.library.models import resolve_model
lazy from icl_core.signals import FeedforwardTable
lazy from icl_core.signals.profile import Track
lazy from icl_core.workflow.exporting.export import FORMATS, export, move_for
lazy from icl_core.workflow.known import Identification
lazy from icl_core.workflow.load import IMPULSE_FORMATS, export_impulses, load_summary, predict_load
lazy from icl_core.workflow.predict import identify
lazy from icl_core.workflow.warnings import doubts


@click.command()
@click.option("--prompt", "prompts", type=FILE, multiple=True, required=True, help="A capture; repeat it for several.")
@click.option("--target", type=FILE, required=True, help="The move: times and target velocities.")
@click.option("--out", type=FILE, required=True, help="The table: .csv, .json, .mat, .npz, .h, .py or .html.")
@click.option(
    "--method",
    type=click.Choice(["icl", "icl-direct", "physics"]),
    default="icl",
    help="The model (default), the paper's network alone, or a fit of inertia and friction.",
)
@track_option
@shaped_option
@click.option(
    "--shaper", type=click.Choice(["zv", "jerk", "zvd", "zvdd"]), help="Shape with this one, and not the best."
)
@click.option("--impulses", type=FILE, help="Shape the move, and write the shaper's impulses too: .csv or .json.")
@model_option
@rate_option
@beyond_limits_option
@naming_options
@json_option
@import_options
@target_import_options
@naming_the_flag()
def command(
    prompts: tuple[Path, ...],
    target: Path,
    out: Path,
    method: str,
    track: Track,
    shaped: bool,
    shaper: str | None,
    impulses: Path | None,
    model: str | None,
    rate_hz: float | None,
    beyond_limits: bool,
    name: str,
    notes: str,
    as_json: bool,
    options: ImportOptions,
    target_options: ImportOptions,
) -> None:
    """Predict the feedforward current for a move, from a capture of the machine."""
    warnings: list[str] = []

    def warn(warning: str) -> None:
        warnings.append(warning)
        click.echo(f"Warning: {warning}", err=True)

    weights = resolve_model(model)
    inputs = [*prompts, target, *filter(None, [weights])]
    check_output(out, inputs, FORMATS)
    if impulses:
        check_output(impulses, inputs, IMPULSE_FORMATS)
        if impulses.resolve() == out.resolve():
            raise InputError("--impulses and --out name the same file. Choose another name.")
    if track == "load" and method != "icl":
        raise InputError(f"Only the model knows the load's motion, so --track load does not go with --method {method}.")
    captures = [load_capture(prompt, options) for prompt in prompts]
    same_log = target in prompts and target_options == ImportOptions(**vars(options.axis))
    move = load_target(target, options if same_log else target_options, captures)
    with naming(", ".join(map(str, prompts))):
        known = identify(captures, weights, job=Job(on_notice=warn))
    move = move_for(out, move, rate_hz)
    shaping = known.shaping(move, shaper) if shaped or shaper or impulses else None
    table = known.table(shaping.move if shaping else move, method, track=track)
    lines, result = _summary(known, table)
    if shaping:
        lines.append(shaping.describe(known.display))
        result["shaping"] = shaping.as_json()
        if impulses:
            export_impulses(impulses, shaping)
    doubted = [known.mechanics.restate(doubt) for doubt in doubts(known, table)]
    notices = export(
        out,
        table,
        identification=known,
        rate_hz=rate_hz,
        name=name,
        notes=notes,
        inputs=inputs,
        beyond_limits=beyond_limits,
    )

    for warning in doubted:
        warn(warning)
    for notice in notices:
        click.echo(notice, err=True)
    if as_json:
        print_json({"out": str(out), **result, "warnings": warnings, "notices": notices})
    else:
        click.echo("\n".join([*lines, f"Wrote {click.format_filename(out)}."]))


def _summary(known: Identification, table: FeedforwardTable) -> tuple[list[str], dict[str, object]]:
    """What was learned and what is recommended, as lines and as JSON. Physics alone needs no model."""
    unit, peak, fit = table.effort_unit, float(abs(table.iq_a).max()), known.physics
    levels = [grade(capture).level for capture in known.captures]
    result: dict[str, object] = {
        "method": table.method,
        "track": table.track,
        "model_hash": table.model_hash,
        "rows": len(table),
        "rate_hz": 1 / table.period_s,
        "effort_unit": unit,
        "peak_iq_a": peak,
        "grades": levels,
        "uncovered": [asdict(region) for region in known.uncovered(table)],
        "physics": {term: getattr(fit, term) for term in TERMS},
    }
    rows = [
        ("Capture", f"{len(capture):,} samples over {capture.duration_s:.3g} s, graded {level}")
        for capture, level in zip(known.captures, levels, strict=True)
    ]
    advice = []
    if table.method == "physics":
        rows += term_rows(fit, known.mechanics)
    else:
        learned, validation = known.learned, known.validation
        rows += learned.rows(known.mechanics)
        advice = [validation.sentence + " Run again with --method physics." * (validation.recommended == "physics")]
        if load := predict_load(known, table):
            advice.append(load_summary(known, table) or "")
            result["load"] = {"rmse_rad_s": load.rmse_rad_s, "ringing_rad": load.ringing_rad}
        coupling = learned.coupling and learned.coupling._asdict()
        result["learned"] = {term: getattr(learned, term) for term in TERMS} | {"coupling": coupling}
        errors = {name: value for name, value in asdict(validation).items() if name.endswith("_rmse_a")}
        result |= {"recommended": validation.recommended, "held_out_rmse_a": errors}
    source = f"{table.method}, model {table.model_hash[:12]}" if table.model_hash else table.method
    rows.append(("Table", f"{len(table):,} rows at {1 / table.period_s:.4g} Hz, peak {peak:.3g} {unit} ({source})"))
    return [f"{label:<18}{text}" for label, text in rows] + advice, result
