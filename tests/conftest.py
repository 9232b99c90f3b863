import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Keep every test away from the user's own set-ups, models and settings."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("ICLTUNE_HOME", str(folder))
    return folder


@pytest.fixture(scope="session", autouse=True)
def _home_for_wider_fixtures(tmp_path_factory):
    os.environ["ICLTUNE_HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def measured_data():
    """Public measurements, which are for evaluation only and not part of the repository."""
    folder = Path(os.environ.get("ICLTUNE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (folder / "rigs.json").exists():
        pytest.skip("no measured data; set ICLTUNE_DATA")
    return folder
