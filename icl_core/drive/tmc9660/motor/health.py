"""The chip's own alarms: supply, temperature, gate driver, sensor, switches and heartbeat."""

from icl_core.drive.errors import RunAborted
from icl_core.drive.safety.machine import HEARTBEAT_S, PATIENT_HEARTBEAT_S, SHORT_HEARTBEAT_S, TRIP_HEARTBEAT_S
from icl_core.drive.tmc9660.motor.axis import Axis
from icl_core.drive.tmc9660.parameters import AP, GP, is_set

ERRORS, STATUS = AP.GENERAL_ERROR_FLAGS, AP.GENERAL_STATUS_FLAGS
READ_ONLY_ERRORS = 0b111  # no stored settings, no script and no home switch, as on many a healthy board
OUR_HEARTBEATS_MS = [
    round(1e3 * timeout_s) for timeout_s in (HEARTBEAT_S, SHORT_HEARTBEAT_S, PATIENT_HEARTBEAT_S, TRIP_HEARTBEAT_S)
]

RESET = (
    "The chip was reset, and has lost its position and what was in its RAM. "
    "Check its supply and the set-up, and confirm the origin again."
)
GATE_FAULT = "The gate driver reported a fault. Check the motor's wiring and the current sensing."
ALARMS = (
    (
        "over-voltage",
        (ERRORS.SUPPLY_OVERVOLTAGE_WARNING,),
        "Over-voltage on the supply, which braking can cause. Fit a brake chopper, or lower the speed limit.",
    ),
    ("gate", (ERRORS.FAULT_RETRY_HAPPEND, ERRORS.FAULT_RETRIES_FAILED), GATE_FAULT),
    (
        "heartbeat",
        (ERRORS.HEARTBEAT_STOPPED,),
        "The chip's heartbeat ran out, as the link or this computer stalled. Check the cable, and close busy programs.",
    ),
    (
        "temperature",
        (ERRORS.CHIP_TEMP_WARNING, ERRORS.CHIP_TEMP_EXCEEDED, ERRORS.EXT_TEMP_WARNING, ERRORS.EXT_TEMP_EXCEEDED),
        "The temperature of the drive or the motor is too high. Let it cool.",
    ),
    (
        "temperature",
        (ERRORS.ITT_1_EXCEEDED, ERRORS.ITT_2_EXCEEDED),
        "The motor's I²t limit was reached. Let it cool, or lower the current limit.",
    ),
    (
        "under-voltage",
        (ERRORS.SUPPLY_UNDERVOLTAGE_WARNING,),
        "Under-voltage on the supply. Check the supply and its current limit.",
    ),
)


def check_errors(axis: Axis) -> None:
    flags = axis.link.get(ERRORS)
    if is_set(flags, ERRORS.WATCHDOG_EVENT):
        raise RunAborted(RESET, "reset")
    for fault, bits, message in ALARMS:
        if is_set(flags, *bits):
            raise RunAborted(message, fault)
    if axis.info.setup.sensor == "hall" and is_set(flags, ERRORS.HALL_ERROR):
        raise RunAborted("The Hall sensors gave an invalid state. Check their wiring.", "sensor")


def check_supply(axis: Axis) -> None:
    if is_set(axis.link.get(ERRORS), ERRORS.SUPPLY_OVERVOLTAGE_WARNING):
        check_errors(axis)


def check_gate_driver(axis: Axis) -> None:
    if axis.link.get(AP.GDRV_ERROR_FLAGS):
        raise RunAborted(GATE_FAULT, "gate")


def check_mode(axis: Axis) -> None:
    status = axis.link.get(STATUS)
    if not is_set(status, STATUS.REGULATION_POSITION if axis.holds_position else STATUS.REGULATION_VELOCITY):
        mode = "position" if axis.holds_position else "velocity"
        raise RunAborted(f"The chip left {mode} mode by itself. Check for another program or a script.", "mode")
    if is_set(status, STATUS.RAMPER_EVENT_STOP_SWITCH):
        raise RunAborted("A limit switch was reached. Check the origin and the travel.", "switch")
    if is_set(status, STATUS.RAMPER_EVENT_STOP_DEVIATION):
        raise RunAborted("The chip's own following-error stop tripped. Raise STOP_ON_VELOCITY_DEVIATION.", "switch")


def check_not_reset(axis: Axis) -> None:
    if axis.link.get(GP.HEARTBEAT_MONITORING_TIMEOUT) not in OUR_HEARTBEATS_MS:
        raise RunAborted(RESET, "reset")


def check_all(axis: Axis) -> None:
    check_not_reset(axis)
    check_errors(axis)
    check_gate_driver(axis)


def clear_alarms(axis: Axis) -> None:
    """Unlatch old alarms. One whose cause persists comes back."""
    for flags, read_only in ((ERRORS, READ_ONLY_ERRORS), (AP.GDRV_ERROR_FLAGS, 0)):
        if latched := axis.link.get(flags) & ~read_only:
            axis.link.set(flags, latched)
    if is_set(axis.link.get(STATUS), STATUS.RAMPER_EVENT_STOP_DEVIATION):
        axis.link.set(STATUS, STATUS.RAMPER_EVENT_STOP_DEVIATION.mask)
