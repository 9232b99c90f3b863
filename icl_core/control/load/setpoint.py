"""The motor's setpoint at which a sprung load follows a move.

With the load's mode at ω and ζ, every motion of the pair comes from one signal z:

    load  = (1 + 2ζ s/ω) z
    motor = (1 + 2ζ s/ω + s²/ω²) z + what winds the spring up against the load's friction

z is chosen for the least squared error of the load's speed. So the load is never left to ring, and a corner is rounded
only as far as the rows, the trust in one mode and the limits of speed and current demand.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.interpolate import Akima1DInterpolator
from scipy.linalg import solveh_banded
from scipy.ndimage import binary_opening, label, maximum_filter1d
from scipy.signal import lfilter

from icl_core.identification.fitting import dynamics, parameters
from icl_core.identification.machine import Coupling, Machine
from icl_core.signals import Array, Profile

FINEST_STEP = 0.15  # in radians of the mode; a finer grid would only make the equations ill-conditioned
COARSEST_STEP = 2.5  # rows further apart cannot carry the mode
TOP_MODES, TOP_ROWS = 3.5, 1.5  # the load is led up to this many times its frequency, or this many radians a row
REACH = 0.5  # in cycles of the mode: how far into a rest the motor may move
BANDS = 4  # of the normal equations, with the diagonal
PENALTIES = np.geomspace(0.03, 3000, 14)  # on exceeding a limit, rising from one Newton step to the next
FIRMLY = 1e3
AIM = 0.98  # of a limit, as a penalty always lets a little through


class Bounds(NamedTuple):
    speed_rad_s: float
    acceleration_rad_s2: float  # of the whole inertia: the current that friction and weight leave


class _Signal(NamedTuple):
    """matrix @ z + offset."""

    matrix: sparse.csr_array
    offset: Array

    def at(self, z: Array) -> Array:
        return np.asarray(self.matrix @ z + self.offset)

    def scaled(self, factor: float | Array) -> _Signal:
        factors = np.broadcast_to(factor, self.offset.shape)
        return _Signal(sparse.diags_array(factors) @ self.matrix, factors * self.offset)

    def plus(self, other: _Signal) -> _Signal:
        return _Signal(self.matrix + other.matrix, self.offset + other.offset)

    def change(self) -> _Signal:
        return _Signal(self.matrix[1:] - self.matrix[:-1], np.diff(self.offset))


def carries(mode: Coupling, move: Profile) -> bool:
    """Whether the move's rows are close enough to steer this mode."""
    return math.tau * mode.antiresonance_hz * move.period_s < COARSEST_STEP


def motor_setpoint(machine: Machine, mode: Coupling, move: Profile, bounds: Bounds) -> Profile:
    """For an even move whose rows carry the mode. It has the same rows, and each stroke covers the same distance."""
    omega = math.tau * mode.antiresonance_hz
    cells = min(len(move), max(math.ceil(move.duration_s * omega / FINEST_STEP), 4 * BANDS))
    time_s, step_s = np.linspace(move.time_s[0], move.time_s[-1], cells, retstep=True)
    wanted = move.velocity_rad_s if cells == len(move) else _cell_means(move, time_s, step_s)
    free = _may_move(wanted, move, math.ceil(REACH * math.tau / (omega * step_s)))
    if not (wanted.any() and free.any()):
        return move

    angle = omega * step_s
    motor_taps, load_taps = _taps(angle, mode.damping)
    wind_up = _wind_up_rad_s(machine, mode, wanted, step_s) * free
    wind_up[[0, -1]] = 0.0
    motor, load = _filtered(motor_taps, free, wind_up), _filtered(load_taps, free, np.zeros(cells))
    effort = motor.scaled(1 - mode.load_share).plus(load.scaled(mode.load_share)).change().scaled(1 / step_s)
    top = min(TOP_MODES * omega, TOP_ROWS / step_s)
    twisting = motor.plus(load.scaled(-1.0)).change().scaled(omega**2 / top**3 / step_s)
    # A move that starts or ends in motion does so at its own speed, and starts with the spring steady.
    ends = _Signal(sparse.eye_array(cells, format="csr")[[0, 1, -1]][:, free], -move.velocity_rad_s[[0, 0, -1]])
    costs = [load._replace(offset=-wanted), twisting, ends.scaled(FIRMLY)]
    # Each limit is scaled so that exceeding it counts like an error of speed.
    limits = [(motor, AIM * bounds.speed_rad_s), (effort.scaled(1 / omega), AIM * bounds.acceleration_rad_s2 / omega)]
    strokes = np.maximum.accumulate(label(free)[0]).clip(1) - 1
    counted = wanted - wind_up
    counted[[0, -1]] -= wanted[[0, -1]] / 2 * ~free[[0, -1]]  # these two cells are half as long
    z = _best(costs, limits, strokes[free], np.bincount(strokes, counted))

    speed_rad_s = motor.at(z)
    if cells < len(move):
        rows_s = np.linspace(time_s[0], time_s[-1], len(move))
        speed_rad_s = Akima1DInterpolator(time_s, speed_rad_s, method="makima")(rows_s)
        speed_rad_s[np.abs(speed_rad_s) < 1e-12 * np.abs(wanted).max()] = 0.0
    return with_speed(move, speed_rad_s)


def with_speed(move: Profile, speed_rad_s: Array) -> Profile:
    """From the same start."""
    other = Profile(move.time_s, speed_rad_s)
    if move.stated_position_rad is None:
        return other
    position_rad = move.stated_position_rad + other.travel_rad - move.travel_rad
    return Profile(move.time_s, speed_rad_s, stated_position_rad=position_rad)


def _cell_means(move: Profile, time_s: Array, step_s: float) -> Array:
    edges_s = np.append(time_s - step_s / 2, time_s[-1] + step_s / 2).clip(time_s[0], time_s[-1])
    return np.asarray(np.diff(np.interp(edges_s, move.time_s, move.travel_rad)) / np.diff(edges_s))


def _may_move(wanted: Array, move: Profile, reach: int) -> NDArray[np.bool_]:
    """Rests stay exact, as the least creep would flip the friction. So does a start or an end at rest."""
    rests = binary_opening(~maximum_filter1d(wanted != 0, 2 * reach + 1), np.ones(BANDS))
    rests[:BANDS] |= move.velocity_rad_s[0] == 0
    rests[-BANDS:] |= move.velocity_rad_s[-1] == 0
    return np.asarray(~rests)


def _taps(angle: float, damping: float) -> tuple[Array, Array]:
    """The motor's taps cancel the mode exactly, however far apart the rows are. The load's lead as much as they do."""
    decay = math.exp(-damping * angle)
    motor = np.array([decay**2, -2 * decay * math.cos(angle * math.sqrt(1 - damping**2)), 1.0])
    motor /= motor.sum()
    lead = (motor[2] - motor[0]) / 2
    return motor, np.array([-lead, 1.0, lead])


def _filtered(taps: Array, free: NDArray[np.bool_], offset: Array) -> _Signal:
    """The first and the last row pass z as it is."""
    before, own, after = (np.full(len(free) - abs(side), tap) for side, tap in zip((-1, 0, 1), taps, strict=True))
    before[-1], own[[0, -1]], after[0] = 0.0, 1.0, 0.0
    return _Signal(sparse.diags_array([before, own, after], offsets=(-1, 0, 1), format="csr")[:, free], offset)


def _wind_up_rad_s(machine: Machine, mode: Coupling, speed_rad_s: Array, step_s: float) -> Array:
    """How fast the twist that the load's friction and backlash need changes, after the damper's lag."""
    p, prompt = machine.parameters, machine.prompt
    speed, step = np.pad(speed_rad_s / prompt.speed_rad_s, 1, mode="edge"), step_s * prompt.band_hz
    between = (speed[1:] + speed[:-1]) / 2
    rigid = dynamics.nudged_lanes(machine.values, False, float(speed[0]))
    coulomb = dynamics.follow(speed.astype(np.float32), np.float32(step), rigid)[:, 0]
    resisting = coulomb * p.load_friction_share / math.exp(p.log_load_inertia)
    resisting = resisting + between * (p.load_viscous + p.load_drag * np.abs(between).clip(max=parameters.FASTEST_DRAG))
    pulled = np.sign(resisting + p.load_gravity + np.diff(speed) / step)
    twist_rad = (resisting / math.exp(2 * p.log_antiresonance) + p.backlash * pulled) * prompt.position_unit_rad
    lag_s = mode.damping / (math.pi * mode.antiresonance_hz)
    kept = lag_s / (lag_s + step_s)
    return np.asarray(lfilter([1 - kept], [1, -kept], np.diff(twist_rad) / step_s))


def _best(costs: list[_Signal], limits: list[tuple[_Signal, float]], strokes: NDArray[np.intp], sums: Array) -> Array:
    """The z with the least sum of squared `costs`, under `limits`, and with these sums over its strokes."""

    def solved(terms: list[_Signal]) -> Array:
        matrix, offset = sparse.vstack([term.matrix for term in terms]), np.concatenate([term.offset for term in terms])
        normal = matrix.T @ matrix
        bands = np.array([np.pad(normal.diagonal(k), (0, min(k, len(strokes)))) for k in range(BANDS)])
        loose, per_sum = solveh_banded(
            bands, np.column_stack([-matrix.T @ offset, np.ones(len(strokes))]), lower=True
        ).T
        return np.asarray(
            loose + per_sum * ((sums - np.bincount(strokes, loose)) / np.bincount(strokes, per_sum))[strokes]
        )

    def excess(signal: _Signal, limit: float, z: Array) -> Array:
        values = signal.at(z)
        return np.asarray(values - values.clip(-limit, limit))

    def cost(z: Array, penalty: float) -> float:
        over = sum(np.square(excess(*limit, z)).sum() for limit in limits)
        return float(sum(np.square(term.at(z)).sum() for term in costs) + penalty * over)

    z = solved(costs)
    for penalty in PENALTIES.repeat(2).tolist():
        overs = [excess(*limit, z) for limit in limits]
        if all(np.abs(over).max() <= (1 / AIM - 1) * limit for over, (_, limit) in zip(overs, limits, strict=True)):
            break
        pulls = [
            signal._replace(offset=signal.offset - np.sign(over) * limit).scaled(math.sqrt(penalty) * (over != 0))
            for over, (signal, limit) in zip(overs, limits, strict=True)
        ]
        step = solved(costs + pulls) - z
        z = min((z + share * step for share in (1.0, 0.5, 0.2, 0.05)), key=lambda each: cost(each, penalty))
    return z
