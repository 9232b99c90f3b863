"""The processes of a `torchrun` launch. Without one, this process is rank 0 of 1."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import distributed

from icl_core.errors import InputError


def is_distributed() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def rank() -> int:
    return distributed.get_rank() if is_distributed() else 0


def pick_device(name: str) -> torch.device:
    """`name` is "cpu", "cuda" or "auto". Each process of a launch gets a GPU of its own."""
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("CUDA is not available. Install a CUDA build of PyTorch, or train on the CPU.")
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    torch.cuda.set_device(index := int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device("cuda", index)


@contextmanager
def process_group() -> Iterator[None]:
    """Join the other processes, if `torchrun` started this one."""
    if "RANK" not in os.environ or "WORLD_SIZE" not in os.environ or is_distributed():
        yield
        return
    with_gpus = torch.cuda.is_available() and distributed.is_nccl_available()
    distributed.init_process_group("cpu:gloo,cuda:nccl" if with_gpus else "gloo")
    try:
        yield
        # A rank that exits while gloo's threads still hold its tensors can abort. DDP keeps them alive in a cycle.
        distributed.barrier()
        gc.collect()
    finally:
        distributed.destroy_process_group()


def agree_on(value: float) -> float:
    """The largest of the ranks' values. It returns once every rank has called it."""
    if not is_distributed():
        return value
    shared = torch.tensor(value, dtype=torch.float64)
    distributed.all_reduce(shared, distributed.ReduceOp.MAX)
    return float(shared)


@contextmanager
def one_rank_first() -> Iterator[None]:
    """Let one process on each machine fill a cache, before the others read it."""
    leads = int(os.environ.get("LOCAL_RANK", 0)) == 0
    if not leads:
        agree_on(0.0)
    yield
    if leads:
        agree_on(0.0)
