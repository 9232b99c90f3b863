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
from icl_core.cli.output import json_option, print_json
from icl_core.jobs import Job
lazy from icl_core.files.export.save import check_output
lazy from icl_core.files.options import ImportOptions
lazy from icl_core.files.read.load import load_capture
lazy from icl_core.files.reading import naming
lazy from icl_core.identification.grade import grade
lazy from icl_core.identification.physics import TERMS, term_rows
lazy from icl_core.library.models import resolve_model
lazy from icl_core.signals import FeedforwardTable
lazy from icl_core.workflow.exporting.export import FORMATS, export, move_for
lazy from icl_core.workflow.known import Identification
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
    captures = [load_capture(prompt, options) for prompt in prompts]
    same_log = target in prompts and target_options == ImportOptions(**vars(options.axis))
    move = load_target(target, options if same_log else target_options, captures)
    with naming(", ".join(map(str, prompts))):
        known = identify(captures, weights, job=Job(on_notice=warn))
    table = known.table(move_for(out, move, rate_hz), method)
    lines, result = _summary(known, table)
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
        coupling = learned.coupling and learned.coupling._asdict()
        result["learned"] = {term: getattr(learned, term) for term in TERMS} | {"coupling": coupling}
        errors = {name: value for name, value in asdict(validation).items() if name.endswith("_rmse_a")}
        result |= {"recommended": validation.recommended, "held_out_rmse_a": errors}
    source = f"{table.method}, model {table.model_hash[:12]}" if table.model_hash else table.method
    rows.append(("Table", f"{len(table):,} rows at {1 / table.period_s:.4g} Hz, peak {peak:.3g} {unit} ({source})"))
    return [f"{label:<18}{text}" for label, text in rows] + advice, result
