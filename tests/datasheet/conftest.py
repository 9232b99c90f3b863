from functools import cache

import pytest

from icl_core.bench.identify import slide_capture
from icl_core.files.export.save import save_capture
from icl_core.sim.family import FIRST_DEVELOPMENT_SEED

BUILDS = {"golden": (1, 1, 1), "twin": (1, 1, 1), "slack": (0.85, 1, 1), "dry": (1, 1.2, 1), "heavy": (1, 1, 1.1)}


@pytest.fixture(scope="session")
def slide():
    """The capture of an emulated slide, by its name in BUILDS."""
    return cache(lambda name: slide_capture(*BUILDS[name], FIRST_DEVELOPMENT_SEED + 500 + list(BUILDS).index(name)))


@pytest.fixture
def logs(slide, tmp_path, monkeypatch):
    """Each slide as NAME.csv in the working folder."""
    monkeypatch.chdir(tmp_path)
    for name in BUILDS:
        save_capture(f"{name}.csv", slide(name))
