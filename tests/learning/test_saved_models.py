"""What earlier versions stored still serves, and a finetune keeps to the machines that it was made on."""

import json
import os
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from click.testing import CliRunner

import icl_core as icl
from icl_core.cli.main import cli
from icl_core.errors import ModelError, OutdatedModel
from icl_core.library import models
from icl_core.library.finetune_record import read_record
from icl_core.library.setups import saved_setup
from icl_core.model.checkpoint import load_checkpoint, save_checkpoint
from icl_core.model.motor import network
from icl_core.model.motor.network import MOTOR_KIND, load_motor_model
from icl_core.workflow import saved_models
from icl_core.workflow.learning.examples import delete_example
from icl_core.workflow.learning.finetune_sources import examples_behind
from icl_core.workflow.saved_models import open_model


def run(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def rewrite(path, *, kind=None, config=None, **record):
    old = load_checkpoint(path)
    save_checkpoint(path, kind or old.kind, old.tensors, config or old.config, old.record | record)


@pytest.fixture
def predict(released, tmp_path):
    def predict(*options, prompt=released / "chirp.csv"):
        files = ["--prompt", prompt, "--target", released / "move.csv", "--out", tmp_path / "ff.csv"]
        return run("predict", *files, "--json", *options)

    return predict


@pytest.fixture(scope="module")
def tuned(released):
    """On the slide, as this version records it."""
    pairs = (icl.load_project(path).captures for path in sorted((released / "home" / "examples").iterdir())[:2])
    examples = [icl.Example(each["prompt"], each["run"]) for each in pairs]
    examples = [replace(each, prompt=noted(each.prompt, rig="slide")) for each in examples]
    return replace(icl.finetune(examples, epochs=2), better=True)


def noted(capture, **notes):
    return replace(capture, notes={**capture.notes, **notes})


@pytest.fixture
def judged(monkeypatch):
    """Rebuilds at once, with a given verdict, and notes the examples that were used."""

    def judge(tuned, better):
        def finetune(examples, **_):
            calls.append(examples)
            return replace(tuned, better=better, taught=tuple(examples))

        calls = []
        monkeypatch.setattr(saved_models, "finetune", finetune)
        return calls

    return judge


def test_every_file_of_version_1_opens_whole(released, old_home):
    chirp, table = icl.load_capture(released / "chirp.csv"), icl.load_table(released / "table.json")
    for signal, name in ((chirp, "chirp.csv"), (icl.load_profile(released / "move.csv"), "move.csv")):
        stored = np.loadtxt(released / name, delimiter=",", skiprows=1)
        np.testing.assert_allclose(np.column_stack([signal.time_s, signal.velocity_rad_s]), stored[:, :2], atol=1e-4)
    assert (chirp.source, chirp.notes["chip_position_per_turn"]) == ("emulated", 40000)
    assert (table.method, table.model_hash) == ("icl", models.list_models()[0].base_hash)

    project = icl.load_project(released / "axis.icltune")
    np.testing.assert_array_equal(project.captures["chirp"].iq_a, chirp.iq_a)
    assert (project.notes, project.limits.lead_m, project.gains) == ("Bench 2, Prüfstand", 0.04, {"found": chirp.gains})
    assert (project.moves["ramp"], len(project.moves["file"])) == (icl.Ramp(15.0, 0.2, 0.4), len(stored))
    assert project.tables["icl"].model_hash == project.model_hash == table.model_hash
    runs = [(run.method, run.table.iq_a.any(), len(run.capture) > 100) for run in project.runs["compare"]]
    assert runs == [("pi", False, True), ("physics", True, True), ("icl", True, True)]

    assert saved_setup("bench").setup.counts_per_turn == 4096
    assert sorted(icl.list_examples()) == ["slide", "slide 2", "slide 3", "slide 4"]
    for example in map(icl.load_example, icl.list_examples()):
        np.testing.assert_array_equal(example.prompt.iq_a, chirp.iq_a)
        assert (example.run.gains, example.run.feedforward_a.any()) == (chirp.gains, True)
    assert [(model.name, model.examples, model.active) for model in icl.list_models()] == [("slide", 4, True)]


def test_a_finetune_of_version_1_is_rebuilt_once_and_predicts(old_home, predict, released, monkeypatch):
    before = contents(old_home)
    first = json.loads(predict("--model", "slide").stdout)
    assert "rebuilt from 4 of its 4 examples" in first["warnings"][0]
    assert first["model_hash"] != load_motor_model().content_hash
    (listed,) = icl.list_models()
    assert listed.base_hash == load_motor_model().content_hash
    assert all(path.read_bytes() == data for path, data in before.items() if path.name != "adopted.json")

    monkeypatch.delattr(saved_models, "finetune")
    chirp, move = icl.load_capture(released / "chirp.csv"), icl.load_profile(released / "move.csv")
    table, old = icl.predict(chirp, move, model="slide"), icl.load_table(released / "table.json")
    assert table.model_hash == first["model_hash"]
    assert np.corrcoef(table.iq_a, np.interp(table.time_s, old.time_s, old.iq_a))[0, 1] > 0.9


@pytest.mark.parametrize("better", [True, False])
def test_a_rebuilt_finetune_stays_in_use_only_if_it_is_still_better(old_home, judged, tuned, better):
    judged(tuned, better)
    assert (open_model(icl.active_model()).model is load_motor_model()) != better
    assert models.name_in_use() == ("slide" if better else "bundled")
    assert run("models", "use", "slide").exit_code == 0
    assert open_model(icl.active_model()).model is not load_motor_model()


def test_only_the_examples_that_predate_it_are_used(home, tuned):
    tuned.save(path := home / "old.safetensors")
    record = read_record(path).model_copy(update={"examples_file": None, "examples": 3})
    for name, age_s in (("older", 300), ("old", 200), ("motor", 100), ("motor", 50), ("later", 0)):
        saved = icl.save_example(replace(tuned.taught[0], name=name))
        os.utime(home / "examples" / f"{saved}.icltune", (time.time() - age_s,) * 2)
    record = record.model_copy(update={"created": datetime.now(UTC) - timedelta(seconds=20)})
    for copy in home.glob("*.icltune"):
        copy.unlink()
    assert [example.name for example in examples_behind(path, record)] == ["older", "old", "motor 2"]


def test_without_its_examples_it_says_so_in_one_line(old_home, predict):
    for name in icl.list_examples():
        delete_example(name)
    for refused in (predict("--model", "slide"), run("models", "use", "slide")):
        assert (refused.exit_code, refused.stderr.count("\n")) == (1, 1)
        assert "its examples are gone" in refused.stderr
    result = json.loads(predict().stdout)
    assert result["model_hash"] == load_motor_model().content_hash
    assert "its examples are gone" in result["warnings"][0]


def test_a_new_finetune_carries_its_examples_to_the_next_base(tuned, judged, home):
    assert icl.keep(tuned, "mine")
    rewrite(icl.active_model(), config=network.finetune_config("an earlier base"))
    calls = judged(tuned, True)
    assert open_model(icl.active_model()).model is not load_motor_model()
    for used, taught in zip(calls[0], tuned.taught, strict=True):
        np.testing.assert_array_equal(used.run.iq_a, taught.run.iq_a)
        assert used.prompt.notes == taught.prompt.notes
    models.delete_model("mine")
    assert [path.name for path in contents(home)] == ["adopted.json"]


def test_a_finetunes_hash_covers_the_feature_codes_version(tuned, tmp_path, monkeypatch):
    tuned.save(tmp_path / "now.safetensors")
    monkeypatch.setattr(network, "VERSION", network.VERSION + 1)
    tuned.save(tmp_path / "next.safetensors")
    monkeypatch.undo()
    assert len({load_checkpoint(path).content_hash for path in tmp_path.glob("*.safetensors")}) == 2
    with pytest.raises(OutdatedModel):
        load_motor_model(tmp_path / "next.safetensors")


def test_a_whole_old_model_is_rebuilt_only_if_it_was_a_finetune(old_home, judged, tuned, tmp_path):
    path, config = icl.active_model(), {"head": {"width": 160}}
    save_checkpoint(tmp_path / "trained.safetensors", MOTOR_KIND, load_checkpoint(path).tensors, config, {})
    with pytest.raises(OutdatedModel, match="Train it again"):
        open_model(tmp_path / "trained.safetensors")
    rewrite(path, kind=MOTOR_KIND, config=config)
    calls = judged(tuned, True)
    assert (open_model(path).name, len(calls[0])) == ("slide", 4)


def test_a_newer_finetune_is_refused(old_home):
    rewrite(path := icl.active_model(), version=3)
    with pytest.raises(ModelError, match="newer icltune"):
        open_model(path)


@pytest.mark.parametrize(
    ("change", "applied", "notice"),
    [
        (lambda chirp: chirp, True, None),
        (lambda chirp: noted(chirp, chip_position_per_turn=4096), False, "count per turn is 4096, not 40000"),
        (lambda chirp: noted(chirp, rig="stepper"), False, "emulated rig is stepper"),
        (lambda chirp: replace(chirp, source="measured"), False, "measured, not emulated"),
        (lambda chirp: replace(chirp, source="imported", notes={}), True, "does not say which machine"),
    ],
)
def test_by_default_a_finetune_serves_only_the_set_up_of_its_examples(released, tuned, change, applied, notice):
    icl.keep(tuned, "mine")
    capture, notices = change(icl.load_capture(released / "chirp.csv")), []
    known = icl.identify(capture, icl.active_model(), job=icl.Job(on_notice=notices.append))
    assert known.model_hash == (tuned.model if applied else load_motor_model()).content_hash
    assert [notice in each for each in notices] == [True] * bool(notice)


def test_by_name_it_serves_any_capture_with_a_warning(released, tuned, predict, tmp_path):
    icl.keep(tuned, "mine")
    icl.save_capture(other := tmp_path / "other.csv", noted(icl.load_capture(released / "chirp.csv"), rig="bldc"))
    with pytest.warns(UserWarning, match="another set-up"):
        assert icl.identify(icl.load_capture(other), "mine").model_hash == tuned.model.content_hash
    result = json.loads(predict(prompt=other).stdout)
    assert result["model_hash"] == load_motor_model().content_hash
    assert "another set-up" in result["warnings"][0]
