"""`icltune finetune`."""

from contextlib import nullcontext
from pathlib import Path

import click

from icl_core.cli.drive_options import DriveOptions, drive_options
from icl_core.cli.file_options import FILE, import_options
from icl_core.cli.output import json_option, print_json, terminal_job
from icl_core.errors import InputError
lazy from icl_core.files.export.save import check_output
lazy from icl_core.files.options import ImportOptions
lazy from icl_core.files.read.load import load_capture
lazy from icl_core.library.models import MODELS
lazy from icl_core.workflow.learning.examples import Example, list_examples, load_example
lazy from icl_core.workflow.learning.finetune import finetune
lazy from icl_core.workflow.saved_models import keep


@click.command()
@click.option("--pair", "pairs", type=(FILE, FILE), multiple=True, metavar="CHIRP RUN", help="An example, as files.")
@click.option("--example", "names", multiple=True, metavar="NAME", help="A saved example.")
@click.option("--all-examples", is_flag=True, help="Every saved example.")
@click.option("--method", type=click.Choice(["icl", "icl-direct"]), default="icl", show_default=True)
@click.option("--epochs", type=click.IntRange(1, 1000), default=20, show_default=True)
@click.option("--out", type=FILE, help="Write a .safetensors file, for `predict --model`.")
@click.option("--name", help="Keep it among your models, and use it from now on if it is better.")
@json_option
@import_options
@drive_options
def command(
    pairs: tuple[tuple[Path, Path], ...],
    names: tuple[str, ...],
    all_examples: bool,
    method: str,
    epochs: int,
    out: Path | None,
    name: str | None,
    as_json: bool,
    options: ImportOptions,
    drive: DriveOptions,
) -> None:
    """Adapt one layer of the model to your machines. An example is an untuned chirp and a well-tuned run.

    With a drive, --name adopts the result only if it also tracks new moves better there.
    """
    if not (pairs or names or all_examples):
        raise InputError("Give the examples, with --pair CHIRP RUN, --example NAME or --all-examples.")
    if not (out or name):
        raise InputError("Say where the result goes, with --out FILE or --name NAME.")
    if out:
        check_output(out, [path for pair in pairs for path in pair], [MODELS.suffix])
    if name:
        MODELS.new_path(name)
    examples = [Example(load_capture(chirp, options), load_capture(run, options), run.name) for chirp, run in pairs]
    examples += map(load_example, dict.fromkeys([*names, *(list_examples() if all_examples else [])]))

    with terminal_job() as job:
        result = finetune(examples, method=method, epochs=epochs, job=job)
        copy = result.save(out) if out else None
        saved_as = MODELS.new_path(name).stem if name else None
        chirps = [examples[-1].prompt]
        with drive.session(job, chirps) if saved_as and drive.given else nullcontext() as session:
            adopted = keep(result, saved_as, player=session, job=job) if saved_as else False
    if as_json:
        print_json(result.as_json() | {"file": out and str(out), "name": saved_as, "adopted": adopted})
        return
    click.echo(result.sentence)
    if out:
        click.echo(f"Wrote {out}" + ("" if result.better else ", but the bundled model is the safer choice."))
        click.echo(f"Keep {copy} beside it, so that a later icltune can rebuild it.")
    if saved_as:
        use = "It is now in use; `icltune models back` undoes that." if adopted else "The model in use stays."
        click.echo(f"Saved as {saved_as!r}. {use}")
