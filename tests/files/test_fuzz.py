"""Damaged files load or get a one-line refusal. ICLTUNE_FUZZ sets how many of each kind are tried."""

import io
import os
import random
import zipfile

import openpyxl
import pytest

from icl_core.errors import InputError
from icl_core.files.project.archive import load_project
from icl_core.files.read.load import load_capture, load_profile

ROUNDS = int(os.environ.get("ICLTUNE_FUZZ", 60))
TOKENS = [b",", b";", b"\n", b"\r", b'"', b"\x00", b"#", b"nan", b"-", b"1e999", b"1e308", b"\xff\xfe", b"[", b"null"]
TOKENS += [b" ", b"\t", b"9" * 30, b"0", b"12:00:00", b"\xc2\xb5"]
LOG = b"Bench 2\nTime;Position;Iq\nms;deg;mA\n" + b"".join(b"%d,5;%d;-1.200,5\n" % (n, n * n) for n in range(12))


def damaged(data, rng):
    for _ in range(rng.choice([1, 1, 2, 6])):
        at = rng.randrange(len(data) + 1)
        insert = rng.choice([rng.choice(TOKENS), rng.choice(TOKENS), rng.randbytes(1), b""])
        data = data[:at] + insert + data[at + rng.choice([0, len(insert), len(insert), 3, 40]) :]
    return data


def damaged_inside(data, rng):
    """Damage one member of an archive and keep its checksum right, so that the parser behind it is reached."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(result, "w") as target:
        names = source.namelist()
        victim = rng.choice(names + [name for name in names if "sheet1" in name or ".json" in name] * len(names))
        for name in names:
            target.writestr(name, damaged(source.read(name), rng) if name == victim else source.read(name))
    return result.getvalue()


def workbook():
    book, data = openpyxl.Workbook(), io.BytesIO()
    for row in [["time_s", "velocity_rad_s", "iq_a"], *([n / 10, n, -n] for n in range(8))]:
        book.active.append(row)
    book.save(data)
    return data.getvalue()


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")
@pytest.mark.parametrize("suffix", [".csv", ".txt", ".json", ".mat", ".npz", ".xlsx", ".icltune"])
def test_only_clear_refusals(frozen, written, suffix):
    whole = {".txt": LOG, ".xlsx": workbook()}.get(suffix) or (frozen / f"version-1{suffix}").read_bytes()
    rng, refusals = random.Random(suffix), 0
    for _ in range(ROUNDS // 10 if suffix == ".mat" else ROUNDS):
        damage = damaged_inside if whole.startswith(b"PK") and rng.random() < 0.7 else damaged
        path = written(damage(whole, rng), f"fuzz{suffix}")
        try:
            (load_project if suffix == ".icltune" else rng.choice([load_capture, load_profile]))(path)
        except InputError as error:
            refusals += 1
            assert str(error).startswith(str(path))
            assert str(error).isprintable()
            assert len(str(error)) < 1000
        path.unlink()  # on Windows this fails if a reader left it open
    assert refusals


AWKWARD = {
    "own times": ("time_s,speed_rpm,time_ms,iq_a", "{t},{v},{ms},{i}"),
    "turns": ("time_s,speed_rpm,iq_ma", "{t},{v},\n{t},,{unsigned}"),
    "named": ("time_s,signal,value", "{t},speed_rpm,{v}\n{t},iq_a,{i}"),
    "labelled": ("Ready", "10:15:20.000 -> time_ms:{ms} angle_deg:{angle} iq:{i} A"),
    "runs": ("time_ms,angle_deg,iq_a", "{again},{angle},{i}"),
}
OPTIONS = [{"fill": "hold"}, {"fill": "interpolate"}, {"sample_rate_hz": 100}, {"run_number": 1}, {"wrap": 360}]
OPTIONS += [{"start_s": 0.2}, {"end_s": 0.02}, {"allow_gaps": True}, {"as_logged": True}, {}, {}]


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")
@pytest.mark.parametrize("kind", AWKWARD)
def test_damage_to_awkward_logs(written, kind):
    header, form = AWKWARD[kind]
    rows = (
        form.format(
            t=n / 100,
            ms=10 * n,
            again=n % 70 * 10,
            v=n * n,
            i=n % 7 - 3,
            unsigned=(n - 9) % 65536,
            angle=(n // 2) ** 2 % 360,
        )
        for n in range(110)
    )
    whole, rng = "\n".join([header, *rows]).encode(), random.Random(kind)
    assert len(load_capture(written(whole), run_number=1)) > 30
    for _ in range(ROUNDS):
        path = written(damaged(whole, rng))
        try:
            rng.choice([load_capture, load_profile])(path, **rng.choice(OPTIONS) | rng.choice(OPTIONS))
        except InputError as error:
            assert str(error).startswith(str(path))
            assert str(error).isprintable()


def test_a_file_that_crashes_the_mat_parser(frozen, written):
    data = bytearray((frozen / "version-1.mat").read_bytes())
    data[data.index(b"time_s") + 9] = 0x7F  # a data type far beyond the parser's table
    with pytest.raises(InputError, match="damaged"):
        load_capture(written(bytes(data), "bad.mat"))
