"""`icltune bench position`."""

import click

from icl_core.cli.output import json_option, print_figures, terminal_job
lazy from icl_core.bench import position

PARTS = ("targets", "maps")


@click.command("position")
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, help="Default: both.")
@click.option("--link", default="uart", show_default=True, help="For the maps: uart, bridge-v3 or bridge-v1.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Develop on 1 and up; report on 0.")
@json_option
def command(parts: tuple[str, ...], link: str, seed: int, as_json: bool) -> None:
    """Cogging, gravity and a point-to-point move, through the driver and the emulator."""
    with terminal_job() as job:
        figures = {
            part: position.targets(seed, job) if part == "targets" else position.maps(link, seed, job)
            for part in parts or PARTS
        }
    print_figures(figures, as_json)
