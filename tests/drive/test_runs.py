import math
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline

from icl_core.control.metrics import measure
from icl_core.drive.errors import RunAborted, RunStopped
from icl_core.emulator import Board, Emulator, Fault
from icl_core.errors import InputError
from icl_core.identification.grade import grade
from icl_core.jobs import Job
from icl_core.signals import FeedforwardTable, Limits, PiGains, Profile
from icl_core.signals.chirp import PAPER_CHIRP
from icl_core.signals.moves import default_move
from icl_core.sim.inverse import true_inverse
from icl_core.sim.loop import simulate, tracking_rmse_rad_s
from icl_core.sim.rigs import RIGS
from icl_core.workflow.default_moves import covered_move
from icl_core.workflow.predict import identify
from icl_core.workflow.session import ChirpOptions, connect_emulated


def after(time_s, action):
    """A job that acts once, when the run has come this far."""
    done = []

    def watch(_, samples):
        if samples.time_s[-1] >= time_s and not done:
            done.append(True)
            action()

    return Job(on_samples=watch)


@pytest.mark.parametrize("link", ["uart", "bridge-v3"])
@pytest.mark.parametrize("rig", RIGS)
def test_a_capture_is_as_good_as_one_without_a_staircase(bench, rig, link):
    emulator, session = bench(rig, link)
    capture, chirp = session.capture(), session.design_chirp()
    fine_s = np.arange(0, chirp.duration_s, 1 / 4000)
    smooth = Profile(fine_s, CubicSpline(chirp.time_s, chirp.velocity_rad_s)(fine_s))
    ideal = simulate(emulator.rig.rig, FeedforwardTable.without_feedforward(smooth), time_s=capture.time_s[1:-1])
    found, expected = identify(capture).physics, identify(ideal).physics
    assert found.inertia_a_s2_rad == pytest.approx(expected.inertia_a_s2_rad, rel=0.03)
    assert found.delay_s == pytest.approx(expected.delay_s, abs=2e-3)
    assert grade(capture).level == "good"
    assert emulator.truth.peak_speed_rad_s < 0.8 * session.limits.max_speed_rad_s


def test_the_true_inverse_tracks_as_it_does_in_the_simulator(bench):
    emulator, session = bench()
    table = true_inverse(emulator.rig.rig, default_move(session.limits, 200.0).profile(session.rate_hz))
    assert measure(session.play(table)).rmse_rad_s < 1.5 * tracking_rmse_rad_s(emulator.rig.rig, table)


def test_a_run_is_recorded_on_the_tables_clock(bench, trapezoid):
    _, session = bench()
    table, seen = trapezoid(40, iq_a=0.3), []
    table = replace(table, time_s=table.time_s + 100)
    run = session.play(table, name="mine", job=Job(on_samples=lambda *pair: seen.append(pair)))
    assert run.time_s[[0, -1]] == pytest.approx(table.time_s[[0, -1]], abs=1 / session.rate_hz)
    assert run.position_rad[-1] == pytest.approx(table.position_rad[-1], rel=0.05)
    assert run.feedforward_a.max() == pytest.approx(0.3)
    assert {name for name, _ in seen} == {"mine"}
    assert sum(len(samples.time_s) for _, samples in seen) == pytest.approx(len(run), abs=2)


def test_a_slow_table_is_played_as_its_own_staircase(bench, trapezoid):
    _, session = bench()
    session.check()
    table = trapezoid(40, rate_hz=10.0)
    targets = np.array(session.preview(table).plan.target_rad_s)
    assert np.isin(targets.round(6), table.velocity_rad_s.round(6)).mean() > 0.95


def test_the_chirp_ends_where_the_link_does_and_says_so(bench):
    _, session = bench("bldc", "bridge-v1")
    notices = []
    capture = session.capture(job=Job(on_notice=notices.append))
    reversals_s = capture.time_s[1:][np.diff(np.sign(capture.target_velocity_rad_s)) != 0]
    assert 0.5 / np.diff(reversals_s)[-10:].mean() < session.report.max_chirp_hz < 4
    assert any("chirp ends there" in notice for notice in notices)
    assert not any("first moves" in notice for notice in notices)  # an endless axis has no start to go to


def test_the_papers_chirp_is_shaped_to_the_slide(bench):
    _, session = bench("slide", "bridge-v1")
    session.check()
    chirp = session.design_chirp(PAPER_CHIRP)
    assert chirp.duration_s == 1000
    assert 0.5 < np.abs(chirp.position_rad).max() / session.limits.travel_rad[1] < 0.95


@settings(max_examples=6)
@given(st.floats(10, 50), st.floats(0.8, 2.8), st.floats(2, 60), st.floats(15, 60))
def test_a_chirp_stays_inside_any_limits(speed_rad_s, current_a, back_rad, ahead_rad):
    emulator = Emulator(replace(RIGS["slide"], limits=Limits(speed_rad_s + 10, current_a, (-back_rad, ahead_rad))))
    with connect_emulated(emulator) as session:
        session.capture(ChirpOptions(8))
        session.return_to_origin()
    truth = emulator.truth
    assert truth.peak_speed_rad_s < speed_rad_s + 10
    assert truth.peak_current_a < current_a
    assert -back_rad < truth.lowest_position_rad < truth.highest_position_rad < ahead_rad
    assert abs(truth.position_rad) < 0.01 * (back_rad + ahead_rad)


def test_a_move_that_does_not_fit_is_refused_before_it_starts(bench, trapezoid):
    emulator, session = bench("slide")
    session.check()
    switch_ons = emulator.truth.switch_ons
    for table, cause in (
        (trapezoid(50), "the limit is 400 rpm"),
        (trapezoid(30, hold_s=3.5), "room to stop"),  # 120 of 126 rad
        (replace(trapezoid(10), effort_unit="%"), "not amperes"),
    ):
        with pytest.raises(InputError, match=cause):
            session.play(table)
    assert emulator.truth.switch_ons == switch_ons


def test_a_long_move_starts_where_it_fits_and_says_so_beforehand(bench, trapezoid):
    emulator, session = bench("slide")
    table, notices = trapezoid(25, hold_s=3.0), []  # 88 rad, and 63 lie ahead of the origin
    session.check()
    foretold = session.relocation(session.preview(table))
    run = session.play(table, job=Job(on_notice=notices.append))
    assert notices == [foretold]
    assert float(re.search(r"to (\S+) mm", foretold)[1]) == pytest.approx(run.position_rad[0] * 40 / math.tau, abs=3)
    assert run.position_rad[0] < -25
    assert emulator.truth.highest_position_rad < session.limits.travel_rad[1]


def test_a_move_that_fits_starts_where_the_axis_is(bench, trapezoid):
    _, session = bench("slide")
    first, notices = session.play(trapezoid(10)), []
    second = session.play(trapezoid(10), job=Job(on_notice=notices.append))
    assert (second.position_rad[0], notices) == (pytest.approx(first.position_rad[-1], abs=1), [])


@pytest.mark.parametrize("rig", RIGS)
def test_a_move_that_states_its_start_runs_from_there(bench, trapezoid, rig):
    _, session = bench(rig)
    table, notices = trapezoid(10), []
    run = session.play(replace(table, stated_position_rad=table.travel_rad - 7), job=Job(on_notice=notices.append))
    assert run.position_rad[0] == pytest.approx(-7, abs=0.1)
    assert "where the move starts" in notices[-1]


def test_a_stated_start_without_room_is_refused(bench, trapezoid):
    _, session = bench("slide")
    table = trapezoid(25, hold_s=3.0)
    with pytest.raises(InputError, match=r"starts at 0\.0 mm"):
        session.play(replace(table, stated_position_rad=table.travel_rad))


@pytest.mark.parametrize("rig", RIGS)
def test_the_fastest_move_that_is_accepted_runs(bench, trapezoid, rig):
    _, session = bench(replace(RIGS[rig], limits=replace(RIGS[rig].limits, travel_rad=None)))
    session.check()
    for share in np.arange(1.0, 0.8, -0.01):
        try:
            run = session.play(trapezoid(share * session.limits.max_speed_rad_s, hold_s=3.0, ramp_s=6.0))
            break
        except InputError:
            assert share > 0.85
    assert (share < 1, run.partial) == (True, False)


def test_a_slow_link_keeps_room_for_a_failed_encoder(bench, trapezoid):
    emulator, session = bench("bldc", "bridge-v1", board=Board(hall=True))
    session.check()
    with pytest.raises(InputError, match="failed sensor") as refusal:
        session.play(trapezoid(90, ramp_s=2.0))
    allowed_rad_s = 0.999 * float(re.search(r"Keep it to (\S+) rpm", str(refusal.value))[1]) * math.tau / 60
    fail = partial(emulator.inject, Fault("reversed-encoder"))
    with pytest.raises(RunAborted):
        session.play(trapezoid(allowed_rad_s, hold_s=3.0, ramp_s=2.0), job=after(4.0, fail))
    assert allowed_rad_s < emulator.truth.peak_speed_rad_s < session.limits.max_speed_rad_s


@pytest.mark.parametrize(("rig", "turns"), [("bldc", 1), ("stepper", 1), ("slide", 1), ("slide", 2), ("slide", 3)])
def test_the_default_move_runs_on_a_short_axis_and_survives_a_lost_link(bench, rig, turns):
    end_rad = turns * math.pi
    emulator, session = bench(replace(RIGS[rig], limits=replace(RIGS[rig].limits, travel_rad=(-end_rad, end_rad))))
    known = identify(session.capture())
    table = known.table(covered_move(known.captures, session.limits), "physics")
    assert not session.play(table).partial
    with pytest.raises(RunAborted, match="stopped answering"):
        session.play(table, job=after(0.9, partial(emulator.inject, Fault("disconnect"))))
    emulator.sleep(3.0)
    assert -end_rad < emulator.truth.lowest_position_rad < emulator.truth.highest_position_rad < end_rad


@pytest.mark.parametrize("iq_a", [1e6, -1e6])
def test_a_wild_table_is_clipped_and_cannot_break_the_limits(bench, trapezoid, iq_a):
    emulator, session = bench("stepper")
    notices = []
    try:
        session.play(trapezoid(20, iq_a=iq_a), job=Job(on_notice=notices.append))
    except RunAborted, InputError:
        notices.append("clipped")
    assert "clipped" in notices[-1]
    assert emulator.truth.peak_speed_rad_s < session.limits.max_speed_rad_s
    assert emulator.truth.peak_current_a < session.limits.max_current_a


@pytest.mark.parametrize("how", ["stop", "cancel", "exception"])
def test_every_way_out_brakes_to_rest_and_switches_off(bench, trapezoid, how):
    emulator, session = bench()

    def fail():
        raise KeyboardInterrupt

    job = after(1.0, {"stop": session.stop, "cancel": lambda: job.cancel.set(), "exception": fail}[how])
    with pytest.raises(KeyboardInterrupt if how == "exception" else RunStopped) as ended:
        session.play(trapezoid(80, hold_s=5, iq_a=0.3), job=job)
    off = emulator.truth.switch_offs[-1]
    assert (off.cause, emulator.truth.powered) == ("host", False)
    assert abs(off.speed_rad_s) < 3
    if how != "exception":
        assert ended.value.capture.partial
        assert ended.value.capture.duration_s == pytest.approx(1.0, abs=0.1)
    assert not session.play(trapezoid(20)).partial


@pytest.mark.parametrize(
    ("fault", "code", "within_s", "brakes"),
    [
        (Fault("over-voltage"), "over-voltage", 0.1, False),
        (Fault("under-voltage"), "under-voltage", 1.5, True),
        (Fault("over-temperature"), "temperature", 2.5, True),
        (Fault("stall"), "stall", 0.15, None),
        (Fault("hard-stop"), "stall", 0.15, None),
        (Fault("gate-fault"), "gate", 0.01, False),
        (Fault("disconnect"), "link", 0.41, False),
        (Fault("lost-reply", duration_s=5.0), "link", 0.41, False),
        (Fault("late-reply", duration_s=5.0, size=0.05), "slow-link", 3.0, True),
    ],
    ids=lambda value: getattr(value, "kind", ""),
)
def test_each_fault_is_named_and_stops_in_its_own_way(bench, trapezoid, fault, code, within_s, brakes):
    emulator, session = bench()
    with pytest.raises(RunAborted) as ended:
        session.play(trapezoid(60, hold_s=8), job=after(1.5, lambda: emulator.inject(fault)))
    emulator.sleep(6.0)
    truth, struck = emulator.truth, emulator.struck[0]
    assert (ended.value.fault, ended.value.capture.partial, truth.powered) == (code, True, False)
    assert truth.switch_ons == struck.switch_ons
    assert truth.switch_offs[-1].time_s - struck.time_s < within_s
    assert brakes is None or brakes == (abs(truth.switch_offs[-1].speed_rad_s) < 5)
    assert session.status.fault == str(ended.value)


@pytest.mark.parametrize("kind", ["lost-request", "lost-reply", "corrupt-request", "corrupt-reply", "late-reply"])
def test_one_bad_frame_does_not_end_a_run(bench, trapezoid, kind):
    emulator, session = bench()
    run = session.play(trapezoid(60, hold_s=3), job=after(2.5, lambda: emulator.inject(Fault(kind))))
    assert np.abs(run.velocity_rad_s[np.abs(run.time_s - 2.8) < 0.5] - 60).max() < 2


def test_unstable_gains_are_caught(bench, trapezoid):
    emulator, session = bench()
    with pytest.raises(RunAborted) as ended:
        session.play(trapezoid(30, hold_s=5), gains=PiGains(6.0, 10.0))
    assert ended.value.fault == "oscillation"
    assert not emulator.truth.powered
