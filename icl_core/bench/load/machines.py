"""Machines with a sprung load, each with its capture, its moves, and a view of where the load really went."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.random import Generator
from scipy.interpolate import CubicSpline
from scipy.optimize import minimize_scalar

from icl_core.bench.mechanisms.cases import MOST_TRAVEL, mechanism_case
from icl_core.bench.mechanisms.loop import RATE_HZ
from icl_core.bench.mechanisms.machine import KNEE_HZ
from icl_core.emulator import Emulator
from icl_core.signals import Array, Capture, FeedforwardTable, Profile
from icl_core.signals.moves import RAMP_SHARE, PointToPoint
from icl_core.sim import physics
from icl_core.sim.excitation import log_uniform
from icl_core.sim.family import benchmark_case, benchmark_moves
from icl_core.sim.loop import true_load
from icl_core.sim.rig import Rig
from icl_core.sim.rigs import RPM, slide
from icl_core.workflow.session import Session, connect_emulated

TWO_INERTIAS, SLIDE = "two inertias", "slide"
KINDS = (TWO_INERTIAS, "belt", "flexible beam", "crane", SLIDE)
STROKE_S, STROKE_SHARES = (0.4, 1.5), (0.5, 0.9)  # the latter of the chirp's peak speed and acceleration
REST_S, CRANE_REST_S = 1.0, 3.0  # around a stroke; each is longer than a cycle of the load
SLIDE_LIMIT_RAD_S = 700 * RPM
SLIDE_STROKES = ((200, 350, 2000), (-120, 250, 3000), (60, 200, 2500), (-25, 150, 2000))  # mm, mm/s, mm/s²
SLIDE_JERK_S = 0.05
WATCH_S = 1e-3

type Play = Callable[[FeedforwardTable, float], tuple[Array, Array]]


@dataclass(frozen=True)
class Sprung:
    """`play` takes a table and a factor on the true frequency, and gives the load's speed and position at each row.

    A table makes the filtered speed meet its target, so the load's speed is taken as late as that.
    """

    capture: Capture
    moves: list[Profile]
    strokes: list[Profile]  # from point to point: in turn an S-curve and a trapezoid
    play: Play


def _strokes(rng: Generator, peak_rad_s: float, rest_s: float, room_rad: float = math.inf) -> list[PointToPoint]:
    """A smooth one, and a trapezoid of the same distance and speed."""
    duration_s = log_uniform(rng, *STROKE_S)
    distance_rad = min(rng.uniform(*STROKE_SHARES) * peak_rad_s * (1 - RAMP_SHARE) * duration_s, room_rad)
    smooth = PointToPoint(distance_rad, duration_s, rest_s=rest_s).by_limits()
    hardest_rad_s2 = rng.uniform(*STROKE_SHARES) * peak_rad_s * math.tau * KNEE_HZ
    return [smooth, replace(smooth, acceleration_rad_s2=hardest_rad_s2, jerk_rad_s3=None)]


def _detuned(rig: Rig, factor: float) -> Rig:
    return replace(rig, plant=rig.plant._replace(stiffness_nm_rad=rig.plant.stiffness_nm_rad * factor**2))


def _two_inertias(seed: int) -> Sprung:
    case = benchmark_case(seed := 2 * seed + 1)
    return Sprung(
        case.capture,
        list(benchmark_moves(seed, case.rate_hz).values()),
        [stroke.profile(case.rate_hz) for stroke in _strokes(np.random.default_rng(seed), 1.0, REST_S)],
        lambda table, factor: true_load(_detuned(case.rig, factor), table, seed),
    )


def _mechanism(kind: str, seed: int) -> Sprung:
    case = mechanism_case(kind, seed)
    covered_rad, rest_s = np.asarray(case.capture.position_rad), CRANE_REST_S if kind == "crane" else REST_S
    shapes = _strokes(
        np.random.default_rng(case.seed), case.machine.speed_rad_s, rest_s, MOST_TRAVEL * np.ptp(covered_rad)
    )

    def play(table: FeedforwardTable, factor: float) -> tuple[Array, Array]:
        run = replace(case, machine=replace(case.machine, detuning=factor)).play(table, table)
        late_s = table.time_s - case.machine.sensors.filter_delay_s
        return CubicSpline(table.time_s, run.load_speed_rad_s)(late_s), run.load_position_rad

    strokes = [replace(stroke, start_rad=float(covered_rad.min())).profile(RATE_HZ) for stroke in shapes]
    return Sprung(case.capture, list(case.moves.values()), strokes, play)


class _WatchedEmulator(Emulator):
    def watch(self, states: list[Array]) -> None:
        """Note the time and the machine's state from now on, until the list is emptied."""
        states.append(np.append(self._bench.machine.state, self._bench.now_s))
        self._bench.at(self._bench.now_s + WATCH_S, lambda: self.watch(states) if states else None)


def _slide(seed: int, stack: ExitStack) -> Sprung:
    named = slide()
    named = replace(named, limits=replace(named.limits, max_speed_rad_s=SLIDE_LIMIT_RAD_S))

    @cache
    def drive(factor: float) -> tuple[_WatchedEmulator, Session]:
        emulator = _WatchedEmulator(replace(named, rig=_detuned(named.rig, factor)), seed=seed)
        session = stack.enter_context(connect_emulated(emulator))
        session.check()
        return emulator, session

    def play(table: FeedforwardTable, factor: float) -> tuple[Array, Array]:
        (emulator, session), states = drive(factor), list[Array]()
        emulator.watch(states)
        run = session.play(table)
        *state, time_s = np.transpose(states)
        states.clear()
        shift_s = _shift_s(run, time_s, state[physics.SPEED])
        speed, position = (
            np.interp(table.time_s + shift_s, time_s, state[at]) for at in (physics.LOAD_SPEED, physics.LOAD_POSITION)
        )
        return speed, position

    session, mm = drive(1.0)[1], math.tau * 1e-3 / (named.limits.lead_m or math.nan)
    strokes = [
        PointToPoint(way * mm, None, -way * mm / 2, speed * mm, rate * mm, jerk, REST_S).profile(session.rate_hz)
        for way, speed, rate in SLIDE_STROKES
        for jerk in (rate * mm / SLIDE_JERK_S, None)
    ]
    return Sprung(session.capture(), [], strokes, play)


def _shift_s(run: Capture, time_s: Array, speed_rad_s: Array) -> float:
    """From the run's clock to the emulator's, at which the motor's true speed lies on the reported one."""

    def misfit(shift_s: float) -> float:
        return float(np.square(np.interp(run.time_s + shift_s, time_s, speed_rad_s) - run.velocity_rad_s).sum())

    nearest_s = min(np.arange(time_s[0], time_s[-1] - run.duration_s, run.period_s) - run.time_s[0], key=misfit)
    return float(minimize_scalar(misfit, bounds=(nearest_s - run.period_s, nearest_s + run.period_s)).x)


@contextmanager
def sprung(kind: str, seed: int) -> Iterator[Sprung]:
    with ExitStack() as stack:
        yield (
            _two_inertias(seed)
            if kind == TWO_INERTIAS
            else _slide(seed, stack)
            if kind == SLIDE
            else _mechanism(kind, seed)
        )
