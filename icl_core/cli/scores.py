"""A comparison's tables and verdict, in the terminal."""

import click

from icl_core.cli.output import print_table
lazy from icl_core.signals.methods import label
lazy from icl_core.workflow.comparison import Comparison


def print_comparison(comparison: Comparison) -> None:
    for title, columns, rows in comparison.tables(comparison.display):
        header = ["Method", *(heading.replace(" (", "\n(") for heading in columns)]
        print_table(header, ([label(method), *cells] for method, cells in rows.items()), title)
    click.echo(f"{comparison.source.capitalize()} runs: mean ± standard deviation.")
    click.echo(comparison.sentence)
