"""Saving, opening and recovering."""

import json
import zipfile
from pathlib import Path

from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent
from PySide6.QtWidgets import QMessageBox

from icl_app.document import Document
from icl_core.files.project.archive import Project, load_project, save_project
from icl_core.files.project.recovery import abandoned
from icl_core.signals import PiGains

Button = QMessageBox.StandardButton


def save(user, path):
    user.will_answer(path)
    user.window.projects.save()
    user.settle()


def test_a_reopened_project_shows_the_same_results(user, new_user, tmp_path):
    user.capture("slide")
    user.choose("Kind of move", "s-curve")
    user.enter("Distance", 120)
    user.press("Next: Compare")
    user.page.repeats.setValue(2)
    user.press("Run comparison")
    rows, move = user.page.table.rows, user.bench.document.move
    save(user, tmp_path / "slide")
    assert not user.window.isWindowModified()
    user.window.close()

    again = new_user()
    again.window.menus.list_recent()
    again.window.menus.recent.actions()[0].trigger()
    again.settle()
    assert again.window.windowTitle().startswith("slide")
    assert (again.page.table.rows, again.bench.document.move) == (rows, move)
    assert again.states["compare"] == "done"
    assert not again.window.isWindowModified()

    again.go("connect")
    again.press("Connect")
    assert (again.states["capture"], again.states["compare"]) == ("done", "done")


def test_each_run_is_on_disk_at_once_and_comes_back_after_a_crash(offline, new_user):
    offline.press("Next: Compare", "Simulate")
    assert abandoned() == []  # it belongs to a window that is still open
    offline.bench._autosave._alive.release(force=True)  # what the system does when a process dies

    again = new_user()
    again.window.projects.begin(None)
    again.settle()
    assert "has been recovered" in again.window.banner.text
    assert again.page.table.rows == offline.page.table.rows
    assert again.window.isWindowModified()
    assert abandoned() == []


def test_unsaved_work_is_asked_about(offline, tmp_path):
    offline.will_answer(Button.Cancel)
    offline.window.close()
    assert offline.window.isVisible()

    offline.will_answer(Button.Save, None)
    offline.window.projects.new()
    offline.settle()
    assert offline.bench.document.prompt

    offline.will_answer(Button.Save, tmp_path / "kept.icltune")
    offline.window.projects.new()
    offline.settle()
    assert list(load_project(tmp_path / "kept.icltune").captures) == ["log"]
    assert offline.bench.document.project.captures == {}


def test_a_newer_or_damaged_project_is_refused_and_the_open_one_stays(offline, tmp_path):
    save(offline, tmp_path / "mine.icltune")
    save_project(tmp_path / "empty.icltune", Project())
    with zipfile.ZipFile(tmp_path / "empty.icltune") as old, zipfile.ZipFile(tmp_path / "new.icltune", "w") as new:
        new.writestr("project.json", json.dumps(json.loads(old.read("project.json")) | {"version": 99}))
    (tmp_path / "cut.icltune").write_bytes((tmp_path / "mine.icltune").read_bytes()[:500])

    for name, words in (("new", "newer"), ("cut", "cut.icltune"), ("gone", "gone.icltune")):
        offline.open_file(tmp_path / f"{name}.icltune")
        assert offline.window.banner.tone == "error"
        assert words in offline.window.banner.text
        assert offline.bench.document.name == "mine"


def test_a_dropped_project_opens_and_disconnects_the_drive(user, machine, tmp_path):
    save_project(tmp_path / "other.icltune", Project(notes="from a script"))
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(tmp_path / "other.icltune")])
    buttons = (Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier)
    user.window.dropEvent(QDropEvent(QPointF(), Qt.DropAction.CopyAction, data, *buttons))
    user.wait(lambda: user.bench.document.path)
    assert user.bench.document.project.notes == "from a script"
    assert user.bench.session is None


def test_a_version_1_project_opens_on_every_page_with_the_old_choices(user):
    path = Path(__file__).parents[1] / "files" / "frozen" / "version-1.icltune"
    user.open_file(path)
    document = user.bench.document
    assert document.project.captures.keys() == load_project(path).captures.keys()
    assert (document.track, document.view.shaper, document.view.position_loop) == ("motor", "", False)
    for key in user.window.sidebar.steps:
        user.go(key)
        assert "unexpected" not in user.page.banner.text + user.hint


def test_a_version_1_result_under_tuned_gains_is_not_out_of_date():
    view = {"use_tuned_gains": True, "inputs_of": {"compare": {"gains": "PiGains(kp_a_s_rad=0.1, ki_a_rad=2.0)"}}}
    assert Document(Project(gains={"tuned": PiGains(0.1, 2.0)}, view=view)).staleness("compare") is None
