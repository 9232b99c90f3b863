import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from icl_core import load_capture, load_profile, load_table, predict, save_capture, save_profile
from icl_core.cli.main import cli
from icl_core.signals.moves import Ramp
from icl_core.sim.rigs import RIGS


def run(*arguments):
    return CliRunner().invoke(cli, [str(argument) for argument in arguments], catch_exceptions=False)


def result_of(*arguments):
    done = run(*arguments, "--json")
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def demos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demos")
    return {
        rig: result_of("demo", "--rig", rig, "--refine", 6 * (rig == "slide"), "--out", folder / rig) for rig in RIGS
    }


@pytest.fixture
def chirp(demos):
    return demos["bldc"]["files"]["capture"]


@pytest.mark.parametrize("rig", RIGS)
def test_in_the_demo_the_model_beats_physics_and_physics_beats_pi(demos, rig):
    rmse, files = demos[rig]["rmse_rad_s"], demos[rig]["files"]
    assert rmse["icl"] < rmse["physics"] < rmse["pi"]
    assert (demos[rig]["source"], demos[rig]["grade"]) == ("emulated", "good")
    again = predict(load_capture(files["capture"]), load_profile(files["move"]))
    np.testing.assert_allclose(load_table(files["table"]).iq_a, again.iq_a, atol=0.01 * np.ptp(again.iq_a))
    assert Path(files["plot"]).read_bytes().startswith(b"\x89PNG")


def test_the_refined_slide_ends_four_times_below_physics(demos):
    rmse = demos["slide"]["rmse_rad_s"]
    assert 4 * rmse["refined"] < rmse["physics"]
    assert load_table(demos["slide"]["files"]["refined_table"]).iq_a.any()


def test_compare_saves_every_run_and_prints_a_table(chirp, tmp_path):
    save_profile(tmp_path / "move.csv", Ramp(40.0, ramp_s=0.2, hold_s=0.2).profile())
    options = ["--target", tmp_path / "move.csv", "--method", "pi", "--method", "pi-tuned", "--repeats", 2]
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs" / "pi-1.csv").write_text("an earlier run")
    done = run("compare", "--rig", "bldc", "--prompt", chirp, *options, "--out", tmp_path / "runs")
    assert "Well-tuned PI tracks best" in done.stdout
    names = {file.name for file in (tmp_path / "runs").iterdir()}
    assert names == {"pi-1.csv", "pi-2.csv", "pi-3.csv", "pi-tuned-1.csv", "pi-tuned-2.csv", "compare.png"}
    assert (tmp_path / "runs" / "pi-1.csv").read_text() == "an earlier run"


def test_without_a_drive_compare_simulates_and_says_so(chirp):
    done = run("compare", "--prompt", chirp, "--json")
    assert json.loads(done.stdout)["source"] == "simulated"
    assert "flatters the model" in done.stderr


def test_tune_gives_the_chips_numbers_with_and_without_a_drive(chirp, tmp_path):
    tried = result_of("tune", "--prompt", chirp, "--rig", "bldc", "--save-record", tmp_path / "steps.csv")
    untried = result_of("tune", "--prompt", chirp, "--prompt", tmp_path / "steps.csv")
    assert tried["accepted"]
    assert tried["chip"] == untried["chip"]
    assert tried["design"]["phase_margin_deg"] >= 50


def test_from_a_refined_run_to_a_finetuned_prediction(chirp, demos, tmp_path):
    table, model = tmp_path / "refined.csv", tmp_path / "mine.safetensors"
    drive = ["--rig", "bldc", "--prompt", chirp]
    rmse = result_of("refine", *drive, "--runs", 2, "--out", table, "--save-runs", tmp_path, "--example", "best")
    assert rmse["rmse_rad_s"]["refined"] < rmse["rmse_rad_s"]["icl"]
    result_of("examples", "collect", *drive, "--count", 1)
    assert result_of("examples", "list")["examples"] == ["best", "motor"]

    pair = ["--pair", chirp, tmp_path / "refined-2.csv"]
    tuned = result_of("finetune", *pair, "--all-examples", "--epochs", 3, "--out", model, "--name", "mine")
    assert (tuned["examples"], len(tuned["losses"])) == (3, 3)
    run("models", "use", "mine")
    assert result_of("models")["in_use"] == "mine"
    tables = {}
    for name, options in {"in use": [], "file": ["--model", model], "bundled": ["--model", "bundled"]}.items():
        run("predict", "--prompt", chirp, "--target", demos["bldc"]["files"]["move"], "--out", table, *options)
        tables[name] = load_table(table).iq_a.tolist()
    assert tables["in use"] == tables["file"] != tables["bundled"]
    assert run("models", "back").stdout == "In use: bundled\n"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("demo --rig lathe --out new", "no rig called"),
        ("demo --link pigeon --out new", "pigeon"),
        ("demo --out chirp.csv", "as a folder"),
        ("demo --out .", "would overwrite"),
        ("compare --prompt missing.csv", "missing.csv"),
        ("compare --prompt still.csv", "never moved"),
        ("compare --prompt chirp.csv --model nobody", "no saved model"),
        ("compare --prompt chirp.csv --rig bldc --target fast.csv", "limit is 1000 rpm"),
        ("refine --prompt chirp.csv --out new.csv", "runs of the machine itself"),
        ("refine --prompt chirp.csv --rig bldc --out chirp.csv", "chirp.csv"),
        ("tune --prompt still.csv", "never moved"),
        ("finetune --out new.safetensors", "Give the examples"),
        ("finetune --all-examples --name mine", "no example"),
        ("finetune --pair chirp.csv chirp.csv", "where the result goes"),
        ("finetune --pair chirp.csv still.csv --name mine", "never changes"),
        ("examples delete nothing", "no saved example"),
        ("models use nothing", "no saved model"),
    ],
)
def test_mistakes_get_one_line_and_lose_nothing(chirp, tmp_path, monkeypatch, command, cause):
    monkeypatch.chdir(tmp_path)
    save_capture("chirp.csv", replace(load_capture(chirp), source="measured"))
    save_profile("fast.csv", Ramp(500.0, ramp_s=0.5, hold_s=0.1).profile())
    (tmp_path / "still.csv").write_text("time_s,velocity_rad_s,iq_a\n" + "".join(f"{n},0,0.{n}\n" for n in range(99)))
    files = {file: file.read_bytes() for file in tmp_path.iterdir()}
    done = run(*command.split())
    assert done.exit_code == 1
    assert done.stderr.splitlines()[-1].startswith("Error: ")
    assert cause in done.stderr.splitlines()[-1]
    assert files == {file: file.read_bytes() for file in tmp_path.iterdir()}
