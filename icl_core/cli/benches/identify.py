"""`icltune bench identify`."""

import click

from icl_core.cli.output import json_option, print_figures, terminal_job
lazy from icl_core.bench.identify import fleet, intervals

PARTS = ("intervals", "fleet")


@click.command("identify")
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, default=PARTS, help="Default: both.")
@click.option("--rigs", type=click.IntRange(1), default=200, show_default=True, help="Rigs of the benchmark family.")
@click.option("--first-seed", type=click.IntRange(0), default=0, help="Develop on 100000 and up; report on 0.")
@json_option
def command(parts: tuple[str, ...], rigs: int, first_seed: int, as_json: bool) -> None:
    """How often the 95 % intervals hold the truth, and the check of a fleet of 20 emulated slides."""
    figures: dict[str, object] = {}
    with terminal_job() as job:
        if "intervals" in parts:
            figures["95 % intervals"] = intervals(range(first_seed, first_seed + rigs), job)
        if "fleet" in parts:
            figures |= fleet(first_seed, job)
    print_figures(figures, as_json)
