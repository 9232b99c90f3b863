"""Predict: from captures of one machine to the feedforward table for any move."""

import os
import warnings
from collections.abc import Sequence

from icl_core.jobs import Job
from icl_core.signals import Capture, FeedforwardTable, Profile
from icl_core.signals.profile import Track
from icl_core.workflow.known import Identification
lazy from icl_core.library.models import resolve_model
lazy from icl_core.model.motor.network import MotorModel
lazy from icl_core.workflow.saved_models import open_model

type ModelSource = "MotorModel | str | os.PathLike[str] | None"  # a file or a saved name; None is bundled
WARN = Job(on_notice=warnings.warn)  # for a script that passes no job of its own


def identify(capture: Capture | Sequence[Capture], model: ModelSource = None, *, job: Job = WARN) -> Identification:
    """Read one capture, or several of the same rig, for any number of moves.

    Raises `CaptureError` for a capture that holds no information, or whose sign is reversed, and for captures of
    different machines. `job` hears of a finetune that is rebuilt, or that may not be for this machine.
    """
    captures = [capture] if isinstance(capture, Capture) else capture
    return Identification(captures, None if model is None else lambda: _open(model, captures, job))


def predict(
    capture: Capture | Sequence[Capture],
    profile: Profile,
    method: str = "icl",
    *,
    model: ModelSource = None,
    track: Track = "motor",
) -> FeedforwardTable:
    """The feedforward table for a move. A pure function, indifferent to the scale of speed and of current.

    With `track="load"` the load follows the move, and the table's velocity is the motor's setpoint for that.
    """
    return identify(capture, model).table(profile, method, track=track)


def _open(source: MotorModel | str | os.PathLike[str], captures: Sequence[Capture], job: Job) -> MotorModel:
    if isinstance(source, MotorModel):
        return source
    return open_model(resolve_model(source) if isinstance(source, str) else source, job).for_captures(captures, job)
