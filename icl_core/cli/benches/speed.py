"""`icltune bench speed`."""

import click

from icl_core.cli.output import json_option, print_figures, terminal_job
lazy from icl_core.bench.speed.run import bench_speed

PARTS = ("prediction", "simulation", "start", "features")


@click.command("speed")
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, help="Default: all of them.")
@click.option("--feature", "features", multiple=True, metavar="NAME", help="Time only this one, such as predict.")
@click.option("--rigs", type=click.IntRange(1), default=12, show_default=True, help="For the prediction part.")
@click.option("--first-seed", type=click.IntRange(0), default=0, help="Develop on 100000 and up; report on 0.")
@click.option("--cpu-time", is_flag=True, help="Count CPU time, for a machine that is busy with other work.")
@json_option
def command(
    parts: tuple[str, ...], features: tuple[str, ...], rigs: int, first_seed: int, cpu_time: bool, as_json: bool
) -> None:
    """Time and memory, beside SciPy and motulator, and at ten times the input."""
    chosen = {*parts, "features"} if features else parts or PARTS
    with terminal_job() as job:
        figures = bench_speed(chosen, features, rigs=rigs, first_seed=first_seed, cpu_time=cpu_time, job=job)
    print_figures(figures, as_json)
