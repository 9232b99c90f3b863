"""The flag that lets a table beyond the stated limits be written."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

from icl_core.errors import InputError
lazy from icl_core.workflow.preconditions import BeyondLimits

beyond_limits_option = click.option(
    "--beyond-limits", is_flag=True, help="Write the table even if it exceeds the limits that the capture states."
)


@contextmanager
def naming_the_flag() -> Iterator[None]:
    try:
        yield
    except BeyondLimits as error:
        raise InputError(f"{error} To write it all the same, add --beyond-limits.") from error
