"""The pretraining corpus: 20,000 systems with three input-output pairs each, regenerated from their numbers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from icl_core.jobs import SILENT, Job
from icl_core.model.checkpoint import Config
from icl_core.signals.arrays import Array
from icl_core.training.cache import cached
from icl_core.training.generic import inputs, systems

LENGTH = 16_384
TRAINING = range(17_500)
VALIDATION = range(17_500, 18_000)  # the part of the 18,000 training systems that is kept for choosing settings
TEST = range(18_000, 20_000)
BROADBAND_PAIR, NARROW_PAIR, QUERY_PAIR = range(3)  # the query is of any other type than those two

_SEED = 2602

type Systems = Sequence[Tensor]  # each (3 pairs, input and output, LENGTH)


class CorpusConfig(Config):
    systems: int = Field(default=len(TRAINING), ge=2, le=len(TRAINING))
    validation_systems: int = Field(default=200, ge=2, le=len(VALIDATION))
    nonlinear: bool = True  # False trains on LTI systems alone


@dataclass(frozen=True, eq=False)
class Example:
    """One system's pairs. The types are labels for reports: no model sees them."""

    x: Array  # (3, LENGTH)
    y: Array  # (3, LENGTH)
    system_type: str
    input_types: tuple[str, ...]


def generate(number: int, nonlinear: bool = True) -> Example:
    """System `number`: LTI if that is even, and NTI if it is odd."""
    rng = np.random.default_rng([_SEED, number])
    broad = int(rng.integers(len(inputs.BROADBAND)))
    narrow = len(inputs.BROADBAND) + int(rng.integers(len(inputs.NARROW_BAND)))
    types = (broad, narrow, int(rng.choice([n for n in range(len(inputs.INPUT_TYPES)) if n not in (broad, narrow)])))
    x = np.stack([inputs.draw_input(rng, input_type, LENGTH) for input_type in types])
    system = systems.draw_nonlinear(rng) if nonlinear and number % 2 else systems.draw_linear(rng)
    return Example(x, system.respond(x), system.system_type, tuple(inputs.INPUT_TYPES[n].__name__ for n in types))


def _packed(first: int, nonlinear: bool, index: int) -> dict[str, Tensor]:
    example = generate(first + index, nonlinear)
    return {"signals": torch.from_numpy(np.stack([example.x, example.y], axis=1)).half()}


def load_corpus(config: CorpusConfig, cache: Path, job: Job = SILENT) -> list[Systems]:
    """The training and the validation signals."""
    return [
        [each["signals"] for each in cached(partial(_packed, first, config.nonlinear), count, cache / "corpus", job)]
        for first, count in ((TRAINING.start, config.systems), (VALIDATION.start, config.validation_systems))
    ]


def stacked(signals: Iterable[Tensor], device: torch.device) -> Tensor:
    return torch.stack(list(signals)).to(device).float()
