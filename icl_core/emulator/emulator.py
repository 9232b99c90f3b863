"""A whole emulated bench, and the port that reaches it on a virtual clock."""

from collections.abc import Iterable

import numpy as np
from serial import PortNotOpenError, SerialException

from icl_core.emulator import parameters as ap
from icl_core.emulator.bench import Bench
from icl_core.emulator.board import LINKS, Board, fitted
from icl_core.emulator.faults import FRAME_FAULTS, Fault
from icl_core.emulator.firmware.chip import Chip
from icl_core.emulator.links import DEFAULT_BAUD, Bridge, Link, Uart
from icl_core.emulator.switches import Switches
from icl_core.emulator.truth import Truth
from icl_core.errors import InputError
from icl_core.sim import physics
from icl_core.sim.rigs import NamedRig, named_rig


class Emulator:
    """The same arguments, and the same bytes at the same times, give the same run."""

    def __init__(
        self,
        rig: str | NamedRig = "bldc",
        link: str = "uart",
        *,
        board: Board | None = None,
        switches: Switches | None = None,
        faults: Iterable[Fault] = (),
        seed: int = 0,
    ) -> None:
        if link not in LINKS:
            raise InputError(f"There is no link called {link!r}. Choose one of {', '.join(LINKS)}.")
        self.rig = named_rig(rig) if isinstance(rig, str) else rig
        self.link = link
        self.baud = (board and board.fixed_baud) or DEFAULT_BAUD  # that a client has to use
        board, switches, rng = fitted(board or Board(), self.rig), switches or Switches(), np.random.default_rng(seed)
        self.time_s = 0.0  # the host's clock; the chip is ahead of it while a request is on its way
        self.struck: list[Truth] = []  # the moment before each fault so far
        self.unplugs = 0
        self._unplugged_until_s = 0.0
        self._bench = Bench(self.rig, board, switches, rng)
        self._chip = Chip(self._bench, self.rig, board, switches)
        self.wire: Link
        if link == "uart":
            self.wire = Uart(self._chip, board, switches, rng)
        else:
            self.wire = Bridge(self._chip, board, switches, rng, v3=link == "bridge-v3", motor_kind=self.rig.motor.kind)
        self._bench.run_until(0.0)
        for fault in faults:
            self.inject(fault)

    def now_s(self) -> float:
        return self.time_s

    def sleep(self, seconds: float) -> None:
        if seconds > 0:
            self.time_s += seconds
            self._bench.run_until(self.time_s)

    def open(self, baudrate: int = DEFAULT_BAUD, timeout: float | None = 1.0) -> VirtualPort:
        """Connect a client. The bench stays as the last one left it."""
        if self.time_s < self._unplugged_until_s:
            raise SerialException("could not open port: the device is unplugged")
        if self.link == "uart":
            self.wire.baud = baudrate
        port = VirtualPort(self, baudrate, timeout)
        port.reset_input_buffer()
        return port

    def inject(self, fault: Fault) -> None:
        self._bench.at(self.time_s if fault.at_s is None else fault.at_s, lambda: self._strike(fault))
        self._bench.run_until(self.time_s)

    def _strike(self, fault: Fault) -> None:
        now_s = self._bench.now_s
        self.struck.append(self._snapshot())
        if fault.kind in FRAME_FAULTS:
            self.wire.suffer(fault, now_s)
        elif fault.kind in ("disconnect", "unplug"):
            self.wire.cut_until_s = max(self.wire.cut_until_s, now_s + fault.lasts_s)
            if fault.kind == "unplug":
                self.unplugs += 1
                self._unplugged_until_s = now_s + fault.lasts_s
        elif fault.kind in ("reset", "watchdog"):
            self._chip.reset(fault.lasts_s, watchdog=fault.kind == "watchdog")
        elif fault.kind == "gate-fault":
            self._chip.axis.gate_fault(fault.lasts_s)
        else:
            self._bench.suffer(fault)

    def axis_parameter(self, number: int) -> int:
        """Look at a parameter without a frame, which would feed the heartbeat."""
        self._bench.run_until(self.time_s)
        return self._chip.axis.memory[number]

    def global_parameter(self, number: int) -> int:
        return self.axis_parameter(ap.BANKS + number)

    @property
    def truth(self) -> Truth:
        self._bench.run_until(self.time_s)
        return self._snapshot()

    def _snapshot(self) -> Truth:
        machine, chip = self._bench.machine, self._chip
        record = machine.record
        return Truth(
            time_s=self._bench.now_s,
            speed_rad_s=machine.state[physics.SPEED],
            current_a=machine.state[physics.CURRENT],
            position_rad=machine.state[physics.POSITION],
            supply_v=machine.bench.supply_v,
            powered=chip.axis.powered,
            brake_applied=bool(machine.bench.brake_applied and machine.bench.brake_nm),
            stale_setpoint=chip.axis.has_setpoint,
            script_runs=chip.script_runs,
            peak_speed_rad_s=record.peak_speed_rad_s,
            peak_current_a=record.peak_current_a,
            lowest_position_rad=record.lowest_position_rad,
            highest_position_rad=record.highest_position_rad,
            peak_supply_v=record.peak_supply_v,
            heat_a2_s=record.heat_a2_s,
            regenerated_j=record.regenerated_j,
            switch_ons=tuple(chip.axis.switch_ons),
            switch_offs=tuple(chip.axis.switch_offs),
            forbidden=tuple(chip.forbidden),
            frames=chip.frames,
            last_frame_s=chip.last_frame_s,
            heartbeat_s=chip.heartbeat_s,
        )


class VirtualPort:
    """Enough of `serial.Serial` for a driver, and its clock. Time passes only in `read` and `sleep`."""

    def __init__(self, emulator: Emulator, baudrate: int, timeout: float | None) -> None:
        self.name = self.port = f"emulated {emulator.rig.name}"
        self.baudrate, self.timeout = baudrate, timeout
        self.is_open = True
        self.now_s, self.sleep = emulator.now_s, emulator.sleep
        self._emulator, self._wire, self._replies = emulator, emulator.wire, emulator.wire.replies
        self._unplugs = emulator.unplugs
        self._received = b""

    def _check(self) -> None:
        if not self.is_open:
            raise PortNotOpenError
        if self._unplugs != self._emulator.unplugs:
            raise SerialException("device disconnected")

    def write(self, data: bytes | bytearray) -> int:
        self._check()
        if data:
            self._wire.send(bytes(data), self._emulator.time_s)
        return len(data)

    def read(self, size: int = 1) -> bytes:
        self._check()
        emulator, replies, received = self._emulator, self._replies, self._received
        deadline_s = np.inf if self.timeout is None else emulator.time_s + self.timeout
        while len(received) < size and replies and replies[0][0] <= deadline_s:
            due_s, data = replies.popleft()
            received += data
            if due_s > emulator.time_s:
                emulator.time_s = due_s
        if len(received) < size:
            if self.timeout is None:
                raise SerialException("a read without a timeout would wait for ever")
            emulator.sleep(deadline_s - emulator.time_s)
        self._received = received[size:]
        return received[:size]

    @property
    def in_waiting(self) -> int:
        self._check()
        while self._replies and self._replies[0][0] <= self._emulator.time_s:
            self._received += self._replies.popleft()[1]
        return len(self._received)

    def reset_input_buffer(self) -> None:
        """Drop what has arrived. A reply that is still on its way comes all the same."""
        if self.in_waiting:
            self._received = b""

    def close(self) -> None:
        self.is_open = False
