"""The ripple map and the position loop in the exported script and the C table."""

import runpy
import shutil
import subprocess

import numpy as np
import pytest

from icl_core.drive.tmc9660.link import POLL_S
from icl_core.emulator import Emulator
from icl_core.files.project.archive import Project, load_project, save_project
from icl_core.signals import Notch, PiGains
from icl_core.signals.moves import PointToPoint, Ramp
from icl_core.signals.units import RPM
from icl_core.workflow.exporting.export import export

CRAWL = Ramp(10 * RPM, ramp_s=0.3, hold_s=3.0, and_back=False).profile(156)
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror", "-fsanitize=undefined"]
# The axis is a quarter of a detent ahead of the move's own positions.
PLAY = """
#include "ff.h"
#include <stdio.h>
int main(void) {
    icl_ff_player player;
    icl_ff_setpoint setpoint;
    uint32_t now_us = 0, row = 0;
    icl_ff_start(&player, now_us);
    for (; row < ICL_FF_ROWS && icl_ff_poll_at(&player, now_us, icl_ff_position[row] + 50, &setpoint);
         now_us += ICL_FF_PERIOD_US) {
        if (player.state == ICL_FF_PLAYING)
            printf("%ld %ld\\n", (long)icl_ff_position[row++], (long)setpoint.current_ma);
    }
    return icl_ff_map_ma(INT32_MIN, 20 * (int32_t)ICL_FF_VELOCITY_PER_RAD_S);
}
"""


def run_script(path, emulator):
    names, port = runpy.run_path(str(path)), emulator.open(timeout=POLL_S)
    return names["run_program"](names["PROGRAM"], port, port, names["Console"]())


def test_a_script_finds_the_phase_and_cancels_the_ripple(tmp_path, cogging):
    errors = {}
    for method in ("physics", "icl"):
        export(tmp_path / "play.py", cogging.table(CRAWL, method), identification=cogging)
        errors[method] = run_script(tmp_path / "play.py", Emulator("stepper", seed=5))
    assert errors["icl"] < errors["physics"] / 2


def test_a_script_closes_the_position_loop_with_a_notch(tmp_path, cogging):
    table = cogging.table(PointToPoint(10.0, 1.0, start_rad=2.0, rest_s=1.5).profile(156), "pi")
    gains = PiGains(0.018, 0.16, Notch(300.0, 0.2, 0.7), 5.0)
    export(tmp_path / "play.py", table, identification=cogging, gains=gains)
    emulator = Emulator("stepper")
    run_script(tmp_path / "play.py", emulator)
    assert emulator.truth.position_rad == pytest.approx(12.0, abs=0.15)
    assert (emulator.axis_parameter(318), emulator.truth.stale_setpoint) == (0, False)


@pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")
@pytest.mark.parametrize("rate_hz", [None, 250.0])
def test_the_c_player_puts_the_map_in_place_of_its_own_ripple(tmp_path, cogging, rate_hz):
    export(tmp_path / "ff.h", cogging.table(CRAWL.starting_at(-1.0)), identification=cogging, rate_hz=rate_hz)
    (tmp_path / "main.c").write_text(PLAY)
    subprocess.run(["cc", *STRICT, "main.c", "-o", "main.exe"], cwd=tmp_path, check=True)
    done = subprocess.run([tmp_path / "main.exe"], capture_output=True, check=True, timeout=60)  # 0: faded out
    counts, current_ma = np.array(done.stdout.split(), dtype=int).reshape(-1, 2).T
    cruising, detents = slice(len(counts) // 3, 2 * len(counts) // 3), cogging.position_terms.harmonics[0]
    lead_s = cogging.learned.current_lag_s + 0.5 / (rate_hz or 156)
    position_rad = (counts + 50) * np.pi / 20_000 + 10 * RPM * lead_s
    left_a = current_ma / 1e3 - detents.amplitude_a * np.sin(200 * position_rad + detents.phase_rad)
    assert (np.ptp(left_a[cruising]) < 0.1 * detents.amplitude_a, done.stderr) == (True, b"")


def test_a_project_keeps_the_map_the_origin_and_the_new_gains(tmp_path, cogging):
    table, gains = cogging.table(CRAWL), PiGains(0.1, 0.2, Notch(80.0, 0.2, 0.7), 5.0)
    project = Project(gains={"tuned": gains}, captures={"chirp": cogging.captures[0]}, tables={"icl": table})
    save_project(tmp_path / "axis.icltune", project)
    again = load_project(tmp_path / "axis.icltune")
    assert (again.gains["tuned"], again.tables["icl"].notes) == (gains, table.notes)
    assert again.captures["chirp"].notes["origin_angle_rad"] == cogging.captures[0].notes["origin_angle_rad"]
