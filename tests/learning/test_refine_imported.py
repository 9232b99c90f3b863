"""Refinement from logs, as a drive that icltune cannot reach would write them."""

import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from icl_core import Capture, identify, load_table, refine_from_run, save_capture, save_table
from icl_core.cli.main import cli
from icl_core.errors import InputError
from icl_core.sim.loop import simulate, tracking_rmse_rad_s


@pytest.fixture
def rig(player):
    """Heavier than when it was captured, and with more friction."""
    plant = player.rig.plant
    return replace(player.rig, plant=plant._replace(coulomb_nm=2 * plant.coulomb_nm, motor_inertia_kg_m2=0.55))


def logged(rig, table, clock_s=0.0, with_target=True):
    """At its own rate, and from before the move."""
    run = simulate(rig, table, time_s=np.arange(table.time_s[0] - 0.3, table.time_s[-1] + 0.2, 1 / 500))
    return Capture(
        run.time_s + clock_s, run.velocity_rad_s, run.iq_a, run.target_velocity_rad_s if with_target else None
    )


@pytest.mark.parametrize(("clock_s", "with_target"), [(1234.567, True), (0.0, False)])
def test_three_logs_halve_the_error(rig, known, move, clock_s, with_target):
    first = table = known.table(move)
    for _ in range(3):
        step = refine_from_run(known, table, logged(rig, table, clock_s, with_target), gains=rig.gains)
        table = step.table
    assert tracking_rmse_rad_s(rig, table) < tracking_rmse_rad_s(rig, first) / 2
    assert (table.method, len(table), step.notices) == ("refined", len(first), ())


def test_a_log_with_no_target_and_its_own_clock_comes_with_a_notice(rig, known, move):
    table = known.table(move)
    step = refine_from_run(known, table, logged(rig, table, 77.0, with_target=False), gains=rig.gains)
    assert "log the target too" in step.notices[0]
    assert tracking_rmse_rad_s(rig, step.table) < tracking_rmse_rad_s(rig, table)


def test_a_run_that_does_not_belong_is_refused(rig, known, move):
    table = known.table(move)
    run = logged(rig, table)
    with pytest.raises(InputError, match=r"does not follow|does not cover"):
        refine_from_run(known, table, Capture(run.time_s, 9.55 * run.velocity_rad_s, run.iq_a), gains=rig.gains)
    half = slice(len(run) // 2)
    with pytest.raises(InputError, match=r"does not cover|does not follow"):
        refine_from_run(
            known, table, Capture(run.time_s[half], run.velocity_rad_s[half], run.iq_a[half]), gains=rig.gains
        )
    with pytest.raises(InputError, match="gains"):
        refine_from_run(identify(replace(known.captures[0], gains=None)), table, run)


def test_the_command_writes_the_next_table(rig, known, move, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_capture("chirp.csv", known.captures[0])
    save_table("ff.csv", table := known.table(move))
    save_capture("run.csv", logged(rig, table, 5.0))
    words = ["refine", "--prompt", "chirp.csv", "--table", "ff.csv", "--run", "run.csv", "--out", "next.csv", "--json"]
    gains = ["--gains", f"{rig.gains.kp_a_s_rad},{rig.gains.ki_a_rad}"]
    result = json.loads(CliRunner().invoke(cli, words + gains, catch_exceptions=False).stdout)
    assert result["run_rmse_rad_s"] == pytest.approx(tracking_rmse_rad_s(rig, table), rel=0.2)
    assert tracking_rmse_rad_s(rig, load_table("next.csv")) < tracking_rmse_rad_s(rig, table)
    assert "no drive" in CliRunner().invoke(cli, [*words, "--rig", "bldc"]).output
