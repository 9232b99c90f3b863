"""`icltune export`."""

import re
from functools import partial
from pathlib import Path

import click

from icl_core.cli.file_options import (
    FILE,
    import_options,
    load_saved_table,
    model_option,
    naming_options,
    parse_gains,
    rate_option,
)
from icl_core.cli.limit_override import beyond_limits_option, naming_the_flag
from icl_core.cli.output import json_option, print_json
from icl_core.errors import InputError
from icl_core.jobs import Job
lazy from icl_core.files.options import ImportOptions
lazy from icl_core.files.read.load import load_capture
lazy from icl_core.library.models import resolve_model
lazy from icl_core.signals import Capture
lazy from icl_core.workflow.exporting.coefficients import export_coefficients
lazy from icl_core.workflow.exporting.export import export
lazy from icl_core.workflow.exporting.other_drives import drive_settings
lazy from icl_core.workflow.predict import identify


@click.command()
@click.argument("table", type=FILE, required=False)
@click.option("--out", type=FILE, help=".csv, .json, .mat, .npz, .h, .py or .html.")
@click.option("--coefficients", is_flag=True, help="In place of a table: what serves any move, as .json or .h.")
@click.option(
    "--for", "drive", type=click.Choice(["odrive", "moteus", "wpilib"]), help="Print the coefficients for this drive."
)
@click.option("--prompt", "prompts", type=FILE, multiple=True, help="The capture, for the chip's set-up and limits.")
@click.option("--run", "runs", type=FILE, multiple=True, help="For the report: a run that `compare --out` saved.")
@click.option("--gains", metavar="KP,KI", help="In A·s/rad and A/rad. Default: the capture's.")
@rate_option
@beyond_limits_option
@naming_options
@model_option
@json_option
@import_options
@naming_the_flag()
def command(
    table: Path | None,
    out: Path | None,
    coefficients: bool,
    drive: str | None,
    prompts: tuple[Path, ...],
    runs: tuple[Path, ...],
    gains: str | None,
    rate_hz: float | None,
    beyond_limits: bool,
    name: str,
    notes: str,
    model: str | None,
    as_json: bool,
    options: ImportOptions,
) -> None:
    """Write a saved TABLE in another format, or the machine's coefficients. Import options apply to --prompt."""
    coefficients = coefficients or drive is not None
    if out is None and drive is None:
        raise click.MissingParameter(param_hint="'--out'", param_type="option")
    if coefficients == (table is not None) or (coefficients and not prompts):
        raise InputError("Give either a table, or --coefficients with a capture as --prompt.")
    inputs = [*prompts, *runs, *filter(None, [table])]
    captures, job = [load_capture(path, options) for path in prompts], Job(on_notice=partial(click.echo, err=True))
    known = identify(captures, resolve_model(model), job=job) if prompts else None
    pi = parse_gains(gains)
    settings, notices = drive_settings(drive, known, gains=pi) if drive and known else None, list[str]()
    if table and out:
        notices = export(
            out,
            load_saved_table(table),
            identification=known,
            rate_hz=rate_hz,
            runs=_by_method(runs),
            gains=pi,
            name=name,
            notes=notes,
            beyond_limits=beyond_limits,
            inputs=inputs,
        )
    elif known and out:
        notices = export_coefficients(out, known, gains=pi, name=name, inputs=inputs)
    for notice in notices:
        click.echo(notice, err=True)
    if as_json:
        print_json({"out": out and str(out), "notices": notices} | ({"settings": settings} if settings else {}))
    elif settings:
        click.echo(settings, nl=False)
    if out and not as_json:
        click.echo(f"Wrote {click.format_filename(out)}.", err=settings is not None)


def _by_method(paths: tuple[Path, ...]) -> dict[str, list[Capture]]:
    runs: dict[str, list[Capture]] = {}
    for path in paths:
        runs.setdefault(re.sub(r"-\d+$", "", path.stem), []).append(load_capture(path))
    return runs
