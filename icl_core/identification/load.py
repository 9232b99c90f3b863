"""The adaptive features: friction and a sprung load that follow the motor's motion, in the prompt's units.

A fixed bank cannot hold a sharp resonance, friction behind the coupling or backlash. This one can, because its
shape is refined on the prompt. Many shapes run at once, one per SIMD lane, which makes searches and derivatives cheap.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from icl_core.identification.prompt import STEPS_PER_ROW
from icl_core.jit import compiled, inlined
from icl_core.signals import Array
from icl_core.signals.resample import smoothing_taps

Array32 = NDArray[np.float32]


class Entry(NamedTuple):
    """One number of a shape."""

    typical: float
    spread: float  # of the weak prior that keeps it sensible when the prompt is silent
    lowest: float
    highest: float
    nudge: float  # the step of its finite difference


ENTRIES = {
    "delay": Entry(0.03, 0.04, -0.15, 0.4, 0.01),  # of the velocity behind the effort; callers apply it
    "coulomb": Entry(0.0, 2.0, 0.0, 10.0, 0.05),
    "asymmetry": Entry(0.0, 0.15, -0.8, 0.8, 0.05),
    "breakaway": Entry(0.25, 0.3, -0.6, 2.5, 0.05),
    "log_stribeck": Entry(math.log(0.06), 0.9, math.log(0.005), math.log(0.6), 0.05),
    "log_presliding": Entry(math.log(0.007), 1.3, math.log(1e-4), math.log(0.5), 0.05),
    "stribeck_cusp": Entry(0.0, 0.5, 0.0, 4.0, 0.1),
    "log_load_inertia": Entry(math.log(0.55), 0.4, -6.0, math.log(0.92), 0.03),  # typical and highest: of the total
    "log_antiresonance": Entry(math.log(6.0), 1.5, math.log(0.3), math.log(24.0), 0.004),
    "log_damping": Entry(math.log(0.09), 0.8, math.log(0.01), math.log(1.0), 0.05),
    "backlash": Entry(0.0, 0.01, 0.0, 0.1, 1.2e-3),
    "load_friction_share": Entry(0.5, 0.3, 0.0, 1.0, 0.02),
    "load_viscous": Entry(0.1, 0.4, 0.0, 4.0, 0.02),
    "load_drag": Entry(0.0, 0.15, 0.0, 2.0, 0.02),
    "load_gravity": Entry(0.0, 0.3, -2.0, 2.0, 0.02),
}
TYPICAL, SPREAD, LOWEST, HIGHEST, NUDGE = np.array(list(ENTRIES.values())).T
DELAY, COULOMB, ASYMMETRY, BREAKAWAY, LOG_STRIBECK, LOG_PRESLIDING, CUSP = range(7)
LOG_INERTIA, LOG_OMEGA, LOG_DAMPING, BACKLASH, FRICTION_SHARE, VISCOUS, DRAG, GRAVITY = range(7, 15)
RIGID_ENTRIES = 7
LANES = 16

# Rows of the lanes' block: constants first, then states.
_MOTOR_COULOMB, _ASYMMETRY, _BREAKAWAY, _PER_STRIBECK, _PER_PRESLIDING, _CUSP, _INERTIA = range(7)
_STIFFNESS, _DAMPING, _BACKLASH, _LOAD_COULOMB, _VISCOUS, _DRAG, _GRAVITY = range(7, 14)
_MOTOR_GRIP, _LOAD_GRIP, _TWIST, _LOAD_SPEED, _LOAD_ACCELERATION, _OUT = range(14, 20)
_ROWS = 20
_ONE, _HALF, _SIXTH, _ZERO = np.float32(1), np.float32(0.5), np.float32(1 / 6), np.float32(0)
_AT_REST = 0.02
_TAPS = smoothing_taps(STEPS_PER_ROW).astype(np.float32).ravel()
_SOFT_EDGE = np.float32(1.5e-3)  # the twist over which damping sets in at the gap's edge
_STEADY = np.float32(0.02)  # an acceleration
FASTEST_DRAG = np.float32(1.5)  # in peak speeds; beyond it drag grows linearly, as nothing is known there


def first_grip(speed: float) -> float:
    return math.copysign(abs(speed) > _AT_REST, speed)


def lanes(shapes: Array, coupled: bool | NDArray[np.bool_], first_speed: float) -> Array32:
    """The block of constants and starting states for LANES shapes, one per row of `shapes`."""
    shape = shapes.T
    inertia, omega = np.exp(shape[LOG_INERTIA]), np.exp(shape[LOG_OMEGA])
    share = shape[FRICTION_SHARE] * coupled
    block = np.zeros((_ROWS, LANES), np.float32)
    block[:_MOTOR_GRIP] = [
        shape[COULOMB] * (1 - share),
        shape[ASYMMETRY],
        shape[BREAKAWAY],
        np.exp(-shape[LOG_STRIBECK]),
        np.exp(-shape[LOG_PRESLIDING]),
        shape[CUSP],
        inertia * coupled,
        omega**2,
        2 * np.exp(shape[LOG_DAMPING]) * omega,
        shape[BACKLASH],
        shape[COULOMB] * share / inertia,
        shape[VISCOUS],
        shape[DRAG],
        shape[GRAVITY],
    ]
    # Start in the steady state, or the load would ring from the first step.
    moving = first_grip(first_speed)
    held = block[_GRAVITY] + block[_LOAD_COULOMB] * (moving + shape[ASYMMETRY] * abs(moving))
    held += first_speed * (shape[VISCOUS] + shape[DRAG] * min(abs(first_speed), FASTEST_DRAG))
    block[[_MOTOR_GRIP, _LOAD_GRIP]] = moving
    block[_TWIST] = held / omega**2 + np.sign(held) * shape[BACKLASH]
    block[_LOAD_SPEED] = first_speed
    return block


def with_nudges(shape: Array) -> Array:
    """The shape itself, then one copy for each entry with that entry nudged."""
    return np.vstack([shape, shape + np.diag(NUDGE)])


@inlined
def gripped(grip: np.float32, slip: np.float32) -> np.float32:
    """A Dahl state after slipping this many presliding distances. Rational, as exp would not vectorise."""
    size = abs(slip)
    gain = _ONE + size * (_HALF + size * _SIXTH)
    return (grip + slip * gain) / (_ONE + size * gain)


@inlined
def bump(ratio: np.float32, cusp: np.float32) -> np.float32:
    """Nearly exp(-ratio²), and more like exp(-ratio) as `cusp` grows."""
    square = ratio * ratio
    return _ONE / (_ONE + cusp * ratio + square * (_ONE + square * (_HALF + square * _SIXTH)))


@inlined
def drag(speed: np.float32) -> np.float32:
    return speed * min(abs(speed), FASTEST_DRAG)


@inlined
def _friction(block: Array32, lane: int, grip: np.float32, speed: np.float32) -> np.float32:
    stribeck = bump(abs(speed) * block[_PER_STRIBECK * LANES + lane], block[_CUSP * LANES + lane])
    level = _ONE + block[_BREAKAWAY * LANES + lane] * stribeck
    return np.float32((grip + block[_ASYMMETRY * LANES + lane] * abs(grip)) * level)


@compiled
def follow(velocity: Array32, step: np.float32, state: Array32) -> Array32:
    """(steps + 1,) -> (steps, LANES): Coulomb friction, plus what the load takes beyond a rigid one. Advances `state`.

    Leapfrog integration is accurate to second order, so a shape holds on grids of different steps.
    """
    out = np.empty((len(velocity) - 1, LANES), np.float32)
    block = state.ravel().copy()  # flat, with fixed offsets, so that the compiler can vectorise over lanes
    for n in range(len(out)):
        before = velocity[n]
        speed, acceleration = _HALF * (before + velocity[n + 1]), (velocity[n + 1] - before) / step
        # Friction that falls with the load's own speed would make a slow cruise ring for ever, at a phase that no
        # table can know. While the motor is steady, the motor's speed sets its level.
        own_say = min(abs(acceleration) / _STEADY, _ONE)
        for lane in range(LANES):
            per_speed = step * block[_PER_PRESLIDING * LANES + lane]
            load_before = block[_LOAD_SPEED * LANES + lane]
            motor_grip = gripped(block[_MOTOR_GRIP * LANES + lane], before * per_speed)
            load_grip = gripped(block[_LOAD_GRIP * LANES + lane], load_before * per_speed)
            twist = block[_TWIST * LANES + lane] + step * (before - load_before)
            gap = block[_BACKLASH * LANES + lane]
            strain = twist - min(max(twist, -gap), gap)
            # The share of this step that is spent outside the gap. A switch would make derivatives jump.
            swept = step * abs(before - load_before) + _SOFT_EDGE
            inside = min(twist + _HALF * swept, gap) - max(twist - _HALF * swept, -gap)
            damping = block[_DAMPING * LANES + lane] * (_ONE - max(inside, _ZERO) / swept)
            viscous, drags = block[_VISCOUS * LANES + lane], block[_DRAG * LANES + lane]

            load_speed = load_before + _HALF * step * block[_LOAD_ACCELERATION * LANES + lane]
            sliding = speed + own_say * (load_speed - speed)
            resisting = block[_LOAD_COULOMB * LANES + lane] * _friction(block, lane, load_grip, sliding)
            resisting += viscous * load_speed + drags * drag(load_speed)
            pull = block[_STIFFNESS * LANES + lane] * strain + damping * (speed - load_before)
            pull -= block[_GRAVITY * LANES + lane]
            load_acceleration = (pull - resisting) / (_ONE + _HALF * step * damping)

            extra = load_acceleration + resisting - acceleration - viscous * speed - drags * drag(speed)
            own = block[_MOTOR_COULOMB * LANES + lane] * _friction(block, lane, motor_grip, speed)
            block[_OUT * LANES + lane] = own + block[_INERTIA * LANES + lane] * extra
            block[_MOTOR_GRIP * LANES + lane], block[_LOAD_GRIP * LANES + lane] = motor_grip, load_grip
            block[_TWIST * LANES + lane] = twist
            block[_LOAD_SPEED * LANES + lane] = load_before + step * load_acceleration
            block[_LOAD_ACCELERATION * LANES + lane] = load_acceleration
        for lane in range(LANES):
            out[n, lane] = block[_OUT * LANES + lane]
    state[:] = block.reshape(state.shape)
    return out


@compiled
def decimated(followed: Array32) -> Array32:
    """`resample.decimate` to a prompt's rows. With every size fixed it vectorises, and is nine times as fast."""
    out, flat = np.empty((len(followed) // STEPS_PER_ROW - 2, LANES), np.float32), followed.ravel()
    for row in range(len(out)):
        block = flat[row * STEPS_PER_ROW * LANES :]
        for lane in range(LANES):
            total = _ZERO
            for tap in range(3 * STEPS_PER_ROW):
                total += _TAPS[tap] * block[tap * LANES + lane]
            out[row, lane] = total
    return out
