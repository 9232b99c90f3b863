import numpy as np
import pytest

from icl_core.emulator import Emulator
from icl_core.signals import FeedforwardTable
from icl_core.workflow.predict import identify
from icl_core.workflow.session import connect_emulated


@pytest.fixture
def bench():
    """Connect to a fresh emulator, and give both."""
    sessions = []

    def connect(rig="bldc", link="uart", **options):
        emulator = Emulator(rig, link, **options)
        sessions.append(connect_emulated(emulator))
        return emulator, sessions[-1]

    yield connect
    for session in sessions:
        session.close()


@pytest.fixture
def trapezoid():
    """Up to a speed, on for a while, and back to rest, with a constant feedforward while it moves."""

    def table(speed_rad_s, hold_s=1.0, iq_a=0.0, rate_hz=100.0, ramp_s=0.5):
        corners_s = np.cumsum([0, 0.1, ramp_s, hold_s, ramp_s, 0.1])
        time_s = np.arange(round(corners_s[-1] * rate_hz) + 1) / rate_hz
        velocity = np.interp(time_s, corners_s, [0, 0, speed_rad_s, speed_rad_s, 0, 0])
        return FeedforwardTable(time_s, velocity, iq_a * (velocity != 0))

    return table


@pytest.fixture(scope="session")
def cogging():
    """The stepper, from a chirp and a sweep for its ripple."""
    with connect_emulated("stepper") as session:
        return identify([session.capture(), session.capture_ripple()])
