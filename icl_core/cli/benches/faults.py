"""`icltune bench faults`."""

import click

from icl_core.cli.output import json_option, print_figures, terminal_job
lazy from icl_core.bench.faults import bench_faults


@click.command("faults")
@click.option("--count", type=click.IntRange(1), default=1000, show_default=True, help="Faults to inject.")
@click.option("--first-seed", type=click.IntRange(0), default=0, help="With --count 1, repeats one fault.")
@json_option
def command(count: int, first_seed: int, as_json: bool) -> None:
    """Inject faults into emulated sessions, and fail unless every one ends safely."""
    with terminal_job() as job:
        figures, failures = bench_faults(range(first_seed, first_seed + count), job)
    print_figures(figures, as_json)
    for trial in failures:
        click.echo(trial, err=True)
    if failures:
        raise click.ClickException(f"{len(failures)} of {count} faults did not end safely.")
