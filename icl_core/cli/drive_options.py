"""The options that name a drive, correct its set-up and state its limits, shared by every command that uses one."""

import functools
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import click

from icl_core.cli.file_options import FILE, Amount, Command, parse_gains
from icl_core.errors import DriveError, IclError, InputError
from icl_core.jobs import Job
lazy from icl_core.drive.errors import GainsUnusable
lazy from icl_core.drive.safety.plan import describe_distance
lazy from icl_core.drive.tmc9660.diagnostics import save_bundle
lazy from icl_core.drive.tmc9660.ports import DEFAULT_BAUD
lazy from icl_core.drive.tmc9660.setup import Setup, parse_shunt
lazy from icl_core.files.export.save import check_output
lazy from icl_core.library.setups import presets, saved_setup
lazy from icl_core.signals import Capture, FeedforwardTable, Limits, PiGains
lazy from icl_core.signals.units import Axis, parse, parse_travel
lazy from icl_core.sim.rigs import named_rig
lazy from icl_core.workflow.preconditions import require_table_fits, why_not_play
lazy from icl_core.workflow.session import Session, connect, connect_emulated

_DRIVE: dict[str, dict[str, Any]] = {
    "--port": {"help": "The drive's serial port; `icltune ports` lists them."},
    "--baud": {"type": click.IntRange(9600, 1_000_000), "help": "For a direct UART, if not 115200."},
    "--rig": {"help": "In place of a port, an emulated rig: bldc, stepper, slide, arm or screw."},
    "--link": {"help": "The emulated rig's link: uart, bridge-v3 or bridge-v1."},
    "--max-speed": {"metavar": "SPEED", "help": "Such as 600rpm, or 250mm/s with --lead."},
    "--max-current": {"type": Amount("current"), "help": "Such as 2A."},
    "--travel": {"metavar": "RANGE", "help": "From where the axis stands: -100mm..300mm, +-3turns or unlimited."},
    "--lead": {"type": Amount("length"), "help": "Distance per turn of a linear axis, such as 40mm."},
    "--load-can-fall": {"is_flag": True, "help": "Gravity or a spring moves the load. It then needs a brake."},
    "--setup": {"metavar": "NAME", "help": "A saved set-up, with its limits."},
    "--preset": {"metavar": "MOTOR", "help": "A kit motor; `icltune setup --list` lists them."},
    "--motor-type": {"type": click.Choice(["bldc", "stepper", "dc"]), "help": "Correct the chip's motor type."},
    "--pole-pairs": {"type": int, "help": "The motor's pole pairs."},
    "--sensor": {"type": click.Choice(["encoder", "hall", "spi"]), "help": "The sensor that commutates."},
    "--counts-per-turn": {"type": float, "help": "The encoder's counts per turn."},
    "--current-scaling": {"type": int, "help": "The chip's CURRENT_SCALING_FACTOR."},
    "--shunt": {"metavar": "OHMS", "help": "The board's shunts, such as 3mohm. Sets the current scaling."},
    "--gains": {
        "metavar": "KP,KI|safe",
        "help": "Velocity gains in A·s/rad and A/rad, in place of the chip's. A notch adds ,HZ,DEPTH,WIDTH.",
    },
    "--position-gain": {"type": float, "metavar": "PER_S", "help": "Run moves in the chip's position loop."},
    "--diagnostics": {"type": FILE, "metavar": "ZIP", "help": "Save a bundle for a bug report, however it ends."},
}
_CORRECTIONS = ("motor_type", "pole_pairs", "sensor", "counts_per_turn", "current_scaling")


@dataclass(frozen=True)
class DriveOptions:
    port: str | None = None
    baud: int | None = None
    rig: str | None = None
    link: str | None = None
    max_speed: str | None = None
    max_current: float | None = None
    travel: str | None = None
    lead: float | None = None
    load_can_fall: bool = False
    setup: str | None = None
    preset: str | None = None
    motor_type: str | None = None
    pole_pairs: int | None = None
    sensor: str | None = None
    counts_per_turn: float | None = None
    current_scaling: int | None = None
    shunt: str | None = None
    gains: str | None = None
    position_gain: float | None = None
    diagnostics: Path | None = None

    @property
    def given(self) -> bool:
        return self.port is not None or self.rig is not None

    @contextmanager
    def session(
        self, job: Job, captures: Sequence[Capture] = (), table: FeedforwardTable | None = None
    ) -> Iterator[Session]:
        """Connected and checked; the emulated bldc rig unless a drive is named. A limited axis ends where it began."""
        gains = None if self.gains == "safe" else parse_gains(self.gains)
        PiGains(0.0, 0.0, position_per_s=self.position_gain)  # refused before anything moves
        with self.connected(job, moves=True) as session:
            if why_not := why_not_play(captures, session):  # before the check moves anything
                raise InputError(why_not)
            if table:
                require_table_fits(table, session)
            report = session.check(job=job)
            session.use_gains(report.safe_gains if self.gains == "safe" else gains)
            if self.position_gain:
                session.use_gains(replace(session.gains, position_per_s=self.position_gain))
            try:
                yield session
                _return_to_origin(session, job)
            except GainsUnusable as error:
                raise DriveError(f"{error} To use them, add --gains safe.") from error
            finally:
                if session.limits.travel_rad:
                    job.on_notice(_whereabouts(session))

    @contextmanager
    def connected(self, job: Job, *, moves: bool = False) -> Iterator[Session]:
        """With the set-up corrected. If it `moves`, the limits are applied too, and count from where the axis is."""
        if self.diagnostics:
            check_output(self.diagnostics, suffixes=[".zip"])
        limits = self.limits() if moves else None
        with ExitStack() as stack:
            session = self._connect(job)
            stack.enter_context(_stopping_on_signals(job))
            stack.enter_context(session)
            if self.diagnostics:
                stack.callback(job.on_notice, f"Diagnostics are in {self.diagnostics}.")
                stack.callback(session.save_diagnostics, self.diagnostics)
            if limits:
                session.set_limits(limits)
            if setup := self._corrected(session.info.setup):
                session.apply_setup(setup)
            for warning in session.info.warnings:
                job.on_notice(warning)
            if limits:
                if session.info.problems:
                    raise DriveError(session.info.problems[0])
                session.confirm_origin()
            yield session

    def limits(self) -> Limits:
        """The flags, on top of a saved set-up's limits or an emulated rig's."""
        known = saved_setup(self.setup).limits if self.setup else None
        known = known or (named_rig(self.rig or "bldc").limits if self.port is None else None)
        values = dict(vars(known)) if known else {}
        axis = Axis(self.lead if self.lead is not None else values.get("lead_m"))
        values |= {"lead_m": axis.lead_m, "load_can_fall": self.load_can_fall or values.get("load_can_fall", False)}
        if self.max_speed is not None:
            values["max_speed_rad_s"] = parse(self.max_speed, "speed", axis)
        if self.max_current is not None:
            values["max_current_a"] = self.max_current
        if self.travel is not None:
            values["travel_rad"] = parse_travel(self.travel, axis)
        flags = {"max_speed_rad_s": "--max-speed", "max_current_a": "--max-current", "travel_rad": "--travel"}
        if missing := [flag for name, flag in flags.items() if name not in values]:
            raise InputError(
                f"Nothing moves until the limits are stated. Add {', '.join(missing)}, "
                "as in --max-speed 600rpm --max-current 2A --travel unlimited."
            )
        return Limits(**values)

    def _connect(self, job: Job) -> Session:
        if self.port is None:
            return connect_emulated(self.rig or "bldc", self.link or "uart")
        if self.rig or self.link:
            raise InputError("--rig and --link choose an emulated drive, so they do not go with --port.")
        try:
            return connect(self.port, baud=self.baud or DEFAULT_BAUD)
        except DriveError as error:
            if self.diagnostics:
                save_bundle(self.diagnostics, getattr(error, "frames", ()), port=self.port, error=str(error))
                job.on_notice(f"Diagnostics are in {self.diagnostics}.")
            raise

    def _corrected(self, found: Setup) -> Setup | None:
        """None if nothing is stated."""
        setup = saved_setup(self.setup).setup if self.setup else found
        if self.preset:
            if self.preset not in presets():
                raise InputError(f"There is no preset called {self.preset!r}. Choose one of {', '.join(presets())}.")
            setup = presets()[self.preset].applied_to(setup)
        changes = {name: value for name in _CORRECTIONS if (value := getattr(self, name)) is not None}
        if self.shunt is not None or self.current_scaling is not None:
            changes["shunt_ohm"] = None if self.shunt is None else parse_shunt(self.shunt)
        return replace(setup, **changes) if changes or self.setup or self.preset else None


def drive_options(command: Command) -> Command:
    """Pass `drive`, a DriveOptions."""

    @functools.wraps(command)
    def with_drive(**arguments: Any) -> Any:
        values = {field.name: arguments.pop(f"drive_{field.name}") for field in fields(DriveOptions)}
        return command(**arguments, drive=DriveOptions(**values))

    for flag, settings in reversed(_DRIVE.items()):
        click.option(flag, f"drive_{flag[2:].replace('-', '_')}", **settings)(with_drive)
    return with_drive


def require_drive(drive: DriveOptions) -> None:
    if not drive.given:
        raise InputError("Name the drive with --port (`icltune ports` lists them), or an emulated one with --rig.")


def _return_to_origin(session: Session, job: Job) -> None:
    """The command's runs are over, so a failure here is raised only once it has given their results."""
    try:
        session.return_to_origin(job=job)
    except IclError as error:

        def fail(failure: IclError = error) -> None:
            raise failure

        click.get_current_context().call_on_close(fail)


def _whereabouts(session: Session) -> str:
    """The next command counts its travel from here."""
    position_rad = session.status.position_rad
    if position_rad is None or not session.status.connected:
        return "The axis's position is lost. Look where it stands before stating the travel again."
    return f"The axis was last {describe_distance(position_rad, session.limits)} from where it started."


@contextmanager
def _stopping_on_signals(job: Job) -> Iterator[None]:
    """A signal ends the work as the Stop button does. It raises nothing, so no second one can cut the saving short."""
    import polars  # noqa: F401 (loaded later, it would put in a Ctrl-C handler of its own)

    terminals = [stream.fileno() for stream in (sys.stdout, sys.stderr) if stream.isatty()]

    def interrupt(number: int, _: object) -> None:
        job.cancel.set()
        if number == getattr(signal, "SIGHUP", None):  # writing to a terminal that has closed would fail
            for terminal in terminals:
                os.dup2(os.open(os.devnull, os.O_WRONLY), terminal)

    with ExitStack() as restore:
        for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
            if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
                restore.callback(signal.signal, number, signal.signal(number, interrupt))
        yield
