"""A connected drive: state the limits, check, capture and play. The app, the CLI and scripts all go through it."""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Self

from icl_core.drive.commissioning import check, step, sweep
from icl_core.drive.commissioning.report import CheckReport
from icl_core.drive.errors import NO_LIMITS, STOPPED, RunAborted, RunStopped
from icl_core.drive.safety.plan import Move, describe_distance, travel_margin_rad
from icl_core.drive.safety.ripple import Harmonic
from icl_core.drive.streaming import driver
from icl_core.drive.streaming.driver import Driver
from icl_core.drive.streaming.events import Chunk, Event
from icl_core.drive.streaming.host import PARENT_QUIET, QUIET_PARENT_S, Host, InProcess, OwnProcess
from icl_core.drive.streaming.phase import find_turns, turned
from icl_core.drive.tmc9660.diagnostics import save_bundle
from icl_core.drive.tmc9660.link import POLL_S
from icl_core.drive.tmc9660.motor.axis import Axis
from icl_core.drive.tmc9660.ports import DEFAULT_BAUD, PortInfo, list_ports
from icl_core.drive.tmc9660.setup import DriveInfo, Setup
from icl_core.drive.tmc9660.status import Status
from icl_core.drive.tmc9660.units import ChipScale, Notes
from icl_core.errors import DriveError
from icl_core.jobs import SILENT, Job, Progress
from icl_core.signals import Capture, FeedforwardTable, Limits, PiGains, Profile, Source
from icl_core.signals.chirp import ChirpOptions
from icl_core.workflow.playing.frame import origin_notes
from icl_core.workflow.playing.planner import Planner
from icl_core.workflow.playing.recorded import check_notes, drive_notes
from icl_core.workflow.playing.session_recorder import Recorder
from icl_core.workflow.preconditions import NAMES_NO_MACHINE, require_table_fits
lazy from icl_core import emulator
lazy from icl_core.control.position_terms import PositionTerms
lazy from icl_core.emulator import Emulator
lazy from icl_core.sim.rigs import NamedRig, named_rig
lazy from icl_core.workflow.playing import placing

__all__ = ["ChirpOptions", "PortInfo", "Session", "connect", "connect_emulated", "list_ports"]

CHIRP, RIPPLE = "chirp", "ripple"  # the runs' names
HOMING_TOLERANCE = 0.1  # of the travel's margin


class Session:
    """The motor is off between calls. `stop`, `keep_alive` and the properties are for any thread."""

    def __init__(self, host: Host, source: Source, cleanup: ExitStack | None = None, rig: str | None = None) -> None:
        self._host, self._source, self._cleanup = host, source, cleanup or ExitStack()
        self._rig, self._found_setup = rig, host.info.setup
        self._limits: Limits | None = None
        self._checked: tuple[CheckReport, int] | None = None  # with the number of resets before it
        self._gains: PiGains | None = None
        self._stopping = self._told_of_unnamed_table = False
        self._ripples: dict[object, tuple[Harmonic, ...]] = {}  # maps, for each origin
        self._alive_s = math.inf
        self._busy = False  # a call that may move the motor is under way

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
    def notes(self) -> Notes:
        """What each of its runs says about the machine."""
        measured = check_notes(report) if (report := self.report) else {}
        return {
            **drive_notes(self.info, self._found_setup, self._rig),
            **origin_notes(self.status.origin_stamp_s),
            **measured,
        }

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
        """By parameter. Those of the position loop are among them once a run has measured its arithmetic."""
        values, factor = self.scale.by_name(gains), self.status.position_factor
        if gains.position_per_s and factor:
            numbers = self.scale.position_gain_to_chip(gains.position_per_s, factor)
            values |= zip(("POSITION_P", "POSITION_NORM_P"), numbers, strict=True)
        return values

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
        loop = self._planner.loop(self._chirp_gains, self.limits.max_speed_rad_s)
        return sweep.design_chirp(options or ChirpOptions(), loop, self._report.machine, self.limits)

    def capture(self, options: ChirpOptions | None = None, *, job: Job = SILENT) -> Capture:
        """Run a chirp under the PI alone, after the check if that is still due."""
        with self._running(job):
            options, report = options or ChirpOptions(), self.report or self.check(job=job)
            table = FeedforwardTable.without_feedforward(self.design_chirp(options))
            if report.max_chirp_hz < options.end_hz:
                job.on_notice(f"This link carries {report.max_chirp_hz:.3g} Hz at most, so the chirp ends there.")
            stage = f"Capturing a chirp of {options.duration_s:g} s"
            return self._play(table, self._chirp_gains, CHIRP, job, stage)

    def design_ripple_sweep(self) -> FeedforwardTable:
        """The sweep that `capture_ripple` would run."""
        loop = self._planner.own_loop
        return sweep.design_ripple_sweep(self.info.setup.detents, loop, self._report.machine, self.limits)

    def capture_ripple(self, *, job: Job = SILENT) -> Capture:
        """Sweep slowly both ways, which shows cogging and other ripple. It goes with a chirp, as a further prompt."""
        with self._running(job):
            report = self.report or self.check(job=job)
            table = self.design_ripple_sweep()
            stage = f"Sweeping slowly for {table.duration_s:.0f} s"
            capture = self._play(table, report.safe_gains, RIPPLE, job, stage)
        return replace(capture, notes={**capture.notes, "sweep": RIPPLE})

    def record_step(self, *, job: Job = SILENT) -> Capture:
        """A third of a second at about 2 kHz, around three steps of current. Its speed has passed no filter."""
        with self._running(job):
            report = self.report or self.check(job=job)
            if not report.scale.offset_scale:
                raise DriveError(check.NO_FEEDFORWARD)
            job.report("Recording steps of current")
            way = -1.0 if self._read_position() > sum(self.limits.travel_rad or (math.inf,)) / 2 else 1.0
            self._go_to_start(step.design_steps(self._planner.own_loop, report.machine, self.limits, way).move, job)
            steps = step.design_steps(loop := self._planner.own_loop, report.machine, self.limits, way)
            capture = self._host.call(Driver.run, step.record_steps, loop, steps)
        notes = {**self.notes, "sweep": "step"}
        return replace(capture, source=self.source, current_lag_s=report.current_lag_s, notes=notes)

    def play(
        self, table: FeedforwardTable, *, gains: PiGains | None = None, name: str = "", job: Job = SILENT
    ) -> Capture:
        """Run the table once. `RunAborted` and `RunStopped` carry what was recorded until then."""
        require_table_fits(table, self)
        if table.iq_a.any() and not table.notes and not self._told_of_unnamed_table:
            self._told_of_unnamed_table = True
            job.on_notice(NAMES_NO_MACHINE.format(what="table"))
        with self._running(job):
            report = self.report or self.check(job=job)
            if table.iq_a.any() and not report.scale.offset_scale:
                raise DriveError(check.NO_FEEDFORWARD)
            return self._play(table, self._usable(gains), name, job)

    def preview(self, table: FeedforwardTable, gains: PiGains | None = None) -> Move:
        """What `play` would send. Raises `InputError` if it does not fit the limits. The drive is not involved."""
        return self._planner.preview(table, self._usable(gains))[1]

    def relocation(self, move: Move, position_rad: float | None = None) -> str | None:
        """A sentence on how far the axis has to be driven before a previewed move, if it does."""
        position_rad = (self.status.position_rad or 0.0) if position_rad is None else position_rad
        start_rad = move.start_from(position_rad, self.limits)
        is_stated = move.stated_start_rad is not None
        if abs(start_rad - position_rad) <= (driver.START_TOLERANCE_RAD if is_stated else self._homing_tolerance_rad):
            return None
        way, start = (describe_distance(each, self.limits) for each in (abs(start_rad - position_rad), start_rad))
        why = "where the move starts" if is_stated else "where the move has room"
        return f"The axis first moves {way}, to {start} from the origin, {why}."

    def return_to_origin(self, *, job: Job = SILENT) -> None:
        """On a limited axis, so that the same travel can be stated again next time."""
        low_rad, high_rad = self.limits.travel_rad or (0.0, 0.0)
        shift_rad = report.machine.start_shift_rad if (report := self.report) else 0.0
        clearance_rad = 2 * self._homing_tolerance_rad + shift_rad
        with self._running(job):
            self._go_to(min(max(0.0, low_rad + clearance_rad), high_rad - clearance_rad))

    def save_diagnostics(self, path: str | os.PathLike[str]) -> None:
        """A zip archive of versions, set-up, check and the latest frames, for a bug report."""
        try:
            frames = self._host.call(Driver.frames)
        except DriveError:  # the log went with the driver's process
            frames = []
        save_bundle(path, frames, setup=self.info, status=self.status, limits=self._limits, check=self.report)

    @property
    def _planner(self) -> Planner:
        return Planner(self._report, self.status, self.info.chip_gains)

    def _usable(self, gains: PiGains | None) -> PiGains:
        if gains is None:
            self._report.require_usable(gains := self.gains)
        return gains

    @property
    def _chirp_gains(self) -> PiGains:
        return replace(self._usable(None), position_per_s=None)

    def _read_position(self) -> float:
        return self._host.call(Driver.run, Axis.read_position)

    def _ripple_here(self, terms: PositionTerms, job: Job) -> tuple[Harmonic, ...]:
        """A table's map in this session's frame, as far as its phase is known or can be found."""
        position_rad, planner = self._read_position(), self._planner
        if (key := (planner.status.origin_stamp_s, terms.ripple, terms.slow)) not in self._ripples:
            ripple = placing.followed(terms, self.rate_hz)
            if ripple and not placing.is_same_frame(terms, planner.status.origin_stamp_s):
                job.on_notice(placing.FINDING_PHASE)
                search = placing.phase_search(terms, planner.own_loop, self.limits, position_rad)
                ripple = turned(ripple, self._host.call(Driver.run, find_turns, search) if search else {}, position_rad)
            for notice in placing.notices(terms, ripple, planner.knows_place(terms), self.rate_hz):
                job.on_notice(notice)
            self._ripples[key] = ripple
        return self._ripples[key]

    def _play(
        self, table: FeedforwardTable, gains: PiGains, name: str, job: Job, sweeping: str | None = None
    ) -> Capture:
        """`sweeping` is the stage to report for a capture, as opposed to a run."""
        loop, move = self._planner.preview(table, gains)
        terms = PositionTerms.from_notes(table.notes)
        ripple = self._ripple_here(terms, job) if terms else ()
        if sweeping and self.limits.travel_rad:  # so that captures cover the same stretch of the axis
            move = replace(move, start_range_rad=(move.start_from(0.0, self.limits),) * 2)
        self._go_to_start(move, job)
        if terms or self.limits.load_can_fall:  # these depend on where the axis now stands
            start_rad = self._read_position()
            loop, move = self._planner.move(table, gains, start_rad, ripple)
            if terms and (notice := placing.beyond_travel(table, terms, start_rad)):
                job.on_notice(notice)
        if move.clipping:
            job.on_notice(move.clipping)
        loop = replace(loop, reads_position=bool(sweeping) and name == RIPPLE)
        recorder = Recorder(table, move, loop, self._report.current_lag_s, name, sweeping, job)
        notes = self.notes
        try:
            with self._running(job, recorder.add):
                angle_rad = self._host.call(Driver.run, driver.sweep if sweeping else driver.play, loop, move.plan)
        except (RunAborted, RunStopped) as ended:
            ended.capture = recorder.capture(self.source, notes, partial=True)
            raise
        if capture := recorder.capture(self.source, {**notes, **origin_notes(self.status.origin_stamp_s, angle_rad)}):
            return capture
        raise DriveError(f"The move is too short to record at this link's {self.rate_hz:g} samples a second.")

    def _go_to_start(self, move: Move, job: Job) -> None:
        position_rad = self._read_position()
        if relocation := self.relocation(move, position_rad):
            job.on_notice(relocation)
        if move.stated_start_rad is None:
            self._go_to(move.start_from(position_rad, self.limits))
        else:
            loop, machine = self._planner.homing_loop, self._report.machine
            self._host.call(Driver.run, driver.go_to_start, loop, machine, move.stated_start_rad)

    def _go_to(self, goal_rad: float) -> None:
        if self.limits.travel_rad:
            loop, machine = self._planner.homing_loop, self._report.machine
            self._host.call(Driver.run, driver.go_to, loop, machine, goal_rad, self._homing_tolerance_rad)

    @property
    def _homing_tolerance_rad(self) -> float:
        return HOMING_TOLERANCE * travel_margin_rad(self.limits)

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

        was_busy, self._stopping, self._busy = self._busy, self._stopping and self._busy, True
        try:
            with self._host.watched(on_event, stop_reason):
                yield
        finally:
            self._busy = was_busy


def connect(port: str, *, baud: int = DEFAULT_BAUD, job: Job = SILENT) -> Session:
    """Open a serial port, find the TMC9660 and read its set-up. Nothing moves."""
    job.report(f"Connecting to {port}")
    return Session(OwnProcess(port, baud), "measured")


def connect_emulated(
    rig: str | NamedRig | Emulator = "bldc", link: str = "uart", *, realtime: bool = False, job: Job = SILENT
) -> Session:
    """An emulated rig, with its limits filled in. Unless `realtime`, it runs in this process on a virtual clock."""
    job.report("Starting the emulator")
    chosen = named_rig(rig) if isinstance(rig, str) else rig
    with ExitStack() as cleanup:
        host: Host
        if realtime and isinstance(chosen, NamedRig):
            port = cleanup.enter_context(emulator.served(chosen, link)).port
            host, named = OwnProcess(port, DEFAULT_BAUD, journaled=False), chosen
        else:
            bench = emulator.Emulator(chosen, link) if isinstance(chosen, NamedRig) else chosen
            virtual = bench.open(bench.baud, timeout=POLL_S)
            host, named = InProcess(virtual, virtual, virtual.name), bench.rig
        session = Session(host, "emulated", cleanup.pop_all(), rig=named.name)
    with ExitStack() as on_failure:
        on_failure.enter_context(session)
        session.set_limits(named.limits)
        session.confirm_origin()
        on_failure.pop_all()
    return session
