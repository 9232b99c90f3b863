"""A rig's true inverse: the feedforward that its real parameters call for. For scoring and labels only."""

import numpy as np

from icl_core.jit import compiled
from icl_core.signals import Array, FeedforwardTable, Profile
from icl_core.signals.resample import FineMove
from icl_core.sim import physics
from icl_core.sim.loop import LEAD_IN_S
from icl_core.sim.physics import MOTOR_FRICTION, POSITION, SPEED, advance_load, cogging_nm, motor_inertia_kg_m2
from icl_core.sim.rig import Plant, Rig


@compiled
def inverse_torque_nm(plant: Plant, state: Array, velocity: Array, dt_s: float) -> Array:
    """The torque that each step of this motion takes. Advances `state`."""
    torque = np.empty(len(velocity) - 1)
    for step in range(len(torque)):
        state[SPEED] = velocity[step]
        state[POSITION] += dt_s * velocity[step]
        inertial = motor_inertia_kg_m2(plant, state[POSITION]) * (velocity[step + 1] - velocity[step]) / dt_s
        needed = inertial + advance_load(plant, state, dt_s) + cogging_nm(plant, state[POSITION])
        torque[step] = needed / (1 - plant.gear_loss * state[MOTOR_FRICTION] * np.sign(needed))
    return torque


def true_inverse(rig: Rig, profile: Profile) -> FeedforwardTable:
    """Drive the load along the profile and read off the current.

    The rig starts at position zero. Cogging is left out unless the profile states that, as its phase is unknowable.
    """
    profile = profile.evenly()
    plant, filter_s = rig.plant, rig.sensors.filter_delay_s
    if profile.stated_position_rad is None:
        plant = plant._replace(cogging_nm=0.0)
    in_motion = profile.velocity_rad_s[0] != 0
    move = FineMove.of(profile, 1 / rig.loop_rate_hz, filter_s + plant.current_lag_s, LEAD_IN_S * in_motion)
    state = physics.at_rest(plant)
    state[[physics.LOAD_SPEED, physics.TIP_SPEED]] = profile.velocity_rad_s[0]
    iq_a = move.held(inverse_torque_nm(plant, state, move.velocity_rad_s, move.step_s) / plant.torque_constant_nm_a)
    # The filter and the lag smooth as well as delay. Undo that to second order, as far as the rows can carry it.
    spread_s2 = filter_s**2 / 4 + plant.current_lag_s**2 / 2
    iq_a -= min(spread_s2 / profile.period_s**2, 1.0) * np.diff(np.pad(iq_a, 1, mode="edge"), 2)
    return FeedforwardTable.of(profile, iq_a, "true inverse")
