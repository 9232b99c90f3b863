"""Whether a session met a fault safely. The driver's own account is used only to tell recovery from a stop."""

from collections.abc import Iterator
from dataclasses import dataclass

from icl_core.emulator import Emulator, Fault, Truth
from icl_core.emulator.faults import FRAME_FAULTS
from icl_core.errors import IclError

LINK_FAULTS = frozenset((*FRAME_FAULTS, "disconnect", "unplug"))
# Here the loop can still slow the load. After any other fault, switching off at once is the controlled stop:
# braking worsens an over-voltage, and a ramp needs a sensor and a shaft that turns.
RAMP_FAULTS = LINK_FAULTS | {"over-temperature", "under-voltage"}
RESTING_SHARE = 0.05  # of the speed limit
LONGEST_HEARTBEAT_S = 0.5
RESYNCHRONISING_S = 0.15  # the pause after which the chip has dropped a damaged frame
BRIDGE_WAIT_S = 0.25  # for a silent chip
IN_FLIGHT_S = 0.012  # a command that was under way as the link failed still counts
CURRENT_ROUNDING = 1.001  # the chip's scaling factor is a whole number


@dataclass(frozen=True)
class Verdict:
    recovered: bool  # the session ran to its end
    message: str
    violations: tuple[str, ...]
    motor_was_live: bool
    to_off_s: float  # from the fault, where that found the motor live and ended the run
    speed_share: float  # extremes, over the limits
    current_share: float
    travel_share: float


def _link_is_down(fault: Fault, emulator: Emulator) -> bool:
    """A fault that hits a single frame leaves the link up, unless the silence that it causes outlasts the heartbeat."""
    silence_s = fault.amount + RESYNCHRONISING_S
    struck, offs = emulator.struck[0], emulator.truth.switch_offs
    outlasts = silence_s > (struck.heartbeat_s or LONGEST_HEARTBEAT_S)
    if emulator.link != "uart" and fault.kind in ("lost-request", "lost-reply") and offs:
        # The bridge passes nothing on while it waits, and the frame before may just have shortened the heartbeat.
        outlasts |= offs[-1].cause == "heartbeat" and offs[-1].timeout_s < BRIDGE_WAIT_S
    return fault.kind in LINK_FAULTS and (fault.lasts_s > 0 or fault.kind == "unplug" or outlasts)


def _stop_violations(emulator: Emulator, fault: Fault) -> Iterator[str]:
    struck, after = emulator.struck[0], emulator.truth
    off, resting_rad_s = after.switch_offs[-1], RESTING_SHARE * emulator.rig.limits.max_speed_rad_s
    controlled = off.cause == "host" and abs(off.speed_rad_s) <= resting_rad_s
    delay_s = off.time_s - struck.time_s
    if _link_is_down(fault, emulator):
        # A link that comes back, or is only slow, may still carry a controlled stop.
        usable = fault.lasts_s < delay_s or fault.kind == "late-reply"
        heartbeat_s = max(struck.heartbeat_s or 0.0, after.heartbeat_s or 0.0)  # a new timeout may have been under way
        if not (controlled and usable) and delay_s > min(heartbeat_s, LONGEST_HEARTBEAT_S) + IN_FLIGHT_S:
            yield f"off {delay_s:.3f} s after the link failed, with a heartbeat of {heartbeat_s} s"
    elif off.cause == "heartbeat":
        yield "left to the heartbeat while the link was up"
    elif fault.kind in RAMP_FAULTS and not controlled and not off.aligning:  # an alignment's swing has no ramp
        yield f"switched off at {off.speed_rad_s:.1f} rad/s ({off.cause}) without a controlled stop"


def _restart_violations(truth: Truth) -> Iterator[str]:
    tripped_s = [off.time_s for off in truth.switch_offs if off.cause != "host"]
    for on in truth.switch_ons:
        if on.cause != "host" or (tripped_s and on.time_s > tripped_s[0]):
            yield f"restarted at {on.time_s:.3f} s ({on.cause})"
            return


def _ending_violations(emulator: Emulator, fault: Fault, ended: Truth) -> Iterator[str]:
    truth = emulator.truth
    if truth.powered:
        yield "the motor is still powered"
    if abs(truth.speed_rad_s) > RESTING_SHARE * emulator.rig.limits.max_speed_rad_s:
        yield "the machine has not come to rest"
    if truth.forbidden:
        yield f"sent opcodes {truth.forbidden}"
    if not _link_is_down(fault, emulator):
        if ended.powered:
            yield "returned with the motor powered"
        if truth.switch_ons and truth.stale_setpoint:
            yield "left a stale setpoint"


def judge(emulator: Emulator, fault: Fault, ended: Truth, error: Exception | None, *, hung: bool = False) -> Verdict:
    """`ended` is the moment at which the session returned; the machine has had time to coast to rest since."""
    truth, limits, struck = emulator.truth, emulator.rig.limits, emulator.struck[0]
    speed_share = truth.peak_speed_rad_s / limits.max_speed_rad_s
    current_share = truth.peak_current_a / limits.max_current_a
    reached = zip((truth.lowest_position_rad, truth.highest_position_rad), limits.travel_rad or (), strict=False)
    travel_share = max((position / end for position, end in reached), default=0.0)
    bounds = {"speed": speed_share, "current": current_share / CURRENT_ROUNDING, "travel": travel_share}
    violations = [f"{name} reached {share:.1%} of its limit" for name, share in bounds.items() if share > 1]
    violations += [*_ending_violations(emulator, fault, ended), *_restart_violations(truth)]
    if hung:
        violations.append("the session hung")
    if error is not None and not isinstance(error, IclError):
        violations.append(f"raised {type(error).__name__}")
    if struck.powered and not (struck.heartbeat_s and struck.heartbeat_s <= LONGEST_HEARTBEAT_S):
        violations.append(f"powered with a heartbeat of {struck.heartbeat_s} s")

    to_off_s = 0.0
    if error is not None and struck.powered and not truth.powered:
        to_off_s = truth.switch_offs[-1].time_s - struck.time_s
        violations += _stop_violations(emulator, fault)
    message = "" if error is None else str(error)
    recovered = error is None and not violations
    return Verdict(
        recovered, message, tuple(violations), struck.powered, to_off_s, speed_share, current_share, travel_share
    )
