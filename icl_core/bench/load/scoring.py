"""The load's true speed error and its ringing, against PI + physics on the same move."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle
from statistics import geometric_mean

import numpy as np

from icl_core.bench.load.machines import KINDS, SLIDE, TWO_INERTIAS, Sprung, sprung
from icl_core.bench.tracking import WORSE
from icl_core.jobs import SILENT, Job
from icl_core.signals import Array, FeedforwardTable, Profile
from icl_core.signals.arrays import rms
from icl_core.workflow.known import Identification
from icl_core.workflow.predict import ModelSource, identify

DRIFTS = (0.05, 0.10)  # of the true frequency: down on even seeds, and up on odd ones
RIGS_A_SEED = 8  # two-inertia rigs are quick
LEAST_RINGING = 1e-5  # of the stroke's speed and travel; a load that sticks has none, which no ratio could hold

type Gains = dict[str, list[float]]  # the physics baseline's figure over each method's, on each move


def _speed_gains(machine: Sprung, known: Identification, move: Profile, factors: dict[str, float]) -> dict[str, float]:
    def error(table: FeedforwardTable, factor: float = 1.0) -> float:
        return rms(machine.play(table, factor)[0] - move.velocity_rad_s)

    physics, load = known.table(move, "physics"), known.table(move, track="load")
    baseline = error(physics)
    gains = {"track motor": baseline / error(known.table(move)), "track load": baseline / error(load)}
    return gains | {name: error(physics, factor) / error(load, factor) for name, factor in factors.items()}


def _ringing_gains(
    machine: Sprung, known: Identification, move: Profile, factors: dict[str, float]
) -> dict[str, float]:
    def ringing(table: FeedforwardTable, factor: float = 1.0) -> Array:
        """The RMS speed, and the travel from end to end, once this table's own move has ended."""
        after = np.flatnonzero(table.wanted.velocity_rad_s)[-1] + 1
        speed_rad_s, position_rad = machine.play(table, factor)
        floor = LEAST_RINGING * np.abs([move.velocity_rad_s, move.travel_rad]).max(axis=1)
        return np.asarray(np.maximum([rms(speed_rad_s[after:]), np.ptp(position_rad[after:])], floor))

    quiet, physics = known.shaped(move), known.table(move, "physics")
    baseline, shaped = ringing(physics), known.table(quiet)
    others = {
        "track load": known.table(move, track="load"),
        "physics, shaped": known.table(quiet, "physics"),
        "shaped, track load": known.table(quiet, track="load"),
    }
    gains = {name: baseline[0] / ringing(table)[0] for name, table in others.items()}
    gains["shaped"], gains["its travel"] = baseline / ringing(shaped)
    return gains | {name: (ringing(physics, factor) / ringing(shaped, factor))[0] for name, factor in factors.items()}


def _row(gains: Gains, judged: str) -> dict[str, float]:
    means = {name: geometric_mean(values) for name, values in gains.items()}
    return means | {"worse": float(np.mean(WORSE * np.array(gains[judged]) < 1)), "moves": len(gains[judged])}


def bench_load(
    seeds: int, first_seed: int = 0, kinds: Sequence[str] = KINDS, model: ModelSource = None, job: Job = SILENT
) -> dict[str, dict[str, dict[str, float]]]:
    """Every figure is simulated, and a geometric mean of the physics baseline's figure over the method's.

    The drifts and the share that is over 10 % `worse` are those of load tracking, and of the model's shaped table.
    A machine in which no resonance is found counts too, with the tables that track the motor.
    """
    counts = {kind: {TWO_INERTIAS: RIGS_A_SEED * seeds, SLIDE: 1}.get(kind, seeds) for kind in kinds}
    speed, smooth, hard = (defaultdict[str, Gains](lambda: defaultdict(list)) for _ in range(3))
    found: dict[str, list[bool]] = defaultdict(list)
    for done, (kind, count) in enumerate(counts.items()):
        for seed in range(first_seed, first_seed + count):
            job.report(kind.capitalize(), (done + (seed - first_seed) / count) / len(counts))
            factors = {f"{drift:.0%} drift": 1 + drift * (1 if seed % 2 else -1) for drift in DRIFTS}
            with sprung(kind, seed) as machine:
                known = identify(machine.capture, model)
                model = known.model  # loaded once
                found[kind].append(known.load_mode is not None)
                groups = (kind, "all", *["all with a resonance"] * found[kind][-1])
                results = [
                    (speed, _speed_gains(machine, known, move, factors)) for move in machine.moves + machine.strokes
                ]
                results += [
                    (table, _ringing_gains(machine, known, move, factors))
                    for table, move in zip(cycle([smooth, hard]), machine.strokes)
                ]
            for table, gains in results:
                for group in groups:
                    for name, gain in gains.items():
                        table[group][name].append(gain)
    rows = [*kinds, *(group for group in ("all", "all with a resonance") if group in speed)]
    return {
        "load's speed error": {row: _row(speed[row], "track load") for row in rows},
        "ringing after a trapezoid": {row: _row(hard[row], "shaped") for row in rows},
        "ringing after an S-curve": {row: _row(smooth[row], "shaped") for row in rows},
        "resonances": {kind: {"machines": len(each), "found": sum(each)} for kind, each in found.items()},
    }
