import contextlib
import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from click.testing import CliRunner

from icl_core.cli.main import cli
from icl_core.errors import InputError, ModelError
from icl_core.model.checkpoint import bundled_weights, load_checkpoint
from icl_core.model.generic.predict import predict_response
from icl_core.training import registry
from icl_core.training.trainer import Schedule, fit

CORPUS = ["corpus.systems=6", "corpus.validation_systems=2", "schedule.batch=3", "schedule.validations=2"]
CODEC = [*CORPUS, "model.codebook_size=32", "schedule.steps=4"]
BACKBONE = [*CORPUS, "model.width=16", "model.bands=16", "model.system_dim=16", "schedule.bfloat16=false"]


def arguments(stage, out, settings):
    return ["train", stage, "--out", str(out), *(f"--set={setting}" for setting in settings)]


def train(stage, out, settings):
    result = CliRunner().invoke(cli, [*arguments(stage, out, settings), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return load_checkpoint(json.loads(result.stdout)["weights"])


@pytest.fixture(scope="module", autouse=True)
def _away_from_the_checkout(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("cache")):
        yield


@pytest.fixture(scope="module")
def codec(tmp_path_factory):
    return train("codec", tmp_path_factory.mktemp("codec"), CODEC)


def test_the_three_stages_give_a_model_for_predict_response(codec, tmp_path):
    backbone = train("backbone", tmp_path / "2", [*BACKBONE, f"codec={codec.path}", "schedule.steps=40"])
    first, *_, last = (point for point in backbone.record["curve"] if "validation_broadband_rmse" in point)
    assert last["validation_broadband_rmse"] < first["validation_broadband_rmse"]
    assert all(backbone.tensors[f"codec.{name}"].equal(tensor) for name, tensor in codec.tensors.items())
    settings = [f"backbone={backbone.path}", "systems=4", "validation_systems=2", "schedule.steps=3"]
    generic = train("generic", tmp_path / "3", [*settings, "schedule.batch=4"])
    x = np.random.default_rng(0).normal(size=200)
    np.testing.assert_allclose(predict_response(x, 2 * x, x[::-1], model=generic.path), 2 * x[::-1], atol=0.01)
    assert (tmp_path / "3" / "losses.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "3" / "losses.csv").read_text().startswith("step,loss,")


def test_a_killed_run_resumes_to_the_same_weights(codec, tmp_path):
    settings = [*BACKBONE, f"codec={codec.path}", "schedule.steps=12", "schedule.save_every_s=0"]
    # The process holds still after its fifth step, so that the kill cannot come too late.
    script = f"""
import time, torch
from icl_core.jobs import Job
from icl_core.training.registry import read_settings, run_stage
def hold(progress):
    if progress.stage.startswith("Training") and progress.fraction > 0.4:
        print("holding", flush=True)
        time.sleep(3600)
torch.set_num_threads({torch.get_num_threads()})
run_stage("backbone", read_settings(None, {settings!r}), {str(tmp_path / "killed")!r}, Job(hold))
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "holding\n"
        finally:
            process.kill()
    before = load_checkpoint(tmp_path / "killed" / "state.safetensors").record
    assert before["steps"] == 5
    resumed, whole = (train("backbone", tmp_path / name, settings) for name in ("killed", "whole"))
    assert resumed.content_hash == whole.content_hash
    assert resumed.record["curve"] == whole.record["curve"]
    assert train("backbone", tmp_path / "seed", [*settings, "schedule.seed=1"]).content_hash != whole.content_hash


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_under_torchrun_train_one_model(tmp_path):
    joint = [*BACKBONE, "joint=true", "corpus.nonlinear=false", "model.codec.codebook_size=32", "schedule.steps=4"]
    (tmp_path / "launch.py").write_text(f"""
import os, torch
from torch.optim.optimizer import register_optimizer_step_post_hook
from icl_core.cli.main import cli
def note(optimiser, *_):
    torch.save([*optimiser.param_groups[0]["params"]], f"{{type(optimiser).__name__}}{{os.environ['RANK']}}.pt")
register_optimizer_step_post_hook(note)
cli({[*arguments("backbone", "run", joint), "--json"]!r})
""")
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    launch = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *loopback, "launch.py"],
        cwd=tmp_path,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert launch.returncode == 0, launch.stderr
    together = load_checkpoint(tmp_path / json.loads(launch.stdout)["weights"])
    assert together.record["processes"] == 2
    for optimiser in ("Muon", "AdamW"):
        first, second = (torch.load(tmp_path / f"{optimiser}{rank}.pt") for rank in range(2))
        assert all(map(torch.equal, first, second, strict=False))
    assert together.content_hash != train("backbone", tmp_path / "alone", joint).content_hash


def test_a_folder_with_another_run_is_left_alone(codec):
    before = codec.path.read_bytes()
    with pytest.raises(InputError, match="other settings"):
        registry.run_stage("codec", registry.read_settings(None, [*CODEC, "schedule.seed=1"]), codec.path.parent)
    assert codec.path.read_bytes() == before


def test_settings_come_from_the_defaults_then_the_file_then_the_flags(tmp_path):
    (tmp_path / "run.toml").write_text("[schedule]\nsteps = 5\nseed = 3\n", encoding="utf-8-sig")
    settings = registry.read_settings(tmp_path / "run.toml", ["schedule.steps=7"])
    schedule = registry.configure(registry.find_stage("backbone"), settings).schedule
    assert (schedule.steps, schedule.seed, schedule.optimiser) == (7, 3, "muon")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["decoder"], "no training stage 'decoder'"),
        (["codec", "--set", "schedule.step=3"], "bad schedule.step"),
        (["codec", "--set", "schedule.steps=0"], "bad schedule.steps"),
        (["codec", "--set", "steps"], "looks like"),
        (["codec", "--config", "absent.toml"], "Cannot read the config"),
        (["backbone"], "no weights file"),
        (["generic"], "no weights file"),
    ],
)
def test_bad_settings_give_one_line(words, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(cli, ["train", *words], catch_exceptions=False)
    assert result.exit_code != 0
    assert message in result.stderr and result.stderr.count("\n") == 1


def test_a_diverging_run_stops_with_advice():
    layer = torch.nn.Linear(1, 1)
    with pytest.raises(ModelError, match="lower learning rate"):
        fit(layer, lambda _: {"loss": layer.weight.sum() * torch.nan}, Schedule(steps=50))


@pytest.mark.parametrize("bfloat16", [False, True])
def test_muon_finds_a_known_matrix(bfloat16):
    torch.manual_seed(0)
    layer, wanted = torch.nn.Linear(100, 200, bias=False), 0.1 * torch.randn(200, 100)
    schedule = Schedule(steps=60, learning_rate=0.04, optimiser="muon", bfloat16=bfloat16, device="cpu")
    fit(layer, lambda _: {"loss": (layer.weight - wanted).square().mean()}, schedule)
    assert (layer.weight - wanted).std() < 0.01


def test_the_default_configs_made_the_bundled_weights():
    generic = load_checkpoint(bundled_weights("generic"))
    backbone = generic.record["backbone"]
    records = {"generic": generic.record, "backbone": backbone, "codec": backbone["codec"]}
    models = {"generic": generic.config["head"], "backbone": generic.config["backbone"]}
    models["codec"] = models["backbone"]["codec"]
    for name, record in records.items():
        default = registry.find_stage(name).config_type()
        used = {key: value for key, value in record.items() if key in type(default).model_fields}
        used = {key: value for key, value in used.items() if key not in ("codec", "backbone")} | {"model": models[name]}
        assert type(default).model_validate(used) == default
