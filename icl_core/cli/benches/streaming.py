"""`icltune bench streaming`."""

import click

from icl_core.cli.output import json_option, print_figures, terminal_job
lazy from icl_core.bench.streaming import bench_streaming


@click.command("streaming")
@click.option("--seconds", type=click.IntRange(5, 600), default=10, show_default=True, help="Length of each chirp.")
@json_option
def command(seconds: int, as_json: bool) -> None:
    """Commands per second in real time, against each emulated link's ceiling."""
    with terminal_job() as job:
        figures = bench_streaming(seconds, job)
    print_figures(figures, as_json)
