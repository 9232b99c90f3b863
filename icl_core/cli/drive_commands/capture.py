"""`icltune capture`."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from icl_core.cli.drive_options import DriveOptions, drive_options, require_drive
from icl_core.cli.file_options import FILE, RATE, Amount
from icl_core.cli.output import json_option, print_json, terminal_job
lazy from icl_core.drive.errors import RunAborted, RunStopped
lazy from icl_core.errors import InputError
lazy from icl_core.files.export.save import check_output, save_capture
lazy from icl_core.identification.grade import grade
lazy from icl_core.signals.chirp import PAPER_CHIRP, ChirpOptions
lazy from icl_core.workflow.playing.rescue import check_writable, rescue


@click.command()
@click.option("--out", type=FILE, required=True, help="The capture: .csv, .json, .mat or .npz.")
@click.option("--duration", "duration_s", type=Amount("time", "s"), help="Of the chirp. Default: 20s.")
@click.option("--start-frequency", "start_hz", type=RATE, help="Default: 0.15Hz.")
@click.option("--end-frequency", "end_hz", type=RATE, help="Default: 15Hz, or what the link carries.")
@click.option("--amplitude", type=float, metavar="SHARE", help="Of what the limits allow, up to the default of 1.")
@click.option("--paper", is_flag=True, help="The paper's sweep: 0.001 to 10 Hz in 1,000 s.")
@click.option("--ripple", is_flag=True, help="A slow sweep both ways, for cogging. Pass it as a further --prompt.")
@json_option
@drive_options
def command(out: Path, paper: bool, ripple: bool, as_json: bool, drive: DriveOptions, **sweep: float | None) -> None:
    """Check the drive, then record a velocity chirp under its PI gains. The motor moves."""
    require_drive(drive)
    check_output(out)
    check_writable(out)
    stated = {name: value for name, value in sweep.items() if value is not None}
    if ripple and (stated or paper):
        raise InputError("--ripple chooses its own speeds, so it does not go with a chirp's options.")
    options = replace(PAPER_CHIRP if paper else ChirpOptions(), **stated)
    with terminal_job() as job, drive.session(job) as session:
        try:
            capture = session.capture_ripple(job=job) if ripple else session.capture(options, job=job)
        except (RunAborted, RunStopped) as ended:
            if ended.capture:
                kept = rescue(out, "partial", partial(save_capture, capture=ended.capture))
                job.on_notice(f"The {ended.capture.duration_s:.1f} s that were recorded are in {kept}.")
            raise
        try:
            save_capture(out, capture)
        except InputError as error:
            kept = rescue(out, "rescued", partial(save_capture, capture=capture))
            raise InputError(f"{error} The capture is in {kept}.") from error

    facts = {"file": str(out), "samples": len(capture), "duration_s": capture.duration_s, "source": capture.source}
    wrote = f"Wrote {len(capture)} samples over {capture.duration_s:.1f} s to {out}."
    if ripple:  # which is not graded, as it is not meant to stand alone
        print_json(facts) if as_json else click.echo(f"{wrote} Pass it as a further --prompt, after a chirp.")
        return
    graded = grade(capture)
    for warning in graded.warnings:
        click.echo(f"Warning: {warning}", err=True)
    if as_json:
        print_json(facts | {"grade": graded.level, "warnings": graded.warnings})
    else:
        click.echo(f"{wrote} {graded.summary}")
