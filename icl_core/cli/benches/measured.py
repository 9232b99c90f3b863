"""`icltune bench measured`."""

from pathlib import Path

import click

from icl_core.cli.output import json_option, print_figures, terminal_job
lazy from icl_core.bench.measured import bench_measured


@click.command("measured")
@click.option("--data", type=click.Path(path_type=Path), required=True, help="The folder that holds machines/.")
@click.option("--model", type=click.Path(path_type=Path), help="Weights to score in place of the bundled ones.")
@json_option
def command(data: Path, model: Path | None, as_json: bool) -> None:
    """Effort error on measurements of real machines."""
    with terminal_job() as job:
        figures = {"gain": bench_measured(data, model, job)}
    print_figures(figures, as_json)
