import numpy as np
import pytest

from icl_core import Capture
from icl_core.sim import excitation
from icl_core.sim.family import benchmark_case


@pytest.fixture(scope="session")
def case():
    """Two inertias, at 160 Hz."""
    return benchmark_case(100_007)


@pytest.fixture(scope="session")
def textbook():
    """A capture worked out by formula, with no simulator: inertia 2e-3, viscous 0.01, Coulomb 0.3, offset 0.1."""

    def make(rate_hz=200.0, delay_s=4e-3, noise=0.0, bias_rad_s=0.0):
        fine_s = np.arange(16 * 4000) / 4000
        speed = 50 * excitation.chirp(fine_s, 0.1, 10.0, 2.5).velocity_rad_s + bias_rad_s
        iq_a = 2e-3 * np.gradient(speed, fine_s) + 0.01 * speed + 0.3 * np.tanh(speed / 0.5) + 0.1
        time_s, rng = np.arange(int(15.9 * rate_hz)) / rate_hz, np.random.default_rng(0)
        late = np.interp(time_s - delay_s, fine_s, speed) + noise * 50 * rng.standard_normal(len(time_s))
        return Capture(time_s, late, np.interp(time_s, fine_s, iq_a) + noise * rng.standard_normal(len(time_s)))

    return make
