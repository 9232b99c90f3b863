"""Seeded faults at random moments of a whole session, each judged from the emulator's truth."""

import math
import runpy
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from itertools import cycle, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, NamedTuple

import numpy as np

from icl_core.bench.verdict import Verdict, judge
from icl_core.drive.safety.plan import fastest_rad_s
from icl_core.drive.tmc9660.link import POLL_S
from icl_core.drive.tmc9660.units import Notes
from icl_core.emulator import FAULT_KINDS, LINKS, Board, Emulator, Fault, Switches, hanging
from icl_core.emulator import parameters as ap
from icl_core.emulator.examples import EXAMPLES
from icl_core.emulator.faults import FRAME_FAULTS
from icl_core.errors import DriveError
from icl_core.jobs import SILENT, Job
from icl_core.signals import Capture, FeedforwardTable, Limits, PiGains
from icl_core.signals.moves import SPEED_SHARE, default_move
from icl_core.sim.rigs import ALL_RIGS, RIGS
from icl_core.workflow.default_moves import rigid_feedforward_a
from icl_core.workflow.exporting.export import export
from icl_core.workflow.playing.recorded import recorded_loop
from icl_core.workflow.predict import identify
from icl_core.workflow.session import ChirpOptions, connect_emulated

CHIRP = ChirpOptions(duration_s=10.0)
ACCELERATION_SHARE = 0.4  # of what the current limit allows
POSITION_GAIN_PER_S = 4.0  # about a fifth of the untuned loops' crossover
GIVE_UP_S = 120.0  # after the fault. The port then vanishes, so that a driver that hangs cannot hang the benchmark.
SETTLE_S = 10.0
WEIGHT_NM, HANGING_TRAVEL_RAD = 0.025, (-100.0, 100.0)
ADVISED_CURRENT_GAINS = {ap.TORQUE_P: 1100, ap.TORQUE_I: 2200}
SIZES = {  # ranges, drawn log-uniformly
    "late-reply": (0.01, 1.0),
    "over-voltage": (36.0, 65.0),
    "under-voltage": (9.0, 14.0),
    "over-temperature": (125.0, 160.0),
    "stall": (1.5, 20.0),
    "hard-stop": (0.01, 1.0),
}


class Machine(NamedTuple):
    rig: str  # or one of the example boards
    link: str
    hall: bool = False  # Hall sensors commutate and the encoder measures speed, so a bad encoder means a runaway
    falls: bool = False  # a hanging load, with a brake
    realigns: bool = False  # the chip aligns its encoder at every switch-on, and does not show it
    script: bool = False  # the move is played by an exported script, in place of a session
    position: bool = False  # in the chip's position loop
    mapped: bool = False  # with the model's position terms, from an earlier session whose phase has to be found again

    def __str__(self) -> str:
        kind = f"{'hanging ' * self.falls}{'realigning ' * self.realigns}{self.rig}{' on Hall' * self.hall}"
        how = " in position mode" * self.position + " with a map" * self.mapped
        return f"{'script on ' * self.script}{kind}{how}, {self.link}"


MACHINES = [
    *(Machine(rig, link) for rig, link in product(RIGS, LINKS)),
    *(Machine("bldc", link, hall=True) for link in LINKS),
    *(Machine("bldc", link, hall=True, falls=True) for link in ("uart", "bridge-v1")),
    Machine("bldc", "bridge-v3", realigns=True),
    *map(Machine, EXAMPLES, cycle(("bridge-v3", "uart"))),
    *(Machine(rig, link, script=True) for rig, link in zip(RIGS, ("uart", "bridge-v1", "bridge-v3"), strict=True)),
    Machine("bldc", "bridge-v3", hall=True, script=True),
    Machine("adi-hall", "uart", script=True),
    Machine("adi-spi", "bridge-v3", script=True),
    Machine("arm", "uart", mapped=True),
    Machine("arm", "bridge-v3", position=True, mapped=True),
    Machine("arm", "bridge-v1"),
    Machine("screw", "bridge-v3", mapped=True),
    Machine("screw", "bridge-v1", position=True),
    Machine("stepper", "uart", mapped=True),
    Machine("slide", "uart", position=True),
    Machine("bldc", "bridge-v3", hall=True, position=True),
    Machine("screw", "uart", script=True, position=True, mapped=True),
]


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
    survive = bool(np.random.default_rng([seed, 1]).integers(2))
    switches = Switches(targets_survive=survive, realigns="silently" if machine.realigns else "never")
    brake: Literal["holds", "none"] = "holds" if machine.falls else "none"
    rig, board = EXAMPLES.get(machine.rig) or (ALL_RIGS[machine.rig], Board(hall=machine.hall, brake=brake))
    if machine.rig == "factory-stepper":  # which is refused until its current loop is quicker
        board = replace(board, parameters={**board.parameters, **ADVISED_CURRENT_GAINS})
    if machine.falls:
        rig = hanging(replace(rig, limits=replace(rig.limits, travel_rad=HANGING_TRAVEL_RAD)), WEIGHT_NM)
    return Emulator(rig, machine.link, board=board, switches=switches, seed=seed)


def _accepted_limits(capture: Capture, limits: Limits) -> Limits:
    """Those for which the default move is as fast as usual, or else as fast as the preview accepts."""
    loop = recorded_loop([capture], limits, limits.max_speed_rad_s)
    accepted_rad_s = fastest_rad_s(loop, loop.machine, limits) if loop and loop.machine else math.inf
    return replace(limits, max_speed_rad_s=min(limits.max_speed_rad_s, accepted_rad_s / SPEED_SHARE))


@cache
def _terms(machine: Machine) -> Notes:
    """As the model's tables carry them. They come from a session with an origin of its own."""
    emulator = _emulator(machine, 0)
    emulator.sleep(1.0)
    with connect_emulated(emulator) as session:
        terms = identify([session.capture(), session.capture_ripple()]).position_terms
    return terms.as_notes() if terms else {}


def _session(machine: Machine, emulator: Emulator) -> tuple[Capture, FeedforwardTable, PiGains]:
    """What a user does: connect, check, capture a chirp, run a move with feedforward and leave."""
    with connect_emulated(emulator) as session:
        if session.info.problems:
            session.apply_setup(replace(session.info.setup, shunt_ohm=Switches().shunt_ohm))
        report = session.check()
        session.use_gains(report.starting_gains)
        capture, load = session.capture(CHIRP), report.machine
        acceleration = ACCELERATION_SHARE * session.limits.max_current_a / load.inertia_a_s2_rad
        move = default_move(_accepted_limits(capture, session.limits), acceleration).profile(session.rate_hz)
        table = FeedforwardTable.of(move, rigid_feedforward_a(move, load) + report.holding_a, "physics")
        table = replace(table, notes=_terms(machine)) if machine.mapped else table
        gains = replace(session.gains, position_per_s=POSITION_GAIN_PER_S if machine.position else None)
        session.play(table, gains=gains)
    return capture, table, gains


@cache
def _script(machine: Machine) -> dict[str, Any]:
    """The names in the file that the export writes after an undisturbed session."""
    capture, table, gains = _session(machine, _emulator(machine, 0))
    with TemporaryDirectory() as folder:
        export(path := Path(folder, "play.py"), table, identification=identify(capture), gains=gains)
        return runpy.run_path(str(path))


def _work(machine: Machine, emulator: Emulator) -> None:
    if not machine.script:
        _session(machine, emulator)
        return
    names, port = _script(machine), emulator.open(timeout=POLL_S)
    try:
        names["run_program"](names["PROGRAM"], port, port, names["Console"]())
    except names["IclError"] as error:  # the script has its own copy of that class
        raise DriveError(str(error)) from error


@cache
def _undisturbed_s(machine: Machine) -> float:
    emulator = _emulator(machine, 0)
    _work(machine, emulator)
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
    return strike(*_draw(seed), seed)


def strike(machine: Machine, fault: Fault, seed: int) -> Trial:
    emulator = _emulator(machine, seed)
    emulator.inject(fault)
    emulator.inject(Fault("unplug", at_s=_undisturbed_s(machine) + GIVE_UP_S))
    error = None
    try:
        _work(machine, emulator)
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
