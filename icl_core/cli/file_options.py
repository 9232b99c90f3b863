"""The options that say how to read a log, shared by every command that reads one."""

import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import click

from icl_core.errors import InputError
lazy from icl_core.files.options import ImportNotice, ImportOptions, Unsettled, respelled
lazy from icl_core.files.read.load import load_profile, load_table
lazy from icl_core.signals import Capture, FeedforwardTable, Notch, PiGains, Profile
lazy from icl_core.signals.mechanical import Mechanics
lazy from icl_core.signals.units import Quantity, parse

Command = Callable[..., Any]

TARGET = "target-"
FILE = click.Path(path_type=Path, readable=False)  # the readers and writers give the clearer refusals


class Amount(click.ParamType[float]):
    """A number with its unit, as SI. Seconds and hertz may be left out."""

    def __init__(self, quantity: str, usual_unit: str = "") -> None:
        self.name, self.usual_unit = quantity, usual_unit

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = str(value)
        return parse(text + self.usual_unit if text[-1:].isdigit() else text, cast("Quantity", self.name))


RATE = Amount("frequency", "Hz")
rate_option = click.option("--rate", "rate_hz", type=RATE, help="Rows per second of the table, such as 250Hz.")
model_option = click.option(
    "--model", help="A weights file, a saved model's name or 'bundled'. Default: the one in use."
)

# By field of ImportOptions: the flag, and click's settings for it.
_COLUMN = {"metavar": "NAME|N"}
_MOTION: dict[str, tuple[str, dict[str, Any]]] = {
    "time_column": ("time-column", _COLUMN | {"help": "The time column, by name or number."}),
    "time_unit": ("time-unit", {"metavar": "UNIT", "help": "s, ms, us, or a tick such as 1/8000s."}),
    "sample_rate_hz": ("sample-rate", {"type": RATE, "help": "In place of a time column."}),
    "velocity_column": ("velocity-column", _COLUMN | {"help": "The velocity column."}),
    "position_column": ("position-column", _COLUMN | {"help": "In place of a velocity column."}),
    "velocity_unit": ("velocity-unit", {"metavar": "UNIT", "help": "rpm, rad/s, mm/s, erpm, chip; or the position's."}),
    "start_s": ("start", {"type": Amount("time", "s"), "help": "Use the rows from this time on."}),
    "end_s": ("end", {"type": Amount("time", "s"), "help": "Use the rows up to this time."}),
    "decimal": ("decimal", {"type": click.Choice([".", ","]), "help": "The decimal mark, where it is ambiguous."}),
    "sheet": ("sheet", {"metavar": "NAME", "help": "The worksheet, where several hold numbers."}),
    "run_number": ("run-number", {"type": int, "metavar": "N", "help": "The run, where the file holds several."}),
    "fill": ("fill", {"type": click.Choice(["hold", "interpolate"]), "help": "What an empty cell stands for."}),
    "wrap": ("wrap", {"type": float, "help": "The period of a position that wraps, in the log's unit."}),
    "allow_gaps": ("allow-gaps", {"is_flag": True, "help": "Accept long pauses in the log."}),
    "as_logged": ("as-logged", {"is_flag": True, "help": "Do not mend or doubt signs, wraps and repeats."}),
}
_EFFORT: dict[str, tuple[str, dict[str, Any]]] = {
    "current_column": ("current-column", _COLUMN | {"help": "The current or effort column."}),
    "current_unit": ("current-unit", {"metavar": "UNIT", "help": "A or mA. Any other is kept, and cannot be played."}),
    "flip_current": ("flip-current", {"is_flag": True, "help": "The log's current has the opposite sign."}),
    "torque_constant_nm_a": ("torque-constant", {"type": float, "help": "In N·m/A, to show kg·m² and N·m."}),
    "current_time_column": ("current-time-column", _COLUMN | {"help": "Where the current has its own."}),
}
_AXIS: dict[str, tuple[str, dict[str, Any]]] = {
    "lead_m": ("lead", {"type": Amount("length"), "help": "Distance per turn, for logs in linear units."}),
    "pole_pairs": ("pole-pairs", {"type": int, "help": "For logs in electrical rpm."}),
    "counts_per_turn": ("counts-per-turn", {"type": float, "help": "For logs in counts or the chip's units."}),
}
_ALL = _MOTION | _EFFORT | _AXIS


def _flag(field: str, prefix: str) -> str:
    return f"--{'' if field in _AXIS else prefix}{_ALL[field][0]}"


def in_flags(message: str, prefix: str = "") -> str:
    """A reader's message, with flags in place of the options' Python names."""
    return respelled(message, lambda field: _flag(field, prefix))


@contextmanager
def naming_flags(prefix: str = "") -> Iterator[None]:
    """Let a reader's open questions name the flags that answer them, and print its notices as plain lines."""
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any) -> None:
        if category is ImportNotice:
            click.echo(f"Warning: {in_flags(str(message), prefix)}", err=True)
        else:
            show_other(message, category, *place)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show  # type: ignore[assignment]
            yield
    except Unsettled as unsettled:
        raise InputError(in_flags(str(unsettled), prefix)) from unsettled


def import_options(command: Command) -> Command:
    """Pass `options`, for reading captures and tables."""
    return _with_flags(command, "options", "", list(_ALL))


def target_import_options(command: Command) -> Command:
    """Pass `target_options`, for `load_target`."""
    return _with_flags(command, "target_options", TARGET, [*_MOTION, *_AXIS])


def load_target(path: Path, target_options: ImportOptions, captures: Sequence[Capture] = ()) -> Profile:
    """A linear move has the lead that the captures were read with."""
    if captures and target_options.lead_m is None:
        target_options = replace(target_options, lead_m=Mechanics.of(captures[0]).lead_m)
    with naming_flags(TARGET):
        return load_profile(path, target_options)


def load_saved_table(path: Path) -> FeedforwardTable:
    """A table needs no flags, as icltune wrote it."""
    try:
        return load_table(path)
    except Unsettled as unsettled:
        raise InputError(f"{path} is not a table with the columns time_s, velocity_rad_s and iq_a.") from unsettled


def parse_gains(text: str | None) -> PiGains | None:
    if text is None:
        return None
    try:
        kp_a_s_rad, ki_a_rad, *notch = map(float, text.split(","))
        return PiGains(kp_a_s_rad, ki_a_rad, Notch(*notch) if notch else None)
    except InputError:
        raise
    except ValueError, TypeError:
        forms = "KP,KI, such as 0.09,0.3, or with a notch as KP,KI,HZ,DEPTH,WIDTH"
        raise InputError(f"Write the gains as {forms}, not {text!r}.") from None


def naming_options(command: Command) -> Command:
    notes = click.option("--notes", default="", help="Text to keep in a header, script or report.")
    return click.option("--name", default="", help="Its title, and the prefix in C. Default: the file's name.")(
        notes(command)
    )


def _with_flags(command: Command, keyword: str, prefix: str, fields: list[str]) -> Command:
    """Add the flags, and pass them on as one ImportOptions. Flags that inner decorators added are shared."""
    shared = {flag: param.name for param in getattr(command, "__click_params__", []) for flag in param.opts}
    names = {field: shared.get(_flag(field, prefix), f"{keyword}_{field}") for field in fields}
    added = [field for field in fields if _flag(field, prefix) not in shared]

    @functools.wraps(command)
    def with_options(**arguments: Any) -> Any:
        values = {field: arguments[name] for field, name in names.items()}
        for field in added:
            del arguments[names[field]]
        with naming_flags():
            return command(**arguments, **{keyword: ImportOptions(**values)})

    for field in reversed(added):
        flag, settings = _ALL[field]
        if prefix and field not in _AXIS:
            settings = settings | {"help": f"For the move's file: its {flag.replace('-', ' ')}."}
        click.option(_flag(field, prefix), names[field], **settings)(with_options)
    return with_options
