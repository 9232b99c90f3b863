"""`icltune check`."""

from dataclasses import asdict

import click

from icl_core.cli.drive_options import DriveOptions, drive_options, require_drive
from icl_core.cli.output import json_option, print_json, print_table, terminal_job


@click.command()
@json_option
@drive_options
def command(as_json: bool, drive: DriveOptions) -> None:
    """Measure the link, the sensor's sign, the gains and the feedforward input. The motor moves a little."""
    require_drive(drive)
    with terminal_job() as job, drive.session(job) as session:
        report = session.report or session.check(job=job)
        if as_json:
            print_json(
                {
                    "commands_per_s": report.timing.commands_per_s,
                    "jitter_s": report.timing.jitter_s,
                    "rate_hz": report.timing.rate_hz,
                    "max_chirp_hz": report.max_chirp_hz,
                    "gains": asdict(report.gains),
                    "starting_gains": report.starting_gains and asdict(report.starting_gains),
                    "offset_scale": report.scale.offset_scale,
                    "current_lag_s": report.current_lag_s,
                    "notices": report.notices,
                }
            )
        else:
            print_table(["Check", "Found"], report.rows())
        report.require_usable(session.gains)
