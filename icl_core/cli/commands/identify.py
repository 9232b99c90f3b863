"""`icltune identify`."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import click

from icl_core.cli.file_options import FILE, import_options, in_flags, model_option
from icl_core.cli.output import json_option, print_json, print_table, terminal_job
from icl_core.errors import InputError
lazy from icl_core.files.options import ImportOptions
lazy from icl_core.files.read.load import load_capture
lazy from icl_core.files.reading import naming
lazy from icl_core.identification.datasheet import TOLERANCE
lazy from icl_core.identification.datasheet.changes import Verdict
lazy from icl_core.identification.datasheet.replay import Replay
lazy from icl_core.identification.grade import grade
lazy from icl_core.library.models import resolve_model
lazy from icl_core.workflow.datasheet.fleet import datasheets
lazy from icl_core.workflow.datasheet.sheet import NOTHING_NEXT, PARAMETER_COLUMNS, RIPPLE_COLUMNS, Datasheet
lazy from icl_core.workflow.known import Identification
lazy from icl_core.workflow.predict import identify

EXIT_UNREADABLE, EXIT_DIFFERS = 1, 3
FLEET_COLUMNS = ("inertia", "coulomb", "viscous", "antiresonance")


class Percentage(click.ParamType[float]):
    name = "percentage"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number, sign, rest = str(value).strip().partition("%")
        with suppress(ValueError):
            if sign and not rest and 0 <= float(number) < math.inf:
                return float(number) / 100
        raise click.BadParameter(f"Write it with a per cent sign, such as 10%, not {value!r}.", ctx, param)


@dataclass(frozen=True)
class Summary:
    """All that is printed of one log. The model is not kept, so a fleet takes no more memory than one unit."""

    name: str
    result: dict[str, object]
    cells: dict[str, str]  # for the fleet's table
    parameters: Sequence[Sequence[str]]
    ripples: Sequence[Sequence[str]]
    lines: list[str]
    marked: bool = False


@click.command()
@click.argument("logs", metavar="LOG...", type=FILE, nargs=-1, required=True)
@click.option("--check", "other", type=FILE, metavar="OTHER_LOG", help="Score each model on this log too.")
@click.option("--against", "golden", type=FILE, metavar="GOLDEN", help="Mark what differs from this log's machine.")
@click.option("--tolerance", type=Percentage(), help="For --against, such as 10%. Default: 5%.")
@click.option("--together", is_flag=True, help="The logs are of one machine: fit one model to all.")
@model_option
@json_option
@import_options
def command(
    logs: tuple[Path, ...],
    other: Path | None,
    golden: Path | None,
    tolerance: float | None,
    together: bool,
    model: str | None,
    as_json: bool,
    options: ImportOptions,
) -> None:
    """Show each log's machine: its parameters with 95 % intervals, and how well they fit.

    The exit status is 3 if a unit differs from the golden one or is too poorly captured to tell, and 1 if a log cannot
    be used. The other logs are still shown.
    """
    if tolerance is not None and golden is None:
        raise click.UsageError("--tolerance needs --against, with the log of a golden unit.")
    weights, tolerance = resolve_model(model), TOLERANCE if tolerance is None else tolerance

    summaries, units = [], [logs] if together else [(log,) for log in logs]
    with terminal_job() as job:

        def read(paths: Sequence[Path]) -> Identification:
            captures = [load_capture(path, options) for path in paths]
            with naming(_name(paths)):
                return identify(captures, weights, job=job)

        other_log = load_capture(other, options) if other else None
        reference = Datasheet(read([golden])) if golden else None
        for done, (name, sheet) in enumerate(zip(map(_name, units), datasheets(units, read), strict=True)):
            if len(units) > 1:
                job.report("Identifying", done / len(units))
            try:
                if isinstance(sheet, InputError):
                    raise sheet
                with naming(name):
                    verdict = sheet.against(reference, tolerance) if reference else None
                with naming(str(other)):
                    checked = None if other_log is None else sheet.check(other_log)
            except InputError as error:
                if len(units) == 1:
                    raise
                message = in_flags(str(error))
                job.on_notice(f"Error: {message}")
                summaries.append(Summary(name, {"error": message}, {}, [], [], ["It cannot be used."]))
            else:
                summaries.append(_summary(name, sheet, checked, verdict, brief=len(units) > 1))

    first = [_summary(f"{golden} (golden)", reference, brief=True)] if reference else []
    if as_json:
        against = {"golden": {"log": str(golden), **first[0].result}, "tolerance": tolerance} if first else {}
        print_json({"logs": [{"log": each.name, **each.result} for each in summaries], **against})
    elif len(units) == 1:
        print_table(PARAMETER_COLUMNS, summaries[0].parameters)
        if summaries[0].ripples:
            print_table(RIPPLE_COLUMNS, summaries[0].ripples)
        click.echo("\n".join(summaries[0].lines))
    else:
        _print_fleet(first, summaries)
    if any("error" in each.result for each in summaries):
        raise click.exceptions.Exit(EXIT_UNREADABLE)
    if any(each.marked for each in summaries):
        raise click.exceptions.Exit(EXIT_DIFFERS)


def _name(paths: Sequence[Path]) -> str:
    return ", ".join(map(click.format_filename, paths))


def _summary(
    name: str, sheet: Datasheet, checked: Replay | None = None, verdict: Verdict | None = None, *, brief: bool
) -> Summary:
    """A `brief` one has lines only for what needs attention."""
    units, grades = sheet.units, [grade(capture) for capture in sheet.known.captures]
    result = sheet.as_json() | {"grades": [each.level for each in grades]}
    lines = [units.restate(warning) for each in grades for warning in each.warnings]
    if not brief:
        lines += [f"On the capture: {each.sentence}" for each in sheet.replays]
        lines += [f"Next: {each.sentence}\n      icltune capture {each.flags}" for each in sheet.advice] or [
            NOTHING_NEXT
        ]
    if checked:
        result["check"] = sheet.fit_json(checked)
        lines.append(f"On the other log: {checked.sentence}")
    marked = verdict is not None and verdict.status != "same"
    if verdict:
        result |= {"status": verdict.status, **asdict(verdict)}
        if marked or verdict.uncompared or not brief:
            lines.append(verdict.sentence)
    cells = {}
    for key in FLEET_COLUMNS:
        if each := sheet.estimates.get(key):
            number, _, unit = each.value_text(units).partition(" ")
            cells[f"{each.quantity.label.split()[0]} ({unit})"] = f"{number} {each.margin_text(units)}"
    return Summary(name, result, cells, sheet.rows(), sheet.ripple_rows(), lines, marked)


def _print_fleet(golden: Sequence[Summary], summaries: Sequence[Summary]) -> None:
    header = list(dict.fromkeys(heading for each in (*golden, *summaries) for heading in each.cells))
    rows = (
        [each.name + " *" * each.marked, *(each.cells.get(heading, "–") for heading in header)]
        for each in (*golden, *summaries)
    )
    print_table(["Log", *header], rows)
    for each in (*golden, *summaries):
        for line in each.lines:
            click.echo(f"{each.name}: {line}")
    if golden:
        same = sum(each.result.get("status") == "same" for each in summaries)
        click.echo(f"{same} of {len(summaries)} logs match the golden one.")
