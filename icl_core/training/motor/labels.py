"""What the solve head is scored on. A table is linear in the head's weights, so a move reduces to one matrix."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from icl_core.jit import compiled
from icl_core.model.motor.evidence import Reading
from icl_core.model.motor.features import FIT
from icl_core.signals import Array, FeedforwardTable, Profile
from icl_core.sim.loop import simulate
from icl_core.sim.rig import SMOOTH, Plant, Rig

_SUBSTEP_S = 1e-3
_MOST_SUBSTEPS = 24  # in a row


def feature_rows(reading: Reading, move: Profile, wanted_a: Array, eased: bool = True) -> Array:
    """(rows, features + 1): each feature's table, then what the adaptive fit misses of `wanted_a`. Prompt units.

    Against an exact inverse, pass `eased=False`: easing off at rest departs from it on purpose.
    """
    fine = reading.fine_move(move)
    rows = fine.held(np.concatenate(list(reading.blocks(fine))))
    missed = wanted_a / reading.prompt.effort_a - rows[:, FIT] - eased * fine.held(reading.easing(fine))
    return np.column_stack([rows, missed])


def gram(rows: Array) -> Tensor:
    return torch.from_numpy(rows.T @ rows / len(rows)).float()


def mean_square_error(weights: Tensor, grams: Tensor) -> Tensor:
    """(B, features), (B, M, features + 1, features + 1) -> (B, M)."""
    change = weights - (torch.arange(weights.shape[1], device=weights.device) == FIT).to(weights.dtype)
    vector = torch.cat([change, -torch.ones_like(change[:, :1])], dim=1).to(grams.dtype)[:, None, :, None]
    return (vector.mT @ grams @ vector)[..., 0, 0].clamp_min(0)


def error_left(rig: Rig, reading: Reading, truth: FeedforwardTable) -> Array:
    """The speed error that the true inverse leaves in the full simulation, once eased at rest as a prediction is.

    Part of it comes from the staircase and the lags, and a table that departs from the inverse can take that back.
    """
    plant, unit_a, fine = rig.plant, reading.prompt.effort_a, reading.fine_move(truth)
    held_a = (plant.friction_law != SMOOTH) * plant.coulomb_nm * (1 + plant.breakaway) / plant.torque_constant_nm_a
    eased = replace(truth, iq_a=truth.iq_a + fine.held(reading.easing(fine, held_a / unit_a)) * unit_a)
    return simulate(rig, eased, noisy_readings=False).velocity_rad_s - truth.velocity_rad_s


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
