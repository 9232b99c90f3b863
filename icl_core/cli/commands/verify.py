"""`icltune verify`."""

from pathlib import Path

import click

from icl_core.cli.drive_options import DriveOptions, drive_options
from icl_core.cli.file_options import FILE, load_saved_table, rate_option
from icl_core.cli.output import json_option, print_json, terminal_job
from icl_core.errors import InputError


@click.command()
@click.argument("table", type=FILE)
@rate_option
@json_option
@drive_options
def command(table: Path, rate_hz: float | None, as_json: bool, drive: DriveOptions) -> None:
    """Play TABLE on the drive as a header or script at that rate would, and score it against the original."""
    from icl_core.workflow.verify import verify

    if not drive.given:
        raise InputError("A table is for one machine. Give its --port, or --rig for an emulated one.")
    loaded = load_saved_table(table)
    with terminal_job() as job, drive.session(job) as session:
        verification = verify(session, loaded, rate_hz, scale=session.scale, job=job)
    if as_json:
        print_json(verification.as_json())
    else:
        click.echo(verification.sentence)
