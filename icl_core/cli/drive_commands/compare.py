"""`icltune compare`."""

from pathlib import Path

import click

from icl_core.cli import machine
from icl_core.cli.drive_options import DriveOptions, drive_options
from icl_core.cli.file_options import FILE, import_options, model_option, target_import_options
from icl_core.cli.load_options import shaped_move, shaped_option, track_option
from icl_core.cli.output import json_option, print_json, terminal_job
from icl_core.cli.scores import print_comparison
lazy from icl_core.files.options import ImportOptions
lazy from icl_core.signals.display import lead_of
lazy from icl_core.signals.profile import Track
lazy from icl_core.signals.units import Axis, parse
lazy from icl_core.workflow.compare import DEFAULT_METHODS, compare
lazy from icl_core.workflow.default_moves import covered_move
lazy from icl_core.workflow.exporting.results import PLOT, run_saver, save_plot
lazy from icl_core.workflow.learning.refine import refine
lazy from icl_core.workflow.playing.rescue import check_writable

METHODS = ("pi", "pi-tuned", "physics", "icl", "icl-direct", "filter")
RUNS = click.IntRange(1, 100)


@click.command()
@machine.prompt_option
@machine.target_option
@track_option
@shaped_option
@click.option("--method", "methods", type=click.Choice(METHODS), multiple=True, help="Default: pi, physics and icl.")
@click.option("--repeats", type=RUNS, default=3, show_default=True, help="Runs of each method, interleaved.")
@click.option("--refine", "runs", type=RUNS, metavar="N", help="Add the model's table after up to N refinement runs.")
@click.option("--window", help="Each side of a stop, to settle into: 0.1mm or 0.5deg. Default: 0.5 % of the travel.")
@machine.tuned_option
@model_option
@click.option("--out", type=FILE, metavar="DIR", help="Folder for every run and a plot.")
@json_option
@import_options
@target_import_options
@drive_options
def command(
    prompts: tuple[Path, ...],
    target: Path | None,
    track: Track,
    shaped: bool,
    methods: tuple[str, ...],
    repeats: int,
    runs: int | None,
    window: str | None,
    tuned: bool,
    model: str | None,
    out: Path | None,
    as_json: bool,
    options: ImportOptions,
    target_options: ImportOptions,
    drive: DriveOptions,
) -> None:
    """Run one move under PI alone, PI + physics and PI + model, and score them.

    With --prompt and no drive, the identified machine is simulated.
    """
    captures = machine.load_prompts(prompts, options)
    move = machine.load_move(target, target_options, captures)
    save = run_saver(out)
    if out:
        check_writable(out / PLOT)
    with terminal_job() as job, machine.machine(drive, captures, model, job) as (player, known):
        lead_m = player.limits.lead_m or drive.lead or lead_of(known.captures[0])
        window_rad = None if window is None else parse(window, "position", Axis(lead_m))
        move = move or covered_move(known.captures, player.limits)
        move = shaped_move(known, move, job) if shaped else move
        gains = machine.tuned_gains(player, known, job) if tuned else None
        tables = {"refined": refine(player, known, move, runs, track=track, gains=gains, job=job).table} if runs else {}
        chosen = methods or DEFAULT_METHODS
        comparison = compare(
            player,
            known,
            move,
            chosen,
            repeats=repeats,
            track=track,
            window_rad=window_rad,
            gains=gains,
            tuned_gains=gains,
            tables=tables,
            on_run=save,
            job=job,
        )
    if as_json:
        print_json(comparison.as_json())
    else:
        print_comparison(comparison)
    if out:
        save_plot(out, comparison.runs)
