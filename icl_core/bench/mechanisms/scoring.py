"""How well each method's tables track on the mechanisms."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from icl_core.bench.mechanisms.cases import BAND_HZ, Case, mechanism_case
from icl_core.bench.mechanisms.kinds import GROUPS, KINDS
from icl_core.bench.mechanisms.plant import load_mujoco
from icl_core.bench.tracking import WORSE, advice_is_right
from icl_core.jobs import SILENT, Job
from icl_core.signals import Array
from icl_core.signals.arrays import rms
from icl_core.workflow.known import Identification
from icl_core.workflow.predict import ModelSource, identify

METHODS = ("pi", "physics", "icl")
_PHYSICS, _ICL = METHODS.index("physics"), METHODS.index("icl")

Row = dict[str, float | None]  # None where no machine qualifies


@dataclass(frozen=True)
class Score:
    """Of one machine."""

    rmse_rad_s: Array  # (moves, methods)
    recommended: str
    true_antiresonance_hz: float | None
    found_antiresonance_hz: float | None

    @property
    def gains(self) -> Array:
        """The physics baseline's error over each method's, on each move."""
        return self.rmse_rad_s[:, [_PHYSICS]] / self.rmse_rad_s

    @property
    def advice_is_right(self) -> bool | None:
        return advice_is_right(self.recommended, _geometric_mean(self.gains[:, _ICL]))

    @property
    def in_band(self) -> bool:
        return self.true_antiresonance_hz is not None and self.true_antiresonance_hz <= BAND_HZ[1]

    @property
    def antiresonance_error(self) -> float | None:
        true_hz, found_hz = self.true_antiresonance_hz, self.found_antiresonance_hz
        return None if true_hz is None or found_hz is None else abs(found_hz / true_hz - 1)


def _geometric_mean(values: Array) -> float:
    return float(np.exp(np.log(values).mean()))


def score_case(case: Case, known: Identification) -> Score:
    rmse_rad_s = [
        [rms(case.play(move, known.table(move, method)).motor_speed_rad_s - move.velocity_rad_s) for method in METHODS]
        for move in case.moves.values()
    ]
    coupling = known.learned.coupling
    return Score(
        np.array(rmse_rad_s),
        known.validation.recommended,
        case.machine.mechanism.antiresonance_hz,
        None if coupling is None else float(coupling.antiresonance_hz),
    )


def tracking_row(scores: Sequence[Score]) -> Row:
    gains = np.concatenate([score.gains for score in scores])
    advice = [score.advice_is_right for score in scores if score.advice_is_right is not None]
    return {
        **{method: _geometric_mean(gains[:, index]) for index, method in enumerate(METHODS)},
        "worse": float(np.mean(WORSE * gains[:, _ICL] < 1)),
        "clear": len(advice),
        "right": float(np.mean(advice)) if advice else None,
    }


def coupling_row(scores: Sequence[Score]) -> Row:
    def median_error(in_band: bool) -> float | None:
        errors = [s.antiresonance_error for s in scores if s.in_band == in_band and s.antiresonance_error is not None]
        return float(np.median(errors)) if errors else None

    found = [score for score in scores if score.found_antiresonance_hz is not None]
    return {
        "reported": len(found) / len(scores),
        "in band": sum(score.in_band for score in scores),
        "found": sum(score.in_band for score in found),
        "error": median_error(True),
        "error above": median_error(False),
    }


def bench_mechanisms(
    seeds: int, first_seed: int = 0, model: ModelSource = None, job: Job = SILENT
) -> dict[str, dict[str, Row]]:
    """Every figure is simulated.

    Tracking: each method's gain over physics; the share of moves where the model is `worse`; and, of the machines with
    a `clear` winner, the share where the recommendation is `right`. Coupling: the share of machines where one is
    `reported`; how many antiresonances lie `in band`, how many of those were `found`, and the median relative errors.
    """
    load_mujoco()
    scores: dict[str, list[Score]] = {kind: [] for kind in KINDS}
    for done, (kind, seed) in enumerate(product(KINDS, range(first_seed, first_seed + seeds))):
        job.report(kind.capitalize(), done / (seeds * len(KINDS)))
        case = mechanism_case(kind, seed)
        known = identify(case.capture, model)
        model = known.model  # loaded once
        scores[kind].append(score_case(case, known))
    for group, kinds in {**GROUPS, "all": KINDS}.items():
        scores[group] = [score for kind in kinds for score in scores[kind]]
    return {
        "tracking": {name: tracking_row(some) for name, some in scores.items()},
        "coupling": {name: coupling_row(some) for name, some in scores.items() if name != "all"},
    }
