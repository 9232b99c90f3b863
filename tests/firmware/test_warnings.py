"""The coefficients come with every doubt about the model."""

import json
from dataclasses import replace

from icl_core import Profile, export, export_coefficients, grade
from icl_core.identification.validation import Validation


def exported(tmp_path, known):
    """What the user is told, the JSON and the header."""
    notices = export_coefficients(tmp_path / "axis.json", known)
    export_coefficients(tmp_path / "axis.h", known)
    return " ".join(notices), json.loads((tmp_path / "axis.json").read_text()), (tmp_path / "axis.h").read_text()


def test_a_direction_that_was_never_measured_is_named_everywhere(machine_with, chirp, tmp_path):
    known = machine_with(capture=chirp(bias_rad_s=60.0))
    told, found, header = exported(tmp_path, known)
    export(tmp_path / "report.html", known.table(Profile([0.0, 1.0], [20.0, 40.0])), identification=known)
    for text in (told, " ".join(found["warnings"]), header, (tmp_path / "report.html").read_text("utf-8")):
        assert "never moved in the negative direction" in text
        assert "positive direction" not in text
    assert found["measured_speed_rad_s"][0] > 0


def test_the_captures_faults_and_the_advice_come_along(machine_with, chirp, tmp_path):
    capture = chirp(current_limit_a=0.8)
    known = machine_with(capture=replace(capture, iq_a=capture.iq_a.clip(-0.8, 0.8)))
    known.validation = Validation(0.1, 0.2, 1.0)
    told, found, _ = exported(tmp_path, known)
    faults = grade(known.captures[0]).warnings
    assert faults
    assert {*faults, known.validation.sentence} <= set(found["warnings"])
    assert all(warning in told for warning in found["warnings"])
    assert "Count it from the capture's origin" in told


def test_a_good_capture_of_a_plain_machine_has_no_warnings(machine_with, tmp_path):
    known = machine_with(waves=False, spring=0.0)
    _, found, _ = exported(tmp_path, known)
    assert found["warnings"] == list(grade(known.captures[0]).warnings)
