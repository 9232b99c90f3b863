"""Show what a log contains, and what must still be said before it can be used."""

from pathlib import Path
from typing import Any

import click
lazy import numpy as np

from icl_core.cli.file_options import FILE, import_options, in_flags
from icl_core.cli.output import json_option, print_json, print_table
from icl_core.errors import InputError
lazy from icl_core.files.options import ImportOptions
lazy from icl_core.files.read.column_roles import settle
lazy from icl_core.files.read.columns import Log
lazy from icl_core.files.read.load import capture_from, profile_from
lazy from icl_core.files.read.log import read_log


@click.command()
@click.argument("file", type=FILE)
@import_options
@json_option
def command(file: Path, options: ImportOptions, as_json: bool) -> None:
    """Show a log's columns, and whether it loads as a capture and as a move."""
    log = read_log(file, sheet=options.sheet, decimal=options.decimal)
    columns = _columns(log, options)
    verdicts = {}
    for kind, load in (("capture", capture_from), ("move", profile_from)):
        notices: list[str] = []
        try:
            signal = load(log, options, notices.append)
            loads, message = True, f"{len(signal):,} rows over {signal.duration_s:.6g} s."
        except InputError as error:
            loads, message = False, str(error).removeprefix(f"{log.name}: ")
        verdicts[kind] = {"loads": loads, "message": in_flags(" ".join([message, *notices]))}
    notice = " ".join(log.notices) or None
    if as_json:
        print_json({"rows": log.rows, "columns": columns, "notice": notice, **verdicts})
        return
    rows = [["" if cell is None else cell for cell in column.values()] for column in columns]
    print_table(["N", "Column", "Unit", "Used as", "Lowest", "Highest", "Missing"], rows, f"{log.rows:,} rows")
    if notice:
        click.echo(notice)
    for kind, verdict in verdicts.items():
        click.echo(f"As a {kind}: {verdict['message']}")


def _columns(log: Log, options: ImportOptions) -> list[dict[str, Any]]:
    settled, _ = settle(log, options)
    chosen = {role: getattr(settled, f"{role}_column") for role in ("time", "velocity", "position", "current")}
    uses = {log.find(wanted): role for role, wanted in chosen.items() if wanted is not None}
    described = []
    for column in log.columns:
        finite = column.values[np.isfinite(column.values)]
        described.append(
            {
                "number": column.number,
                "name": column.name,
                "unit": column.unit,
                "used_as": uses.get(column),
                "lowest": float(finite.min()) if len(finite) else None,
                "highest": float(finite.max()) if len(finite) else None,
                "missing": len(column.values) - len(finite),
            }
        )
    return described
