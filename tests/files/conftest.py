from functools import cache
from pathlib import Path

import numpy as np
import pytest

from icl_core.signals import Capture, FeedforwardTable, PiGains


@pytest.fixture
def written(tmp_path):
    """Write text or bytes to a file, and return its path."""

    def write(content, name="log.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write


@pytest.fixture(scope="session")
def frozen():
    """Files as version 1 wrote them. Never write them again: every release must open them."""
    return Path(__file__).parent / "frozen"


@pytest.fixture
def capture():
    time_s = np.arange(200) / 100
    return Capture(
        time_s,
        50 * np.sin(3 * time_s),
        np.cos(3 * time_s),
        51 * np.sin(3 * time_s),
        time_s**2,
        time_s / 10,
        source="emulated",
        gains=PiGains(0.125, 1.5),
        current_lag_s=0.001,
        current_limit_a=3.0,
        partial=True,
        notes={"port": 'COM3, "left" & µ', "pole_pairs": 4, "rate_hz": 160.0, "formula": "=1+1", "digits": "42"},
    )


@pytest.fixture
def table():
    time_s = np.arange(101) / 100
    speed = 40 * np.sin(np.pi * time_s) ** 2
    current = 0.05 + 0.8 * np.sin(2 * np.pi * time_s)
    return FeedforwardTable(time_s, speed, current, method="icl", iq_std_a=time_s / 50, model_hash="0123abcd")


@pytest.fixture(scope="session")
def recorded():
    """A chirp of an emulated rig, recorded through the driver, and so with the chip's set-up and the limits."""
    from icl_core.workflow.session import connect_emulated

    @cache
    def record(rig="bldc", link="uart"):
        with connect_emulated(rig, link) as session:
            return session.capture()

    return record


@pytest.fixture(scope="session")
def known(recorded):
    from icl_core.workflow.predict import identify

    return identify(recorded())


@pytest.fixture(scope="session")
def hostile():
    """Words that would be code, or end a string or a comment, in C, Python, HTML or a template."""
    return '=1+1 "\'""" */ /* ??/ \\\n#error x\n</title><script>alert(1)</script> {{ 7*7 }} %s \x00\u2028 µ $x^$ \\'
