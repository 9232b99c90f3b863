"""`icltune models`."""

from dataclasses import asdict
from pathlib import Path

import click

from icl_core.cli.output import json_option, print_json, print_table, terminal_job
from icl_core.errors import ModelError
lazy from icl_core.library.models import (
    BUNDLED,
    MODELS,
    active_model,
    delete_model,
    go_back,
    list_models,
    name_in_use,
    use_model,
)
lazy from icl_core.workflow.saved_models import open_model


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """List finetuned models, choose the one in use, or go back."""
    if context.invoked_subcommand:
        return
    problem, models, in_use = _problem(), list_models(), name_in_use()  # a rebuild changes the other two
    if as_json:
        listed = [asdict(model) | {"path": str(model.path)} for model in models]
        print_json({"in_use": in_use, "problem": problem, "models": listed})
        return
    if models:
        rows = [(each.name, each.method, each.examples, each.before, each.after, each.created[:10]) for each in models]
        print_table(["Name", "Method", "Examples", "Error before", "Error after", "Made"], rows)
    click.echo(f"In use: {in_use}")
    if problem:
        click.echo(f"Warning: {problem}", err=True)


def _problem() -> str | None:
    """Why `predict` could not use the adopted model. Only loading it shows damage to its weights."""
    try:
        if path := active_model():
            _open(Path(path))
    except ModelError as error:
        return str(error)
    return None


def _open(path: Path) -> None:
    """An outdated finetune is rebuilt here."""
    with terminal_job() as job:
        open_model(path, job)


@command.command()
@click.argument("name")
def use(name: str) -> None:
    """Use a saved model, or 'bundled', from now on."""
    if name != BUNDLED:
        _open(MODELS.path(name))
    use_model(None if name == BUNDLED else name)
    click.echo(f"In use: {name}")


@command.command()
def back() -> None:
    """Go back to the model that was in use before."""
    click.echo(f"In use: {go_back() or BUNDLED}")


@command.command()
@click.argument("name")
def delete(name: str) -> None:
    """Delete a saved model."""
    delete_model(name)
