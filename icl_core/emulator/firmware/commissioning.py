"""How parameters become physical quantities, and the parameters that a commissioned board has."""

import math
from collections.abc import Mapping, Sequence

from icl_core.emulator import parameters as ap
from icl_core.emulator.board import SPI_COUNTS, Board
from icl_core.emulator.kernel import HALL_WIRING_OFFSET
from icl_core.emulator.switches import Switches
from icl_core.errors import InputError
from icl_core.sim.rigs import SUPPLY_V, Motor, NamedRig

Values = Sequence[int] | Mapping[int, int]

AMPLIFIER_GAINS = (5, 10, 20, 40, 1)
MOTOR_TYPES = {"stepper": ap.STEPPER, "bldc": ap.BLDC}
ADC_INVERSION = {ap.STEPPER: (1, 0, 1, 0), ap.BLDC: (1, 1, 1)}
FULL_VOLTAGE = {"stepper": 16383, "bldc": 18900}


def amperes_per_count(values: Values, switches: Switches) -> float:
    return 2.5 / (65535 * AMPLIFIER_GAINS[values[ap.AMPLIFIER_GAIN]] * switches.shunt_ohm)


def velocity_gains(values: Values, switches: Switches) -> tuple[float, float]:
    """Raw current counts per unit of velocity error; the second is added up at every update."""
    p = values[ap.VELOCITY_P] / 256 ** values[ap.VELOCITY_NORM_P]
    i = values[ap.VELOCITY_I] / 256 ** (values[ap.VELOCITY_NORM_I] + 1)
    return p / 2**switches.output_shift, i * (p if switches.series_pi else 1) / 2**switches.output_shift


def speed_counts(values: Values) -> int:
    """A turn, of the sensor that the velocity is taken from."""
    pole_pairs, spi_counts = values[ap.POLE_PAIRS], 2 ** values[ap.SPI_MASK].bit_count()
    counts = ap.ELECTRICAL_COUNTS * pole_pairs, 6 * pole_pairs, values[ap.ABN_STEPS], values[ap.ABN_2_STEPS], spi_counts
    return counts[values[ap.VELOCITY_SENSOR]]


def _current_gains(values: Values) -> tuple[float, float]:
    p = max(values[ap.TORQUE_P], 1) / 256 ** (values[ap.CURRENT_NORM_P] + 1)
    return p, max(values[ap.TORQUE_I], 1) / 256 ** (values[ap.CURRENT_NORM_I] + 1) * values[ap.PWM_FREQUENCY]


def current_lag_s(values: Values, tuned: Values, tuned_lag_s: float) -> float:
    """The current loop as a first-order lag, which the weaker of its two gains sets."""
    gain = AMPLIFIER_GAINS[values[ap.AMPLIFIER_GAIN]] / AMPLIFIER_GAINS[tuned[ap.AMPLIFIER_GAIN]]
    weakness = max(good / now for good, now in zip(_current_gains(tuned), _current_gains(values), strict=True))
    return tuned_lag_s * weakness / gain


def _fixed_point(value: float, shifts: int) -> tuple[int, int]:
    """A gain and its shift in bytes, as fine as fits."""
    shift = next((shift for shift in reversed(range(shifts)) if value * 256**shift <= ap.GAIN[1]), 0)
    return min(round(value * 256**shift), ap.GAIN[1]), shift


def _tune_current_loop(values: dict[int, int], motor: Motor, lag_s: float, switches: Switches) -> None:
    volts_per_count = SUPPLY_V / (2 if motor.kind == "bldc" else 1) / FULL_VOLTAGE["stepper"]
    per_ohm_s = amperes_per_count(values, switches) / volts_per_count / lag_s
    values[ap.TORQUE_P], values[ap.CURRENT_NORM_P] = _fixed_point(256 * motor.inductance_h * per_ohm_s, 1)
    integral = motor.resistance_ohm * per_ohm_s / values[ap.PWM_FREQUENCY]
    values[ap.TORQUE_I], values[ap.CURRENT_NORM_I] = _fixed_point(256 * integral, 2)


def _tune_velocity_loop(values: dict[int, int], rig: NamedRig, counts_per_turn: int, switches: Switches) -> None:
    rate_hz = values[ap.PWM_FREQUENCY] / (values[ap.DOWNSAMPLING] + 1)
    per_rad_s = counts_per_turn / math.tau * ap.VELOCITY_PER_COUNT_S
    scale = 2**switches.output_shift / amperes_per_count(values, switches) / per_rad_s
    p, i = rig.rig.gains.kp_a_s_rad * scale, rig.rig.gains.ki_a_rad * scale / rate_hz
    values[ap.VELOCITY_P], values[ap.VELOCITY_NORM_P] = _fixed_point(p, 4)
    values[ap.VELOCITY_I], values[ap.VELOCITY_NORM_I] = _fixed_point(256 * (i / p if switches.series_pi else i), 4)
    # The manual's best speed at which to change from timing edges to counting them.
    edges_per_s = min(0.9 * ap.CLOCK_HZ / 53, (rate_hz + math.sqrt(rate_hz**2 + 8 * ap.CLOCK_HZ * rate_hz)) / 4)
    values[ap.METER_THRESHOLD] = round(edges_per_s * ap.VELOCITY_PER_COUNT_S)


def factory_defaults(switches: Switches) -> dict[int, int]:
    values = {number: entry.default for number, entry in ap.TABLE.items()}
    return values | {ap.DOWNSAMPLING: switches.default_downsampling}


def commissioned(rig: NamedRig, board: Board, switches: Switches) -> dict[int, int]:
    """Motor, sensor and scaling set, the current loop tuned, and the rig's untuned velocity gains."""
    motor, values = rig.motor, factory_defaults(switches)
    hall_only = switches.hall_only and motor.kind == "bldc"
    values[ap.MOTOR_TYPE], values[ap.POLE_PAIRS] = MOTOR_TYPES[motor.kind], motor.pole_pairs
    values[ap.VOLTAGE_LIMIT] = 16_000
    values |= zip(ap.ADC_INVERTED, ADC_INVERSION[values[ap.MOTOR_TYPE]], strict=False)
    scaling = 1024e3 * amperes_per_count(values, switches) / (math.sqrt(2) if switches.rms_scaling else 1)
    values[ap.CURRENT_SCALING] = round(scaling)
    if motor.kind == "bldc" and (board.hall or hall_only):
        values |= {ap.HALL_SECTOR_OFFSET: HALL_WIRING_OFFSET, ap.HALL_INVERTED: 1, ap.HALL_EXTRAPOLATION: 1}
    if board.spi:
        values |= {ap.SPI_TRANSFER: ap.CONTINUOUS, ap.SPI_MASK: SPI_COUNTS - 1, ap.SPI_DIRECTION: 1}
        values[ap.VELOCITY_SENSOR] = values[ap.POSITION_SENSOR] = ap.FROM_SPI
    elif not hall_only:
        values[ap.ABN_STEPS] = motor.counts_per_turn
        values[ap.VELOCITY_SENSOR] = values[ap.POSITION_SENSOR] = ap.FROM_ABN
    _tune_current_loop(values, motor, rig.rig.plant.current_lag_s, switches)
    counts_per_turn = ap.ELECTRICAL_COUNTS * motor.pole_pairs if hall_only else motor.counts_per_turn
    _tune_velocity_loop(values, rig, SPI_COUNTS if board.spi else counts_per_turn, switches)
    if hall_only:
        values[ap.METER_THRESHOLD] = ap.SPEED[1]
    return values


def spi_offset(angle_rad: float) -> int:
    return round(math.remainder(angle_rad, math.tau) / math.tau * (ap.ELECTRICAL_COUNTS - 2))


def stored(rig: NamedRig, board: Board, switches: Switches, rotor_phase_rad: float) -> dict[int, int]:
    """What the chip loads as it starts."""
    for number, value in board.parameters.items():
        entry = ap.TABLE.get(number)
        if entry is None or not entry.writable or number == ap.COMMUTATION:
            raise InputError(f"Axis parameter {number} is not one that a board stores.")
        if not entry.lowest <= value <= entry.highest:
            raise InputError(f"Axis parameter {number} takes {entry.lowest} to {entry.highest}, not {value}.")
    base = commissioned(rig, board, switches) if board.commissioned else factory_defaults(switches)
    if board.commissioned and board.spi:
        base[ap.SPI_OFFSET] = spi_offset(rotor_phase_rad)
    return base | dict(board.parameters)
