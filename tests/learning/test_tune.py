from dataclasses import replace

import pytest

from icl_core.bench.learning import settles
from icl_core.jobs import Job
from icl_core.signals import PiGains
from icl_core.workflow.session import connect_emulated
from icl_core.workflow.tune import tune


def test_gains_rise_in_steps_and_are_accepted(player, case):
    tuning = tune(player, case.capture)
    tried = [gains.kp_a_s_rad for _, _, gains in player.played[1:]]
    assert tried == sorted(tried)
    assert len(tried) > 1
    assert tuning.gains == tuning.design.gains
    assert tuning.after_rmse_rad_s < 0.7 * tuning.before_rmse_rad_s
    assert settles(case.rig, tuning.gains)
    assert not settles(case.rig, PiGains(20 * tuning.gains.kp_a_s_rad, tuning.gains.ki_a_rad))


def test_gains_that_oscillate_are_reverted(player, case):
    player.rig = replace(case.rig, sensors=case.rig.sensors._replace(filter_delay_s=0.03), gains=PiGains(5.0, 5.0))
    player.rig = replace(player.rig, plant=player.rig.plant._replace(current_lag_s=0.02))
    tuning = tune(player, case.capture)  # its swing stays far below the error of those sluggish gains
    assert (tuning.accepted, tuning.after_rmse_rad_s, tuning.gains) == (False, None, player.gains)


def test_better_gains_that_were_found_are_kept(player, case):
    proposed = tune(player, case.capture).gains
    player.rig = replace(case.rig, gains=PiGains(1.5 * proposed.kp_a_s_rad, 1.5 * proposed.ki_a_rad))
    assert tune(player, case.capture).gains == player.gains


def test_on_the_drive_the_chips_numbers_are_given_and_its_gains_stay():
    with connect_emulated("slide") as session:
        capture, found = session.capture(), session.gains
        tuning = tune(session, capture)
        assert tuning.accepted
        assert tuning.chip == session.chip_gains(tuning.gains)
        assert session.gains == found


def test_the_guard_stops_a_drive_in_mid_run():
    """The capture is of a far heavier machine, so the proposed gains are unstable on this one."""
    with connect_emulated("bldc") as session:
        capture = session.capture()
        recorded = []
        job = Job(on_samples=lambda _, samples: recorded.extend(samples.time_s))
        tuning = tune(session, replace(capture, iq_a=60 * capture.iq_a), job=job)
        assert "oscillated" in tuning.sentence
        assert len(recorded) < 1.5 * len(tuning.runs[0].capture)
        assert not session.status.motor_live
        assert tune(session, capture).before_rmse_rad_s == pytest.approx(tuning.before_rmse_rad_s, rel=0.2)
