"""The ways to control a move, named and coloured alike in the app, plots and reports."""

from dataclasses import dataclass

from icl_core.signals.capture import Capture
from icl_core.signals.profile import FeedforwardTable

# Okabe and Ito's colour-blind-safe palette, with grey in place of black so that it shows on dark themes.
_STYLES = {
    "target": ("Target", "#8a8a8a"),
    "measured": ("Measured", "#56b4e9"),
    "pi": ("PI as found", "#cc79a7"),
    "pi-tuned": ("Well-tuned PI", "#6b8e23"),
    "physics": ("PI + physics", "#e69f00"),
    "icl": ("PI + model", "#0072b2"),
    "icl-direct": ("PI + direct model", "#56b4e9"),
    "filter": ("PI + firmware filter", "#332288"),
    "quantised": ("As exported", "#d55e00"),
    "refined": ("PI + refined", "#009e73"),
    "finetuned": ("PI + finetuned model", "#44aa99"),
}


def label(method: str) -> str:
    return _STYLES[method][0] if method in _STYLES else method


def colour(method: str) -> str:
    return _STYLES.get(method, _STYLES["measured"])[1]


@dataclass(frozen=True, eq=False)
class Run:
    """A table, and what the machine did when it was played."""

    method: str
    table: FeedforwardTable
    capture: Capture
