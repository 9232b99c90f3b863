import math
from dataclasses import replace

import numpy as np
import pytest

from icl_core.bench.identify import intervals
from icl_core.errors import CaptureError, InputError
from icl_core.identification.grade import grade
from icl_core.identification.response import frequency_response
from icl_core.identification.validation import Validation
from icl_core.signals import Capture, FeedforwardTable, PiGains, Profile
from icl_core.sim import excitation
from icl_core.sim.family import FIRST_DEVELOPMENT_SEED, chirped
from icl_core.sim.loop import simulate
from icl_core.sim.rig import Plant, Rig, Sensors
from icl_core.sim.rigs import RIGS
from icl_core.workflow.datasheet.sheet import datasheet
from icl_core.workflow.session import connect_emulated

PLANT = Plant(1.0, 1.0, coulomb_nm=2.0, viscous_nm_s_rad=3.0)
RIG = Rig(PLANT, Sensors(speed_noise_rad_s=2e-3, current_noise_a=0.03), PiGains(20.0, 60.0))
TIME_S = excitation.clock(12.0, 160.0)


def run(velocity_rad_s, **plant):
    table = FeedforwardTable.without_feedforward(Profile(TIME_S, velocity_rad_s))
    return simulate(replace(RIG, plant=PLANT._replace(**plant)), table)


def chirp(**plant):
    return chirped(replace(RIG, plant=PLANT._replace(**plant)), 160.0, 0).capture


@pytest.fixture(scope="module")
def sheet():
    return datasheet(chirp())


def test_intervals_hold_the_truth_and_are_narrow():
    """So few rigs show only a gross fault: at a true 95 %, more than 5 misses in 24 come once in a thousand."""
    rows = intervals(range(FIRST_DEVELOPMENT_SEED + 2000, FIRST_DEVELOPMENT_SEED + 2024))
    for key, widest in {"inertia": 3, "coulomb": 30, "antiresonance": 10}.items():
        assert rows[key]["held %"] >= (79 if key != "antiresonance" else 66), key
        assert rows[key]["median half-width %"] < widest, key


def test_the_values_are_the_models_own_and_a_rigid_rig_shows_no_spring(sheet):
    assert sheet.estimates["inertia"].value == sheet.known.learned.inertia_a_s2_rad
    assert sheet.estimates["coulomb"].value == sheet.known.learned.coulomb_a
    assert all(each.low <= each.value <= each.high and each.settled for each in sheet.estimates.values())
    assert "stiffness" not in sheet.estimates
    assert sheet.rows()[-1][1].startswith("none seen below")


def test_a_linear_log_in_newtons_is_shown_in_kilograms():
    linear = replace(chirp(), effort_unit="N", notes={"linear_lead_m": 0.1 * math.tau})
    inertia = datasheet(linear).as_json()["parameters"]["inertia"]
    assert (inertia["unit"], inertia["value"]) == ("kg", pytest.approx(10, rel=0.03))  # 1 N per 0.1 m/s²


def test_one_direction_does_not_settle_friction_and_the_advice_does(sheet):
    one_way = datasheet(run(0.6 + 0.4 * excitation.chirp(TIME_S, 0.2, 8.0, knee_hz=2.5).velocity_rad_s, gravity_nm=1.0))
    assert one_way.estimates["inertia"].settled
    for key, true in {"coulomb": 2.0, "offset": 1.0}.items():
        each = one_way.estimates[key]
        assert (each.settled, each.low < true < each.high) == (False, True)
        assert each.interval_text(one_way.units).startswith("not settled")
    assert one_way.advice[0].kind == "both directions"
    assert "both directions" not in [each.kind for each in sheet.advice]
    assert one_way.against(sheet).status == "unsure"


def test_a_slow_capture_asks_for_a_higher_sweep(sheet):
    slow = datasheet(run(np.sin(0.15 * math.tau * TIME_S)))
    assert slow.estimates["inertia"].half_width > 5 * sheet.estimates["inertia"].half_width
    assert slow.advice[0].kind == "higher"
    assert slow.advice[0].chirp.end_hz >= 10


def test_a_model_fits_another_move_of_its_machine_and_not_of_a_heavier_one(sheet):
    move = excitation.sines(np.random.default_rng(0), TIME_S, 0.2, 3).velocity_rad_s
    same, heavier = (sheet.check(run(move, motor_inertia_kg_m2=inertia)) for inertia in (1.0, 1.5))
    assert same.rmse_a < 0.05 * same.effort_rms_a
    acceleration = np.gradient(heavier.velocity_rad_s, heavier.time_s)[heavier.sliding]
    assert heavier.rmse_a == pytest.approx(0.5 * acceleration.std(), rel=0.15)


def test_a_gap_in_a_log_is_not_scored(sheet):
    whole = sheet.known.captures[0]
    kept = (whole.time_s < 9.03) | (whole.time_s > 11.2)
    checked = sheet.check(Capture(whole.time_s[kept], whole.velocity_rad_s[kept], whole.iq_a[kept]))
    assert not checked.sliding[(checked.time_s > 9.0) & (checked.time_s < 11.23)].any()
    assert checked.rmse_a < 1.5 * sheet.replays[0].rmse_a


def test_logs_that_cannot_be_compared_are_refused(sheet):
    capture = sheet.known.captures[0]
    with pytest.raises(CaptureError, match="effort is in V"):
        sheet.check(replace(capture, effort_unit="V"))
    with pytest.raises(CaptureError, match="too still"):
        sheet.check(replace(capture, velocity_rad_s=np.zeros(len(capture))))
    with pytest.raises(InputError, match="tolerance"):
        sheet.against(sheet, math.nan)


def test_friction_points_and_the_fitted_response_lie_on_the_truth(sheet):
    curve = sheet.friction
    true_a = 2 * np.sign(curve.points_x) + 3 * curve.points_x
    assert np.median(np.abs(curve.points_a - true_a)) < 0.1
    measured, fitted = sheet.responses
    driven = measured.frequency_hz < 8
    assert fitted.magnitude_db[driven] == pytest.approx(measured.magnitude_db[driven], abs=0.5)
    assert fitted.phase_deg[driven] == pytest.approx(measured.phase_deg[driven], abs=3)


@pytest.mark.parametrize(("order", "curve"), [(12.0, "over_travel"), (90.0, "over_ripple")])
def test_a_ripple_shows_against_position_and_as_a_change(order, curve):
    move = np.sin(0.1 * math.tau * TIME_S) + 0.15 * excitation.chirp(TIME_S, 1.0, 10.0, knee_hz=2.5).velocity_rad_s
    sheet = datasheet(run(move, cogging_nm=1.5, cogging_per_rad=order))
    ripple, amplitude = sheet.ripples[0]
    assert ripple.order == pytest.approx(order, rel=0.01)
    assert amplitude.low < 1.5 < amplitude.high
    shown = getattr(sheet, curve)
    assert np.std(shown.points_a - 1.5 * np.sin(order * shown.points_x)) < 0.3
    assert [change.parameter for change in sheet.against(datasheet(run(move))).changes] == ["ripple"]


def test_a_failed_physics_fit_gives_no_ratio():
    sentence = Validation(physics_rmse_a=146.4, icl_rmse_a=0.459, none_rmse_a=10.2).sentence
    assert sentence.startswith("Use the model")
    assert "22.2 times lower than with no feedforward, and the physics fit fails" in sentence


def test_the_controllers_response_beyond_a_sweep_is_not_trusted(slide):
    response = frequency_response(replace(slide("golden"), target_velocity_rad_s=None))
    assert response.trusted[response.frequency_hz < 12].all()
    assert not response.trusted[response.frequency_hz > 18].any()


@pytest.mark.parametrize("with_target", [True, False])
def test_emps_is_shaded_by_its_coherence_and_has_its_published_mass(measured_data, with_target):
    columns = np.loadtxt(measured_data / "emps" / "prompt.csv", delimiter=",", skiprows=1).T
    capture = Capture(*columns[: 3 + with_target])
    response = frequency_response(capture)
    hz = response.frequency_hz
    shaded = np.any([(low <= hz) & (hz <= high) for low, high in response.doubtful_hz], axis=0)
    assert shaded[response.coherence < 0.4].all()
    assert not shaded[response.coherence > 0.95].any()
    found = datasheet(capture).estimates
    assert found["inertia"].value == pytest.approx(95.1089, rel=0.02)


def test_a_stepper_is_told_to_add_the_ripple_sweep_which_shows_its_detents():
    with connect_emulated("stepper") as session:
        swept, slow, true = session.capture(), session.capture_ripple(), RIGS["stepper"].rig.plant
    assert datasheet(swept).advice[-1].flags == "--ripple"
    assert grade(slow).level == "good"
    sheet = datasheet([swept, slow])
    assert "ripple" not in [each.kind for each in sheet.advice]
    pitch, _, _, source = sheet.ripple_rows()[0]
    assert (pitch, source) == ("200 a turn", "the motor's detents")
    assert sheet.ripples[0].amplitude.value == pytest.approx(true.cogging_nm / true.torque_constant_nm_a, rel=0.2)


def test_a_mode_from_a_record_of_steps_has_an_interval_too():
    named = RIGS["slide"]
    plant = named.rig.plant._replace(stiffness_nm_rad=16 * named.rig.plant.stiffness_nm_rad, backlash_rad=0.0)
    with connect_emulated(replace(named, rig=replace(named.rig, plant=plant))) as session:
        found = datasheet([session.capture(), session.record_step()]).estimates["antiresonance"]
    assert found.settled
    assert found.low < math.sqrt(plant.stiffness_nm_rad / plant.load_inertia_kg_m2) / math.tau < found.high


def test_only_the_same_motion_is_judged_by_its_repeatability(sheet):
    heavier = chirp(motor_inertia_kg_m2=1.3)
    assert datasheet(heavier).against(sheet).same_sweep
    late = Capture(heavier.time_s[100:], heavier.velocity_rad_s[100:], heavier.iq_a[100:])
    assert datasheet(late).against(sheet).same_sweep
    other = run(excitation.chirp(TIME_S, 0.3, 10.0, knee_hz=2.5).velocity_rad_s, motor_inertia_kg_m2=1.3)
    verdict = datasheet(other).against(sheet)
    assert (verdict.same_sweep, verdict.changes[0].parameter) == (False, "inertia")
    assert "not the golden log's" in verdict.sentence
