"""Switch on, and see the chip through the alignment of its encoder, which moves the rotor."""

import math
from dataclasses import replace

from icl_core.drive.errors import RunAborted
from icl_core.drive.tmc9660.motor.axis import Axis
from icl_core.drive.tmc9660.motor.health import check_errors
from icl_core.drive.tmc9660.parameters import ALIGNED, AP, OFF, STORED_OFFSET
from icl_core.drive.tmc9660.setup import Alignment
from icl_core.errors import DriveError
from icl_core.jobs import Progress

SPI_SETTINGS = (AP.SPI_ENCODER_INITIALIZATION_METHOD, AP.SPI_ENCODER_OFFSET)
FORCING_SHARE = 0.25  # of the alignment's current; no other current is asked for meanwhile
NOISE_MA = 50
ONSET_SHARE = 0.25  # of the alignment's delay, within which that current shows

WITHOUT_ALIGNING = {
    "encoder": "Commutate on Hall sensors, or set ABN_1_INIT_METHOD to use them.",
    "spi": "Align it once without the load, keep its offset, and set SPI_ENCODER_INITIALIZATION_METHOD to use that.",
}


def permit_alignment(axis: Axis) -> Alignment | None:
    """The alignment that switching on may start. Call this with the motor off."""
    alignment, sensor = axis.info.alignment, axis.info.setup.sensor
    if alignment is None:
        return None
    alignment = replace(alignment, is_due=alignment.is_due or _says_unaligned(axis))
    if not alignment.is_due and alignment.repeats is False:
        return None
    if axis.limits.load_can_fall:
        raise DriveError(
            f"Aligning the encoder needs a free rotor, so a load that can fall would drop. {WITHOUT_ALIGNING[sensor]}"
        )
    if min(axis.room_rad(-1), axis.room_rad(1)) < alignment.reach_rad:
        raise DriveError(
            f"Aligning the encoder can turn the rotor {math.degrees(alignment.reach_rad):.3g}° either way, "
            "which would leave the travel. Move the axis away from the end, and state the travel from there."
        )
    if sensor == "spi":
        axis.settings.remember(SPI_SETTINGS)  # the chip overwrites the offset
    return alignment


def await_alignment(axis: Axis, alignment: Alignment, limit_ma: float) -> None:
    """Right after switching on, with every target at zero."""
    link, before_rad, started_s = axis.link, axis.position_rad, axis.now_s()
    link.set(AP.MAX_TORQUE, limit_ma)  # in case it bounds the alignment
    forcing_ma = max(FORCING_SHARE * link.get(AP.OPENLOOP_CURRENT), NOISE_MA)
    shortest_s = ONSET_SHARE * alignment.delay_s

    def is_forced() -> bool:
        """An SPI encoder or a repeat may show only in the current, one reading of which may be noise."""
        return _says_unaligned(axis) or all(link.get(AP.ACTUAL_TOTAL_MOTOR_CURRENT) > forcing_ma for _ in range(2))

    under_way = alignment.is_due or alignment.repeats
    while not under_way and axis.now_s() < started_s + shortest_s:
        _watch_alignment(axis)
        under_way = is_forced()
    if under_way:
        axis.watcher.emit(Progress("Aligning the encoder"))
        shortest_s = shortest_s if alignment.by_index else alignment.delay_s
        while axis.now_s() < started_s + shortest_s or is_forced():
            _watch_alignment(axis)
            if link.get(AP.COMMUTATION_MODE) == OFF or axis.now_s() > started_s + alignment.longest_s:
                parts = "its index pulse, ABN_1_INIT_VELOCITY" if alignment.by_index else "the encoder"
                raise RunAborted(f"The encoder's alignment did not finish. Check {parts} and the motor.", "sensor")
    link.set(AP.MAX_TORQUE, 0)
    _note_alignment(axis, alignment if alignment.is_due else replace(alignment, repeats=bool(under_way)))
    if abs(axis.read_position() - before_rad) > 2 * alignment.reach_rad:  # the chip has set its counter anew
        axis.set_position(before_rad)


def _says_unaligned(axis: Axis) -> bool:
    return axis.info.setup.sensor == "encoder" and axis.link.get(AP.ABN_1_INIT_STATE) != ALIGNED


def _watch_alignment(axis: Axis) -> None:
    axis.obey_stop()
    if abs(axis.read_speed()) > axis.limits.max_speed_rad_s:
        message = "Aligning the encoder swings the rotor faster than the speed limit. Lower OPENLOOP_CURRENT."
        raise RunAborted(message, "overspeed")
    check_errors(axis)


def _note_alignment(axis: Axis, alignment: Alignment) -> None:
    before = axis.info.alignment
    if axis.info.setup.sensor == "spi":  # later switch-ons can use the offset that this one found
        axis.link.set(AP.SPI_ENCODER_INITIALIZATION_METHOD, STORED_OFFSET)
        axis.info = replace(axis.info, alignment=None)
    else:
        axis.info = replace(axis.info, alignment=replace(alignment, is_due=False))
    axis.watcher.emit(axis.info)
    if alignment.repeats and before and not before.repeats:
        axis.watcher.emit(axis.info.motion_warning)
