import math

import numpy as np
import pytest

from icl_core.control.metrics import measure, score
from icl_core.errors import CaptureError
from icl_core.signals import Capture

TIME_S = np.arange(2000) / 1000
STEP = 10.0 * (TIME_S >= 1)


def run(velocity, target=STEP):
    return Capture(TIME_S, velocity, np.full(len(TIME_S), -2.0), target)


def test_metrics_of_a_first_order_step():
    found = measure(run(STEP * -np.expm1(-(TIME_S - 1).clip(0) / 0.05)))
    assert found.rmse_rad_s == pytest.approx(10 * math.sqrt(0.05 / 2 / 2), rel=0.02)
    assert found.peak_error_rad_s == 10
    assert found.settling_time_s == pytest.approx(0.05 * math.log(50), abs=0.001)
    assert found.rms_current_a == 2


def test_settling_time_at_its_extremes():
    assert measure(run(STEP)).settling_time_s == 0
    for never in (STEP / 2, STEP + np.sin(20 * math.pi * (TIME_S - TIME_S[-1]))):  # the ripple ends inside the band
        assert (measure(run(never)).settling_time_s, measure(run(never)).settles) == (None, False)
    assert score([run(STEP), run(STEP / 2)]).settling_time_s is None
    assert measure(run(STEP, np.sin(TIME_S))).settling_time_s is None


def test_spread_over_repeats():
    assert str(score([run(STEP + error) for error in (1, 2, 3)]).rmse_rad_s) == "2 ± 1"
    assert score([run(STEP)]).rmse_rad_s.std is None


def test_a_run_without_a_target_is_refused():
    with pytest.raises(CaptureError, match="no target"):
        measure(run(STEP, None))
