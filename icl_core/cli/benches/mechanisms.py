"""`icltune bench mechanisms`."""

from pathlib import Path

import click

from icl_core.cli.output import json_option, print_figures, terminal_job
lazy from icl_core.bench.mechanisms.scoring import bench_mechanisms


@click.command("mechanisms")
@click.option("--seeds", type=click.IntRange(1), default=4, show_default=True, help="Machines of each kind.")
@click.option("--first-seed", type=click.IntRange(0), default=0, help="Develop on 100000 and up; report on 0.")
@click.option("--model", type=click.Path(path_type=Path), help="Weights to score in place of the bundled ones.")
@json_option
def command(seeds: int, first_seed: int, model: Path | None, as_json: bool) -> None:
    """Tracking on nine mechanisms in MuJoCo, as times lower RMSE than physics.

    Also the share of moves over 10 % worse, the share of right recommendations where the winner is clear, and how
    many antiresonances in the chirp's band are found, with their median relative error.
    """
    with terminal_job() as job:
        figures = bench_mechanisms(seeds, first_seed, model, job)
    print_figures(figures, as_json)
