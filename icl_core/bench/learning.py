"""What refinement and PI design achieve. Every figure is simulated."""

import math
import statistics
from dataclasses import replace

import numpy as np

from icl_core.control.pi import margins_of
from icl_core.control.plant import LinearPlant, LoopModel
from icl_core.errors import InputError
from icl_core.jobs import SILENT, Job
from icl_core.signals import FeedforwardTable, Limits, PiGains
from icl_core.signals.moves import Ramp
from icl_core.sim.family import Case, benchmark_case, benchmark_moves
from icl_core.sim.inverse import true_inverse
from icl_core.sim.loop import simulate, tracking_rmse_rad_s
from icl_core.sim.rig import Rig, Sensors
from icl_core.sim.rigs import RIGS
from icl_core.workflow.compare import compare
from icl_core.workflow.default_moves import covered_move
from icl_core.workflow.learning.refine import refine
from icl_core.workflow.predict import identify
from icl_core.workflow.session import connect_emulated
from icl_core.workflow.simulated import SimulatedPlayer
from icl_core.workflow.tune import design_pi

Table = dict[str, dict[str, float]]

REFINEMENT_RUNS = 6
REPEATS = 5
FAMILY_LIMITS = Limits(max_speed_rad_s=2.0, max_current_a=1e3, travel_rad=None)  # the family has no current limit
SETTLED = 0.01  # of the speed
OTHER_SEEDS = 10_000  # added to a seed for noise, or for rigs, that no example has seen


def player_of(case: Case, seed: int) -> SimulatedPlayer:
    return SimulatedPlayer(case.rig, FAMILY_LIMITS, case.rate_hz, seed=seed)


def named_rigs(job: Job = SILENT) -> Table:
    """RMSE in rad/s through the emulator. The refined table is scored on fresh runs."""
    table = {}
    for name, named in RIGS.items():
        job.report(f"Refining on the {name} rig")
        with connect_emulated(name) as session:
            known = identify(session.capture())
            move = covered_move(known.captures, session.limits).resampled(session.rate_hz)
            refined = refine(session, known, move, REFINEMENT_RUNS).table
            tables = {"refined": refined, "true inverse": true_inverse(named.rig, move)}
            rmse = compare(session, known, move, ("physics", "icl"), repeats=REPEATS, tables=tables).rmse_rad_s
        ratios = {
            "refined / true": rmse["refined"] / rmse["true inverse"],
            "physics / refined": rmse["physics"] / rmse["refined"],
        }
        table[name] = rmse | ratios
    return table


def refinement(seeds: range, job: Job = SILENT) -> dict[str, float]:
    """The learner sees noisy readings. Its start and its result are then scored without them, under other noise."""
    rows = []
    for done, seed in enumerate(seeds):
        job.report("Refining on random rigs", done / len(seeds))
        case = benchmark_case(seed)
        moves = list(benchmark_moves(seed, case.rate_hz).values())
        move = moves[seed % len(moves)]
        result = refine(player_of(case, seed), identify(case.capture), move, REFINEMENT_RUNS)
        tables = result.runs[0].table, result.table, true_inverse(case.rig, move)
        noises = range(seed + OTHER_SEEDS, seed + OTHER_SEEDS + REPEATS)  # a rig that sticks differs from run to run
        rows.append([np.mean([tracking_rmse_rad_s(case.rig, table, seed=n) for n in noises]) for table in tables])
    start, end, true = np.transpose(rows)
    return {
        "rigs": len(seeds),
        "ended worse": int(np.sum(end > start)),
        "kept the start": int(np.sum(end == start)),
        "start / end": statistics.geometric_mean(start / end),
        "least start / end": float(np.min(start / end)),
        "end / true": statistics.geometric_mean(end / true),
    }


def pi_design(seeds: range, job: Job = SILENT) -> dict[str, float]:
    """The gains as proposed, before any trial could turn them down, on the true rigs."""
    rows = []
    for done, seed in enumerate(seeds):
        job.report("Designing PI gains", done / len(seeds))
        case = benchmark_case(seed)
        gains = design_pi(case.capture).gains
        margins = margins_of(_true_loop(case.rig), gains)
        ramp = FeedforwardTable.without_feedforward(benchmark_moves(seed, case.rate_hz)["ramp"])
        gain = tracking_rmse_rad_s(case.rig, ramp) / tracking_rmse_rad_s(case.rig, ramp, gains)
        stable = margins.gain_margin_db > 0 and settles(case.rig, gains)
        rows.append([stable, margins.phase_margin_deg, margins.gain_margin_db, gain])
    stable_on, phase_deg, gain_db, gains_over_found = np.transpose(rows)
    return {
        "rigs": len(seeds),
        "stable": int(stable_on.sum()),
        "median phase margin": float(np.median(phase_deg)),
        "least phase margin": float(phase_deg.min()),
        "median gain margin": float(np.median(gain_db)),
        "least gain margin": float(gain_db.min()),
        "RMSE found / proposed": statistics.geometric_mean(gains_over_found),
    }


def settles(rig: Rig, gains: PiGains) -> bool:
    """Whether the nonlinear loop is quiet at the end of a long hold and of a long rest, without noise or cogging."""
    quiet = replace(rig, plant=rig.plant._replace(cogging_nm=0.0), sensors=Sensors())
    move = Ramp(1.0, ramp_s=0.1, hold_s=4.0, rest_s=4.0, and_back=False).profile()
    try:
        run = simulate(quiet, FeedforwardTable.without_feedforward(move), gains=gains)
    except InputError:
        return False
    return all(np.ptp(run.velocity_rad_s[np.abs(run.time_s - late_s) < 0.25]) < SETTLED for late_s in (7.8, 11.9))


def _true_loop(rig: Rig) -> LoopModel:
    plant, linear = rig.plant, LinearPlant(rig.plant.inertia_kg_m2)
    if (load := plant.load_inertia_kg_m2) > 0:
        omega = math.sqrt(plant.stiffness_nm_rad / load)
        damping = plant.damping_nm_s_rad / (2 * load * omega)
        linear = LinearPlant(plant.inertia_kg_m2, load / plant.inertia_kg_m2, omega / math.tau, damping)
    return LoopModel(linear, (linear,), rig.sensors.filter_delay_s, plant.current_lag_s, math.inf)
