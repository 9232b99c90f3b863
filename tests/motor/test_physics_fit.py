import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl_core import Capture, Profile, identify, predict
from icl_core.errors import CaptureError
from icl_core.signals.chip import TYPICAL_CURRENT_LAG_S
from icl_core.signals.resample import FineMove

TIME_S = np.arange(800) / 200
SINE = Profile(TIME_S, 30 + 20 * np.sin(2 * np.pi * 3 * TIME_S))


@pytest.mark.parametrize(("rate_hz", "delay_s"), [(83, 4e-3), (200, 0.0), (1000, 15e-3)])
def test_known_coefficients_are_recovered(textbook, rate_hz, delay_s):
    fit = identify(textbook(rate_hz, delay_s, noise=0.003)).physics
    assert fit.inertia_a_s2_rad == pytest.approx(2e-3, rel=0.02)
    assert fit.viscous_a_s_rad == pytest.approx(0.01, rel=0.03)
    assert fit.coulomb_a == pytest.approx(0.3, rel=0.03)
    assert fit.offset_a == pytest.approx(0.1, abs=0.005)
    assert fit.delay_s == pytest.approx(delay_s, abs=4e-4)


def test_a_noisy_speed_does_not_pass_viscous_friction_off_as_coulomb(textbook):
    fit = identify(textbook(1000, noise=0.1)).physics
    assert (fit.coulomb_a, fit.viscous_a_s_rad) == pytest.approx((0.3, 0.01), rel=0.025)


@pytest.mark.parametrize("method", ["physics", "icl"])
def test_the_table_is_the_formula_led_by_delay_and_current_lag(textbook, method):
    phase = 2 * np.pi * 3 * (TIME_S + 4e-3 + TYPICAL_CURRENT_LAG_S)
    expected = 2e-3 * 20 * 2 * np.pi * 3 * np.cos(phase) + 0.01 * (30 + 20 * np.sin(phase)) + 0.4
    table = predict(textbook(noise=0.001), SINE, method)
    assert table.iq_a[20:-2] == pytest.approx(expected[20:-2], abs=0.03)


@given(rate_hz=st.floats(20, 2000), longest_step_s=st.floats(2e-4, 5e-3), seed=st.integers(0, 100))
def test_rendered_rows_carry_exactly_the_impulse_of_the_move(rate_hz, longest_step_s, seed):
    speeds = np.concatenate([np.zeros(12), np.random.default_rng(seed).normal(size=20), np.full(12, 3.0)])
    profile = Profile(np.arange(len(speeds)) / rate_hz, speeds)
    move = FineMove.of(profile, longest_step_s, lead_s=1e-3)
    assert move.held(move.acceleration_rad_s2).sum() / rate_hz == pytest.approx(3.0, abs=1e-3)


def test_captures_without_information_are_refused_by_cause(textbook):
    time_s, speed, iq_a = (getattr(textbook(), name) for name in ("time_s", "velocity_rad_s", "iq_a"))
    noise = np.random.default_rng(1).normal(size=len(time_s))
    refusals = [
        ("never moved", Capture(time_s, 0 * speed, iq_a)),
        ("never moved", Capture(time_s, 0.01 * noise, iq_a)),
        ("speed never changes", Capture(time_s, 0 * speed + 5, iq_a)),
        ("current never changes", Capture(time_s, speed, 0 * iq_a)),
        ("at least 32", Capture(time_s[:10], speed[:10], iq_a[:10])),
        ("opposite signs", Capture(time_s, speed, -iq_a)),
        ("opposite signs", Capture(time_s, -speed, iq_a)),
    ]
    for cause, capture in refusals:
        with pytest.raises(CaptureError, match=cause):
            identify(capture)


@given(seed=st.integers(0, 1000), count=st.integers(1000, 4000))
def test_a_stuck_motor_is_refused_even_if_its_noise_drifts_with_the_current(seed, count):
    time_s = np.arange(count) / 160
    with pytest.raises(CaptureError, match="never moved"):
        identify(Capture(time_s, np.random.default_rng(seed).normal(size=count), time_s))


def test_a_short_log_is_accepted_though_a_spring_takes_most_of_its_current():
    speed = np.sin(TIME_S**1.6)
    iq_a = 0.02 * np.gradient(speed, TIME_S) + 0.1 * speed + np.cumsum(speed) / 200
    assert identify(Capture(TIME_S, speed, iq_a)).learned.viscous_a_s_rad == pytest.approx(0.1, abs=0.05)


def test_a_log_that_runs_one_way_gives_its_level_to_friction(textbook):
    fit = identify(textbook(noise=0.003, bias_rad_s=70.0)).physics
    assert (fit.coulomb_a, fit.offset_a) == pytest.approx((0.4, 0.0), abs=0.02)
