"""The pretraining corpus: 20,000 systems with three input-output pairs each, regenerated from their numbers."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field

from icl_core.jobs import SILENT, Job
from icl_core.model.checkpoint import Config
from icl_core.signals.arrays import Array
from icl_core.storage import data_dir, replacing
from icl_core.training import ranks
from icl_core.training.generic import inputs, systems

LENGTH = 16_384
TRAINING = range(17_500)
VALIDATION = range(17_500, 18_000)  # the part of the 18,000 training systems that is kept for choosing settings
TEST = range(18_000, 20_000)
BROADBAND_PAIR, NARROW_PAIR, QUERY_PAIR = range(3)  # the query is of any other type than those two

_SEED = 2602
_VERSION = 1  # part of the cache's name: raise it with any change to the systems or the inputs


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


def cache_name(numbers: range, nonlinear: bool) -> str:
    return f"v{_VERSION}-{'mixed' if nonlinear else 'linear'}-{numbers.start}-{numbers.stop}"


def load_signals(numbers: range, nonlinear: bool = True, job: Job = SILENT) -> NDArray[np.float16]:
    """(systems, 3 pairs, input and output, LENGTH), mapped from a cache that is filled on first use."""
    path = data_dir("corpus") / f"{cache_name(numbers, nonlinear)}.npy"
    with ranks.one_rank_first():
        if not path.exists():
            with replacing(path) as scratch, scratch.open("wb") as file:
                header = {"descr": "<f2", "fortran_order": False, "shape": (len(numbers), 3, 2, LENGTH)}
                np.lib.format.write_array_header_1_0(file, header)
                for done, number in enumerate(numbers):
                    job.report("Generating systems", done / len(numbers))
                    example = generate(number, nonlinear)
                    file.write(torch.from_numpy(np.stack([example.x, example.y], axis=1)).half().numpy().tobytes())
    signals: NDArray[np.float16] = np.load(path, mmap_mode="r")
    return signals


def load_corpus(config: CorpusConfig, job: Job = SILENT) -> tuple[NDArray[np.float16], NDArray[np.float16]]:
    """The training and the validation signals."""
    return (
        load_signals(TRAINING[: config.systems], config.nonlinear, job),
        load_signals(VALIDATION[: config.validation_systems], config.nonlinear, job),
    )


def as_tensor(signals: NDArray[np.float16], device: torch.device) -> torch.Tensor:
    return torch.tensor(np.asarray(signals), device=device).float()
