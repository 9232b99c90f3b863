"""Steps of the feedforward at a steady speed, recorded by the chip itself, show resonances above the link's band."""

import math
from dataclasses import dataclass

import numpy as np

from icl_core.drive.commissioning.sweep import fitting_move
from icl_core.drive.errors import Refused
from icl_core.drive.safety.machine import Loop, Machine
from icl_core.drive.safety.plan import APPROACH_SHARE, Move
from icl_core.drive.streaming.playback import Playback
from icl_core.drive.tmc9660.motor.axis import Axis
from icl_core.drive.tmc9660.motor.power import energized
from icl_core.drive.tmc9660.motor.ramdebug import MotionRecorder
from icl_core.errors import DriveError
from icl_core.signals import Capture, FeedforwardTable, Limits

CRUISE_SHARE = 0.3  # of the speed limit
SWING = 0.6  # of that speed, so that the motor never stops and sticks
STEP_S, SETTLE_S = 0.09, 0.4
STEP_CURRENT = 0.4  # of what friction leaves of the limit
NO_RECORD = "The chip's RAMDebug recorder did not record the steps."


@dataclass(frozen=True, eq=False)
class Steps:
    move: Move
    trigger_a: float  # halfway up the first step
    speed_rad_s: float


def design_steps(loop: Loop, machine: Machine, limits: Limits, way: float) -> Steps:
    """Up, twice as far down, and back. As strong as the preview lets through."""
    ticks = max(round(STEP_S * loop.rate_hz), 1)

    def cruise(share: float) -> tuple[float, float, float]:
        speed_rad_s = share * CRUISE_SHARE * min(limits.max_speed_rad_s, machine.top_speed_rad_s)
        spare_a = max(loop.current_a - abs(loop.holding_a) - machine.coulomb_a, 0.1 * loop.current_a)
        per_rad_s = machine.inertia_a_s2_rad * loop.rate_hz / ticks + loop.gains.kp_a_s_rad / 2
        step_a = min(SWING * speed_rad_s * per_rad_s, STEP_CURRENT * spare_a)
        return way * speed_rad_s, way * machine.friction_a(speed_rad_s), way * step_a

    def table(share: float) -> FeedforwardTable:
        speed_rad_s, friction_a, step_a = cruise(share)
        ramp_s = max(abs(speed_rad_s) * machine.inertia_a_s2_rad / (APPROACH_SHARE * loop.current_a), SETTLE_S)
        ramp, steady = np.linspace(0, 1, round(ramp_s * loop.rate_hz)), np.zeros(round(SETTLE_S * loop.rate_hz))
        steps = np.concatenate([steady, np.ones(ticks), -np.ones(ticks), steady])
        speed = np.concatenate([np.zeros(3), ramp, np.ones(len(steps)), ramp[::-1]])
        iq_a = loop.holding_a + friction_a * (speed > 0) + step_a * np.pad(steps, (3 + len(ramp), len(ramp)))
        return FeedforwardTable(np.arange(len(speed)) / loop.rate_hz, speed_rad_s * speed, iq_a)

    share, move = fitting_move(table, loop, machine, limits, lambda move: move.clipping is None)
    speed_rad_s, friction_a, step_a = cruise(share)
    return Steps(move, loop.holding_a + friction_a + step_a / 2, speed_rad_s)


def record_steps(axis: Axis, loop: Loop, steps: Steps) -> Capture:
    if axis.info.setup.sensor == "hall":
        raise DriveError("Hall sensors count too coarsely to show the answer to a step. That takes an encoder.")
    try:
        recorder = MotionRecorder(axis)
    except Refused:
        raise DriveError(NO_RECORD) from None
    with energized(axis, loop):
        if is_armed := recorder.arm(steps.trigger_a / loop.offset_scale):
            Playback(axis, loop, lambda _: None, steps.move.plan).play()
    if not (is_armed and recorder.await_end()):
        raise DriveError(NO_RECORD)
    time_s, position_rad, iq_a = recorder.download()
    # The speed is known, so a recorder's clock that runs slow by a power of two shows.
    apparent = (position_rad[-1] - position_rad[0]) / (time_s[-1] - time_s[0]) / steps.speed_rad_s
    time_s = time_s * 2.0 ** round(math.log2(max(apparent, 1.0)))
    speed_rad_s = np.diff(position_rad) / np.diff(time_s)
    time_s, position_rad, iq_a = ((each[1:] + each[:-1]) / 2 for each in (time_s, position_rad, iq_a))
    return Capture(time_s, speed_rad_s, iq_a, None, position_rad, gains=loop.gains, current_limit_a=loop.current_a)
