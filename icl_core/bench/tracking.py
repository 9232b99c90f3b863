"""Closed-loop tracking on simulated rigs that the model has never seen: the product's headline figure."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from icl_core.control.pi import design_pi
from icl_core.jobs import SILENT, Job
from icl_core.signals import Array, Capture
from icl_core.sim.family import HELD_OUT, Case, benchmark_case, benchmark_moves, held_out_case
from icl_core.sim.inverse import true_inverse
from icl_core.sim.loop import tracking_rmse_rad_s
from icl_core.workflow.predict import ModelSource, identify

METHODS = ("pi", "physics", "icl-direct", "icl", "true inverse")
GAINS = ("untuned", "well-tuned")
MOVES = ("ramp", "step", "sine")
WORSE = 1.1
BAND_WIDTHS = 2  # standard deviations
_PHYSICS, _ICL = METHODS.index("physics"), METHODS.index("icl")


@dataclass(frozen=True)
class Results:
    rmse: Array  # (rigs, gains, moves, methods)
    two_inertias: Array  # (rigs,) 0 or 1, as are the next two
    fast_link: Array
    recommends_model: Array
    in_band: Array  # (rigs,) the share of rows whose band holds the true inverse

    def gains(self, rigs: Array | None = None, gains: int = 0, moves: slice = slice(None)) -> dict[str, float]:
        """For each method, the geometric mean of the physics baseline's RMSE over its own."""
        rmse = self.rmse[slice(None) if rigs is None else rigs > 0, gains, moves]
        ratios = np.exp(np.log(rmse[..., [_PHYSICS]] / rmse).mean(axis=(0, 1)))
        return dict(zip(METHODS, ratios.tolist(), strict=True))

    @property
    def worse_share(self) -> float:
        return float(np.mean(self.rmse[:, 0, :, _ICL] > WORSE * self.rmse[:, 0, :, _PHYSICS]))

    @property
    def advice_right_share(self) -> float:
        model_won = np.log(self.rmse[:, 0, :, _PHYSICS] / self.rmse[:, 0, :, _ICL]).mean(axis=1) > 0
        return float(np.mean(model_won == (self.recommends_model > 0)))


def run(make: Callable[[int], Case], seeds: range, model: ModelSource, label: str, job: Job = SILENT) -> Results:
    rows = []
    for done, seed in enumerate(seeds):
        job.report(label, done / len(seeds))
        case = make(seed)
        bare = Capture(case.capture.time_s, case.capture.velocity_rad_s, case.capture.iq_a)
        known, all_gains = identify(bare, model), (case.rig.gains, design_pi(bare).gains)
        model = known.model  # loaded once
        rmse, in_band = [], []
        for move in benchmark_moves(seed, case.rate_hz).values():
            tables = [*(known.table(move, method) for method in METHODS[:-1]), true_inverse(case.rig, move)]
            rmse.append(
                [[tracking_rmse_rad_s(case.rig, table, gains, seed) for table in tables] for gains in all_gains]
            )
            band_a = BAND_WIDTHS * np.asarray(tables[_ICL].iq_std_a)
            in_band.append(np.mean(np.abs(tables[_ICL].iq_a - tables[-1].iq_a) <= band_a))
        flags = case.rig.plant.load_inertia_kg_m2 > 0, case.rate_hz > 100, known.validation.recommended == "icl"
        rows.append((np.swapaxes(rmse, 0, 1), *flags, np.mean(in_band)))
    return Results(*(np.array(column, dtype=np.float64) for column in zip(*rows, strict=True)))


def bench_tracking(
    rigs: int, held_out_rigs: int, first_seed: int = 0, model: ModelSource = None, job: Job = SILENT
) -> dict[str, dict[str, dict[str, float]] | float]:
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
        "share_of_right_recommendations": main.advice_right_share,
    }
