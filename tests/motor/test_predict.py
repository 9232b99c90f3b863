"""`predict` with the bundled weights."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from icl_core import Capture, Profile, identify, predict
from icl_core.errors import CaptureError, InputError, ModelError
from icl_core.identification import machine
from icl_core.signals.arrays import rms
from icl_core.sim import excitation
from icl_core.sim.family import benchmark_case, benchmark_moves, chirped
from icl_core.sim.inverse import true_inverse
from icl_core.sim.loop import tracking_rmse_rad_s
from icl_core.sim.rig import Plant

MOVES = benchmark_moves(100_007, 160.0)
RAMP = MOVES["ramp"]
STOP = Profile([0, 0.1, 0.4, 0.8, 1.1, 2], [0, 0, 0.6, 0.6, 0, 0])


@pytest.fixture(scope="module")
def known(case):
    return identify(case.capture)


def rows_of(capture, rows):
    return Capture(capture.time_s[rows], capture.velocity_rad_s[rows], capture.iq_a[rows])


def gain_over_physics(case, known):
    errors = [
        [tracking_rmse_rad_s(case.rig, known.table(m, name)) for name in ("physics", "icl")] for m in MOVES.values()
    ]
    physics, icl = np.exp(np.log(errors).mean(axis=0))
    return physics / icl


def test_the_model_tracks_far_better_than_physics(case, known):
    assert gain_over_physics(case, known) > 5


def test_the_direct_path_alone_beats_no_feedforward(case, known):
    direct, alone = (tracking_rmse_rad_s(case.rig, known.table(RAMP, method)) for method in ("icl-direct", "pi"))
    assert direct < alone / 1.5


@settings(max_examples=4)
@given(speed_scale=st.floats(1e-4, 1e4), current_scale=st.floats(1e-4, 1e4), start_s=st.floats(0, 1e4))
@pytest.mark.parametrize("method", ["icl", "icl-direct", "physics"])
def test_scale_and_clock_origin_do_not_matter(case, known, method, speed_scale, current_scale, start_s):
    run = case.capture
    scaled = Capture(run.time_s + start_s, run.velocity_rad_s * speed_scale, run.iq_a * current_scale)
    scaled = replace(scaled, position_rad=run.position_rad * speed_scale)
    table = predict(scaled, Profile(RAMP.time_s + start_s, RAMP.velocity_rad_s * speed_scale), method)
    usual = known.table(RAMP, method).iq_a
    assert rms(table.iq_a / current_scale - usual) < 2e-3 * rms(usual)


@pytest.mark.parametrize("seed", range(200_000, 200_012))
def test_a_capture_rounded_for_a_file_gives_the_same_table(seed):
    run = benchmark_case(seed).capture
    columns = run.time_s, run.velocity_rad_s, run.iq_a
    exact, rounded = (predict(Capture(*each), RAMP).iq_a for each in (columns, np.round(columns, 6)))
    assert rms(rounded - exact) < 0.01 * rms(exact)


def test_the_current_at_rest_is_too_small_to_keep_the_motor_sliding(case):
    plant = Plant(1.0, 1.0, coulomb_nm=3.0, breakaway=0.6, stribeck_rad_s=0.1, viscous_nm_s_rad=0.5)
    table = predict(chirped(replace(case.rig, plant=plant), 160.0, 0).capture, STOP)
    assert 0.6 * plant.coulomb_nm < table.iq_a[-1] < plant.coulomb_nm


def test_friction_without_memory_leaves_little_but_the_offset_at_rest(textbook):
    table = predict(textbook(noise=0.001), Profile(STOP.time_s, 50 * STOP.velocity_rad_s))
    assert table.iq_a[-1] == pytest.approx(0.1, abs=0.3 / 4)  # a quarter of the friction


def test_a_slow_cruise_does_not_ring_by_itself():
    plant = benchmark_case(100_007).rig.plant._replace(coulomb_nm=5.0, breakaway=0.7, stribeck_rad_s=0.15)
    rig = replace(benchmark_case(100_007).rig, plant=plant._replace(load_friction_share=0.9, viscous_nm_s_rad=0.1))
    table = predict(chirped(rig, 160.0, 0).capture, Profile([0, 0.5, 20], [0, 0.1, 0.1]))
    assert np.ptp(table.iq_a[table.time_s > 15]) < 0.05 * table.iq_a[-1]


def test_prediction_is_repeatable_and_has_one_row_per_row(case, known):
    table = predict(case.capture, RAMP)
    assert np.array_equal(table.iq_a, known.table(RAMP).iq_a)
    assert np.array_equal(table.time_s, RAMP.time_s)
    assert np.array_equal(table.velocity_rad_s, RAMP.velocity_rad_s)
    assert (table.method, len(table.model_hash)) == ("icl", 64)


def test_a_list_of_corners_is_filled_in(known):
    table = known.table(Profile([0, 0.2, 0.5, 2.0], [0, 0, 0.5, 0.5]))
    assert table.is_even
    assert np.interp(0.35, table.time_s, table.velocity_rad_s) == pytest.approx(0.25)


@pytest.mark.parametrize("speed", [0.6, -0.6])
def test_a_profile_that_starts_in_motion_starts_with_its_steady_current(case, known, speed):
    cruise = Profile(RAMP.time_s, np.full(len(RAMP), speed))
    assert known.table(cruise).iq_a == pytest.approx(true_inverse(case.rig, cruise).iq_a, rel=0.05)


def test_a_move_far_beyond_the_capture_stays_near_physics(known):
    time_s = np.arange(6000) / 100
    far = Profile(time_s, 10 * np.minimum(time_s / 10, 1))
    assert known.table(far).iq_a[-1] == pytest.approx(known.table(far, "physics").iq_a[-1], rel=0.5)


def test_working_in_blocks_changes_nothing(known, monkeypatch):
    whole = known.table(RAMP)
    monkeypatch.setattr(machine, "BLOCK_STEPS", 100)
    assert known.table(RAMP).iq_a == pytest.approx(whole.iq_a, abs=1e-4)


def test_gaps_and_several_captures_are_used_without_inventing_motion(case):
    halves = [rows_of(case.capture, slice(0, 1200)), rows_of(case.capture, slice(1300, None))]
    assert gain_over_physics(case, identify(halves)) > 4
    assert gain_over_physics(case, identify(rows_of(case.capture, np.r_[:1200, 1300:2000, 2060:2560]))) > 4


@pytest.mark.parametrize("first_row", ["a glitch", "in motion"])
def test_a_spring_keeps_its_place_however_the_capture_starts(first_row):
    time_s = np.arange(3000) / 200
    position = excitation.chirp(time_s, 0.3, 4.0, knee_hz=1.0).velocity_rad_s * np.minimum(time_s, 1) ** 2
    speed = np.gradient(position, time_s)
    run = Capture(time_s, speed, 0.02 * np.gradient(speed, time_s) + 0.1 * speed + position + 0.3)
    if first_row == "a glitch":
        run = replace(run, velocity_rad_s=np.append(0.2, speed[1:]))
    else:
        run = rows_of(run, slice(500 + np.abs(speed[500:900]).argmax(), None))
    assert predict(run, Profile([0, 1], [0, 0])).iq_a == pytest.approx(0.3, abs=0.06)


def test_captures_in_different_units_are_refused(case):
    with pytest.raises(CaptureError, match="different units: A, N"):
        identify([case.capture, replace(case.capture, effort_unit="N")])


def test_what_was_learned_matches_the_rig(case, known):
    plant, learned = case.rig.plant, known.learned
    antiresonance_hz = np.sqrt(plant.stiffness_nm_rad / plant.load_inertia_kg_m2) / (2 * np.pi)
    assert learned.inertia_a_s2_rad == pytest.approx(1.0, rel=0.03)
    assert learned.coulomb_a == pytest.approx(plant.coulomb_nm, rel=0.3)
    assert learned.delay_s == pytest.approx(4e-3, abs=1e-3)
    assert learned.coupling.antiresonance_hz == pytest.approx(antiresonance_hz, rel=0.02)
    assert learned.coupling.load_share == pytest.approx(plant.load_inertia_kg_m2, rel=0.05)
    steady_a = true_inverse(case.rig, Profile([0, 1], [0.5, 0.5])).iq_a[-1]
    assert np.interp(0.5, learned.speed_rad_s, learned.friction_a) + learned.offset_a == pytest.approx(
        steady_a, rel=0.03
    )


@pytest.mark.parametrize("seed", [100_317, 100_349, 100_355])
def test_backlash_is_not_mistaken_for_a_softer_coupling(seed):
    case = benchmark_case(seed)
    plant, found = case.rig.plant, identify(case.capture).learned.coupling
    assert found.backlash_rad == pytest.approx(plant.backlash_rad, rel=0.15)
    antiresonance_hz = np.sqrt(plant.stiffness_nm_rad / plant.load_inertia_kg_m2) / (2 * np.pi)
    assert found.antiresonance_hz == pytest.approx(antiresonance_hz, rel=0.1)


def test_the_band_holds_the_truth_and_is_narrow(case, known):
    table, truth = known.table(RAMP), true_inverse(case.rig, RAMP)
    assert np.mean(np.abs(table.iq_a - truth.iq_a) < 2 * table.iq_std_a) > 0.85
    assert np.median(table.iq_std_a) < 0.1 * truth.iq_a.std()


def test_the_model_is_recommended_only_where_it_wins(known, textbook):
    assert known.validation.recommended == "icl"
    assert identify(textbook(noise=0.01, bias_rad_s=70.0)).validation.recommended == "physics"


def test_moves_outside_the_capture_are_named(known, textbook):
    def kinds(source, velocity):
        return {found.kind for found in source.uncovered(Profile(RAMP.time_s, velocity))}

    slow = np.sin(RAMP.time_s)
    assert kinds(known, 0.8 * slow) == set()
    assert kinds(known, 2 * slow) == {"speed"}
    assert kinds(known, 0.9 * np.sin(25 * RAMP.time_s) * np.sin(np.pi * RAMP.time_s / 4) ** 2) == {"acceleration"}
    assert kinds(known, 0.02 * np.sin(150 * RAMP.time_s)) == {"frequency"}
    assert kinds(identify(textbook(bias_rad_s=70.0)), -30 * slow) == {"direction"}
    (start_s, end_s), *_ = known.uncovered(Profile(RAMP.time_s, 2 * slow))[0].spans_s
    assert (start_s, end_s) == pytest.approx((0.6, np.pi - 0.6), abs=0.12)


@settings(max_examples=12)
@given(seed=st.integers(0, 10_000), count=st.integers(32, 3000), period_s=st.floats(1e-4, 10.0))
def test_any_capture_gives_a_finite_table_or_a_clear_refusal(seed, count, period_s):
    rng = np.random.default_rng(seed)
    time_s = np.cumsum(rng.uniform(0.05, 1, count) ** rng.integers(0, 3)) * period_s
    speed = np.cumsum(rng.normal(size=count)).round(rng.integers(-1, 3))
    iq_a = np.gradient(speed) * rng.uniform(0, 3) + np.sign(speed) + rng.normal(size=count) * rng.uniform(0, 2)
    try:
        known = identify(Capture(time_s, speed, iq_a))
    except CaptureError:
        return
    move = excitation.ramps(rng, excitation.clock(2, 100), 1, 8)
    table = known.table(Profile(move.time_s * 100 * period_s, move.velocity_rad_s * np.abs(speed).max()))
    assert np.abs(table.iq_a).max() < 20 * np.abs(iq_a).max()
    assert np.isfinite([known.validation.icl_rmse_a, known.learned.inertia_a_s2_rad]).all()


def test_an_unknown_method_a_wrong_model_and_an_endless_move_are_refused(case, known, tmp_path):
    with pytest.raises(InputError, match="no method called 'magic'"):
        known.table(RAMP, "magic")
    (tmp_path / "mine.safetensors").write_bytes(b"not weights")
    with pytest.raises(ModelError, match="damaged"):
        predict(case.capture, RAMP, model=tmp_path / "mine.safetensors")
    with pytest.raises(InputError, match="Split it"):
        known.table(Profile([0, 1e7], [0, 1]))


def test_physics_needs_neither_torch_nor_numba():
    script = (
        "import sys, numpy as np, icl_core as i; t = np.arange(500) / 100;"
        "i.predict(i.Capture(t, np.sin(t * t), np.cos(t * t) * t), i.Profile(t, t), 'physics');"
        "sys.exit('torch' in sys.modules or 'numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
