"""A data folder that cannot be made, and damage within one."""

import json

import pytest
from click.testing import CliRunner

from icl_core.cli.main import cli
from icl_core.files.export.save import save_capture, save_profile
from icl_core.signals.moves import Ramp


def run(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def predict(recorded, tmp_path):
    save_capture(chirp := tmp_path / "chirp.csv", recorded())
    save_profile(move := tmp_path / "move.csv", Ramp(20.0, ramp_s=0.2, hold_s=0.2).profile(100))
    return lambda: run("predict", "--prompt", chirp, "--target", move, "--out", tmp_path / "ff.csv")


def test_only_what_stores_something_needs_the_data_folder(predict, written, monkeypatch):
    monkeypatch.setenv("ICLTUNE_HOME", str(written("", "a file") / "home"))
    assert predict().exit_code == 0
    assert run("models").stdout == "In use: bundled\n"
    assert json.loads(run("examples", "list", "--json").stdout)["examples"] == []
    refused = run("models", "use", "bundled")
    assert (refused.exit_code, refused.stderr.count("\n")) == (1, 1)
    assert "Set ICLTUNE_HOME" in refused.stderr


@pytest.mark.parametrize("damage", [lambda data: data[:100], lambda data: data[:-1] + bytes([data[-1] ^ 1])])
def test_models_and_predict_agree_on_a_damaged_adopted_model(predict, old_home, damage):
    file = old_home / "models" / "slide.safetensors"
    file.write_bytes(damage(file.read_bytes()))
    listed = json.loads(run("models", "--json").stdout)
    assert listed["in_use"] == "slide"
    assert "damaged" in listed["problem"]
    assert predict().stderr == f"Error: {listed['problem']}\n"
    assert listed["problem"] in run("models").stderr
    assert run("models", "use", "bundled").exit_code == predict().exit_code == 0
