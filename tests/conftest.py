import calendar
import os
import shutil
import tarfile
import zipfile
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
def released(tmp_path_factory):
    """What version 1 stored of the emulated slide, a data folder included. Never write the archive again."""
    folder = tmp_path_factory.mktemp("version-1")
    with tarfile.open(Path(__file__).parent / "learning" / "version-1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def old_home(released, home):
    """That data folder, in use. Its examples are stamped in local time, which was UTC."""
    shutil.copytree(released / "home", home, dirs_exist_ok=True)
    for example in home.glob("examples/*"):
        with zipfile.ZipFile(example) as archive:
            saved_s = calendar.timegm(archive.getinfo("project.json").date_time)
        os.utime(example, (saved_s, saved_s))
    return home


@pytest.fixture(scope="session")
def measured_data():
    """Public measurements, which are for evaluation only and not part of the repository."""
    folder = Path(os.environ.get("ICLTUNE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (folder / "rigs.json").exists():
        pytest.skip("no measured data; set ICLTUNE_DATA")
    return folder
