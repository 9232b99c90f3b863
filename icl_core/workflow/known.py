"""What is known about one machine, and the tables that follow. torch loads only when the model is used."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property

from icl_core.drive.tmc9660.units import limits_from_notes
from icl_core.errors import CaptureError, InputError
from icl_core.identification.coverage import Coverage, Uncovered
from icl_core.identification.physics import fit_physics
from icl_core.identification.preparation import prepare
from icl_core.signals import Capture, FeedforwardTable, Limits, Profile
from icl_core.signals.display import Display
from icl_core.signals.mechanical import Mechanics
from icl_core.signals.profile import Track
from icl_core.workflow.playing.frame import frame_of, in_one_frame
from icl_core.workflow.preconditions import machine_of, setup_difference
lazy from icl_core.control.load.mode import load_mode
lazy from icl_core.control.load.shaper import Shaping
lazy from icl_core.control.load.tracking import load_table
lazy from icl_core.control.online.axis import filter_table
lazy from icl_core.control.plant import LoopModel
lazy from icl_core.control.position_terms import PositionTerms
lazy from icl_core.control.step_record import StepEvidence
lazy from icl_core.identification.agreement import check_agreement
lazy from icl_core.identification.machine import Coupling, Machine
lazy from icl_core.identification.search import Found, search
lazy from icl_core.identification.validation import Validation, validate
lazy from icl_core.model.motor.direct import DirectPath
lazy from icl_core.model.motor.evidence import Reading
lazy from icl_core.model.motor.network import MotorModel, load_motor_model
lazy from icl_core.model.motor.predictor import believed_machine

METHODS = ("icl", "icl-direct", "physics", "pi", "filter")
TRACKS = ("motor", "load")
SPEED_ROOM, CURRENT_ROOM = 0.9, 0.85  # of the limits; the rest is the PI's
UNSTATED_SPEED_ROOM = 1.25  # times the move's peak


def is_step_record(capture: Capture) -> bool:
    """Whether the chip recorded it by itself, far faster than a chirp."""
    return capture.notes.get("sweep") == "step"


class Identification:
    """What is known about one rig. Each part is worked out when it is first needed, and kept."""

    def __init__(self, captures: Sequence[Capture], open_model: Callable[[], MotorModel] | None = None) -> None:
        self.records = tuple(filter(is_step_record, captures))
        self.captures = in_one_frame([capture for capture in captures if capture not in self.records])
        if self.records and not self.captures:
            raise CaptureError("A record of steps shows only the fast motion. Give a chirp of the machine too.")
        for record in self.records:
            if how := setup_difference(machine_of(record), machine_of(self.captures[0])):
                raise CaptureError(f"The record of steps is from another machine than the capture: {how}.")
        self.prompt = prepare(self.captures)
        self.physics = fit_physics(self.prompt)
        self._open_model = open_model  # None for the bundled one
        if len(self.captures) > 1:
            check_agreement(self.prompt, self._found, self.physics.delay_s)

    @cached_property
    def model(self) -> MotorModel:
        return (self._open_model or load_motor_model)()

    @property
    def model_hash(self) -> str:
        return self.model.content_hash

    @property
    def mechanics(self) -> Mechanics:
        """The units in which to show what was found."""
        return Mechanics.of(self.captures[0])

    @property
    def display(self) -> Display:
        """The units in which to show results, unless the user has chosen others."""
        return Display.of(self.captures[0])

    @property
    def current_limit_a(self) -> float | None:
        """The lowest that a capture states."""
        return min(filter(None, (capture.current_limit_a for capture in self.captures)), default=None)

    @cached_property
    def _found(self) -> Found:
        return search(self.prompt, self.physics.delay_s)

    @cached_property
    def reading(self) -> Reading:
        return Reading(self._found)

    @cached_property
    def _swept(self) -> Machine:
        return believed_machine(self.model, self.reading)

    @cached_property
    def swept_loop(self) -> LoopModel:
        """Without any record of steps."""
        return LoopModel.of(self._swept, self._found, self.captures)

    @cached_property
    def learned(self) -> Machine:
        return self._steps.in_machine(self._swept) if self._steps else self._swept

    @cached_property
    def _steps(self) -> StepEvidence | None:
        return StepEvidence.of(self.records[-1], self._swept, self.swept_loop.top_hz) if self.records else None

    def with_record(self, record: Capture) -> Identification:
        """With what `Session.record_step` gave. The other captures are not read again."""
        more = copy(self)
        more.records = (*self.records, record)
        for outdated in ("_steps", "learned", "loop", "position_terms"):
            vars(more).pop(outdated, None)
        return more

    @cached_property
    def position_terms(self) -> PositionTerms | None:
        return PositionTerms.of(self.learned, frame_of(self.captures))

    @property
    def load_mode(self) -> Coupling | None:
        """What load tracking, shaping and the load's estimate act on. None if the load moves with the motor."""
        return load_mode(self.learned)

    @cached_property
    def loop(self) -> LoopModel:
        loop = replace(self.swept_loop, is_recorded=bool(self.records))
        return self._steps.in_loop(loop) if self._steps else loop

    @cached_property
    def _direct(self) -> DirectPath:
        return DirectPath.of(self.model.backbone, self.prompt)

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage.of(self.prompt)

    @cached_property
    def validation(self) -> Validation:
        return validate(self.captures, self.prompt, lambda found: believed_machine(self.model, Reading(found)))

    def uncovered(self, profile: Profile) -> list[Uncovered]:
        """Where the move leaves what the captures covered."""
        return self.coverage.uncovered(profile)

    def shaping(self, profile: Profile, kind: str | None = None) -> Shaping:
        """The shaped move, with its shaper, the time that it adds and the ringing that it saves.

        `kind` is one of `SHAPERS`; by default, the shortest that the doubt about the mode allows.
        """
        return Shaping.of(self.learned, profile, kind)

    def shaped(self, profile: Profile, kind: str | None = None) -> Profile:
        """A slightly longer move that does not excite the load. With no resonance, the move itself."""
        return self.shaping(profile, kind).move

    def table(
        self, profile: Profile, method: str = "icl", *, track: Track = "motor", limits: Limits | None = None
    ) -> FeedforwardTable:
        """One row per row of an even profile; an uneven one is filled in first. No current is clipped.

        With `track="load"`, the model and its filter give the motor's setpoint at which a resonant load follows the
        move. The model rounds corners to stay within `limits`: by default the capture's, or else what it reached.
        """
        if track not in TRACKS:
            raise InputError(f"There is no {track!r} to track. Choose one of {', '.join(TRACKS)}.")
        profile, model_hash = profile.evenly(), None
        match method:
            case "icl" if track == "load":
                table, model_hash = load_table(self.learned, profile, *self._room(profile, limits)), self.model_hash
            case "icl":
                table, model_hash = self.learned.table(profile), self.model_hash
            case "icl-direct":
                table, model_hash = self._direct.table(profile), self.model_hash
            case "filter":
                table, model_hash = filter_table(self, profile, track), self.model_hash
            case "physics":
                table = self.physics.table(profile)
            case "pi":
                table = FeedforwardTable.without_feedforward(profile)
            case _:
                raise InputError(f"There is no method called {method!r}. Choose one of {', '.join(METHODS)}.")
        capture, terms = self.captures[0], self.position_terms if method == "icl" else None
        notes = machine_of(capture) | (dict(terms.as_notes()) if terms else {})
        return replace(table, effort_unit=capture.effort_unit, model_hash=model_hash, notes=notes)

    def _room(self, profile: Profile, limits: Limits | None) -> tuple[float, float]:
        """The speed and the current that leading the load may take."""
        if limits := limits or limits_from_notes(self.captures[0].notes):
            return SPEED_ROOM * limits.max_speed_rad_s, CURRENT_ROOM * limits.max_current_a
        speed_rad_s = max(self.coverage.speed_rad_s, UNSTATED_SPEED_ROOM * float(abs(profile.velocity_rad_s).max()))
        if limit_a := self.current_limit_a:
            return speed_rad_s, CURRENT_ROOM * limit_a
        efforts = [capture.iq_a for capture in self.captures] + [self.learned.table(profile).iq_a]
        return speed_rad_s, max(float(abs(effort).max()) for effort in efforts)
