"""A machine in MuJoCo, seen from its motor shaft."""

import math
from importlib import import_module
from types import ModuleType

from icl_core.bench.mechanisms.machine import TICK_S, Machine
from icl_core.bench.mechanisms.mechanism import GRAVITY_M_S2
from icl_core.errors import InputError

SUBSTEPS = 2
_STEP_S = TICK_S / SUBSTEPS
# MuJoCo's default constraints are soft: friction would creep and a pin would stretch.
_FIRM_REFERENCE, _FIRM_IMPEDANCE = f"{2 * _STEP_S} 1", "0.999 0.999 0.001"
_SETTINGS = f"""
<option timestep="{_STEP_S}" gravity="0 0 {-GRAVITY_M_S2}" integrator="implicitfast">
  <flag contact="disable" limit="disable" actuation="disable" sensor="disable" island="disable" autoreset="disable"/>
</option>
<default>
  <joint solreffriction="{_FIRM_REFERENCE}" solimpfriction="{_FIRM_IMPEDANCE}"/>
  <equality solref="{_FIRM_REFERENCE}" solimp="{_FIRM_IMPEDANCE}"/>
</default>"""


def load_mujoco() -> ModuleType:
    try:
        return import_module("mujoco")
    except ModuleNotFoundError as error:
        raise InputError('The mechanisms are simulated in MuJoCo. Run: pip install "mujoco>=3.3"') from error


class Plant:
    """Starts at rest at `start_rad`. Positions are in the capture's frame."""

    def __init__(self, machine: Machine, start_rad: float) -> None:
        mujoco, mechanism = load_mujoco(), machine.mechanism
        self._machine, self._ratio, self._home, self._step = machine, mechanism.ratio, mechanism.home, mujoco.mj_step
        self._model = model = mujoco.MjModel.from_xml_string(
            f"<mujoco>{_SETTINGS}<worldbody>{mechanism.bodies}</worldbody>{mechanism.links}</mujoco>".replace(
                'name="drive"', f'name="drive" armature="{mechanism.rotor_inertia}"'
            )
        )
        model.dof_damping[0] += machine.viscous_nm_s_rad * self._ratio**2
        for restoring in (model.tendon_stiffness, model.jnt_stiffness, model.opt.gravity):
            restoring *= machine.detuning**2
        self._own_friction = float(model.dof_frictionloss[0])
        self._data = data = mujoco.MjData(model)
        data.qpos[:] = mechanism.pose(self._home + start_rad / self._ratio)
        mujoco.mj_forward(model, data)
        self.position_rad, self.speed_rad_s = start_rad, 0.0
        self.holding_nm = float(data.qfrc_bias[0] - data.qfrc_passive[0]) / self._ratio - self._cogging_nm(start_rad)
        self._passed_nm = self.holding_nm
        # A memoryview reads and writes single numbers several times faster than an array.
        self.joints, self.joint_speeds = memoryview(data.qpos), memoryview(data.qvel)
        self._applied, self._friction = data.qfrc_applied.data, model.dof_frictionloss.data
        self._rotor_kg_m2 = mechanism.rotor_inertia / self._ratio**2

    def _cogging_nm(self, position_rad: float) -> float:
        total = 0.0
        for order, share, phase_rad in self._machine.mechanism.cogging:
            total += share * math.sin(order * position_rad + phase_rad)
        return total * self._machine.rated_nm

    def advance(self, torque_nm: float) -> None:
        """By one tick. Stribeck and gear friction set MuJoCo's friction loss, as an applied force could not stick."""
        machine, ratio, before_rad_s = self._machine, self._ratio, self.speed_rad_s
        torque_nm += self._cogging_nm(self.position_rad + before_rad_s * TICK_S / 2)
        stribeck = 1 + machine.breakaway * math.exp(-((before_rad_s / machine.stribeck_rad_s) ** 2))
        friction_nm = stribeck * (machine.coulomb_nm + machine.gear_loss * abs(self._passed_nm))
        self._applied[0], self._friction[0] = torque_nm * ratio, self._own_friction + friction_nm * ratio
        self._step(self._model, self._data, SUBSTEPS)
        self.position_rad, self.speed_rad_s = (self.joints[0] - self._home) * ratio, self.joint_speeds[0] * ratio
        self._passed_nm = torque_nm - self._rotor_kg_m2 * (self.speed_rad_s - before_rad_s) / TICK_S
