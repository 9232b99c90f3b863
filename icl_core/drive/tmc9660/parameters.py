"""The chip's parameters, from pytrinamic's map, and what the map leaves out."""

from enum import IntEnum
from typing import Any

from pytrinamic.ic import TMC9660

from icl_core.drive.tmc9660.units import NOTCH_NAMES

Parameter = Any  # pytrinamic is untyped

AP = TMC9660.ap
GP = TMC9660.gp_bank0

OFF = 0  # COMMUTATION_MODE
OPEN_LOOP_MODES = (3, 4)
ALIGNED = 3  # ABN_1_INIT_STATE
AT_HALL_EDGE, AT_INDEX = 2, 3  # ABN_1_INIT_METHOD; the others force the rotor
STORED_OFFSET = 2  # SPI_ENCODER_INITIALIZATION_METHOD; the others force the rotor
MODE_CHANGE_S = 1.2e-3  # a target that changes the mode waits for the firmware's next millisecond
FULL_VOLTAGE = 16383  # of OUTPUT_VOLTAGE_LIMIT and FOC_VOLTAGE_UQ

GAINS = (AP.VELOCITY_P, AP.VELOCITY_NORM_P, AP.VELOCITY_I, AP.VELOCITY_NORM_I)  # in the order of ChipGains
POSITION_GAINS = (AP.POSITION_P, AP.POSITION_NORM_P, AP.POSITION_I, AP.POSITION_LOOP_DOWNSAMPLING)
NOTCH = tuple(getattr(AP, name) for name in NOTCH_NAMES)
OF_ONE_RUN = (*GAINS, *POSITION_GAINS, *NOTCH)
MOST_VELOCITY_OFFSET = 200_000

# The manual does not say whether the chip refuses or clamps a value that is out of range, so the host clamps.
RANGES = {
    AP.MAX_TORQUE: (0, 65535),
    AP.MAX_FLUX: (0, 65535),
    AP.RAMP_VMAX: (0, 2**27 - 1),
    AP.VELOCITY_METER_SWITCH_THRESHOLD: (0, 2**27 - 1),
    AP.TARGET_TORQUE: (-32768, 32767),
    AP.TORQUE_OFFSET: (-4700, 4700),
    AP.TARGET_VELOCITY: (-(2**27), 2**27 - 1),
    AP.VELOCITY_OFFSET: (-MOST_VELOCITY_OFFSET, MOST_VELOCITY_OFFSET),
    AP.TARGET_POSITION: (-(2**31), 2**31 - 1),
}


class Opcode(IntEnum):
    """All that the driver ever sends. None of them writes permanent memory or leaves parameter mode."""

    SET_AXIS = 5
    GET_AXIS = 6
    SET_GLOBAL = 9
    GET_GLOBAL = 10
    STOP_SCRIPT = 128
    SCRIPT_STATUS = 135
    VERSION = 136
    RAMDEBUG = 142
    BOARD_ID = 143
    INFO = 157


def by_name(name: str) -> Parameter:
    return getattr(GP, name, None) or getattr(AP, name)


def is_set(flags: int, *fields: Any) -> bool:
    return any(flags & field.mask for field in fields)


def signed(value: int, bits: int = 32) -> int:
    half: int = 1 << (bits - 1)
    return (value + half) % (2 * half) - half


def to_celsius(reading: int) -> float:
    return 0.01615 * reading - 268.15


def from_celsius(temperature_c: float) -> int:
    return round((temperature_c + 268.15) / 0.01615)
