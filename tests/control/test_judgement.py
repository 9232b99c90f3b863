import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from icl_core import FeedforwardTable, Limits, Notch, PiGains, design_pi, identify, judge_gains, save_capture, tune
from icl_core.cli.file_options import parse_gains
from icl_core.cli.main import cli
from icl_core.errors import InputError
from icl_core.sim.loop import simulate
from icl_core.workflow.simulated import SimulatedPlayer


@pytest.fixture(scope="module")
def known(chirp):
    return identify(chirp)


def step_of(rig, gains, seconds):
    """A small step in mid-cruise, where friction is steady."""
    time_s = np.arange(0, 1 + seconds, 1 / rig.loop_rate_hz)
    table = FeedforwardTable(time_s, 1 + 0.1 * (time_s >= 1), np.zeros(len(time_s)))
    run = simulate(rig, table, gains=gains, noisy_readings=False)
    return time_s - 1, (run.velocity_rad_s - 1) / 0.1


@pytest.mark.parametrize("notch", [None, Notch(60.0, 0.1, 0.5)])
def test_the_step_response_is_the_machines(known, plain_rig, notch):
    judged = judge_gains(known, replace(design_pi(known).gains, notch=notch))
    true = np.interp(judged.step_time_s, *step_of(plain_rig, judged.gains, judged.step_time_s[-1]))
    assert judged.step == pytest.approx(true, abs=0.06)


def test_the_plots_show_the_stated_figures(known):
    judged = judge_gains(known, design_pi(known).gains)

    def at(frequency_hz, curve):
        return np.interp(frequency_hz, judged.frequency_hz, curve)

    assert judged.tone == "good"
    assert at(judged.crossover_hz, judged.open_db) == pytest.approx(0, abs=0.2)
    assert at(judged.crossover_hz, judged.open_deg) == pytest.approx(judged.phase_margin_deg - 180, abs=1)
    assert at(judged.phase_crossover_hz, judged.open_db) == pytest.approx(-judged.gain_margin_db, abs=0.2)
    assert at(judged.bandwidth_hz, judged.closed_db) == pytest.approx(-3, abs=0.2)


def test_typed_gains_are_judged_and_unstable_ones_never_tried(known, plain_rig):
    design = design_pi(known)
    kp, ki, margin = design.gains.kp_a_s_rad, design.gains.ki_a_rad, 10 ** (design.gain_margin_db / 20)
    tones = [judge_gains(known, PiGains(f * kp, f * ki)).tone for f in (0.5, 0.9 * margin, 1.1 * margin)]
    assert tones == ["good", "warning", "error"]
    assert judge_gains(known, PiGains(kp, 0.0)).overshoot < 0.1
    assert judge_gains(known, PiGains(1.0, 1e4)).tone == "error"
    player = SimulatedPlayer(plain_rig, Limits(2.0, 100.0, None))
    assert tune(player, known, gains=PiGains(0.8 * kp, ki)).gains == PiGains(0.8 * kp, ki)
    with pytest.raises(InputError, match="not tried"):
        tune(player, known, gains=PiGains(2 * margin * kp, ki))
    with pytest.raises(InputError, match="above zero"):
        judge_gains(known, PiGains(0.0, 1.0))


def test_the_proposed_position_gain_takes_an_error_back_calmly(known, plain_rig):
    design = design_pi(known)
    time_s = np.arange(0, 2, 1e-3)
    still = FeedforwardTable(time_s, np.zeros(len(time_s)), np.zeros(len(time_s)))
    push_nm = 5.0 * (time_s > 0.1)
    gains = replace(design.gains, position_per_s=design.position_gain_per_s)
    held, free = (
        simulate(plain_rig, still, gains=g, disturbance_nm=push_nm).position_rad for g in (gains, design.gains)
    )
    assert abs(held[-1]) < 0.1 * free[-1]
    assert held.min() > -0.2 * held.max()


def test_the_command_judges_gains_in_the_logs_unit(chirp, tmp_path):
    save_capture(path := tmp_path / "force.csv", replace(chirp, effort_unit="N"))
    assert "N·s/rad and ki" in CliRunner().invoke(cli, ["tune", "--prompt", path]).stdout
    result = json.loads(CliRunner().invoke(cli, ["tune", "--prompt", path, "--judge", "1e4,1", "--json"]).stdout)
    assert (result["judgement"]["tone"], result["position_gain_per_s"]) == ("error", None)


def test_typed_gains_can_carry_a_notch():
    assert parse_gains("2,3,40,0.2,1") == PiGains(2, 3, Notch(40, 0.2, 1))
    with pytest.raises(InputError, match="KP,KI,HZ"):
        parse_gains("2,3,40")
