"""What firmware prints to a serial monitor: lines behind the monitor's clock, and `label: value` pairs."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from icl_core.files.options import DecimalMark
from icl_core.files.read.columns import Log
from icl_core.files.read.headings import is_unit
from icl_core.files.read.parsers.cells import log_from_cells
from icl_core.files.read.parsers.layout import CLOCK, MAX_LABEL, NUMBER, Layout
from icl_core.files.read.parsers.stray_rows import WITNESSES
from icl_core.files.reading import check_size

# As in "[10:15:20.123] ", "[  12.345] ", "10:15:20.123 -> " and "I (12345) motor: ".
_PREFIX = re.compile(rf"^(?:\[(?:{CLOCK}| *\d+\.\d+)\] ?(?:-?> ?)?|{CLOCK} ?-?> ?|[EWID] \(\d+\) \w+: )", re.M)
_IS = r"""["']?[ \t]*[:=][ \t]*"?"""
_VALUE = re.compile(rf"{_IS}([-+]?(?:\d+(?:[.,]\d+)?|\.\d+)(?:e[-+]?\d+)?|nan)(?![\d:])", re.I)
_TOKEN = r'[^\s,;|}"]*'
_SEPARATOR = re.compile(r"""[,;|\t{}>:"']""")


def has_monitor_clock(head: list[str]) -> bool:
    return 2 * sum(bool(_PREFIX.match(line)) for line in head) > sum(bool(line.strip()) for line in head)


def without_monitor_clock(text: str) -> str:
    """It tells when a burst of lines arrived, and not when they were measured."""
    return _PREFIX.sub("", text)


def find_labels(head: list[str]) -> dict[str, str]:
    """The labels that these lines repeat, each with the unit after its values. Empty unless they outweigh a table."""
    found = [pairs for line in head if len(line) < 100 * MAX_LABEL and (pairs := dict(_pairs(line)))]
    counts = Counter(label for pairs in found for label in pairs)
    found.sort(key=len, reverse=True)  # a whole line gives their order
    labels = {label: unit for pairs in found for label, unit in pairs.items() if counts[label] > 1}
    rows = sum(bool(re.match(r"""[\s"',;]*[-+.]?\d""", line)) for line in head)
    return labels if len(labels) > 1 and sum(not labels.keys().isdisjoint(pairs) for pairs in found) > rows else {}


def _pairs(line: str) -> Iterator[tuple[str, str]]:
    """Each label with its unit. A line that has bare numbers too is a row of a table, and has none."""
    between = _VALUE.split(line)[::2]
    if len(between) < 2 or any(
        re.fullmatch(NUMBER, cell.strip()) for text in between for cell in _SEPARATOR.split(text)
    ):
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
    pair = rf"\b({names}){_IS}({_TOKEN}(?:,\d{_TOKEN})?)"
    lines = pl.Series([text]).str.split("\n")[0]
    found = lines.str.extract_all(pair)
    counts, notices = found.list.len().to_numpy(writable=True), []
    first, *following = np.flatnonzero(counts)[:WITNESSES]
    if following and counts[first] < counts[following].min():  # the monitor joined in the middle of a line
        counts[first] = 0
    line = np.repeat(np.arange(len(lines)), counts)  # of each pair
    label, value = found.filter(counts > 0).explode().str.extract_groups(pair).struct.unnest().get_columns()
    if np.median(counts[counts > 0]) == 1:
        line = np.maximum.accumulate(np.where((label == label[0]).to_numpy(), line, line[0]))
        notices.append(f"Each line holds one value, and a row was taken to start at each {label[0]!r}.")
    messages = np.flatnonzero((counts == 0) & lines.str.contains(r"\S").to_numpy())
    rows = np.union1d(line, messages)

    def column(at_lines: NDArray[np.intp], texts: pl.Series) -> pl.Series:
        source = np.full(len(rows), np.nan)
        source[np.searchsorted(rows, at_lines)[::-1]] = np.arange(len(texts))[::-1]  # of two in a row, the first
        return texts.gather(pl.Series(source, nan_to_null=True).cast(pl.Int64))

    columns = [
        column(line[(label == wanted).to_numpy()], value.filter(label == wanted).str.strip_suffix(unit))
        for wanted, unit in labels.items()
    ]
    columns[0] = columns[0].fill_null(column(messages, pl.repeat("message", len(messages), eager=True)))
    spare = pl.repeat("", len(rows), eager=True)
    cells = pl.DataFrame({str(index): texts for index, texts in enumerate([*columns, spare])})
    units = [[f"[{unit}]" if unit else "" for unit in labels.values()]]
    layout = Layout(0, list(labels), units, frozenset(range(len(labels))), 1.0)
    log = log_from_cells(name, cells, layout, rows + 1, decimal, ends_mid_line=not text.endswith("\n"))
    return replace(log, notices=(*notices, *log.notices))
