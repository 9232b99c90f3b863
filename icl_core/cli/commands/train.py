"""`icltune train`."""

from pathlib import Path

import click

from icl_core.cli.output import json_option, print_json, print_table, terminal_job
lazy from icl_core.model.checkpoint import load_checkpoint
lazy from icl_core.training import ranks, registry


@click.command("train")
@click.argument("stage", required=False)
@click.option("--out", type=click.Path(path_type=Path), help="The run's folder.  [default: runs/STAGE]")
@click.option("--config", "config_file", type=click.Path(path_type=Path), help="A TOML file of settings.")
@click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="One setting: schedule.steps=100.")
@click.option("--show-config", is_flag=True, help="Print every setting as JSON, and do not train.")
@json_option
def command(
    stage: str | None,
    out: Path | None,
    config_file: Path | None,
    assignments: tuple[str, ...],
    show_config: bool,
    as_json: bool,
) -> None:
    """Train one stage of the model. Without STAGE, list the stages.

    A run that was stopped resumes when the same command is given again.
    """
    if stage is None:
        summaries = {name: found.summary for name, found in registry.stages().items()}
        print_json(summaries) if as_json else print_table(["Stage", "What it trains"], summaries.items())
        return
    settings = registry.read_settings(config_file, assignments)
    if show_config:
        click.echo(registry.configure(registry.find_stage(stage), settings).model_dump_json(indent=2))
        return
    with ranks.process_group(), terminal_job() as job:
        weights = registry.run_stage(stage, settings, out or Path("runs", stage), job)
        if ranks.rank() != 0:
            return
    saved = load_checkpoint(weights)
    figures = saved.record.get("validation", {})
    if as_json:
        print_json({"weights": str(weights), "content_hash": saved.content_hash, "validation": figures})
    else:
        print_table(["Validation", "Value"], figures.items())
        click.echo(f"Wrote {weights}")
