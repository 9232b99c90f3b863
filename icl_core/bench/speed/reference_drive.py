"""One drive in our simulator and in motulator, which models the machine, the converter and the current control."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
lazy from motulator.drive import model
lazy from motulator.drive.control import sm

from icl_core.signals import Array, FeedforwardTable, Profile
from icl_core.sim.excitation import clock
from icl_core.sim.inverse import true_inverse
from icl_core.sim.physics import SMOOTH_TIME_S
from icl_core.sim.rig import SMOOTH, Rig, Sensors
from icl_core.sim.rigs import QBL4208_61, SUPPLY_V, bldc

MOTOR = QBL4208_61
ANTIRESONANCE_RAD_S = math.tau * 12


def like_rig(two_inertias: bool) -> Rig:
    """The `bldc` rig without what motulator lacks: friction with memory, cogging and an encoder."""
    rig = bldc(motor=MOTOR).rig
    plant = rig.plant._replace(friction_law=SMOOTH, presliding_rad=0.05, asymmetry=0.0, cogging_nm=0.0)
    if two_inertias:
        load = plant.motor_inertia_kg_m2 - MOTOR.inertia_kg_m2
        plant = plant._replace(
            motor_inertia_kg_m2=MOTOR.inertia_kg_m2,
            load_inertia_kg_m2=load,
            stiffness_nm_rad=load * ANTIRESONANCE_RAD_S**2,
            damping_nm_s_rad=2 * 0.05 * load * ANTIRESONANCE_RAD_S,
            load_friction_share=1.0,
        )
    return replace(rig, plant=plant, sensors=Sensors())


def like_table(duration_s: float) -> FeedforwardTable:
    """Ramps through a reversal, with the rigid rig's feedforward at half strength so that the PI has work too."""
    time_s = clock(duration_s, 160.0)
    corners_s, speeds_rad_s = [0.0, 0.05, 0.2, 0.3, 0.6, 0.7, 0.85], [0, 0, 50, 50, -40, -40, 0]
    move = Profile(time_s, np.interp(time_s, corners_s, speeds_rad_s))
    return FeedforwardTable(time_s, move.velocity_rad_s, true_inverse(like_rig(False), move).iq_a / 2)


class _ChipSpeedLoop:
    """motulator's own PI, behind the chip's velocity filter and its staircases."""

    def __init__(self, rig: Rig, table: FeedforwardTable, shaft_rad_s: Callable[[], float]) -> None:
        self.shaft_rad_s = shaft_rad_s  # motulator would give its observer's speed, which adds a lag of its own
        self.table, self.torque_nm_a, self.step_s = table, rig.plant.torque_constant_nm_a, 1 / rig.loop_rate_hz
        self.smoothing = self.step_s / (self.step_s + rig.sensors.filter_delay_s / 2)
        self.pi = sm.PIController(
            rig.gains.kp_a_s_rad * self.torque_nm_a,
            rig.gains.ki_a_rad * self.torque_nm_a,
            u_max=rig.current_limit_a * self.torque_nm_a,
        )
        self.update = self.pi.update
        self.half_filtered, self.filtered = 0.0, [0.0]

    def compute_output(self, _reference: float, _observed: float) -> float:
        row = min(round((len(self.filtered) - 0.5) * self.step_s / self.table.period_s), len(self.table) - 1)
        self.half_filtered += self.smoothing * (self.shaft_rad_s() - self.half_filtered)
        self.filtered.append(self.filtered[-1] + self.smoothing * (self.half_filtered - self.filtered[-1]))
        feedforward_nm = self.table.iq_a[row] * self.torque_nm_a
        return float(self.pi.compute_output(self.table.velocity_rad_s[row], self.filtered[-1], feedforward_nm))


def motulator_speed_rad_s(rig: Rig, table: FeedforwardTable) -> Array:
    """The filtered speed at each row, under current-vector control at our loop's rate, without PWM ripple."""
    plant = rig.plant

    def friction_per_speed(speed_rad_s: Array) -> Array:
        speed = abs(speed_rad_s) + 1e-9
        level = 1 + plant.breakaway * np.exp(-((speed / plant.stribeck_rad_s) ** 2))
        dry = plant.coulomb_nm * level * np.tanh(speed * SMOOTH_TIME_S / plant.presliding_rad)
        return dry / speed + plant.viscous_nm_s_rad * (speed / plant.reference_rad_s) ** (plant.viscous_exponent - 1)

    if plant.load_inertia_kg_m2:
        coupling = plant.motor_inertia_kg_m2, plant.load_inertia_kg_m2, plant.stiffness_nm_rad, plant.damping_nm_s_rad
        mechanics = model.TwoMassMechanicalSystem(*coupling, friction_per_speed)
    else:
        mechanics = model.MechanicalSystem(plant.motor_inertia_kg_m2, friction_per_speed)
    machine = model.SynchronousMachinePars(
        n_p=MOTOR.pole_pairs,
        R_s=MOTOR.resistance_ohm,
        L_d=MOTOR.inductance_h,
        L_q=MOTOR.inductance_h,
        psi_f=MOTOR.torque_constant_nm_a / (1.5 * MOTOR.pole_pairs),
    )
    converter, sensors = model.VoltageSourceConverter(SUPPLY_V), model.DriveSensors(theta_M=model.Sensor())
    drive = model.Drive(model.SynchronousMachine(machine), mechanics, converter, sensors=sensors)
    loop = _ChipSpeedLoop(rig, table, lambda: mechanics.out.w_M)
    settings = sm.CurrentVectorControllerCfg(
        i_s_max=rig.current_limit_a,
        alpha_c=1 / plant.current_lag_s,
        alpha_ref=rig.loop_rate_hz,  # by default it smooths the current's reference over 1.6 ms, and the chip does not
        T_s=loop.step_s,
        sensorless=False,
    )
    controller = sm.VectorControlSystem(sm.CurrentVectorController(machine, settings), loop)
    controller.set_speed_ref(0.0)  # the speed loop reads the table itself
    model.Simulation(drive, controller, show_progress=False).simulate(t_stop=table.duration_s + loop.step_s)
    return np.interp(table.time_s, np.arange(len(loop.filtered) - 1) * loop.step_s, loop.filtered[1:])
