"""The exported filter, compiled, in closed loop at 1 kHz on the benchmark's simulated rigs.

Every method gets the same moves at the same rate. The rig cannot act on a feedforward, so the C runs ahead of the loop.
"""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from icl_core.bench.firmware.build import CompiledFilter, cortex_m4f_bytes
from icl_core.bench.tracking import MOVES, WORSE
from icl_core.control.online.axis import planned
from icl_core.jobs import SILENT, Job
from icl_core.signals import Array, Capture, FeedforwardTable, Profile
from icl_core.sim.family import benchmark_case, benchmark_moves
from icl_core.sim.loop import tracking_rmse_rad_s
from icl_core.workflow.exporting.coefficients import export_coefficients
from icl_core.workflow.known import Identification
from icl_core.workflow.predict import ModelSource, identify

RATE_HZ = 1000.0
METHODS = ("table", "filter", "no look-ahead", "rigid terms", "physics, no look-ahead")
IDLE_TICKS = 250  # firmware runs before the move comes in sight


def _tables(known: Identification, compiled: CompiledFilter, move: Profile) -> list[FeedforwardTable]:
    """Physics, and then each of `METHODS`."""
    machine, physics = known.learned, known.physics

    def targets(lead_s: float) -> Array:
        return planned(move, move.time_s[0] + lead_s + np.arange(-IDLE_TICKS, len(move)) / RATE_HZ, 1 / RATE_HZ)

    ahead, now = targets(machine.lead_s), targets(0.0)
    steady_a = np.interp(ahead[:, 1], machine.speed_rad_s, machine.friction_a) + machine.offset_a
    currents_a = [
        compiled.currents_a(ahead, 1 / RATE_HZ),
        compiled.currents_a(now, 1 / RATE_HZ),
        machine.inertia_a_s2_rad * ahead[:, 2] + steady_a,
        physics.current_a(now[:, 1], now[:, 2]),
    ]
    table = known.table(move)
    return [known.table(move, "physics"), table, *(replace(table, iq_a=each[IDLE_TICKS:]) for each in currents_a)]


def bench_firmware(rigs: int, first_seed: int = 0, model: ModelSource = None, job: Job = SILENT) -> dict[str, object]:
    """Every figure of tracking is simulated. Gains are the physics table's RMSE over the method's, at untuned gains."""
    rmse, two_inertias, steps_s, sizes = [], [], [], []
    for seed in range(first_seed, first_seed + rigs):
        job.report("Benchmark rigs", (seed - first_seed) / rigs)
        case = benchmark_case(seed)
        known = identify(Capture(case.capture.time_s, case.capture.velocity_rad_s, case.capture.iq_a), model)
        model = known.model  # loaded once
        with TemporaryDirectory() as folder:
            export_coefficients(Path(folder, "axis.h"), known)
            compiled = CompiledFilter(Path(folder))
            tables = [_tables(known, compiled, move) for move in benchmark_moves(seed, RATE_HZ).values()]
            sizes.append(cortex_m4f_bytes(Path(folder)))
        rmse.append([[tracking_rmse_rad_s(case.rig, table, None, seed) for table in each] for each in tables])
        two_inertias.append(case.rig.plant.load_inertia_kg_m2 > 0)
        steps_s.append(compiled.step_s)

    errors, sprung = np.array(rmse), np.array(two_inertias)
    gains = np.log(errors[..., :1] / errors[..., 1:])  # (rigs, moves, methods)
    parts = {"all": gains, "rigid": gains[~sprung], "two inertias": gains[sprung]}
    parts |= {move: gains[:, [index]] for index, move in enumerate(MOVES)}
    means = {name: dict(zip(METHODS, np.exp(part.mean((0, 1))).tolist(), strict=True)) for name, part in parts.items()}
    weighed = [size for size in sizes if size]
    return {
        "gain over physics": means,
        "share_of_the_tables_gain_kept": means["all"]["filter"] / means["all"]["table"],
        "share_of_moves_worse_than_physics": float(np.mean(gains[..., METHODS.index("filter")] < -np.log(WORSE))),
        "median_step_ns_on_this_computer": 1e9 * float(np.median(steps_s)),
        "median_cortex_m4f_flash_bytes": int(np.median([flash for flash, _ in weighed])) if weighed else None,
        "largest_cortex_m4f_flash_bytes": max((flash for flash, _ in weighed), default=None),
        "cortex_m4f_state_bytes": max((state for _, state in weighed), default=None),
    }
