"""The terms that have states: friction, and a sprung load that follows the motor. In the prompt's units.

Many sets of parameters run at once, one per SIMD lane, which makes searches and derivatives cheap.
"""

import math

import numpy as np
from numpy.typing import NDArray

from icl_core.identification.fitting.parameters import AT, FASTEST_DRAG, NUDGE, SHAPE, Array32, Parameters
from icl_core.identification.prompt import STEP, STEPS_PER_ROW
from icl_core.jit import compiled, inlined
from icl_core.signals import Array
from icl_core.signals.resample import smoothing_taps

LANES = 16
STIFFEST_GRIP = STEP**2  # a load that stuck more stiffly would chatter from step to step
RESTING = np.float32(1e-3)  # of the peak speed
REST_HOLD = 0.9  # of the sliding friction
EASING_CYCLES = 0.15

# Rows of the lanes' block: constants first, then states.
_MOTOR_COULOMB, _ASYMMETRY, _BREAKAWAY, _PER_STRIBECK, _PER_PRESLIDING, _CUSP, _INERTIA = range(7)
_STIFFNESS, _DAMPING, _BACKLASH, _LOAD_COULOMB, _VISCOUS, _DRAG, _GRAVITY, _EXCESS, _PER_LOAD_PRESLIDING = range(7, 16)
_MOTOR_GRIP, _LOAD_GRIP, _TWIST, _LOAD_SPEED, _LOAD_ACCELERATION, _OUT, _EASED = range(16, 23)
_ROWS = 23
_ONE, _HALF, _SIXTH, _ZERO = np.float32(1), np.float32(0.5), np.float32(1 / 6), np.float32(0)
_NUDGES, _ALL_BUT_LAST = np.pad(np.diag(NUDGE)[SHAPE], ((1, 1), (0, 0))), np.arange(LANES) < LANES - 1
_AT_REST = 0.02
_TAPS = smoothing_taps(STEPS_PER_ROW).astype(np.float32).ravel()
_SOFT_EDGE = np.float32(1.5e-3)  # the twist over which damping sets in at the gap's edge
_STEADY = np.float32(0.02)  # an acceleration


def first_grip(speed: float) -> float:
    return math.copysign(abs(speed) > _AT_REST, speed)


def lanes(sets: Array, coupled: bool | NDArray[np.bool_], first_speed: float, ease: bool = False) -> Array32:
    """The block of constants and starting states for LANES sets of parameters, one per row of `sets`.

    An exact inverse holds the full breakaway friction through a rest, where the least ripple sets the motor creeping.
    With `ease` it lets go to below the sliding friction, at which the motor cannot run on.
    """
    p: Parameters[Array] = Parameters(*sets.T)
    inertia, omega, share = np.exp(p.log_load_inertia), np.exp(p.log_antiresonance), p.load_friction_share * coupled
    block = np.zeros((_ROWS, LANES), np.float32)
    block[:_MOTOR_GRIP] = [
        p.coulomb * (1 - share),
        p.asymmetry,
        p.breakaway,
        np.exp(-p.log_stribeck),
        np.exp(-p.log_presliding),
        p.cusp,
        inertia * coupled,
        omega**2,
        2 * np.exp(p.log_damping) * omega,
        p.backlash,
        p.coulomb * share / inertia,
        p.load_viscous,
        p.load_drag,
        p.load_gravity,
        ease * p.coulomb * (1 + p.breakaway - REST_HOLD * np.minimum(1 + p.breakaway, 1)),
        1 / np.hypot(np.exp(p.log_presliding), STIFFEST_GRIP * p.coulomb * share / inertia),
    ]
    # Start in the steady state, or the load would ring from the first step.
    moving = first_grip(first_speed)
    held = p.load_gravity + block[_LOAD_COULOMB] * (moving + p.asymmetry * abs(moving))
    held += first_speed * (p.load_viscous + p.load_drag * min(abs(first_speed), float(FASTEST_DRAG)))
    block[_MOTOR_GRIP] = block[_LOAD_GRIP] = moving
    block[_TWIST] = held / omega**2 + np.sign(held) * p.backlash
    block[_LOAD_SPEED] = first_speed
    return block


def set_sliding(block: Array32, direction: float) -> None:
    block[_MOTOR_GRIP] = direction


def nudged_lanes(values: Array, coupled: bool, first_speed: float, ease: bool = False) -> Array32:
    """The first lane has these parameters, the next ones each nudge one of `SHAPE`, and the last gives z alone."""
    sets = values + _NUDGES
    sets[-1, AT.coulomb], sets[-1, AT.asymmetry], sets[-1, AT.breakaway] = 1.0, 0.0, 0.0
    return lanes(sets, coupled & _ALL_BUT_LAST, first_speed, ease)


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
def _leaning(block: Array32, lane: int, grip: np.float32) -> np.float32:
    return np.float32(grip + block[_ASYMMETRY * LANES + lane] * abs(grip))


@inlined
def _friction(block: Array32, lane: int, grip: np.float32, speed: np.float32) -> np.float32:
    stribeck = bump(abs(speed) * block[_PER_STRIBECK * LANES + lane], block[_CUSP * LANES + lane])
    level = _ONE + block[_BREAKAWAY * LANES + lane] * stribeck
    return np.float32(_leaning(block, lane, grip) * level)


@compiled
def follow(velocity: Array32, step: np.float32, state: Array32) -> Array32:
    """(steps + 1,) -> (steps, LANES): Coulomb friction, plus what the load takes beyond a rigid one. Advances `state`.

    Leapfrog integration is accurate to second order, so parameters hold on grids of different steps.
    """
    out = np.empty((len(velocity) - 1, LANES), np.float32)
    easing = np.float32(-math.expm1(-step / EASING_CYCLES))
    block = state.ravel().copy()  # flat, with fixed offsets, so that the compiler can vectorise over lanes
    is_rigid = not state[_INERTIA].any()
    for n in range(len(out)):
        before = velocity[n]
        speed, acceleration = _HALF * (before + velocity[n + 1]), (velocity[n + 1] - before) / step
        # Friction that falls with the load's own speed would make a slow cruise ring for ever, at a phase that no
        # table can know. While the motor is steady, the motor's speed sets its level.
        own_say = min(abs(acceleration) / _STEADY, _ONE)
        resting = _ONE if abs(speed) <= RESTING else _ZERO
        for lane in range(LANES):
            slip = step * before * block[_PER_PRESLIDING * LANES + lane]
            grip = block[_MOTOR_GRIP * LANES + lane] = gripped(block[_MOTOR_GRIP * LANES + lane], slip)
            eased = block[_EASED * LANES + lane] = resting * (block[_EASED * LANES + lane] * (_ONE - easing) + easing)
            own = block[_MOTOR_COULOMB * LANES + lane] * _friction(block, lane, grip, speed)
            block[_OUT * LANES + lane] = own - eased * block[_EXCESS * LANES + lane] * _leaning(block, lane, grip)
        if is_rigid:
            for lane in range(LANES):
                out[n, lane] = block[_OUT * LANES + lane]
            continue
        for lane in range(LANES):
            load_before = block[_LOAD_SPEED * LANES + lane]
            load_slip = step * load_before * block[_PER_LOAD_PRESLIDING * LANES + lane]
            load_grip = gripped(block[_LOAD_GRIP * LANES + lane], load_slip)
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
            block[_OUT * LANES + lane] += block[_INERTIA * LANES + lane] * extra
            block[_LOAD_GRIP * LANES + lane] = load_grip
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
