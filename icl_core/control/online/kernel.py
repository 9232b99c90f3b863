"""The equations of `identification.parameters`, one tick at a time. This is the source of the header's C as well.

`Machine.blocks` works on whole moves and many sets of parameters at once; a test holds the two together.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import cast

from icl_core.control.online.constants import Model, Wave
from icl_core.control.online.primitives import nearest, sine, usable
from icl_core.identification.fitting import dynamics, terms
from icl_core.identification.fitting.parameters import FASTEST_DRAG
from icl_core.identification.prompt import STEP

SHORTEST_PERIOD_S, LONGEST_PERIOD_S = 1e-6, 0.1
FASTEST, HARDEST = 1e3, 1e6  # a speed and an acceleration beyond any real ones, which keep every state finite

_PER_RAD, _PI = 1 / math.tau, math.pi
_RESTING, _AT_REST, _EASING = float(dynamics.RESTING), dynamics._AT_REST, dynamics.EASING_CYCLES
_SOFT_EDGE, _STEADY, _FASTEST_DRAG = float(dynamics._SOFT_EDGE), float(dynamics._STEADY), float(FASTEST_DRAG)
_BEND_SPEED, _FARTHEST, _LET_GO = float(terms.BEND_SPEED), terms.FARTHEST, 1 - dynamics.REST_HOLD
gripped = cast(Callable[[float, float], float], dynamics.gripped)
bump = cast(Callable[[float, float], float], dynamics.bump)
drag = cast(Callable[[float], float], dynamics.drag)


@dataclass(slots=True)
class Turns:
    """A position in two parts, so that it is as fine after many turns as in the first."""

    whole: float = 0.0
    part: float = 0.0
    anchored: bool = False


@dataclass(slots=True)
class State:
    period: float = 0.0
    substeps: float = 0.0
    speed: float = 0.0
    grip: float = 0.0
    eased: float = 0.0
    load_grip: float = 0.0
    twist: float = 0.0
    load_gain: float = 0.0  # its speed less the motor's, which keeps its digits at a fast loop's small steps
    load_acceleration: float = 0.0
    started: bool = False
    target: Turns = field(default_factory=Turns)
    measured: Turns = field(default_factory=Turns)


def clipped(value: float, bound: float) -> float:
    return min(max(value, -bound), bound)


def is_period(period_s: float) -> bool:
    return usable(period_s) and period_s >= SHORTEST_PERIOD_S and period_s <= LONGEST_PERIOD_S


def limited_a(model: Model, current_a: float) -> float:
    """Within the current limit, if there is one."""
    return clipped(current_a, model.limit_a) if usable(current_a) else 0.0


def _located(model: Model, turns: Turns, position_rad: float, speed: float, period: float) -> bool:
    """Count whole turns by the speed, as the position may be wrapped. False if it is not known."""
    expected = turns.part + speed * period * model.turns_per_unit
    given = position_rad * _PER_RAD if usable(position_rad) else expected
    whole = nearest(given)
    turns.part = given - whole
    turns.whole = turns.whole + nearest(expected - turns.part) if turns.anchored else whole - model.origin
    turns.anchored = turns.anchored or usable(position_rad)
    return usable(position_rad)


def _within(model: Model, turns: Turns) -> float:
    return min(max(turns.whole + turns.part, model.lowest), model.highest)


def _effort_of(model: Model, wave: Wave, state: State, turns: Turns, ahead: float, acceleration: float) -> float:
    within = _within(model, turns)
    outside = abs(turns.whole + turns.part - within)
    rate = wave.order * model.turns_per_unit * state.speed
    phase = wave.excess * turns.whole + wave.order * turns.part if wave.periodic else wave.order * within
    phase += wave.phase + rate * ahead
    swept = min(abs(2.0 * rate * state.period), 1.0)
    size = wave.amplitude * (1.0 - swept * swept) * (1.0 - swept * swept) * bump(min(wave.fading * outside, 1e3), 0.0)
    value = size * sine(phase) - wave.mean
    if not wave.in_inertia:
        return value
    slope = _PI * rate * state.speed * size * sine(phase + 0.25) if wave.periodic or outside <= 0.0 else 0.0
    return value * acceleration + slope


def _leaning(model: Model, grip: float) -> float:
    return grip + model.asymmetry * abs(grip)


def _friction(model: Model, grip: float, speed: float) -> float:
    return _leaning(model, grip) * (1.0 + model.breakaway * bump(abs(speed) * model.per_stribeck, model.cusp))


def _settle(model: Model, state: State, speed: float) -> None:
    """In the steady state, or the load would ring from the first step."""
    grip = 1.0 if speed > _AT_REST else -1.0 if speed < -_AT_REST else 0.0
    held = model.load_gravity + model.load_coulomb * _leaning(model, grip)
    held += model.load_viscous * speed + model.load_drag * drag(speed)
    state.twist = held / model.stiffness + (model.backlash if held > 0.0 else -model.backlash if held < 0.0 else 0.0)
    state.grip = grip
    state.load_grip = grip
    state.speed = speed
    state.eased = 0.0
    state.load_gain = 0.0
    state.load_acceleration = 0.0


def _pull(model: Model, state: State, span: float, before: float, speed: float, acceleration: float) -> float:
    """What the sprung load takes beyond a rigid one, by a leapfrog step."""
    load_before = before + state.load_gain
    state.load_grip = gripped(state.load_grip, span * load_before * model.per_load_presliding)
    state.twist -= span * state.load_gain
    strain = state.twist - clipped(state.twist, model.backlash)
    swept = span * abs(state.load_gain) + _SOFT_EDGE
    inside = min(state.twist + 0.5 * swept, model.backlash) - max(state.twist - 0.5 * swept, -model.backlash)
    damping = model.damping * (1.0 - max(inside, 0.0) / swept)

    load_speed = speed + state.load_gain + 0.5 * span * (state.load_acceleration - acceleration)
    sliding = speed + min(abs(acceleration) / _STEADY, 1.0) * (load_speed - speed)
    resisting = model.load_coulomb * _friction(model, state.load_grip, sliding)
    resisting += model.load_viscous * load_speed + model.load_drag * drag(load_speed)
    pull = model.stiffness * strain + damping * (0.5 * span * acceleration - state.load_gain) - model.load_gravity
    state.load_acceleration = (pull - resisting) / (1.0 + 0.5 * span * damping)
    state.load_gain += span * (state.load_acceleration - acceleration)
    rigid = acceleration + model.load_viscous * speed + model.load_drag * drag(speed)
    return model.load_inertia * (state.load_acceleration + resisting - rigid)


def _followed(model: Model, state: State, speed: float, acceleration: float) -> float:
    """The terms that have states, as their mean over the period. A slow loop takes several steps, to stay stable."""
    span = state.period / state.substeps
    ahead = 0.5 * (span - state.period)
    total = 0.0
    for _ in range(int(state.substeps)):
        now = speed + ahead * acceleration
        now = now if now * speed > 0.0 else 0.0  # overshooting a stop would flip the friction
        before = min(max(now - 0.5 * span * acceleration, min(state.speed, now)), max(state.speed, now))
        state.grip = gripped(state.grip, span * before * model.per_presliding)
        state.eased += (1.0 - state.eased) * span / (_EASING + 0.5 * span)
        state.eased = state.eased if abs(now) <= _RESTING else 0.0
        total += model.motor_coulomb * _friction(model, state.grip, now)
        total -= state.eased * model.excess_at_rest * _leaning(model, state.grip)
        if model.coupled:
            total += _pull(model, state, span, before, now, acceleration)
        state.speed = now
        ahead += span
    return total / state.substeps


def _viscous(model: Model, speed: float) -> float:
    """Far beyond the capture's speeds, friction that was still falling stays level."""
    near = clipped(speed, _FARTHEST)
    slope = model.viscous + (model.viscous_asymmetry if near > 0.0 else -model.viscous_asymmetry)
    falling = min(slope + model.drag * _FASTEST_DRAG, 0.0) * (near - clipped(near, _FASTEST_DRAG))
    return near * (slope + model.bend / (abs(near) + _BEND_SPEED)) + model.drag * drag(near) - falling


def init(model: Model, state: State, period_s: float, position_rad: float) -> bool:
    """Call before the first step, and after the position has jumped. Give the position with its whole turns.

    False if the period is not from 1 us to 0.1 s. Each step then gives only the current that holds the load.
    """
    state.period = period_s * model.band_hz if is_period(period_s) else 0.0
    state.substeps = nearest(state.period / STEP + 0.5) if is_period(period_s) else 0.0
    _settle(model, state, 0.0)
    state.started = False
    state.target.whole = 0.0
    state.target.part = 0.0
    state.target.anchored = False
    _located(model, state.target, position_rad, 0.0, 0.0)
    state.measured.whole = state.target.whole
    state.measured.part = state.target.part
    state.measured.anchored = state.target.anchored
    return is_period(period_s)


def step(model: Model, state: State, position_rad: float, speed_rad_s: float, acceleration_rad_s2: float) -> float:
    """The feedforward current for one period. Pass the target as it will be LEAD_S from now.

    The position may be wrapped by whole turns. If it is NaN, each term of position takes its average.
    If the speed or the acceleration is NaN, the result only holds the load, and the next good step starts afresh.
    """
    valid = usable(speed_rad_s) and usable(acceleration_rad_s2) and state.substeps > 0.0
    speed = clipped(speed_rad_s * model.per_speed, FASTEST) if valid else 0.0
    acceleration = clipped(acceleration_rad_s2 * (model.per_speed / model.band_hz), HARDEST) if valid else 0.0
    if not (valid and state.started):
        _settle(model, state, speed)
    state.started = valid
    effort = _followed(model, state, speed, acceleration) if valid else 0.0

    carried = model.inertia * acceleration + model.offset
    ripple = 0.0
    if _located(model, state.target, position_rad, speed, state.period):
        carried += model.spring * (_within(model, state.target) - model.centre)
        for wave in model.waves:
            value = _effort_of(model, wave, state, state.target, 0.0, acceleration)
            carried += value
            ripple += value if model.measured_ripple and wave.periodic and not wave.in_inertia else 0.0
    grip = state.grip * (1.0 - _LET_GO * state.eased)
    effort += carried + model.load_friction * grip * abs(carried + effort - model.coulomb * grip)
    return limited_a(model, model.effort_a * (effort + _viscous(model, speed) - ripple))


def ripple_a(model: Model, state: State, measured_position_rad: float) -> float:
    """The periodic loads, such as cogging, at the position that the encoder reads now. Call once after each step.

    Zero unless MEASURED_RIPPLE is set, which leaves them out of the step: they are never counted twice.
    """
    ripple = 0.0
    if model.measured_ripple and _located(model, state.measured, measured_position_rad, state.speed, state.period):
        for wave in model.waves:
            if wave.periodic and not wave.in_inertia:
                ripple += _effort_of(model, wave, state, state.measured, model.current_lag + 0.5 * state.period, 0.0)
    return limited_a(model, model.effort_a * ripple)
