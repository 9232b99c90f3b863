"""The pretraining corpus: 20,000 systems with three input-output pairs each, regenerated from their numbers."""

from collections.abc import Iterable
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
RUBBING = range(20_000, 37_500)  # further training systems, beyond the paper's
BROADBAND_PAIR, NARROW_PAIR, QUERY_PAIR = range(3)  # the query is of any other type than those two

_SEED = 2602

type Pairs = dict[str, Tensor]  # one system's inputs "x" and outputs "y", each (3, LENGTH)


class CorpusConfig(Config):
    systems: int = Field(default=len(TRAINING), ge=2, le=len(TRAINING))
    validation_systems: int = Field(default=200, ge=2, le=len(VALIDATION))
    nonlinear: bool = True  # False trains on LTI systems alone
    rubbing_share: float = Field(default=0.7, ge=0, le=1)  # further systems, as a share of the others


@dataclass(frozen=True, eq=False)
class Example:
    """One system's pairs. The types are labels for reports: no model sees them."""

    x: Array  # (3, LENGTH)
    y: Array  # (3, LENGTH)
    system_type: str
    input_types: tuple[str, ...]


def generate(number: int, nonlinear: bool = True) -> Example:
    """System `number`: of the first 20,000, LTI if that is even, and NTI if it is odd."""
    rng = np.random.default_rng([_SEED, number])
    broad = int(rng.integers(len(inputs.BROADBAND)))
    narrow = len(inputs.BROADBAND) + int(rng.integers(len(inputs.NARROW_BAND)))
    types = (broad, narrow, int(rng.choice([n for n in range(len(inputs.INPUT_TYPES)) if n not in (broad, narrow)])))
    x = np.stack([inputs.draw_input(rng, input_type, LENGTH) for input_type in types])
    names = tuple(inputs.INPUT_TYPES[n].__name__ for n in types)
    if number in RUBBING:
        x = np.stack([inputs.eased(rng, each) for each in x])
        return Example(x, (rubbing := systems.draw_rubbing(rng)).respond(x), rubbing.system_type, names)
    system = systems.draw_nonlinear(rng) if nonlinear and number % 2 else systems.draw_linear(rng)
    return Example(x, system.respond(x), system.system_type, names)


def _packed(first: int, nonlinear: bool, index: int) -> dict[str, Tensor]:
    """Inputs keep their precision, as some systems differentiate them."""
    example = generate(first + index, nonlinear)
    return {"x": torch.from_numpy(example.x).float(), "y": torch.from_numpy(example.y).half()}


def load_corpus(config: CorpusConfig, cache: Path, device: torch.device, job: Job = SILENT) -> list[list[Pairs]]:
    """The training and the validation systems."""

    def load(numbers: range, count: int) -> list[Pairs]:
        return cached(partial(_packed, numbers.start, config.nonlinear), count, cache / "corpus", job, device)

    rubbing = round(config.systems * config.rubbing_share * config.nonlinear)
    return [load(TRAINING, config.systems) + load(RUBBING, rubbing), load(VALIDATION, config.validation_systems)]


def stacked(systems: Iterable[Pairs]) -> Tensor:
    """(systems, 3 pairs, input and output, LENGTH)."""
    x, y = zip(*((each["x"], each["y"]) for each in systems), strict=True)
    return torch.stack([torch.stack(x), torch.stack(y).float()], dim=2)
