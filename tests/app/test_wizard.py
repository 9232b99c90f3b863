"""The five steps and the three beyond them, against the emulator."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMessageBox, QSpinBox

from icl_app import theme
from icl_core.files.read.load import load_table
from icl_core.library import models
from icl_core.signals.methods import colour
from icl_core.workflow import saved_models
from icl_core.workflow.exporting.export import FORMATS

WIZARD = ("Connect", "Next: Capture", "Capture", "Next: Predict", "Next: Compare", "Run comparison", "Next: Export")


def test_eight_clicks_and_a_file_name_give_a_table(user, qtbot, tmp_path):
    user.press("Run in real time")
    user.will_answer(tmp_path / "table.csv")
    for text in (*WIZARD, "Export…"):
        assert user.window.footer.primary.text() == text
        qtbot.mouseClick(user.window.footer.primary, Qt.MouseButton.LeftButton)
        user.settle()

    compare = user.window.page_at("compare")
    errors = {row[0]: float(row[1].split(" ± ")[0]) for row in compare.table.rows}
    assert errors["PI + model"] < errors["PI + physics"] < errors["PI as found"]
    assert all("±" in cell or cell == "never" for row in compare.table.rows for cell in row[1:5])
    assert [run.method for run in user.bench.document.runs("compare")] == ["pi", "physics", "icl"] * 3
    assert {trace.name: trace.colour for trace in compare.plot.traces}["PI + model · emulated"] == theme.ink(
        colour("icl")
    )

    low, high = compare.plot.rows["error"].item.viewRange()[1]
    physics = compare.plot.rows["error"].traces["PI + physics · emulated"].y
    assert np.ptp(physics) > 0.5 * (high - low)

    table, played = load_table(tmp_path / "table.csv"), user.bench.document.runs("compare")[2].table
    np.testing.assert_allclose(table.velocity_rad_s, played.velocity_rad_s, atol=1e-6)
    np.testing.assert_allclose(table.iq_a, played.iq_a, atol=1e-9)
    assert set(list(user.states.values())[:5]) == {"done"}
    assert user.window.status.emulated.isVisible()
    assert "24.0 V" in user.window.status.readings.text()


def test_a_changed_input_marks_later_results_stale_until_it_is_changed_back(user):
    user.capture()
    user.choose("Kind of move", "ramp")
    hold_s = user.bench.document.move.hold_s
    user.press("Next: Compare")
    user.find(QSpinBox, "Repeats").setValue(1)
    user.press("Run comparison")
    user.go("predict")
    user.enter("Hold time", 1.0)
    assert user.states["compare"] == "stale"
    user.enter("Hold time", hold_s)
    assert user.states["compare"] == "done"
    user.go("capture")
    user.press("Capture again")
    user.go("compare")
    assert user.page.verdict.text == "Out of date. The capture has changed since this result was made."


def test_a_capture_of_another_rig_is_not_played(user):
    user.capture("bldc")
    user.go("connect")
    user.press("Disconnect")
    user.connect_emulator("slide")
    user.go("compare")
    with pytest.raises(LookupError, match="another drive or set-up"):
        user.click("Run comparison")
    assert (user.states["capture"], user.states["compare"]) == ("stale", "waiting")


def test_a_move_that_does_not_fit_is_refused_before_it_runs(user):
    user.capture("slide")
    user.choose("Kind of move", "trapezoid")
    user.enter("Distance", 900)
    assert user.page.warnings.tone == "error"
    assert "the travel is 800" in user.page.warnings.text
    user.go("compare")
    assert not user.window.footer.primary.isEnabled()
    assert "the travel is 800" in user.hint


def test_every_format_is_written_and_the_rounded_table_is_verified(user, tmp_path):
    user.capture()
    user.press("Skip to Export")
    user.enter("Playback rate", 50)
    for suffix in FORMATS:
        user.choose("Format", suffix)
        user.will_answer(tmp_path / f"out{suffix}")
        user.press("Export…")
        assert user.page.banner.tone == "good", user.page.banner.text
    assert load_table(tmp_path / "out.mat").period_s == pytest.approx(0.02)
    assert user.bench.document.project.model_hash in (tmp_path / "out.h").read_text(encoding="utf-8")

    user.press("Verify on the drive")
    assert user.page.verdict.text.startswith("At 50 Hz")
    assert "rad/s" not in user.page.verdict.text
    user.choose("What to export", "coefficients")
    user.press("Verify on the drive")
    assert user.page.verdict.text.startswith("At 50 Hz the filter tracks")
    user.choose("What to export", "icl")
    user.choose("Format", ".html")
    assert user.page.verdict.text.startswith("At 50 Hz the quantised table")
    user.enter("Playback rate", 100)
    assert user.page.verdict.text.startswith("Out of date")

    user.choose("What to export", "coefficients")
    user.choose("Format", ".json")
    user.will_answer(tmp_path / "coefficients.json")
    user.press("Export…")
    assert "ACCELERATION_FF_GAIN" in json.loads((tmp_path / "coefficients.json").read_text(encoding="utf-8"))["chip"]


def test_tuned_gains_and_a_refined_table_reach_compare_and_export(user):
    user.capture()
    user.go("tune")
    user.press("Tune", "Use the well-tuned gains")
    assert "VELOCITY_P" in dict(user.page.chip.rows)
    user.go("refine")
    user.find(QSpinBox, "Corrections, at most").setValue(2)
    user.press("Refine", "Keep as a finetuning example")
    assert len(user.page.errors.traces[0].y) == 3
    user.go("compare")
    user.find(QSpinBox, "Repeats").setValue(1)
    user.press("PI + physics", "PI + model", "PI + refined", "Run comparison")
    last, document = user.bench.document.runs("compare")[-1], user.bench.document
    assert last.table is document.refined_table
    assert last.capture.gains.kp_a_s_rad == pytest.approx(document.tuned_gains.kp_a_s_rad, rel=0.02)
    user.go("export")
    assert user.page.content.value == "refined"

    user.go("predict")
    user.choose("Kind of move", "sine")
    user.go("export")
    assert user.page.content.value == "icl"


def test_finetuning_can_be_cancelled_finished_and_undone(user):
    user.capture()
    user.go("finetune")
    user.find(QSpinBox, "Runs to collect").setValue(2)
    user.press("Collect examples")
    user.find(QSpinBox, "Epochs").setValue(1000)
    assert "the motor then plays" in user.hint
    user.click("Finetune")
    assert user.bench.activity.moves
    user.wait(lambda: user.page.loss.traces or not user.bench.activity)
    user.press("Cancel")
    assert user.page.banner.text == "Cancelled."
    assert models.list_models() == []

    user.find(QSpinBox, "Epochs").setValue(2)
    user.press("Finetune")
    assert [len(trace.y) for trace in user.page.loss.traces] == [2, 2]
    assert "held out" in user.page.verdict.text
    bundled_hash = models.list_models()[0].base_hash
    user.choose("Model in use", "my motor")
    assert user.bench.document.project.model_hash != bundled_hash
    user.press("Go back")
    assert user.bench.document.project.model_hash == bundled_hash

    user.choose("Model in use", "my motor")
    user.will_answer(QMessageBox.StandardButton.Yes)
    user.page.delete_model_button.click()
    user.settle()
    assert (models.list_models(), user.bench.model) == ([], None)


def test_an_old_finetune_is_rebuilt_as_a_job_and_kept_from_another_machine(old_home, user, monkeypatch):
    def finetune(examples, **options):
        activities.append(user.bench.activity)
        return replace(real(examples, **options | {"epochs": 1}), better=True)

    real, activities = saved_models.finetune, []
    monkeypatch.setattr(saved_models, "finetune", finetune)
    user.bench.use_adopted_model()
    user.capture("bldc")
    assert [(each.page, each.moves) for each in activities] == [("finetune", False)]
    assert "was rebuilt" in user.window.banner.text
    assert "another set-up than the finetune 'slide'" in user.page.warnings.text
    assert user.bench.document.project.model_hash == models.list_models()[0].base_hash
