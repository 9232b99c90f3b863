"""The options that say what a resonant load is to do, shared by the commands that take a move."""

import click

from icl_core.jobs import Job
lazy from icl_core.signals import Profile
lazy from icl_core.workflow.known import Identification

track_option = click.option(
    "--track", type=click.Choice(["motor", "load"]), default="motor", help="Which of the two follows the move. [motor]"
)
shaped_option = click.option("--shaped", is_flag=True, help="Lengthen the move so that it does not excite the load.")


def shaped_move(known: Identification, move: Profile, job: Job) -> Profile:
    shaping = known.shaping(move)
    job.on_notice(shaping.describe(known.display))
    return shaping.move
