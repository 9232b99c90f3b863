"""The ways to stop. Switching off lets a slide coast, braking worsens over-voltage, and a ramp needs a sensor."""

from contextlib import suppress

from icl_core.drive.errors import LinkError, Refused, RunAborted
from icl_core.drive.safety.machine import HEARTBEAT_S, SHORT_HEARTBEAT_S, Loop
from icl_core.drive.tmc9660 import health
from icl_core.drive.tmc9660.axis import Axis
from icl_core.drive.tmc9660.parameters import AP, GP, OFF, is_set
from icl_core.errors import DriveError

# After these the loop can still be trusted. Any other fault switches off at once.
CONTROLLED_FAULTS = {"link", "slow-link", "travel", "following", "temperature", "under-voltage", "switch"}
BRAKING_SHARE = 0.6  # of the current limit
SHORTEST_RAMP_S = 0.15  # from the speed limit
GRACE_S, SETTLING_S = 0.15, 1.0
BRAKE_S = 0.15  # for a brake to bite or let go
ATTEMPTS = 3
TIMEOUT = GP.HEARTBEAT_MONITORING_TIMEOUT


def stop(axis: Axis, loop: Loop | None, cause: BaseException | None) -> RunAborted | None:
    """End a run in the way that suits its cause. Return any further fault that came up on the way."""
    fault = cause.fault if isinstance(cause, RunAborted) else None
    at_rest = unheard = False
    try:
        if axis.loop_closed and loop and (fault is None or fault in CONTROLLED_FAULTS):
            at_rest = _brake_to_rest(axis, loop, link_in_doubt=fault == "link")
    except RunAborted as further:
        unheard = further.fault == "link"
        return further
    finally:
        switch_off(axis, gently=at_rest, by_heartbeat=unheard and axis.brake_released)
    return None


def _brake_to_rest(axis: Axis, loop: Loop, *, link_in_doubt: bool) -> bool:
    link = axis.link
    for _ in range(2):
        if link_in_doubt:
            # This frame feeds the heartbeat even if its reply is lost, so it is one that shortens the heartbeat.
            axis.written.pop(AP.TARGET_VELOCITY, None)
            if not (link.try_set(TIMEOUT, round(1e3 * SHORT_HEARTBEAT_S)) and link.try_set(AP.TARGET_VELOCITY, 0)):
                break
        with suppress(LinkError):
            if link_in_doubt:
                link.set(TIMEOUT, 1e3 * HEARTBEAT_S)
            return _ramp_down(axis, loop, from_zero=link_in_doubt)
        link_in_doubt = True
    raise LinkError


def _ramp_down(axis: Axis, loop: Loop, *, from_zero: bool) -> bool:
    """Give up as soon as the speed does not fall as it should."""
    axis.send_offset(loop.holding_a, loop.offset_scale)
    start_rad_s, start_s = axis.read_speed(), axis.now_s()
    size, most = abs(start_rad_s), axis.limits.max_speed_rad_s
    inertia = loop.machine.inertia_a_s2_rad if loop.machine else 0.0
    ramp_s = size * max(inertia / (BRAKING_SHARE * loop.current_a), SHORTEST_RAMP_S / most)
    was_still = False
    while (elapsed_s := axis.now_s() - start_s) < GRACE_S + 3 * ramp_s + SETTLING_S:
        left = 0.0 if from_zero or elapsed_s >= ramp_s else 1 - elapsed_s / ramp_s
        axis.send_target(start_rad_s * left)
        speed = abs(axis.read_guarded_speed())
        if speed > size * (1 - max(elapsed_s - GRACE_S, 0.0) / (3 * ramp_s + SETTLING_S)) + 0.2 * loop.speed_rad_s:
            return False
        is_still = not left and speed < axis.still_rad_s
        if was_still and is_still:
            return True
        was_still = is_still
        if is_set(axis.link.get(health.ERRORS), health.ERRORS.SUPPLY_OVERVOLTAGE_WARNING):
            health.check_errors(axis)
    return False


def switch_off(axis: Axis, *, gently: bool = False, by_heartbeat: bool = False) -> None:
    """Leave `link.motor_live` set only if the chip has not confirmed, and then only once the heartbeat is due."""
    axis.loop_closed = False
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
    for setpoint in (AP.TORQUE_OFFSET, AP.TARGET_VELOCITY, AP.TARGET_TORQUE):
        with suppress(Refused):  # a chip may take none while it is off
            axis.send(setpoint, 0)
