"""Closed-loop tracking on simulated rigs that the model has never seen: the product's headline figure."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np

from icl_core.control.pi import design_for
from icl_core.identification.machine import Coupling
from icl_core.jobs import SILENT, Job
from icl_core.signals import Array, Capture
from icl_core.sim.family import CHIRP_TOP_HZ, HELD_OUT, Case, benchmark_case, benchmark_moves, held_out_case
from icl_core.sim.inverse import true_inverse
from icl_core.sim.loop import tracking_rmse_rad_s
from icl_core.sim.rig import Plant
from icl_core.workflow.predict import ModelSource, identify

METHODS = ("pi", "physics", "icl-direct", "icl", "true inverse")
GAINS = ("untuned", "well-tuned")
MOVES = ("ramp", "step", "sine")
WORSE = 1.1
CLEAR = 1.25  # a recommendation is judged where one method is this much better than the other
BAND_WIDTHS = 2  # standard deviations
_PHYSICS, _ICL = METHODS.index("physics"), METHODS.index("icl")


def advice_is_right(recommended: str, gain: float) -> bool | None:
    """None unless the model or physics is clearly the better. `gain` is the baseline's error over the model's."""
    return None if 1 / CLEAR <= gain <= CLEAR else recommended == ("icl" if gain > 1 else "physics")


@dataclass(frozen=True)
class Results:
    rmse: Array  # (rigs, gains, moves, methods)
    two_inertias: Array  # (rigs,) 0 or 1, as are the next three
    fast_link: Array
    advice_right: Array  # or NaN where there is no clear winner
    reports_resonance: Array
    antiresonance_error: Array  # relative; NaN unless the rig has one inside the chirp's band, and 1 if it was missed
    in_band: Array  # (rigs,) the share of rows whose band holds the true inverse

    def gains(self, rigs: Array | None = None, gains: int = 0, moves: slice = slice(None)) -> dict[str, float]:
        """For each method, the geometric mean of the physics baseline's RMSE over its own."""
        rmse = self.rmse[slice(None) if rigs is None else rigs > 0, gains, moves]
        ratios = np.exp(np.log(rmse[..., [_PHYSICS]] / rmse).mean(axis=(0, 1)))
        return dict(zip(METHODS, ratios.tolist(), strict=True))

    @property
    def worse_share(self) -> float:
        return float(np.mean(self.rmse[:, 0, :, _ICL] > WORSE * self.rmse[:, 0, :, _PHYSICS]))


def _antiresonance_error(plant: Plant, found: Coupling | None) -> float:
    true_hz = math.sqrt(plant.stiffness_nm_rad / plant.load_inertia_kg_m2) / math.tau if plant.stiffness_nm_rad else 0.0
    if not 0 < true_hz <= CHIRP_TOP_HZ:
        return math.nan
    return 1.0 if found is None else abs(found.antiresonance_hz / true_hz - 1)


def _summary(function: Callable[[Array], np.floating[Any]], values: Array) -> float | None:
    known = values[~np.isnan(values)]
    return float(function(known)) if len(known) else None


def run(make: Callable[[int], Case], seeds: range, model: ModelSource, label: str, job: Job = SILENT) -> Results:
    rows = []
    for done, seed in enumerate(seeds):
        job.report(label, done / len(seeds))
        case = make(seed)
        bare = Capture(case.capture.time_s, case.capture.velocity_rad_s, case.capture.iq_a)
        known = identify(bare, model)
        all_gains = case.rig.gains, design_for(known.loop).gains
        model = known.model  # loaded once
        rmse, in_band = [], []
        for move in benchmark_moves(seed, case.rate_hz).values():
            tables = [*(known.table(move, method) for method in METHODS[:-1]), true_inverse(case.rig, move)]
            rmse.append(
                [[tracking_rmse_rad_s(case.rig, table, gains, seed) for table in tables] for gains in all_gains]
            )
            band_a = BAND_WIDTHS * np.asarray(tables[_ICL].iq_std_a)
            in_band.append(np.mean(np.abs(tables[_ICL].iq_a - tables[-1].iq_a) <= band_a))
        errors, plant, found = np.swapaxes(rmse, 0, 1), case.rig.plant, known.learned.coupling
        gain = geometric_mean(errors[0, :, _PHYSICS] / errors[0, :, _ICL])
        flags = plant.load_inertia_kg_m2 > 0, case.rate_hz > 100, advice_is_right(known.validation.recommended, gain)
        rows.append((errors, *flags, found is not None, _antiresonance_error(plant, found), np.mean(in_band)))
    return Results(*(np.array(column, dtype=np.float64) for column in zip(*rows, strict=True)))


def bench_tracking(
    rigs: int, held_out_rigs: int, first_seed: int = 0, model: ModelSource = None, job: Job = SILENT
) -> dict[str, dict[str, dict[str, float]] | float | None]:
    """Every figure is simulated. Gains are the physics baseline's RMSE over the method's, under the same PI gains."""
    main = run(benchmark_case, range(first_seed, first_seed + rigs), model, "Benchmark rigs", job)
    seeds = range(first_seed, first_seed + held_out_rigs)
    others = {kind: run(partial(held_out_case, kind), seeds, model, f"Rigs with {kind}", job) for kind in HELD_OUT}

    def breakdown(gains: int) -> Iterable[tuple[str, dict[str, float]]]:
        yield "all", main.gains(None, gains)
        subsets = ("rigid", "two inertias", main.two_inertias), ("83 Hz", "160 Hz", main.fast_link)
        for without, having, flags in subsets:
            yield without, main.gains(1 - flags, gains)
            yield having, main.gains(flags, gains)
        for index, move in enumerate(MOVES):
            yield move, main.gains(None, gains, slice(index, index + 1))
        for kind, results in others.items():
            yield f"held out: {kind}", results.gains(None, gains)

    physics = np.exp(np.log(main.rmse[..., _PHYSICS]).mean(axis=(0, 2)))
    return {
        **{name: dict(breakdown(index)) for index, name in enumerate(GAINS)},
        "physics_rmse_untuned": float(physics[0]),
        "physics_rmse_well_tuned": float(physics[1]),
        "share_of_moves_worse_than_physics": main.worse_share,
        "share_of_held_out_moves_worse": float(np.mean([results.worse_share for results in others.values()])),
        "band_coverage": float(main.in_band.mean()),
        "band_coverage_held_out": float(np.mean([results.in_band.mean() for results in others.values()])),
        "share_of_right_recommendations": _summary(np.mean, main.advice_right),
        "share_of_rigid_rigs_with_a_resonance": _summary(np.mean, main.reports_resonance[main.two_inertias == 0]),
        "antiresonance_error_median": _summary(np.median, main.antiresonance_error),
        "antiresonance_error_90th_percentile": _summary(partial(np.quantile, q=0.9), main.antiresonance_error),
    }
