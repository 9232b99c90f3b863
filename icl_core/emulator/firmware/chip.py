"""The chip as its UART sees it: framing, the bootloader, the opcodes and the heartbeat."""

import math

from icl_core.emulator import parameters as ap
from icl_core.emulator.bench import Bench
from icl_core.emulator.board import Board, Firmware
from icl_core.emulator.firmware import commissioning, frames
from icl_core.emulator.firmware.axis import Axis
from icl_core.emulator.firmware.frames import FRAME_SIZE, NOT_AVAILABLE, OK, WRONG_OPCODE, WRONG_TYPE, WRONG_VALUE
from icl_core.emulator.firmware.ramdebug import Answer, RamDebug
from icl_core.emulator.switches import Switches
from icl_core.sim.rigs import NamedRig

HOST = 255  # the boot configuration's default
FIRMWARE_IDS = {"parameter": 51, "register": 17}
VERSION = 0x0100
RESET_S = 0.05

STOP, SET_AXIS, GET_AXIS, STORE, SET_GLOBAL, GET_GLOBAL, HOME = 3, 5, 6, 7, 9, 10, 13
STOP_SCRIPT, RUN_SCRIPT, DOWNLOAD_SCRIPT, READ_SCRIPT, SCRIPT_STATUS = 128, 129, 132, 134, 135
GET_VERSION, ERASE, RAMDEBUG, INFO, TO_BOOTLOADER = 136, 137, 142, 157, 242
FORBIDDEN = frozenset((STORE, HOME, RUN_SCRIPT, DOWNLOAD_SCRIPT, ERASE, TO_BOOTLOADER))
BOOTLOADER_KEY = (0x81, 0x92, 0xA3B4C5D6)

BOOT_FRAME_SIZE, BOOT_SYNC, BOOT_CHIP_TYPE = 8, 0x55, 0x544D0001


def _crc8(data: bytes) -> int:
    crc = 0
    for byte in data:
        for bit in range(8):
            crc = (crc << 1 ^ (0x07 if crc >> 7 ^ byte >> bit & 1 else 0)) & 0xFF
    return crc


def _bootloader_reply(frame: bytes) -> bytes:
    """It tells its chip type, and refuses every other command."""
    if frame[0] != BOOT_SYNC or frame[1] != 1 or _crc8(frame[:-1]) != frame[-1]:
        return b""
    known = not any(frame[2:7])
    body = bytes((HOST, 1, 0 if known else 1)) + (BOOT_CHIP_TYPE if known else 0).to_bytes(4)
    return body + bytes((_crc8(body),))


class Chip:
    def __init__(self, bench: Bench, rig: NamedRig, board: Board, switches: Switches) -> None:
        self._bench, self._switches = bench, switches
        self._stored = commissioning.stored(rig, board, switches, bench.machine.bench.rotor_phase_rad)
        self.axis = Axis(bench, rig, board, switches)
        self.recorder = RamDebug(bench.machine, switches)
        self.firmware: Firmware = board.state
        self.forbidden: list[int] = []
        self.script_runs = board.script
        self.frames = 0
        self.last_frame_s = 0.0
        self._memory = self.axis.memory
        self._partial, self._partial_s = b"", 0.0
        self._booting_until_s = 0.0
        self._heartbeat_check_s = math.inf
        self.axis.on_first_power = lambda: bench.after(switches.reset_after_s, self.reset)
        self.axis.boot(self._stored)
        self.recorder.reset()
        if board.aligned:
            self.axis.finish_alignment(forced=False)
        if switches.targets_survive:
            self.axis.leave_stale_targets()

    def reset(self, silent_s: float = RESET_S, *, watchdog: bool = False) -> None:
        if self.firmware == "unpowered":
            return
        outcome = "stored" if watchdog else self._switches.reset_to
        self.firmware = "bootloader" if outcome == "bootloader" else "parameter"
        values = self._stored if outcome == "stored" else commissioning.factory_defaults(self._switches)
        self.axis.boot(values, ap.WATCHDOG if watchdog else 0)
        self.recorder.reset()
        self._partial, self._booting_until_s = b"", self._bench.now_s + silent_s

    def receive(self, data: bytes, time_s: float) -> bytes:
        """Take bytes whose last arrives at this time, and return the reply, if any."""
        self._bench.run_until(time_s)
        if self.firmware == "unpowered" or time_s < self._booting_until_s:
            return b""
        if self._partial and time_s - self._partial_s < self._switches.partial_frame_timeout_s:
            data = self._partial + data
        size = BOOT_FRAME_SIZE if self.firmware == "bootloader" else FRAME_SIZE
        if len(data) < size:
            self._partial, self._partial_s = data, time_s
            return b""
        # Whole frames that follow without waiting for the reply are lost.
        self._partial, self._partial_s = data[len(data) - len(data) % size :], time_s
        return self._answer(data[:size]) if size == FRAME_SIZE else _bootloader_reply(data[:size])

    def _answer(self, frame: bytes) -> bytes:
        address, opcode, kind, motor, value, _ = frames.REQUEST.unpack(frame)
        module = self._memory[ap.MODULE_ADDRESS] | 1
        if address != module and not self._switches.answers_any_address:
            return b""
        if not frames.intact(frame):
            quiet = self._switches.ignores_bad_checksum
            return b"" if quiet else frames.reply_frame(HOST, module, frames.BAD_CHECKSUM, opcode, 0)
        self.frames += 1
        self.last_frame_s = self._bench.now_s
        if self.firmware == "parameter" and opcode in (GET_AXIS, SET_AXIS):
            number = ap.axis_address(kind | motor >> 4 << 8)
            status, value = (WRONG_VALUE, 0) if motor & 0xF else self._access(number, opcode == SET_AXIS, value)
        else:
            special = self._special_reply(opcode, kind, motor, value)
            if special is not None:
                return special
            status, value = self._execute(opcode, kind, motor, value)
        if self._heartbeat_check_s == math.inf or opcode == SET_GLOBAL:
            self._watch_heartbeat()
        return frames.reply_frame(HOST, module, status, opcode, value)

    def _access(self, address: int | None, writing: bool, value: int) -> Answer:
        if address is None:
            return WRONG_TYPE, 0
        if address in self.axis.absent:
            return NOT_AVAILABLE, 0
        if writing:
            return self.axis.write(address, value), 0 if self._switches.write_replies_zero else value
        return OK, self.axis.read(address)

    def _special_reply(self, opcode: int, kind: int, motor: int, value: int) -> bytes | None:
        """The commands whose reply has no status and no checksum."""
        if opcode in FORBIDDEN:
            self.forbidden.append(opcode)
        if opcode == GET_VERSION and kind == 0:
            return bytes((HOST,)) + b"%04dV100" % FIRMWARE_IDS[self.firmware]
        if opcode == READ_SCRIPT and self.firmware == "parameter":
            return bytes((HOST,)) + bytes(8)
        if opcode == TO_BOOTLOADER and (kind, motor, value) == BOOTLOADER_KEY:
            self.firmware = "bootloader"  # the third erratum: the motor runs on, and now without a heartbeat
            self._memory[ap.HEARTBEAT_CONFIG] = 0
            return b""
        return None

    def _execute(self, opcode: int, kind: int, motor: int, value: int) -> Answer:
        identity = FIRMWARE_IDS[self.firmware]
        if opcode == GET_VERSION:
            return (OK, identity << 16 | VERSION) if kind == 1 else (WRONG_TYPE, 0)
        if opcode == INFO:
            return (OK, (identity, VERSION)[kind]) if kind < 2 else (WRONG_TYPE, 0)
        if self.firmware == "register":
            return WRONG_OPCODE, 0
        if opcode == RAMDEBUG:
            return self.recorder.execute(kind, motor, value)
        if opcode in (SET_GLOBAL, GET_GLOBAL):
            return self._access(ap.global_address(motor & 0xF, kind | motor >> 4 << 8), opcode == SET_GLOBAL, value)
        if opcode == STOP:
            self.axis.stop_motor()
        elif opcode == STORE:
            volatile = (ap.COMMUTATION, ap.TARGET_TORQUE, ap.TORQUE_OFFSET, ap.TARGET_VELOCITY, ap.GATE_ERRORS)
            self._stored |= {
                n: self._memory[n] for n, entry in ap.TABLE.items() if entry.writable and n not in volatile
            }
        elif opcode == ERASE:
            self._stored = commissioning.factory_defaults(self._switches)
        elif opcode == STOP_SCRIPT:
            self.script_runs = False
        elif opcode == SCRIPT_STATUS:
            return OK if kind else WRONG_TYPE, 0
        else:
            return NOT_AVAILABLE if opcode in FORBIDDEN else WRONG_OPCODE, 0
        return OK, 0

    @property
    def heartbeat_s(self) -> float | None:
        return self._memory[ap.HEARTBEAT_TIMEOUT] / 1000 if self._memory[ap.HEARTBEAT_CONFIG] & 1 else None

    def _heartbeat_deadline_s(self) -> float:
        return self.last_frame_s + (self.heartbeat_s or math.inf)

    def _watch_heartbeat(self) -> None:
        """Look again at the deadline. Frames move it on, so there is one look per timeout and not one per frame."""
        deadline_s = self._heartbeat_deadline_s()
        if deadline_s < self._heartbeat_check_s:
            self._heartbeat_check_s = deadline_s
            self._bench.at(deadline_s, lambda: self._check_heartbeat(deadline_s))

    def _check_heartbeat(self, due_s: float) -> None:
        if due_s != self._heartbeat_check_s:
            return
        self._heartbeat_check_s = math.inf
        if self._heartbeat_deadline_s() <= due_s:
            self.axis.shut_down("heartbeat", ap.HEARTBEAT_STOPPED)
        else:
            self._watch_heartbeat()
