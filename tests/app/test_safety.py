"""A drive on a port: nothing moves unasked, and everything that should stop the motor does."""

import multiprocessing

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QMessageBox

from icl_core.emulator import Board, Fault
from icl_core.files.project.recovery import abandoned


def test_a_real_drive_moves_only_after_limits_origin_and_a_click(user, plug_in):
    user.connect_emulator()
    user.press("Disconnect")
    emulator = plug_in("slide", "uart")
    user.connect_port()
    assert not user.window.status.emulated.isVisible()
    assert user.hint.startswith("State the maximum speed, the maximum current and the travel.")
    user.press("rad/s")
    user.enter("Maximum speed", 40)
    user.enter("Maximum current", 2.5)
    user.enter("Lead per turn", 40)
    user.choose("Travel", "limited")
    user.enter("From", -300)
    user.enter("To", 300)
    user.press("Apply limits")
    assert user.bench.session.limits.travel_rad == pytest.approx((-47.124, 47.124), rel=1e-4)
    user.press("Confirm origin")
    assert emulator.truth.switch_ons == ()
    user.press("Run the check")
    assert user.states["connect"] == "done"

    user.enter("Maximum current", 1.0)
    user.go("capture")
    assert user.hint == "State and apply the limits on the Connect page first."
    assert not user.window.footer.primary.isEnabled()


def test_a_double_click_on_next_does_not_start_the_motor(user, machine, qtbot):
    runs = len(machine.truth.switch_ons)
    qtbot.mouseClick(user.window.footer.primary, Qt.MouseButton.LeftButton)
    user.settle()
    qtbot.mouseDClick(user.window.footer.primary, Qt.MouseButton.LeftButton)
    user.settle()
    assert user.window.footer.primary.text() == "Capture"
    assert len(machine.truth.switch_ons) == runs


@pytest.mark.parametrize("way", ["STOP", "Cancel", "Esc"])
def test_stopping_switches_off_and_keeps_the_samples(user, machine, qtbot, way):
    user.start_long_chirp()
    user.wait(lambda: "live" in user.window.status.motor.text())
    assert not user.window.menuBar().isEnabled()
    assert user.page.signals.rows["current"].item.viewRange()[1][1] < 5  # not the scale of the preview's travel
    if way == "Esc":
        user.window.activateWindow()
        user.wait(user.window.isActiveWindow)
        qtbot.keyClick(user.window, Qt.Key.Key_Escape)
    else:
        user.click(way)
    user.settle()
    assert not machine.truth.powered
    assert "off" in user.window.status.motor.text()
    assert user.page.banner.text.startswith("Stopped. The motor is off.")
    (capture,) = user.bench.document.project.captures.values()
    assert capture.partial
    assert 1 < capture.duration_s < 149
    assert user.bench.document.prompt == []


def test_closing_during_a_run_stops_the_motor_before_it_asks(user, machine):
    user.start_long_chirp()
    powered_at_question = []

    def answer():
        if isinstance(box := QApplication.activeModalWidget(), QMessageBox):
            powered_at_question.append(machine.truth.powered)
            box.button(QMessageBox.StandardButton.Discard).click()
        return not user.window.isVisible()

    with user.repeating(10, answer):
        user.window.close()
        user.wait(lambda: not user.window.isVisible())
    assert powered_at_question == [False]
    assert abandoned() == []


def test_a_lost_link_is_shown_and_reconnecting_asks_again(user, machine, plug_in):
    machine.inject(Fault("disconnect", at_s=machine.truth.time_s + 3))
    user.press("Next: Capture", "Capture")
    assert user.page.banner.tone == "error"
    assert "Check the cable" in user.page.banner.text
    assert user.window.status.health.text() == "Fault"
    assert "off" not in user.window.status.motor.text()

    user.go("connect")
    emulator = plug_in("bldc", "uart")
    user.press("Reconnect")
    assert user.page.limits.current.si == 2
    user.press("Apply limits")
    assert emulator.truth.switch_ons == ()


def test_a_fault_is_named_in_place_and_in_the_status_strip(user, machine):
    machine.inject(Fault("over-voltage", at_s=machine.truth.time_s + 3))
    user.press("Next: Capture", "Capture")
    assert "supply" in user.page.banner.text
    assert "supply" in user.window.status.health.toolTip()
    assert user.window.sidebar.steps["capture"].state.kind == "failed"
    assert not machine.truth.powered


def test_a_real_machine_gets_feedforward_at_reduced_gain_first(user, machine):
    user.press("Next: Capture", "Capture", "Next: Predict", "Next: Compare", "PI as found", "PI + physics")
    user.page.repeats.setValue(1)
    user.press("Run comparison")
    assert list(user.page.live.runs) == ["trial", "icl"]
    assert "PI + model · measured" in user.page.plot.legend.buttons


def test_an_emulated_capture_from_a_file_is_not_played_on_a_real_machine(user, plug_in, tmp_path):
    user.capture()
    user.go("capture")
    user.will_answer(tmp_path / "chirp.csv")
    user.press("Save…")
    user.go("connect")
    user.press("Disconnect")
    plug_in("bldc", "uart")
    user.connect_port()
    user.state_limits()
    user.press("Run the check")
    user.open_file(tmp_path / "chirp.csv")
    user.press("Next: Compare")
    assert user.hint.startswith("The capture is not from a real machine.")


def test_a_corrected_set_up_can_be_kept_and_needs_a_new_check(user, machine):
    user.press("Correct…")
    user.enter("Shunt resistance", 3)
    user.write("Name of the set-up", "bench <b>")
    user.press("Save")
    user.choose("Start from", ("saved", "bench <b>"))
    user.press("Apply to the drive")
    assert user.bench.session.info.setup.shunt_ohm == pytest.approx(3e-3)
    assert user.window.footer.primary.text() == "Run the check"


def test_a_factory_board_is_led_through_its_set_up_and_safe_gains(user, plug_in):
    plug_in("bldc", "uart", board=Board(commissioned=False))
    user.connect_port()
    assert "2.5 times the stated current" in user.page.setup_notes.text
    assert "--" not in user.page.setup_notes.text
    user.press("Correct the set-up…")
    user.choose("Start from", ("preset", "QBL4208-61-04-013-1k"))
    user.enter("Shunt resistance", 3)
    user.press("Apply to the drive")
    user.state_limits()
    assert "aligns the encoder" in user.page.check_notes.text
    user.press("Run the check", "Use safe gains", "Next: Capture", "Capture")
    assert user.states["capture"] == "done"


def test_a_wrong_port_gives_a_message(user, tmp_path):
    user.choose("Device", "other")
    user.write("Port", str(tmp_path / "ttyACM9"))
    user.press("Connect")
    assert user.page.banner.tone == "error"
    assert "ttyACM9" in user.page.banner.text
    assert user.window.footer.primary.isEnabled()


def test_closing_while_the_real_time_emulator_runs_leaves_no_process(user):
    before = set(multiprocessing.active_children())
    user.click("Connect")
    user.wait(lambda: user.bench.session or not user.bench.activity)
    assert len(set(multiprocessing.active_children()) - before) == 2
    user.window.close()
    user.wait(lambda: not user.window.isVisible())
    assert set(multiprocessing.active_children()) <= before


def test_a_table_beyond_the_limits_is_flagged_without_a_drive_and_saved_only_on_request(user, tmp_path):
    user.capture()
    user.go("connect")
    user.press("Disconnect")
    user.go("predict")
    user.choose("Kind of move", "ramp")
    user.enter("Speed", 1200)
    user.settle()
    assert "the limit is" in user.page.warnings.text
    user.press("Skip to Export")
    user.will_answer(QMessageBox.StandardButton.Cancel)
    user.press("Export…")
    assert user.states["export"] == "ready"
    user.will_answer(QMessageBox.StandardButton.Yes, tmp_path / "table.csv")
    user.press("Export…")
    assert (user.page.banner.tone, (tmp_path / "table.csv").exists()) == ("warning", True)
