"""A connected drive: state the limits, check, capture and play. The app, the CLI and scripts all go through it."""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from icl_core.drive.commissioning import check, sweep
from icl_core.drive.commissioning.report import CheckReport
from icl_core.drive.errors import NO_LIMITS, STOPPED, RunAborted, RunStopped
from icl_core.drive.safety.machine import Loop
from icl_core.drive.safety.plan import Move, plan_move, travel_margin_rad
from icl_core.drive.streaming import driver
from icl_core.drive.streaming.driver import Driver
from icl_core.drive.streaming.events import Chunk, Event, Status
from icl_core.drive.streaming.host import PARENT_QUIET, QUIET_PARENT_S, Host, InProcess, OwnProcess
from icl_core.drive.tmc9660.diagnostics import save_bundle
from icl_core.drive.tmc9660.link import POLL_S
from icl_core.drive.tmc9660.ports import DEFAULT_BAUD, PortInfo, list_ports
from icl_core.drive.tmc9660.power import CURRENT_SHARE
from icl_core.drive.tmc9660.setup import DriveInfo, Setup
from icl_core.drive.tmc9660.units import ChipScale, limits_as_notes
from icl_core.errors import DriveError
from icl_core.jobs import SILENT, Job, Progress
from icl_core.signals import Capture, FeedforwardTable, Limits, PiGains, Profile, Source
from icl_core.signals.chirp import ChirpOptions
from icl_core.workflow.session_recorder import Recorder

if TYPE_CHECKING:
    from icl_core.emulator import Emulator
    from icl_core.sim.rigs import NamedRig

__all__ = ["ChirpOptions", "PortInfo", "Session", "connect", "connect_emulated", "list_ports"]

CHIRP = "chirp"  # the run's name
SMALLEST_RUN = 0.1  # of the speed limit; the guards are no tighter for a slower run
START_SLACK = 3.0  # in margins of the travel, for what the preview cannot foresee
HOMING_SPEED = 0.3
HOMING_TOLERANCE = 0.1  # of the travel's margin


class Session:
    """The motor is off between calls. `stop`, `keep_alive` and the properties are for any thread."""

    def __init__(self, host: Host, source: Source, cleanup: ExitStack | None = None) -> None:
        self._host, self._source, self._cleanup = host, source, cleanup or ExitStack()
        self._limits: Limits | None = None
        self._checked: tuple[CheckReport, int] | None = None  # with the number of resets before it
        self._gains: PiGains | None = None
        self._stopping = False
        self._alive_s = math.inf
        self.busy = False  # a call that may move the motor is under way

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Put the chip's settings back, and free the port."""
        with self._cleanup:
            self._host.close()

    @property
    def source(self) -> Source:
        return self._source

    @property
    def info(self) -> DriveInfo:
        return self._host.info

    @property
    def status(self) -> Status:
        return self._host.status

    @property
    def rate_hz(self) -> float:
        return (report.timing if (report := self.report) else self._host.timing).rate_hz

    @property
    def has_limits(self) -> bool:
        return self._limits is not None

    @property
    def limits(self) -> Limits:
        if self._limits is None:
            raise DriveError(NO_LIMITS)
        return self._limits

    @property
    def needs_origin(self) -> bool:
        return bool(self._limits and self._limits.travel_rad and self.status.position_rad is None)

    @property
    def motion_warning(self) -> str | None:
        """What to tell the user before the check."""
        return self.info.motion_warning

    @property
    def report(self) -> CheckReport | None:
        """None until the check has run, and again after new limits, a new set-up or a reset of the chip."""
        checked = self._checked
        return checked[0] if checked and checked[1] == self.status.resets else None

    @property
    def scale(self) -> ChipScale:
        return report.scale if (report := self.report) else self.info.scale

    @property
    def gains(self) -> PiGains:
        """Those chosen with `use_gains`, or else the effective ones that the check found on the chip."""
        return self._gains or self._report.gains

    @property
    def _report(self) -> CheckReport:
        if (report := self.report) is None:
            raise DriveError("The drive has not been checked yet. Run the check first.")
        return report

    def set_limits(self, limits: Limits) -> None:
        self._host.call(Driver.set_limits, limits)
        if limits != self._limits:
            self._limits, self._checked = limits, None

    def confirm_origin(self) -> None:
        """The travel counts from where the axis stands now."""
        self._host.call(Driver.confirm_origin)

    def apply_setup(self, setup: Setup) -> None:
        """In the chip's RAM, until the session closes."""
        self._checked = self._gains = None
        self._host.call(Driver.apply_setup, setup)

    def use_gains(self, gains: PiGains | None) -> None:
        """For later runs. None goes back to those on the chip."""
        if gains:
            self.chip_gains(gains)  # refuses what the chip cannot hold
        self._gains = gains

    def chip_gains(self, gains: PiGains) -> dict[str, int]:
        return self.scale.gains_to_chip(gains).by_name

    def stop(self) -> None:
        """End the call in progress with a controlled stop, or switch off a motor that was found live."""
        self._stopping = True
        self._host.stop()

    def keep_alive(self) -> None:
        """Call this from the thread that takes the user's input. Once the calls cease, a real-time run stops."""
        if isinstance(self._host, OwnProcess):
            self._alive_s = time.monotonic()

    def check(self, *, job: Job = SILENT) -> CheckReport:
        """Measure the sensor's sign, the feedforward input, the gains and the load. The motor moves a little."""
        self._checked = None
        if warning := self.has_limits and self.motion_warning:
            job.on_notice(warning)
        with self._running(job):
            report = self._host.call(Driver.run, check.check)
        self._checked = (report, self.status.resets)
        for notice in report.notices:
            job.on_notice(notice)
        return report

    def design_chirp(self, options: ChirpOptions | None = None) -> Profile:
        """The sweep that `capture` would run."""
        loop = self._loop(None, self.limits.max_speed_rad_s)
        return sweep.design_chirp(options or ChirpOptions(), loop, self._report.machine, self.limits)

    def capture(self, options: ChirpOptions | None = None, *, job: Job = SILENT) -> Capture:
        """Run a chirp under the PI alone, after the check if that is still due."""
        with self._running(job):
            options, report = options or ChirpOptions(), self.report or self.check(job=job)
            table = FeedforwardTable.without_feedforward(self.design_chirp(options))
            if report.max_chirp_hz < options.end_hz:
                job.on_notice(f"This link carries {report.max_chirp_hz:.3g} Hz at most, so the chirp ends there.")
            return self._play(table, None, CHIRP, job, stage=f"Capturing a chirp of {options.duration_s:g} s")

    def play(
        self, table: FeedforwardTable, *, gains: PiGains | None = None, name: str = "", job: Job = SILENT
    ) -> Capture:
        """Run the table once. `RunAborted` and `RunStopped` carry what was recorded until then."""
        with self._running(job):
            report = self.report or self.check(job=job)
            if table.iq_a.any() and not report.scale.offset_scale:
                raise DriveError(check.NO_FEEDFORWARD)
            return self._play(table, gains, name, job)

    def preview(self, table: FeedforwardTable, gains: PiGains | None = None) -> Move:
        """What `play` would send. Raises `InputError` if it does not fit the limits. The drive is not involved."""
        return plan_move(table, self._loop_for(table, gains), self._report.machine, self.limits)

    def return_to_origin(self, *, job: Job = SILENT) -> None:
        """On a limited axis, so that the same travel can be stated again next time."""
        low_rad, high_rad = self.limits.travel_rad or (0.0, 0.0)
        clearance_rad = 2 * HOMING_TOLERANCE * travel_margin_rad(self.limits)
        with self._running(job):
            self._go_to(min(max(0.0, low_rad + clearance_rad), high_rad - clearance_rad))

    def save_diagnostics(self, path: str | os.PathLike[str]) -> None:
        """A zip archive of versions, set-up, check and the latest frames, for a bug report."""
        try:
            frames = self._host.call(Driver.frames)
        except DriveError:  # the log went with the driver's process
            frames = []
        save_bundle(path, frames, setup=self.info, status=self.status, limits=self._limits, check=self.report)

    def _loop(self, gains: PiGains | None, speed_rad_s: float) -> Loop:
        report, limits = self._report, self.limits
        if gains is None:
            report.require_usable(gains := self.gains)
        chip = self.info.chip_gains
        if gains != report.gains or not report.keeps_integral:
            chip = report.scale.gains_to_chip(replace(gains, ki_a_rad=gains.ki_a_rad * report.keeps_integral))
        return Loop(
            self.rate_hz,
            report.scale.gains_from_chip(chip),
            chip,
            CURRENT_SHARE * limits.max_current_a,
            max(speed_rad_s, SMALLEST_RUN * limits.max_speed_rad_s),
            report.machine,
            report.holding_a,
            report.scale.offset_scale,
        )

    def _loop_for(self, table: FeedforwardTable, gains: PiGains | None) -> Loop:
        return self._loop(gains, float(abs(table.velocity_rad_s).max()))

    def _play(
        self, table: FeedforwardTable, gains: PiGains | None, name: str, job: Job, stage: str | None = None
    ) -> Capture:
        report, loop, move = self._report, self._loop_for(table, gains), self.preview(table, gains)
        if move.clipping:
            job.on_notice(move.clipping)
        recorder = Recorder(table, move, loop, report.current_lag_s, name, stage, job)
        notes = {
            "link": self.info.link,
            "rate_hz": self.rate_hz,
            **report.scale.as_notes(),
            **limits_as_notes(self.limits),
        }
        try:
            with self._running(job, recorder.add):
                self._go_to_start(move)
                self._host.call(Driver.run, driver.play, loop, move.plan)
        except (RunAborted, RunStopped) as ended:
            ended.capture = recorder.capture(self.source, notes, partial=True)
            raise
        if capture := recorder.capture(self.source, notes):
            return capture
        raise DriveError(f"The move is too short to record at this link's {self.rate_hz:g} samples a second.")

    def _go_to_start(self, move: Move) -> None:
        """The origin where the move fits easily from there, so that repeats cover the same stretch of the axis."""
        low_rad, high_rad = move.start_range_rad
        slack_rad = min(START_SLACK * travel_margin_rad(self.limits), (high_rad - low_rad) / 2)
        self._go_to(min(max(0.0, low_rad + slack_rad), high_rad - slack_rad))

    def _go_to(self, goal_rad: float) -> None:
        if self.limits.travel_rad:
            loop = self._loop(self._report.safe_gains, HOMING_SPEED * self.limits.max_speed_rad_s)
            tolerance_rad = HOMING_TOLERANCE * travel_margin_rad(self.limits)
            self._host.call(Driver.run, driver.go_to, loop, self._report.machine, goal_rad, tolerance_rad)

    @contextmanager
    def _running(self, job: Job, on_chunk: Callable[[Chunk], None] = lambda _: None) -> Iterator[None]:
        def stop_reason() -> str | None:
            if self._stopping or job.cancel.is_set():
                return STOPPED
            return PARENT_QUIET if time.monotonic() - self._alive_s > QUIET_PARENT_S else None

        def on_event(event: Event) -> None:
            if isinstance(event, Chunk):
                on_chunk(event)
            elif isinstance(event, Progress):
                job.on_progress(event)
            elif isinstance(event, str):
                job.on_notice(event)

        was_busy, self._stopping, self.busy = self.busy, self._stopping and self.busy, True
        try:
            with self._host.watched(on_event, stop_reason):
                yield
        finally:
            self.busy = was_busy


def connect(port: str, *, baud: int = DEFAULT_BAUD, job: Job = SILENT) -> Session:
    """Open a serial port, find the TMC9660 and read its set-up. Nothing moves."""
    job.report(f"Connecting to {port}")
    return Session(OwnProcess(port, baud), "measured")


def connect_emulated(
    rig: "str | NamedRig | Emulator" = "bldc", link: str = "uart", *, realtime: bool = False, job: Job = SILENT
) -> Session:
    """An emulated rig, with its limits filled in. Unless `realtime`, it runs in this process on a virtual clock."""
    from icl_core import emulator
    from icl_core.sim.rigs import NamedRig, named_rig

    job.report("Starting the emulator")
    chosen = named_rig(rig) if isinstance(rig, str) else rig
    with ExitStack() as cleanup:
        host: Host
        if realtime and isinstance(chosen, NamedRig):
            port = cleanup.enter_context(emulator.served(chosen, link)).port
            host, limits = OwnProcess(port, DEFAULT_BAUD, journaled=False), chosen.limits
        else:
            bench = emulator.Emulator(chosen, link) if isinstance(chosen, NamedRig) else chosen
            virtual = bench.open(timeout=POLL_S)
            host, limits = InProcess(virtual, virtual, virtual.name), bench.rig.limits
        session = Session(host, "emulated", cleanup.pop_all())
    with ExitStack() as on_failure:
        on_failure.enter_context(session)
        session.set_limits(limits)
        session.confirm_origin()
        on_failure.pop_all()
    return session
