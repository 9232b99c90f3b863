"""The scores of several methods on one move, and the verdict on them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from icl_core.control.load.motion import LoadMotion
from icl_core.control.metrics import Score, Spread, score
from icl_core.control.positioning import Positioning, default_window_rad, positioning
from icl_core.errors import InputError
from icl_core.signals import Source
from icl_core.signals.display import MILLISECONDS, Display, Unit
from icl_core.signals.methods import Run, label
from icl_core.signals.profile import Track
from icl_core.workflow.known import Identification

Remedy = Literal["track", "shape"]
REMEDIES: dict[Remedy, str] = {
    "track": "Track the load (--track load) to make it follow.",
    "shape": "Shape the move (--shaped) to keep it from ringing.",
}
BASELINES = {"pi", "physics"}
MORE_RINGING = 1.25  # times another method's; single runs differ by less
NEVER, NOT_APPLICABLE = "never", "–"
SETTLING = "From the start of a hold until the error stays within 2 % of the peak speed, in the slowest hold."

type Figures = dict[str, dict[str, Spread | None]]  # by method and by name


class ScoreTable(NamedTuple):
    """Each cell is a mean, with the standard deviation over the repeats."""

    title: str
    columns: dict[str, str]  # heading: what it means
    rows: dict[str, list[str]]  # by method


class _Harm(NamedTuple):
    figure: str
    method: str
    other: str
    ratio: float


@dataclass(frozen=True)
class Comparison:
    runs: tuple[Run, ...]
    identification: Identification | None = None  # without it, the load is not estimated
    window_rad: float | None = None  # each side of a stop's position

    def __post_init__(self) -> None:
        if self.window_rad is not None and not 0 < self.window_rad < math.inf:
            raise InputError(f"The settling window must be finite and above zero, not {self.window_rad:g}.")

    def runs_of(self, method: str) -> list[Run]:
        return [run for run in self.runs if run.method == method]

    @property
    def source(self) -> Source:
        return self.runs[0].capture.source

    @property
    def track(self) -> Track:
        return "load" if any(run.table.track == "load" for run in self.runs) else "motor"

    @cached_property
    def scores(self) -> dict[str, Score]:
        """Of the motor, against each table's own setpoint."""
        methods = dict.fromkeys(run.method for run in self.runs)
        return {method: score([run.capture for run in self.runs_of(method)]) for method in methods}

    @property
    def rmse_rad_s(self) -> dict[str, float]:
        return {method: result.rmse_rad_s.mean for method, result in self.scores.items()}

    @property
    def is_positioning(self) -> bool:
        """Whether the move is about where the axis goes: it states positions or a window, or ends elsewhere."""
        move = self.runs[0].table.wanted
        ends_elsewhere = not move.velocity_rad_s[-1] and abs(move.travel_rad[-1]) > np.ptp(move.travel_rad) / 10
        return bool(self.window_rad or move.stated_position_rad is not None or ends_elsewhere)

    @property
    def settling_window_rad(self) -> float:
        return self.window_rad or default_window_rad(self.runs[0].table.wanted)

    @cached_property
    def position_scores(self) -> Figures:
        found = {run: positioning(run.table, run.capture, self.settling_window_rad) for run in self.runs}
        return self._figures(found.__getitem__, [field.name for field in fields(Positioning)])

    def load_of(self, run: Run) -> LoadMotion | None:
        """None unless a resonance was found."""
        return self._loads.get(run)

    @cached_property
    def _loads(self) -> dict[Run, LoadMotion]:
        known = self.identification
        if known is None or known.load_mode is None:
            return {}
        return {run: LoadMotion.of(known.learned, run.table.wanted, run.capture) for run in self.runs}

    @cached_property
    def load_scores(self) -> Figures:
        """Empty unless a resonance was found."""
        return self._figures(self.load_of, ["rmse_rad_s", "ringing_rad"]) if self._loads else {}

    def _figures(self, result: Callable[[Run], object], names: Sequence[str]) -> Figures:
        return {
            method: {
                name: Spread.of_all([getattr(result(run), name) for run in self.runs_of(method)]) for name in names
            }
            for method in self.scores
        }

    def _load_figure(self, name: str) -> dict[str, Spread]:
        """Of the methods under which the motor moved."""
        figures = self.load_scores.items()
        return {method: value for method, each in figures if (value := each[name]) and self.scores[method].moved}

    @property
    def _judges_load(self) -> bool:
        return self.track == "load" and bool(self._loads)

    @cached_property
    def _ranked(self) -> dict[str, Spread]:
        """The errors that decide, least first. A stuck motor can have the least error, but tracks nothing."""
        motor = {method: each.rmse_rad_s for method, each in self.scores.items() if each.moved}
        errors = self._load_figure("rmse_rad_s") if self._judges_load else motor
        return dict(sorted(errors.items(), key=lambda item: item[1].mean))

    @property
    def best(self) -> str | None:
        return next(iter(self._ranked), None)

    @cached_property
    def _harm(self) -> _Harm | None:
        """Whether the best method, or the model's table, leaves the load worse than another method does."""
        for name, ratio, floor in (("rmse_rad_s", 1.0, 0.0), ("ringing_rad", MORE_RINGING, self.settling_window_rad)):
            spreads = self._load_figure(name)
            figures = {method: each.mean for method, each in spreads.items()}
            for method, rivals in ((self.best, figures.keys()), ("icl", figures.keys() & BASELINES)):
                if method in figures and rivals:
                    other = min(rivals, key=figures.__getitem__)
                    if figures[method] > max(ratio * figures[other], floor) and not _is_tie(
                        spreads[method], spreads[other]
                    ):
                        return _Harm(name, method, other, figures[method] / (figures[other] or math.nan))
        return None

    @property
    def remedy(self) -> Remedy | None:
        return None if self._harm is None else "shape" if self.track == "load" else "track"

    @property
    def tone(self) -> Literal["good", "warning"]:
        return "good" if all(each.moved for each in self.scores.values()) and not self._harm else "warning"

    @property
    def display(self) -> Display:
        return self.identification.display if self.identification else Display.of(self.runs[0].capture)

    @property
    def sentence(self) -> str:
        return self.describe(self.display)

    def describe(self, display: Display) -> str:
        stuck = [label(method) for method, each in self.scores.items() if not each.moved]
        if self.best is None:
            return f"The motor hardly moved under any method ({self.source}). Raise the gains or the speed."
        sentences = [self._ranking(self.best, display.speed)]
        if stuck:
            sentences.append(f"Under {' and '.join(stuck)} the motor hardly moved, so that does not count.")
        if self._harm and self.remedy:
            name, method, other, ratio = self._harm
            what = "error" if name == "rmse_rad_s" else "motion after the stop"
            size = f"{ratio:.1f} times that" if ratio >= 1.1 else "larger than"
            harm = f"But under {label(method)} the load's estimated {what} is {size} under {label(other)}."
            sentences += [harm, REMEDIES[self.remedy]]
        return " ".join(sentences)

    def _ranking(self, best: str, speed: Unit) -> str:
        errors, others = self._ranked, list(self._ranked)[1:]
        least = errors[best].mean
        what, source = (" the load", f"estimated, {self.source}") if self._judges_load else ("", self.source)
        opening = f"{label(best)} tracks{what} {'best, ' if others else ''}with {speed.text(least)} RMS ({source})"
        if not others or least == 0:
            return f"{opening}."
        if _is_tie(errors[best], errors[others[0]]):
            return f"{opening}, but {label(others[0])} is within the spread of the repeats."
        ratios = [f"{_lower(errors[method].mean / least)} than {label(method)}" for method in others]
        return f"{opening}: {', '.join(ratios)}."

    def tables(self, display: Display) -> list[ScoreTable]:
        """The motor's scores, then those of position and of the load where they apply."""
        speed, distance = display.speed, display.distance
        motor = _table(
            "Motor",
            {
                method: vars(each) | ({} if each.settles else {"settling_time_s": NEVER})
                for method, each in self.scores.items()
            },
            rmse_rad_s=("RMS error", speed, "The root mean square of the motor's setpoint less its speed."),
            peak_error_rad_s=("Peak error", speed, "The largest difference from the setpoint."),
            settling_time_s=("Settling", MILLISECONDS, SETTLING),
            rms_current_a=(
                "RMS current" if display.effort.name == "A" else "RMS effort",
                display.effort,
                "What heats the motor.",
            ),
        )
        window = f"From a stop until the position stays within ±{distance.text(self.settling_window_rad)} of it."
        position = self.is_positioning and _table(
            "Position",
            {
                method: each | ({"settling_time_s": each["settling_time_s"] or NEVER} if each["overshoot_rad"] else {})
                for method, each in self.position_scores.items()
            },
            following_rad=("Following error", distance, "The root mean square of target less position."),
            final_error_rad=("Final error", distance, "At the end of the worst stop."),
            overshoot_rad=("Overshoot", distance, "How far the motor passed the worst stop."),
            settling_time_s=(f"Into ±{distance.text(self.settling_window_rad)}", MILLISECONDS, window),
        )
        load = bool(self.load_scores) and _table(
            "Load (estimated)",
            self.load_scores,
            rmse_rad_s=("RMS error", speed, "Of the load's speed, which the model estimates from the motor's."),
            ringing_rad=("After the stop", distance, "How far the load still moves, end to end, at the worst stop."),
        )
        return [table for table in (motor, position, load) if table]

    def as_json(self) -> dict[str, object]:
        def plain(figures: Figures) -> dict[str, object]:
            return {method: {k: v and asdict(v) for k, v in each.items()} for method, each in figures.items()}

        return {
            "source": self.source,
            "rmse_rad_s": self.rmse_rad_s,
            "scores": {method: asdict(result) for method, result in self.scores.items()},
            "track": self.track,
            "best": self.best,
            "remedy": self.remedy,
            "window_rad": self.settling_window_rad,
            "position": plain(self.position_scores),
            "load": plain(self.load_scores) or None,
        }


def _is_tie(first: Spread, second: Spread) -> bool:
    """A few repeats can agree by chance, so the wider of the two spreads stands for both."""
    return abs(first.mean - second.mean) <= 2 * max(first.std or 0.0, second.std or 0.0)


def _lower(ratio: float) -> str:
    return f"{ratio:.1f} times lower" if ratio >= 1.05 else "barely lower"


def _table(title: str, figures: Mapping[str, Mapping[str, object]], **columns: tuple[str, Unit, str]) -> ScoreTable:
    def cell(value: object, unit: Unit) -> str:
        return value.text(unit) if isinstance(value, Spread) else str(value or NOT_APPLICABLE)

    return ScoreTable(
        title,
        {f"{heading} ({unit.name})": meaning for heading, unit, meaning in columns.values()},
        {method: [cell(each[name], column[1]) for name, column in columns.items()] for method, each in figures.items()},
    )
