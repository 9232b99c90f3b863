"""Tables whose rows each name one signal, as in `time, signal, value`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from icl_core.files.read.columns import Column
from icl_core.files.read.headings import agreed_unit, role_of, split_unit, unit_alone
from icl_core.files.read.parsers.layout import HEAD_ROWS, MAX_LABEL, Layout
from icl_core.files.reading import check_size

_NAME_HEADINGS = {"signal", "name", "signal name", "variable", "channel", "topic", "field", "_field", "tag", "key"}
_VALUE_HEADINGS = {"value", "_value", "physical value", "val"}


def spread(columns: list[Column], texts: Sequence[pl.Series], layout: Layout) -> list[Column]:
    """The columns with one for each named signal in place of the values, empty in the other signals' rows."""
    words = [index for index in range(len(texts)) if index not in layout.numeric]
    values = [column for column in columns if column.name.lower() in _VALUE_HEADINGS] or [
        column for column in columns if column.number == len(texts) and not column.labels
    ]
    naming = [index for index in words if _names_signals(texts[index], layout.heading(index)[0])]
    if len(values) != 1 or not naming:
        return columns
    (value,), names = values, texts[naming[0]]
    signals = names.drop_nulls().unique(maintain_order=True)
    check_size(rows=len(names), columns=len(columns) + len(signals))
    spread_out = []
    for number, signal in enumerate(signals, start=len(texts) + 1):
        rows, label = (names == signal).fill_null(False), signal[:MAX_LABEL]
        beside = [unit_alone((texts[index][rows.arg_true()[0]] or "")[:MAX_LABEL]) for index in words]
        unit = agreed_unit([unit for unit in (split_unit(label)[1], *beside) if unit])
        own = np.where(rows.to_numpy(), value.values, np.nan)
        spread_out.append(replace(value, number=number, labels=(label,), unit=unit, values=own))
    return [column for column in columns if column is not value] + spread_out


def _names_signals(text: pl.Series, labels: Sequence[str]) -> bool:
    roles = {role_of(name[:MAX_LABEL]) for name in text.head(HEAD_ROWS).drop_nulls().unique()} - {None}
    return len(roles) > 1 or any(label.lower() in _NAME_HEADINGS for label in labels)
