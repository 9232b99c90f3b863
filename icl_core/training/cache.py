"""Training examples on disk. They are made from seeds on every core, and kept under a hash of the first few."""

import hashlib
import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from icl_core.errors import InputError
from icl_core.jobs import Job
from icl_core.model.threads import one_thread
from icl_core.storage import replacing
from icl_core.training import ranks

_STAGE = "Making examples"
SHARD = 100
SAMPLES = 40  # enough to take in the rarer kinds of rig, such as those with backlash

Example = dict[str, Tensor]
Maker = Callable[[int], Example]  # from a seed; it has to be picklable


def cached(make: Maker, count: int, root: Path, job: Job, device: torch.device | str = "cpu") -> list[Example]:
    """Examples 0 to `count` - 1.

    Their folder is named by a hash of the first few, so a change to the rigs, the features or the backbone starts a
    new one. A run that is killed loses only the shards in hand.
    """
    job.report(_STAGE, 0.0)
    folder = root / hashlib.sha256(_packed(make, range(min(count, SAMPLES)))).hexdigest()[:12]
    shards = [range(first, min(first + SHARD, count)) for first in range(0, count, SHARD)]
    with ranks.one_rank_first():
        folder.mkdir(parents=True, exist_ok=True)
        _fill_all(make, folder, [seeds for seeds in shards if not _path(folder, seeds).exists()], job)
    return [example for seeds in shards for example in _read(folder, seeds, device)]


def _fill_all(make: Maker, folder: Path, missing: list[range], job: Job) -> None:
    workers = min(len(missing), os.process_cpu_count() or 1)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # for the workers, which fill the cores already
    with ProcessPoolExecutor(max(workers, 1), multiprocessing.get_context("spawn"), _end_with_parent) as pool:
        try:
            for done, _ in enumerate((pool.map if workers > 1 else map)(partial(_fill, make, folder), missing), 1):
                job.report(_STAGE, done / len(missing))
        finally:
            pool.shutdown(cancel_futures=True)


def _end_with_parent() -> None:
    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _path(folder: Path, seeds: range) -> Path:
    return folder / f"{seeds.start}-{seeds.stop}.shard"


@one_thread()
def _packed(make: Maker, seeds: range) -> bytes:
    named = ((f"{seed}/{name}", tensor) for seed in seeds for name, tensor in _finite(make, seed).items())
    return save({name: tensor.clone(memory_format=torch.contiguous_format) for name, tensor in named})


def _fill(make: Maker, folder: Path, seeds: range) -> None:
    packed = _packed(make, seeds)
    with replacing(_path(folder, seeds)) as scratch:
        scratch.write_bytes(packed)


def _read(folder: Path, seeds: range, device: torch.device | str) -> Iterator[Example]:
    examples: dict[int, Example] = {seed: {} for seed in seeds}
    for key, tensor in load_file(_path(folder, seeds)).items():
        owner, name = key.split("/")
        examples[int(owner)][name] = tensor.to(device)
    yield from examples.values()


def _finite(make: Maker, seed: int) -> Example:
    """Draw again where a rig turns out unstable on a later run."""
    try:
        example = make(seed)
    except InputError:
        return _finite(make, seed + 2**32)
    is_sane = all(tensor.float().abs().max() < 1e12 for tensor in example.values())
    return example if is_sane else _finite(make, seed + 2**32)
