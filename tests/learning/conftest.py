import pytest

from icl_core.signals import Limits
from icl_core.sim.family import FIRST_DEVELOPMENT_SEED, benchmark_case, benchmark_moves
from icl_core.workflow.predict import identify
from icl_core.workflow.simulated import SimulatedPlayer

SEED = FIRST_DEVELOPMENT_SEED + 7  # two inertias, on the faster link


@pytest.fixture(scope="session")
def case():
    return benchmark_case(SEED)


@pytest.fixture(scope="session")
def known(case):
    return identify(case.capture)


@pytest.fixture(scope="session")
def move(case):
    return benchmark_moves(SEED, case.rate_hz)["step"]


class RecordingPlayer(SimulatedPlayer):
    """Notes what it is asked to play, and can pass for a real machine."""

    source = "simulated"

    def __post_init__(self):
        super().__post_init__()
        self.played = []

    def play(self, table, *, gains=None, name="", **more):
        self.played.append((name, table, gains))
        return super().play(table, gains=gains, name=name, **more)


@pytest.fixture
def player(case):
    return RecordingPlayer(case.rig, Limits(2.0, 100.0, None), case.rate_hz)
