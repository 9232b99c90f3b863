from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from icl_core.identification.grade import grade
from icl_core.signals import Capture, FeedforwardTable, PiGains
from icl_core.signals.moves import Ramp
from icl_core.sim.family import FIRST_DEVELOPMENT_SEED, benchmark_case
from icl_core.sim.loop import simulate


def bare(capture, rows=slice(None)):
    return Capture(capture.time_s[rows], capture.velocity_rad_s[rows], capture.iq_a[rows])


@pytest.fixture(params=[lambda capture: capture, bare], ids=["from a drive", "imported"])
def kinds(request):
    return lambda capture: {finding.kind for finding in grade(request.param(capture)).findings}


def test_sound_chirps_are_good(kinds):
    for seed in range(FIRST_DEVELOPMENT_SEED, FIRST_DEVELOPMENT_SEED + 8):
        assert kinds(benchmark_case(seed).capture) == set()


def test_rests_and_plateaus_of_an_ordinary_move_are_no_faults(plain_rig, kinds):
    rig = replace(plain_rig, plant=plain_rig.plant._replace(coulomb_nm=1.0))
    move = FeedforwardTable.without_feedforward(Ramp(1.0, 0.2, 1.0, rest_s=1.0).profile(160))
    assert kinds(simulate(rig, move)) == set()


def test_clipping(plain_rig, chirp_of, kinds):
    assert kinds(chirp_of(replace(plain_rig, current_limit_a=6.0))) == {"clipping"}


def test_sticking(plain_rig, chirp_of, kinds):
    plant = plain_rig.plant._replace(coulomb_nm=8.0, presliding_rad=1e-4)
    assert "sticking" in kinds(chirp_of(replace(plain_rig, plant=plant, gains=PiGains(8.0, 8.0))))


def test_oscillation(plain_rig, chirp_of, kinds):
    assert "oscillation" in kinds(chirp_of(replace(plain_rig, gains=PiGains(900.0, 60.0), current_limit_a=40.0)))


def test_weak_excitation(plain_rig, chirp_of, kinds):
    assert "weak" in kinds(chirp_of(replace(plain_rig, sensors=plain_rig.sensors._replace(speed_noise_rad_s=0.2))))


@pytest.mark.parametrize("column", ["iq_a", "velocity_rad_s"])
def test_reversed_sign(chirp, kinds, column):
    assert "reversed" in kinds(replace(chirp, **{column: -getattr(chirp, column)}))


def test_gaps_and_what_to_change(chirp):
    graded = grade(bare(chirp, np.r_[:1000, 1400 : len(chirp)]))
    assert (graded.level, graded.findings[0].kind) == ("poor", "gaps")
    assert "2,506 ms" in graded.warnings[0]
    assert graded.warnings[0].endswith(graded.findings[0].advice)


def test_jitter(chirp, kinds):
    shaken_s = np.random.default_rng(0).uniform(-0.4, 0.4, len(chirp)) * chirp.period_s
    assert "jitter" in kinds(replace(chirp, time_s=chirp.time_s + shaken_s))


def test_a_partial_run_is_poor(chirp):
    assert grade(replace(chirp, partial=True)).summary == "The capture is poor (partial)."


def test_a_still_motor_is_poor(chirp):
    assert grade(replace(chirp, velocity_rad_s=np.zeros(len(chirp)))).level == "poor"


@pytest.mark.filterwarnings("error")
@given(st.integers(2, 300).flatmap(lambda rows: arrays(np.int16, (2, rows))))
def test_any_capture_gets_a_grade(columns):
    graded = grade(Capture(np.arange(columns.shape[1]) / 100, *columns))
    assert (graded.level == "good") == (not graded.warnings)
