"""The open project, and which of its results no longer match their inputs."""

import json
import re
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from icl_core.files.project.archive import Project
from icl_core.signals import Capture, FeedforwardTable, PiGains, Profile
from icl_core.signals.chirp import ChirpOptions
from icl_core.signals.methods import Run
from icl_core.signals.moves import POSITIONING_MOVES, Move
from icl_core.signals.profile import Track

EMULATED = "emulated:"  # a device is this and a rig's name, or else a port
RIGS = {
    "bldc": "BLDC with a flywheel",
    "stepper": "Stepper with a flywheel",
    "slide": "Belt-driven slide",
    "arm": "Gravity arm with a brake",
    "screw": "Lead-screw stage",
}
FILE_MOVE = "file"
BEST_SHAPER = "best"
STEP_RECORD = "steps"

Input = Literal["machine", "limits", "captures", "move", "model", "gains", "export"]
INPUT_NAMES: dict[str, str] = {
    "machine": "The drive or its set-up",
    "captures": "The capture",
    "move": "The move",
    "model": "The model",
    "gains": "The choice of gains",
    "limits": "A limit",
    "export": "The table or its rate",
}


class View(BaseModel):
    """What the app keeps in a project beside the data."""

    prompt: list[str] = []  # the captures that the model is given
    machines: dict[str, str] = {}  # for each capture made here, the machine that it came from
    chirp: ChirpOptions = ChirpOptions()
    move: str = "points"
    move_file: str = ""
    lead_m: float | None = None  # for mm/s, where no limits give it
    track: Track | None = None  # None: the load for a positioning move, and otherwise the motor
    shaper: str = ""  # none, "best" or a kind
    window_rad: float | None = None  # to settle into
    use_tuned_gains: bool = False
    position_loop: bool = False
    position_per_s: float | None = None  # its gain; None for the proposed one
    export: str = ""  # a method, "coefficients" or "other-drive"; empty for the usual table
    rate_hz: float | None = None  # of playback
    other_drive: str = ""
    torque_constant_nm_a: float | None = None  # of that drive
    inputs_of: dict[str, dict[str, str]] = {}  # for each result, its inputs when it was made
    verdicts: dict[str, str] = {}
    imported: list[str] = []  # files that an export must not overwrite


class Document:
    def __init__(self, project: Project | None = None, path: Path | None = None) -> None:
        self.project = project or Project()
        self.path = path
        self.modified = False
        try:
            self.view = View.model_validate(self.project.view)
        except ValidationError:
            self.view = View()
        if not self.project.view or not self.view.model_fields_set:  # written by a script, not by the app
            self.view.prompt = list(self.project.captures)[-1:]
            self.view.move = next(iter(self.project.moves), self.view.move)
        self.view.prompt = [name for name in self.view.prompt if name in self.project.captures]

    def snapshot(self) -> Project:
        self.project.view = self.view.model_dump(mode="json")
        return self.project.snapshot()

    @property
    def name(self) -> str:
        return self.path.stem if self.path else "Untitled"

    @property
    def has_unsaved_work(self) -> bool:
        return self.modified and bool(self.project.captures or self.project.runs or self.path)

    @property
    def lead_m(self) -> float | None:
        return (self.project.limits and self.project.limits.lead_m) or self.view.lead_m

    @property
    def prompt(self) -> list[Capture]:
        return [self.project.captures[name] for name in self.view.prompt]

    @property
    def move(self) -> Move | Profile | None:
        return self.project.moves.get(self.view.move)

    @property
    def track(self) -> Track:
        return self.view.track or ("load" if self.view.move in POSITIONING_MOVES else "motor")

    @property
    def tuned_gains(self) -> PiGains | None:
        """Gains that were tuned on this machine, for these captures."""
        return None if self.staleness("tune") else self.project.gains.get("tuned")

    @property
    def step_record(self) -> Capture | None:
        """The steps of current that the tuning rests on."""
        return None if self.staleness("tune") else next((run.capture for run in self.runs(STEP_RECORD)), None)

    @property
    def chosen_gains(self) -> PiGains | None:
        """The gains for runs with feedforward; None leaves those found on the drive."""
        return self.tuned_gains if self.view.use_tuned_gains else None

    @property
    def refined_table(self) -> FeedforwardTable | None:
        """A refined table fits only the move, machine and gains that it was learned on."""
        return None if self.staleness("refine") else self.project.tables.get("refined")

    @property
    def input_files(self) -> list[Path]:
        return [*map(Path, self.view.imported), *([self.path] if self.path else [])]

    def runs(self, result: str) -> list[Run]:
        return self.project.runs.get(result, [])

    def add_capture(self, name: str, capture: Capture, *, made_here: bool) -> str:
        """A whole capture becomes the prompt; a partial one is only kept."""
        unique, copy = name, 1
        while unique in self.project.captures:
            copy += 1
            unique = f"{name} {copy}"
        self.project.captures[unique] = capture
        if made_here:
            self.view.machines[unique] = self._fingerprint("machine")
        if not capture.partial or not made_here:
            self.view.prompt = [unique]
        return unique

    def remove_capture(self, name: str) -> None:
        del self.project.captures[name]
        self.view.machines.pop(name, None)
        self.view.prompt = [other for other in self.view.prompt if other != name]

    @property
    def prompt_is_foreign(self) -> bool:
        """Whether a capture in use came from another drive or set-up than the present one."""
        machine = self._fingerprint("machine")
        return any(self.view.machines.get(name, machine) != machine for name in self.view.prompt)

    def inputs(self, names: Iterable[Input]) -> dict[str, str]:
        return {name: self._fingerprint(name) for name in names}

    def begin_result(self, result: str, inputs: dict[str, str]) -> None:
        """Replace a result with an empty one that is made from `inputs`."""
        self.view.inputs_of[result] = inputs
        self.view.verdicts.pop(result, None)
        self.project.runs.pop(result, None)
        if result == "refine":
            self.project.tables.pop("refined", None)

    def staleness(self, result: str) -> str | None:
        """A sentence that names the input which has changed since `result` was made."""
        then = self.view.inputs_of.get(result, {})
        for name, subject in INPUT_NAMES.items():
            if name in then and then[name] != self._fingerprint(name):
                return f"{subject} has changed since this result was made."
        return None

    def is_from_these_captures(self, result: str) -> bool:
        now = self._fingerprint("captures")
        return self.view.inputs_of.get(result, {}).get("captures", now) == now

    def _fingerprint(self, name: str) -> str:
        project = self.project
        match name:
            case "machine":  # a port's name may change from one day to the next
                return json.dumps([rig_of(project.device) or bool(project.device), project.setup], sort_keys=True)
            case "captures":
                return " ".join(_checksum(capture) for capture in self.prompt)
            case "move":
                move = _checksum(self.move) if isinstance(self.move, Profile) else repr(self.move)
                return move + " for the load" * (self.track == "load") + self.view.shaper
            case "model":
                return project.model_hash or ""
            case "gains":
                return (
                    _gains_text(self.chosen_gains) + f" position {self.view.position_per_s}" * self.view.position_loop
                )
            case "export":
                refined = self.refined_table if self.view.export in ("", "refined") else None
                return repr((self.view.export, self.view.rate_hz, refined and zlib.crc32(refined.iq_a.tobytes())))
            case _:
                return repr(project.limits)


def is_ripple_sweep(capture: Capture) -> bool:
    return capture.notes.get("sweep") == "ripple"


def rig_of(device: str) -> str | None:
    return device.removeprefix(EMULATED) if device.startswith(EMULATED) else None


def device_name(device: str) -> str:
    return RIGS.get(rig_of(device) or "", device)


def _gains_text(gains: PiGains | None) -> str:
    """Without the fields that are not set, so that it equals the text in an older project."""
    return re.sub(r", \w+=None", "", repr(gains))


def _checksum(signal: Capture | Profile) -> str:
    step = len(signal) // 10_000 + 1  # this runs on every refresh
    return f"{zlib.crc32(signal.velocity_rad_s[::step].tobytes()):08x}-{len(signal)}-{signal.duration_s}"
