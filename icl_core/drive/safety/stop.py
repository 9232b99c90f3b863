"""The choice of stop. Switching off lets a slide coast, braking worsens over-voltage, and a ramp needs a sensor."""

import math
from collections.abc import Callable

from icl_core.drive.safety.machine import CLEAR_MOTION_RAD, Loop
from icl_core.drive.safety.motor import Motor

# After these the loop can still be trusted. Any other fault switches off at once.
CONTROLLED_FAULTS = {"link", "slow-link", "travel", "following", "temperature", "under-voltage", "switch"}
BRAKING_SHARE = 0.6  # of the current limit
SHORTEST_RAMP_S = 0.15  # from the speed limit
OVERRUN = 1.25  # of the run's size
GRACE_S, SETTLING_S = 0.15, 1.0


def may_ramp(fault: str | None) -> bool:
    return fault is None or fault in CONTROLLED_FAULTS


def ramp_down(axis: Motor, loop: Loop, check_supply: Callable[[], None], *, from_zero: bool) -> bool:
    """Give up as soon as the speed does not fall as it should."""
    axis.send_offset(loop.holding_a + axis.load_a, loop.offset_scale)
    start_rad_s, start_s = axis.read_speed(), axis.now_s()
    size, most = abs(start_rad_s), axis.limits.max_speed_rad_s
    if axis.limits.load_can_fall and size > max(OVERRUN * loop.speed_rad_s, most / 2):
        return False  # it may be falling, and then only its brake is in time
    inertia = loop.machine.inertia_a_s2_rad if loop.machine else 0.0
    ramp_s = size * max(inertia / (BRAKING_SHARE * loop.current_a), SHORTEST_RAMP_S / most)
    # Hall sensors read zero as the rotor turns back, until two edges have passed.
    dwell_s, still_since_s = min(2 * axis.count_rad / axis.still_rad_s, SETTLING_S / 2), math.inf
    reads_late = axis.has_one_sensor and axis.count_rad > CLEAR_MOTION_RAD
    while (elapsed_s := axis.now_s() - start_s) < GRACE_S + 3 * ramp_s + SETTLING_S:
        left = 0.0 if from_zero or elapsed_s >= ramp_s else 1 - elapsed_s / ramp_s
        axis.send_target(start_rad_s * left)
        speed = abs(axis.read_guarded_speed())
        if reads_late and elapsed_s < GRACE_S:  # just after a reversal, the first reading is far too low
            size = max(size, min(speed, loop.speed_rad_s))
        if speed > size * (1 - max(elapsed_s - GRACE_S, 0.0) / (3 * ramp_s + SETTLING_S)) + 0.2 * loop.speed_rad_s:
            return False
        if left or speed >= axis.still_rad_s:
            still_since_s = math.inf
        elif elapsed_s - still_since_s > dwell_s:
            return True
        else:
            still_since_s = min(still_since_s, elapsed_s)
        check_supply()
    return False
