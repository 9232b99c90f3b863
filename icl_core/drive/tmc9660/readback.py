"""Read a chip's set-up, judge it, and turn the user's corrections into parameter values."""

import math

from icl_core.drive.tmc9660.link import Link
from icl_core.drive.tmc9660.motor.health import STATUS
from icl_core.drive.tmc9660.parameters import (
    ALIGNED,
    AP,
    AT_HALL_EDGE,
    AT_INDEX,
    FULL_VOLTAGE,
    GAINS,
    OPEN_LOOP_MODES,
    STORED_OFFSET,
    Parameter,
    is_set,
    signed,
)
from icl_core.drive.tmc9660.ports import BOARDS, Identity
from icl_core.drive.tmc9660.setup import SENSOR_NAMES, Alignment, DriveInfo, MotorType, Sensor, Setup
from icl_core.drive.tmc9660.units import BIQUAD_PARTS, ChipGains, ChipScale
from icl_core.errors import InputError
from icl_core.signals.units import CHIP_CLOCK_HZ, RPM, chip_speed_per_rad_s

MOTOR_TYPES: dict[int, MotorType] = {1: "dc", 2: "stepper", 3: "bldc"}
COMMUTATION_MODES: dict[Sensor, int] = {"encoder": 5, "hall": 6, "spi": 8}
SELECTIONS: dict[Sensor, int] = {"hall": 1, "encoder": 2, "spi": 4}  # as a velocity or position sensor
ADC_INVERSION = {"bldc": (1, 1, 1), "stepper": (1, 0, 1, 0), "dc": (1, 0)}
AMPLIFIER_GAINS = (5, 10, 20, 40, 1)
FACTORY_SCALING, FACTORY_ENCODER_COUNTS = 520, 65536
PEAK_SCALING_OHM, RMS_SCALING_OHM = 39.06, 27.62  # the scaling factor times the amplifier's gain and the shunt
SPI_IS_READ = 2  # SPI_ENCODER_TRANSFER
USUAL_ALIGNMENT_MS = 1000
BOARD_SHUNTS_OHM = {BOARDS[0]: 3e-3}

AVAILABLE = {"encoder": STATUS.ABN1_FEEDBACK_AVAILABLE, "hall": STATUS.HALL_FEEDBACK_AVAILABLE}


def read_info(link: Link, port: str, identity: Identity, found_mode: int, stated: Setup | None) -> DriveInfo:
    """`found_mode` is the commutation mode on connecting, and `stated` the user's corrections so far."""
    motor_code, pole_pairs = link.get(AP.MOTOR_TYPE), link.get(AP.MOTOR_POLE_PAIRS)
    status, selection = link.get(STATUS), link.get(AP.VELOCITY_SENSOR_SELECTION)
    sensor = stated.sensor if stated else _likely_sensor(link, found_mode, selection, status)
    mask = link.get_optional(AP.SPI_ENCODER_POSITION_COUNTER_MASK)
    counts = (  # in the order of the sensors' selection; 0 for one that is not enabled
        65536 * pole_pairs,
        6 * pole_pairs,
        link.get_optional(AP.ABN_1_STEPS) or 0,
        link.get_optional(AP.ABN_2_STEPS) or 0,
        2 ** mask.bit_count() if mask else 0,
    )
    setup = Setup(
        MOTOR_TYPES.get(motor_code, "bldc"),
        max(pole_pairs, 1),
        sensor,
        max(counts[4 if sensor == "spi" else 2], 1),
        link.get(AP.CURRENT_SCALING_FACTOR),
        *((stated.shunt_ohm, stated.hall_offset, stated.hall_inverted) if stated else ()),
    )
    divisor = link.get(AP.VELOCITY_SCALING_FACTOR)
    loop_rate_hz = link.get(AP.MOTOR_PWM_FREQUENCY) / (link.get(AP.VELOCITY_LOOP_DOWNSAMPLING) + 1)
    scale = ChipScale(
        velocity_per_rad_s=chip_speed_per_rad_s(max(counts[selection], 1)) / divisor,
        velocity_divisor=divisor,
        position_per_turn=max(counts[SELECTIONS[sensor]], 1),
        position_sensor=SELECTIONS[sensor],
        commutation_mode=COMMUTATION_MODES[sensor],
        current_scaling=setup.current_scaling,
        loop_rate_hz=loop_rate_hz,
        filter_delay_s=_filter_delay_periods(link) / loop_rate_hz,
    )

    problems = []
    if motor_code not in MOTOR_TYPES or not pole_pairs:
        problems.append("No motor is set up on the chip. Commission it in the TMCL-IDE, or choose a motor preset.")
    if found_mode in OPEN_LOOP_MODES and not stated:
        problems.append(
            "The chip was commutating open loop, where the speed that it reports is only the command. "
            "Commission a sensor in the TMCL-IDE, or choose one in the set-up."
        )
    if not _is_enabled(link, sensor):
        problems.append(f"The chip's boot configuration enables no {SENSOR_NAMES[sensor]}. Choose another sensor.")
    elif pole_pairs and not counts[selection]:
        problems.append("The chip takes its speed from a sensor that is not enabled. Set VELOCITY_SENSOR_SELECTION.")
    board_ohm = BOARD_SHUNTS_OHM.get(identity.board or "")
    if setup.shunt_ohm is None and setup.current_scaling == FACTORY_SCALING:
        problems.append(
            f"The current scaling is at its factory value of {FACTORY_SCALING}, which lets 2.5 times the stated "
            "current flow on a 3 mΩ board. State the board's shunt resistance in the set-up (--shunt 3mohm)."
        )
    elif (
        board_ohm
        and not setup.shunt_ohm
        and scaling_for(link, board_ohm, scale.current_scaling) != scale.current_scaling
    ):
        problems.append(
            f"The current scaling of {setup.current_scaling} does not fit the {board_ohm * 1e3:g} mΩ shunts of a "
            f"{identity.board}. State the shunt resistance in the set-up (--shunt {board_ohm * 1e3:g}mohm)."
        )
    warnings, meter_threshold = [], None
    if SELECTIONS["hall"] == (selection or SELECTIONS[sensor]):
        warnings.append("Speed comes from Hall sensors, which are coarse near standstill. An encoder learns more.")
        needed = _period_meter_range(counts[selection] / (6 * setup.pole_pairs), loop_rate_hz)
        if link.get(AP.VELOCITY_METER_SWITCH_THRESHOLD) < needed:
            meter_threshold = needed
    speed_sensors = {0: "as commutation", 3: "second ABN encoder"} | {n: SENSOR_NAMES[s] for s, n in SELECTIONS.items()}
    return DriveInfo(
        port,
        identity.link,
        identity.board,
        identity.firmware,
        setup,
        scale,
        ChipGains(*map(link.get, GAINS)),
        f"{speed_sensors[selection]}, {counts[selection]} counts per turn",
        selection in (0, SELECTIONS[sensor]),
        link.get(AP.SUPPLY_VOLTAGE) / 10,
        min(link.get(AP.OUTPUT_VOLTAGE_LIMIT) / FULL_VOLTAGE, 1.0),
        link.get(AP.BRAKE_CHOPPER_VOLTAGE_LIMIT) / 10 if link.get_optional(AP.BRAKE_CHOPPER_ENABLE) else None,
        _alignment(link, setup) if _is_enabled(link, sensor) else None,
        meter_threshold,
        tuple(warnings),
        tuple(problems),
    )


def _likely_sensor(link: Link, mode: int, selection: int, status: int) -> Sensor:
    """A chip that is switched off does not say what commutates it, so go by what has been commissioned."""
    for sensor, code in COMMUTATION_MODES.items():
        if mode == code:
            return sensor
    if selection == SELECTIONS["spi"] or link.get_optional(AP.SPI_ENCODER_TRANSFER) == SPI_IS_READ:
        return "spi"
    if not is_set(status, AVAILABLE["hall"]):
        return "encoder"
    if not is_set(status, AVAILABLE["encoder"]):
        return "hall"
    if selection != SELECTIONS["encoder"] and link.get(AP.ABN_1_STEPS) == FACTORY_ENCODER_COUNTS:
        return "hall"
    if link.get(AP.ABN_1_INIT_STATE) == ALIGNED or link.get(AP.ABN_1_INIT_METHOD) == AT_HALL_EDGE:
        return "encoder"
    return "hall" if _hall_is_set_up(link) else "encoder"


def _hall_is_set_up(link: Link) -> bool:
    return bool(link.get(AP.HALL_SECTOR_OFFSET) or link.get(AP.HALL_INVERT_DIRECTION))


def _is_enabled(link: Link, sensor: Sensor) -> bool:
    if sensor == "spi":  # which has no flag
        return link.get_optional(AP.SPI_ENCODER_TRANSFER) is not None
    return is_set(link.get(STATUS), AVAILABLE[sensor])


def _period_meter_range(counts_per_edge: float, loop_rate_hz: float) -> int:
    """The speed up to which timing edges beats counting them. Counted, each Hall edge is a spike in the speed."""
    edges_per_s = math.sqrt(CHIP_CLOCK_HZ * loop_rate_hz / 2)
    return min(round(chip_speed_per_rad_s(1) * math.tau * counts_per_edge * edges_per_s), 2**27 - 1)


def _alignment(link: Link, setup: Setup) -> Alignment | None:
    if setup.sensor == "hall":
        return None
    is_spi = setup.sensor == "spi"
    method = link.get(AP.SPI_ENCODER_INITIALIZATION_METHOD if is_spi else AP.ABN_1_INIT_METHOD)
    if method == STORED_OFFSET if is_spi else method == AT_HALL_EDGE and _is_enabled(link, "hall"):
        return None
    delay_s = (link.get_optional(AP.ABN_1_INIT_DELAY) or USUAL_ALIGNMENT_MS) / 1e3
    reach_rad, longest_s = math.tau / setup.pole_pairs, 3 * delay_s + 2  # half an electrical turn, and the swing
    if by_index := method == AT_INDEX:
        reach_rad += math.tau
        longest_s += 1.5 * math.tau / (RPM * max(abs(link.get(AP.ABN_1_INIT_VELOCITY)), 1))
    return Alignment(by_index, reach_rad, delay_s, longest_s, is_spi or link.get(AP.ABN_1_INIT_STATE) != ALIGNED)


def _filter_delay_periods(link: Link) -> float:
    """The velocity biquad's group delay at low frequency."""
    if not link.get(AP.ACTUAL_VELOCITY_BIQUAD_FILTER_ENABLE):
        return 0.0
    a1, a2, b0, b1, b2 = (
        signed(link.get(getattr(AP, f"ACTUAL_VELOCITY_BIQUAD_FILTER_{name}")), 24) for name in BIQUAD_PARTS
    )
    return (b1 + 2 * b2) / max(b0 + b1 + b2, 1) + (a1 + 2 * a2) / max(2**20 - a1 - a2, 1)


def scaling_for(link: Link, shunt_ohm: float, present: int) -> int:
    """The current scaling that makes the chip's milliamperes true. A right one, peak or RMS, is kept."""
    sense_ohm = AMPLIFIER_GAINS[link.get(AP.CSA_GAIN_ADC_I0_TO_ADC_I2)] * shunt_ohm
    peak = round(PEAK_SCALING_OHM / sense_ohm)
    if not 1 <= peak <= 65535:
        raise InputError(f"The chip cannot scale its current for a shunt of {shunt_ohm:g} Ω. Check the unit.")
    return (
        present if any(abs(present * sense_ohm / k - 1) < 0.03 for k in (PEAK_SCALING_OHM, RMS_SCALING_OHM)) else peak
    )


def corrections(link: Link, setup: Setup) -> dict[Parameter, int]:
    """The parameter values that give the chip this set-up."""
    motor_code = next(code for code, name in MOTOR_TYPES.items() if name == setup.motor_type)
    values = {AP.MOTOR_TYPE: motor_code, AP.MOTOR_POLE_PAIRS: setup.pole_pairs}
    if link.get(AP.MOTOR_TYPE) != motor_code:
        values |= {getattr(AP, f"ADC_I{n}_INVERTED"): sign for n, sign in enumerate(ADC_INVERSION[setup.motor_type])}
    if setup.sensor != "spi" and _is_enabled(link, "encoder"):
        values[AP.ABN_1_STEPS] = setup.counts_per_turn
    if setup.hall_offset is not None and _is_enabled(link, "hall") and not _hall_is_set_up(link):
        values |= {AP.HALL_SECTOR_OFFSET: setup.hall_offset, AP.HALL_INVERT_DIRECTION: setup.hall_inverted}
    scaling = setup.current_scaling
    values[AP.CURRENT_SCALING_FACTOR] = scaling_for(link, setup.shunt_ohm, scaling) if setup.shunt_ohm else scaling
    # The gains' meaning depends on the speed sensor, so it is changed only where it cannot work.
    selection = link.get(AP.VELOCITY_SENSOR_SELECTION)
    absent = [code for name, code in SELECTIONS.items() if not _is_enabled(link, name)]
    if selection in absent or (setup.motor_type == "dc" and selection == 0):
        values[AP.VELOCITY_SENSOR_SELECTION] = SELECTIONS[setup.sensor]
    return values
