"""The drive's velocity loop closed around a MuJoCo machine, as `sim.loop` closes it around a rig."""

import math
from dataclasses import dataclass

import numpy as np

from icl_core.bench.mechanisms.machine import TICK_S, Machine
from icl_core.bench.mechanisms.plant import Plant
from icl_core.errors import InputError
from icl_core.signals import Array, Capture, FeedforwardTable

RATE_HZ = 160.0
_TICKS_A_ROW = round(1 / RATE_HZ / TICK_S)
_NUDGE_S = 1e-5


@dataclass(frozen=True)
class Run:
    """One value for each row of the table. The load is referred to the motor shaft, in the capture's frame."""

    capture: Capture  # all that a predictor may see
    motor_speed_rad_s: Array  # filtered, without noise
    load_speed_rad_s: Array  # neither filtered nor noisy
    load_position_rad: Array


def play(machine: Machine, table: FeedforwardTable, start_rad: float = 0.0, seed: int = 0) -> Run:
    """From a settled rest. Each row is held for one period, centred on its time."""
    if not math.isclose(table.period_s * RATE_HZ, 1, rel_tol=1e-6):
        raise InputError(f"The mechanisms play tables of {RATE_HZ:g} Hz. Resample the move.")
    plant, sensors, rng = Plant(machine, start_rad), machine.sensors, np.random.default_rng(seed)
    kp, ki, limit_a = machine.gains.kp_a_s_rad, machine.gains.ki_a_rad, machine.current_limit_a
    smoothing = TICK_S / (TICK_S + sensors.filter_delay_s / 2)
    left = math.exp(-TICK_S / machine.current_lag_s)  # of a step in current, after a tick
    mean_left = (1 - left) * machine.current_lag_s / TICK_S
    count_rad = math.tau / sensors.counts_per_turn
    noises = (sensors.speed_noise_rad_s * rng.standard_normal((len(table), _TICKS_A_ROW))).tolist()

    current = plant.holding_nm / machine.torque_constant_nm_a
    integral = current - float(table.iq_a[0])  # settled: the PI has absorbed any error in the resting value
    first = second = clean_first = clean = 0.0
    true_rad = start_rad
    counted_rad = count_rad * round(start_rad / count_rad)
    readings, states = [], []
    for target, feedforward, row_noise in zip(table.velocity_rad_s.tolist(), table.iq_a.tolist(), noises, strict=True):
        for tick, noise in enumerate(row_noise):
            if tick == _TICKS_A_ROW // 2:
                readings.append((second + noise, current, counted_rad, clean))
                states.append((plant.joints.tolist(), plant.joint_speeds.tolist()))
            error = target - second - noise
            wanted = kp * error + integral + feedforward
            command = min(max(wanted, -limit_a), limit_a)
            if command == wanted or error * wanted < 0:
                integral += ki * error * TICK_S
            plant.advance(machine.torque_constant_nm_a * (command + mean_left * (current - command)))
            current = command + left * (current - command)

            before_rad, counted_rad = counted_rad, count_rad * round(plant.position_rad / count_rad)
            first += smoothing * ((counted_rad - before_rad) / TICK_S - first)
            second += smoothing * (first - second)
            before_rad, true_rad = true_rad, plant.position_rad  # metered alike, so that both are equally late
            clean_first += smoothing * ((true_rad - before_rad) / TICK_S - clean_first)
            clean += smoothing * (clean_first - clean)

    read_rad_s, iq_a, position_rad, clean_rad_s = np.array(readings).T
    iq_a = iq_a + sensors.current_noise_a * rng.standard_normal(len(table))
    mechanism, (joints, speeds) = machine.mechanism, np.swapaxes(states, 0, 1)
    nudged = mechanism.load(joints + _NUDGE_S * speeds) - mechanism.load(joints - _NUDGE_S * speeds)
    return Run(
        Capture(table.time_s, read_rad_s, iq_a, position_rad=position_rad),
        clean_rad_s,
        mechanism.ratio * nudged / (2 * _NUDGE_S),
        mechanism.ratio * (mechanism.load(joints) - mechanism.home),
    )
