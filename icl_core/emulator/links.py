"""The way from the host to the chip: a UART, or a Landungsbruecke USB bridge. Each keeps its real timing."""

import math
from abc import ABC, abstractmethod
from collections import deque

import numpy as np

from icl_core.emulator.board import Board
from icl_core.emulator.faults import Fault
from icl_core.emulator.firmware import frames
from icl_core.emulator.firmware.chip import GET_GLOBAL, GET_VERSION, SET_GLOBAL, Chip
from icl_core.emulator.firmware.frames import BAD_CHECKSUM, FRAME_SIZE, OK, WRONG_OPCODE, WRONG_TYPE
from icl_core.emulator.switches import Switches

BITS_PER_BYTE = 10
DEFAULT_BAUD = 115_200
AUTOBAUD = range(9600, 250_001)
TURNAROUND_S = 20e-6

BRIDGE, CHIP, BRIDGE_HOST = 1, 3, 2
TICK_S, USB_S, CHIP_TIMEOUT_S = 1e-3, 50e-6, 0.25
ASSIGN_BOARD, RESET_BOARD, BAUD_PARAMETER = 143, 152, 12
REMEMBERED, PROBE = 4, 5
BOARD_IDS = {"bldc": 33, "stepper": 36}  # in the bootloader; register and parameter mode follow
BOARD_ID_STEPS = {"unpowered": 0, "bootloader": 0, "register": 1, "parameter": 2}
IN_BOOTLOADER = 0


class Link(ABC):
    def __init__(self, chip: Chip, board: Board, switches: Switches, rng: np.random.Generator) -> None:
        self.replies: deque[tuple[float, bytes]] = deque()  # each with the time at which the host has it
        self.baud = board.fixed_baud or DEFAULT_BAUD
        self.cut_until_s = 0.0
        self._chip, self._board, self._switches, self._rng = chip, board, switches, rng
        self._free_s = 0.0
        self._faults: list[tuple[Fault, float]] = []
        self._struck: set[int] = set()
        self._slowed = bool(switches.latency_s or switches.jitter_s or switches.capture_latency_s)

    def suffer(self, fault: Fault, now_s: float) -> None:
        self._faults.append((fault, now_s + fault.lasts_s))

    def send(self, data: bytes, time_s: float) -> None:
        """The host writes these bytes at this time."""
        if time_s >= self.cut_until_s:
            self._carry(data, time_s)

    @abstractmethod
    def _carry(self, data: bytes, time_s: float) -> None: ...

    def _strikes(self, kind: str, time_s: float) -> Fault | None:
        """The fault of this kind, if any, that hits a frame now. Each hits one frame at least."""
        for entry in [entry for entry in self._faults if entry[0].kind == kind]:
            fault, until_s = entry
            first = id(entry) not in self._struck
            self._struck.add(id(entry))
            if time_s >= until_s:
                self._faults.remove(entry)
                self._struck.remove(id(entry))
            if first or time_s < until_s:
                return fault
        return None

    def _garbled(self, data: bytes) -> bytes:
        """One bit flipped, or less often a byte lost or a stray one added."""
        at, how = int(self._rng.integers(len(data))), self._rng.random()
        flipped = bytes((data[at] ^ 1 << int(self._rng.integers(8)),))
        return (
            data[:at] + (flipped if how < 0.6 else b"" if how < 0.8 else flipped + data[at : at + 1]) + data[at + 1 :]
        )

    def _ask_chip(self, data: bytes, time_s: float) -> bytes:
        if self._board.fixed_baud != self.baud and (self._board.fixed_baud or self.baud not in AUTOBAUD):
            return b""
        if self._faults:
            if self._strikes("lost-request", time_s):
                return b""
            if self._strikes("corrupt-request", time_s):
                data = self._garbled(data)
        reply = self._chip.receive(data, time_s)
        if self._faults and reply:
            if self._strikes("lost-reply", time_s):
                return b""
            if self._strikes("corrupt-reply", time_s):
                return self._garbled(reply)
        return reply

    def _deliver(self, reply: bytes, time_s: float) -> None:
        """Replies keep their order, so those after a late one wait for it."""
        if self._slowed:
            switches = self._switches
            time_s += switches.latency_s + self._rng.exponential(switches.jitter_s)
            time_s += switches.capture_latency_s * self._chip.recorder.running
        if self._faults and (late := self._strikes("late-reply", time_s)):
            time_s += late.amount
        if time_s >= self.cut_until_s:
            self.replies.append((max(time_s, self.replies[-1][0]) if self.replies else time_s, reply))


class Uart(Link):
    _replying_until_s = 0.0

    def _carry(self, data: bytes, time_s: float) -> None:
        byte_s = BITS_PER_BYTE / self.baud
        start_s = time_s if time_s > self._free_s else self._free_s
        self._free_s = arrival_s = start_s + len(data) * byte_s
        if start_s < self._replying_until_s:  # the chip does not listen until it has answered
            return
        if reply := self._ask_chip(data, arrival_s):
            self._replying_until_s = arrival_s + TURNAROUND_S + len(reply) * byte_s
            self._deliver(reply, self._replying_until_s)


class Bridge(Link):
    """Module 1 is the bridge itself, and frames for module 3 are passed on."""

    def __init__(
        self, chip: Chip, board: Board, switches: Switches, rng: np.random.Generator, *, v3: bool, motor_kind: str
    ) -> None:
        super().__init__(chip, board, switches, rng)
        self._v3, self._first_id = v3, BOARD_IDS[motor_kind]
        self._hardware_id, self._wait_ticks = (26, 3) if v3 else (12, 11)
        self._board_id = self._first_id + BOARD_ID_STEPS["bootloader" if board.stale_bridge else chip.firmware]
        self._queued = b""

    def _carry(self, data: bytes, time_s: float) -> None:
        # V3 reads the first frame of each USB packet. V1 takes nine bytes at a time, however they came.
        self._queued = data[:FRAME_SIZE] if self._v3 else self._queued + data
        while len(self._queued) >= FRAME_SIZE:
            frame, self._queued = self._queued[:FRAME_SIZE], self._queued[FRAME_SIZE:]
            self._free_s = max(time_s + USB_S, self._free_s)
            if not frames.intact(frame):
                reply = frames.reply_frame(BRIDGE_HOST, BRIDGE, BAD_CHECKSUM, frame[1], 0)
            elif frame[0] == CHIP:
                reply = self._forward(frame)
            elif frame[0] == BRIDGE:
                reply = self._answer(frame)
            else:
                continue
            self._deliver(reply, self._free_s + USB_S)

    def _forward(self, frame: bytes) -> bytes:
        opcode, start_s = frame[1], self._free_s
        if self._board_id == self._first_id:
            return frames.reply_frame(BRIDGE_HOST, CHIP, IN_BOOTLOADER, opcode, 0)
        wire_s = FRAME_SIZE * BITS_PER_BYTE / self.baud
        request = b"\x01" + frame[1:8] + bytes(((frame[8] - CHIP + 1) & 0xFF,))
        reply = self._ask_chip(request, start_s + wire_s)
        self._free_s = max((math.floor(start_s / TICK_S) + self._wait_ticks) * TICK_S, start_s + 2 * wire_s)
        if len(reply) < FRAME_SIZE:
            self._free_s += CHIP_TIMEOUT_S
        elif opcode == GET_VERSION and frame[2] == 0:
            return bytes((BRIDGE_HOST,)) + reply[1:FRAME_SIZE]
        elif frames.intact(reply[:FRAME_SIZE]):
            return frames.reply_frame(BRIDGE_HOST, CHIP, reply[2], opcode, int.from_bytes(reply[4:8]))
        return frames.reply_frame(BRIDGE_HOST, CHIP, BAD_CHECKSUM, opcode, 0)

    def _answer(self, frame: bytes) -> bytes:
        _, opcode, kind, _, value, _ = frames.REQUEST.unpack(frame)
        status = OK
        if opcode == GET_VERSION and kind == 0:
            return bytes((BRIDGE_HOST,)) + b"%04dV311" % self._hardware_id
        if opcode == GET_VERSION:
            value = self._hardware_id << 16 | 3 << 8 | 11
        elif opcode == RESET_BOARD or (opcode, kind) == (ASSIGN_BOARD, 0):
            self._chip.forbidden.append(opcode)
            self._chip.receive(b"", self._free_s)
            self._chip.reset()
            value = self._probe(value)
        elif opcode == ASSIGN_BOARD and kind in (REMEMBERED, PROBE):
            value = self._probe(value) if kind == PROBE else self._board_id
        elif (opcode, kind) == (SET_GLOBAL, BAUD_PARAMETER) and value:
            self.baud = value
        elif (opcode, kind) == (GET_GLOBAL, BAUD_PARAMETER):
            value = self.baud
        else:
            status = WRONG_TYPE if opcode in (ASSIGN_BOARD, SET_GLOBAL, GET_GLOBAL) else WRONG_OPCODE
        return frames.reply_frame(BRIDGE_HOST, BRIDGE, status, opcode, value)

    def _probe(self, echo: int) -> int:
        """The bootloader is asked first, so any other answer comes only after that has timed out."""
        self._free_s += TICK_S if self._chip.firmware == "bootloader" else CHIP_TIMEOUT_S
        if self._chip.firmware == "unpowered":
            return echo
        self._board_id = self._first_id + BOARD_ID_STEPS[self._chip.firmware]
        return self._board_id
