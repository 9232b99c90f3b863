import math
from dataclasses import replace

import numpy as np
import pytest

from icl_core.errors import CaptureError
from icl_core.identification.response import frequency_response


@pytest.mark.parametrize("with_target", [True, False])
def test_response_of_a_known_machine(chirp, with_target):
    found = frequency_response(chirp if with_target else replace(chirp, target_velocity_rad_s=None))
    inside = (found.frequency_hz > 0.5) & (found.frequency_hz < 8)
    s = 1j * math.tau * found.frequency_hz[inside]
    expected = 1 / (s + 2) / (1 + s * 1.9e-3) ** 2
    assert found.magnitude_db[inside] == pytest.approx(20 * np.log10(np.abs(expected)), abs=1.0)
    assert found.phase_deg[inside] == pytest.approx(np.degrees(np.angle(expected)), abs=5.0)
    assert found.coherence[inside].min() > 0.95
    assert found.band_hz[1] == pytest.approx(10.0, rel=0.25)


def test_unrelated_signals_are_not_coherent(chirp):
    noise = np.random.default_rng(0).standard_normal(len(chirp))
    assert np.median(frequency_response(replace(chirp, iq_a=noise)).coherence) < 0.3


def test_a_still_motor_has_no_response(chirp):
    with pytest.raises(CaptureError, match="too still"):
        frequency_response(replace(chirp, velocity_rad_s=np.zeros(len(chirp))))
