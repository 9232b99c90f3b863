from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from icl_core.control.refinement import without_noise
from icl_core.errors import InputError
from icl_core.jobs import Job
from icl_core.signals import Limits, Profile
from icl_core.signals.arrays import rms
from icl_core.sim.family import FIRST_DEVELOPMENT_SEED, benchmark_case, benchmark_moves
from icl_core.sim.loop import tracking_rmse_rad_s
from icl_core.workflow.learning.refine import refine
from icl_core.workflow.predict import identify
from icl_core.workflow.simulated import SimulatedPlayer


def test_it_learns_a_load_that_changed_after_the_capture(player, known, move):
    plant = player.rig.plant
    player.rig = replace(player.rig, plant=plant._replace(coulomb_nm=2 * plant.coulomb_nm, motor_inertia_kg_m2=0.55))
    reports = []
    result = refine(player, known, move, job=Job(on_progress=reports.append))
    assert tracking_rmse_rad_s(player.rig, result.table) < tracking_rmse_rad_s(player.rig, known.table(move)) / 2.5
    assert tuple(report.value for report in reports if report.value) == result.rmse_rad_s
    assert result.table.method == "refined"


def test_it_stops_when_it_no_longer_improves_and_keeps_the_best(player, known, move):
    # From the model's table the gain can be within the noise, and the starting table is then kept.
    result = refine(player, known, move, runs=60, start=known.table(move.resampled(player.rate_hz), "physics"))
    assert len(result.runs) < 30
    assert result.rmse_rad_s[result.runs.index(result.best)] == min(result.rmse_rad_s)


def test_no_table_asks_for_more_than_the_current_limit(player, known, move):
    player.limits = Limits(2.0, 0.6 * np.abs(known.table(move).iq_a).max(), None)
    result = refine(player, known, move)
    assert max(np.abs(run.table.iq_a).max() for run in result.runs) <= player.limits.max_current_a


def test_what_a_drive_clips_is_not_kept_in_the_table(player, known, move):
    most_a, play = 0.6 * np.abs(known.table(move).iq_a).max(), player.play
    player.play = lambda table, **more: play(replace(table, iq_a=table.iq_a.clip(-most_a, most_a)), **more)
    assert np.abs(refine(player, known, move).table.iq_a).max() == pytest.approx(most_a)


@settings(max_examples=6)
@given(st.integers(FIRST_DEVELOPMENT_SEED, 2 * FIRST_DEVELOPMENT_SEED), st.sampled_from(["ramp", "step", "sine"]))
def test_it_never_ends_worse_than_it_began(seed, kind):
    case = benchmark_case(seed)
    player = SimulatedPlayer(case.rig, Limits(2.0, 1e3, None), case.rate_hz)
    result = refine(player, identify(case.capture), benchmark_moves(seed, case.rate_hz)[kind])
    start, end = (tracking_rmse_rad_s(case.rig, table, seed=99) for table in (result.runs[0].table, result.table))
    assert end <= start
    assert max(result.rmse_rad_s) < 1.5 * result.rmse_rad_s[0]


@pytest.mark.parametrize("seed", [38, 116, 182, 197])
def test_a_lucky_run_is_not_taken_for_a_better_table(seed):
    case = benchmark_case(seed)
    move = list(benchmark_moves(seed, case.rate_hz).values())[seed % 3]
    player = SimulatedPlayer(case.rig, Limits(2.0, 1e3, None), case.rate_hz, seed=seed)
    result = refine(player, identify(case.capture), move)
    start, best = (
        np.mean([tracking_rmse_rad_s(case.rig, run.table, seed=1000 + fresh) for fresh in range(5)])
        for run in (result.runs[0], result.best)
    )
    assert best <= start


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("velocity", [[0.0, 0.0], [0.0, 0.01]])
def test_a_move_with_nothing_to_learn_keeps_its_table(player, known, velocity):
    assert "is kept" in refine(player, known, Profile([0, 0.05], velocity)).sentence


def test_a_bad_count_is_refused(player, known, move):
    with pytest.raises(InputError, match="from 1 to"):
        refine(player, known, move, runs=0)


def test_noise_is_not_learned_but_a_blip_is():
    noise, blip = np.random.default_rng(0).standard_normal(1000), 8 * np.exp(-(((np.arange(1000) - 500) / 3) ** 2))
    assert rms(without_noise(noise, 1.0)) < 0.25
    assert without_noise(noise + blip, 1.0)[500] > 5
