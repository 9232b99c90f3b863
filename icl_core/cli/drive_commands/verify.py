"""`icltune verify`."""

from pathlib import Path

import click

from icl_core.cli import machine
from icl_core.cli.drive_options import DriveOptions, drive_options
from icl_core.cli.file_options import (
    FILE,
    import_options,
    load_saved_table,
    model_option,
    rate_option,
    target_import_options,
)
from icl_core.cli.load_options import track_option
from icl_core.cli.output import json_option, print_json, terminal_job
from icl_core.errors import InputError
lazy from icl_core.files.options import ImportOptions
lazy from icl_core.signals.profile import Track
lazy from icl_core.workflow.default_moves import covered_move
lazy from icl_core.workflow.verify import verify, verify_filter


@click.command()
@click.argument("table", type=FILE, required=False)
@click.option("--filter", "as_filter", is_flag=True, help="In place of a table: the coefficients' filter, on a move.")
@machine.prompt_option
@machine.target_option
@track_option
@rate_option
@model_option
@json_option
@import_options
@target_import_options
@drive_options
def command(
    table: Path | None,
    as_filter: bool,
    prompts: tuple[Path, ...],
    target: Path | None,
    track: Track,
    rate_hz: float | None,
    model: str | None,
    as_json: bool,
    options: ImportOptions,
    target_options: ImportOptions,
    drive: DriveOptions,
) -> None:
    """Play TABLE on the drive as a header or script at that rate would, and score it against the original.

    With --filter, play the firmware filter, and score it against the model's table.
    """
    if as_filter == (table is not None) or (table and (prompts or target or model or track == "load")):
        raise InputError("Give either a table, or --filter with its --prompt and --target.")
    if not drive.given:
        raise InputError("A table or filter is for one machine. Give its --port, or --rig for an emulated one.")
    if table:
        loaded = load_saved_table(table)
        with terminal_job() as job, drive.session(job, table=loaded) as session:
            verification = verify(session, loaded, rate_hz, scale=session.scale, job=job)
    else:
        captures = machine.load_prompts(prompts, options)
        move = machine.load_move(target, target_options, captures)
        with terminal_job() as job, machine.machine(drive, captures, model, job) as (player, known):
            move = move or covered_move(known.captures, player.limits)
            verification = verify_filter(player, known, move, rate_hz, track=track, job=job)
    if as_json:
        print_json(verification.as_json())
    else:
        click.echo(verification.sentence)
