"""One request, one reply: TMCL frames on a port, with a time stamp for each and a limit on every wait."""

import math
import time
from collections import deque
from itertools import cycle
from typing import Protocol

from pytrinamic.tmcl import TMCLReply, TMCLRequest

from icl_core.drive.errors import Frame, LinkError, Refused
from icl_core.drive.tmc9660.parameters import GP, RANGES, Opcode, Parameter, signed
from icl_core.errors import DriveError

FRAME_BYTES = 9
OK = 100
REFUSALS = {2: "unknown command", 3: "unknown parameter", 4: "invalid value", 6: "not available now", 9: "too large"}
POLL_S = 0.02  # the port's own timeout; longer waits are made of several reads
UART_TIMEOUT_S = 0.15  # also the pause after which the chip has dropped an incomplete frame
BRIDGE_TIMEOUT_S = 0.3  # the bridge itself waits 0.25 s for a silent chip
LATEST_RETRY_S = 0.2  # any frame feeds the heartbeat, so a later one has to stop the motor instead
LATEST_STOP_S = 0.27  # from a failed request, for the frame that shortens the heartbeat to do so in time
PROBE_TIMEOUT_S = 0.07
STOP_ROOM_S = 0.03  # of a short heartbeat, kept for the frame that switches off
LOGGED_FRAMES = 20_000


class Port(Protocol):
    """The part of a pyserial port that is used."""

    def write(self, data: bytes, /) -> int | None: ...
    def read(self, size: int, /) -> bytes: ...
    def close(self) -> None: ...
    @property
    def in_waiting(self) -> int: ...


class Clock(Protocol):
    def now_s(self) -> float: ...
    def sleep(self, seconds: float, /) -> None: ...


class WallClock:
    now_s = staticmethod(time.perf_counter)
    sleep = staticmethod(time.sleep)


class Link:
    def __init__(self, port: Port, clock: Clock) -> None:
        self.port = port
        self.clock = clock
        self.module = 1
        self.through_bridge = False
        self.motor_live = False
        self.sent_s = 0.0  # when the last request left
        self.round_trip_s = 0.0  # and how long its reply took
        self.longest_wait_s = 0.0  # for any valid reply
        self.log: deque[Frame] = deque(maxlen=LOGGED_FRAMES)
        self._in_step = True
        self._heartbeat_s = math.inf  # the chip's timeout; while a write is unconfirmed, the shorter of the two
        self._trouble_s = self._failed_s = -math.inf
        self._give_up_s, self._answered_in_s = math.inf, 0.0
        # Harmless queries, whose replies cannot be mistaken for each other or for a parameter's.
        self._markers = cycle([(Opcode.VERSION, 1), (Opcode.SCRIPT_STATUS, 1), (Opcode.INFO, 0)])

    def get(self, parameter: Parameter) -> int:
        opcode = Opcode.GET_GLOBAL if parameter.parent is GP else Opcode.GET_AXIS
        value = self.ask(opcode, parameter.index, what=parameter.name)
        return signed(value) if parameter.datatype is parameter.Datatype.SIGNED else value

    def get_optional(self, parameter: Parameter) -> int | None:
        """None for a parameter of hardware that the chip's boot configuration does not enable."""
        try:
            return self.get(parameter)
        except Refused:
            return None

    def set(self, parameter: Parameter, value: float) -> None:
        if not math.isfinite(value):
            raise DriveError(f"{parameter.name} would have been set to {value}, so it was not sent.")
        lowest, highest = RANGES.get(parameter, (0, 2**32 - 1))
        opcode = Opcode.SET_GLOBAL if parameter.parent is GP else Opcode.SET_AXIS
        heartbeat_s = value / 1e3 if parameter is GP.HEARTBEAT_MONITORING_TIMEOUT else self._heartbeat_s
        self._heartbeat_s = min(self._heartbeat_s, heartbeat_s)
        self.ask(opcode, parameter.index, value=min(max(round(value), lowest), highest), what=parameter.name)
        self._heartbeat_s = heartbeat_s

    def ask(self, opcode: Opcode, number: int = 0, motor: int = 0, value: int = 0, what: str = "") -> int:
        """The value in the reply. A failed exchange is tried once more, after the link is back in step."""
        request = self._request(opcode, number, motor, value)
        started_s = self.clock.now_s()
        # Waits that follow each other closely add up, while the setpoints grow stale.
        if started_s - self._failed_s > LATEST_RETRY_S:
            self._trouble_s = started_s
        if started_s > self._give_up_s or not self.motor_live:
            self._give_up_s = math.inf
        # A pause and a second attempt would outlast a short heartbeat, so the stop goes out in their place.
        is_urgent = self.motor_live and self._heartbeat_s < LATEST_RETRY_S
        timeout_s = self._heartbeat_s - STOP_ROOM_S if is_urgent else self._timeout_s
        for _ in range(2):
            if (self._in_step and not self._has_input()) or self._get_in_step():
                reply = self._exchange(request, self._patience_s(timeout_s))
                if reply and reply.status == OK:
                    if self.round_trip_s > PROBE_TIMEOUT_S:  # so slow a reply has used up time, as a failure does
                        self._failed_s = self.clock.now_s()
                    return int(reply.value)
                if reply and reply.status in REFUSALS:
                    raise Refused(f"The chip refused {what or opcode.name}: {REFUSALS[reply.status]}.")
                self._in_step = False
                if reply and self.round_trip_s < UART_TIMEOUT_S and not is_urgent:
                    self.clock.sleep(UART_TIMEOUT_S)  # a damaged frame, part of which the chip may hold
            self._failed_s = self.clock.now_s()
            if self.motor_live and started_s < self._trouble_s + LATEST_STOP_S:
                self._give_up_s = self._trouble_s + LATEST_STOP_S
            # A second failure could block a bridge for 0.25 s, and hold back the stop behind it.
            is_late = self.through_bridge or self._failed_s - self._trouble_s > LATEST_RETRY_S
            if is_urgent or (self.motor_live and is_late):
                break
        raise LinkError

    def try_set(self, parameter: Parameter, value: int) -> bool:
        """Send this as the very next frame, whatever state the link is in, and say whether it seems to answer."""
        self._give_up_s = math.inf  # the stop has begun
        opcode = Opcode.SET_GLOBAL if parameter.parent is GP else Opcode.SET_AXIS
        try:
            reply = self._exchange(self._request(opcode, parameter.index, value=value), self._probe_timeout_s)
        except LinkError:
            return False
        self._in_step = False  # that may have been an earlier write's reply
        return _is_answer(reply)

    def raw(self, data: bytes, count: int) -> bytes:
        """Send bytes that are no TMCL frame."""
        self._in_step = False
        self._write(data)
        received = self._read(count, self.sent_s + UART_TIMEOUT_S)
        self.log.append(Frame(self.sent_s, data, received))
        return received

    @property
    def _timeout_s(self) -> float:
        return BRIDGE_TIMEOUT_S if self.through_bridge else UART_TIMEOUT_S

    @property
    def _probe_timeout_s(self) -> float:
        """Short, unless the link is known to answer slowly."""
        return max(PROBE_TIMEOUT_S, min(1.2 * self._answered_in_s + POLL_S, self._timeout_s))

    def _patience_s(self, timeout_s: float) -> float:
        """After a failure, no wait may hold back the first frame of the stop."""
        return min(timeout_s, max(self._give_up_s - self.clock.now_s(), POLL_S))

    def _request(self, opcode: Opcode, number: int = 0, motor: int = 0, value: int = 0) -> bytes:
        return bytes(TMCLRequest(self.module, opcode, number, number >> 8 << 4 | motor, value).to_buffer())

    def _exchange(self, request: bytes, timeout_s: float) -> TMCLReply | None:
        self._in_step = False
        self._write(request)
        received = self._read(FRAME_BYTES, self.sent_s + timeout_s)
        self.round_trip_s = self.clock.now_s() - self.sent_s
        self.log.append(Frame(self.sent_s, request, received))
        reply = _reply_to(request, received)
        self._in_step = reply is not None
        self._answered_in_s = self.round_trip_s if _is_answer(reply) else 0.0
        if reply and self.round_trip_s > self.longest_wait_s:
            self.longest_wait_s = self.round_trip_s
        return reply

    def _get_in_step(self, *, again: bool = True) -> bool:
        """Discard everything before a marker's reply. Replies keep their order, so no late one can follow it."""
        marker = self._request(*next(self._markers))
        self._write(marker)
        timeout_s = self._probe_timeout_s if self.motor_live and self.through_bridge else self._timeout_s
        deadline_s = self.sent_s + self._patience_s(timeout_s)
        received, reply, overtaken = b"", None, False
        while not reply and (more := self._read(1, deadline_s)) and len(received) < 100 * FRAME_BYTES:
            received += more
            reply = _reply_to(marker, received[-FRAME_BYTES:])
            if again and self.motor_live and self.log and _reply_to(self.log[-1].sent, received):
                overtaken, deadline_s = True, min(deadline_s, self.clock.now_s() + 2 * POLL_S)
        self.log.append(Frame(self.sent_s, marker, received))
        self._in_step = _is_answer(reply)
        # The link is alive but was held up, and the marker reached a chip that was still answering.
        return self._in_step or (overtaken and self._patience_s(math.inf) > POLL_S and self._get_in_step(again=False))

    def _has_input(self) -> bool:
        try:
            return self.port.in_waiting > 0
        except OSError as error:
            raise _port_lost() from error

    def _write(self, data: bytes) -> None:
        self.sent_s = self.clock.now_s()
        try:
            self.port.write(data)  # always one whole frame: a bridge drops the rest of a longer packet
        except OSError as error:
            raise _port_lost() from error

    def _read(self, count: int, deadline_s: float) -> bytes:
        try:
            received = self.port.read(count)
            while len(received) < count and self.clock.now_s() < deadline_s - POLL_S / 2:
                received += self.port.read(count - len(received))
        except OSError as error:
            raise _port_lost() from error
        return received


def _reply_to(request: bytes, received: bytes) -> TMCLReply | None:
    if len(received) != FRAME_BYTES:
        return None
    reply = TMCLReply.from_buffer(received)
    return (
        reply if (reply.module_address, reply.command) == tuple(request[:2]) and reply.is_checksum_correct() else None
    )


def _is_answer(reply: TMCLReply | None) -> bool:
    """From the chip itself, which a refusal is too."""
    return bool(reply and (reply.status == OK or reply.status in REFUSALS))


def _port_lost() -> LinkError:
    return LinkError("The serial port is gone. Plug the cable back in, and connect again.")
