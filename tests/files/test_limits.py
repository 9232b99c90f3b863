"""Small files that stand for huge ones are refused before they are unpacked."""

import json
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import openpyxl
import pytest
from scipy.io import savemat

from icl_core.errors import InputError
from icl_core.files.read.load import load_capture, load_profile
from icl_core.signals import Profile
from icl_core.signals.moves import Ramp

ROWS = 10_000_000
CAPPED = """
import os, resource, sys
os.environ["POLARS_MAX_THREADS"] = "2"  # each thread reserves address space
resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9, 4 * 10**9))
from icl_core import IclError, load_profile
for path in sys.argv[1:]:
    try:
        print("loaded", len(load_profile(path)))
    except IclError as error:
        print(error)
"""


def many_vectors_npz(path):
    """Only the headers: a reader that went on to the numbers would call the file damaged."""
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(110):
            with archive.open(f"v{number}.npy", "w") as member:
                np.lib.format.write_array_header_1_0(member, {"descr": "|i1", "fortran_order": False, "shape": (ROWS,)})


def many_vectors_mat(path):
    savemat(path, {"v": np.zeros(ROWS, np.uint8)}, do_compression=True)
    data = path.read_bytes()
    path.write_bytes(data[:128] + data[128:] * 110)


def one_huge_structure_mat(path):
    savemat(path, {})
    packed = zlib.compress(struct.pack("=II", 14, 110 * ROWS) + bytes(1000))
    path.write_bytes(path.read_bytes() + struct.pack("=II", 15, len(packed)) + packed)


def sheet(cell, value=1):
    def write(path):
        book = openpyxl.Workbook()
        for row in [["time_s", "velocity_rad_s"], [0, 0], [1, 5], [2, 0]]:
            book.active.append(row)
        book.active[cell] = value
        book.active[cell].number_format = "0.00"
        book.save(path)

    return write


def text(content):
    return lambda path: path.write_text(content)


FILES = {
    "vectors.npz": (many_vectors_npz, "the limit is 100,000,000"),
    "vectors.mat": (many_vectors_mat, "the limit is 1,000,000,000"),
    "structure.mat": (one_huge_structure_mat, "the limit is 1,000,000,000"),
    "columns.json": (text(json.dumps({f"c{n}": [0, 1] for n in range(200_000)})), "the limit is 1,000."),
    "records.json": (text(json.dumps([{f"c{n}": 1} for n in range(200_000)])), "the limit is 1,000."),
    "ragged.json": (text(json.dumps([[0] * 20_000] + [[0]] * 20_000)), "the limit is 100,000,000"),
    "corner.xlsx": (sheet("CP1048576"), "reaches row 1,048,576 and column CP"),
    "bottom.xlsx": (sheet("C1048576"), "reaches row 1,048,576"),
    "formatted.xlsx": (sheet("CP1048576", None), "loaded 3"),
    "brief.csv": (text("time_s,velocity_rad_s\n0,0\n1e-9,1\n2e-9,0\n"), "lasts 2e-09 s"),
    "long.csv": (text("time_s,velocity_rad_s\n0,0\n500,1\n31000,0\n"), "lasts 31,000 s"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on address space")
def test_oversized_inputs_get_their_answer_within_4_gb(tmp_path):
    for name, (write, _) in FILES.items():
        write(tmp_path / name)
    result = subprocess.run([sys.executable, "-c", CAPPED, *FILES], cwd=tmp_path, capture_output=True, text=True)
    for line, (_, words) in zip(result.stdout.splitlines(), FILES.values(), strict=True):
        assert words in line


def test_the_limits_count_the_fields_of_a_structure(tmp_path):
    savemat(tmp_path / "a.mat", {"run": {f"v{number}": [0, 1] for number in range(1001)}})
    with pytest.raises(InputError, match="1,001 columns"):
        load_capture(tmp_path / "a.mat")


@pytest.mark.parametrize(
    ("move", "words"),
    [
        (Profile([0, 1e-9, 2e-9], [0, 1, 0]), "lasts 2e-09 s"),
        (Ramp(1.0, ramp_s=500, hold_s=30_000).profile(1), "limits are 0.001 to 3,600 s"),
        (Profile(np.arange(20_000) * 1e-7, np.zeros(20_000)), "10,000,000 rows a second"),
    ],
)
@pytest.mark.parametrize("method", ["icl", "physics"])
def test_a_move_past_the_limits_is_not_predicted(known, move, words, method):
    with pytest.raises(InputError, match=words):
        known.table(move, method)


def test_moves_at_the_limits_load(written):
    for end_s in (0.001, 3600):
        assert load_profile(written(f"time_s,velocity_rad_s\n0,0\n{end_s},1\n")).duration_s == end_s


def test_steep_corners_do_not_fill_a_move_with_millions_of_rows():
    assert len(Profile([0, 1e-6, 2, 2 + 1e-6], [0, 1, 1, 0]).evenly()) == 20_002
