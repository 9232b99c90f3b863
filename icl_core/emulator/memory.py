"""The state that Python and the compiled kernel share.

It is one C structure: Python reads a field in nanoseconds, and the kernel takes it as a single argument.
Velocities are in the chip's internal unit unless the name says otherwise; currents are true amperes.
"""

import ctypes
from typing import Annotated, Any, get_args, get_type_hints

from icl_core.emulator.parameters import MEMORY_SIZE
from icl_core.sim.physics import STATE_SIZE
from icl_core.sim.rig import Plant

COASTING, SHORTED, FORCED, COMMUTATING = range(4)  # the power stage; FORCED imposes a field's angle
IDLE, WAITING, CAPTURING, COMPLETE, PRETRIGGER = range(5)  # RAMDebug
DEBUG_CHANNELS, DEBUG_SAMPLES = 4, 4096
NOISE_SAMPLES = 65_521  # a prime, so that the noise does not repeat with any sampling pattern


def _c_type(kind: Any) -> Any:
    """`Annotated[list[kind], length]` is an array."""
    if parts := get_args(kind):
        return _c_type(get_args(parts[0])[0]) * parts[1]
    return {float: ctypes.c_double, int: ctypes.c_int64}.get(kind, kind)


def _fields(annotated: type) -> list[tuple[str, Any]]:
    return [(name, _c_type(kind)) for name, kind in get_type_hints(annotated, include_extras=True).items()]


def _laid_out[S: type[ctypes.Structure]](structure: S) -> S:
    structure._fields_ = _fields(structure)
    return structure


class PlantFields(ctypes.Structure):
    """A `Plant` that can be changed in place."""

    _fields_ = _fields(Plant)


@_laid_out
class Bench(ctypes.Structure):
    """The hardware around the chip. It outlives a reset."""

    pole_pairs: int
    encoder_counts_per_rad: float
    encoder_gain: float  # 1 healthy, -1 reversed, 0 dead
    encoder_counts: float
    has_hall: int
    has_spi: int  # the encoder is on SPI, and nothing is on the ABN input
    index_rad: float  # where the ABN encoder gives its index pulse
    rotor_phase_rad: float  # the electrical angle at the origin
    power_factor: float  # electrical power over (voltage × current) on the q axis
    resistance_ohm: float
    back_emf_v_s_rad: float
    phase_v_per_supply_v: float
    source_v: float
    supply_v: float
    capacitance_f: float
    has_chopper: int
    ambient_c: float
    temperature_c: float
    brake_nm: float
    brake_applied: int
    brake_grip: float  # follows `brake_applied` with the solenoid's delay
    jam_nm: float
    low_stop_rad: float
    high_stop_rad: float
    current_noise_a: float
    speed_noise_rad_s: float
    speed_noise_time_s: float


@_laid_out
class Record(ctypes.Structure):
    peak_speed_rad_s: float
    peak_current_a: float
    lowest_position_rad: float
    highest_position_rad: float
    peak_supply_v: float
    heat_a2_s: float
    regenerated_j: float


@_laid_out
class Biquad(ctypes.Structure):
    a1: float
    a2: float
    b0: float
    b1: float
    b2: float
    x1: float
    x2: float
    y1: float
    y2: float


@_laid_out
class Meter(ctypes.Structure):
    hold_s: float
    floor_rad_s: float
    source: int
    edges: float  # the sensor's position at the last step
    edge_s: float
    direction: float
    edges_per_s: float
    counted: float  # whole edges at the last update of the loop
    noise_rad_s: float


@_laid_out
class Loop(ctypes.Structure):
    """The chip's controllers."""

    pwm_period_s: float
    longest_step: int  # in PWM periods
    since_update: int
    direction: float
    amperes_per_count: float
    amperes_per_ma: float
    full_voltage: int
    voltage_share: float
    current_lag_s: float
    kp: float
    ki: float  # per update
    position_kp: float  # velocity for each count of error
    position_ramps: int
    offset_unit: float  # of VELOCITY_OFFSET
    integrator_counts_per_a: float
    anti_windup: int
    acceleration_ff: float
    sums_per_update: float
    shows_pi: int
    wired_right: int
    encoder_steps: int  # a turn, as the chip is told
    encoder_sign: float
    standing_errors: int

    stage: int
    sensor_mode: int  # the last commutation mode that had a sensor or an open loop
    regulation: int
    field_rad: float
    field_a: float
    field_rise_a_s: float
    angle_offset_rad: float
    awaits_edge: int  # the Hall sensors commutate until they leave `first_sector`; 1 until that is noted, then 2
    first_sector: float
    position_offset: float
    target_a: float
    offset_a: float
    target: float
    ramp: float
    ramp_acceleration: float
    ramp_position: float
    velocity: float
    error: float
    integral_a: float
    output_a: float
    command_a: float
    phase_v: float
    chopping: int
    iit_a2_ms: Annotated[list[float], 2]
    torque_sum: float
    velocity_sum: float
    meter: Meter
    velocity_filter: Biquad
    torque_filter: Biquad


@_laid_out
class Debug(ctypes.Structure):
    state: int
    channel_count: int
    channels: Annotated[list[int], DEBUG_CHANNELS]
    total: int
    pretrigger: int
    period: int  # in PWM periods
    due: int
    source: int
    mask: int
    shift: int
    trigger: int
    threshold: int
    above: int  # -1 before the first sample
    written: int
    first: int  # where the capture starts in the ring
    ring: Annotated[list[int], DEBUG_SAMPLES]


@_laid_out
class Machine(ctypes.Structure):
    time_s: float
    plant: PlantFields
    state: Annotated[list[float], STATE_SIZE]
    bench: Bench
    record: Record
    loop: Loop
    debug: Debug
    memory: Annotated[list[int], MEMORY_SIZE]
    noise_drawn: int
    noise: Annotated[list[float], NOISE_SAMPLES]


def clear(part: ctypes.Structure) -> None:
    ctypes.memset(ctypes.addressof(part), 0, ctypes.sizeof(part))
