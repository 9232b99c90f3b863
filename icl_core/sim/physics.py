"""The one physics kernel, behind the emulator, the training data and the benchmarks.

The state is a flat array, indexed by the names below. Integration is semi-implicit Euler, which keeps a resonance
neutrally stable; steps should be shorter than a tenth of the fastest period.
"""

import math

import numpy as np

from icl_core.jit import inlined
from icl_core.signals import Array
from icl_core.sim.rig import DAHL, ELASTIC, LUGRE, SMOOTH, Plant

CURRENT, POSITION, SPEED, LOAD_POSITION, LOAD_SPEED, TIP_POSITION, TIP_SPEED = range(7)
MOTOR_FRICTION, LOAD_FRICTION = 7, 10  # three states each
STATE_SIZE = 13

SMOOTH_TIME_S = 0.05  # the SMOOTH law saturates at a speed of one presliding distance in this time
BRISTLE_TIME_S = 1e-3  # LuGre damping over stiffness
MAXWELL_ELEMENTS = ((0.3, 0.45), (1.2, 0.35), (5.0, 0.2))  # slip distance in presliding distances, share of force


def at_rest(plant: Plant) -> Array:
    """The state with nothing moving, the coupling wound up by gravity, and the current that holds it."""
    state = np.zeros(STATE_SIZE)
    held_nm = plant.gravity_nm + plant.unbalance_nm * math.sin(plant.unbalance_phase_rad)
    state[CURRENT] = held_nm / plant.torque_constant_nm_a
    if plant.load_inertia_kg_m2 > 0:
        twist_rad = held_nm / plant.stiffness_nm_rad + np.sign(held_nm) * plant.backlash_rad
        state[LOAD_POSITION] = state[TIP_POSITION] = -twist_rad
    return state


@inlined
def _friction_nm(plant: Plant, state: Array, at: int, speed: float, dt_s: float) -> float:
    """Advance the friction states from index `at`, and return the whole rig's friction at this speed."""
    magnitude, direction = abs(speed), math.copysign(1.0, speed)
    ratio = magnitude / plant.stribeck_rad_s
    level = 1.0
    if ratio < 20 and plant.breakaway != 0:
        power = ratio * ratio if plant.stribeck_exponent == 2 else ratio**plant.stribeck_exponent
        level += plant.breakaway * math.exp(-power)
    slip = speed * dt_s / plant.presliding_rad
    if plant.friction_law == DAHL:
        state[at] += (state[at] - direction) * math.expm1(-abs(slip))
        grip = state[at] * level
    elif plant.friction_law == LUGRE:
        change = (state[at] - direction * level) * math.expm1(-abs(slip) / level)
        state[at] += change
        grip = state[at] + change / dt_s * BRISTLE_TIME_S
    elif plant.friction_law == SMOOTH:
        grip = math.tanh(speed * SMOOTH_TIME_S / plant.presliding_rad) * level
    elif plant.friction_law == ELASTIC:
        state[at] = min(max(state[at] + slip, -1.0), 1.0)
        grip = state[at] * level
    else:
        grip = 0.0
        for element in range(3):
            distance, share = MAXWELL_ELEMENTS[element]
            state[at + element] = min(max(state[at + element] + slip / distance, -1.0), 1.0)
            grip += share * state[at + element] * level
    viscous = plant.viscous_nm_s_rad * (speed + plant.viscous_asymmetry * magnitude)
    if plant.viscous_exponent != 1 and magnitude > 0:
        viscous *= (magnitude / plant.reference_rad_s) ** (plant.viscous_exponent - 1)
    return float(plant.coulomb_nm * (grip + plant.asymmetry * abs(grip)) + viscous)


@inlined
def _outside_nm(plant: Plant, position: float, speed: float) -> float:
    torque = plant.gravity_nm + plant.spring_nm_rad * position + plant.drag_nm_s2_rad2 * speed * abs(speed)
    if plant.unbalance_nm != 0:
        torque += plant.unbalance_nm * math.sin(plant.unbalance_per_rad * position + plant.unbalance_phase_rad)
    return torque


@inlined
def _inertia_slope_nm(plant: Plant, position: float, speed: float) -> float:
    """What a changing inertia takes at a steady speed: dJ/dθ v² / 2."""
    if plant.inertia_ripple == 0:
        return 0.0
    slope = -plant.inertia_ripple * plant.unbalance_per_rad * plant.motor_inertia_kg_m2
    return slope * math.sin(plant.unbalance_per_rad * position + plant.unbalance_phase_rad) * speed * speed / 2


@inlined
def advance_load(plant: Plant, state: Array, dt_s: float) -> float:
    """Advance all that the motor drives, and return the torque that resists the motor, cogging aside."""
    position, speed = state[POSITION], state[SPEED]
    friction = _friction_nm(plant, state, MOTOR_FRICTION, speed, dt_s)
    swung = _inertia_slope_nm(plant, position, speed)
    if plant.load_inertia_kg_m2 == 0:
        return friction + swung + _outside_nm(plant, position, speed)

    twist = position - state[LOAD_POSITION]
    shaft = 0.0
    if abs(twist) >= plant.backlash_rad:
        shaft = plant.stiffness_nm_rad * (twist - math.copysign(plant.backlash_rad, twist))
        shaft += plant.damping_nm_s_rad * (speed - state[LOAD_SPEED])
    net = shaft - _outside_nm(plant, state[LOAD_POSITION], state[LOAD_SPEED])
    net -= plant.load_friction_share * _friction_nm(plant, state, LOAD_FRICTION, state[LOAD_SPEED], dt_s)
    if plant.tip_inertia_kg_m2 > 0:
        tip = plant.tip_stiffness_nm_rad * (state[LOAD_POSITION] - state[TIP_POSITION])
        tip += plant.tip_damping_nm_s_rad * (state[LOAD_SPEED] - state[TIP_SPEED])
        net -= tip
        state[TIP_SPEED] += dt_s * tip / plant.tip_inertia_kg_m2
        state[TIP_POSITION] += dt_s * state[TIP_SPEED]
    state[LOAD_SPEED] += dt_s * net / plant.load_inertia_kg_m2
    state[LOAD_POSITION] += dt_s * state[LOAD_SPEED]
    return shaft + swung + (1 - plant.load_friction_share) * friction


@inlined
def motor_inertia_kg_m2(plant: Plant, position: float) -> float:
    if plant.inertia_ripple == 0:
        return plant.motor_inertia_kg_m2
    angle = plant.unbalance_per_rad * position + plant.unbalance_phase_rad
    return plant.motor_inertia_kg_m2 * (1 + plant.inertia_ripple * math.cos(angle))


@inlined
def cogging_nm(plant: Plant, position: float) -> float:
    return plant.cogging_nm * math.sin(plant.cogging_per_rad * position) if plant.cogging_nm != 0 else 0.0


@inlined
def advance_current(plant: Plant, state: Array, command_a: float, dt_s: float) -> None:
    """The current loop: a first-order lag, as fast as the voltage left over from back-EMF allows."""
    change = (command_a - state[CURRENT]) * min(dt_s / (plant.current_lag_s + dt_s / 2), 1.0)
    spent_v = plant.resistance_ohm * state[CURRENT] + plant.back_emf_v_s_rad * state[SPEED]
    amperes_per_volt = dt_s / (plant.inductance_h + plant.resistance_ohm * dt_s / 2)
    lowest, highest = -plant.voltage_limit_v - spent_v, plant.voltage_limit_v - spent_v
    state[CURRENT] += min(max(change, lowest * amperes_per_volt), highest * amperes_per_volt)


@inlined
def advance_mechanics(plant: Plant, state: Array, disturbance_nm: float, dt_s: float) -> None:
    """Move the motor under its present current. `disturbance_nm` pushes it forwards."""
    made = plant.torque_constant_nm_a * state[CURRENT]
    torque = made + disturbance_nm - advance_load(plant, state, dt_s) - cogging_nm(plant, state[POSITION])
    torque -= plant.gear_loss * state[MOTOR_FRICTION] * abs(made)
    state[SPEED] += dt_s * torque / motor_inertia_kg_m2(plant, state[POSITION])
    state[POSITION] += dt_s * state[SPEED]
