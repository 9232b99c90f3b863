"""The rules that the API, the command line and the app share."""

import re
import runpy
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

import icl_core
from icl_core import Job, Ramp, connect_emulated, identify, load_capture, load_table, save_capture, save_profile
from icl_core.cli.main import cli
from icl_core.drive.streaming.host import InProcess
from icl_core.drive.tmc9660.link import POLL_S
from icl_core.emulator import Emulator, Fault
from icl_core.errors import InputError
from icl_core.workflow.session import ChirpOptions, Session

MOVE = Ramp(20.0, ramp_s=0.3, hold_s=0.3).profile(100)
STEPS = {
    "compare": lambda drive, known, **job: icl_core.compare(drive, known, MOVE, ["physics"], repeats=1, **job),
    "refine": lambda drive, known: icl_core.refine(drive, known, MOVE),
    "verify": lambda drive, known: icl_core.verify(drive, known.table(MOVE, "physics"), identification=known),
    "examples": icl_core.collect_examples,
    "tune": lambda drive, known: icl_core.tune(drive, known.captures),
    "play": lambda drive, known: drive.play(known.table(MOVE, "physics")),
}


@pytest.fixture(scope="module")
def known():
    with connect_emulated("stepper") as session:
        return identify(session.capture(ChirpOptions(10)))


@pytest.fixture
def icltune(tmp_path, monkeypatch, known):
    """Run a command beside a capture of the stepper, a move, and the emulators that it starts."""
    monkeypatch.chdir(tmp_path)
    save_capture("chirp.csv", known.captures[0])
    save_profile("move.csv", MOVE)
    save_profile("fast.csv", Ramp(60.0, ramp_s=0.5, hold_s=0.3).profile(100))
    start = Emulator.__init__

    def run(line, faults=()):
        monkeypatch.setattr(Emulator, "__init__", lambda *a: (start(*a, faults=faults), run.emulators.append(a[0]))[0])
        return CliRunner().invoke(cli, line.split(), catch_exceptions=False)

    run.emulators = []
    return run


def real_drive(emulator):
    port = emulator.open(timeout=POLL_S)
    session = Session(InProcess(port, port, "port"), "measured")
    session.set_limits(emulator.rig.limits)
    return session


@pytest.mark.parametrize("step", STEPS)
def test_a_capture_of_another_machine_moves_nothing(known, step):
    for rig, connect, cause in (
        ("slide", connect_emulated, "emulated rig is stepper, not slide"),
        ("stepper", real_drive, "not from a real machine"),
    ):
        with connect(emulator := Emulator(rig)) as drive, pytest.raises(InputError, match=cause):
            STEPS[step](drive, known)
        assert not emulator.truth.switch_ons


def test_real_machines_are_told_apart_by_their_set_up(known):
    notes = {key: note for key, note in known.captures[0].notes.items() if key != "rig"}
    measured = identify(replace(known.captures[0], source="measured", notes=notes))
    with real_drive(Emulator("bldc")) as drive, pytest.raises(InputError, match="motor type is stepper, not bldc"):
        STEPS["compare"](drive, measured)


def test_a_log_that_names_no_machine_is_played_with_a_warning(known):
    log, notices = identify(replace(known.captures[0], source="imported", notes={})), []
    with real_drive(Emulator("stepper")) as drive:
        assert STEPS["compare"](drive, log, job=Job(on_notice=notices.append)).runs
    assert "does not say which machine" in notices[0]


@pytest.mark.parametrize("command", ["compare", "tune", "refine --out t.csv", "examples collect"])
def test_a_command_refuses_a_foreign_capture_before_its_check(icltune, command):
    assert "another drive or set-up" in icltune(f"{command} --rig bldc --prompt chirp.csv").stderr
    assert not icltune.emulators[0].truth.switch_ons


def test_a_saved_table_goes_only_with_its_own_machine(icltune):
    icltune("capture --rig bldc --duration 6 --out other.csv")
    for name in ("t.json", "t.csv"):
        icltune(f"predict --prompt chirp.csv --target move.csv --method physics --out {name}")
    assert "for another machine" in icltune("export t.json --prompt other.csv --out t.h").stderr
    assert not Path("t.h").exists()
    assert "another drive or set-up" in icltune("verify t.json --rig bldc").stderr
    assert not icltune.emulators[-1].truth.switch_ons
    assert icltune("export t.json --prompt chirp.csv --out t.h").stderr == ""
    for line in ("export t.csv --prompt chirp.csv --out t.h", "verify t.csv --rig stepper"):
        done = icltune(line)
        assert (done.exit_code, done.stderr.count("does not say which machine")) == (0, 1)


@pytest.mark.parametrize("out", ["t.csv", "t.h"])
def test_a_table_beyond_the_limits_is_written_only_on_request(icltune, out):
    line = f"predict --prompt chirp.csv --target fast.csv --method physics --out {out}"
    refused = icltune(line)
    assert (refused.exit_code, Path(out).exists()) == (1, False)
    assert re.search("the limit is 400 rpm.*--beyond-limits", refused.stderr)
    assert "the limit is 400 rpm" in icltune(f"{line} --beyond-limits").stderr
    assert Path(out).exists()


def test_a_refined_script_has_the_gains_that_it_was_refined_under(icltune, known):
    done = icltune(
        "refine --rig stepper --prompt chirp.csv --target move.csv --runs 1 --tuned --out t.py --save-runs r"
    )
    assert done.exit_code == 0, done.stderr
    shipped, played = runpy.run_path("t.py")["PROGRAM"].loop.gains, load_capture("r/refined-1.csv").gains
    assert vars(shipped) == vars(played)
    assert played.kp_a_s_rad > 1.5 * known.captures[0].gains.kp_a_s_rad


@pytest.mark.parametrize(
    ("options", "cause"),
    [("--load-can-fall --out t.py", "no brake"), ("--target fast.csv --out t.h", "the limit is 400 rpm")],
)
def test_a_hopeless_output_is_refused_before_connecting(icltune, options, cause):
    assert cause in icltune(f"refine --rig stepper {options}").stderr
    assert not icltune.emulators


def test_a_refinement_that_a_fault_ends_keeps_its_best_table(icltune):
    done = icltune("refine --rig stepper --prompt chirp.csv --target move.csv --out t.h", [Fault("gate-fault", 13.0)])
    assert (done.exit_code, "gate driver" in done.stderr.splitlines()[-1]) == (1, True)
    assert load_table("t.rescued.json").method == "refined"


def test_a_capture_whose_folder_has_gone_is_kept_in_the_data_folder(icltune, home, monkeypatch):
    Path("gone").mkdir()
    capture = Session.capture
    monkeypatch.setattr(Session, "capture", lambda *a, **k: (capture(*a, **k), Path("gone").rmdir())[0])
    done = icltune("capture --rig stepper --duration 3 --out gone/c.csv")
    assert (done.exit_code, "The capture is in" in done.stderr) == (1, True)
    assert load_capture(home / "rescued" / "c.rescued.csv").duration_s == pytest.approx(3, abs=0.1)


def test_results_are_given_even_if_the_way_back_to_the_origin_fails(icltune, monkeypatch):
    back = Session.return_to_origin

    def unplug_first(session, **job):
        icltune.emulators[0].inject(Fault("unplug"))
        back(session, **job)

    monkeypatch.setattr(Session, "return_to_origin", unplug_first)
    done = icltune("compare --rig slide --method pi --repeats 1")
    assert (done.exit_code, "mm/s RMS" in done.stdout, "port is gone" in done.stderr) == (1, True, True)
