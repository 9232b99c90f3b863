"""Carry a stop out on the chip, over a link that may be failing."""

from contextlib import suppress

from icl_core.drive.errors import LinkError, Refused, RunAborted
from icl_core.drive.safety.machine import HEARTBEAT_S, SHORT_HEARTBEAT_S, TRIP_HEARTBEAT_S, Loop
from icl_core.drive.safety.stop import may_ramp, ramp_down
from icl_core.drive.tmc9660.motor.axis import Axis
from icl_core.drive.tmc9660.motor.health import check_supply
from icl_core.drive.tmc9660.motor.position_loop import leave_position_mode
from icl_core.drive.tmc9660.parameters import AP, GP, OFF
from icl_core.errors import DriveError

BRAKE_S = 0.15  # for a brake to bite or let go
ATTEMPTS = 3
TIMEOUT = GP.HEARTBEAT_MONITORING_TIMEOUT


def stop(axis: Axis, loop: Loop | None, cause: BaseException | None) -> RunAborted | None:
    """End a run in the way that suits its cause. Return any further fault that came up on the way."""
    fault = cause.fault if isinstance(cause, RunAborted) else None
    at_rest = unheard = False
    try:
        if fault == "link" and axis.brake_released and not axis.loop_closed:
            # Unanswered frames for the brake would keep the short heartbeat fed, and the torque on.
            unheard = not axis.link.try_set(TIMEOUT, round(1e3 * TRIP_HEARTBEAT_S))
        if axis.loop_closed and loop and may_ramp(fault):
            at_rest = _brake_to_rest(axis, loop, link_in_doubt=fault == "link", cut_short=cause is not None)
        if at_rest and axis.brake_released and fault not in ("link", "slow-link"):
            axis.note(weight_a=axis.read_current())
    except RunAborted as further:
        unheard = further.fault == "link"
        return further
    finally:
        switch_off(axis, gently=at_rest, by_heartbeat=unheard and axis.brake_released)
    return None


def _brake_to_rest(axis: Axis, loop: Loop, *, link_in_doubt: bool, cut_short: bool) -> bool:
    link, speed = axis.link, AP.VELOCITY_OFFSET if axis.offset_per_rad_s else AP.TARGET_VELOCITY
    for _ in range(2):
        if link_in_doubt:
            # This frame feeds the heartbeat even if its reply is lost, so it is one that shortens the heartbeat.
            axis.written.pop(speed, None)
            if not (link.try_set(TIMEOUT, round(1e3 * SHORT_HEARTBEAT_S)) and link.try_set(speed, 0)):
                break
        with suppress(LinkError):
            if link_in_doubt:
                link.set(TIMEOUT, 1e3 * HEARTBEAT_S)
            if axis.holds_position:
                leave_position_mode(axis)
            # Without kp, a probe that is cut short keeps pushing, and only friction can stop it.
            if cut_short and not (loop.gains.kp_a_s_rad or axis.brake_released):
                link.set(AP.MAX_TORQUE, 0)
            return ramp_down(axis, loop, lambda: check_supply(axis), from_zero=link_in_doubt)
        link_in_doubt = True
    raise LinkError


def switch_off(axis: Axis, *, gently: bool = False, by_heartbeat: bool = False) -> None:
    """Leave `link.motor_live` set only if the chip has not confirmed, and then only once the heartbeat is due."""
    axis.loop_closed = axis.holds_position = False
    if by_heartbeat or not _confirm_off(axis, gently):
        axis.sleep(1.1 * HEARTBEAT_S)  # in silence, since any frame would feed it
        _confirm_off(axis, gently=False)
    axis.publish(motor_live=False, connected=not axis.link.motor_live)
    if not axis.link.motor_live:
        with suppress(DriveError):  # the next run clears them as well
            clear_setpoints(axis)
            axis.link.set(GP.HEARTBEAT_MONITORING_CONFIG, 0)


def _confirm_off(axis: Axis, gently: bool) -> bool:
    """Until the link answers, every frame that is sent is itself a stop."""
    link = axis.link
    if axis.brake_released:
        # Were the brake's frame lost and the next one not, the load would fall. The heartbeat does both.
        if not any(link.try_set(AP.RELEASE_BRAKE, 0) for _ in range(ATTEMPTS)):
            return False
        try:
            axis.set_brake(released=False)
        except DriveError:
            return False
        axis.sleep(BRAKE_S if gently else 0.0)
    for _ in range(ATTEMPTS):
        with suppress(DriveError):
            if link.try_set(AP.COMMUTATION_MODE, OFF) and link.get(AP.COMMUTATION_MODE) == OFF:
                link.motor_live = False
                return True
    return False


def clear_setpoints(axis: Axis) -> None:
    """They may survive switching off. The last write leaves torque mode selected."""
    if axis.offset_per_rad_s:
        axis.link.set(AP.VELOCITY_OFFSET, 0)
        axis.offset_per_rad_s = 0.0
    for setpoint in (AP.TORQUE_OFFSET, AP.TARGET_VELOCITY, AP.TARGET_TORQUE):
        with suppress(Refused):  # the chip takes no velocity while it is off, and perhaps no offset
            axis.send(setpoint, 0)
