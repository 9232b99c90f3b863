"""`icltune demo`."""

from pathlib import Path

import click

from icl_core.cli.file_options import FILE
from icl_core.cli.output import json_option, print_json, terminal_job
from icl_core.cli.scores import print_comparison
lazy from icl_core.workflow.demo import demo


@click.command()
@click.option("--rig", default="bldc", show_default=True, help="The emulated rig: bldc, stepper or slide.")
@click.option("--link", default="uart", show_default=True, help="The emulated link: uart, bridge-v3 or bridge-v1.")
@click.option("--refine", "runs", type=click.IntRange(0, 100), default=0, metavar="N", help="Refine for up to N runs.")
@click.option("--out", type=FILE, required=True, metavar="DIR", help="Folder for the capture, the table and a plot.")
@json_option
def command(rig: str, link: str, runs: int, out: Path, as_json: bool) -> None:
    """Connect, capture, predict, compare and export on an emulated rig."""
    with terminal_job() as job:
        result = demo(rig, out=out, link=link, refine_runs=runs, job=job)
    if as_json:
        print_json(result.as_json())
        return
    print_comparison(result.comparison)
    for what, path in result.files.items():
        click.echo(f"Wrote the {what.replace('_', ' ')} to {path}")
