import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl_core.errors import InputError
from icl_core.signals import Limits, moves, units

AXIS = units.Axis(lead_m=0.04, pole_pairs=4, counts_per_turn=4096)


@pytest.mark.parametrize(
    ("text", "quantity", "value"),
    [
        ("600rpm", "speed", 20 * math.pi),
        ("2400 eRPM", "speed", 20 * math.pi),
        ("400 mm/s", "speed", 20 * math.pi),
        ("24m/min", "speed", 20 * math.pi),
        ("17179.869chip", "speed", 20 * math.pi),
        ("180°/s", "speed", math.pi),
        ("60rpm/s", "acceleration", math.tau),
        ("40 mm/s²", "acceleration", math.tau),
        ("1500mA", "current", 1.5),
        ("1/8000s", "time", 125e-6),
        ("250µs", "time", 250e-6),
    ],
)
def test_amounts(text, quantity, value):
    assert units.parse(text, quantity, AXIS) == pytest.approx(value)


@pytest.mark.parametrize("text", ["600", "rpm", "2A", "1,5rpm", "nanrpm", "1e999rpm", "1/0rpm", "", "5mm/s", "3Hz"])
def test_an_unclear_speed_is_refused(text):
    with pytest.raises(InputError):
        units.parse(text, "speed")


def test_travel():
    assert units.parse_travel("Unlimited") is None
    assert units.parse_travel("-40mm..0.08m", AXIS) == pytest.approx((-math.tau, 2 * math.tau))
    assert units.parse_travel("0..1.5 turns") == pytest.approx((0, 3 * math.pi))
    assert units.parse_travel("+-90deg") == units.parse_travel("±90°") == pytest.approx((-math.pi / 2, math.pi / 2))
    with pytest.raises(InputError, match="each way"):
        units.parse_travel("400mm", AXIS)


def test_choices_are_those_that_the_axis_can_convert():
    assert "mm/s" not in units.choices("speed", units.Axis())
    for quantity in ("time", "speed", "acceleration", "position", "current", "length", "frequency"):
        assert units.choices(quantity, AXIS) == units.choices(quantity)


@pytest.mark.parametrize("kind", moves.MOVES)
@given(st.floats(0.1, 1000), st.floats(0, 100), st.floats(0.01, 100), st.booleans(), st.floats(1, 1e4))
def test_presets_fit_the_limits_and_return(kind, speed, near, far, mirrored, acceleration):
    low, high = (-far, near) if mirrored else (-near, far)
    profile = moves.preset(kind, Limits(speed, 1.0, (low, high)), acceleration).profile()
    assert 0 < np.abs(profile.velocity_rad_s).max() < speed
    assert low - 1e-9 <= profile.position_rad.min() <= profile.position_rad.max() <= high + 1e-9
    assert np.abs(np.diff(profile.velocity_rad_s)).max() <= acceleration * profile.period_s * 1.0001
    assert (profile.position_rad[-1], *profile.velocity_rad_s[[0, -1]]) == pytest.approx((0, 0, 0), abs=1e-7)


@pytest.mark.parametrize("shape", [moves.Trapezoid, moves.SCurve])
@given(st.floats(1, 50), st.sampled_from([1, -1]), st.floats(5, 100), st.floats(10, 500))
def test_point_to_point_moves_cover_their_distance(shape, distance, sign, speed, acceleration):
    profile = shape(sign * distance, speed, acceleration, and_back=False).profile()
    assert profile.position_rad[-1] == pytest.approx(sign * distance, rel=1e-3)
    assert np.abs(profile.velocity_rad_s).max() <= speed * 1.0001
    assert np.abs(np.diff(profile.velocity_rad_s)).max() <= acceleration * 1.0001e-3


def test_an_s_curve_bounds_its_jerk():
    velocity = moves.SCurve(30, 20, 100, jerk_s=0.1).profile().velocity_rad_s
    assert np.abs(np.diff(velocity, 2)).max() * 1e6 == pytest.approx(100 / 0.1)


def test_impossible_moves_are_refused():
    with pytest.raises(InputError, match="ramp time"):
        moves.Ramp(10, 0, 1)
    with pytest.raises(InputError, match="does not increase"):
        moves.Points((0, 1, 1), (0, 1, 0))
    with pytest.raises(InputError, match="rows"):
        moves.Sine(1, 1e-9).profile()
