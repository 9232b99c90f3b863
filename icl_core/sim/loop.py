"""The velocity loop closed around a rig: PI plus feedforward, both setpoints sent as staircases."""

import math

import numpy as np
from numpy.random import Generator

from icl_core.errors import InputError
from icl_core.jit import compiled
from icl_core.signals import Array, Capture, FeedforwardTable, Notch, PiGains
from icl_core.signals.arrays import rms
from icl_core.sim import physics
from icl_core.sim.physics import CURRENT, LOAD_POSITION, POSITION, SPEED, advance_current, advance_mechanics
from icl_core.sim.rig import Plant, Rig, Sensors

LEAD_IN_S = 1.0  # a table that starts in motion is approached at its first row for this long


@compiled
def _run(
    plant: Plant,
    sensors: Sensors,
    state: Array,
    kp: float,
    ki: float,
    position_gain: float,
    notch: Array,
    limit_a: float,
    dt_s: float,
    period_s: float,
    target: Array,
    travel: Array,
    feedforward: Array,
    disturbance: Array,
    sample_s: Array,
    start_s: float,
    rng: Generator,
) -> Array:
    """Rows: speed without noise, speed as read, current, position, and the load's speed and position.

    Times count from the first table row. The load's speed is filtered as the motor's is, so both are equally late.
    """
    out = np.empty((6, len(sample_s)))
    smoothing = dt_s / (dt_s + sensors.filter_delay_s / 2)
    memory = math.exp(-dt_s / sensors.speed_noise_time_s) if sensors.speed_noise_time_s > 0 else 0.0
    fresh = sensors.speed_noise_rad_s * math.sqrt(1 - memory**2)
    count_rad = math.tau / sensors.counts_per_turn if sensors.counts_per_turn > 0 else 0.0
    first = second = clean_first = clean = load_first = load = state[SPEED]
    load_at = LOAD_POSITION if plant.load_inertia_kg_m2 > 0 else POSITION  # its speed is the next state
    noise = counted = notch_1 = notch_2 = origin = 0.0
    integral = resting = state[CURRENT] - feedforward[0]  # settled: the PI has absorbed any error in the resting value
    sample = step = 0
    while sample < len(sample_s):
        now_s = start_s + step * dt_s
        row = min(max(int((now_s + dt_s / 2) / period_s + 0.5), 0), len(target) - 1)
        error = target[row] - second - noise
        if position_gain > 0:
            ahead_s = now_s + sensors.filter_delay_s - row * period_s
            origin = state[POSITION] - target[row] * ahead_s if now_s < 0 else origin
            error += position_gain * (origin + travel[row] + target[row] * ahead_s - state[POSITION])
        # The notch is the input less a band-pass, which at rest is zero whatever the integrator holds.
        band = notch[0] * (kp * error + integral - resting) + notch_1
        notch_1 = notch_2 - notch[1] * band
        notch_2 = -notch[0] * (kp * error + integral - resting) - notch[2] * band
        wanted = kp * error + integral - band + feedforward[row]
        command = min(max(wanted, -limit_a), limit_a)
        if command == wanted or error * wanted < 0:
            integral += ki * error * dt_s

        clean_before, second_before, current_before = clean, second, state[CURRENT]
        advance_current(plant, state, command, dt_s)
        current_after = state[CURRENT]
        state[CURRENT] = (current_before + current_after) / 2
        advance_mechanics(plant, state, disturbance[row], dt_s)
        state[CURRENT] = current_after

        metered = state[SPEED]
        if count_rad > 0:
            counts = math.floor(state[POSITION] / count_rad + 0.5)
            metered, counted = (counts - counted) * count_rad / dt_s, float(counts)
        first += smoothing * (metered - first)
        second += smoothing * (first - second)
        clean_first += smoothing * (state[SPEED] - clean_first)
        clean += smoothing * (clean_first - clean)
        load_before = load
        load_first += smoothing * (state[load_at + 1] - load_first)
        load += smoothing * (load_first - load)
        if fresh > 0:
            noise = memory * noise + fresh * rng.standard_normal()

        while sample < len(sample_s) and sample_s[sample] <= now_s + dt_s:
            part = (sample_s[sample] - now_s) / dt_s
            out[0, sample] = clean_before + part * (clean - clean_before)
            out[1, sample] = second_before + part * (second - second_before) + noise
            out[2, sample] = current_before + part * (current_after - current_before)
            out[3, sample] = state[POSITION]
            out[4, sample] = load_before + part * (load - load_before)
            out[5, sample] = state[load_at]
            sample += 1
        step += 1
    return out


def _band_pass(notch: Notch | None, rate_hz: float) -> Array:
    """b0, a1 and a2 of what a notch takes away, with b1 = 0 and b2 = -b0."""
    if notch is None:
        return np.zeros(3)
    angle = math.tau * notch.frequency_hz / rate_hz
    width = notch.width * math.sin(angle)
    return np.asarray(np.array([(1 - notch.depth) * width, -2 * math.cos(angle), 1 - width]) / (1 + width))


def _played(
    rig: Rig, table: FeedforwardTable, gains: PiGains, time_s: Array, disturbance_nm: Array | None, rng: Generator
) -> Array:
    state = physics.at_rest(rig.plant)
    state[[SPEED, physics.LOAD_SPEED, physics.TIP_SPEED]] = table.velocity_rad_s[0]
    lead_in_s = table.period_s if table.velocity_rad_s[0] == 0 else LEAD_IN_S
    rows: Array = _run(
        rig.plant,
        rig.sensors,
        state,
        float(gains.kp_a_s_rad),
        float(gains.ki_a_rad),
        float(gains.position_per_s or 0),
        _band_pass(gains.notch, rig.loop_rate_hz),
        float(rig.current_limit_a),
        1 / rig.loop_rate_hz,
        table.period_s,
        table.velocity_rad_s,
        table.travel_rad,
        table.iq_a,
        np.zeros(len(table)) if disturbance_nm is None else disturbance_nm,
        time_s - table.time_s[0],
        min(time_s[0] - table.time_s[0], 0.0) - lead_in_s,
        rng,
    )
    if not np.isfinite(rows[0]).all():
        raise InputError("The simulated loop is unstable with these gains. Lower them.")
    return rows


def true_load(rig: Rig, table: FeedforwardTable, seed: int = 0) -> tuple[Array, Array]:
    """For scoring: the load's speed, as late as the motor's reported one, and its position, at each row."""
    *_, speed_rad_s, position_rad = _played(rig, table, rig.gains, table.time_s, None, np.random.default_rng(seed))
    return speed_rad_s, position_rad


def simulate(
    rig: Rig,
    table: FeedforwardTable,
    *,
    gains: PiGains | None = None,
    time_s: Array | None = None,
    disturbance_nm: Array | None = None,
    seed: int = 0,
    noisy_readings: bool = True,
) -> Capture:
    """Play a table from a settled start, and record it at `time_s` (by default, the rows' times).

    `disturbance_nm` has one value per row. Without `noisy_readings` the PI still sees the noise, but the record
    does not: that is the velocity which benchmarks score.
    """
    gains = gains or rig.gains
    time_s = table.time_s if time_s is None else time_s
    rng = np.random.default_rng(seed)
    clean, read, current, position, *_ = _played(rig, table, gains, time_s, disturbance_nm, rng)
    if noisy_readings:
        current += rig.sensors.current_noise_a * rng.standard_normal(len(current))
    return Capture(
        time_s,
        read if noisy_readings else clean,
        current,
        np.interp(time_s, table.time_s, table.velocity_rad_s),
        position + table.position_rad[0],
        np.interp(time_s, table.time_s, table.iq_a),
        source="simulated",
        gains=gains,
        current_limit_a=rig.current_limit_a if math.isfinite(rig.current_limit_a) else None,
        effort_unit=table.effort_unit,
    )


def tracking_rmse_rad_s(rig: Rig, table: FeedforwardTable, gains: PiGains | None = None, seed: int = 0) -> float:
    """The benchmarks' score: the target against the filtered velocity without its noise."""
    run = simulate(rig, table, gains=gains, seed=seed, noisy_readings=False)
    return rms(run.velocity_rad_s - table.velocity_rad_s)
