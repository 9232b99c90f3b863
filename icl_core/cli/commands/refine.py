"""`icltune refine`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from icl_core.cli import machine
from icl_core.cli.drive_options import DriveOptions, drive_options
from icl_core.cli.file_options import FILE, import_options, model_option, target_import_options
from icl_core.cli.output import json_option, print_json, print_table, terminal_job

if TYPE_CHECKING:
    from icl_core.files.options import ImportOptions


@click.command()
@machine.prompt_option
@machine.target_option
@click.option("--runs", type=click.IntRange(1, 100), default=6, show_default=True, help="At most, after the first.")
@machine.tuned_option
@model_option
@click.option("--out", type=FILE, required=True, help="The best table; the extension picks the format.")
@click.option("--save-runs", type=FILE, metavar="DIR", help="Folder for every run.")
@click.option("--example", metavar="NAME", help="Keep the best run as a finetuning example.")
@json_option
@import_options
@target_import_options
@drive_options
def command(
    prompts: tuple[Path, ...],
    target: Path | None,
    runs: int,
    tuned: bool,
    model: str | None,
    out: Path,
    save_runs: Path | None,
    example: str | None,
    as_json: bool,
    options: "ImportOptions",
    target_options: "ImportOptions",
    drive: DriveOptions,
) -> None:
    """Improve the model's table for a move that repeats, by learning from each run."""
    from icl_core.files.export.save import check_output
    from icl_core.workflow.default_moves import covered_move
    from icl_core.workflow.examples import EXAMPLES, Example, save_example
    from icl_core.workflow.export import FORMATS, export
    from icl_core.workflow.refine import refine
    from icl_core.workflow.results import run_saver

    inputs = [*prompts, *filter(None, [target])]
    check_output(out, inputs, FORMATS)
    if example:
        EXAMPLES.new_path(example)
    captures, move = machine.load_prompts(prompts, options), machine.load_move(target, target_options)
    save = run_saver(save_runs)
    with terminal_job() as job:
        with machine.machine(drive, captures, model, job, simulate=False) as (player, known):
            move, limits = move or covered_move(known.captures, player.limits), player.limits
            gains = machine.tuned_gains(player, known, job) if tuned else None
            refinement = refine(player, known, move, runs, gains=gains, on_run=save, job=job)
        for notice in export(out, refinement.table, identification=known, limits=limits, inputs=inputs):
            job.on_notice(notice)
        if example:
            name = save_example(Example(known.captures[0], refinement.best.capture, example))
            job.on_notice(f"Saved the best run as the example {name!r}.")
    errors = refinement.rmse_rad_s
    if as_json:
        rmse_rad_s = {"icl": errors[0], "refined": errors[refinement.runs.index(refinement.best)]}
        print_json({"source": refinement.best.capture.source, "rmse_rad_s": rmse_rad_s, **refinement.as_json()})
    else:
        print_table(["Run", "RMS error (rad/s)"], enumerate(errors))
        click.echo(f"{refinement.sentence} Wrote {out}")
