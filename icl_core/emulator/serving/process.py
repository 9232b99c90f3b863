"""A real-time emulator in a process of its own, which dies with its parent."""

import multiprocessing
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

from icl_core.emulator.board import Board
from icl_core.emulator.faults import Fault
from icl_core.emulator.switches import Switches
from icl_core.emulator.truth import Truth
from icl_core.errors import DriveError, IclError
from icl_core.sim.rigs import NamedRig
from icl_core.spawn import hurry, spawn
lazy from icl_core.emulator.emulator import Emulator
lazy from icl_core.emulator.serving.server import Server

START_TIMEOUT_S = 300.0  # the first start compiles the physics
ANSWER_TIMEOUT_S = 10.0


def _serve(pipe: Connection, arguments: dict[str, Any], loopback: bool) -> None:
    def answer_parent() -> None:
        with suppress(EOFError, OSError):
            pipe.send(server.port)
            while True:
                if fault := pipe.recv():
                    server.inject(fault)
                pipe.send(server.truth())
        server.stop()

    try:
        server = Server(Emulator(**arguments), loopback=loopback)
    except IclError as error:
        pipe.send(error)
        return
    threading.Thread(target=answer_parent, daemon=True).start()
    hurry()
    server.serve()


class Served:
    def __init__(self, pipe: Connection) -> None:
        self._pipe, self._lock = pipe, threading.Lock()
        self.port: str = self._receive(START_TIMEOUT_S)

    def _receive(self, timeout_s: float) -> Any:
        with suppress(EOFError, OSError):
            if self._pipe.poll(timeout_s):
                answer = self._pipe.recv()
                if isinstance(answer, IclError):
                    raise answer
                return answer
        raise DriveError("The emulator's process does not answer. Connect again.")

    def _ask(self, fault: Fault | None) -> Truth:
        with self._lock:
            with suppress(OSError):  # then there is no answer either
                self._pipe.send(fault)
            truth: Truth = self._receive(ANSWER_TIMEOUT_S)
            return truth

    def truth(self) -> Truth:
        return self._ask(None)

    def inject(self, fault: Fault) -> None:
        self._ask(fault)


@contextmanager
def served(
    rig: str | NamedRig = "bldc",
    link: str = "uart",
    *,
    board: Board | None = None,
    switches: Switches | None = None,
    faults: Iterable[Fault] = (),
    seed: int = 0,
    loopback: bool = False,
) -> Iterator[Served]:
    """Serve an `Emulator` with these arguments. Open its `.port` with `serial.serial_for_url`."""
    arguments = {"rig": rig, "link": link, "board": board, "switches": switches, "faults": tuple(faults), "seed": seed}
    ours, theirs = multiprocessing.Pipe()
    process = spawn(_serve, theirs, arguments, loopback)
    theirs.close()
    try:
        yield Served(ours)
    finally:
        ours.close()
        process.kill()
        process.join()
