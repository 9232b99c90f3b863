"""What the head is scored on. A table is nearly linear in the head's change, so a move reduces to one matrix."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from icl_core.identification.fitting.dynamics import EASING_CYCLES, REST_HOLD, RESTING
from icl_core.identification.fitting.parameters import SEARCHED, SPREAD, Parameters
from icl_core.identification.machine import Machine
from icl_core.jit import compiled
from icl_core.model.motor.evidence import UNITS
from icl_core.signals import Array, FeedforwardTable, Profile
from icl_core.signals.resample import FineMove
from icl_core.sim.inverse import true_inverse
from icl_core.sim.loop import tracking_rmse_rad_s
from icl_core.sim.rig import SMOOTH, Plant, Rig

BENDING_COST = 0.03
STRONG_COGGING = 0.4  # of the Coulomb friction
EARLIER = (1.0, 0.45, 0.2)  # shares of the true presliding distance
# How far each parameter can move before its slope has changed much.
_STRAIGHT = np.array(
    Parameters(*2 * SPREAD)._replace(
        log_stribeck=0.6, log_presliding=0.7, log_antiresonance=0.1, log_damping=0.6, backlash=0.002, blur=1.0
    )
)
_SUBSTEP_S = 1e-3
_MOST_SUBSTEPS = 24  # in a row


def slope_rows(machine: Machine, move: Profile, wanted_a: Array) -> Array:
    """(rows, columns + 1), in the prompt's units: each column's slope, then what the table misses of `wanted_a`."""
    rows = machine.slopes(move)
    return np.column_stack([rows[:, :-1] * UNITS, wanted_a / machine.prompt.effort_a - rows[:, -1]])


def gram(rows: Array) -> Tensor:
    return torch.from_numpy(rows.T @ rows / len(rows)).float()


def mean_square_error(change: Tensor, grams: Tensor) -> Tensor:
    """(B, K), (B, M, K + 1, K + 1) -> (B, M)."""
    vector = torch.cat([change, -torch.ones_like(change[:, :1])], dim=1).double()[:, None, :, None]
    return (vector.mT @ grams.double() @ vector)[..., 0, 0].clamp_min(0)


def bending(change: Tensor) -> Tensor:
    """(B, K) -> (B,): a cost on changes that are too large for the slopes to hold."""
    sizes = change[:, SEARCHED] * change.new_tensor(UNITS[SEARCHED] / _STRAIGHT[SEARCHED])
    return BENDING_COST * sizes.square().sum(dim=1).log1p()


def wanted_table(rig: Rig, move: Profile, band_hz: float, knows_cogging: bool) -> tuple[FeedforwardTable, bool]:
    """The table to learn, and whether it is the true inverse.

    A table that cannot place strong detents leaves the motor stuck in one, unless its friction sets in early.
    """
    move, plant = move if knows_cogging else Profile(move.time_s, move.velocity_rad_s), rig.plant
    is_caught = not knows_cogging and plant.cogging_nm > STRONG_COGGING * plant.coulomb_nm
    plants = [
        plant._replace(presliding_rad=plant.presliding_rad * share) for share in EARLIER[: None if is_caught else 1]
    ]
    tables = [_eased_inverse(replace(rig, plant=each), move, band_hz) for each in plants]
    best = min(tables, key=lambda table: tracking_rmse_rad_s(rig, table)) if is_caught else tables[0]
    return best, best is tables[0]


def _eased_inverse(rig: Rig, move: Profile, band_hz: float) -> FeedforwardTable:
    """The true inverse, letting go at rest as a prediction does."""
    plant, truth = rig.plant, true_inverse(rig, move)
    fine = FineMove.of(move, move.period_s / 4, rig.sensors.filter_delay_s + plant.current_lag_s)
    speed = fine.step_velocity_rad_s
    steps, is_moving = np.arange(len(speed)), np.abs(speed) > RESTING
    stopped = np.maximum.accumulate(steps * is_moving)
    direction = np.sign(speed[stopped]) * is_moving[stopped]
    excess_nm = (plant.friction_law != SMOOTH) * plant.coulomb_nm * max(1 + plant.breakaway - REST_HOLD, 0.0)
    eased = np.expm1((stopped - steps) * fine.step_s * band_hz / EASING_CYCLES) * excess_nm
    added_nm = fine.held(eased * (direction + plant.asymmetry * np.abs(direction)))
    return replace(truth, iq_a=truth.iq_a + added_nm / plant.torque_constant_nm_a)


def through_loop(rig: Rig, move: Profile, errors: Array) -> Array:
    """The speed error that each column of current errors causes, in the loop linearised along the move."""
    plant, speed = rig.plant, np.abs(move.velocity_rad_s)
    kp, ki = (gain * plant.torque_constant_nm_a for gain in (rig.gains.kp_a_s_rad, rig.gains.ki_a_rad))
    # Friction that falls with speed undoes some of the PI's damping, and at rest friction is a spring.
    ratio = speed / plant.stribeck_rad_s
    falling = plant.coulomb_nm * plant.breakaway * 2 * ratio * np.exp(-(ratio**2)) / plant.stribeck_rad_s
    damping = kp + plant.viscous_nm_s_rad + 2 * plant.drag_nm_s2_rad2 * speed - np.minimum(falling, 0.7 * kp)
    spring = np.where(speed == 0, 0.3 * plant.coulomb_nm / plant.presliding_rad, 0.0)
    substeps = min(2 * math.ceil(move.period_s / _SUBSTEP_S / 2), _MOST_SUBSTEPS)
    lags_s = np.array([plant.current_lag_s, rig.sensors.filter_delay_s / 2, rig.sensors.filter_delay_s / 2])
    torques = np.ascontiguousarray(errors * plant.torque_constant_nm_a)
    return _respond(plant, torques, damping, spring, ki, lags_s, move.period_s / substeps, substeps)


@compiled
def _respond(
    plant: Plant, torques: Array, damping: Array, spring: Array, ki: float, lags_s: Array, dt: float, substeps: int
) -> Array:
    """Backward Euler, which is stable however stiff the rig is. So that it stays so, the lags act outside the loop."""
    out = np.empty_like(torques)
    speed, integral, stuck, twist, load_speed = np.zeros((5, torques.shape[1]))
    lagged, gains = np.zeros((len(lags_s), len(speed))), dt / (dt + lags_s)
    link = plant.damping_nm_s_rad + dt * plant.stiffness_nm_rad
    load = plant.load_inertia_kg_m2 / dt
    follows = link / (load + link) if load > 0 else 1.0
    for row in range(len(out)):
        resistance = plant.motor_inertia_kg_m2 / dt + damping[row] + dt * (ki + spring[row]) + follows * load
        held = 1.0 if spring[row] > 0 else 0.0
        for substep in range(substeps):
            for k in range(len(speed)):
                wound = plant.stiffness_nm_rad * twist[k]
                push = torques[row, k] - ki * integral[k] - spring[row] * stuck[k] - (1 - follows) * wound
                speed[k] = (
                    push + plant.motor_inertia_kg_m2 / dt * speed[k] + follows * load * load_speed[k]
                ) / resistance
                load_speed[k] = follows * speed[k] + (load * load_speed[k] + wound) / (load + link + 1e-300) * (
                    load > 0
                )
                integral[k] += dt * speed[k]
                stuck[k] = held * (stuck[k] + dt * speed[k])
                twist[k] += dt * (speed[k] - load_speed[k])
                seen = speed[k]
                for stage in range(3):
                    seen = lagged[stage, k] = lagged[stage, k] + gains[stage] * (seen - lagged[stage, k])
            if substep + 1 == substeps // 2:
                out[row] = lagged[-1]
    return out
