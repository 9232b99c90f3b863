"""What firmware prints to a serial monitor: lines behind the monitor's clock, and `label: value` pairs."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import polars as pl

from icl_core.files.options import DecimalMark
from icl_core.files.read.columns import Log
from icl_core.files.read.headings import is_unit
from icl_core.files.read.parsers.cells import log_from_cells
from icl_core.files.read.parsers.layout import CLOCK, MAX_LABEL, NUMBER, Layout
from icl_core.files.reading import check_size

_PREFIX = re.compile(rf"^(?:\[{CLOCK}\] ?(?:-?> ?)?|{CLOCK} ?-?> ?)", re.M)
_IS = r"""["']?[ \t]*[:=][ \t]*"""
_VALUE = re.compile(rf"{_IS}([-+]?(?:\d+(?:[.,]\d+)?|\.\d+)(?:e[-+]?\d+)?|nan)(?![\d:])", re.I)
_SEPARATOR = re.compile(r"""[,;|\t{}>:"']""")


def has_monitor_clock(head: list[str]) -> bool:
    return 2 * sum(bool(_PREFIX.match(line)) for line in head) > sum(bool(line.strip()) for line in head)


def without_monitor_clock(text: str) -> str:
    """It tells when a burst of lines arrived, and not when they were measured."""
    return _PREFIX.sub("", text)


def find_labels(head: list[str]) -> dict[str, str]:
    """The labels that these lines repeat, each with the unit after its values. None, unless they outweigh a table."""
    found = [pairs for line in head if len(line) < 100 * MAX_LABEL and (pairs := dict(_pairs(line)))]
    counts = Counter(label for pairs in found for label in pairs)
    labels = {label: unit for pairs in found for label, unit in pairs.items() if counts[label] > 1}
    rows = sum(bool(re.match(r"""[\s"',;]*[-+.]?\d""", line)) for line in head)
    return labels if sum(not labels.keys().isdisjoint(pairs) for pairs in found) > rows else {}


def _pairs(line: str) -> Iterator[tuple[str, str]]:
    """Each label with its unit. A line that has bare numbers too is a row of a table, and has none."""
    between = _VALUE.split(line)[::2]
    if any(re.fullmatch(NUMBER, cell.strip()) for text in between for cell in _SEPARATOR.split(text)):
        return
    units = ["", *(_leading_unit(text, text is between[-1]) for text in between[1:])]
    for text, unit_before, unit in zip(between, units, units[1:], strict=False):
        label = _SEPARATOR.split(text.lstrip(" ").removeprefix(unit_before))[-1].strip()
        if label[:1].isalpha() and len(label) < MAX_LABEL:
            yield label, unit


def _leading_unit(text: str, is_last: bool) -> str:
    """The unit of the value before this text, unless that word is all there is for the next label."""
    word, *rest = re.split(r"[\s,;|}]", text.lstrip(" "), maxsplit=1)
    return word if is_unit(word) and (rest or is_last) else ""


def read_labelled(name: str, text: str, labels: dict[str, str], decimal: DecimalMark | None) -> Log:
    check_size(rows=text.count("\n"), columns=len(labels))
    names = "|".join(pl.escape_regex(label) for label in sorted(labels, key=len, reverse=True))
    pair = rf"\b({names}){_IS}([^\s,;|}}]*(?:,\d[^\s,;|}}]*)?)"
    lines = pl.Series([text]).str.split("\n")[0].alias("text").to_frame().with_row_index("line", offset=1)
    pairs = lines.select("line", pl.col("text").str.extract_all(pair)).filter(pl.col("text").list.len() > 0)
    is_one_a_line = 2 * pairs["text"].list.len().eq(1).sum() > pairs.height
    pairs = pairs.explode("text").select("line", pl.col("text").str.extract_groups(pair)).unnest("text")
    line, label, value = pairs.get_columns()
    # Where each pair has a line of its own, a row starts whenever the first label comes round again.
    starts = (label == next(iter(labels)) if is_one_a_line else line != line.shift()).fill_null(True).scatter(0, True)
    row, row_lines = starts.cum_sum() - 1, line.filter(starts).to_numpy().astype(np.int64)
    empty = pl.repeat(None, len(row_lines), dtype=pl.String, eager=True)
    columns = [
        pl.DataFrame({"row": pl.int_range(len(row_lines), dtype=row.dtype, eager=True)})
        .join(
            pl.DataFrame({"row": row, "text": value.str.strip_suffix(unit)})
            .filter(label == wanted)
            .unique("row", keep="first"),
            on="row",
            how="left",
        )
        .sort("row")["text"]
        for wanted, unit in labels.items()
    ]
    cells = pl.DataFrame({str(index): column for index, column in enumerate([*columns, empty])})
    units = [[f"[{unit}]" if unit else "" for unit in labels.values()]]
    layout = Layout(0, list(labels), units, frozenset(range(len(labels))), 1.0)
    # A line with no pair is a message, but only one between two rows can stand for a lost row.
    is_message = pl.col("text").str.contains(r"\S") & pl.col("line").is_between(line[0], line[-1])
    messages = lines.filter(is_message).join(line.to_frame(), on="line", how="anti")
    words = messages.select(pl.lit("message").alias("0"), "line")
    cells = pl.concat([cells.with_columns(line.filter(starts)), words], how="diagonal").sort("line")
    numbered = cells["line"].to_numpy().astype(np.int64)
    return log_from_cells(name, cells.drop("line"), layout, numbered, decimal, ends_mid_line=not text.endswith("\n"))
