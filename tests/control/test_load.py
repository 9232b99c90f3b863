import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from icl_core import (
    Limits,
    PointToPoint,
    Profile,
    compare,
    identify,
    load_table,
    predict_load,
    refine,
    save_capture,
    save_profile,
    verify,
    verify_filter,
)
from icl_core.bench.load.scoring import bench_load
from icl_core.cli.main import cli
from icl_core.control.load.motion import LoadMotion
from icl_core.control.load.shaper import SHAPERS, Shaper
from icl_core.errors import InputError
from icl_core.signals.arrays import rms
from icl_core.sim.family import FIRST_DEVELOPMENT_SEED, benchmark_case, chirped, coupled
from icl_core.sim.loop import simulate, true_load
from icl_core.workflow.simulated import SimulatedPlayer
from icl_core.workflow.warnings import doubts

RATE_HZ = 160.0
RIGID = benchmark_case(FIRST_DEVELOPMENT_SEED + 2)
# A lightly damped belt, with little friction behind it to stop the ringing.
BELT = replace(RIGID.rig, plant=coupled(RIGID.rig.plant, 0.6, 6.0, 0.03)._replace(load_friction_share=0.1))
MOVE = PointToPoint(0.4, None, 1.0, 0.7, 8.0, rest_s=0.8).profile(RATE_HZ)


@pytest.fixture(scope="module")
def known():
    return identify(chirped(BELT, RATE_HZ, 0).capture)


@pytest.fixture
def player():
    return SimulatedPlayer(BELT, Limits(2.0, 100.0, None), RATE_HZ)


def load_error(table):
    return rms(true_load(BELT, table)[0] - table.wanted.velocity_rad_s)


def ringing(table):
    return rms(true_load(BELT, table)[0][np.flatnonzero(table.wanted.velocity_rad_s)[-1] + 1 :])


def test_the_load_follows_and_the_motor_ends_where_the_move_does(known):
    table = known.table(MOVE, track="load")
    assert 2 * load_error(table) < load_error(known.table(MOVE, "physics")) < load_error(known.table(MOVE))
    assert np.array_equal(table.time_s, MOVE.time_s)
    assert table.position_rad[[0, -1]] == pytest.approx([1.0, 1.4])
    assert not table.velocity_rad_s[np.abs(MOVE.time_s - MOVE.duration_s / 2) > 0.5].any()


@pytest.mark.parametrize("rate_hz", [83, 1000, 20_000])
def test_it_does_so_at_any_rate(known, rate_hz):
    table = known.table(MOVE.resampled(rate_hz), track="load")
    assert 2 * load_error(table) < load_error(known.table(MOVE, "physics"))
    assert table.travel_rad[-1] == pytest.approx(table.wanted.travel_rad[-1], rel=1e-4)


def test_corners_are_rounded_as_far_as_the_limits_demand(known):
    free = known.table(MOVE, track="load", limits=Limits(10.0, 1e4, None))
    limits = Limits(0.8, 0.9 * np.abs(free.iq_a).max(), None)
    held = known.table(MOVE, track="load", limits=limits)
    assert np.abs(held.iq_a).max() <= limits.max_current_a
    assert np.abs(held.velocity_rad_s).max() <= limits.max_speed_rad_s
    assert load_error(free) < load_error(held) < load_error(known.table(MOVE))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([0.0, 0.0, -0.9, -0.3, 0.05, 0.5, 1.0]), min_size=2, max_size=9), st.floats(0.01, 0.3))
def test_any_move_stays_within_the_limits_or_what_it_needs_itself(known, speeds, apart_s):
    move = Profile(apart_s * np.arange(len(speeds)), speeds).resampled(RATE_HZ)
    table = known.table(move, track="load", limits=Limits(1.2, 20.0, None))
    assert np.abs(table.velocity_rad_s).max() <= 1.2
    assert np.abs(table.iq_a).max() <= max(20.0, np.abs(known.table(move).iq_a).max())
    assert table.velocity_rad_s[[0, -1]] == pytest.approx(move.velocity_rad_s[[0, -1]], abs=0.05)
    if speeds[0] == speeds[-1] == 0:
        assert table.travel_rad[-1] == pytest.approx(move.travel_rad[-1], abs=1e-6)


def test_the_user_hears_of_rounded_corners_and_of_too_few_rows(known):
    sudden = PointToPoint(0.4, None, None, 0.7, 100.0).profile(RATE_HZ)
    assert "are rounded" in " ".join(doubts(known, known.table(sudden, track="load")))
    assert "too few" in " ".join(doubts(known, known.table(MOVE.resampled(12), track="load")))


def test_a_rigid_machine_is_neither_led_nor_shaped():
    rigid = identify(RIGID.capture)
    table = rigid.table(MOVE, track="load")
    assert (table.track, rigid.shaped(MOVE), predict_load(rigid, table)) == ("motor", MOVE, None)
    assert np.array_equal(table.iq_a, rigid.table(MOVE).iq_a)
    with pytest.raises(InputError, match="to track"):
        rigid.table(MOVE, track="belt")


@pytest.mark.parametrize("method", ["pi", "physics", "icl"])
def test_the_estimate_is_near_the_true_load(known, method):
    table = known.table(MOVE, method)
    estimate = LoadMotion.of(known.learned, MOVE, simulate(BELT, table))
    assert rms(estimate.velocity_rad_s - true_load(BELT, table)[0]) < 0.3 * load_error(table)
    assert predict_load(known, table).rmse_rad_s == pytest.approx(load_error(table), rel=0.3)


def test_shaping_keeps_the_distance_and_stops_the_ringing(known):
    shaping = known.shaping(MOVE)
    assert (shaping.shaper.kind, shaping.added_s) == ("zvd", pytest.approx(1 / 6, rel=0.03))
    assert shaping.move.position_rad[[0, -1]] == pytest.approx([1.0, 1.4])
    assert shaping.ringing_after_rad < shaping.ringing_before_rad / 20
    assert 4 * ringing(known.table(shaping.move)) < ringing(known.table(MOVE, "physics"))


def test_more_doubt_takes_a_longer_shaper(known):
    mode = known.load_mode
    assert [Shaper.best(mode, doubt).kind for doubt in (0.005, 0.05, 0.15)] == ["zv", "zvd", "zvdd"]
    for shaper in (Shaper.of(kind, mode._replace(damping=0.0)) for kind in SHAPERS):
        assert (shaper.shares.sum(), shaper.left(mode._replace(damping=0.0), 0)) == pytest.approx((1, 0), abs=1e-9)


def test_the_verdict_is_not_green_until_the_load_is_tracked(player, known):
    plain = compare(player, known, MOVE, repeats=1)
    assert (plain.best, plain.tone, plain.remedy) == ("icl", "warning", "track")
    assert [table.title for table in plain.tables(plain.display)] == ["Motor", "Position", "Load (estimated)"]
    led = compare(player, known, MOVE, repeats=1, track="load")
    assert (led.best, led.tone, led.remedy) == ("icl", "good", None)
    assert "tracks the load best" in led.sentence


def test_refining_and_verifying_keep_the_target(player, known):
    refined = refine(player, known, MOVE, 3, track="load").table
    assert np.array_equal(refined.wanted.velocity_rad_s, MOVE.velocity_rad_s)
    assert 2 * load_error(refined) < load_error(known.table(MOVE, "physics"))
    assert "tracks the load" in verify(player, refined, 100, identification=known).sentence
    smooth = PointToPoint(0.4, 0.8).profile()
    shipped = verify_filter(player, known, smooth, track="load").table
    assert load_error(shipped) < load_error(known.table(shipped.wanted, "filter"))


def test_the_command_tracks_shapes_and_exports(known, tmp_path):
    save_capture(chirp := tmp_path / "chirp.csv", known.captures[0])
    save_profile(move := tmp_path / "move.csv", MOVE)
    out, impulses = tmp_path / "table.json", tmp_path / "impulses.csv"
    files = ["--prompt", chirp, "--target", move, "--out", out]
    assert "--track load" in CliRunner().invoke(cli, ["predict", *files]).stdout
    result = CliRunner().invoke(cli, ["predict", *files, "--track", "load", "--impulses", impulses, "--json"])
    time_s, shares = np.loadtxt(impulses, delimiter=",", skiprows=1).T
    assert json.loads(result.stdout)["shaping"]["added_s"] == time_s[-1]
    wanted = load_table(out).wanted
    copies = [np.interp(wanted.time_s - late_s, MOVE.time_s, MOVE.velocity_rad_s) for late_s in time_s]
    assert wanted.velocity_rad_s == pytest.approx(shares @ copies)


def test_through_the_driver_the_slides_carriage_gains(monkeypatch):
    monkeypatch.setattr("icl_core.bench.load.scoring.DRIFTS", ())
    monkeypatch.setattr("icl_core.bench.load.machines.SLIDE_STROKES", ((200, 350, 2000),))
    row = bench_load(1, FIRST_DEVELOPMENT_SEED, ["slide"])["load's speed error"]["slide"]
    assert row["track motor"] < 1 < 2 < row["track load"]
