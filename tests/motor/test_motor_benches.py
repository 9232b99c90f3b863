import json

import numpy as np
import pytest
from click.testing import CliRunner

from icl_core import Capture, identify, predict
from icl_core.cli.main import cli
from icl_core.sim.family import HELD_OUT, benchmark_moves
from icl_core.sim.rig import MAXWELL
from icl_core.training.motor.corpus import draw
from icl_core.training.registry import run_stage


def bench(*arguments):
    result = CliRunner().invoke(cli, ["bench", *map(str, arguments), "--json"])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_the_tracking_benchmark_ranks_the_methods():
    figures = bench("tracking", "--rigs", 8, "--held-out", 2, "--first-seed", 100_000)
    gains = figures["untuned"]["all"]
    assert gains["pi"] < gains["physics"] == 1
    assert 2.5 < gains["icl"] < gains["true inverse"]
    assert all(figures["untuned"][f"held out: {kind}"]["icl"] > 1.5 for kind in HELD_OUT)


def test_the_model_holds_on_real_machines(measured_data):
    gain = bench("measured", "--data", measured_data)["gain"]
    assert gain["mean"]["icl"] > 1.6
    assert gain["least"]["icl"] > 0.9
    assert gain["least"]["own prompt"] > 0.95
    assert gain["pendulum-ak80"]["icl"] > gain["pendulum-ak80"]["physics"]  # a slow swing, with a noisy speed
    assert gain["mean"]["physics"] > 1.0
    assert gain["least"]["physics"] > 0.8


def test_the_numbers_shown_for_a_ball_screw_are_the_published_ones(measured_data):
    learned = identify(Capture(*np.loadtxt(measured_data / "emps/prompt.csv", delimiter=",", skiprows=1).T[:3])).learned
    assert learned.inertia_a_s2_rad == pytest.approx(95.11, rel=0.02)
    assert (learned.coulomb_a, learned.viscous_a_s_rad) == pytest.approx((20.39, 203.5), rel=0.05)
    assert learned.offset_a == pytest.approx(-3.16, abs=0.3)


def test_the_held_out_families_are_never_drawn_for_training():
    plants = [draw(seed, stream=0).scene.rig.plant for seed in range(40)]
    assert not any(plant.friction_law == MAXWELL or plant.tip_inertia_kg_m2 > 0 for plant in plants)
    assert len({plant.friction_law for plant in plants}) == 4


def test_both_motor_stages_train_a_model_that_predict_accepts(case, tmp_path):
    from icl_core.model.backbone import BACKBONE_KIND
    from icl_core.model.checkpoint import save_checkpoint
    from icl_core.model.generic.network import load_generic_model

    backbone, weights = load_generic_model().backbone, tmp_path / "start.safetensors"
    save_checkpoint(weights, BACKBONE_KIND, backbone.state_dict(), backbone.config, {})
    small = {"rigs": 4, "validation_rigs": 2, "cache": tmp_path, "schedule": {"steps": 3, "batch": 2, "validations": 1}}
    for stage in ("motor-direct", "motor"):
        weights = run_stage(stage, small | {"backbone": weights}, tmp_path / stage)
    move = benchmark_moves(0, 160.0)["ramp"]
    ours, bundled = predict(case.capture, move, model=weights), predict(case.capture, move)
    assert ours.model_hash != bundled.model_hash
    assert abs(ours.iq_a - bundled.iq_a).mean() < 0.2 * bundled.iq_a.std()
