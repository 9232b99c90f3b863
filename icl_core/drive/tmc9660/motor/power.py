"""The only way to get torque: `energized`, which arms the heartbeat first and switches off on every way out."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from icl_core.drive.errors import LinkError, RunAborted
from icl_core.drive.safety.machine import HEARTBEAT_S, PATIENT_HEARTBEAT_S, SHORT_HEARTBEAT_S, Loop, Machine
from icl_core.drive.tmc9660.motor.alignment import await_alignment, permit_alignment
from icl_core.drive.tmc9660.motor.axis import Axis
from icl_core.drive.tmc9660.motor.health import check_all, check_mode, clear_alarms
from icl_core.drive.tmc9660.motor.position_loop import enter_position_mode, measure_position_loop
from icl_core.drive.tmc9660.motor.standstill import Standstill
from icl_core.drive.tmc9660.motor.stopping import BRAKE_S, clear_setpoints, stop
from icl_core.drive.tmc9660.motor.timing import require_quick_link
from icl_core.drive.tmc9660.parameters import (
    AP,
    FULL_VOLTAGE,
    GAINS,
    GP,
    NOTCH,
    OF_ONE_RUN,
    POSITION_GAINS,
    Parameter,
    from_celsius,
)
from icl_core.drive.tmc9660.setup import Alignment
from icl_core.drive.tmc9660.units import ChipGains, ChipScale
from icl_core.errors import DriveError
from icl_core.signals import Limits, PiGains

SUPPLY_RANGE = (0.75, 1.3)  # of the voltage on connecting
HIGHEST_SUPPLY_V = 65.0  # the chip is rated for 70 V
CHOPPER_HEADROOM_V = 3.0
WARNING_C = 105.0
COAST, COAST_AND_BRAKE = 0, 2  # DRIVE_FAULT_BEHAVIOUR; shorted coils would ignore the current limit
ON_UART = 1
COASTING_WAIT_S = UNWINDING_S = 10.0
SMALLEST_RUN = 0.1  # of the speed limit; the guards are no tighter for a slower run
CATCHING_UP, FASTEST_CATCHING_UP = 1.25, 0.95  # for the position loop: of the run's size, and of the speed limit
DROPPING = 0.3  # of the speed limit
DROPPED = "The motor did not hold the load as its brake opened. Check the sensor's direction, and run the check again."
CURRENT_SHARE = 0.95  # of the limit, as the current loop may overshoot

LIMITED = (AP.MAX_TORQUE, AP.MAX_FLUX, AP.OPENLOOP_CURRENT, AP.RAMP_VMAX, AP.DRIVE_FAULT_BEHAVIOUR)
FOR_STREAMING = {
    AP.FAULT_HANDLER_NUMBER_OF_RETRIES: 0,  # or the chip restarts by itself
    AP.IDLE_MOTOR_PWM_BEHAVIOR: 1,
    AP.RAMP_ENABLE: 0,
    AP.DIRECT_VELOCITY_MODE: 1,
    AP.ACCELERATION_FEEDFORWARD_ENABLE: 0,
    AP.VELOCITY_FEEDFORWARD_ENABLE: 0,
    AP.VELOCITY_OFFSET: 0,
    AP.POSITION_SCALING_FACTOR: 1024,
}


def make_loop(
    scale: ChipScale,
    gains: PiGains,
    limits: Limits,
    rate_hz: float,
    speed_rad_s: float,
    machine: Machine,
    holding_a: float,
    chip_gains: ChipGains | None = None,
) -> Loop:
    """For a run on a machine that has been measured, with this peak speed. `chip_gains` stand for `gains`, if known."""
    chip_gains = chip_gains or scale.gains_to_chip(gains)
    gains = replace(scale.gains_from_chip(chip_gains), notch=gains.notch, position_per_s=gains.position_per_s)
    size_rad_s, current_a = (
        max(speed_rad_s, SMALLEST_RUN * limits.max_speed_rad_s),
        CURRENT_SHARE * limits.max_current_a,
    )
    feedforward = (holding_a, scale.offset_scale, scale.most_feedforward_a)
    loop = Loop(rate_hz, gains, chip_gains, current_a, size_rad_s, machine, *feedforward)
    if gains.position_per_s:
        against_friction_rad_s = machine.coulomb_a / max(gains.kp_a_s_rad, 1e-12)
        fastest_rad_s = min(
            CATCHING_UP * size_rad_s + against_friction_rad_s, FASTEST_CATCHING_UP * limits.max_speed_rad_s
        )
        loop = replace(loop, peak_rad_s=speed_rad_s, fastest_target_rad_s=fastest_rad_s)
    loop = replace(loop, update_s=1 / scale.loop_rate_hz)
    return replace(loop, filter_delay_s=scale.filter_delay_s, chip_notch=scale.notch_to_chip(gains.notch))


def take_over(axis: Axis) -> None:
    """With the motor off, set the chip up for streaming. Its alarms latch the peaks that polling would miss."""
    link, info = axis.link, axis.info
    low_v, high_v = (share * info.supply_v for share in SUPPLY_RANGE)
    high_v = min(max(high_v, (info.chopper_v or 0.0) + CHOPPER_HEADROOM_V), HIGHEST_SUPPLY_V)
    found_high = link.get(AP.SUPPLY_OVERVOLTAGE_WARNING_THRESHOLD)
    values: dict[Parameter, float] = {
        GP.HEARTBEAT_MONITORING_TIMEOUT: 1e3 * HEARTBEAT_S,
        GP.HEARTBEAT_MONITORING_CONFIG: 0,
        **FOR_STREAMING,
        AP.POSITION_SENSOR_SELECTION: info.scale.position_sensor,
        AP.SUPPLY_OVERVOLTAGE_WARNING_THRESHOLD: min(
            10 * high_v, found_high if found_high > 10.5 * info.supply_v else 1e3
        ),
        AP.SUPPLY_UNDERVOLTAGE_WARNING_THRESHOLD: 10 * low_v,
        AP.CHIP_TEMPERATURE_WARNING_THRESHOLD: min(
            link.get(AP.CHIP_TEMPERATURE_WARNING_THRESHOLD), from_celsius(WARNING_C)
        ),
    }
    if info.meter_threshold:
        values[AP.VELOCITY_METER_SWITCH_THRESHOLD] = info.meter_threshold
    axis.settings.remember([*LIMITED, *values])
    axis.settings.change(values)


@contextmanager
def energized(axis: Axis, loop: Loop | None = None, *, release_brake: bool = True) -> Iterator[None]:
    """The motor live at rest: under `loop`, or without one in torque mode."""
    alignment = _get_ready(axis, loop)
    try:
        _switch_on(axis, alignment)
        if loop:
            _close_loop(axis, loop, release_brake)
        else:
            axis.link.set(AP.MAX_TORQUE, 1e3 * CURRENT_SHARE * axis.limits.max_current_a)
        yield
    except BaseException as error:
        _finish(axis, loop, error)
        raise
    _finish(axis, loop, None)


@contextmanager
def short_heartbeat(axis: Axis) -> Iterator[None]:
    """For moments of open-loop torque. After a failure the timeout stays short."""
    stalls = axis.link.longest_wait_s > SHORT_HEARTBEAT_S / 4
    axis.link.set(GP.HEARTBEAT_MONITORING_TIMEOUT, 1e3 * (PATIENT_HEARTBEAT_S if stalls else SHORT_HEARTBEAT_S))
    yield
    axis.link.set(GP.HEARTBEAT_MONITORING_TIMEOUT, 1e3 * HEARTBEAT_S)


@contextmanager
def voltage_cap(axis: Axis) -> Iterator[Callable[[float], None]]:
    """Around `energized`. Gives a way to keep to a share of the supply, which caps the speed without any sensor."""
    limit = AP.OUTPUT_VOLTAGE_LIMIT
    axis.settings.remember([limit])
    try:
        yield lambda share: axis.link.set(limit, min(share * FULL_VOLTAGE, axis.settings.found[limit]))
    finally:
        if not axis.link.motor_live:
            with suppress(DriveError):  # then it is put back after the next check, or on closing
                axis.settings.restore([limit])


def _get_ready(axis: Axis, loop: Loop | None) -> Alignment | None:
    link, limits, settings, scale = axis.link, axis.limits, axis.settings, axis.info.scale
    axis.publish(fault=None)
    clear_alarms(axis)
    _wait_for_rest(axis)
    check_all(axis)
    alignment = permit_alignment(axis)
    if limits.load_can_fall and link.get_optional(AP.RELEASE_BRAKE) is None:
        raise DriveError("The chip's boot configuration enables no brake output, which a load that can fall needs.")
    limit_ma = 1e3 * CURRENT_SHARE * limits.max_current_a
    keeps_brake = limits.load_can_fall or settings.found[AP.DRIVE_FAULT_BEHAVIOUR] & COAST_AND_BRAKE
    fastest_rad_s = min(limits.max_speed_rad_s, loop.fastest_target_rad_s if loop else math.inf)
    values = {
        AP.MAX_TORQUE: 0.0,  # so that a target which survived cannot act
        AP.MAX_FLUX: min(settings.found[AP.MAX_FLUX], limit_ma),
        AP.OPENLOOP_CURRENT: min(settings.found[AP.OPENLOOP_CURRENT], limit_ma),
        AP.RAMP_VMAX: scale.velocity_to_chip(fastest_rad_s) * scale.velocity_divisor,  # in internal units
        AP.DRIVE_FAULT_BEHAVIOUR: COAST_AND_BRAKE if keeps_brake else COAST,
        GP.HEARTBEAT_MONITORING_TIMEOUT: 1e3 * HEARTBEAT_S,
    }
    settings.restore(OF_ONE_RUN)
    if loop and loop.chip_notch:
        values |= zip(NOTCH, loop.chip_notch, strict=True)
    if loop and loop.gains.position_per_s:
        settings.remember(POSITION_GAINS)
    if loop and loop.chip_gains != axis.info.chip_gains:
        values |= zip(GAINS, loop.chip_gains, strict=True)
    settings.change(values)
    if limits.load_can_fall:
        axis.set_brake(released=False)
    axis.written.clear()
    axis.load_a = 0.0
    clear_setpoints(axis)
    if loop:
        require_quick_link(axis, loop.rate_hz)
    link.set(GP.HEARTBEAT_MONITORING_CONFIG, ON_UART)
    if link.get(GP.HEARTBEAT_MONITORING_CONFIG) != ON_UART:
        raise DriveError("The chip did not arm its heartbeat, so the motor stays off. Check its firmware.")
    return alignment


def _wait_for_rest(axis: Axis) -> None:
    deadline_s = axis.now_s() + (BRAKE_S if axis.limits.load_can_fall else COASTING_WAIT_S)
    while abs(axis.read_speed()) > axis.still_rad_s:
        axis.obey_stop()
        if axis.now_s() > deadline_s:
            advice = "Its brake does not hold." if axis.limits.load_can_fall else "Wait for it, or fit a brake."
            raise DriveError(f"The axis moves although the motor is off. {advice}")
        axis.sleep(0.02)
    axis.read_position()


def _switch_on(axis: Axis, alignment: Alignment | None) -> None:
    link = axis.link
    axis.obey_stop()
    link.motor_live = True  # from here on, as the chip may obey although its reply is lost
    axis.publish(motor_live=True)
    link.set(AP.COMMUTATION_MODE, axis.info.scale.commutation_mode)
    axis.written.clear()
    axis.send(AP.TORQUE_OFFSET, 0)
    axis.send_torque(0.0)
    axis.await_mode_change()
    if alignment:
        await_alignment(axis, alignment, 1e3 * CURRENT_SHARE * axis.limits.max_current_a)


def _close_loop(axis: Axis, loop: Loop, release_brake: bool) -> None:
    axis.send_offset(loop.holding_a, loop.offset_scale)
    axis.send_target(0.0)  # with MAX_TORQUE still at zero, which empties the integrator
    axis.written.pop(AP.TARGET_TORQUE)
    axis.await_mode_change()
    if loop.gains.position_per_s:
        measure_position_loop(axis, loop, loop.gains.position_per_s)
    if loop.gains.ki_a_rad:
        _unwind_integrator(axis, loop)
    if loop.gains.position_per_s:
        enter_position_mode(axis)
    axis.link.set(AP.MAX_TORQUE, 1e3 * loop.current_a)
    check_mode(axis)
    axis.loop_closed = True
    if axis.limits.load_can_fall and release_brake:
        axis.watch(BRAKE_S / 2)  # for the current to take the weight
        _release_brake(axis)


def _release_brake(axis: Axis) -> None:
    """The target is zero, so a load that gathers speed is falling. At the speed limit it would be too late."""
    axis.set_brake(released=True)
    until_s, standstill = axis.now_s() + BRAKE_S, Standstill(axis)
    while axis.now_s() < until_s:
        if abs(axis.watch(0.0)) > DROPPING * axis.limits.max_speed_rad_s:
            raise RunAborted(DROPPED, "runaway")
        standstill.on_speed(axis.speed_rad_s)


def _unwind_integrator(axis: Axis, loop: Loop) -> None:
    """Some chips may keep it from the last run. It cannot be written, so it is run down while no current may flow."""
    first = held = axis.link.get(AP.VELOCITY_PI_INTEGRATOR)
    speed_rad_s, start_s = loop.speed_rad_s, axis.now_s()
    while held and speed_rad_s > loop.speed_rad_s / 256:
        axis.send_target(math.copysign(speed_rad_s, -held))
        axis.watch(0.0)
        before, held = held, axis.link.get(AP.VELOCITY_PI_INTEGRATOR)
        if before * held < 0:
            speed_rad_s /= 4
        if held == first and axis.now_s() > start_s + 0.1:  # it stands still while the output is limited
            break
        if axis.now_s() > start_s + UNWINDING_S:
            raise RunAborted("The chip's velocity integrator is wound up. Reset the chip.", "mode")
    axis.send_target(0.0)


def _finish(axis: Axis, loop: Loop | None, error: BaseException | None) -> None:
    """Stop, and raise the fault, if any, that best explains why."""
    link = axis.link
    further = stop(axis, loop, error) if link.motor_live else None
    fault = error if isinstance(error, RunAborted) else further
    if link.motor_live:
        fault = fault or LinkError()
    else:
        try:
            check_all(axis)  # the chip's own alarm is the cause of whatever a guard saw
            axis.settings.restore(OF_ONE_RUN)
        except LinkError:
            pass
        except RunAborted as alarm:
            fault = alarm
        with suppress(LinkError):
            axis.read_position()
    if fault:
        fault.motor_off = not link.motor_live
        raise fault
