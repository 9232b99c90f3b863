import json
import math

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from icl_core import Capture, FeedforwardTable, PointToPoint, Ramp, Targets, load_profile
from icl_core.cli.main import cli
from icl_core.control.positioning import positioning
from icl_core.errors import InputError
from icl_core.signals.display import Display
from icl_core.signals.methods import Run
from icl_core.workflow.comparison import Comparison

MM = math.tau / 40  # with a lead of 40 mm


def test_a_timed_move_covers_its_distance_in_its_time():
    shape = PointToPoint(distance_rad=-30, duration_s=0.8, start_rad=2)
    move = shape.profile()
    assert move.position_rad[[0, -1]] == pytest.approx([2, -28])
    assert np.ptp(move.time_s[move.velocity_rad_s != 0]) == pytest.approx(0.8, abs=0.003)
    assert shape.by_limits().profile().velocity_rad_s[:1300] == pytest.approx(move.velocity_rad_s[:1300], abs=1e-6)
    assert shape.by_limits().by_duration().duration_s == pytest.approx(0.8)
    assert PointToPoint(30, 0.8).profile().stated_position_rad is None


@settings(max_examples=40, derandomize=True)
@given(st.floats(0.5, 50), st.floats(5, 50), st.floats(10, 200), st.floats(100, 5000))
def test_a_limited_move_keeps_its_limits_and_reaches_one(distance, speed, acceleration, jerk):
    move = PointToPoint(distance, None, None, speed, acceleration, jerk).profile()
    used = [np.abs(np.diff(move.velocity_rad_s, n)).max() * 1000**n for n in range(3)] / np.array(
        [speed, acceleration, jerk]
    )
    assert move.travel_rad[-1] == pytest.approx(distance)
    assert 0.99 < used.max() < 1.001


def test_targets_are_held_for_their_dwells():
    move = Targets((10, 10, -5), (0.5, 0.25, 1.0), 20, 100, start_rad=1).profile()
    held = [np.sum(np.isclose(move.position_rad, goal, atol=1e-9)) / 1000 for goal in (1, 10, -5)]
    assert held == pytest.approx([0.25, 0.75, 1.0], abs=0.004)


@pytest.mark.parametrize(
    "bad",
    [
        lambda: PointToPoint(30),
        lambda: PointToPoint(30, 0.8, speed_rad_s=10),
        lambda: PointToPoint(30, speed_rad_s=10),
        lambda: PointToPoint(30, 0.8, math.nan),
        lambda: PointToPoint(30, 1e-3).profile(),
        lambda: Targets((), (1,), 1, 1),
        lambda: Targets((1, 2, 3), (1, 1), 1, 1),
        lambda: Targets((1,), (-1,), 1, 1),
    ],
)
def test_a_move_that_makes_no_sense_is_refused(bad):
    with pytest.raises(InputError):
        bad()


def test_a_file_of_waypoints_passes_through_each(tmp_path):
    (tmp_path / "way.csv").write_text("time_s,position_rad\n0,5\n0.5,5\n1.5,25\n2,25\n2.5,10\n3,10\n")
    move = load_profile(tmp_path / "way.csv")
    assert np.interp([0, 0.5, 1.5, 2, 2.5, 3], move.time_s, move.position_rad) == pytest.approx(
        [5, 5, 25, 25, 10, 10], abs=1e-3
    )
    assert not move.velocity_rad_s[(move.time_s > 1.5) & (move.time_s < 2)].any()


def test_the_command_writes_a_move_in_millimetres(tmp_path):
    out = tmp_path / "move.csv"
    limits = ["--speed", "350mm/s", "--acceleration", "2000mm/s2", "--jerk", "40m/s3", "--lead", "40mm"]
    result = CliRunner().invoke(cli, ["move", "--to", "200mm", "--to", "50mm", *limits, "--out", out, "--json"])
    assert json.loads(result.stdout)["peak_speed_rad_s"] == pytest.approx(350 * MM, rel=1e-4)
    assert load_profile(out).position_rad[-1] == pytest.approx(50 * MM)
    assert "either" in CliRunner().invoke(cli, ["move", "--out", out]).output


def run_with(table, error_rad):
    position = table.position_rad - error_rad
    velocity = table.velocity_rad_s - np.gradient(error_rad, table.time_s)
    return Capture(table.time_s, velocity, table.iq_a, table.velocity_rad_s, position)


def test_position_scores_of_a_known_error():
    table = FeedforwardTable.without_feedforward(PointToPoint(-30, 0.8, 4, rest_s=1).profile())
    after_s = table.time_s - 1.8
    error = np.where(after_s > 0, 0.01 + 0.2 * np.exp(-after_s / 0.1), 0.21 * np.exp(after_s / 0.1))
    found = positioning(table, run_with(table, error), window_rad=0.03)
    assert found.final_error_rad == pytest.approx(0.01, abs=1e-3)
    assert found.overshoot_rad == pytest.approx(0.23, abs=0.025)
    assert found.settling_time_s == pytest.approx(0.1 * math.log(10), abs=0.005)
    assert positioning(table, run_with(table, error), window_rad=0.005).settling_time_s is None


def test_a_start_that_was_missed_counts_against_no_method():
    table = FeedforwardTable.without_feedforward(PointToPoint(30, 0.8, 4).profile())
    found = positioning(table, run_with(table, np.full(len(table), 0.08)), window_rad=0.03)
    assert max(found.following_rad, found.final_error_rad, found.overshoot_rad) < 0.003


def test_a_stuck_motor_does_not_win_and_the_sentence_has_the_tables_digits():
    table = FeedforwardTable.without_feedforward(Ramp(0.5, 0.4, 0.5).profile())
    stuck, jerky = run_with(table, table.position_rad), run_with(table, 0.02 * np.sin(60 * table.time_s))
    result = Comparison((Run("pi", table, stuck), Run("icl", table, jerky)))
    assert result.rmse_rad_s["pi"] < result.rmse_rad_s["icl"]
    assert (result.best, result.tone) == ("icl", "warning")
    for display in (Display.for_axis(None, "rpm"), Display.for_axis(0.04)):
        error, _, settling, _ = result.tables(display)[0].rows["icl"]
        assert f"with {error} {display.speed.name} RMS" in result.describe(display)
        assert settling == "never"
    assert "hardly moved under any" in Comparison(result.runs[:1]).sentence
