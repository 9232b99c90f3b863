"""Keep torch on one core where its tensors are small."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def one_thread() -> Iterator[None]:
    """torch's threads spin while they wait for each other: on a busy computer, that slows a prediction 20-fold."""
    before = torch.get_num_threads()
    if before > 1:  # each change rebuilds a pool and empties a cache
        torch.set_num_threads(1)
    try:
        yield
    finally:
        if before > 1:
            torch.set_num_threads(before)
