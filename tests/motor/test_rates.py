"""A table is safe at any rate."""

import numpy as np
import pytest

from icl_core import Ramp, connect_emulated, identify


@pytest.fixture(scope="module", params=["bldc", "stepper", "slide"])
def known(request):
    with connect_emulated(request.param) as drive:
        return identify(drive.capture())


@pytest.mark.parametrize("rate_hz", [1000, 4000, 20_000])
def test_a_ramps_peak_current_does_not_grow_with_the_rate(known, rate_hz):
    ramp = Ramp(40, ramp_s=0.2, hold_s=0.5)
    usual, fast = (np.abs(known.table(ramp.profile(rate)).iq_a).max() for rate in (160, rate_hz))
    assert fast < 1.3 * usual
