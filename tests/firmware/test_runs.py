"""The filter in closed loop: on an emulated drive, and compiled on the benchmark's rigs."""

import json

import pytest
from click.testing import CliRunner

from icl_core import Ramp, compare, connect_emulated, identify, save_capture, verify_filter
from icl_core.bench.firmware.closed_loop import bench_firmware
from icl_core.cli.main import cli
from icl_core.errors import InputError
from icl_core.sim.family import FIRST_DEVELOPMENT_SEED


def test_it_can_be_compared_and_verified(tmp_path):
    move = Ramp(40.0, ramp_s=0.15, hold_s=0.2).profile()
    with connect_emulated("bldc") as drive:
        known = identify(drive.capture())
        errors = compare(drive, known, move, ["pi", "filter"], repeats=1).rmse_rad_s
        with pytest.raises(InputError, match="cannot verify 1000 Hz"):
            verify_filter(drive, known, move, 1000.0)
    assert errors["filter"] < errors["pi"] / 3

    save_capture(tmp_path / "chirp.csv", known.captures[0])
    words = ["verify", "--filter", "--rig", "bldc", "--prompt", str(tmp_path / "chirp.csv"), "--json"]
    verified = json.loads(CliRunner().invoke(cli, words, catch_exceptions=False).stdout)["rmse_rad_s"]
    assert verified["filter"] < 2 * verified["icl"]


@pytest.mark.parametrize("words", ["--rig bldc", "ff.json --filter --rig bldc", "ff.json --target a.csv --rig bldc"])
def test_verify_takes_a_table_or_the_filter(words):
    result = CliRunner().invoke(cli, ["verify", *words.split()])
    assert (result.exit_code, "either a table" in result.output) == (1, True)


@pytest.mark.usefixtures("_compiler")
def test_the_compiled_filter_keeps_most_of_the_tables_gain():
    figures = bench_firmware(2, FIRST_DEVELOPMENT_SEED)
    gains = figures["gain over physics"]["all"]
    assert figures["share_of_the_tables_gain_kept"] > 0.85
    assert gains["filter"] > max(gains["rigid terms"], gains["no look-ahead"], 1)
