"""A table that makes the load follow the move, within the machine's limits."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from icl_core.control.load.mode import load_mode
from icl_core.control.load.setpoint import Bounds, carries, motor_setpoint, with_speed
from icl_core.identification.machine import Machine
from icl_core.signals import FeedforwardTable, Profile

ATTEMPTS = 4
HALVINGS = 8
TIGHTER = 0.97  # than the last attempt's excess would just need


def load_table(machine: Machine, move: Profile, most_rad_s: float, most_a: float) -> FeedforwardTable:
    """For an even move. One that exceeds a limit by itself, and not only in its corners, is not slowed down."""
    if (mode := load_mode(machine)) is None:
        return machine.table(move)
    if not carries(mode, move):
        return replace(machine.table(move), load_target_rad_s=move.velocity_rad_s)
    speed_rad_s, inertia = move.velocity_rad_s, machine.inertia_a_s2_rad
    cycle = max(round(1 / (mode.antiresonance_hz * move.period_s)), 1)
    lasting_rad_s2 = np.abs(uniform_filter1d(np.gradient(speed_rad_s, move.period_s), cycle)).max()
    friction_a = np.abs(np.interp(speed_rad_s, machine.speed_rad_s, machine.friction_a) + machine.offset_a).max()
    most_rad_s, spare_rad_s2 = max(most_rad_s, np.abs(speed_rad_s).max()), (most_a - friction_a) / inertia
    for _ in range(ATTEMPTS):
        table = machine.table(
            motor_setpoint(machine, mode, move, Bounds(most_rad_s, max(spare_rad_s2, lasting_rad_s2)))
        )
        # Breakaway, ripple and the staircase come on top of what the setpoint allows for.
        peak_a = np.abs(table.iq_a).max()
        if peak_a <= most_a or spare_rad_s2 <= lasting_rad_s2:
            break
        spare_rad_s2 *= TIGHTER * most_a / peak_a
    if peak_a > most_a or np.abs(table.velocity_rad_s).max() > most_rad_s:
        table = _partly(machine, move, table, most_rad_s, most_a)
    return replace(table, load_target_rad_s=speed_rad_s)


def _partly(
    machine: Machine, move: Profile, led: FeedforwardTable, most_rad_s: float, most_a: float
) -> FeedforwardTable:
    """As much of the lead as the limits allow, where rounding cannot meet them: a slow load needs long rests."""
    table = machine.table(move)
    most_a, lead_rad_s = max(most_a, np.abs(table.iq_a).max()), led.velocity_rad_s - move.velocity_rad_s
    if np.abs(led.iq_a).max() <= most_a and np.abs(led.velocity_rad_s).max() <= most_rad_s:
        return led
    share = 0.5
    for halving in range(2, HALVINGS):
        tried = machine.table(with_speed(move, move.velocity_rad_s + share * lead_rad_s))
        fits = np.abs(tried.iq_a).max() <= most_a and np.abs(tried.velocity_rad_s).max() <= most_rad_s
        table, share = tried if fits else table, share + (1 if fits else -1) * 0.5**halving
    return table
