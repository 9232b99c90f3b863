"""What is saved comes back whole, in this release and in every later one."""

import csv
import json
import os
import subprocess
import sys
import zipfile
from dataclasses import fields, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from icl_core.errors import InputError
from icl_core.files.export.save import DATA_SUFFIXES, save_capture, save_profile, save_table
from icl_core.files.project.archive import Project, load_project, save_project
from icl_core.files.project.recovery import Autosave, abandoned
from icl_core.files.read.load import load_capture, load_profile, load_table
from icl_core.signals import Capture, Limits, PiGains, Profile
from icl_core.signals.methods import Run
from icl_core.signals.moves import MOVES, Ramp, preset

LIMITS = Limits(100.0, 2.0, (-10.0, 30.0), lead_m=0.04, load_can_fall=True)


def assert_same(loaded, saved):
    assert type(loaded) is type(saved)
    for field in fields(saved):
        np.testing.assert_equal(getattr(loaded, field.name), getattr(saved, field.name), err_msg=field.name)


@pytest.fixture
def project(capture, table):
    moves = {kind: preset(kind, LIMITS) for kind in MOVES} | {"file": Profile(table.time_s, table.velocity_rad_s)}
    runs = {"compare": [Run("icl", table, capture), Run("icl", table, replace(capture, partial=False))]}
    return Project(
        "bldc",
        {"pole_pairs": 4, "shunt_ohm": None},
        LIMITS,
        {"found": PiGains(0.1, 2.0)},
        {"../chirp µ": capture},
        moves,
        {"icl": table},
        runs,
        "0123abcd",
        "<b>notes</b>\n",
        {"page": 2, "zoom": [np.float32(0.5)]},
    )


@pytest.mark.parametrize("suffix", DATA_SUFFIXES)
@pytest.mark.parametrize("unit", ["A", "N·m", "my, odd [unit]"])
def test_a_capture_keeps_every_field(tmp_path, capture, suffix, unit):
    save_capture(tmp_path / f"c{suffix}", saved := replace(capture, effort_unit=unit))
    assert_same(load_capture(tmp_path / f"c{suffix}"), saved)


@pytest.mark.parametrize("suffix", DATA_SUFFIXES)
@settings(max_examples=6)
@given(
    rows=st.lists(st.tuples(st.floats(1e-6, 10), *[st.floats(-1e15, 1e15)] * 2), min_size=2, max_size=20),
    notes=st.dictionaries(st.text(max_size=8), st.text(max_size=20) | st.integers() | st.floats(), max_size=3),
)
def test_any_numbers_and_notes_come_back_exactly(tmp_path_factory, suffix, rows, notes):
    steps_s, speed, current = np.array(rows).T
    saved = Capture(np.cumsum(steps_s), speed, current, source="measured", notes=notes)
    path = tmp_path_factory.mktemp("trip") / f"c{suffix}"
    save_capture(path, saved)
    assert_same(load_capture(path), saved)


@pytest.mark.parametrize("suffix", DATA_SUFFIXES)
def test_tables_and_profiles(tmp_path, table, suffix):
    save_table(tmp_path / f"t{suffix}", table)
    plain = replace(table, method="imported", iq_std_a=None, model_hash=None)
    assert_same(load_table(tmp_path / f"t{suffix}"), plain if suffix == ".csv" else table)
    save_table(tmp_path / f"t{suffix}", replace(table, effort_unit="N"))
    assert load_table(tmp_path / f"t{suffix}").effort_unit == "N"
    save_profile(tmp_path / f"p{suffix}", table)
    assert_same(load_profile(tmp_path / f"p{suffix}"), Profile(table.time_s, table.velocity_rad_s))


@pytest.mark.parametrize("suffix", DATA_SUFFIXES)
def test_a_stated_position_comes_back_exactly(tmp_path, table, suffix):
    move = table.starting_at(-7.5)
    placed = replace(table, stated_position_rad=move.position_rad, iq_std_a=None, method="imported", model_hash=None)
    save_profile(tmp_path / f"p{suffix}", move)
    assert_same(load_profile(tmp_path / f"p{suffix}"), move)
    save_table(tmp_path / f"t{suffix}", placed)
    assert_same(load_table(tmp_path / f"t{suffix}"), placed)
    assert_same(load_profile(tmp_path / f"t{suffix}"), move)


def test_a_stated_position_survives_a_project_and_another_rate(tmp_path, table):
    move = Profile([0, 1, 1.5, 4], [0, 2, 2, 0]).starting_at(10.0)
    placed = replace(table, stated_position_rad=3 + table.travel_rad)
    save_project(tmp_path / "p.icltune", Project(moves={"file": move}, tables={"icl": placed}))
    loaded = load_project(tmp_path / "p.icltune")
    assert_same(loaded.moves["file"], move)
    assert_same(loaded.tables["icl"], placed)
    for other in (move.evenly(), move.resampled(40)):
        assert np.interp([0, 0.5, 1, 4], other.time_s, other.position_rad) == pytest.approx([10, 10.25, 11, 14.5])


def test_our_csv_is_a_plain_table_of_numbers(tmp_path, capture, table):
    save_capture(tmp_path / "c.csv", capture)
    header = next(csv.reader((tmp_path / "c.csv").read_text(encoding="ascii").splitlines()))
    assert header[:4] == ["time_s", "velocity_rad_s", "iq_a", "target_velocity_rad_s"]
    assert all(cell[0].isalpha() for cell in header)  # none starts a spreadsheet formula
    assert np.loadtxt(tmp_path / "c.csv", delimiter=",", skiprows=1).shape == (len(capture), len(header))
    assert list(np.genfromtxt(tmp_path / "c.csv", delimiter=",", names=True)["iq_a"]) == list(capture.iq_a)
    save_table(tmp_path / "t.csv", table)
    assert (tmp_path / "t.csv").read_text().startswith("time_s,velocity_rad_s,iq_a\n0.0,")


def test_bad_destinations(tmp_path, table):
    source = tmp_path / "move.csv"
    source.write_text("mine")
    os.link(source, tmp_path / "alias.csv")
    for path, cause in [("move.csv", "inputs"), ("alias.csv", "inputs"), ("t.doc", "extension"), ("a/t.csv", "folder")]:
        with pytest.raises(InputError, match=cause):
            save_table(tmp_path / path, table, inputs=[source])
    assert source.read_text() == "mine"


def test_a_failed_write_leaves_the_old_file_whole(tmp_path, project, monkeypatch):
    save_project(path := tmp_path / "p.icltune", project)
    before = path.read_bytes()

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "save", full_disk)
    with pytest.raises(InputError, match="No space left"):
        save_project(path, project)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_a_project_comes_back_whole(tmp_path, project):
    save_project(tmp_path / "p.icltune", project)
    loaded = load_project(tmp_path / "p.icltune")
    for name in ("device", "setup", "limits", "gains", "model_hash", "notes", "view"):
        assert getattr(loaded, name) == getattr(project, name)
    for name in ("captures", "moves", "tables"):
        assert list(getattr(loaded, name)) == list(getattr(project, name))
        for key, saved in getattr(project, name).items():
            assert_same(getattr(loaded, name)[key], saved)
    for run, saved in zip(loaded.runs["compare"], project.runs["compare"], strict=True):
        assert (run.method, run.table) == (saved.method, loaded.tables["icl"])
        assert_same(run.capture, saved.capture)


def test_a_snapshot_is_out_of_reach_of_later_edits(project):
    snapshot = project.snapshot()
    project.runs["compare"].clear()
    project.view["zoom"].clear()
    assert (len(snapshot.runs["compare"]), snapshot.view["zoom"]) == (2, [0.5])


def test_newer_files_are_refused(tmp_path, written):
    with zipfile.ZipFile(tmp_path / "p.icltune", "w") as archive:
        archive.writestr("project.json", json.dumps({"version": 3, "something": "else"}))
    with pytest.raises(InputError, match="newer icltune"):
        load_project(tmp_path / "p.icltune")
    with pytest.raises(InputError, match="newer icltune"):
        load_capture(written("time_s,velocity_rad_s,iq_a,icltune?version=2&more=1\n0,0,0,0\n1,1,1,0\n"))


def test_version_1_files_still_open(frozen):
    project = load_project(frozen / "version-1.icltune")
    assert (project.limits, project.gains, project.model_hash) == (LIMITS, {"found": PiGains(0.1, 2.0)}, "0123abcd")
    assert list(project.moves) == ["ramp", "step", "trapezoid", "s-curve", "sine", "points", "file"]
    assert project.moves["ramp"] == Ramp(20.0, 0.4, 0.5)
    assert list(project.runs["compare"][0].table.iq_a) == [0.5, 0.25, -0.5]
    for capture in [project.captures["chirp"], *(load_capture(frozen / f"version-1{s}") for s in DATA_SUFFIXES)]:
        assert (list(capture.velocity_rad_s), list(capture.target_velocity_rad_s)) == ([0, 1.5, 3], [0, 2, 4])
        assert (capture.source, capture.gains, capture.partial) == ("measured", PiGains(0.1, 2.0), True)
        assert (capture.current_lag_s, capture.notes) == (0.001, {"port": "COM3", "pole_pairs": 4})


def test_work_is_recovered_after_a_crash_but_not_from_a_living_app(tmp_path, project):
    living = Autosave()
    living.save(project)
    crash = (
        "import os, sys; from icl_core.files.project.archive import Project\n"
        "from icl_core.files.project.recovery import Autosave\n"
        "kept = Autosave(); kept.save(Project(notes='unsaved'), sys.argv[1]); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", crash, tmp_path / "mine.icltune"], check=False).returncode == 9
    (work,) = abandoned()
    assert (work.load().notes, work.origin) == ("unsaved", (tmp_path / "mine.icltune").resolve())
    work.discard()
    living.discard()
    assert (abandoned(), list(work.file.parent.iterdir())) == ([], [])
