"""One input-output pair of any system in, its response to a new input out."""

import os
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike

from icl_core.errors import InputError
from icl_core.model.generic.features import CHANNELS, Features, moments
from icl_core.model.generic.frame import working_factor
from icl_core.model.generic.head import Evidence
from icl_core.model.generic.network import GenericModel, load_generic_model
from icl_core.model.threads import one_thread
from icl_core.signals.arrays import Array

HEAD = "head"
METHODS = {"icl": HEAD, "icl-direct": "direct"}
MIN_PROMPT_SAMPLES = 16
MAX_SAMPLES = 10_000_000
MAX_REACH = 1e9  # how many times larger than x1 the new input may be


def predict_response(
    x1: ArrayLike,
    y1: ArrayLike,
    x2: ArrayLike,
    *,
    method: str = "icl",
    model: GenericModel | str | os.PathLike[str] | None = None,
) -> Array:
    """The response to `x2` of the system that answered `x1` with `y1`. No weights change.

    The signals share one even sample rate, and may have any units. The response starts from the level at which the
    system rests in the first pair. "icl-direct" leaves out the solve head, and `model` replaces the bundled weights.
    """
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose from: {', '.join(METHODS)}.")
    x, y, query = _checked("x1", x1), _checked("y1", y1), _checked("x2", x2)
    _check_pair(x, y, query)
    network = model if isinstance(model, GenericModel) else load_generic_model(model)
    return responses(network, x, y, query, [METHODS[method]])[0]


@one_thread()
def responses(model: GenericModel, x: Array, y: Array, query: Array, sources: Sequence[str]) -> list[Array]:
    """For checked signals, the response according to each source: `HEAD`, or one of `CHANNELS` alone."""
    if len(query) == 0 or np.ptp(y) == 0:
        return [np.full(len(query), y[0]) for _ in sources]
    features = Features.of(model.backbone, x, y, working_factor(x, query))
    rows = features.rows(features.frame.input(query))
    arrays = (features.facts(), features.prompt_moments(), moments(rows))
    with torch.no_grad():
        weights = model.head(Evidence(features.direct.z, *(torch.from_numpy(array)[None] for array in arrays)))
    working = dict(zip(CHANNELS, rows, strict=False)) | {HEAD: weights[0].numpy() @ rows}
    feedthrough = float(features.linear.taps[-1].clip(-1, 1))
    return [features.frame.restore(working[name], query, feedthrough * (name != "direct")) for name in sources]


def _checked(name: str, given: ArrayLike) -> Array:
    try:
        values = np.asarray(given)
        if np.iscomplexobj(values):
            raise TypeError
        values = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not a list of real numbers.") from error
    if values.ndim == 2 and 1 in values.shape:
        values = values.ravel()
    if values.ndim != 1:
        raise InputError(f"{name} must be one signal, not an array of shape {values.shape}.")
    if len(values) > MAX_SAMPLES:
        raise InputError(f"{name} has {len(values):,} samples, and the limit is {MAX_SAMPLES:,}. Decimate the signals.")
    if not (finite := np.isfinite(values)).all():
        raise InputError(f"{name} is {values[finite.argmin()]} at index {finite.argmin()}.")
    return values


def _check_pair(x: Array, y: Array, query: Array) -> None:
    if len(x) != len(y):
        raise InputError(f"x1 has {len(x)} samples but y1 has {len(y)}. They must be one recording.")
    if len(x) < MIN_PROMPT_SAMPLES:
        raise InputError(f"x1 and y1 have {len(x)} samples, and at least {MIN_PROMPT_SAMPLES} are needed.")
    # A constant input that moves the output is a step at the first sample.
    if np.ptp(x) == 0 and (x[0] == 0 or np.ptp(y) == 0):
        raise InputError("x1 never changes, so the pair says nothing about the system. Record it with a varying input.")
    if np.abs(query - x[0]).max(initial=0.0) / MAX_REACH > (np.ptp(x) or abs(x[0])):
        raise InputError(f"x2 is over {MAX_REACH:.0e} times larger than x1. Give both in the same units.")
