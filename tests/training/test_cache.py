from functools import partial

import pytest
import torch

from icl_core.jobs import SILENT
from icl_core.training import cache
from icl_core.training.motor.corpus import head_example


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(cache, "SHARD", 2)
    monkeypatch.setattr(cache, "SAMPLES", 1)


def test_workers_make_the_examples_that_this_process_would(tmp_path):
    make = head_example
    examples = cache.cached(make, 3, tmp_path, SILENT)
    assert len(examples) == 3
    torch.testing.assert_close(examples[2]["physics"], make(2)["physics"])


def test_examples_are_reused_until_the_code_that_makes_them_changes(tmp_path):
    made = []

    def make(seed, gain=1):
        made.append(seed)
        return {"value": torch.tensor(gain * (seed + 1.0))}

    def values(maker):
        return [example["value"].item() for example in cache.cached(maker, 2, tmp_path, SILENT)]

    assert values(make) == values(make) == [1, 2]
    assert made.count(1) == 1
    assert values(partial(make, gain=10)) == [10, 20]
