"""Record the answer to a step of a setpoint with RAMDebug, on the chip's own clock."""

import bisect
import math
from enum import IntEnum

import numpy as np

from icl_core.drive.errors import Refused
from icl_core.drive.tmc9660.motor.axis import Axis
from icl_core.drive.tmc9660.parameters import AP, Opcode, Parameter, signed
from icl_core.signals import Array

CHANNELS = 2  # the second is the current
PRESCALER, BASELINE_SAMPLES, STEP_SAMPLES = 3, 16, 40
AXIS_SOURCE, EITHER_EDGE = 1, 3
WAITING, COMPLETE = 1, 3
BUFFER_SIZE, BASE_RATE = 1, 2
LONGEST_WAIT_S = 0.8
MOTION_RATE_HZ, MOTION_BASELINE_S = 2000.0, 0.03


class Command(IntEnum):
    RESET = 0
    COUNT = 1
    PRESCALER = 3
    CHANNEL = 4
    TRIGGER_SOURCE = 5
    TRIGGER_MASK = 6
    START = 7
    STATE = 8
    SAMPLE = 9
    INFO = 10
    PRETRIGGER = 13


class _Recorder:
    def __init__(
        self, axis: Axis, setpoint: Parameter, first: Parameter, length_s: float, baseline_s: float | None
    ) -> None:
        self._axis = axis
        self._ask(Command.RESET)
        self._sample_s = (PRESCALER + 1) / max(self._ask(Command.INFO, BASE_RATE), 1)
        self._rows = round(min(self._ask(Command.INFO, BUFFER_SIZE) // CHANNELS, length_s / self._sample_s))
        self._ask(Command.COUNT, self._rows * CHANNELS)
        self._ask(Command.PRESCALER, PRESCALER)
        for channel in (first, AP.ACTUAL_TORQUE):
            self._ask(Command.CHANNEL, channel.index, AXIS_SOURCE)
        self._ask(
            Command.PRETRIGGER, (round(baseline_s / self._sample_s) if baseline_s else BASELINE_SAMPLES) * CHANNELS
        )
        self._ask(Command.TRIGGER_SOURCE, setpoint.index, AXIS_SOURCE)
        self._ask(Command.TRIGGER_MASK, 2**32 - 1)

    def arm(self, trigger_a: float) -> bool:
        try:
            self._ask(Command.START, round(1e3 * trigger_a), EITHER_EDGE)
        except Refused:
            return False
        return self._await(WAITING)

    def await_end(self) -> bool:
        return self._await(COMPLETE)

    def _sample(self, row: int, channel: int) -> int:
        self._axis.obey_stop()
        return signed(self._ask(Command.SAMPLE, row * CHANNELS + channel))

    def _ask(self, command: Command, value: int = 0, motor: int = 0) -> int:
        return self._axis.link.ask(Opcode.RAMDEBUG, command, motor, value)

    def _await(self, state: int) -> bool:
        deadline_s = self._axis.now_s() + LONGEST_WAIT_S
        while self._ask(Command.STATE) != state:
            if self._axis.now_s() > deadline_s:
                return False
            self._axis.watch(0.0)
        return True


class StepRecorder(_Recorder):
    """The setpoint and the current."""

    def __init__(self, axis: Axis, setpoint: Parameter, step_a: float, step_s: float) -> None:
        super().__init__(axis, setpoint, setpoint, 2 * step_s, None)
        self._half_step_ma = round(500 * step_a)

    def download(self, took_s: float) -> tuple[Array, Array]:
        """Times and currents. One sample costs one round trip, so few are fetched, most just after the step."""

        def has_ended(row: int) -> bool:
            return abs(self._sample(row, 0)) < abs(self._half_step_ma)

        rows, sample_s = bisect.bisect(range(BASELINE_SAMPLES, self._rows), False, key=has_ended), self._sample_s
        if rows < STEP_SAMPLES:
            raise Refused("RAMDebug did not record the step.")
        # The host's figure errs only upwards and now and then, so just a near power of two shows a slower clock.
        doublings = math.log2(took_s / (rows * sample_s))
        if rows + BASELINE_SAMPLES < self._rows and abs(doublings - round(doublings)) < 0.25:
            sample_s *= 2 ** round(doublings)
        after = np.unique(np.geomspace(1, rows, STEP_SAMPLES).astype(int)) - 1
        chosen = np.append(np.arange(BASELINE_SAMPLES), BASELINE_SAMPLES + after)
        current_ma = np.array([self._sample(row, 1) for row in chosen.tolist()])
        return (chosen - BASELINE_SAMPLES + 0.5) * sample_s, current_ma / 1e3


class MotionRecorder(_Recorder):
    """The position, which no filter has passed, and the current, around a step of TORQUE_OFFSET."""

    def __init__(self, axis: Axis) -> None:
        super().__init__(axis, AP.TORQUE_OFFSET, AP.ACTUAL_POSITION, math.inf, MOTION_BASELINE_S)

    def download(self) -> tuple[Array, Array, Array]:
        """Times, positions and currents, with the motor off."""
        rows = range(0, self._rows, max(round(1 / (MOTION_RATE_HZ * self._sample_s)), 1))
        position_rad = [self._axis.position_of(self._sample(row, 0)) for row in rows]
        current_ma = np.array([self._sample(row, 1) for row in rows])
        return np.array(rows) * self._sample_s, np.array(position_rad), current_ma / 1e3
