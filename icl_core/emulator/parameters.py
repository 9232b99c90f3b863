"""The parameter map: numbers, ranges and factory defaults, from the Parameter Mode Reference Manual."""

from typing import NamedTuple

INT32 = (-(2**31), 2**31 - 1)
UINT32 = (0, 2**32 - 1)
INT16, UINT16, FLAG = (-32768, 32767), (0, 65535), (0, 1)
GAIN = (0, 32767)
SPEED = (0, 2**27 - 1)
ACCELERATION = (1, 2**23 - 1)
COEFFICIENT = (-(2**23), 2**24 - 1)  # 24 bits, written signed or not

# Global parameters follow the axis parameters in one memory, a bank at a time.
BANKS, BANK_SIZE = 512, 128
MEMORY_SIZE = BANKS + 4 * BANK_SIZE


class Entry(NamedTuple):
    lowest: int
    highest: int
    default: int
    writable: bool


TABLE: dict[int, Entry] = {}


def _setting(number: int, limits: tuple[int, int], default: int = 0) -> int:
    TABLE[number] = Entry(*limits, default, writable=True)
    return number


def _reading(number: int) -> int:
    TABLE[number] = Entry(*INT32, 0, writable=False)
    return number


# Parameters without an effect here still exist, and keep what is written to them.
_OTHER_SETTINGS = (
    (8, 8), (12, 12), (19, 20), (22, 29), (34, 37), (63, 66), (76, 82), (85, 85), (96, 99), (106, 106), (111, 113),
    (120, 120), (136, 136), (147, 147), (149, 149), (152, 153), (157, 157), (161, 163), (165, 167), (175, 177),
    (181, 191), (194, 199), (201, 201), (205, 209), (233, 283), (286, 286), (308, 308), (310, 310),
    (BANKS + 5, BANKS + 7), (BANKS + 10, BANKS + 11), (BANKS + 25, BANKS + 30), (BANKS + 85, BANKS + 85),
    (BANKS + 2 * BANK_SIZE, BANKS + 2 * BANK_SIZE + 15),
    (BANKS + 3 * BANK_SIZE, BANKS + 3 * BANK_SIZE + 2), (BANKS + 3 * BANK_SIZE + 10, BANKS + 3 * BANK_SIZE + 31),
)  # fmt: skip
_OTHER_READINGS = (
    (13, 16), (38, 41), (45, 45), (70, 70), (89, 89), (117, 119), (150, 151), (154, 154), (168, 170),
    (178, 178), (193, 193), (304, 307), (311, 313), (332, 332),
)  # fmt: skip
TABLE |= {n: Entry(*INT32, 0, writable=True) for first, last in _OTHER_SETTINGS for n in range(first, last + 1)}
TABLE |= {n: Entry(*INT32, 0, writable=False) for first, last in _OTHER_READINGS for n in range(first, last + 1)}

MOTOR_TYPE = _setting(0, (0, 3))
POLE_PAIRS = _setting(1, (0, 127), 1)
MOTOR_DIRECTION = _setting(2, FLAG)
PWM_FREQUENCY = _setting(3, (10_000, 100_000), 25_000)
COMMUTATION = _setting(4, (0, 8))
VOLTAGE_LIMIT = _setting(5, GAIN, 8000)
MAX_TORQUE = _setting(6, UINT16, 2000)
MAX_FLUX = _setting(7, UINT16, 2000)
IDLE_COASTS = _setting(9, FLAG, 1)
AMPLIFIER_GAIN = _setting(17, (0, 4), 1)
AMPLIFIER_GAIN_I3 = _setting(18, (0, 4), 1)
CURRENT_SCALING = _setting(21, (1, 65535), 520)
ADC_INVERTED = tuple(_setting(number, FLAG, 1) for number in range(30, 34))
OPENLOOP_CURRENT = _setting(46, UINT16, 1000)
OPENLOOP_VOLTAGE = _setting(47, (0, 16383))

ACCELERATION_FF_GAIN = _setting(50, UINT16, 8)
ACCELERATION_FF_SHIFT = _setting(51, (0, 6), 4)
RAMP_ENABLE = _setting(52, FLAG)
DIRECT_VELOCITY_MODE = _setting(53, FLAG, 1)
RAMP_AMAX, RAMP_A1, RAMP_A2, RAMP_DMAX, RAMP_D1, RAMP_D2 = (_setting(n, ACCELERATION, 1000) for n in range(54, 60))
RAMP_VMAX = _setting(60, SPEED, SPEED[1])
RAMP_V1 = _setting(61, SPEED)
RAMP_V2 = _setting(62, SPEED)
ACCELERATION_FF_ENABLE = _setting(67, FLAG)
VELOCITY_FF_ENABLE = _setting(68, FLAG)
RAMP_VELOCITY = _reading(69)

HALL_ANGLE = _reading(74)
HALL_SECTOR_OFFSET = _setting(75, (0, 5))
HALL_INVERTED = _setting(83, FLAG)
HALL_EXTRAPOLATION = _setting(84, FLAG)
ABN_STEPS = _setting(90, (0, 2**24 - 1), 65536)
ABN_DIRECTION = _setting(91, FLAG)
ABN_INIT_METHOD = _setting(92, (0, 3))
ABN_INIT_STATE = _reading(93)
ABN_INIT_DELAY = _setting(94, (1000, 10_000), 1000)
ABN_INIT_RPM = _setting(95, (-200_000, 200_000), 5)
ABN_VALUE = _reading(100)
ABN_2_STEPS = _setting(174, (0, 2**24 - 1), 1024)
SPI_TRANSFER = _setting(189, (0, 2))
SPI_MASK = _setting(190, UINT32)
SPI_VALUE = _reading(192)
SPI_INIT_METHOD = _setting(194, (0, 2))
SPI_DIRECTION = _setting(195, FLAG)
SPI_OFFSET = _setting(196, INT16)
# A chip refuses the parameters of hardware that its boot configuration does not enable.
OF_HALL, OF_ABN, OF_ABN_2 = range(74, 86), range(89, 101), range(174, 179)
OF_SPI, OF_STEP_INPUT, OF_CHOPPER, OF_BRAKE = range(181, 202), range(205, 210), range(212, 215), range(216, 222)

TARGET_TORQUE = _setting(104, INT16)
ACTUAL_TORQUE = _reading(105)
ACTUAL_FLUX = _reading(107)
TORQUE_OFFSET = _setting(108, (-4700, 4700))
TORQUE_P = _setting(109, GAIN, 50)
TORQUE_I = _setting(110, GAIN, 100)
CURRENT_NORM_P = _setting(114, FLAG)
CURRENT_NORM_I = _setting(115, FLAG, 1)
TORQUE_ERROR = _reading(116)

VELOCITY_SENSOR = _setting(123, (0, 4))
TARGET_VELOCITY = _setting(124, (-(2**27), 2**27 - 1))
ACTUAL_VELOCITY = _reading(125)
VELOCITY_OFFSET = _setting(126, (-200_000, 200_000))
VELOCITY_P = _setting(127, GAIN, 800)
VELOCITY_I = _setting(128, GAIN, 1)
VELOCITY_NORM_P = _setting(129, (0, 3), 2)
VELOCITY_NORM_I = _setting(130, (0, 3), 2)
VELOCITY_INTEGRATOR = _reading(131)
VELOCITY_ERROR = _reading(132)
VELOCITY_SCALING = _setting(133, (1, 2047), 1)
STOP_ON_DEVIATION = _setting(134, (0, 200_000))
DOWNSAMPLING = _setting(135, (0, 127), 5)
METER_THRESHOLD = _setting(137, SPEED, 2000)
METER_HYSTERESIS = _setting(138, UINT16, 500)
METER_MODE = _reading(139)

POSITION_SENSOR = _setting(142, (0, 4))
TARGET_POSITION = _setting(143, INT32)
ACTUAL_POSITION = _setting(144, INT32)
POSITION_SCALING = _setting(145, (1024, 65535), 1024)
POSITION_P = _setting(146, GAIN, 5)
POSITION_NORM_P = _setting(148, (0, 3), 1)
POSITION_LIMIT_LOW = _setting(155, INT32, INT32[0])
POSITION_LIMIT_HIGH = _setting(156, INT32, INT32[1])
EVENT_STOP = _setting(164, (0, 7))

CHOPPER_ENABLE = _setting(212, FLAG)
CHOPPER_VOLTAGE = _setting(213, (50, 1000), 260)
CHOPPER_HYSTERESIS = _setting(214, (0, 50), 5)
RELEASE_BRAKE = _setting(216, FLAG)
BRAKE_RELEASING_DUTY = _setting(217, (0, 99), 75)
BRAKE_HOLDING_DUTY = _setting(218, (0, 99), 11)
BRAKE_RELEASING_TIME = _setting(219, UINT16, 80)
INVERT_BRAKE = _setting(221, FLAG)
IIT_WINDOWS = (_setting(224, (1000, 60_000), 3000), _setting(227, (1000, 60_000), 6000))
IIT_LIMITS = (_setting(225, UINT32, UINT32[1]), _setting(228, UINT32, UINT32[1]))
IIT_SUMS = (_reading(226), _reading(229))
RESET_IIT = _setting(230, INT32)
TOTAL_CURRENT = _reading(231)

FAULT_BEHAVIOUR = _setting(287, (0, 3))
FAULT_RETRIES = _setting(288, (0, 255), 5)
STATUS = _setting(289, UINT32)
SUPPLY_VOLTAGE = _reading(290)
OVER_VOLTAGE_WARNING = _setting(291, (0, 1000), 480)
UNDER_VOLTAGE_WARNING = _setting(292, (0, 1000), 50)
EXTERNAL_TEMPERATURE = _reading(293)
EXTERNAL_SHUTDOWN = _setting(294, UINT16, 65535)
EXTERNAL_WARNING = _setting(295, UINT16, 65535)
CHIP_TEMPERATURE = _reading(296)
CHIP_SHUTDOWN = _setting(297, UINT16, 65535)
CHIP_WARNING = _setting(298, UINT16, 65535)
ERRORS = _setting(299, UINT32)
GATE_ERRORS = _setting(300, UINT32)
ADC_FLAGS = _setting(301, UINT32)
FOC_VOLTAGE_UQ = _reading(314)
FOC_CURRENT_IQ = _reading(315)


def _biquad(number: int, enabled: int, *coefficients: int) -> int:
    """The enable flag, followed by a1, a2, b0, b1 and b2."""
    for place, coefficient in enumerate(coefficients, start=1):
        _setting(number + place, COEFFICIENT, coefficient)
    return _setting(number, FLAG, enabled)


TORQUE_BIQUAD = _biquad(318, 0, 0, 0, 2**20, 0, 0)
VELOCITY_BIQUAD = _biquad(324, 1, 1_849_195, 15_961_938, 3665, 7329, 3665)
COEFFICIENTS = frozenset(number for number, entry in TABLE.items() if entry[:2] == COEFFICIENT)
COMBINED_TARGET = _reading(330)
COMBINED_ACTUAL = _reading(331)
TORQUE_SUM = _reading(333)
VELOCITY_SUM = _reading(334)

MODULE_ADDRESS = _setting(BANKS + 1, (1, 255), 1)
HOST_ADDRESS = _setting(BANKS + 2, (1, 255), 2)
HEARTBEAT_CONFIG = _setting(BANKS + 3, (0, 3))
HEARTBEAT_TIMEOUT = _setting(BANKS + 4, (1, UINT32[1]), 100)
AUTO_START = _setting(BANKS + 77, FLAG, 1)

MILLIAMPERES = frozenset((MAX_TORQUE, MAX_FLUX, OPENLOOP_CURRENT, TARGET_TORQUE, TORQUE_OFFSET))

# Choices
STEPPER, BLDC = 2, 3
OFF, SHORT_LOW, SHORT_HIGH, OPEN_VOLTAGE, OPEN_CURRENT, ABN, HALL, RESERVED, SPI = range(9)
FROM_COMMUTATION, FROM_HALL, FROM_ABN, FROM_ABN_2, FROM_SPI = range(5)
AT_HALL_EDGE, AT_INDEX = 2, 3  # ABN_INIT_METHOD
STORED_OFFSET, CONTINUOUS = 2, 2  # SPI_INIT_METHOD, SPI_TRANSFER
INIT_IDLE, INIT_BUSY, INIT_WAIT, INIT_DONE = range(4)

# STATUS. Its four lowest bits are the regulation modes.
STOPPED, TORQUE_MODE, VELOCITY_MODE, POSITION_MODE = 1, 2, 4, 8
SETTINGS_LOADED, CHOPPER_ON, ADC_CALIBRATED, DEVIATION_STOP = 1 << 5, 1 << 8, 1 << 11, 1 << 14
HALL_AVAILABLE, ABN_AVAILABLE, FLASH_AVAILABLE = 1 << 28, 1 << 29, 1 << 30

# ERRORS
PERMANENT_ERRORS, NO_SETTINGS, NO_SCRIPT, HALL_ERROR, WATCHDOG = 0b111, 1, 1 << 1, 1 << 5, 1 << 9
EXTERNAL_TOO_HOT, CHIP_TOO_HOT, IIT_EXCEEDED = 1 << 13, 1 << 14, (1 << 16, 1 << 17)
EXTERNAL_WARM, OVER_VOLTAGE, UNDER_VOLTAGE, CHIP_WARM = 1 << 18, 1 << 19, 1 << 20, 1 << 24
ADC_INPUT_HIGH, RETRIED, RETRIES_FAILED, HEARTBEAT_STOPPED = 1 << 21, 1 << 22, 1 << 23, 1 << 26
TOO_HOT = EXTERNAL_TOO_HOT | CHIP_TOO_HOT
SHUTDOWNS = TOO_HOT | sum(IIT_EXCEEDED)
OVERCURRENT = 1  # in GATE_ERRORS

# Units
CLOCK_HZ = 40e6
VELOCITY_PER_COUNT_S = 2**24 / CLOCK_HZ
VELOCITY_PER_S = CLOCK_HZ / 2**17  # what one unit of acceleration adds in a second
ELECTRICAL_COUNTS = 65536


def axis_address(number: int) -> int | None:
    """Where an axis parameter is in memory, if it exists."""
    return number if number < BANKS and number in TABLE else None


def global_address(bank: int, number: int) -> int | None:
    address = BANKS + bank * BANK_SIZE + number
    return address if number < BANK_SIZE and address in TABLE else None
