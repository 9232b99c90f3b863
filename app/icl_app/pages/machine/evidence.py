"""All that the Machine page shows, worked out off the GUI thread."""

from collections.abc import Mapping
from dataclasses import dataclass

from icl_app.widgets.basics import Tone
from icl_core.errors import InputError
from icl_core.files.export.chart import Chart
from icl_core.identification.datasheet.advice import Advice
from icl_core.signals import Capture
from icl_core.signals.display import Display
from icl_core.signals.mechanical import Mechanics
lazy from icl_core.workflow.datasheet.charts import Charts
lazy from icl_core.workflow.datasheet.sheet import PARAMETER_COLUMNS, Datasheet
lazy from icl_core.workflow.known import Identification


@dataclass(frozen=True, eq=False)
class Evidence:
    facts: list[tuple[str, str]]
    charts: dict[str, Chart | None]
    header: list[str]
    rows: list[list[str]]
    ripples: list[tuple[str, str, str, str]]
    advice: list[Advice]
    fit: str  # on the log that is shown
    verdicts: list[str]  # on each of the other logs
    tone: Tone


class Gatherer:
    """Keeps the datasheets that are on show, so that another view of them is quick. For one thread."""

    def __init__(self) -> None:
        self._sheet: Datasheet | None = None
        self._others: dict[Capture, Datasheet] = {}

    def gather(
        self, known: Identification, log: Capture, others: Mapping[str, Capture], display: Display, tolerance: float
    ) -> Evidence:
        if self._sheet is None or self._sheet.known is not known:
            self._sheet, self._others = Datasheet(known), {}
        sheet, sheets, verdicts, is_same = self._sheet, {}, [], True
        for name, capture in others.items():
            try:
                other = self._others.get(capture) or Datasheet(Identification([capture], lambda: known.model))
                verdict = other.against(sheet, tolerance)
                sheets[name], is_same = other, is_same and verdict.status == "same"
                verdicts.append(f"{name}: {verdict.sentence}")
            except InputError as error:
                is_same = False
                verdicts.append(f"{name}: {error}")
        self._others = {others[name]: other for name, other in sheets.items()}

        charts = Charts(sheet, display, sheets)
        try:
            replay = sheet.check(log)
            effort, fit = charts.effort(replay), replay.sentence
        except InputError as error:
            effort, fit = None, str(error)
        units = charts.units
        columns = [dict(_facts(each, units)) for each in sheets.values()]
        own = {label: cells for label, *cells in sheet.rows(units)}
        labels = dict.fromkeys([*own, *(label for column in columns for label in column)])
        rows = [[label, *own.get(label, ("–", "")), *(each.get(label, "–") for each in columns)] for label in labels]
        return Evidence(
            _facts(sheet, units),
            {
                "effort": effort,
                "response": charts.response(),
                "friction": charts.friction(),
                "travel": charts.travel(),
                "ripple": charts.ripple(),
            },
            [*PARAMETER_COLUMNS, *sheets],
            rows,
            sheet.ripple_rows(units),
            sheet.advice,
            fit,
            verdicts,
            "good" if is_same else "warning",
        )


def _facts(sheet: Datasheet, units: Mechanics) -> list[tuple[str, str]]:
    found = sheet.estimates.values()
    return [
        (each.quantity.label, f"{each.value_text(units)}  {each.margin_text(units)}") for each in found
    ] + sheet.unseen
