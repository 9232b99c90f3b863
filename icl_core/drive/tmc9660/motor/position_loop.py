"""Close the chip's position loop. The manual leaves its arithmetic open, so each run measures it first.

The velocity PI's error shows what a setpoint asks for. No current may flow meanwhile, so nothing moves.
"""

from collections.abc import Callable, Sequence

from icl_core.drive.safety.machine import Loop
from icl_core.drive.tmc9660.motor.axis import Axis
from icl_core.drive.tmc9660.parameters import AP, MOST_VELOCITY_OFFSET, POSITION_GAINS
from icl_core.errors import DriveError
from icl_core.signals.units import RPM

TRIAL_SHARE = 0.25  # of the speed that the chip clamps its setpoint to
FEWEST_COUNTS = 30  # of position error, so that one more or less hardly shows
READINGS = 3
MOST_TRIALS, LARGEST_STEP = 6, 16.0
SNAPS = 0.15  # a factor within this share of a likely one is that one
SHIFTS = tuple(2.0**-bits for bits in range(-8, 17))
SETPOINT_S = 3e-3  # for the loops to pass a setpoint on
NO_POSITION_LOOP = "This chip's position loop does not answer as its manual describes. Run without a position gain."


def measure_position_loop(axis: Axis, loop: Loop, gain_per_s: float) -> None:
    """Set the position gain, and find the unit of VELOCITY_OFFSET. It begins and ends in velocity mode."""
    scale, link = axis.info.scale, axis.link
    speed_rad_s = TRIAL_SHARE * loop.fastest_target_rad_s
    axis.send_target(speed_rad_s)
    if not (reference := _asked(axis)) > 0:
        raise DriveError(NO_POSITION_LOOP)
    axis.send_target(0.0)

    def by_offset(share: float) -> float:
        value = max(min(round(share * scale.velocity_to_chip(speed_rad_s)), MOST_VELOCITY_OFFSET), 1)
        axis.send(AP.VELOCITY_OFFSET, value)
        return value / scale.velocity_to_chip(speed_rad_s)

    axis.offset_per_rad_s = scale.velocity_per_rad_s  # from here on, a stop has to clear it
    axis.offset_per_rad_s /= _factor(axis, by_offset, reference, (1.0, scale.velocity_to_chip(RPM)))
    axis.send_target(0.0)
    if loop.peak_rad_s > (most_rad_s := MOST_VELOCITY_OFFSET / axis.offset_per_rad_s):
        raise DriveError(
            f"In position mode this chip takes a velocity feedforward of {most_rad_s / RPM:.3g} rpm at most. Take its "
            "speed from the encoder (VELOCITY_SENSOR_SELECTION), slow the move down, or run without a position gain."
        )

    error_rad = max(speed_rad_s / gain_per_s, FEWEST_COUNTS * axis.count_rad)

    def set_gain(per_s: float, factor: float = 1.0) -> None:
        for parameter, value in zip(POSITION_GAINS, (*scale.position_gain_to_chip(per_s, factor), 0, 0), strict=True):
            link.set(parameter, value)

    def by_position(share: float) -> float:
        set_gain(share * speed_rad_s / error_rad)
        axis.send_position(axis.read_position() + error_rad)
        axis.watch(error_rad / loop.fastest_target_rad_s)  # the chip's ramp takes this long to get there
        return share

    factor = _factor(axis, by_position, reference, SHIFTS)
    set_gain(gain_per_s, factor)
    axis.send_position(axis.read_position())
    axis.watch(error_rad / loop.fastest_target_rad_s)
    if abs(_asked(axis)) > (0.5 + 2 * gain_per_s * axis.count_rad / speed_rad_s) * reference:
        raise DriveError(NO_POSITION_LOOP)
    axis.publish(position_factor=factor)
    leave_position_mode(axis)


def enter_position_mode(axis: Axis) -> None:
    axis.written.pop(AP.TARGET_POSITION, None)
    axis.holds_position = True
    axis.send_position(axis.read_position())
    axis.await_mode_change()


def leave_position_mode(axis: Axis) -> None:
    """VELOCITY_OFFSET goes on carrying the speed, so that does not jump."""
    axis.link.set(AP.TARGET_VELOCITY, 0)
    axis.holds_position = False
    axis.await_mode_change()


def _asked(axis: Axis) -> float:
    """The PI's setpoint: its error, and the speed of a rotor that may still be swinging."""
    scale = axis.info.scale
    axis.sleep(SETPOINT_S)
    speeds_rad_s, errors = [axis.watch(0.0)], []
    for _ in range(READINGS):
        errors.append(axis.link.get(AP.VELOCITY_PI_ERROR))
        speeds_rad_s.append(axis.watch(0.0))
    mean_rad_s = (sum(speeds_rad_s) - (speeds_rad_s[0] + speeds_rad_s[-1]) / 2) / READINGS
    return sum(errors) / READINGS + scale.velocity_to_chip(mean_rad_s) * scale.velocity_divisor


def _factor(axis: Axis, send: Callable[[float], float], reference: float, likely: Sequence[float]) -> float:
    """How much stronger an input is than assumed. `send` takes a share of the reference, and gives what it sent."""
    share = 1.0
    for _ in range(MOST_TRIALS):
        share = send(share)
        answer = _asked(axis) / reference
        if 0.4 < answer < 2 or (answer > 0.01 and send(share / answer) == share):  # or it is at the end of its range
            return next((each for each in likely if abs(answer / share / each - 1) < SNAPS), answer / share)
        share /= LARGEST_STEP if answer >= 2 else max(answer, 1 / LARGEST_STEP)
    raise DriveError(NO_POSITION_LOOP)
