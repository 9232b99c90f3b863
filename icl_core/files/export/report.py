"""A report as one HTML file, which loads nothing and runs nothing."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from matplotlib.figure import Figure

from icl_core.files.export.rendering import write_template
from icl_core.files.reading import PathLike


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    rows: Sequence[Sequence[str]] = ()  # pairs of name and value, unless there is a header
    header: Sequence[str] = ()
    figure: Figure | None = None


def save_report(path: PathLike, name: str, notes: str, warnings: Sequence[str], sections: Sequence[Section]) -> None:
    today = date.today().isoformat()
    write_template(
        path, "report.html", name=name, notes=notes, warnings=warnings, sections=sections, date=today, png=_png
    )


def _png(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return base64.b64encode(image.getvalue()).decode()
