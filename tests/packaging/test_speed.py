"""The speed benchmark's peers must be right, or its ratios mean nothing. Nothing here is timed."""

import sys

import numpy as np
import pytest
import torch

from icl_core.bench.speed.fits import least_squares_table, two_inertia_table
from icl_core.bench.speed.reference_drive import like_rig, like_table, motulator_speed_rad_s
from icl_core.bench.speed.stopwatch import Stopwatch
from icl_core.errors import IclError
from icl_core.signals import FeedforwardTable
from icl_core.signals.arrays import rms
from icl_core.sim.family import FIRST_DEVELOPMENT_SEED, benchmark_case, benchmark_moves
from icl_core.sim.loop import simulate, tracking_rmse_rad_s
from icl_core.workflow.predict import predict


def test_each_scipy_fit_tracks_better_than_the_simpler_method():
    case = benchmark_case(FIRST_DEVELOPMENT_SEED + 7)
    move = benchmark_moves(FIRST_DEVELOPMENT_SEED, case.rate_hz)["ramp"]
    fitted = [fit(case.capture, move) for fit in (least_squares_table, two_inertia_table)]
    tables = [FeedforwardTable.without_feedforward(move), *fitted]
    pi, rigid, two_inertias = (tracking_rmse_rad_s(case.rig, table) for table in tables)
    assert 1.5 * two_inertias < rigid < pi / 1.5


@pytest.mark.parametrize("two_inertias", [False, True])
def test_our_physics_agrees_with_motulator(two_inertias):
    pytest.importorskip("motulator", reason="it is in the bench extra")
    rig, table = like_rig(two_inertias), like_table(0.5)
    theirs = motulator_speed_rad_s(rig, table)
    tracking = rms(theirs - table.velocity_rad_s)
    assert rms(simulate(rig, table).velocity_rad_s - theirs) < 0.03 * tracking
    assert rms(simulate(like_rig(not two_inertias), table).velocity_rad_s - theirs) > 0.1 * tracking


def test_the_stopwatch_sees_a_calls_peak_memory():
    assert Stopwatch().call(lambda: np.ones(5_000_000).sum()).peak_mb == pytest.approx(40, abs=2)


def test_a_command_that_fails_is_not_reported_as_fast():
    with pytest.raises(IclError, match="no such file"):
        Stopwatch().program([sys.executable, "-c", "raise SystemExit('no such file')"])


def test_prediction_runs_on_one_thread_and_leaves_the_callers_setting():
    case, threads, before = benchmark_case(FIRST_DEVELOPMENT_SEED), set(), torch.get_num_threads()
    hook = torch.nn.modules.module.register_module_forward_hook(lambda *_: threads.add(torch.get_num_threads()))
    torch.set_num_threads(2)
    try:
        predict(case.capture, benchmark_moves(FIRST_DEVELOPMENT_SEED, case.rate_hz)["ramp"])
        assert (threads, torch.get_num_threads()) == ({1}, 2)
    finally:
        hook.remove()
        torch.set_num_threads(before)
