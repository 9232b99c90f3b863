"""`icltune diagnose`."""

from dataclasses import replace
from pathlib import Path

import click

from icl_core.cli.drive_options import DriveOptions, drive_options, require_drive
from icl_core.cli.file_options import FILE
from icl_core.cli.output import terminal_job


@click.command()
@click.option("--out", type=FILE, default="icltune-diagnostics.zip", show_default=True, metavar="ZIP")
@click.option("--check", is_flag=True, help="Include the check, which needs the limits and moves the motor.")
@drive_options
def command(out: Path, check: bool, drive: DriveOptions) -> None:
    """Save versions, set-up and a log of frames for a bug report, even if the drive does not answer."""
    require_drive(drive)
    drive = replace(drive, diagnostics=out)
    with terminal_job() as job, drive.session(job) if check else drive.connected(job):
        pass
