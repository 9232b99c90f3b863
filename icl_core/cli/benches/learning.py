"""`icltune bench learning`."""

from collections.abc import Callable

import click

from icl_core.cli.output import json_option, print_figures, terminal_job
lazy from icl_core.bench import finetuning, learning

PARTS = ("named", "refinement", "pi", "finetuning")


@click.command("learning")
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, help="Default: all of them.")
@click.option("--rigs", type=click.IntRange(1), default=200, show_default=True, help="For refinement and PI design.")
@click.option("--finetunes", type=click.IntRange(1), default=6, show_default=True, help="Rigs of each held-out family.")
@click.option("--unseen", type=click.IntRange(1), default=20, show_default=True, help="Rigs that no example came from.")
@click.option("--first-seed", type=click.IntRange(0), default=0, help="Develop on 100000 and up; report on 0.")
@json_option
def command(parts: tuple[str, ...], rigs: int, finetunes: int, unseen: int, first_seed: int, as_json: bool) -> None:
    """Refinement, PI design and finetuning, on simulated rigs."""
    seeds = range(first_seed, first_seed + rigs)
    with terminal_job() as job:
        runs: dict[str, Callable[[], learning.Table]] = {
            "named": lambda: learning.named_rigs(job),
            "refinement": lambda: {"random rigs": learning.refinement(seeds, job)},
            "pi": lambda: {"random rigs": learning.pi_design(seeds, job)},
            "finetuning": lambda: finetuning.finetuning(range(first_seed, first_seed + finetunes), unseen, job),
        }
        figures = {part: runs[part]() for part in parts or PARTS}
    print_figures(figures, as_json)
