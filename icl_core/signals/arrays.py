"""Checks and small operations on sampled signals."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from icl_core.errors import InputError

Array = NDArray[np.float64]


def freeze_columns(owner: object, names: Iterable[str], what: str, error: type[InputError]) -> None:
    """Replace the named fields of a frozen dataclass with checked, read-only copies. The first is the time."""
    columns = {name: getattr(owner, name) for name in names if getattr(owner, name) is not None}
    time_name = next(iter(columns))
    for name, given in columns.items():
        try:
            column = columns[name] = np.array(given, dtype=np.float64)
        except (TypeError, ValueError) as cause:
            raise error(f"The {what}'s {name} is not a list of numbers.") from cause
        if column.ndim != 1:
            raise error(f"The {what}'s {name} must be one-dimensional, not of shape {column.shape}.")
        if len(column) != len(columns[time_name]):
            raise error(f"The {what} has {len(columns[time_name])} times but {len(column)} values of {name}.")
        if not (finite := np.isfinite(column)).all():
            raise error(f"The {what}'s {name} is {column[finite.argmin()]} at sample {finite.argmin() + 1}.")
        column.flags.writeable = False
        object.__setattr__(owner, name, column)
    time_s = columns[time_name]
    if len(time_s) < 2:
        raise error(f"The {what} is empty: it needs at least two samples, and has {len(time_s)}.")
    if not (rising := time_s[1:] > time_s[:-1]).all():
        raise error(f"The {what}'s time does not increase at sample {rising.argmin() + 2}.")


def typical_period_s(time_s: Array) -> float:
    """The mean spacing, leaving out gaps. A median would be misled by rounded or alternating stamps."""
    spacing_s = np.diff(time_s)
    return float(spacing_s[spacing_s <= 3 * np.median(spacing_s)].mean())


def integrate(time_s: Array, values: Array) -> Array:
    """The running trapezoidal integral, starting from zero."""
    return np.concatenate([[0.0], np.cumsum(np.diff(time_s) * (values[1:] + values[:-1]) / 2)])


def rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values))))
