import re
from dataclasses import replace

import pytest

from icl_core.signals import Capture
from icl_core.signals.display import Display
from icl_core.signals.moves import PointToPoint
from icl_core.workflow.exporting.report import write_report
from icl_core.workflow.predict import identify

MOVE = PointToPoint(distance_rad=10, duration_s=0.8).profile()


@pytest.fixture(scope="module")
def known(slide):
    return identify(slide("golden"))


def report(path, known, table, **options):
    target = table.velocity_rad_s
    runs = {"icl": [Capture(table.time_s, 0.99 * target, table.iq_a, target)]}
    write_report(path, table, known, runs, None, None, "axis", "", ["It reaches 6.283 rad/s."], **options)
    return re.sub(r'src="[^"]*"', "", path.read_text(encoding="utf-8"))


def test_the_report_follows_the_axis_or_the_sessions_units_and_the_tracked_side(tmp_path, known):
    table = known.table(MOVE)
    text = report(tmp_path / "r.html", known, replace(table, load_target_rad_s=table.velocity_rad_s))
    for part in ("RMS error (mm/s)", "It reaches 40 mm/s.", "A·s²/m", "Load (estimated)", "tracks the load"):
        assert part in text
    assert not re.search(r"\d rpm|\(rpm\)", text)

    text = report(tmp_path / "r.html", known, table, display=Display.of(known.captures[0], "rpm"))
    for part in ("RMS error (rpm)", "It reaches 60 rpm.", "<td>the motor</td>"):
        assert part in text
    assert "mm/s" not in text
