"""Opcode 142, the chip's recorder. The kernel takes the samples."""

import math
from collections.abc import Callable

from icl_core.emulator import memory as mem
from icl_core.emulator import parameters as ap
from icl_core.emulator.firmware.frames import MAXIMUM_EXCEEDED, NOT_AVAILABLE, OK, WRONG_TYPE, WRONG_VALUE
from icl_core.emulator.switches import Switches

HIGHEST_RATE_HZ = 25_000
AXIS_SOURCE, GLOBAL_SOURCES = 1, (3, 8)  # the manual says 3, and pytrinamic sends 8
BULK_DOWNLOAD = 22

Answer = tuple[int, int]  # status, value


def _address(kind: int, value: int) -> int | None:
    bank, number = value >> 24, value & 0xFFF
    if kind == AXIS_SOURCE:
        return ap.axis_address(number)
    return ap.global_address(bank, number) if kind in GLOBAL_SOURCES else None


class RamDebug:
    def __init__(self, machine: mem.Machine, switches: Switches) -> None:
        self._debug, self._memory, self._switches = machine.debug, machine.memory, switches
        self._commands: dict[int, Callable[[int, int], Answer]] = {
            0: self.reset,
            1: self._set_count,
            3: self._set_prescaler,
            4: self._add_channel,
            5: self._set_source,
            6: self._set_mask,
            7: self._start,
            8: lambda _, __: (OK, self._debug.state),
            9: self._sample,
            10: self._info,
            11: lambda index, _: self._describe(index, 0),
            12: lambda index, _: self._describe(index, 1),
            13: self._set_pretrigger,
            14: lambda _, __: (OK, self._debug.pretrigger),
            BULK_DOWNLOAD: lambda _, __: (switches.bulk_download_status, 0),
        }
        self.reset()

    @property
    def running(self) -> bool:
        return self._debug.state not in (mem.IDLE, mem.COMPLETE)

    def execute(self, command: int, motor: int, value: int) -> Answer:
        return self._commands[command](motor, value) if command in self._commands else (WRONG_TYPE, 0)

    def reset(self, _: int = 0, __: int = 0) -> Answer:
        mem.clear(self._debug)
        self._debug.total, self._debug.mask = mem.DEBUG_SAMPLES, 0xFFFF_FFFF
        self._prescaler = 0
        self._channels: list[tuple[int, int]] = []
        return OK, 0

    def _set_count(self, _: int, count: int) -> Answer:
        if count > mem.DEBUG_SAMPLES:
            return MAXIMUM_EXCEEDED, 0
        self._debug.total = count
        return OK, count

    def _set_pretrigger(self, _: int, count: int) -> Answer:
        self._debug.pretrigger = min(count, self._debug.total)
        return OK, count

    def _set_prescaler(self, _: int, prescaler: int) -> Answer:
        if prescaler > self._switches.largest_prescaler:
            return WRONG_VALUE, 0
        self._prescaler = prescaler
        return OK, prescaler

    def _add_channel(self, kind: int, value: int) -> Answer:
        debug, address = self._debug, _address(kind, value)
        if debug.state != mem.IDLE:
            return NOT_AVAILABLE, 0
        if debug.channel_count == mem.DEBUG_CHANNELS:
            return MAXIMUM_EXCEEDED, 0
        if address is None:
            return WRONG_VALUE, 0
        debug.channels[debug.channel_count] = address
        debug.channel_count += 1
        self._channels.append((kind, value))
        return OK, value

    def _describe(self, index: int, item: int) -> Answer:
        return (OK, self._channels[index][item]) if index < len(self._channels) else (MAXIMUM_EXCEEDED, 0)

    def _set_source(self, kind: int, value: int) -> Answer:
        address = _address(kind, value) if kind else 0
        if address is None:
            return WRONG_VALUE, 0
        self._debug.source = address
        return OK, value

    def _set_mask(self, shift: int, mask: int) -> Answer:
        self._debug.shift, self._debug.mask = min(shift, 32), mask
        return OK, mask

    def _pwm_periods_per_sample(self) -> int:
        return math.ceil(self._memory[ap.PWM_FREQUENCY] / HIGHEST_RATE_HZ)

    def _start(self, trigger: int, threshold: int) -> Answer:
        debug = self._debug
        if trigger > 6:
            return WRONG_VALUE, 0
        if debug.state != mem.IDLE or not debug.channel_count:
            return NOT_AVAILABLE, 0
        debug.trigger, debug.threshold, debug.above, debug.due = trigger, threshold, -1, 1
        debug.period = self._pwm_periods_per_sample() * (self._prescaler + 1) * self._switches.capture_slowdown
        debug.pretrigger -= debug.pretrigger % debug.channel_count
        debug.state = mem.PRETRIGGER if debug.pretrigger else mem.WAITING
        return OK, threshold

    def _taken(self) -> int:
        debug = self._debug
        return debug.written - debug.first if debug.state in (mem.CAPTURING, mem.COMPLETE) else 0

    def _sample(self, _: int, index: int) -> Answer:
        debug = self._debug
        if debug.state != mem.COMPLETE and not self._switches.reads_during_capture:
            return NOT_AVAILABLE, 0
        if index >= debug.total:
            return MAXIMUM_EXCEEDED, 0
        return OK, debug.ring[(debug.first + index) % mem.DEBUG_SAMPLES]

    def _info(self, _: int, item: int) -> Answer:
        base_hz = self._memory[ap.PWM_FREQUENCY] // self._pwm_periods_per_sample()
        items = (mem.DEBUG_CHANNELS, mem.DEBUG_SAMPLES, base_hz, self._taken(), self._prescaler)
        return (OK, items[item]) if item < len(items) else (WRONG_TYPE, 0)
