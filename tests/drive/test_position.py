"""Position mode, the notch, the record of steps, and terms that follow the position: all through bytes on a port."""

import math
from dataclasses import replace

import numpy as np
import pytest

from icl_core.control.metrics import measure
from icl_core.control.position_terms import NOTE, PositionTerms, weakened
from icl_core.control.positioning import following_error_rad
from icl_core.drive.errors import RunAborted, RunStopped
from icl_core.drive.tmc9660.setup import Setup
from icl_core.emulator import VARIANTS, Board, Emulator, Fault, Switches
from icl_core.errors import DriveError, InputError
from icl_core.jobs import Job
from icl_core.signals import FeedforwardTable, Notch
from icl_core.signals.moves import PointToPoint, Ramp
from icl_core.signals.units import RPM
from icl_core.sim.rigs import named_rig
from icl_core.workflow.datasheet.ripple import likely_source, ripple_report
from icl_core.workflow.predict import identify
from icl_core.workflow.session import connect_emulated

CRAWL = Ramp(10 * RPM, ramp_s=0.3, hold_s=2.0, and_back=False).profile(156)
STROKE = PointToPoint(10.0, 0.8, rest_s=1.0).profile(156)


def closed(session, gain_per_s=5.0):
    return replace(session.check().gains, position_per_s=gain_per_s)


def ripple_rpm(run):
    return run.velocity_rad_s[(run.time_s > 1.2) & (run.time_s < 2.5)].std() / RPM


def told(session, table):
    notices = []
    return session.play(table, job=Job(on_notice=notices.append)), " ".join(notices)


def turn_by(session, distance_rad):
    session.play(FeedforwardTable.without_feedforward(PointToPoint(distance_rad, 1.0).profile(100)))


@pytest.fixture(scope="module")
def arm():
    with connect_emulated("arm") as session:
        yield session, identify(session.capture())


@pytest.mark.parametrize("link", ["uart", "bridge-v3"])
@pytest.mark.parametrize("variant", [None, "U20-other-units", "U20-jumps", "U7-targets-survive"])
def test_the_position_loop_has_the_gain_asked_for_whatever_the_chips_arithmetic(bench, variant, link):
    emulator, session = bench("bldc", link, switches=VARIANTS.get(variant))
    found = [emulator.axis_parameter(number) for number in (126, 146, 148)]
    # With no integrator and no feedforward, friction leaves a lag of friction / (kp × gain).
    gains, plant = replace(closed(session), ki_a_rad=0.0), emulator.rig.rig.plant
    table = FeedforwardTable.without_feedforward(Ramp(10.0, 0.3, 1.5, and_back=False).profile(156).starting_at(0.0))
    run = session.play(table, gains=gains)
    cruising = (run.time_s > 1.6) & (run.time_s < 2.0)
    friction_nm = plant.coulomb_nm * (1 + plant.asymmetry) + plant.viscous_nm_s_rad * 10.0 * 0.1**-0.2
    expected_rad = friction_nm / plant.torque_constant_nm_a / gains.kp_a_s_rad / 5.0
    assert following_error_rad(table, run)[cruising].mean() == pytest.approx(expected_rad, rel=0.1)
    assert [emulator.axis_parameter(number) for number in (126, 146, 148)] == found
    assert (run.gains.position_per_s, emulator.truth.stale_setpoint) == (5.0, False)
    assert "POSITION_P" in session.chip_gains(gains)


def test_the_position_loop_lands_where_the_velocity_loop_does_not(bench):
    _, session = bench("slide")
    gains, table = closed(session), FeedforwardTable.without_feedforward(STROKE.starting_at(-3.0))
    gains = replace(gains, kp_a_s_rad=3 * gains.kp_a_s_rad, ki_a_rad=9 * gains.ki_a_rad)  # as friction needs
    open_loop = replace(gains, position_per_s=None)
    short, landed = (abs(session.play(table, gains=each).position_rad[-1] - 7.0) for each in (open_loop, gains))
    assert landed < 0.15 < short


def test_a_stop_in_position_mode_ramps_down(bench):
    emulator, session = bench()
    gains, table = closed(session), FeedforwardTable.without_feedforward(Ramp(60.0, 0.5, 2.0).profile(156))
    with pytest.raises(RunStopped):
        session.play(table, gains=gains, job=Job(on_samples=lambda _, part: part.time_s[0] > 1.5 and session.stop()))
    truth = emulator.truth
    assert (truth.switch_offs[-1].cause, truth.stale_setpoint) == ("host", False)
    assert abs(truth.switch_offs[-1].speed_rad_s) < 3 and truth.peak_speed_rad_s < 80


def test_what_position_mode_cannot_do_is_refused_before_any_current(bench):
    emulator, session = bench(board=Board(parameters={123: 0, 129: 3, 130: 3}))
    table, safe = FeedforwardTable.without_feedforward(STROKE), session.check().safe_gains
    with pytest.raises(InputError, match="would oscillate"):
        session.play(table, gains=replace(safe, position_per_s=2000.0))
    emulator.sleep(2.0)
    heat = emulator.truth.heat_a2_s
    with pytest.raises(DriveError, match="109 rpm at most"):
        session.play(table, gains=replace(safe, position_per_s=4.0))
    assert emulator.truth.heat_a2_s == pytest.approx(heat, abs=1e-6)


def test_a_notch_acts_for_one_run_and_takes_its_frequency_out(bench):
    emulator, session = bench()
    gains, time_s = session.check().gains, np.arange(400) / 156
    table = FeedforwardTable(time_s, 10 + 3 * np.sin(math.tau * 20 * time_s), np.zeros(400))
    notched = replace(gains, notch=Notch(20.0, 0.1, 1.0))
    runs = [session.play(table, gains=each) for each in (gains, notched)]
    plain, cut = (abs(np.mean(run.velocity_rad_s * np.exp(1j * math.tau * 20 * run.time_s))) for run in runs)
    assert cut < plain / 3
    assert (emulator.axis_parameter(318), session.chip_gains(notched)["TARGET_TORQUE_BIQUAD_FILTER_ENABLE"]) == (0, 1)
    for notch in (Notch(2.0, 0.1, 0.5), Notch(3000.0, 0.1, 0.5)):
        with pytest.raises(InputError, match="biquad cannot hold"):
            session.use_gains(replace(gains, notch=notch))


@pytest.mark.parametrize(("link", "variant"), [("uart", None), ("bridge-v1", "U9-limited"), ("uart", "U9-slow-clock")])
def test_a_record_of_steps_shows_a_resonance_on_the_true_clock(bench, link, variant):
    rig = named_rig("slide")
    plant = rig.rig.plant._replace(stiffness_nm_rad=30 * rig.rig.plant.stiffness_nm_rad, backlash_rad=0.0)
    plant = plant._replace(cogging_nm=0.0)
    emulator, session = bench(replace(rig, rig=replace(rig.rig, plant=plant)), link, switches=VARIANTS.get(variant))
    record = session.record_step()
    spectrum = np.abs(np.fft.rfft(np.diff(record.velocity_rad_s), 8192))
    frequency_hz = np.fft.rfftfreq(8192, record.period_s)
    seen = (frequency_hz > 60) & (frequency_hz < 400)
    true_hz = (
        math.sqrt(plant.stiffness_nm_rad * (1 / plant.motor_inertia_kg_m2 + 1 / plant.load_inertia_kg_m2)) / math.tau
    )
    assert frequency_hz[seen][spectrum[seen].argmax()] == pytest.approx(true_hz, rel=0.1)
    assert emulator.truth.peak_speed_rad_s < 0.7 * rig.limits.max_speed_rad_s and not emulator.truth.powered


def test_the_sweep_finds_the_detents_and_names_them(cogging):
    report = ripple_report(cogging)
    largest = report.orders[0]
    assert (largest.order, largest.source) == (200, "the motor's detents")
    assert largest.amplitude_a == pytest.approx(0.04, rel=0.2)
    assert np.corrcoef(report.current_a, np.sin(200 * report.angle_rad))[0, 1] > 0.98
    assert "up to 13.1 rpm" in report.sentence
    assert "too slow" in ripple_report(cogging, 22.0).sentence


@pytest.mark.parametrize(("order", "words"), [(1, "unbalance"), (4, "pole pair"), (48, "harmonic"), (2.7, "gear")])
def test_an_order_is_given_its_likely_source(order, words):
    assert words in likely_source(order, Setup("bldc", 4, "encoder", 4096, 1302))


def test_the_map_replaces_the_tables_own_ripple(bench, cogging):
    _, session = bench("stepper")
    alone, _ = told(session, cogging.table(CRAWL, "physics"))
    anywhere, notices = told(session, cogging.table(CRAWL))
    stated, _ = told(session, cogging.table(CRAWL.starting_at(5.0)))
    assert max(ripple_rpm(anywhere), ripple_rpm(stated)) < ripple_rpm(alone) / 2.5
    assert "up to 13.1 rpm" in notices and "phase" not in notices


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_after_a_reset_a_short_move_finds_the_phase_again(bench, cogging, seed):
    emulator, session = bench("stepper", seed=seed, switches=Switches(reset_to="stored"))
    turn_by(session, 3.0 + seed)
    emulator.inject(Fault("reset"))
    emulator.sleep(1.0)
    session.confirm_origin()
    run, notices = told(session, cogging.table(CRAWL))
    assert "finds the ripple's phase" in notices and "left out" not in notices
    assert ripple_rpm(run) < 3.5 / 2.5
    assert "phase" not in told(session, cogging.table(CRAWL))[1]


def test_a_ripple_that_is_not_there_is_left_out(bench, cogging):
    rig = named_rig("stepper")
    _, session = bench(replace(rig, rig=replace(rig.rig, plant=rig.rig.plant._replace(cogging_nm=0.0))))
    session.confirm_origin()
    run, notices = told(session, cogging.table(CRAWL.starting_at(0.0)))
    assert "could not be found again" in notices
    assert ripple_rpm(run) < 0.5


def test_a_sweep_from_a_later_connection_is_brought_into_the_chirps_frame():
    emulator = Emulator("screw")
    with connect_emulated(emulator) as session:
        first_rad, chirp = emulator.truth.position_rad, session.capture()
        turn_by(session, 12.0)
    with connect_emulated(emulator) as session:
        offset_rad = emulator.truth.position_rad - first_rad
        sweep = session.capture_ripple()
    known = identify([chirp, sweep])
    assert abs(offset_rad) > 0.5
    shift_rad = known.captures[1].position_rad[0] - sweep.position_rad[0]
    assert math.remainder(shift_rad - offset_rad, math.tau) == pytest.approx(0, abs=0.005)
    once = known.position_terms.harmonics[0]
    assert (once.order, once.phase_rad) == (1, pytest.approx(0.7, abs=0.1))


def test_an_arm_gets_its_weight_for_the_place_where_it_stands(arm):
    session, known = arm
    move = PointToPoint(8.0, 1.0).profile(session.rate_hz)
    for start_rad in (-12.0, 9.0):
        errors = {}
        for method in ("physics", "icl"):
            session.play(known.table(move.starting_at(start_rad - 8.0)))
            errors[method] = measure(session.play(known.table(move, method))).rmse_rad_s
        assert errors["icl"] < errors["physics"] / 3


def test_an_arm_that_stands_beyond_the_captures_travel_is_told_so(arm):
    session, known = arm
    move = PointToPoint(4.0, 1.0).profile(session.rate_hz)
    session.play(known.table(move.starting_at(-26.0)))  # the weight is a quarter of the check's here, and no stall
    assert "beyond the capture's travel" in told(session, known.table(move))[1]


def test_gravity_is_left_out_from_another_origin(arm, bench):
    _, session = bench("arm")
    session.set_limits(replace(session.limits, travel_rad=(-20.0, 31.0)))
    session.confirm_origin()
    assert "not the capture's origin" in told(session, arm[1].table(PointToPoint(5.0, 1.0).profile(156)))[1]


def test_a_failed_encoder_puts_the_phase_in_doubt(bench, trapezoid):
    emulator, session = bench("stepper")
    session.check()
    stamp_s = session.status.origin_stamp_s
    emulator.inject(Fault("dead-encoder", emulator.now_s() + 1.2))
    with pytest.raises(RunAborted):
        session.play(trapezoid(20))
    assert session.status.origin_stamp_s != stamp_s


def test_a_trial_weakens_the_map_too(cogging):
    table = cogging.table(CRAWL.starting_at(0.0))
    weak = weakened(table, 0.3)
    whole, part = (PositionTerms.from_notes(each.notes).ripple_a(each) for each in (table, weak))
    assert np.ptp(whole) > 0.05
    np.testing.assert_allclose(part, 0.3 * whole)
    assert np.ptp((table.iq_a - whole)[150:350]) < 0.02 * np.ptp(whole)


@pytest.mark.parametrize("damage", [("[200", "[-200"), ('"gain":1.0', '"gain":NaN'), ("{", "")])
def test_damaged_terms_are_refused(bench, cogging, damage):
    _, session = bench("stepper")
    table = cogging.table(CRAWL)
    with pytest.raises(InputError, match="terms are damaged"):
        session.play(replace(table, notes={**table.notes, NOTE: table.notes[NOTE].replace(*damage)}))


def test_a_ringing_load_gets_the_map_only_on_a_move_that_is_slow_for_long_enough(bench):
    _, session = bench("slide")
    known = identify([session.capture(), session.capture_ripple()])
    for rpm, is_used in ((2, True), (150, False)):
        table = known.table(Ramp(rpm * RPM, 0.5, 1.0).profile(session.rate_hz))
        assert bool(session._planner.preview(table, session.gains)[0].ripple) == is_used
