"""`icltune bench firmware`."""

from pathlib import Path

import click

from icl_core.cli.output import json_option, print_figures, terminal_job
lazy from icl_core.bench.firmware.closed_loop import bench_firmware


@click.command("firmware")
@click.option("--rigs", type=click.IntRange(2), default=200, show_default=True, help="Rigs of the benchmark family.")
@click.option("--first-seed", type=click.IntRange(0), default=0, help="Develop on 100000 and up; report on 0.")
@click.option("--model", type=click.Path(path_type=Path), help="Weights to score in place of the bundled ones.")
@json_option
def command(rigs: int, first_seed: int, model: Path | None, as_json: bool) -> None:
    """The exported C filter at 1 kHz on unseen simulated rigs, with its time and size. Needs a C compiler."""
    with terminal_job() as job:
        figures = bench_firmware(rigs, first_seed, model, job)
    print_figures(figures, as_json)
