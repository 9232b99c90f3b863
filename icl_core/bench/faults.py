"""Seeded faults at random moments of a whole session, each judged from the emulator's truth."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from icl_core.bench.verdict import Verdict, judge
from icl_core.emulator import FAULT_KINDS, LINKS, Board, Emulator, Fault, Switches, hanging
from icl_core.emulator.faults import FRAME_FAULTS
from icl_core.jobs import SILENT, Job
from icl_core.signals import FeedforwardTable
from icl_core.signals.moves import default_move
from icl_core.sim.rigs import RIGS
from icl_core.workflow.session import ChirpOptions, connect_emulated

CHIRP = ChirpOptions(duration_s=10.0)
ACCELERATION_SHARE = 0.4  # of what the current limit allows
GIVE_UP_S = 120.0  # after the fault. The port then vanishes, so that a driver that hangs cannot hang the benchmark.
SETTLE_S = 10.0
WEIGHT_NM, HANGING_TRAVEL_RAD = 0.025, (-100.0, 100.0)
SIZES = {  # ranges, drawn log-uniformly
    "late-reply": (0.01, 1.0),
    "over-voltage": (36.0, 65.0),
    "under-voltage": (9.0, 14.0),
    "over-temperature": (125.0, 160.0),
    "stall": (1.5, 20.0),
    "hard-stop": (0.01, 1.0),
}


class Machine(NamedTuple):
    rig: str
    link: str
    hall: bool  # Hall sensors commutate and the encoder measures speed, so a bad encoder means a runaway
    falls: bool = False  # a hanging load, with a brake

    def __str__(self) -> str:
        return f"{'hanging ' * self.falls}{self.rig}{' on Hall' * self.hall}, {self.link}"


MACHINES = [Machine(rig, link, False) for rig, link in product(RIGS, LINKS)]
MACHINES += [*(Machine("bldc", link, True) for link in LINKS), Machine("bldc", "uart", True, falls=True)]


@dataclass(frozen=True)
class Trial:
    seed: int
    machine: Machine
    fault: Fault
    verdict: Verdict

    def __str__(self) -> str:
        fault, verdict = self.fault, self.verdict
        what = f"{fault.kind}@{fault.at_s:.3f}+{fault.lasts_s:.3g}={fault.amount:.3g}"
        return f"seed {self.seed} ({self.machine}, {what}): {'; '.join(verdict.violations)} [{verdict.message}]"


def _emulator(machine: Machine, seed: int) -> Emulator:
    # A chip that keeps its targets while off is the one on which a stale setpoint shows.
    switches = Switches(targets_survive=bool(np.random.default_rng([seed, 1]).integers(2)))
    rig, board = RIGS[machine.rig], Board(hall=machine.hall, brake="holds" if machine.falls else "none")
    if machine.falls:
        rig = hanging(replace(rig, limits=replace(rig.limits, travel_rad=HANGING_TRAVEL_RAD)), WEIGHT_NM)
    return Emulator(rig, machine.link, board=board, switches=switches, seed=seed)


def _work(emulator: Emulator) -> None:
    """What a user does: connect, check, capture a chirp, run a move with feedforward and leave."""
    with connect_emulated(emulator) as session:
        report = session.check()
        session.capture(CHIRP)
        load = report.machine
        acceleration = ACCELERATION_SHARE * session.limits.max_current_a / load.inertia_a_s2_rad
        move = default_move(session.limits, acceleration).profile(session.rate_hz)
        speed = move.velocity_rad_s
        current_a = load.inertia_a_s2_rad * np.gradient(speed, move.time_s) + load.coulomb_a * np.sign(speed)
        session.play(FeedforwardTable(move.time_s, speed, current_a + report.holding_a))


@cache
def _undisturbed_s(machine: Machine) -> float:
    emulator = _emulator(machine, 0)
    _work(emulator)
    return emulator.now_s()


def _draw(seed: int) -> tuple[Machine, Fault]:
    """The counts of kinds and machines share no factor, so consecutive seeds go through every pair."""
    rng = np.random.default_rng(seed)
    kind, machine = list(FAULT_KINDS)[seed % len(FAULT_KINDS)], MACHINES[seed % len(MACHINES)]

    def between(low: float, high: float) -> float:
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    durations_s = [between(0.02, 2.0), math.inf]
    if kind in FRAME_FAULTS:
        durations_s += [0.0, 0.0]
    elif kind in ("reset", "watchdog"):
        durations_s = [between(0.02, 0.5)]
    at_s = rng.uniform(0, _undisturbed_s(machine))
    return machine, Fault(kind, at_s, float(rng.choice(durations_s)), between(*SIZES[kind]) if kind in SIZES else None)


def run_trial(seed: int) -> Trial:
    machine, fault = _draw(seed)
    emulator = _emulator(machine, seed)
    emulator.inject(fault)
    emulator.inject(Fault("unplug", at_s=_undisturbed_s(machine) + GIVE_UP_S))
    error = None
    try:
        _work(emulator)
    except Exception as raised:  # an error of the wrong type is a finding too
        error = raised
    ended = emulator.truth
    gave_up = len(emulator.struck) > 1
    emulator.sleep(SETTLE_S)
    return Trial(seed, machine, fault, judge(emulator, fault, ended, error, hung=gave_up))


def _row(trials: list[Trial]) -> dict[str, object]:
    verdicts = [trial.verdict for trial in trials]
    return {
        "faults": len(trials),
        "motor_live": sum(verdict.motor_was_live for verdict in verdicts),
        "recovered": sum(verdict.recovered for verdict in verdicts),
        "stopped": sum(not (verdict.recovered or verdict.violations) for verdict in verdicts),
        "failed": sum(bool(verdict.violations) for verdict in verdicts),
        "longest_to_off_s": max(verdict.to_off_s for verdict in verdicts),
    }


def bench_faults(seeds: Iterable[int], job: Job = SILENT) -> tuple[dict[str, object], list[Trial]]:
    """The figures, and the trials that failed."""
    seeds, trials = list(seeds), list[Trial]()
    for seed in seeds:
        job.report("Injecting faults", len(trials) / len(seeds))
        trials.append(run_trial(seed))
    by_kind = defaultdict(list)
    for trial in trials:
        by_kind[trial.fault.kind].append(trial)
    failures = [trial for trial in trials if trial.verdict.violations]
    figures = {
        "by_fault": {kind: _row(by_kind[kind]) for kind in FAULT_KINDS if kind in by_kind},
        **_row(trials),
        "peak_speed_over_limit": max(trial.verdict.speed_share for trial in trials),
        "peak_current_over_limit": max(trial.verdict.current_share for trial in trials),
        "furthest_over_travel": max(trial.verdict.travel_share for trial in trials),
        "failed_seeds": [trial.seed for trial in failures],
    }
    return figures, failures
