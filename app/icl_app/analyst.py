"""Keep what follows from the captures and the move up to date, in the background."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from threading import Event
from typing import Any

from PySide6.QtCore import QObject, Signal

from icl_app import warmup
from icl_app.document import BEST_SHAPER, is_ripple_sweep
from icl_app.workers import Task, Worker
from icl_core.errors import IclError, InputError
from icl_core.jobs import Job, Progress
from icl_core.signals import Capture, FeedforwardTable, Limits, PiGains, Profile
from icl_core.signals.display import Display
from icl_core.signals.moves import ALL_MOVES, Move, PointToPoint, preset
from icl_core.signals.profile import Track
lazy from icl_core.control.load.motion import LoadMotion
lazy from icl_core.control.load.shaper import Shaping
lazy from icl_core.identification.coverage import Uncovered
lazy from icl_core.workflow.datasheet.ripple import RippleReport, ripple_report
lazy from icl_core.workflow.default_moves import covered, covered_points
lazy from icl_core.workflow.exporting.export import stated_limits
lazy from icl_core.workflow.exporting.shipment import own_rate_hz
lazy from icl_core.workflow.known import Identification
lazy from icl_core.workflow.load import load_notices, predict_load
lazy from icl_core.workflow.preconditions import limits_exceeded
lazy from icl_core.workflow.predict import identify
lazy from icl_core.workflow.saved_models import open_model
lazy from icl_core.workflow.session import Session
lazy from icl_core.workflow.simulated import identified_rig, pi_current, stand_in_limits
lazy from icl_core.workflow.tune import judge_gains
lazy from icl_core.workflow.warnings import position_notices

PREVIEW_RATE_HZ = 500.0
SLOW_SHARE = 0.1  # of the capture's peak speed
PREDICTED_METHODS = ("physics", "icl")

# A dataclass evaluates its annotations, which would load the lazy imports before the window opens. Aliases wait.
type Known = Identification
type Shaped = Shaping
type Load = LoadMotion
type Ripple = RippleReport
type Gaps = Sequence[Uncovered]


@dataclass(frozen=True)
class Analysis:
    """An identification whose lazy parts are all computed, so that the GUI thread may read them."""

    identification: Known
    first_moves: dict[str, Move]  # one of each kind, inside the limits and what the captures covered
    top_speed_rad_s: float
    model_notices: list[str]  # why the model in use may not be for this machine
    ripple: Ripple | None


@dataclass(frozen=True)
class Request:
    """The user's choices that a prediction follows from."""

    move: Move | Profile
    track: Track
    shaper: str
    gains: PiGains | None  # None for those in use on the drive
    step_record: Capture | None
    position_loop: bool
    position_per_s: float | None
    limits: Limits | None
    display: Display


@dataclass(frozen=True, eq=False)
class Prediction:
    profile: Profile  # after any shaping
    shaping: Shaped | None
    tables: dict[str, FeedforwardTable]
    loads: dict[str, Load]  # by method; empty without a resonance
    gains: PiGains | None  # to play it with
    pi_alone: Capture | None
    uncovered: Gaps
    misfit: str  # why the connected drive would refuse the move
    cautions: list[str]  # the limits that it exceeds, or how that drive would cut it back or move the axis for it
    may_cog: bool  # the move is slow, and no sweep has looked for ripple

    @property
    def harms_load(self) -> bool:
        """Whether holding the motor on its target leaves the load worse off than physics would."""
        model, physics = self.loads.get("icl"), self.loads.get("physics")
        return bool(model and physics and self.tables["icl"].track == "motor" and model.rmse_rad_s > physics.rmse_rad_s)


def analyse(captures: Sequence[Capture], model: Path | None, limits: Limits | None) -> Analysis:
    notices: list[str] = []
    opened = open_model(model, may_rebuild=False)  # the motor may be running
    identification = identify(captures, opened.for_captures(captures, Job(on_notice=notices.append)))
    for part in ("physics", "learned", "validation", "model_hash"):
        getattr(identification, part)
    limits = limits or stand_in_limits(captures)
    bounds = covered(captures, limits)
    moves = {kind: preset(kind, *bounds) for kind in ALL_MOVES} | {"points": covered_points(captures, limits)}
    if limits.travel_rad and isinstance(move := moves[PointToPoint.kind], PointToPoint):  # the axis has an origin
        moves[move.kind] = replace(move, start_rad=0.0)
    return Analysis(identification, moves, limits.max_speed_rad_s, notices, ripple_report(identification))


def predict(known: Identification, request: Request, session: Session | None) -> Prediction:
    move, limits = request.move, request.limits or stated_limits(known)
    profile = move.evenly() if isinstance(move, Profile) else move.profile(PREVIEW_RATE_HZ)
    if own_rate_hz(profile) is None:
        profile = profile.resampled(PREVIEW_RATE_HZ)
    shaping = None
    if request.shaper and known.load_mode:
        shaping = known.shaping(profile, None if request.shaper == BEST_SHAPER else request.shaper)
        profile = shaping.move
    tables = {method: known.table(profile, method, track=request.track, limits=limits) for method in PREDICTED_METHODS}
    gains = request.gains
    if request.position_loop:
        gains = gains or (session.gains if session else identified_rig(known).gains)
        gains = replace(
            gains,
            position_per_s=request.position_per_s
            or _position_gain_per_s(with_record(known, request.step_record), gains),
        )
    try:
        pi_alone = pi_current(known, profile, gains)
        loads = {method: load for method, table in tables.items() if (load := predict_load(known, table, gains))}
    except InputError:  # a capture that cannot be simulated can still be predicted from
        pi_alone, loads = None, {}
    misfit, cautions = "", limits_exceeded(tables["icl"], limits)
    try:
        if session:
            preview = session.preview(tables["icl"], gains)
            cautions += filter(None, (preview.clipping, session.relocation(preview)))
    except IclError as error:
        misfit, cautions = str(error), []
    cautions += position_notices(known.learned, profile, session is not None) + load_notices(
        known, tables["icl"], request.display
    )
    is_slow = 0 < abs(profile.velocity_rad_s).max() < SLOW_SHARE * known.coverage.speed_rad_s
    may_cog = bool(is_slow and not any(map(is_ripple_sweep, known.captures)))
    return Prediction(
        profile, shaping, tables, loads, gains, pi_alone, known.uncovered(profile), misfit, cautions, may_cog
    )


@lru_cache(maxsize=1)
def _position_gain_per_s(known: Identification, gains: PiGains) -> float:
    judgement = judge_gains(known, gains)
    if judgement.position_gain_per_s is None:
        raise InputError(f"No position gain can be proposed. {judgement.sentence} Or open the position loop again.")
    return judgement.position_gain_per_s


@lru_cache(maxsize=1)
def with_record(known: Identification, record: Capture | None) -> Identification:
    return known.with_record(record) if record else known


class Derived[T]:
    """A value that is computed from inputs. The last one stays on show until its successor is ready."""

    def __init__(self) -> None:
        self.latest: T | None = None
        self.error: IclError | None = None
        self.wanted: Hashable = None
        self.made_for: Hashable = None
        self.compute: Callable[[], T] | None = None

    def want(self, key: Hashable, compute: Callable[[], T]) -> None:
        self.wanted, self.compute = key, compute

    def forget(self) -> None:
        self.latest = self.error = self.wanted = self.made_for = self.compute = None

    @property
    def pending(self) -> bool:
        return self.wanted != self.made_for

    @property
    def value(self) -> T | None:
        return None if self.pending else self.latest

    @property
    def problem(self) -> str:
        return "" if self.pending or self.error is None else str(self.error)


class Analyst(QObject):
    """Computes one `Derived` at a time, always from the newest inputs, so that a drag never builds a queue."""

    updated = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._worker = Worker("analyst", self)
        self._rehearser = Worker("rehearser", self)  # compiling may take a minute, and holds nothing else up
        self.libraries_loaded = Event()
        self.libraries_loaded.set()
        self.note = ""
        self._derived: list[Derived[Any]] = []

    def derived(self) -> Derived[Any]:
        self._derived.append(Derived())
        return self._derived[-1]

    @property
    def idle(self) -> bool:
        return not (self._worker.busy or self._rehearser.busy) and not any(each.pending for each in self._derived)

    def warm_up(self, first: Task[Any]) -> None:
        """Do `first`, and then load the model. A failure here comes again, in place, when the model is needed."""

        def load(job: Job) -> None:
            try:
                warmup.load_libraries(job)
            finally:
                self.libraries_loaded.set()

        def tell(progress: Progress) -> None:
            self.note = progress.stage
            self.updated.emit()

        def loaded(_: object) -> None:
            self._rehearser.submit(Task(warmup.rehearse, rehearsed, rehearsed, tell))
            self.updated.emit()

        def rehearsed(_: object) -> None:
            tell(Progress(""))

        self.libraries_loaded.clear()
        tell(Progress("Loading…"))
        self._worker.submit(first)
        self._worker.submit(Task(load, loaded, loaded, tell))

    def cancel(self) -> None:
        for worker in (self._worker, self._rehearser):
            worker.cancel()

    def shut_down(self) -> None:
        for worker in (self._worker, self._rehearser):
            worker.shut_down()

    def proceed(self) -> None:
        derived = next((each for each in self._derived if each.pending), None)
        if self._worker.busy or derived is None or derived.compute is None:
            return
        key, compute = derived.wanted, derived.compute

        def store(value: object, error: IclError | None = None) -> None:
            if derived.wanted is not None:
                derived.latest, derived.error, derived.made_for = value, error, key
            self.updated.emit()

        self._worker.submit(Task(lambda _: compute(), store, lambda error: store(None, error)))
