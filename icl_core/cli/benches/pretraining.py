"""`icltune bench pretraining`."""

from importlib.util import find_spec
from pathlib import Path

import click

from icl_core.cli.output import json_option, print_figures, terminal_job
from icl_core.errors import InputError
lazy from icl_core.bench.pretraining import score_systems, summarise
lazy from icl_core.bench.pretraining_plots import write_plots
lazy from icl_core.bench.real_systems import bench_real_systems
lazy from icl_core.model.generic.network import load_generic_model


@click.command("pretraining")
@click.option("--systems", type=click.IntRange(4, 2000), default=2000, show_default=True, help="Test systems to use.")
@click.option("--data", type=click.Path(path_type=Path), help="A folder of measured runs, with a rigs.json.")
@click.option("--model", type=click.Path(path_type=Path), help="Weights to score in place of the bundled ones.")
@click.option("--plots", type=click.Path(path_type=Path, exists=True, file_okay=False), help="A folder for pictures.")
@json_option
def command(systems: int, data: Path | None, model: Path | None, plots: Path | None, as_json: bool) -> None:
    """The generic model on unseen synthetic systems, and on measured ones."""
    if plots and not find_spec("sklearn"):
        raise InputError("The map of the embeddings needs scikit-learn. Run: pip install scikit-learn")
    network = load_generic_model(model)
    with terminal_job() as job:
        measured = bench_real_systems(data, network, job) if data else {}
        scores = score_systems(network, systems, job)
        if plots:
            job.report("Drawing")
            write_plots(network, scores, plots)
    print_figures(summarise(scores) | ({"rmse_on_measured_systems": measured} if measured else {}), as_json)
