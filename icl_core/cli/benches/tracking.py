"""`icltune bench tracking`."""

from pathlib import Path

import click

from icl_core.cli.output import json_option, print_figures, terminal_job
lazy from icl_core.bench.tracking import bench_tracking


@click.command("tracking")
@click.option("--rigs", type=click.IntRange(4), default=200, show_default=True, help="Rigs of the benchmark family.")
@click.option(
    "--held-out", type=click.IntRange(1), default=50, show_default=True, help="Rigs of each untrained family."
)
@click.option("--first-seed", type=click.IntRange(0), default=0, help="Develop on 100000 and up; report on 0.")
@click.option("--model", type=click.Path(path_type=Path), help="Weights to score in place of the bundled ones.")
@json_option
def command(rigs: int, held_out: int, first_seed: int, model: Path | None, as_json: bool) -> None:
    """Tracking on unseen simulated rigs, as times lower RMSE than physics."""
    with terminal_job() as job:
        figures = bench_tracking(rigs, held_out, first_seed, model, job)
    print_figures(figures, as_json)
