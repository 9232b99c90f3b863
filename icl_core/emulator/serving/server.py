"""The emulator in real time, on a pseudo-terminal or, where there is none, a loopback socket."""

import os
import select
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import Protocol
lazy import tty

from icl_core.emulator.emulator import Emulator
from icl_core.emulator.faults import Fault
from icl_core.emulator.truth import Truth

IDLE_S = 0.1  # how often the physics catches up while nobody talks
NEAR_S = 0.02  # a reply due sooner is slept for, as `select` is coarse on Windows
SPIN_S = 1.5e-4  # a sleep overshoots by about this, which is a tenth of a command on a UART
ALERT_S = 3e-4  # a chip needs no waking, so the request that follows a reply is polled for
PACKET_SIZE = 4096


class Endpoint(Protocol):
    name: str

    def receive(self, timeout_s: float) -> bytes: ...

    def send(self, data: bytes) -> None: ...

    def close(self) -> None: ...


if sys.platform != "win32":

    class Terminal:
        def __init__(self) -> None:
            # Holding the client's end open keeps the terminal alive, and quiet, between clients.
            self._master, self._slave = os.openpty()
            tty.setraw(self._slave)
            os.set_blocking(self._master, False)
            self.name = os.ttyname(self._slave)

        def receive(self, timeout_s: float) -> bytes:
            with suppress(BlockingIOError):  # a client's flush can take the bytes back
                if select.select([self._master], [], [], timeout_s)[0]:
                    return os.read(self._master, PACKET_SIZE)
            return b""

        def send(self, data: bytes) -> None:
            with suppress(BlockingIOError):  # nobody reads
                os.write(self._master, data)

        def close(self) -> None:
            os.close(self._master)
            os.close(self._slave)


class Loopback:
    """One client at a time; the next waits until it has gone."""

    def __init__(self) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._client: socket.socket | None = None
        self.name = f"socket://127.0.0.1:{self._listener.getsockname()[1]}"

    def receive(self, timeout_s: float) -> bytes:
        if not select.select([self._client or self._listener], [], [], timeout_s)[0]:
            return b""
        if self._client is None:
            self._client, _ = self._listener.accept()
            self._client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._client.setblocking(False)
            return b""
        with suppress(OSError):
            if data := self._client.recv(PACKET_SIZE):
                return data
        self._client.close()
        self._client = None
        return b""

    def send(self, data: bytes) -> None:
        if self._client is not None:
            with suppress(OSError):
                self._client.send(data)

    def close(self) -> None:
        if self._client is not None:
            self._client.close()
        self._listener.close()


class Server:
    """`serve` blocks one thread; the other methods are for any thread."""

    def __init__(self, emulator: Emulator, *, loopback: bool = False) -> None:
        self._emulator = emulator
        self._endpoint: Endpoint
        if sys.platform == "win32" or loopback:
            self._endpoint = Loopback()
        else:
            self._endpoint = Terminal()
        self.port = self._endpoint.name
        self._start_s = time.perf_counter() - emulator.time_s
        self._lock = threading.Lock()
        self._alert_until_s = 0.0
        self._stopping = False  # a plain flag, which a signal handler can set

    def _now_s(self) -> float:
        return time.perf_counter() - self._start_s

    def _catch_up(self) -> None:
        self._emulator.sleep(self._now_s() - self._emulator.time_s)

    def truth(self) -> Truth:
        with self._lock:
            self._catch_up()
            return self._emulator.truth

    def inject(self, fault: Fault) -> None:
        with self._lock:
            self._catch_up()
            self._emulator.inject(fault)

    def stop(self) -> None:
        self._stopping = True

    def serve(self) -> None:
        """Until stopped. Once unplugged the port is gone for good, while the machine runs on."""
        try:
            while not (self._stopping or self._emulator.unplugs):
                self._step()
        finally:
            self._endpoint.close()
        while not self._stopping:
            time.sleep(IDLE_S)
            self.truth()

    def _step(self) -> None:
        wire = self._emulator.wire
        wait_s = wire.replies[0][0] - self._now_s() if wire.replies else IDLE_S + NEAR_S
        if wait_s < NEAR_S:
            due_s, reply = wire.replies.popleft()
            if wait_s > SPIN_S:
                time.sleep(wait_s - SPIN_S)
            while self._now_s() < due_s:
                pass
            self._endpoint.send(reply)
            self._alert_until_s = self._now_s() + ALERT_S
            return
        data = self._endpoint.receive(min(wait_s - NEAR_S, IDLE_S) * (self._now_s() > self._alert_until_s))
        if not data and self._now_s() < self._alert_until_s:
            return
        with self._lock:
            self._catch_up()
            if data:
                wire.send(data, self._emulator.time_s)
