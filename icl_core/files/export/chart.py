"""What a plot shows, apart from how it is drawn, so that the app and the report show the same."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from icl_core.signals import Array
from icl_core.signals.display import Unit


class Line(NamedTuple):
    row: str
    name: str  # lines of one name share a legend entry
    colour: str
    x: Array
    y: Array
    style: Literal["thin", "bold", "marked", "dots"] = "thin"


@dataclass(frozen=True, eq=False)
class Chart:
    """Rows of axes on one x axis. Values are in SI, and each axis has a title and the unit to show them in."""

    x: tuple[str, Unit]
    rows: Mapping[str, tuple[str, Unit]]
    lines: Sequence[Line]
    shaded: Mapping[str, Sequence[tuple[float, float]]] = field(default_factory=dict)
    log_x: bool = False
