"""`icltune refine`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from icl_core.cli import machine
from icl_core.cli.drive_options import DriveOptions, drive_options
from icl_core.cli.file_options import (
    FILE,
    import_options,
    load_saved_table,
    model_option,
    parse_gains,
    target_import_options,
)
from icl_core.cli.load_options import shaped_move, shaped_option, track_option
from icl_core.cli.output import json_option, print_json, print_table, terminal_job
from icl_core.errors import IclError, InputError
from icl_core.jobs import Job
lazy from icl_core.control.metrics import badness
lazy from icl_core.files.export.save import check_output, save_table
lazy from icl_core.files.options import ImportOptions
lazy from icl_core.library.models import resolve_model
lazy from icl_core.signals import PiGains
lazy from icl_core.signals.methods import Run
lazy from icl_core.signals.profile import Track
lazy from icl_core.workflow.default_moves import covered_move
lazy from icl_core.workflow.exporting.export import FORMATS, check_export, export
lazy from icl_core.workflow.exporting.results import run_saver
lazy from icl_core.workflow.learning.examples import EXAMPLES, Example, save_example
lazy from icl_core.workflow.learning.refine import refine
lazy from icl_core.workflow.learning.refine_imported import refine_from_run
lazy from icl_core.workflow.playing.rescue import check_writable, rescue
lazy from icl_core.workflow.predict import identify


@click.command()
@machine.prompt_option
@machine.target_option
@track_option
@shaped_option
@click.option("--runs", type=click.IntRange(1, 100), default=6, show_default=True, help="At most, after the first.")
@machine.tuned_option
@model_option
@click.option("--out", type=FILE, required=True, help="The best table; the extension picks the format.")
@click.option("--save-runs", type=FILE, metavar="DIR", help="Folder for every run.")
@click.option("--example", metavar="NAME", help="Keep the best run as a finetuning example.")
@click.option("--table", type=FILE, help="Without a drive: the table that --run played.")
@click.option("--run", "log", type=FILE, help="Without a drive: a log of that table. One next table is written.")
@json_option
@import_options
@target_import_options
@drive_options
def command(
    prompts: tuple[Path, ...],
    target: Path | None,
    track: Track,
    shaped: bool,
    runs: int,
    tuned: bool,
    model: str | None,
    out: Path,
    save_runs: Path | None,
    example: str | None,
    table: Path | None,
    log: Path | None,
    as_json: bool,
    options: ImportOptions,
    target_options: ImportOptions,
    drive: DriveOptions,
) -> None:
    """Improve the model's table for a move that repeats, by learning from each run.

    With --table and --run, learn from a log of any drive, and write the next table to try. --gains are then
    those that the run was made under.
    """
    inputs = [*prompts, *filter(None, [target, table, log])]
    check_output(out, inputs, FORMATS)
    if table or log:
        if (
            not (table and log and prompts)
            or drive.given
            or target
            or tuned
            or shaped
            or track == "load"
            or save_runs
            or example
        ):
            raise InputError("To learn from a log, give --prompt, --table and --run, and no drive or move.")
        _from_log(prompts, table, log, parse_gains(drive.gains), model, out, as_json, options)
        return
    if example:
        EXAMPLES.new_path(example)
    captures = machine.load_prompts(prompts, options)
    move = machine.load_move(target, target_options, captures)
    if drive.given or not captures:
        check_export(out, move, captures, drive.limits())
    save, played = run_saver(save_runs), list["Run"]()
    if save_runs:
        check_writable(save_runs / "refined-1.csv")

    def on_run(run: Run) -> None:
        played.append(run)
        save(run)

    with terminal_job() as job, machine.machine(drive, captures, model, job, simulate=False) as (player, known):
        move = move or covered_move(known.captures, player.limits)
        move = shaped_move(known, move, job) if shaped else move
        gains = machine.tuned_gains(player, known, job) if tuned else None
        write = partial(export, identification=known, limits=player.limits, gains=gains, inputs=inputs)
        start = known.table(move.resampled(player.rate_hz), track=track, limits=player.limits)
        with TemporaryDirectory() as scratch:  # what the first table shows to be hopeless is refused now
            most_a = player.limits.max_current_a
            write(Path(scratch, out.name), replace(start, iq_a=start.iq_a.clip(-most_a, most_a)))
        try:
            refinement = refine(player, known, move, runs, start=start, gains=gains, on_run=on_run, job=job)
            played[:] = [refinement.best]
            notices = write(out, refinement.table)
        except IclError:
            if played:
                best = min(played, key=lambda run: badness(run.capture))
                kept = rescue(out.with_suffix(".json"), "rescued", partial(save_table, table=best.table))
                job.on_notice(f"The best table so far is in {kept}.")
            raise
        for notice in notices:
            job.on_notice(notice)
        if example:
            name = save_example(Example(known.captures[0], refinement.best.capture, example))
            job.on_notice(f"Saved the best run as the example {name!r}.")
    errors = refinement.rmse_rad_s
    if as_json:
        rmse_rad_s = {"icl": errors[0], "refined": errors[refinement.runs.index(refinement.best)]}
        print_json({"source": refinement.best.capture.source, "rmse_rad_s": rmse_rad_s, **refinement.as_json()})
    else:
        speed = known.display.speed
        print_table(["Run", f"RMS error ({speed.name})"], enumerate(map(speed.number, errors)))
        click.echo(f"{refinement.describe(known.display)} Wrote {out}")


def _from_log(
    prompts: tuple[Path, ...],
    table: Path,
    log: Path,
    gains: PiGains | None,
    model: str | None,
    out: Path,
    as_json: bool,
    options: ImportOptions,
) -> None:
    job = Job(on_notice=partial(click.echo, err=True))
    known = identify(machine.load_prompts(prompts, options), resolve_model(model), job=job)
    (run,) = machine.load_prompts([log], replace(options, start_s=None, end_s=None, run_number=None))
    step = refine_from_run(known, load_saved_table(table), run, gains=gains)
    notices = [*step.notices, *export(out, step.table, identification=known, gains=gains)]
    for notice in notices:
        click.echo(notice, err=True)
    if as_json:
        print_json({"out": str(out), "run_rmse_rad_s": step.rmse_rad_s, "notices": notices})
    else:
        click.echo(f"{step.describe(known.display)} Wrote {click.format_filename(out)}.")
