"""Logs in, moves, plots and a simulated comparison."""

import numpy as np
import pytest
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication, QMessageBox

from icl_app.widgets.number import NumberField
from icl_core.files.read.load import load_table
from icl_core.signals.moves import ALL_MOVES
from icl_core.signals.units import RPM
from icl_core.workflow.exporting.other_drives import drive_settings


def test_a_missing_unit_is_asked_for_and_never_guessed(user, write_log, log_columns):
    user.will_answer(write_log("Time [ms];Speed;Iq (A)"))
    user.press("Import a log…")
    dialog = QApplication.activeModalWidget()
    assert "No unit is given for column 'Speed'" in dialog.message.text
    assert not dialog.import_button.isEnabled()
    np.testing.assert_allclose(dialog.plot.traces[0].y, log_columns[:, 1])
    user.choose("Motion unit", "rpm")
    user.wait(dialog.import_button.isEnabled)
    user.press("Import")
    assert user.page.key == "predict"
    np.testing.assert_allclose(user.bench.document.prompt[0].velocity_rad_s, log_columns[:, 1] * RPM)
    assert user.page.recommendation.text.startswith("Use the model")


def test_a_real_log_reaches_a_prediction_through_the_dialog(user, measured_data):
    user.open_file(measured_data / "raw-logs" / "odrive-characterization-chirp.csv")
    dialog = QApplication.activeModalWidget()

    def then(*_):
        user.wait(lambda: dialog.analyst.idle)

    def type_unit(box, text):
        box.setEditText(text)
        then(box.lineEdit().editingFinished.emit())

    then(user.choose("Time column", 1))
    type_unit(dialog.time_unit, "1/8000s")
    then(user.choose("Current column", 2))
    then(user.enter("From", 1.5))
    then(user.enter("To", 4.6))
    user.press("Import")
    assert user.page.plot.rows["current"].unit.name == "V"
    user.press("Skip to Export")
    user.choose("Format", ".h")
    assert not user.window.footer.primary.isEnabled()
    assert "amperes" in user.hint


@pytest.mark.parametrize(("scale", "words"), [((1, 0, 1), "never moved"), ((1, 1, -1), "sign")])
def test_a_useless_log_gives_its_cause(user, write_log, scale, words):
    user.open_file(write_log(scale=np.array(scale)))
    user.press("Import")
    assert user.page.recommendation.tone == "error"
    assert words in user.page.recommendation.text
    assert not user.window.footer.primary.isEnabled()


def test_an_empty_or_missing_file_gives_a_message(user, tmp_path):
    (tmp_path / "empty.csv").touch()
    for name in ("empty.csv", "missing.csv"):
        user.open_file(tmp_path / name)
        assert user.page.banner.tone == "error"
        assert name in user.page.banner.text
        assert "unexpected" not in user.page.banner.text


def test_compare_and_tune_are_simulated_and_say_so(offline):
    offline.press("Next: Compare", "Simulate")
    assert "(simulated)" in offline.page.verdict.text
    assert "flatters the model" in offline.page.note.text()
    offline.go("tune")
    offline.press("Simulate")
    assert "not been tried" in offline.page.verdict.text
    assert "Well-tuned PI · simulated" in offline.page.plot.legend.buttons
    assert offline.bench.document.tuned_gains is None


def test_every_kind_of_move_is_predicted_and_follows_its_edits(offline):
    for kind in ALL_MOVES:
        offline.choose("Kind of move", kind)
        assert offline.bench.document.move.kind == kind
        assert len(offline.page.plot.rows["current"].traces) == 3
    offline.choose("Kind of move", "points")
    offline.page.editor.points.table.item(2, 1).setText("123,5")
    offline.settle()
    assert offline.bench.document.move.velocity_rad_s[2] == pytest.approx(123.5 * RPM)
    offline.page.editor.points.table.item(2, 1).setText("fast")
    offline.settle()
    assert offline.page.banner.text == "'fast' is not a number."
    assert offline.page.editor.points.table.item(2, 1).text() == "123.5"

    offline.choose("Kind of move", "ramp")
    offline.enter("Speed", 3000)
    assert offline.page.plot.rows["velocity"].traces["Target"].y.max() == pytest.approx(3000 * RPM)
    assert "The move reaches 3000 rpm" in offline.page.warnings.text
    assert "Beyond the capture" in offline.page.plot.legend.buttons
    offline.enter("Ramp time", 0)
    assert "above zero" in offline.page.banner.text
    assert offline.find(NumberField, "Ramp time").value() == 0.4


def test_changing_the_unit_converts_the_values_and_leaves_the_move(offline):
    offline.choose("Kind of move", "trapezoid")
    offline.enter("Speed", 300)
    move = offline.bench.document.move
    offline.press("rad/s")
    assert offline.find(NumberField, "Speed").text() == "31.416 rad/s"
    assert offline.bench.document.move == move
    with pytest.raises(LookupError, match="State the lead"):
        offline.click("mm/s")


def test_a_move_from_a_file_keeps_its_rows_and_is_never_overwritten(offline, tmp_path):
    time_s = np.arange(201) / 100
    rows = np.column_stack([time_s, 20 * np.sin(np.pi * time_s) ** 2])
    np.savetxt(tmp_path / "move.csv", rows, delimiter=",", header="time_s,velocity_rad_s", comments="")
    before = (tmp_path / "move.csv").read_bytes()
    offline.open_file(tmp_path / "move.csv")
    offline.press("Import", "Skip to Export")
    offline.will_answer(tmp_path / "move.csv", QMessageBox.StandardButton.Yes)
    offline.press("Export…")
    assert "one of the inputs" in offline.page.banner.text
    assert (tmp_path / "move.csv").read_bytes() == before

    offline.will_answer(tmp_path / "table.csv")
    offline.press("Export…")
    np.testing.assert_allclose(load_table(tmp_path / "table.csv").velocity_rad_s, rows[:, 1], atol=1e-9)


def test_plots_share_their_time_read_out_toggle_and_save(offline, tmp_path):
    plot = offline.page.plot
    velocity, current = plot.rows["velocity"].item, plot.rows["current"].item
    current.setXRange(0.5, 0.7, padding=0)
    assert velocity.viewRange()[0] == pytest.approx([0.5, 0.7], abs=0.005)

    plot.point_at(current.vb.sceneBoundingRect().center())
    assert "Physics · predicted" in plot.readout.text()
    offline.press("Physics · predicted")
    plot.point_at(current.vb.sceneBoundingRect().center())
    assert "Physics" not in plot.readout.text()

    offline.will_answer(tmp_path / "plot.png")
    offline.press("Save image…")
    assert QImage(str(tmp_path / "plot.png")).width() == 2 * plot.width()


def test_a_removed_capture_can_be_brought_back(offline):
    offline.go("capture")
    offline.press("Remove")
    assert offline.states["predict"] == "waiting"
    offline.press("Undo")
    assert offline.states["predict"] == "done"


def test_the_dialog_offers_what_an_awkward_log_needs(user, tmp_path, log_columns):
    rows = [";".join(map(str, row)) for row in log_columns]
    rows[50] = rows[50].rpartition(";")[0] + ";"
    (tmp_path / "log.csv").write_text("\n".join(["Time [ms];Speed [rpm];Iq (A)", *rows[:40], *rows]))
    user.open_file(tmp_path / "log.csv")
    dialog = QApplication.activeModalWidget()
    assert "two runs" in dialog.message.text
    assert not dialog.fill.isVisible()
    user.choose("Run", 2)
    user.wait(dialog.fill.isVisible)
    assert "is empty" in dialog.message.text
    user.choose("Between values", "hold")
    user.wait(dialog.import_button.isEnabled)
    assert "were held" in dialog.message.text
    user.press("Import")
    assert list(user.bench.document.prompt[0].iq_a[49:52]) == list(log_columns[[49, 49, 51], 2])


def test_a_move_from_a_file_keeps_its_stated_position(offline, tmp_path):
    (tmp_path / "move.csv").write_text("time_s,velocity_rad_s,position_rad\n0,0,5\n1,2,6\n2,0,7\n")
    offline.page.import_move(tmp_path / "move.csv")
    offline.settle()
    offline.press("Import")
    prediction = offline.bench.prediction.latest
    for move in (prediction.profile, prediction.tables["physics"]):
        assert np.interp([0, 0.5, 2], move.time_s, move.position_rad) == pytest.approx([5, 5.25, 7])


def test_a_linear_log_of_force_needs_no_lead(user, write_log):
    user.will_answer(write_log("Time [ms];Speed [mm/s];Force [N]"))
    user.press("Import a log…")
    assert QApplication.activeModalWidget().plot.rows["velocity"].unit.name == "mm/s"
    user.press("Import")
    assert user.bench.units.speed.name == "mm/s"
    user.go("tune")
    assert user.page.kp.text().endswith(" N·s/m")
    user.go("machine")
    assert dict(user.page.facts.rows)["Inertia"].split()[1] == "kg"


def test_a_torque_constant_shows_the_inertia_in_kg_m2(user, write_log):
    user.will_answer(write_log("Time [ms];Speed [rpm];Iq (A)"))
    user.press("Import a log…")
    dialog = QApplication.activeModalWidget()
    user.enter("Torque constant", 0.05)
    user.wait(dialog.import_button.isEnabled)
    user.press("Import")
    user.go("machine")
    assert dict(user.page.facts.rows)["Inertia"].split()[1] == "kg·m²"


def test_a_typed_unit_is_kept_and_labels_every_page(user, write_log, qtbot):
    user.open_file(write_log("Time [ms];Speed [rpm];Effort"))
    dialog = QApplication.activeModalWidget()
    user.choose("Current column", 3)
    user.wait(lambda: dialog.analyst.idle)
    qtbot.keyClicks(dialog.current_unit, "N")
    dialog.current_unit.lineEdit().editingFinished.emit()
    user.wait(dialog.import_button.isEnabled)
    user.press("Import", "Next: Compare", "Simulate")
    assert user.page.plot.rows["current"].unit.name == "N"
    user.page.tabs.setCurrentWidget(user.page.plot)
    assert "RMS effort (N)" in user.page.table.headings
    user.go("tune")
    user.press("Simulate")
    assert user.page.plot.rows["current"].unit.name == "N"
    assert user.page.kp.text().endswith(" N·s/rad")


def test_settings_for_another_drive_ask_for_the_torque_constant_and_are_copied(offline):
    offline.press("Skip to Export")
    offline.choose("What to export", "other-drive")
    assert "torque constant" in offline.hint
    assert "--" not in offline.hint
    assert offline.states["export"] == "waiting"
    offline.enter("Torque constant", 0.05)
    offline.press("Copy")
    known = offline.bench.analysis.value.identification
    assert QApplication.clipboard().text() == drive_settings("odrive", known, torque_constant_nm_a=0.05)


def test_typed_gains_are_judged_and_unstable_ones_go_no_further(offline):
    offline.go("tune")
    page, kp = offline.page, offline.page.kp.si
    proposed = dict(page.facts.rows)
    assert page.verdict.tone == "good"
    assert float(proposed["Phase margin"].rstrip("°")) >= page.phase.si - 1
    margin = page.loops["Open loop"].rows["phase"].traces["Margins"]
    assert np.ptp(margin.y) == pytest.approx(float(proposed["Phase margin"].rstrip("°")), abs=0.5)
    assert page.loops["Step"].traces[-1].y[-1] == pytest.approx(1, abs=0.15)
    offline.enter("kp", 30 * kp)
    assert page.verdict.tone == "error"
    assert "unstable" in offline.hint
    assert not offline.window.footer.primary.isEnabled()
    offline.press("Reset")
    assert dict(page.facts.rows) == proposed
