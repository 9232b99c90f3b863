import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from icl_core.cli.main import cli
from icl_core.workflow.datasheet import fleet

pytestmark = pytest.mark.usefixtures("logs")


def identify(arguments, exit_code=0):
    result = CliRunner().invoke(cli, ["identify", *arguments.split()], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def test_each_fault_of_a_fleet_is_named_and_sets_the_status(monkeypatch):
    monkeypatch.setattr(fleet, "UNITS_A_HELPER", 4)  # so that a helper process does the fits
    result = json.loads(identify("twin.csv slack.csv dry.csv heavy.csv --against golden.csv --json", 3).stdout)
    twin, slack, dry, heavy = ({c["parameter"]: c["share"] for c in unit["changes"]} for unit in result["logs"])
    assert (twin, result["logs"][0]["status"]) == ({}, "same")
    assert slack == {"stiffness": pytest.approx(-0.15, abs=0.04)}
    assert dry.pop("coulomb") == pytest.approx(0.2, abs=0.04)
    assert dry.keys() <= {"viscous"}
    assert heavy == {"inertia": pytest.approx(0.078, abs=0.02)}  # the carriage is 78 % of it


def test_a_change_within_the_tolerance_is_not_marked():
    assert "No difference." in identify("heavy.csv --against golden.csv --tolerance 10%").stdout


def test_one_log_shows_its_intervals_its_fit_and_what_to_capture_next():
    text = identify("golden.csv --check twin.csv --torque-constant 0.32").stdout
    for part in ("95 % interval", "kg·m²", "Antiresonance", "On the other log: The model misses", "--end-frequency"):
        assert part in text


def test_an_unreadable_log_does_not_hide_the_others():
    Path("empty.csv").touch()
    result = identify("empty.csv slack.csv --against golden.csv", 1)
    assert "empty.csv: The file is empty." in result.stderr
    assert "slack.csv: Differs:" in result.stdout
    assert "less stiffness" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "exit_code", "message"),
    [
        ("twin.csv --tolerance 10%", 2, "needs --against"),
        ("twin.csv --against golden.csv --tolerance 0.1", 2, "per cent sign"),
        ("twin.csv --against golden.csv --tolerance nan%", 2, "per cent sign"),
        ("twin.csv --against none.csv", 1, "none.csv: There is no such file"),
        ("twin.csv --check none.csv", 1, "none.csv: There is no such file"),
    ],
)
def test_bad_arguments_are_explained(arguments, exit_code, message):
    assert message in identify(arguments, exit_code).stderr
