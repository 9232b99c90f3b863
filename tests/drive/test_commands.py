import json
from zipfile import ZipFile

import pytest
from click.testing import CliRunner

from icl_core.cli.main import cli
from icl_core.emulator import Emulator, Fault
from icl_core.files.read.load import load_capture

LIMITS = ["--max-speed", "600rpm", "--max-current", "2A", "--travel", "unlimited"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def icltune(*arguments):
    return CliRunner().invoke(cli, arguments, catch_exceptions=False)


def test_capture_writes_the_fixed_header_and_its_facts(tmp_path):
    result = icltune(
        "capture", "--rig", "slide", "--max-speed", "200mm/s", "--duration", "6", "--out", "c.csv", "--json"
    )
    assert "Capturing" in result.stderr
    assert (tmp_path / "c.csv").read_text().startswith("time_s,velocity_rad_s,iq_a,target_velocity_rad_s,position_rad")
    capture = load_capture("c.csv")
    assert (len(capture), capture.source) == (json.loads(result.stdout)["samples"], "emulated")
    assert capture.notes["max_speed_rad_s"] == pytest.approx(31.4, abs=0.1)


def test_an_aborted_capture_is_kept_beside_an_earlier_one(tmp_path, monkeypatch):
    start = Emulator.__init__
    monkeypatch.setattr(Emulator, "__init__", lambda *given: start(*given, faults=[Fault("stall", 10.0)]))
    (tmp_path / "c.csv").write_text("earlier")
    result = icltune("capture", "--rig", "bldc", "--out", "c.csv")
    assert result.exit_code == 1
    assert "stalled" in result.stderr.splitlines()[-1]
    assert (tmp_path / "c.csv").read_text() == "earlier"
    assert load_capture("c.partial.csv").partial


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "--port"),
        (["--port", "./absent", "--max-speed", "600rpm"], "Add --max-current, --travel"),
        (["--port", "./absent", *LIMITS], "There is no port"),
        (["--port", "./absent", "--rig", "bldc", *LIMITS], "do not go with --port"),
        (["--rig", "bldc", "--max-speed", "600"], "with its unit"),
        (["--rig", "bldc", "--max-current", "-2A"], "above zero"),
        (["--rig", "bldc", "--travel", "+-100mm"], "lead"),
        (["--rig", "bldc", "--gains", "fast"], "KP,KI"),
        (["--rig", "bldc", "--gains", "1e-6,0"], "--gains safe"),
        (["--rig", "bldc", "--shunt", "3"], "3mohm"),
        (["--rig", "bldc", "--setup", "none"], "No set-up is saved"),
        (["--rig", "bldc", "--amplitude", "nan"], "amplitude"),
        (["--rig", "bldc", "--duration", "1e9"], "A chirp lasts"),
        (["--rig", "bldc", "--load-can-fall"], "free rotor"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, arguments, cause):
    result = icltune("capture", "--out", "c.csv", *arguments)
    assert result.exit_code == 1
    assert cause in result.stderr.splitlines()[-1]
    assert not list(tmp_path.iterdir())


def test_a_saved_set_up_brings_its_limits():
    assert "4 pole pairs" in icltune("setup", "--rig", "bldc", "--shunt", "3mohm", *LIMITS, "--save", "wheel").stdout
    assert "wheel" in icltune("setup", "--list").stdout
    icltune("capture", "--rig", "bldc", "--setup", "wheel", "--duration", "3", "--out", "c.csv")
    assert load_capture("c.csv").notes["max_current_a"] == 2
    assert "wheel" not in icltune("setup", "--delete", "wheel").stdout


def test_check_ports_and_diagnose():
    assert json.loads(icltune("check", "--rig", "stepper", "--link", "bridge-v3", "--json").stdout)["rate_hz"] == 82
    assert isinstance(json.loads(icltune("ports", "--json").stdout)["ports"], list)
    assert icltune("diagnose", "--port", "./absent", "--out", "d.zip").exit_code == 1
    with ZipFile("d.zip") as bundle:
        assert "There is no port" in json.loads(bundle.read("drive.json"))["error"]
