"""`icltune examples`."""

from pathlib import Path

import click

from icl_core.cli import machine
from icl_core.cli.drive_options import DriveOptions, drive_options
from icl_core.cli.file_options import import_options, model_option
from icl_core.cli.output import json_option, print_json, terminal_job
lazy from icl_core.files.options import ImportOptions
lazy from icl_core.workflow.learning.examples import EXAMPLES, collect_examples, delete_example, list_examples


@click.group()
def command() -> None:
    """Collect, list and delete finetuning examples."""


@command.command()
@click.option("--name", default="motor", show_default=True, help="What to call them; a number is added.")
@click.option("--count", type=click.IntRange(1, 100), default=10, show_default=True)
@machine.prompt_option
@machine.tuned_option
@model_option
@json_option
@import_options
@drive_options
def collect(
    name: str,
    count: int,
    prompts: tuple[Path, ...],
    tuned: bool,
    model: str | None,
    as_json: bool,
    options: ImportOptions,
    drive: DriveOptions,
) -> None:
    """Run varied moves inside the limits under PI + feedforward, and save each as an example."""
    EXAMPLES.new_path(name)
    captures = machine.load_prompts(prompts, options)
    with terminal_job() as job, machine.machine(drive, captures, model, job, simulate=False) as (player, known):
        gains = machine.tuned_gains(player, known, job) if tuned else None
        examples = collect_examples(player, known, count, name=name, gains=gains, job=job)
    _print([example.name for example in examples], as_json)


@command.command("list")
@json_option
def list_saved(as_json: bool) -> None:
    """Show the saved examples, oldest first."""
    _print(list_examples(), as_json)


@command.command()
@click.argument("name")
def delete(name: str) -> None:
    """Delete a saved example."""
    delete_example(name)


def _print(names: list[str], as_json: bool) -> None:
    if as_json:
        print_json({"examples": names})
    else:
        click.echo("\n".join(names) or "No example is saved yet. `icltune examples collect` makes some.")
