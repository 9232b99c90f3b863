"""Captures, profiles and tables to CSV, JSON, .mat and .npz."""

import json
from collections.abc import Collection, Iterable
from dataclasses import fields
from pathlib import Path

import numpy as np
lazy import polars as pl
lazy from scipy.io import savemat

from icl_core.errors import InputError
from icl_core.files.about import LOAD_TARGET, VARIABLE, About
from icl_core.files.reading import PathLike
from icl_core.signals import Array, Capture, FeedforwardTable, Profile
from icl_core.storage import replacing

DATA_SUFFIXES = (".csv", ".json", ".mat", ".npz")
NOT_IN_CSV = ("iq_std_a", LOAD_TARGET)


def check_output(path: PathLike, inputs: Iterable[PathLike] = (), suffixes: Collection[str] = DATA_SUFFIXES) -> str:
    """Refuse a bad destination before any work is spent on it, and return its extension."""
    file = Path(path)
    if file.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {path}: the extension picks the format, so use one of {', '.join(suffixes)}.")
    try:
        if file.exists() and not file.is_file():
            raise InputError(f"Cannot write {path}: it is not a regular file.")
        if not file.parent.is_dir():
            raise InputError(f"Cannot write {path}: the folder {file.parent} does not exist.")
        if file.exists() and any(Path(source).exists() and file.samefile(source) for source in inputs):
            raise InputError(f"Cannot write {path}: it is one of the inputs. Choose another name.")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    return file.suffix.lower()


def save_capture(path: PathLike, capture: Capture, *, inputs: Iterable[PathLike] = ()) -> None:
    """Write a recording with its gains, source and notes."""
    _save(path, capture, inputs)


def save_profile(path: PathLike, profile: Profile, *, inputs: Iterable[PathLike] = ()) -> None:
    _save(path, profile.as_move(), inputs)


def save_table(path: PathLike, table: FeedforwardTable, *, inputs: Iterable[PathLike] = ()) -> None:
    """Write a table. Its CSV has what is played; the others add method, model hash, spread and the load's target."""
    _save(path, table, inputs)


def columns_of(signal: Capture | Profile) -> dict[str, Array]:
    values = {field.name: getattr(signal, field.name) for field in fields(signal)}
    return {name: column for name, column in values.items() if isinstance(column, np.ndarray)}


def _save(path: PathLike, signal: Capture | Profile, inputs: Iterable[PathLike]) -> None:
    suffix = check_output(path, inputs)
    about, columns = About.of(signal), columns_of(signal)
    for field, heading in (("load_target_rad_s", LOAD_TARGET), ("stated_position_rad", "position_rad")):
        if field in columns:
            columns[heading] = columns.pop(field)
    if about.effort_unit != "A":  # under our name for amperes it could be played as amperes
        effort = f"effort [{about.effort_unit}]" if suffix == ".csv" else "effort"
        columns = {{"iq_a": effort}.get(name, name): values for name, values in columns.items() if name != "iq_std_a"}
    with replacing(path) as scratch:
        if suffix == ".csv":
            columns = {name: values for name, values in columns.items() if name not in NOT_IN_CSV}
            _write_csv(scratch, columns, about if isinstance(signal, Capture) and about != About() else None)
        elif suffix == ".json":
            lists = {name: values.tolist() for name, values in columns.items()}
            scratch.write_text(json.dumps({VARIABLE: about.facts()} | lists) + "\n", encoding="utf-8")
        else:
            _write_arrays(scratch, suffix, columns | {VARIABLE: np.array(json.dumps(about.facts()))})


def _write_csv(path: Path, columns: dict[str, Array], about: About | None) -> None:
    frame = pl.DataFrame(columns)
    with path.open("wb") as file:
        (frame if about is None else frame.with_columns(pl.lit(0).alias(about.heading()))).write_csv(file)


def _write_arrays(path: Path, suffix: str, arrays: dict[str, Array]) -> None:
    if suffix == ".npz":
        with path.open("wb") as file:  # given a name that ends in .NPZ, it would add .npz
            np.savez(file, **arrays)  # type: ignore[arg-type]
    else:
        savemat(path, arrays, appendmat=False, oned_as="column")
