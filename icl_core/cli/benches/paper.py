"""`icltune bench paper`."""

from collections.abc import Callable, Mapping
from pathlib import Path

import click

from icl_core.cli.file_options import FILE
from icl_core.cli.output import json_option, print_figures, terminal_job
lazy from icl_core.bench import ablations, paper
lazy from icl_core.bench.transfer import transfer
lazy from icl_core.model.generic.network import load_generic_model
lazy from icl_core.workflow.exporting.results import make_folder

PARTS = ("cases", "pretraining", "prompts", "network", "measured")


@click.command("paper")
@click.option(
    "--part", "parts", type=click.Choice(PARTS), multiple=True, help="Default: all, and `measured` only with --data."
)
@click.option("--steps", type=click.IntRange(2), default=600, show_default=True, help="For each ablation's backbone.")
@click.option("--plots", type=FILE, metavar="DIR", help="Folder for the tracking plots of each case.")
@click.option("--data", type=FILE, metavar="DIR", help="Measured machines, as for `bench measured`.")
@json_option
def command(parts: tuple[str, ...], steps: int, plots: Path | None, data: Path | None, as_json: bool) -> None:
    """The paper's motor experiments, through the emulator."""
    if "measured" in parts and not data:
        raise click.UsageError("The measured part needs --data.")
    if plots:
        make_folder(plots)
    with terminal_job() as job:
        runs: dict[str, Callable[[], Mapping[str, object]]] = {
            "cases": lambda: paper.table_one(load_generic_model().backbone, plots, job),
            "pretraining": lambda: {"pretraining: RMSE in rad/s": ablations.pretraining(steps, job)},
            "prompts": lambda: {"prompts: RMSE in rad/s": ablations.prompts(load_generic_model().backbone, job)},
            "network": lambda: {"network: physics / method": ablations.network(job=job)},
        }
        if data:
            runs["measured"] = lambda: {"measured: plain fit / direct path": transfer(data, job)}
        figures = {title: table for part in parts or runs for title, table in runs[part]().items()}
    print_figures(figures, as_json)
