"""Where the driver runs: in a process of its own, or in the caller's on a virtual clock."""

import atexit
import gc
import multiprocessing
import pickle
import signal
import threading
import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from queue import Empty, SimpleQueue
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

from icl_core.drive.errors import STOPPED, RunAborted, RunStopped
from icl_core.drive.safety.machine import HEARTBEAT_S
from icl_core.drive.streaming.driver import Driver
from icl_core.drive.streaming.events import Event
from icl_core.drive.tmc9660.journal import FileJournal
from icl_core.drive.tmc9660.link import Clock, Port, WallClock
from icl_core.drive.tmc9660.motor.timing import LinkTiming
from icl_core.drive.tmc9660.ports import lasting_name, open_port
from icl_core.drive.tmc9660.setup import DriveInfo
from icl_core.drive.tmc9660.status import Status
from icl_core.errors import DriveError, IclError
from icl_core.spawn import hurry, spawn

P = ParamSpec("P")
T = TypeVar("T")

POLL_S, PING_S, IDLE_POLL_S = 0.02, 0.1, 0.25
QUIET_PARENT_S = 1.5  # loading a large library can hold every thread up for most of a second
QUIET_DRIVER_S, SLOW_START_S = 5.0, 120.0
LONGEST_STOP_S = 30.0

CLOSED = "The drive is no longer connected. Connect again."
PARENT_QUIET = "The program stopped responding, so the motor was stopped."
DRIVER_DIED = (
    "The process that drives the motor has ended. The chip's heartbeat should have switched the motor off, "
    "but that is unconfirmed. Connect again."
)


class Host(ABC):
    info: DriveInfo
    timing: LinkTiming

    def __init__(self) -> None:
        self.status = Status()
        self.on_event: Callable[[Event], None] = lambda _: None
        self.stop_reason: Callable[[], str | None] = lambda: None

    @contextmanager
    def watched(self, on_event: Callable[[Event], None], stop_reason: Callable[[], str | None]) -> Iterator[None]:
        """`on_event` is called in the caller's thread, and `stop_reason` in any."""
        idle = self.on_event, self.stop_reason
        self.on_event, self.stop_reason = on_event, stop_reason
        try:
            yield
        finally:
            self.on_event, self.stop_reason = idle

    @abstractmethod
    def stop(self) -> None:
        """Hurry a stop along. A call in progress also ends by its `stop_reason`."""

    @abstractmethod
    def call(self, method: Callable[Concatenate[Driver, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """However this ends, the driver has finished and the motor is off."""

    @abstractmethod
    def close(self) -> None: ...

    def _keep(self, event: Event) -> bool:
        if isinstance(event, Status):
            self.status = event
        elif isinstance(event, DriveInfo):
            self.info = event
        elif isinstance(event, LinkTiming):
            self.timing = event
        return isinstance(event, Status | DriveInfo | LinkTiming)


class InProcess(Host):
    def __init__(self, port: Port, clock: Clock, name: str) -> None:
        super().__init__()
        self._driver: Driver | None = Driver(port, clock, self, name)

    def emit(self, event: Event) -> None:
        if not self._keep(event):
            self.on_event(event)

    def call(self, method: Callable[Concatenate[Driver, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        if self._driver is None:
            raise DriveError(CLOSED)
        return method(self._driver, *args, **kwargs)

    def stop(self) -> None:
        """The virtual clock stands still between calls."""

    def close(self) -> None:
        driver, self._driver = self._driver, None
        if driver:
            driver.close()


class Outcome(NamedTuple):
    value: Any = None
    error: IclError | None = None


class OwnProcess(Host):
    """A thread keeps telling the driver that this process is alive, whatever the caller is busy with."""

    def __init__(self, device: str, baud: int, *, journaled: bool = True) -> None:
        super().__init__()
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = spawn(_serve, theirs, device, baud, journaled)
        theirs.close()
        self._sending = threading.RLock()
        self._inbox: SimpleQueue[Event | Outcome] = SimpleQueue()
        self._busy, self._ended = True, False
        self._pump = threading.Thread(target=self._exchange, name="drive", daemon=True)
        self._pump.start()
        atexit.register(self.close)
        try:
            self._await_outcome()
        except BaseException:
            self.close()
            raise

    def call(self, method: Callable[Concatenate[Driver, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        self._abandon_call()
        if self._ended:
            raise DriveError(CLOSED)
        if reason := self.stop_reason():
            raise RunStopped(reason)
        request = pickle.dumps((method, args, kwargs))
        try:
            self._busy = True
            self._send(request)
            result: T = self._await_outcome()
            return result
        finally:
            self._abandon_call()  # after Ctrl-C, or an exception in a callback

    def stop(self) -> None:
        self._send(STOPPED)

    def close(self) -> None:
        atexit.unregister(self.close)
        self._send("close")
        self._process.join(LONGEST_STOP_S)
        self._process.kill()
        self._pump.join(LONGEST_STOP_S)
        self._pipe.close()

    def _send(self, message: bytes | str) -> None:
        with self._sending, suppress(OSError):  # the pump notices a dead driver
            self._pipe.send(message)

    def _await_outcome(self) -> Any:
        while True:
            try:
                message = self._inbox.get(timeout=PING_S)  # on Windows, Ctrl-C cannot interrupt an endless wait
            except Empty:
                continue
            if isinstance(message, Outcome):
                self._busy = False
                if message.error:
                    raise message.error
                return message.value
            self.on_event(message)

    def _abandon_call(self) -> None:
        deadline_s = time.monotonic() + LONGEST_STOP_S
        while self._busy and time.monotonic() < deadline_s:
            self.stop()
            with suppress(Empty):
                self._busy = not isinstance(self._inbox.get(timeout=PING_S), Outcome)

    def _exchange(self) -> None:
        # Silence is counted in turns of this loop, so time that this process spent suspended does not count.
        patience_s, pinged_s = SLOW_START_S, 0.0
        with suppress(EOFError, OSError):
            while patience_s > 0:
                with self._sending:  # or one call's stop could follow the next call's request
                    if reason := self.stop_reason():
                        self._send(reason)
                if time.monotonic() - pinged_s > PING_S:
                    pinged_s = time.monotonic()
                    self._send("ping")
                patience_s -= POLL_S
                if self._pipe.poll(POLL_S):
                    message, patience_s = self._pipe.recv(), QUIET_DRIVER_S
                    if message is not None and not self._keep(message):
                        self._inbox.put(message)
        self._process.join(POLL_S if patience_s <= 0 else LONGEST_STOP_S)
        self._process.kill()
        self._ended = True
        if self.status.motor_live:
            time.sleep(HEARTBEAT_S)
        fault = DRIVER_DIED if self.status.connected else self.status.fault
        self.status = replace(self.status, connected=False, motor_live=False, fault=fault)
        self._inbox.put(Outcome(error=RunAborted(DRIVER_DIED, "process")))


class _Parent:
    """The driver's end of the pipe. Threads do the waiting, so that a frozen parent cannot block a run."""

    def __init__(self, pipe: Any) -> None:
        self._pipe = pipe
        self.requests: SimpleQueue[bytes | None] = SimpleQueue()
        self._outbox: SimpleQueue[Any] = SimpleQueue()
        self._heard_s = time.monotonic()
        self._reason: str | None = None
        self._gone = False
        self._sender = threading.Thread(target=self._send, daemon=True)
        self._sender.start()
        threading.Thread(target=self._receive, daemon=True).start()

    @property
    def is_quiet(self) -> bool:
        return time.monotonic() - self._heard_s > QUIET_PARENT_S

    def emit(self, event: Event | Outcome) -> None:
        self._outbox.put(event)

    def stop_reason(self) -> str | None:
        return STOPPED if self._gone else PARENT_QUIET if self.is_quiet else self._reason

    def take_stop(self) -> bool:
        reason, self._reason = self._reason, None
        return reason is not None

    def leave(self, *_: object) -> None:
        self._gone = True
        self.requests.put(None)

    def flush(self) -> None:
        self._outbox.put(EOFError)
        self._sender.join(QUIET_PARENT_S)

    def _receive(self) -> None:
        with suppress(EOFError, OSError):
            while (message := self._pipe.recv()) != "close":
                self._heard_s = time.monotonic()
                if isinstance(message, bytes):
                    self._reason = None
                    self.requests.put(message)
                elif message != "ping":
                    self._reason = message
        self.leave()

    def _send(self) -> None:
        with suppress(OSError):
            while True:
                try:
                    message = self._outbox.get(timeout=1.0)
                except Empty:
                    message = None  # a sign of life
                if message is EOFError:
                    return
                self._pipe.send(message)


def _serve(pipe: Any, device: str, baud: int, journaled: bool) -> None:
    hurry()
    parent = _Parent(pipe)
    # A terminal signals every process of a job, and this one has to outlast the others to stop the motor.
    for name in ("SIGTERM", "SIGHUP", "SIGBREAK", "SIGTSTP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN if name == "SIGTSTP" else parent.leave)

    def connect() -> Driver:
        journal = FileJournal(lasting_name(device)) if journaled else None
        return Driver(open_port(device, baud), WallClock(), parent, device, journal)

    driver, error = _attempt(connect)
    gc.freeze()  # keeps collections during a run short
    parent.emit(Outcome(error=error))
    try:
        while driver:
            try:
                request = parent.requests.get(timeout=IDLE_POLL_S)
            except Empty:
                if parent.take_stop():
                    _attempt(driver.stop_found_motor)
                if not parent.is_quiet:
                    driver.poll()
                continue
            if request is None:
                break
            method, args, kwargs = pickle.loads(request)
            parent.emit(_attempt(method, driver, *args, **kwargs))
    finally:
        if driver:
            driver.close()
        parent.flush()


def _attempt(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Outcome:
    try:
        return Outcome(function(*args, **kwargs))
    except IclError as error:
        return Outcome(error=error)
    except Exception as error:
        traceback.print_exc()
        return Outcome(error=DriveError(f"The driver failed ({error!r}). Save a diagnostic bundle, and report it."))
