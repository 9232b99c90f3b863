"""Positioning moves and a sprung load, from the editor to the table."""

import numpy as np
import pytest
from PySide6.QtWidgets import QSpinBox

from icl_app.widgets.number import NumberField
from icl_core.files.read.load import load_table


def scores(page, view):
    page.tabs.setCurrentIndex(["Motor", "Position", "Load"].index(view))
    return {row[0]: dict(zip(page.table.headings, row, strict=True)) for row in page.table.rows}


def test_a_point_to_point_move_is_typed_in_degrees_and_restated_by_its_limits(offline):
    offline.choose("Kind of move", "point-to-point")
    offline.enter("Distance", 720)
    offline.enter("Duration", 0.8)
    offline.press("Start where the axis is")
    offline.enter("Start", -90)
    timed = offline.bench.prediction.value.profile
    assert np.degrees(timed.position_rad[[0, -1]]) == pytest.approx([-90, 630])
    offline.choose("Timed by", "limits")
    assert offline.find(NumberField, "Speed").text() == "200 rpm"
    np.testing.assert_allclose(offline.bench.prediction.value.profile.position_rad, timed.position_rad, atol=1e-6)
    offline.enter("Jerk", 0)
    assert offline.bench.document.move.jerk_rad_s3 is None

    offline.choose("Kind of move", "targets")
    offline.press("Add a target")
    offline.page.editor.targets.table.item(3, 0).setText("45")
    offline.settle()
    assert np.degrees(offline.bench.prediction.value.profile.position_rad[-1]) == pytest.approx(45)


def test_a_file_of_positions_is_a_move(offline, tmp_path):
    (tmp_path / "move.csv").write_text("Time [s],Position [deg]\n0,10\n1,370\n1.5,370\n")
    offline.open_file(tmp_path / "move.csv")
    offline.press("Import")
    assert np.degrees(offline.bench.prediction.value.profile.travel_rad[-1]) == pytest.approx(360, abs=0.1)


def test_a_positioning_job_tracks_the_load_and_its_project_keeps_the_choices(user, tmp_path):
    user.capture("slide")
    assert (user.page.track.value, user.page.recommendation.tone) == ("motor", "warning")
    user.press("Next: Compare")
    user.find(QSpinBox, "Repeats").setValue(1)
    user.press("PI as found", "Run comparison")
    assert user.page.verdict.tone == "warning"
    user.press("Track the load", "Run comparison")
    assert user.page.verdict.tone == "good"
    assert user.page.verdict.text.startswith("PI + model tracks the load best")

    user.go("tune")
    user.press("Tune")
    area, phase = user.page.controls, user.page.loops["Open loop"].rows["phase"].traces
    assert area.widget().width() <= area.viewport().width()
    bar, curve = phase["Margins"], phase["New gains · predicted"]
    assert np.interp(bar.x[0], curve.x, curve.y) == pytest.approx(bar.y[1], abs=3)

    user.go("predict")
    user.choose("Kind of move", "targets")
    plain_s = user.bench.prediction.value.profile.duration_s
    user.choose("Shaping", "zvd")
    prediction = user.bench.prediction.value
    assert prediction.profile.duration_s == pytest.approx(plain_s + prediction.shaping.added_s, abs=0.005)
    assert "predicted ringing" in user.page.load_note.text()
    user.will_answer(tmp_path / "shaper.csv")
    user.press("Save impulses…", "Next: Compare")
    assert np.loadtxt(tmp_path / "shaper.csv", delimiter=",", skiprows=1)[:, 1].sum() == pytest.approx(1)
    user.press("Close the position loop", "Run comparison")
    played = user.bench.document.runs("compare")[-1]
    assert played.capture.gains.position_per_s == pytest.approx(user.page.position_gain.si, rel=0.05)
    user.enter("Window, ±", 5)
    assert scores(user.page, "Position")["PI + model"]["Into ±5.00 mm (ms)"] == "0"
    assert user.states["compare"] == "done"

    loads = scores(user.page, "Load")
    user.will_answer(tmp_path / "table.csv")
    user.press("Next: Export", "Export…")
    table = load_table(tmp_path / "table.csv")
    np.testing.assert_allclose(table.iq_a, played.table.iq_a, atol=1e-6)
    np.testing.assert_allclose(table.stated_position_rad, played.table.position_rad, atol=1e-6)

    before = user.bench.document.view.model_copy(deep=True), loads
    user.will_answer(tmp_path / "job.icltune")
    user.window.projects.save()
    user.settle()
    user.open_file(tmp_path / "job.icltune")
    assert (user.bench.document.view, user.states["compare"]) == (before[0], "done")
    user.go("predict")
    assert (user.page.track.value, user.page.shaper.value) == ("load", "zvd")
    user.go("compare")
    assert scores(user.page, "Load") == before[1]


def test_a_slow_stepper_is_told_of_cogging_and_runs_smoothly_with_its_map(user):
    user.capture("stepper")
    user.choose("Kind of move", "ramp")
    user.enter("Speed", 10)
    assert "cogging" in user.page.ripple_note.text()
    user.press("Go to Capture", "Sweep slowly", "Show the map")
    assert user.bench.document.view.prompt == ["Chirp", "Slow sweep"]
    assert "detents" in user.page.grade.text
    assert "faded out at" in user.page.grade.text
    assert user.page.ripple.orders.rows[0][0] == "200 a turn"
    user.go("compare")
    user.find(QSpinBox, "Repeats").setValue(1)
    user.press("PI as found", "Run comparison")
    physics, model = (float(row["RMS error (rpm)"]) for row in scores(user.page, "Motor").values())
    assert model < physics / 2.5
    user.go("export")
    assert "holds their average" in user.page.warnings.text
