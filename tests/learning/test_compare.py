from dataclasses import replace

import numpy as np
import pytest

from icl_core import connect_emulated
from icl_core.errors import Cancelled, DriveError, InputError
from icl_core.jobs import Job
from icl_core.signals import Capture, Limits
from icl_core.signals.arrays import rms
from icl_core.workflow.compare import compare
from icl_core.workflow.default_moves import covered_move
from icl_core.workflow.predict import identify
from icl_core.workflow.simulated import identified_player, pi_current


def test_the_model_beats_physics_and_physics_beats_pi(player, known, move):
    result = compare(player, known, move, ("pi", "pi-tuned", "physics", "icl"))
    rmse = result.rmse_rad_s
    assert 2 * rmse["icl"] < rmse["physics"] < rmse["pi"]
    assert rmse["pi-tuned"] < rmse["pi"]
    assert 0 < result.scores["icl"].rmse_rad_s.std < rmse["icl"]
    assert result.sentence.startswith("PI + model tracks best")


def test_repeats_are_interleaved_under_the_same_gains(player, known, move):
    compare(player, known, move, repeats=2)
    assert [(name, gains) for name, _, gains in player.played] == [("pi", None), ("physics", None), ("icl", None)] * 2


def test_a_tie_is_not_called_a_win(player, known, move):
    twin = known.table(move.resampled(player.rate_hz))
    result = compare(player, known, move, ["icl"], repeats=5, tables={"twin": twin})
    assert "within the spread" in result.sentence
    assert result.tone == "good"


@pytest.fixture
def measured(player, case):
    """Both the player and its capture pass for a real machine's."""
    player.source = "measured"
    return identify(replace(case.capture, source="measured"))


def test_real_hardware_gets_the_feedforward_at_reduced_gain_first(player, measured, move):
    result = compare(player, measured, move, ["icl"], repeats=1)
    swings = [np.ptp(table.iq_a) for _, table, _ in player.played]
    assert swings == pytest.approx([0, 0.3 * swings[-1], swings[-1]])
    assert len(result.runs) == 1


def test_a_harmful_table_never_runs_in_full_on_real_hardware(player, measured, move):
    table = measured.table(move)
    with pytest.raises(DriveError, match="not run in full"):
        compare(player, measured, move, [], tables={"wrong": replace(table, iq_a=-table.iq_a)})
    assert {name for name, _, _ in player.played} == {"trial"}


def test_cancelling_keeps_the_finished_runs(player, known, move):
    job, kept = Job(), []
    with pytest.raises(Cancelled):
        compare(player, known, move, on_run=lambda run: (kept.append(run.method), job.cancel.set()), job=job)
    assert kept == ["pi"] == [name for name, _, _ in player.played]


@pytest.mark.parametrize("options", [{"methods": []}, {"methods": ["pi", "magic"]}, {"repeats": 0}])
def test_bad_choices_are_refused_before_anything_moves(player, known, move, options):
    with pytest.raises(InputError):
        compare(player, known, move, **options)
    assert not player.played


def test_the_identified_rig_behaves_like_the_true_one(player, known, move):
    true = player.play(known.table(move, "pi"))
    assert rms(pi_current(known, move).iq_a - true.iq_a) < 0.15 * rms(true.iq_a)
    simulated = compare(identified_player(known), known, move)
    assert simulated.source == "simulated"
    assert simulated.rmse_rad_s["pi"] == pytest.approx(rms(true.velocity_rad_s - move.velocity_rad_s), rel=0.1)


@pytest.mark.parametrize("travel_rad", [None, (-0.05, 0.2)])
def test_the_default_move_stays_inside_the_capture_and_ends_where_it_began(known, travel_rad):
    move = covered_move(known.captures, Limits(5.0, 100.0, travel_rad))
    assert not known.uncovered(move)
    assert move.position_rad[-1] == pytest.approx(0, abs=1e-3)
    assert not travel_rad or move.position_rad.max() < travel_rad[1]


@pytest.mark.parametrize("rig", ["bldc", "stepper", "slide"])
def test_the_default_move_plays_the_model_without_clipping(rig):
    with connect_emulated(rig) as session:
        known = identify(session.capture())
        move = covered_move(known.captures, session.limits).resampled(session.rate_hz)
        assert session.preview(known.table(move)).clipping is None


def test_a_log_without_gains_can_be_simulated(case, move):
    known = identify(Capture(case.capture.time_s, case.capture.velocity_rad_s, case.capture.iq_a))
    rmse = compare(identified_player(known), known, move).rmse_rad_s
    assert rmse["icl"] < rmse["pi"]
