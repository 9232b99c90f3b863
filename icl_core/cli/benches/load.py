"""`icltune bench load`."""

from pathlib import Path

import click

from icl_core.cli.output import json_option, print_figures, terminal_job
lazy from icl_core.bench.load.scoring import bench_load

KINDS = ("two inertias", "belt", "flexible beam", "crane", "slide")


@click.command("load")
@click.option("--seeds", type=click.IntRange(1), default=6, show_default=True, help="Mechanisms of each kind.")
@click.option("--first-seed", type=click.IntRange(0), default=0, help="Develop on 100000 and up; report on 0.")
@click.option("--kind", "kinds", type=click.Choice(KINDS), multiple=True, help="Default: all.")
@click.option("--model", type=click.Path(path_type=Path), help="Weights to score in place of the bundled ones.")
@json_option
def command(seeds: int, first_seed: int, kinds: tuple[str, ...], model: Path | None, as_json: bool) -> None:
    """The load's true speed error and ringing, as times lower than under physics.

    With load tracking and with shaping, and again after the true frequency has drifted by 5 and 10 %.
    """
    with terminal_job() as job:
        figures = bench_load(seeds, first_seed, kinds or KINDS, model, job)
    print_figures(figures, as_json)
