"""Settings for other drives, run as their users would, and the units of the mechanics."""

import math
import re

import numpy as np
import pytest
from click.testing import CliRunner

from icl_core import PiGains, Unsettled, drive_settings, load_capture, load_profile, load_table, save_capture
from icl_core.cli.main import cli
from icl_core.errors import InputError
from icl_core.signals.mechanical import Mechanics


def rigid_effort(machine, speed_rad_s, acceleration_rad_s2):
    friction = machine.viscous_a_s_rad * speed_rad_s + machine.coulomb_a * np.sign(speed_rad_s)
    return machine.inertia_a_s2_rad * acceleration_rad_s2 + friction + machine.offset_a


def values_in(text):
    return {name: float(value) for name, value in re.findall(r"^[^#/\n]*?(\w+)(?: = | )(-?\d[\d.e+-]*)", text, re.M)}


@pytest.mark.parametrize("drive", ["odrive", "moteus"])
@pytest.mark.parametrize(
    ("facts", "nm"), [({"notes": {"torque_constant_nm_a": 0.05}}, 0.05), ({"effort_unit": "Nm"}, 1)]
)
def test_torques_and_turns(machine_with, chirp, drive, facts, nm):
    known = machine_with(capture=chirp(**facts))
    text, names = drive_settings(drive, known), {}
    exec(text[text.index("def feedforward") :], names)
    wanted_nm = nm * rigid_effort(known.learned, -3 * math.tau, 20 * math.tau)
    assert names["feedforward"](-3.0, 20.0) == pytest.approx(wanted_nm, rel=1e-3)

    found, inertia_kg_m2 = values_in(text), nm * known.learned.inertia_a_s2_rad
    p, i = nm * 0.04 * math.tau, nm * 0.2 * math.tau
    wanted = {
        "odrive": {"vel_gain": p, "vel_integrator_gain": i, "inertia": inertia_kg_m2 * math.tau},
        "moteus": {"kd": p, "kp": i, "ki": 0, "inertia_feedforward": inertia_kg_m2},
    }[drive]
    assert {name: found[name] for name in wanted} == pytest.approx(wanted, rel=1e-4)
    assert "tried on hardware" in " ".join(text.replace("#", "").split())


def test_wpilib_takes_a_voltage_log_in_metres(machine_with, chirp):
    known = machine_with(capture=chirp(effort_unit="V", notes={"linear_lead_m": 0.1 * math.tau}))
    text = drive_settings("wpilib", known, gains=PiGains(0.5, 2.0))
    k = values_in(text)
    assert k["kS"] + k["kG"] + 2 * k["kV"] + 30 * k["kA"] == pytest.approx(rigid_effort(known.learned, 20, 300), 1e-4)
    assert (k["kP"], k["kI"]) == (5.0, 20.0)
    assert "never as a voltage" not in " ".join(text.replace("//", "").split())


def test_a_torque_constant_is_asked_for_only_where_it_is_needed(machine_with, chirp, known):
    with pytest.raises(InputError, match="torque constant"):
        drive_settings("odrive", known)
    with pytest.raises(InputError, match="Log torque or current"):
        drive_settings("moteus", machine_with(capture=chirp(effort_unit="V")))
    with pytest.raises(InputError, match="distance per turn"):
        drive_settings("odrive", machine_with(capture=chirp(effort_unit="N", notes={"linear_lead_m": math.tau})))
    assert "never as a voltage" in " ".join(drive_settings("wpilib", known).replace("//", "").split())


def test_warnings_and_odd_units_stay_comments(machine_with, chirp):
    known = machine_with(capture=chirp(60.0, effort_unit="x\nevil();\n\nevil();\r\u2028evil(); \\u000a"))
    text = drive_settings("wpilib", known)
    assert "never moved in the negative direction" in " ".join(text.replace("//", "").split())
    assert "\\" not in text
    assert all(line.startswith("//") for line in text.splitlines() if "evil" in line)


def test_the_command_prints_settings_and_proposes_missing_gains(chirp, tmp_path):
    save_capture(tmp_path / "log.csv", chirp(gains=None))
    words = ["export", "--coefficients", "--prompt", str(tmp_path / "log.csv"), "--for", "odrive"]
    assert "--torque-constant" in CliRunner().invoke(cli, words).output
    text = CliRunner().invoke(cli, [*words, "--torque-constant", "0.05"], catch_exceptions=False).stdout
    assert values_in(text)["inertia"] == pytest.approx(2e-3 * 0.05 * math.tau, rel=0.1)
    assert values_in(text)["vel_gain"] > 0
    assert "proposed" in text


@pytest.mark.parametrize(
    ("mechanics", "inertia", "viscous"),
    [
        (Mechanics(), "2 A·s²/rad", "2 A·s/rad"),
        (Mechanics("A", None, 0.05), "0.1 kg·m²", "0.1 N·m·s/rad"),
        (Mechanics("mNm"), "0.002 kg·m²", "0.002 N·m·s/rad"),
        (Mechanics("N", 0.01 * math.tau), "200 kg", "200 N·s/m"),
        (Mechanics("A", 0.1 * math.tau, 0.5), "100 kg", "100 N·s/m"),
        (Mechanics("V", math.tau), "2 V·s²/m", "2 V·s/m"),
        (Mechanics("Nm", math.tau), "2 Nm·s²/m", "2 Nm·s/m"),  # a torque is no force without a lead
        (Mechanics("N"), "2 N·s²/rad", "2 N·s/rad"),
    ],
)
def test_units_follow_the_log(mechanics, inertia, viscous):
    assert (mechanics.text(2.0, "rad/s²"), mechanics.text(2.0, "rad/s")) == (inertia, viscous)


@pytest.mark.parametrize("lead", [[], ["--lead", "10mm"]])
def test_a_linear_log_shows_its_mass_with_or_without_a_lead(chirp, tmp_path, monkeypatch, lead):
    monkeypatch.chdir(tmp_path)
    capture = chirp()  # as 0.5 m/s and 100 times the effort, its inertia is 20 kg
    columns = np.column_stack([capture.time_s, 10 * capture.velocity_rad_s, 100 * capture.iq_a])
    np.savetxt("log.csv", columns, delimiter=",", header="time_s,Speed [mm/s],Force [N]", comments="")
    (tmp_path / "move.csv").write_text("time_s,Speed [m/s]\n0,0\n1,0.9\n2,0\n")
    words = ["predict", "--prompt", "log.csv", "--target", "move.csv", "--out", "ff.csv", "--method", "physics", *lead]
    result = CliRunner().invoke(cli, words, catch_exceptions=False)
    assert float(re.search(r"Inertia +(\S+) kg\n", result.stdout)[1]) == pytest.approx(20, rel=0.05)
    assert "the capture covered -0.5 to 0.5 m/s" in result.stderr
    assert ("read m" in result.stderr) == (not lead)
    assert load_table("ff.csv").velocity_rad_s.max() == pytest.approx(0.9 * (100 * math.tau if lead else 1))
    with pytest.raises(Unsettled, match="lead"):  # alone, it could be meant for a drive
        load_profile("move.csv")

    save_capture("again.csv", loaded := load_capture("log.csv"))
    assert Mechanics.of(load_capture("again.csv")) == Mechanics.of(loaded) == Mechanics("N", math.tau)
