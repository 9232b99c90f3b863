"""All that happens between two frames, compiled: sensors, controllers, power stage, supply and RAMDebug.

It stays in one file because numba's cache notices a change only in the file of the function that is called.
"""

import math
from typing import Any

from icl_core.emulator import memory as mem
from icl_core.emulator import parameters as ap
from icl_core.emulator.memory import Biquad, Machine
from icl_core.jit import compiled
from icl_core.sim.physics import (
    CURRENT,
    LOAD_POSITION,
    LOAD_SPEED,
    POSITION,
    SPEED,
    advance_current,
    advance_mechanics,
)

HALL_WIRING_OFFSET = 4  # with the direction inverted, as in ADI's QBL4208 examples
FREEWHEEL_S = 1e-4
BRAKE_TRAVEL_S = 0.02
SOURCE_OHM, SOURCE_RISE_V_S, CHOPPER_OHM, IDLE_CURRENT_A = 0.05, 2000.0, 10.0, 0.06
THERMAL_TIME_S, RISE_C_PER_A2 = 0.5, 0.6
IIT_WRAP_A2_MS = 2**32 / 1e4  # the second erratum
EXTERNAL_SENSOR_COUNTS = 20_000


@compiled
def _clamp(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@compiled
def _round(value: float) -> int:
    return math.floor(value + 0.5)


@compiled
def _int32(value: int) -> int:
    return ((value + 2**31) & 0xFFFF_FFFF) - 2**31


@compiled
def _normal(m: Machine) -> float:
    m.noise_drawn = (m.noise_drawn + 1) % mem.NOISE_SAMPLES
    return m.noise[m.noise_drawn]


@compiled
def _filtered(f: Biquad, x: float) -> float:
    y = f.b0 * x + f.b1 * f.x1 + f.b2 * f.x2 + f.a1 * f.y1 + f.a2 * f.y2
    y = _clamp(y, 2.0**31) if abs(y) > 1e-30 else 0.0  # denormal numbers are slow
    f.x2, f.x1, f.y2, f.y1 = f.x1, x, f.y1, y
    return y


# Sensors


@compiled
def _rotor_rad(m: Machine) -> float:
    """The true electrical angle."""
    return m.bench.pole_pairs * m.state[POSITION] + m.bench.rotor_phase_rad


@compiled
def _hall_sectors(m: Machine) -> float:
    wiring = 1.0 if m.memory[ap.HALL_INVERTED] else -1.0
    return m.bench.has_hall * wiring * _rotor_rad(m) * 6 / math.tau


@compiled
def _hall_rad(m: Machine, exact: bool) -> float:
    """The electrical angle by the Hall sensors. Unless it is exact, the middle of their sector."""
    sectors = _hall_sectors(m) + m.memory[ap.HALL_SECTOR_OFFSET] - HALL_WIRING_OFFSET
    return (sectors if exact else math.floor(sectors) + 0.5) * math.tau / 6


@compiled
def _believed_rad(m: Machine) -> float:
    """The electrical angle that the chip commutates on."""
    loop, memory = m.loop, m.memory
    counted_rad = memory[ap.POLE_PAIRS] * m.bench.encoder_counts / loop.encoder_steps * math.tau
    if loop.awaits_edge == 1:
        loop.awaits_edge, loop.first_sector = 2, math.floor(_hall_sectors(m))
    if loop.awaits_edge and math.floor(_hall_sectors(m)) != loop.first_sector:
        loop.awaits_edge, loop.angle_offset_rad = 0, _hall_rad(m, True) - counted_rad
        memory[ap.ABN_INIT_STATE] = ap.INIT_DONE
    if loop.sensor_mode == ap.HALL or loop.awaits_edge:
        return _hall_rad(m, memory[ap.HALL_EXTRAPOLATION] != 0)
    return counted_rad + loop.angle_offset_rad


@compiled
def _sensor(m: Machine, selection: int) -> tuple[float, float]:
    """A sensor's position in edges, and the chip's counts per edge."""
    commutating = m.loop.sensor_mode if selection == ap.FROM_COMMUTATION else ap.OFF
    if selection == (ap.FROM_SPI if m.bench.has_spi else ap.FROM_ABN):
        return m.bench.encoder_counts, m.loop.direction
    if selection == ap.FROM_HALL:
        return _hall_sectors(m), m.loop.direction
    if commutating == (ap.SPI if m.bench.has_spi else ap.ABN):
        per_edge = ap.ELECTRICAL_COUNTS * m.memory[ap.POLE_PAIRS] / m.loop.encoder_steps
        return m.bench.encoder_counts, m.loop.direction * per_edge
    if commutating == ap.HALL:
        return _hall_sectors(m), m.loop.direction * ap.ELECTRICAL_COUNTS / 6
    if commutating == ap.OPEN_VOLTAGE or commutating == ap.OPEN_CURRENT:
        return m.loop.field_rad * ap.ELECTRICAL_COUNTS / math.tau, m.loop.direction
    return 0.0, 1.0


@compiled
def _time_edges(m: Machine, dt_s: float) -> None:
    """The period meter. It knows nothing between edges, and has no speed to give at a reversal."""
    meter, selection = m.loop.meter, m.memory[ap.VELOCITY_SENSOR]
    edges, _ = _sensor(m, selection)
    source = 1 + selection + (8 * m.loop.sensor_mode if selection == ap.FROM_COMMUTATION else 0)
    if source != meter.source:
        meter.source, meter.edges, meter.counted, meter.edges_per_s = source, edges, math.floor(edges), 0.0
    crossed = math.floor(edges) - math.floor(meter.edges)
    if crossed != 0:
        rate, direction = (edges - meter.edges) / dt_s, math.copysign(1.0, crossed)
        edge_s = m.time_s - (edges - math.floor(edges) - (crossed < 0)) / rate
        if abs(crossed) > 1:
            meter.edges_per_s = rate
        else:
            meter.edges_per_s = direction / max(edge_s - meter.edge_s, 1e-9) if direction == meter.direction else 0.0
        meter.edge_s, meter.direction = edge_s, direction
    meter.edges = edges


@compiled
def _measure_velocity(m: Machine, period_s: float) -> None:
    meter, bench = m.loop.meter, m.bench
    _, per_edge = _sensor(m, m.memory[ap.VELOCITY_SENSOR])
    counted = math.floor(meter.edges)
    margin = m.memory[ap.METER_HYSTERESIS] if m.memory[ap.METER_MODE] else 0
    m.memory[ap.METER_MODE] = abs(m.loop.velocity) > m.memory[ap.METER_THRESHOLD] - margin
    if m.memory[ap.METER_MODE]:
        edges_per_s = (counted - meter.counted) / period_s
    else:
        edges_per_s, quiet_s = meter.edges_per_s, m.time_s - meter.edge_s
        if quiet_s > meter.hold_s:
            edges_per_s = _clamp(edges_per_s, 1 / quiet_s)
        if abs(edges_per_s) < meter.floor_rad_s * bench.encoder_counts_per_rad:
            edges_per_s = 0.0
    meter.counted = counted
    unit = per_edge * ap.VELOCITY_PER_COUNT_S
    m.loop.velocity = _filtered(m.loop.velocity_filter, float(_round(edges_per_s * unit)))
    if bench.speed_noise_rad_s > 0:
        kept = math.exp(-period_s / bench.speed_noise_time_s)
        meter.noise_rad_s = kept * meter.noise_rad_s + bench.speed_noise_rad_s * math.sqrt(1 - kept**2) * _normal(m)
        m.loop.velocity += meter.noise_rad_s * bench.encoder_counts_per_rad * unit


@compiled
def _position(m: Machine) -> int:
    edges, per_edge = _sensor(m, m.memory[ap.POSITION_SENSOR])
    return _int32(_round(math.floor(edges) * per_edge * 1024 / m.memory[ap.POSITION_SCALING] + m.loop.position_offset))


# Controllers


@compiled
def _approach_velocity(m: Machine, period_s: float) -> float:
    """The ramp's own way to the target position: as fast as still allows stopping there."""
    goal = min(max(m.memory[ap.TARGET_POSITION], m.memory[ap.POSITION_LIMIT_LOW]), m.memory[ap.POSITION_LIMIT_HIGH])
    if not (m.loop.position_ramps or m.memory[ap.RAMP_ENABLE]):
        m.loop.ramp_position = goal
    left = (goal - m.loop.ramp_position) * ap.VELOCITY_PER_COUNT_S
    braking = (m.memory[ap.RAMP_DMAX] if m.memory[ap.RAMP_ENABLE] else ap.ACCELERATION[1]) * ap.VELOCITY_PER_S
    return _clamp(left / period_s, math.sqrt(2 * braking * abs(left)))


@compiled
def _advance_ramp(m: Machine, period_s: float) -> None:
    loop, memory = m.loop, m.memory
    goal = _approach_velocity(m, period_s) if loop.regulation == ap.POSITION_MODE else loop.target
    acceleration = memory[ap.RAMP_AMAX]
    if abs(loop.ramp) < memory[ap.RAMP_V2]:
        acceleration = memory[ap.RAMP_A2]
    if abs(loop.ramp) < memory[ap.RAMP_V1]:
        acceleration = memory[ap.RAMP_A1]
    if not memory[ap.RAMP_ENABLE]:
        acceleration = ap.ACCELERATION[1]
    if memory[ap.EVENT_STOP] & 4 and 0 < memory[ap.STOP_ON_DEVIATION] < abs(loop.error):
        memory[ap.STATUS] |= ap.DEVIATION_STOP
    if memory[ap.STATUS] & ap.DEVIATION_STOP:
        goal = 0.0
        if not memory[ap.EVENT_STOP] & 1:
            loop.ramp = 0.0
    step = ap.VELOCITY_PER_S * period_s
    change = _clamp(_clamp(goal, float(memory[ap.RAMP_VMAX])) - loop.ramp, acceleration * step)
    loop.ramp += change
    loop.ramp_acceleration = change / step


@compiled
def _update_velocity_loop(m: Machine, period_s: float) -> None:
    loop, memory = m.loop, m.memory
    _measure_velocity(m, period_s)
    loop.velocity_sum += loop.sums_per_update * loop.velocity
    loop.torque_sum += loop.sums_per_update * loop.direction * m.state[CURRENT] / loop.amperes_per_ma
    open_loop = loop.stage == mem.FORCED and loop.sensor_mode < ap.ABN
    if loop.regulation < ap.VELOCITY_MODE or not (open_loop or loop.stage == mem.COMMUTATING):
        return
    _advance_ramp(m, period_s)
    setpoint = loop.ramp
    if loop.regulation == ap.POSITION_MODE:
        loop.ramp_position += loop.ramp / ap.VELOCITY_PER_COUNT_S * period_s
        setpoint = loop.position_kp * (_round(loop.ramp_position) - _position(m))
    setpoint += loop.ramp * memory[ap.VELOCITY_FF_ENABLE] + memory[ap.VELOCITY_OFFSET] * loop.offset_unit
    loop.error = _clamp(setpoint, float(memory[ap.RAMP_VMAX])) - loop.velocity
    limit_a = memory[ap.MAX_TORQUE] * loop.amperes_per_ma
    loop.integral_a += loop.ki * loop.error
    if loop.anti_windup:
        loop.integral_a = _clamp(loop.integral_a, limit_a)
    loop.output_a = _filtered(loop.torque_filter, _clamp(loop.kp * loop.error + loop.integral_a, limit_a))


@compiled
def _command_current(m: Machine, dt_s: float) -> float:
    """Set the current loop's command, and return the share of that current which makes torque."""
    loop, memory = m.loop, m.memory
    if loop.stage == mem.FORCED:
        if loop.sensor_mode < ap.ABN:
            counts_per_s = loop.direction * loop.ramp / ap.VELOCITY_PER_COUNT_S
            loop.field_rad += counts_per_s * math.tau / ap.ELECTRICAL_COUNTS * dt_s
        loop.command_a = min(abs(loop.command_a) + loop.field_rise_a_s * dt_s, loop.field_a)
        return loop.wired_right * math.sin(loop.field_rad - _rotor_rad(m))
    if loop.stage != mem.COMMUTATING:
        loop.command_a = 0.0
        return 1.0

    wanted_a = loop.target_a
    if loop.regulation >= ap.VELOCITY_MODE:
        wanted_a = loop.output_a + loop.acceleration_ff * loop.ramp_acceleration
    limit_a = memory[ap.MAX_TORQUE] * loop.amperes_per_ma
    loop.command_a = loop.direction * _clamp(wanted_a + loop.offset_a, limit_a)
    return loop.wired_right * math.cos(_believed_rad(m) - _rotor_rad(m))


# Power and mechanics


@compiled
def _advance_windings(m: Machine, share: float, dt_s: float) -> float:
    """Advance the torque-producing current, and return the size of the whole current."""
    plant: Any = m.plant
    state: Any = m.state
    loop, bench = m.loop, m.bench
    plant.resistance_ohm, plant.back_emf_v_s_rad = bench.resistance_ohm, share * bench.back_emf_v_s_rad
    plant.voltage_limit_v, plant.current_lag_s = bench.phase_v_per_supply_v * bench.supply_v, FREEWHEEL_S
    impedance_ratio = 1.0
    if loop.stage == mem.SHORTED:
        # The reactance turns most of a short-circuit current away from the torque axis.
        reactance_ohm = bench.pole_pairs * state[SPEED] * plant.inductance_h
        impedance_ratio = math.hypot(1.0, reactance_ohm / max(bench.resistance_ohm, 1e-3))
        plant.resistance_ohm *= impedance_ratio**2
        plant.voltage_limit_v = 0.0
    elif loop.stage != mem.COASTING:
        plant.voltage_limit_v *= loop.voltage_share
        plant.current_lag_s = loop.current_lag_s
    advance_current(plant, state, loop.command_a, dt_s)
    if abs(state[CURRENT]) < 1e-12:
        state[CURRENT] = 0.0
    return float(abs(state[CURRENT]) * impedance_ratio)


@compiled
def _advance_shaft(m: Machine, torque_current_a: float, dt_s: float) -> None:
    plant: Any = m.plant
    state: Any = m.state
    bench = m.bench
    before_rad, current_a = state[POSITION], state[CURRENT]
    state[CURRENT] = torque_current_a
    advance_mechanics(plant, state, 0.0, dt_s)
    state[CURRENT] = current_a

    bench.brake_grip += _clamp(bench.brake_applied - bench.brake_grip, dt_s / BRAKE_TRAVEL_S)
    holding_nm = bench.brake_nm * bench.brake_grip + bench.jam_nm
    if holding_nm > 0:
        state[SPEED] -= _clamp(state[SPEED], holding_nm * dt_s / plant.motor_inertia_kg_m2)
        state[POSITION] = before_rad + state[SPEED] * dt_s
    position, speed = (LOAD_POSITION, LOAD_SPEED) if plant.load_inertia_kg_m2 > 0 else (POSITION, SPEED)
    if not bench.low_stop_rad <= state[position] <= bench.high_stop_rad:
        state[position], state[speed] = min(max(state[position], bench.low_stop_rad), bench.high_stop_rad), 0.0

    counting = bench.encoder_gain * m.loop.encoder_sign
    bench.encoder_counts += counting * bench.encoder_counts_per_rad * (state[POSITION] - before_rad)
    record = m.record
    record.peak_speed_rad_s = max(record.peak_speed_rad_s, abs(state[SPEED]))
    record.lowest_position_rad = min(record.lowest_position_rad, state[POSITION], state[position])
    record.highest_position_rad = max(record.highest_position_rad, state[POSITION], state[position])


@compiled
def _advance_supply(m: Machine, dt_s: float) -> None:
    """A source that cannot sink current, a capacitor, and perhaps a brake resistor."""
    bench, loop, current_a = m.bench, m.loop, m.state[CURRENT]
    loop.phase_v = bench.resistance_ohm * current_a + m.plant.back_emf_v_s_rad * m.state[SPEED]
    power_w = 0.0 if loop.stage == mem.SHORTED else bench.power_factor * loop.phase_v * current_a
    m.record.regenerated_j -= min(power_w, 0.0) * dt_s
    threshold = m.memory[ap.CHOPPER_VOLTAGE] - loop.chopping * m.memory[ap.CHOPPER_HYSTERESIS]
    loop.chopping = bench.has_chopper * m.memory[ap.CHOPPER_ENABLE] * (10 * bench.supply_v > threshold)
    drawn_a = IDLE_CURRENT_A + power_w / bench.supply_v + loop.chopping * bench.supply_v / CHOPPER_OHM
    bench.supply_v = max(bench.supply_v - drawn_a * dt_s / bench.capacitance_f, 1.0)
    if bench.supply_v < bench.source_v:
        refill_v = (bench.source_v - bench.supply_v) * dt_s / (dt_s + SOURCE_OHM * bench.capacitance_f)
        bench.supply_v += min(refill_v, SOURCE_RISE_V_S * dt_s)
    m.record.peak_supply_v = max(m.record.peak_supply_v, bench.supply_v)


@compiled
def _watch(m: Machine, current_a: float, dt_s: float) -> None:
    """Heat, and the flags that latch."""
    bench, loop, memory = m.bench, m.loop, m.memory
    m.record.peak_current_a = max(m.record.peak_current_a, current_a)
    m.record.heat_a2_s += current_a**2 * dt_s
    warming_c = bench.ambient_c + RISE_C_PER_A2 * current_a**2 - bench.temperature_c
    bench.temperature_c += warming_c * dt_s / THERMAL_TIME_S
    memory[ap.CHIP_TEMPERATURE] = min(_round((bench.temperature_c + 268.15) / 0.01615), 65535)
    memory[ap.SUPPLY_VOLTAGE] = min(_round(10 * bench.supply_v), 1000)
    errors = ap.OVER_VOLTAGE * (memory[ap.SUPPLY_VOLTAGE] > memory[ap.OVER_VOLTAGE_WARNING])
    errors |= ap.UNDER_VOLTAGE * (memory[ap.SUPPLY_VOLTAGE] < memory[ap.UNDER_VOLTAGE_WARNING])
    errors |= ap.CHIP_WARM * (memory[ap.CHIP_TEMPERATURE] > memory[ap.CHIP_WARNING])
    errors |= ap.CHIP_TOO_HOT * (memory[ap.CHIP_TEMPERATURE] > memory[ap.CHIP_SHUTDOWN])
    errors |= ap.EXTERNAL_WARM * (memory[ap.EXTERNAL_WARNING] < EXTERNAL_SENSOR_COUNTS)
    errors |= ap.EXTERNAL_TOO_HOT * (memory[ap.EXTERNAL_SHUTDOWN] < EXTERNAL_SENSOR_COUNTS)
    stated_a2 = (current_a / loop.amperes_per_ma / 1000) ** 2
    for window in range(2):
        total = loop.iit_a2_ms[window]
        total += 1000 * dt_s * (stated_a2 - total / memory[ap.IIT_WINDOWS[window]])
        loop.iit_a2_ms[window] = total
        memory[ap.IIT_SUMS[window]] = int(total % IIT_WRAP_A2_MS if total > IIT_WRAP_A2_MS else total)
        errors |= ap.IIT_EXCEEDED[window] * (memory[ap.IIT_SUMS[window]] > memory[ap.IIT_LIMITS[window]])
    memory[ap.ERRORS] |= errors | loop.standing_errors
    if current_a > 32767 * loop.amperes_per_count:
        memory[ap.ADC_FLAGS] |= 1


# Readings


@compiled
def _publish(m: Machine) -> None:
    """Bring the read-only parameters up to date."""
    loop, memory = m.loop, m.memory
    measured_a = m.state[CURRENT] + m.bench.current_noise_a * _normal(m)
    counts = _round(_clamp(measured_a / loop.amperes_per_count, 32767.0))
    torque, flux = (0, counts) if loop.stage == mem.FORCED else (int(loop.direction) * counts, 0)
    wanted = 0 if loop.stage == mem.FORCED else _round(loop.direction * loop.command_a / loop.amperes_per_count)
    ma_per_count = memory[ap.CURRENT_SCALING] / 1024
    memory[ap.ACTUAL_TORQUE] = memory[ap.FOC_CURRENT_IQ] = _round(_clamp(torque * ma_per_count, 32767.0))
    memory[ap.ACTUAL_FLUX] = _round(flux * ma_per_count)
    memory[ap.TOTAL_CURRENT] = _round(abs(counts) * ma_per_count)
    modulation = loop.direction * loop.phase_v / (m.bench.phase_v_per_supply_v * m.bench.supply_v)
    modulation = _clamp(modulation, loop.voltage_share) if loop.stage == mem.COMMUTATING else 0.0
    memory[ap.FOC_VOLTAGE_UQ] = _round(modulation * loop.full_voltage)
    memory[ap.TORQUE_ERROR] = wanted - torque
    memory[ap.COMBINED_TARGET] = wanted << 16
    memory[ap.COMBINED_ACTUAL] = torque << 16 | flux & 0xFFFF
    if loop.shows_pi and loop.regulation >= ap.VELOCITY_MODE:
        memory[ap.TARGET_TORQUE] = _round(loop.output_a / loop.amperes_per_ma)
    memory[ap.ACTUAL_VELOCITY] = _round(loop.velocity / memory[ap.VELOCITY_SCALING])
    memory[ap.RAMP_VELOCITY] = _round(loop.ramp / memory[ap.VELOCITY_SCALING])
    memory[ap.VELOCITY_ERROR] = _round(loop.error)
    memory[ap.VELOCITY_INTEGRATOR] = _round(_clamp(loop.integral_a * loop.integrator_counts_per_a, 2.0**31 - 1))
    memory[ap.ACTUAL_POSITION] = _position(m)
    memory[ap.SPI_VALUE if m.bench.has_spi else ap.ABN_VALUE] = math.floor(m.bench.encoder_counts) % loop.encoder_steps
    hall_counts = _round(_hall_rad(m, memory[ap.HALL_EXTRAPOLATION] != 0) / math.tau * ap.ELECTRICAL_COUNTS)
    memory[ap.HALL_ANGLE] = _int32(hall_counts << 16) >> 16
    memory[ap.EXTERNAL_TEMPERATURE] = EXTERNAL_SENSOR_COUNTS
    memory[ap.TORQUE_SUM] = _int32(_round(loop.torque_sum))
    memory[ap.VELOCITY_SUM] = _int32(_round(loop.velocity_sum))
    mode = loop.regulation if loop.stage >= mem.FORCED else ap.STOPPED
    memory[ap.STATUS] = memory[ap.STATUS] & ~(0b1111 | ap.CHOPPER_ON) | mode | ap.CHOPPER_ON * loop.chopping


@compiled
def _triggered(m: Machine) -> bool:
    debug = m.debug
    value = (m.memory[debug.source] & debug.mask) >> debug.shift
    threshold = debug.threshold
    if debug.trigger <= 3:
        sign = ((debug.mask >> debug.shift) + 1) >> 1
        value, threshold = (value ^ sign) - sign, _int32(threshold)
    was_above, debug.above = debug.above, value > threshold
    edge = (debug.trigger - 1) % 3  # rising, falling, either
    return debug.trigger == 0 or (was_above >= 0 and was_above != debug.above and edge != debug.above)


@compiled
def _take_sample(m: Machine) -> None:
    debug = m.debug
    _publish(m)
    if debug.state == mem.PRETRIGGER and debug.written >= debug.pretrigger:
        debug.state = mem.WAITING
    if debug.state == mem.WAITING and _triggered(m):
        debug.state, debug.first = mem.CAPTURING, debug.written - debug.pretrigger
    for channel in range(debug.channel_count):
        if debug.state != mem.CAPTURING or debug.written - debug.first < debug.total:
            debug.ring[debug.written % mem.DEBUG_SAMPLES] = m.memory[debug.channels[channel]]
            debug.written += 1
    if debug.state == mem.CAPTURING and debug.written - debug.first >= debug.total:
        debug.state = mem.COMPLETE


@compiled
def advance(machines: Any, until_s: float) -> bool:
    """Run `machines[0]` in whole PWM periods up to this time. Return true, early, if a protection trips."""
    m: Machine = machines[0]
    loop, debug = m.loop, m.debug
    periods = int((until_s - m.time_s) / loop.pwm_period_s + 1e-6)
    per_update = m.memory[ap.DOWNSAMPLING] + 1
    tripped = False
    while periods > 0 and not tripped:
        sampling = debug.state != mem.IDLE and debug.state != mem.COMPLETE
        step = min(periods, loop.longest_step, per_update - loop.since_update, debug.due if sampling else periods)
        step = max(step, 1)
        dt_s = step * loop.pwm_period_s
        periods -= step
        m.time_s += dt_s

        share, before_a = _command_current(m, dt_s), m.state[CURRENT]
        current_a = _advance_windings(m, share, dt_s)
        _advance_shaft(m, share * (before_a + m.state[CURRENT]) / 2, dt_s)
        _advance_supply(m, dt_s)
        _watch(m, current_a, dt_s)
        _time_edges(m, dt_s)
        loop.since_update += step
        if loop.since_update >= per_update:
            _update_velocity_loop(m, loop.since_update * loop.pwm_period_s)
            loop.since_update = 0
        if sampling:
            debug.due -= step
            if debug.due <= 0:
                debug.due = debug.period
                _take_sample(m)
        tripped = loop.stage >= mem.FORCED and m.memory[ap.ERRORS] & ap.SHUTDOWNS != 0
    _publish(m)
    return tripped
