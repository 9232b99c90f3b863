import copy
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from icl_core.bench.finetuning import examples_of, gain, player_of
from icl_core.errors import Cancelled, CaptureError, InputError, ModelError
from icl_core.jobs import Job
from icl_core.library import models
from icl_core.model.checkpoint import bundled_weights
from icl_core.model.motor.network import load_motor_model
from icl_core.signals import Capture, Limits
from icl_core.sim.family import FIRST_DEVELOPMENT_SEED, benchmark_case, held_out_case
from icl_core.training.finetune import LAYERS
from icl_core.training.motor.labels import slope_rows
from icl_core.workflow.learning.examples import (
    EXAMPLES,
    Example,
    collect_examples,
    delete_example,
    list_examples,
    load_example,
    play_examples,
    save_example,
)
from icl_core.workflow.learning.finetune import finetune
from icl_core.workflow.learning.finetune_targets import lessons_from
from icl_core.workflow.predict import identify
from icl_core.workflow.saved_models import keep
from icl_core.workflow.tune import design_pi

SEED = FIRST_DEVELOPMENT_SEED


@pytest.fixture(scope="module")
def unfamiliar():
    return held_out_case("maxwell-friction", SEED)


@pytest.fixture(scope="module")
def examples(unfamiliar):
    return examples_of(unfamiliar, SEED, 10)


@pytest.fixture(scope="module")
def tuned(examples):
    return finetune(examples)


@pytest.mark.parametrize("method", LAYERS)
def test_one_layer_changes_and_the_held_out_error_falls(examples, method):
    base = load_motor_model()
    before = {name: tensor.clone() for name, tensor in base.state_dict().items()}
    reports = []
    result = finetune(examples, method=method, job=Job(on_progress=reports.append))
    changed = [name for name, tensor in result.model.state_dict().items() if not torch.equal(tensor, before[name])]
    assert changed
    assert all(name.startswith(LAYERS[method].name) for name in changed)
    assert all(torch.equal(tensor, before[name]) for name, tensor in base.state_dict().items())
    assert tuple(report.value for report in reports if report.value is not None) == result.losses
    assert len(result.losses) == 20
    assert result.after < result.before
    assert len(result.held_out_losses) == 20
    assert result.held_out_losses[-1] == pytest.approx(result.after)


@pytest.mark.parametrize("method", LAYERS)
def test_tracking_improves_on_new_moves(method):
    gains = []
    for seed in range(SEED, SEED + 3):  # one rig alone may have little to learn
        case = held_out_case("maxwell-friction", seed)
        gains.append(gain(finetune(examples_of(case, seed, 10), method=method).model, {seed: case}, method))
    assert np.prod(gains) ** (1 / 3) > 1.02


@pytest.mark.filterwarnings("ignore:The capture does not say which machine")
def test_a_better_model_is_adopted_and_going_back_is_one_step(tuned, unfamiliar, move):
    assert keep(tuned, "my rig")
    (saved,) = models.list_models()
    assert (saved.name, saved.active, saved.base_hash) == ("my rig", True, load_motor_model().content_hash)
    assert saved.path.stat().st_size < 200_000
    loaded, in_memory = (identify(unfamiliar.capture, model) for model in (models.active_model(), tuned.model))
    np.testing.assert_array_equal(loaded.table(move).iq_a, in_memory.table(move).iq_a)
    assert (models.go_back(), models.active_model(), models.can_go_back()) == (None, None, False)


@pytest.mark.filterwarnings("ignore:The capture does not say which machine")
def test_with_a_machine_at_hand_only_a_finetune_that_wins_there_is_adopted(tuned, unfamiliar):
    spoilt, notices = copy.deepcopy(tuned.model), []
    with torch.no_grad():
        spoilt.head.finish.write[-1].bias += 3
    player, job = player_of(unfamiliar, SEED), Job(on_notice=notices.append)
    assert not keep(replace(tuned, model=spoilt), "spoilt", player=player, job=job)
    assert keep(tuned, "mine", player=player, job=job)
    assert {model.name: model.active for model in models.list_models()} == {"spoilt": False, "mine": True}
    assert sum("4 new moves" in notice for notice in notices) == 2


def test_a_model_that_is_no_better_is_saved_but_not_adopted(tuned, examples):
    assert not keep(replace(tuned, better=False), "mine")
    assert keep(tuned, "mine")
    assert not keep(replace(finetune(examples, epochs=1), better=True), "mine")
    assert [(model.name, model.active) for model in models.list_models()] == [
        ("mine", False),
        ("mine 2", True),
        ("mine 3", False),
    ]
    models.delete_model("mine 2")
    assert models.active_model() is None


def test_runs_that_teach_nothing_true_are_not_called_better(examples):
    rng = np.random.default_rng(0)
    scrambled = [
        replace(example, run=replace(example.run, feedforward_a=example.run.feedforward_a * rng.uniform(1.5, 2)))
        if index % 5 != 1
        else example
        for index, example in enumerate(examples)
    ]
    assert not finetune(scrambled, epochs=5).better


def bare(log):
    return Capture(log.time_s, log.velocity_rad_s, log.iq_a)


def test_one_pair_of_bare_logs_teaches_a_drag_that_the_chirp_did_not_show(player, case, known, move):
    player.rig = replace(case.rig, plant=case.rig.plant._replace(drag_nm_s2_rad2=case.rig.plant.drag_nm_s2_rad2 + 3))
    (example,) = play_examples(player, known, 1, gains=design_pi(case.capture).gains, method="physics", first=1)
    result = finetune([Example(bare(example.prompt), bare(example.run))], epochs=60)
    assert result.better
    assert "the end of the run" in result.sentence
    assert gain(result.model, {SEED: replace(case, rig=player.rig)}, "icl") > 1.05


def test_bare_logs_with_nothing_new_are_not_called_better(player, case, known):
    """Taken at their word, their noise at rest and their sampled current look like a large gain and do harm."""
    examples = play_examples(player, known, 4, gains=design_pi(case.capture).gains, method="physics")
    result = finetune([replace(example, run=bare(example.run)) for example in examples])
    assert not result.better
    assert gain(result.model, {SEED: case}, "icl") > 0.9


@pytest.mark.parametrize("seed", range(SEED + 500, SEED + 503))
def test_finetuning_does_no_harm(seed):
    """On any rig, whether or not it has something to learn. The seeds were drawn before they were first run."""
    case = benchmark_case(seed)
    result = finetune(examples_of(case, seed, 4))
    assert gain(result.model, {seed: case}, "icl") > (0.97 if result.better else 0.9)


def test_a_lesson_eases_the_resting_current_as_a_prediction_does(examples):
    (lesson,) = lessons_from(examples[:1], load_motor_model())
    machine, table_a = identify(examples[0].prompt).learned, lesson.table.iq_a
    move = machine.fine_move(lesson.table)
    uneased_a = machine.rendered(machine.effort(machine.motion(lesson.table, move), ease=False), move)
    assert np.abs(uneased_a * lesson.prompt.effort_a - table_a).max() > 0.02 * np.ptp(table_a)
    missed_a = slope_rows(machine, lesson.table, table_a)[:, -1] * lesson.prompt.effort_a
    np.testing.assert_allclose(missed_a, 0, atol=1e-6 * np.ptp(table_a))


def test_cancelling_leaves_the_saved_models_intact(tuned, examples, home):
    keep(tuned, "mine")
    files = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}
    job = Job(on_progress=lambda progress: progress.value and job.cancel.set())
    with pytest.raises(Cancelled):
        finetune(examples, job=job)
    assert files == {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}


def test_dying_in_mid_write_leaves_the_saved_models_intact(tuned, examples):
    keep(tuned, "mine")
    path, name = models.active_model(), save_example(examples[0])
    saved = path.read_bytes()
    arguments = ["finetune", "--example", name, "--epochs", "1", "--out", str(path)]
    script = f"import os; os.fsync = lambda _: os._exit(9); from icl_core.cli.main import cli; cli({arguments!r})"
    assert subprocess.run([sys.executable, "-c", script], check=False, capture_output=True).returncode == 9
    assert path.read_bytes() == saved
    assert [model.name for model in models.list_models()] == ["mine"]


def test_the_bundled_model_is_never_overwritten(tuned, tmp_path, monkeypatch):
    copy = tmp_path / "motor.safetensors"
    copy.write_bytes(bundled_weights("motor").read_bytes())
    monkeypatch.setattr("icl_core.workflow.learning.finetune.bundled_weights", lambda _: copy)
    with pytest.raises(InputError, match="never changed"):
        tuned.save(copy)


def test_bad_requests_are_refused(examples):
    still = replace(examples[0].run, velocity_rad_s=np.zeros(len(examples[0].run)))
    for given, options in (([], {}), (examples, {"method": "physics"}), (examples, {"epochs": 0})):
        with pytest.raises(InputError):
            finetune(given, **options)
    with pytest.raises(CaptureError, match="never changes"):
        finetune([replace(examples[0], run=still)])


def test_collected_examples_fit_the_limits_and_are_saved(player, known):
    player.limits = Limits(1.0, 100.0, (-0.1, 0.2))
    collected = collect_examples(player, known, 4, name="axis")
    assert list_examples() == [example.name for example in collected] == ["axis", "axis 2", "axis 3", "axis 4"]
    for _, table, _ in player.played:
        assert np.abs(table.velocity_rad_s).max() <= 1.0
        assert np.ptp(table.position_rad) <= 0.3
        assert table.position_rad[-1] == pytest.approx(0, abs=1e-3)
    np.testing.assert_array_equal(load_example("axis 2").run.iq_a, collected[1].run.iq_a)
    delete_example("axis")
    with pytest.raises(InputError, match="axis 2, axis 3"):
        load_example("axis")


@pytest.mark.parametrize("name", ["", "../up", "a/b", ".hidden", "nul", "trailing.", "x" * 100, "line\n"])
def test_names_that_are_no_plain_file_names_are_refused(name):
    with pytest.raises(InputError, match="cannot name a file"):
        EXAMPLES.new_path(name)


def test_no_finetune_can_pass_for_the_bundled_model():
    assert models.MODELS.new_path("Bundled").stem == "Bundled 2"


def test_a_newer_list_of_adopted_models_is_refused():
    (models.MODELS.folder / "adopted.json").write_text(json.dumps({"version": 2}))
    with pytest.raises(ModelError, match="newer icltune"):
        models.active_model()
