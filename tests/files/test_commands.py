"""`predict`, `export` and `verify` as users run them, and the report."""

import json
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from icl_core.cli.main import cli
from icl_core.files.export.save import save_capture, save_profile, save_table
from icl_core.files.read.load import load_table
from icl_core.signals import Capture
from icl_core.signals.moves import Ramp
from icl_core.workflow.exporting.export import FORMATS, export
from icl_core.workflow.predict import predict

MOVE = Ramp(40.0, ramp_s=0.3, hold_s=0.3).profile(200)
PREDICT = "predict --prompt chirp.csv --target move.csv"


@pytest.fixture
def icltune(tmp_path, monkeypatch, recorded):
    monkeypatch.chdir(tmp_path)
    save_capture("chirp.csv", recorded())
    save_profile("move.csv", MOVE)

    def run(line, *more, exit_code=0):
        result = CliRunner().invoke(cli, [*line.split(), *map(str, more)], catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    return run


def test_predict_writes_the_models_table_and_says_what_it_learned(icltune, recorded, known):
    result = icltune(f"{PREDICT} --out ff.csv")
    assert Path("ff.csv").read_text().startswith("time_s,velocity_rad_s,iq_a\n")
    table = load_table("ff.csv")
    assert list(table.time_s) == list(MOVE.time_s)
    np.testing.assert_allclose(table.iq_a, predict(recorded(), MOVE).iq_a, atol=1e-6)
    for words in ("graded good", "Inertia", known.model_hash[:12], known.validation.sentence, "Wrote ff.csv."):
        assert words in result.stdout
    assert not result.stderr


def test_predict_names_the_doubtful_capture_and_the_uncovered_region(icltune, recorded):
    save_capture("cut.csv", replace(recorded(), partial=True))
    save_profile("fast.csv", Ramp(150.0, 1.0, 0.3).profile(100))
    files = "--prompt chirp.csv --prompt cut.csv --target fast.csv --out t.npz"
    result = icltune(f"predict {files} --model bundled --beyond-limits --json")
    found = json.loads(result.stdout)
    assert (found["grades"], [region["kind"] for region in found["uncovered"]]) == (["good", "poor"], ["speed"])
    assert found["learned"]["inertia_a_s2_rad"] == pytest.approx((48e-6 + 1e-4) / 0.031, rel=0.1)
    assert found["model_hash"] == load_table("t.npz").model_hash
    for words in ("Capture 2: The run was cut short", "The move reaches 150 rad/s", "the limit is 1000 rpm"):
        assert words in result.stderr


def test_physics_loads_neither_torch_nor_numba(icltune):
    program = "import sys; from icl_core.cli.main import cli; cli(standalone_mode=False); print(*sys.modules)"
    arguments = f"{PREDICT} --out ff.h --method physics".split()
    printed = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, check=True).stdout
    assert b"Wrote ff.h." in printed
    assert not {b"torch", b"numba", b"matplotlib"} & set(printed.split())


def test_evenly_spaced_corners_are_never_played_as_steps(icltune):
    Path("move.csv").write_text("Time [s],Speed [rpm]\n0,0\n1,300\n2,300\n3,0\n")
    assert "would jump" in icltune(f"{PREDICT} --method physics --out ff.csv").stderr
    assert len(load_table("ff.csv")) == 4
    assert "would jump" in icltune("export ff.csv --out ff.h", exit_code=1).stderr
    assert "751 rows at 250 Hz" in icltune(f"{PREDICT} --method physics --out ff.h").stdout


@pytest.mark.parametrize(
    ("signs", "rows", "words"),
    [
        ((0, 1), None, "never moved"),
        ((1, -1), None, "--flip-current"),
        ((1, 0), None, "current never changes"),
        ((1, 1), 0, "empty"),
        ((1, 1), 5, "5 samples"),
    ],
)
def test_a_useless_capture_gets_one_line(icltune, recorded, signs, rows, words):
    columns = np.column_stack([recorded().time_s, recorded().velocity_rad_s, recorded().iq_a]) * [1, *signs]
    np.savetxt("chirp.csv", columns[:rows], delimiter=",", header="time_s,velocity_rad_s,iq_a", comments="")
    (line,) = icltune(f"{PREDICT} --out ff.csv", exit_code=1).output.splitlines()
    assert line.startswith("Error: chirp.csv: ")
    assert words in line
    assert not Path("ff.csv").exists()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("predict --prompt gone.csv --target move.csv --out ff.csv", "gone.csv: There is no such file."),
        ("predict --prompt move.csv --target move.csv --out ff.csv", "(set --current-column)"),
        (f"{PREDICT} --out ./chirp.csv", "one of the inputs"),
        (f"{PREDICT} --out move.csv", "one of the inputs"),
        (f"{PREDICT} --out ff.xls", "extension"),
        (f"{PREDICT} --out ff.csv --model gone.safetensors", "no weights file"),
        ("export chirp.csv --out ff.h", "a recording"),
        ("export --coefficients --out ff.h", "--prompt"),
        ("export --coefficients --prompt chirp.csv --out ff.h --gains 1", "KP,KI"),
        ("verify move.csv", "--port"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_no_file(icltune, line, words):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    (message,) = icltune(line, exit_code=1).output.splitlines()
    assert words in message
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_full_disk_leaves_the_old_export_whole(icltune, table, suffix):
    resource = pytest.importorskip("resource")
    save_table("table.json", table)
    path = Path(f"ff{suffix}")
    line = f"export table.json --out {path}" + " --prompt chirp.csv" * (suffix == ".py")
    icltune(line)  # also lets libraries write their caches, which the limit would cut short
    old, before, limits = path.read_bytes(), set(Path().iterdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        result = icltune(line, exit_code=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.output.startswith(f"Error: Cannot write {path}")
    assert (path.read_bytes(), set(Path().iterdir())) == (old, before)


def test_verify_shows_what_a_low_rate_costs(icltune):
    icltune(f"{PREDICT} --method physics --out ff.csv")
    fast, slow = (json.loads(icltune("verify ff.csv --rig bldc --json --rate", rate).stdout) for rate in (150, 15))
    assert (slow["source"], round(slow["rate_hz"])) == ("emulated", 15)
    assert fast["rmse_rad_s"]["quantised"] == pytest.approx(fast["rmse_rad_s"]["original"], rel=0.25)
    assert slow["rmse_rad_s"]["quantised"] > 1.5 * slow["rmse_rad_s"]["original"]
    assert "cannot verify 1000 Hz" in icltune("verify ff.csv --rig bldc --rate 1kHz", exit_code=1).stderr


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.texts = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.filterwarnings("ignore:Glyph")
def test_the_report_is_one_file_in_which_words_stay_text(tmp_path, known, hostile):
    table, time_s = known.table(MOVE), MOVE.time_s
    run = Capture(time_s, MOVE.velocity_rad_s - np.pi, table.iq_a, MOVE.velocity_rad_s, source="simulated")
    runs = {"icl": [run, run], hostile: [run]}
    export(tmp_path / "r.html", table, identification=known, runs=runs, name=hostile, notes=hostile)
    page = Page(tmp_path / "r.html")
    assert (page.texts.count(hostile), "script" in page.tags) == (3, False)
    assert [source[:22] for source in page.sources] == ["data:image/png;base64,"] * len(page.sources)
    assert {"Frequency response", "Friction", "Effort against position", "95 % interval"} <= set(page.texts)
    assert {"30.0", "30.0 ± 0.0", known.model_hash, "CURRENT_SCALING_FACTOR", "1302"} <= set(
        page.texts
    )  # π rad/s is 30 rpm
    assert "are not measurements" in "".join(page.texts)


def test_the_measured_emps_effort_is_predicted(icltune, measured_data):
    for name in ("prompt", "query"):
        columns = np.loadtxt(measured_data / "emps" / f"{name}.csv", delimiter=",", skiprows=1)[:, :3]
        np.savetxt(f"{name}.csv", columns, "%.8g", ",", header="time_s,velocity_rad_s,iq_a", comments="")
    icltune("predict --prompt prompt.csv --target query.csv --out ff.csv")
    error = load_table("ff.csv").iq_a - columns[:, 2]
    assert np.sqrt(np.mean(error**2)) / columns[:, 2].std() < 0.2


@pytest.mark.parametrize(
    ("name", "options", "unit"),
    [
        ("mitsubishi-servo-graph", "--velocity-unit rpm --current-unit %", "%"),
        ("moteus-dynamometer", "--time-column 1 --velocity-column 6 --current-column 8", "A"),
        (
            "odrive-characterization-chirp",
            "--time-column 1 --time-unit 1/8000s --current-column voltage --start 1.5 --end 4.6",
            "V",
        ),
    ],
)
def test_real_logs_reach_a_prediction(icltune, measured_data, name, options, unit):
    log = measured_data / "raw-logs" / f"{name}.csv"
    assert "(set --" in icltune("predict --target move.csv --out ff.csv --prompt", log, exit_code=1).stderr
    result = icltune(f"predict --target move.csv --out ff.csv {options} --prompt", log)
    table = load_table("ff.csv")
    assert table.effort_unit == unit
    assert ("cannot play" in result.stderr) == (unit != "A")
    assert table.iq_a @ MOVE.velocity_rad_s > 0  # friction takes energy
