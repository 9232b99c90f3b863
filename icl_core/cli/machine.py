"""What the commands that run moves share: where the capture, the machine and the move come from."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import click

from icl_core.cli.drive_options import DriveOptions
from icl_core.cli.file_options import FILE, load_target
from icl_core.errors import InputError
from icl_core.jobs import Job
lazy from icl_core.files.options import ImportOptions
lazy from icl_core.files.read.load import load_capture
lazy from icl_core.identification.grade import grade
lazy from icl_core.library.models import resolve_model
lazy from icl_core.signals import Capture, PiGains, Profile
lazy from icl_core.workflow.known import Identification
lazy from icl_core.workflow.player import Player
lazy from icl_core.workflow.predict import identify
lazy from icl_core.workflow.saved_models import open_model
lazy from icl_core.workflow.session import Session
lazy from icl_core.workflow.simulated import IDENTIFIED_CAVEAT, identified_player
lazy from icl_core.workflow.tune import tune

prompt_option = click.option(
    "--prompt", "prompts", type=FILE, multiple=True, help="A capture of this machine. Default: capture a chirp first."
)
target_option = click.option("--target", type=FILE, help="The move. Default: four seconds of ramps and reversals.")
tuned_option = click.option("--tuned", is_flag=True, help="Tune the PI first, and run under those gains.")


def load_prompts(paths: Sequence[Path], options: ImportOptions) -> list[Capture]:
    return [load_capture(path, options) for path in paths]


def load_move(path: Path | None, options: ImportOptions, captures: Sequence[Capture] = ()) -> Profile | None:
    return None if path is None else load_target(path, options, captures)


@contextmanager
def captured(drive: DriveOptions, captures: list[Capture], job: Job) -> Iterator[tuple[Session | None, list[Capture]]]:
    """The drive that was named, if any, and graded captures. Without a capture, one is made: if need be, emulated."""
    with drive.session(job, captures) if drive.given or not captures else nullcontext() as session:
        if session and not captures:
            captures = [session.capture(job=job)]
        for warning in (
            line for capture in captures if "sweep" not in capture.notes for line in grade(capture).warnings
        ):
            job.on_notice(warning)
        yield session, captures


@contextmanager
def machine(
    drive: DriveOptions, prompts: list[Capture], model: str | None, job: Job, *, simulate: bool = True
) -> Iterator[tuple[Player, Identification]]:
    """Like `captured`, with a simulation of the identified machine in place of a missing drive."""
    if prompts and not (drive.given or simulate):
        raise InputError("This learns from runs of the machine itself. Give --port, or --rig for an emulated one.")
    opened = open_model(resolve_model(model), job)  # before anything moves
    with captured(drive, prompts, job) as (session, captures):
        identification = identify(captures, opened.for_captures(captures, job))
        if session is None:
            job.on_notice(IDENTIFIED_CAVEAT)
        yield session or identified_player(identification), identification


def tuned_gains(player: Player, identification: Identification, job: Job) -> PiGains:
    tuning = tune(player, identification, job=job)
    job.on_notice(tuning.sentence)
    return tuning.gains
