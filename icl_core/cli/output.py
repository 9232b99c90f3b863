"""What commands print: results on standard output, progress and notices on standard error."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import click
lazy from rich import box, progress
lazy from rich.console import Console
lazy from rich.table import Column, Table

from icl_core.jobs import Job, Progress

PIPE_WIDTH = 400  # in a file or a pipe, each row keeps to one line

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object on standard output.")


def print_json(result: Mapping[str, object]) -> None:
    click.echo(json.dumps(result, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    columns = (Column(name, overflow="fold") for name in header)  # the default would cut long words and figures short
    table = Table(*columns, title=title, title_justify="left", box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row))
    width = None if sys.stdout.isatty() else PIPE_WIDTH
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def print_figures(figures: Mapping[str, object], as_json: bool) -> None:
    """A benchmark's results: a mapping of rows becomes a table, and anything else a line."""
    if as_json:
        print_json(figures)
        return
    for name, value in figures.items():
        if isinstance(value, Mapping):
            print_table(
                ["", *next(iter(value.values()))], ([row, *cells.values()] for row, cells in value.items()), name
            )
        else:
            click.echo(f"{name.replace('_', ' ')}: {f'{value:.4g}' if isinstance(value, float) else value}")


@contextmanager
def terminal_job() -> Iterator[Job]:
    """A job that prints a line for each new stage and, on a terminal, a bar under it."""
    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    columns = (progress.BarColumn(), progress.TaskProgressColumn(), progress.TextColumn("{task.description}"))
    with progress.Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=1.0)
        stage = None

        def show(update: Progress) -> None:
            nonlocal stage
            if update.stage != stage:
                stage = update.stage
                console.print(stage)
            figure = "" if update.value is None else f"{update.value:.4g}"
            bar.update(task, completed=update.fraction or 0.0, description=figure)

        yield Job(on_progress=show, on_notice=console.print)
