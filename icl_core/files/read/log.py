"""The one reader behind the app, the CLI and the API."""

import os
from pathlib import Path

from icl_core.errors import InputError
from icl_core.files.options import DecimalMark
from icl_core.files.read.columns import Log
from icl_core.files.read.parsers.variables import read_json, read_mat, read_npz
from icl_core.files.reading import PathLike, reading
lazy from icl_core.files.read.parsers.delimited import read_text
lazy from icl_core.files.read.parsers.workbook import read_workbook

# For file dialogs.
LOG_SUFFIXES = (
    ".csv",
    ".tsv",
    ".txt",
    ".dat",
    ".log",
    ".lvm",
    ".jsonl",
    ".xlsx",
    ".mat",
    ".npz",
    ".json",
)
_ARRAY_READERS = {".mat": read_mat, ".npz": read_npz, ".json": read_json}


def read_log(path: PathLike, *, sheet: str | None = None, decimal: DecimalMark | None = None) -> Log:
    """Read every column of a file, without deciding what any of them means."""
    name, suffix = os.fspath(path), Path(path).suffix.lower()
    with reading(path, f"a {suffix or 'text'} file") as file:
        if suffix in _ARRAY_READERS:
            return _ARRAY_READERS[suffix](name, file)
        if suffix in (".xls", ".ods"):
            raise InputError(f"{suffix} workbooks are not read. Save it as .xlsx or CSV.")
        if suffix in (".xlsx", ".xlsm"):
            return read_workbook(name, file, sheet, decimal)

        return read_text(name, file, decimal)
