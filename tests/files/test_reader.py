"""Logs as people and loggers save them."""

import math

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat

from icl_core.errors import InputError
from icl_core.files import reading
from icl_core.files.export.save import save_capture
from icl_core.files.options import ImportNotice, Unsettled
from icl_core.files.read.load import load_capture, load_profile, load_table
from icl_core.files.read.log import read_log

RPM = math.tau / 60
HEADER = "time_s,velocity_rad_s,iq_a\n"
ROWS = [(0.0, 0.0, 0.5), (0.01, 1200.5, -0.25), (0.02, -30.125, 1.0), (0.035, 2.0, 0.0)]


def assert_is_sample(capture, speed=1.0):
    expected = np.array(ROWS).T * [[1], [speed], [1]]
    np.testing.assert_allclose([capture.time_s, capture.velocity_rad_s, capture.iq_a], expected, rtol=1e-12)


def body(pattern="{},{},{}\n"):
    return "".join(pattern.format(*row) for row in ROWS)


def asked(path, load=load_capture, **options):
    with pytest.raises(Unsettled) as unsettled:
        load(path, **options)
    assert "\n" not in str(unsettled.value)
    return [question.option for question in unsettled.value.questions]


@settings(max_examples=60)
@given(
    delimiter=st.sampled_from([",", ";", "\t", "|", ", "]),
    mark=st.sampled_from(".,"),
    grouped=st.booleans(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from([[], ["Prüfstand 7"], ["# gain, 3", "", "Samples,4"], ["2027"]]),
    units_row=st.booleans(),
    order=st.permutations(range(3)),
    case=st.sampled_from([str, str.upper, str.lower]),
    filler=st.sampled_from([[], [""], ["# pause"]]),
)
def test_a_file_as_people_save_it_equals_the_clean_one(
    tmp_path_factory, delimiter, mark, grouped, encoding, newline, title, units_row, order, case, filler
):
    def number(value):
        text = (f"{value:,}" if grouped else str(value)).translate(str.maketrans(".,", ".," if mark == "." else ",."))
        return f'"{text}"' if "," in text and "," in delimiter else text

    def line(cells):
        return (delimiter[0] if any('"' in cell for cell in cells) else delimiter).join(cells[i] for i in order)

    names, units = ["Time", "Speed", "Iq"], ["s", "°/s", "A"]
    header = [names, units] if units_row else [[f"{name} [{unit}]" for name, unit in zip(names, units, strict=True)]]
    rows = [line(list(map(number, row))) for row in ROWS]
    lines = [*title, *(case(line(cells)) for cells in header), *filler, *rows[:2], *filler, *rows[2:], *filler]
    path = tmp_path_factory.mktemp("saved") / "log.csv"
    path.write_bytes(newline.join(lines).encode(encoding))
    assert_is_sample(load_capture(path), speed=math.pi / 180)


@pytest.mark.parametrize(
    "text",
    [
        "# Time [s]   Speed [rad/s]  Iq [A]\n" + body("  {}   {}\t{}\n"),
        "%a title\n%Date:,29/04/2021\n%t,velocity,current\n%[s],[rad/s],[A]\n" + body("{},{},{};\n"),
        'Time (s),"Speed\n(rad/s)",Iq (A),State\n' + body("{},{},{},run\n") + "End of log\n",
        "Time S,Velocity Rad S,Iq A,\n" + body("{},{},{},\n").replace("-", "−"),
        "time_s,velocity_rad_s,q-axis [A],d-axis [A]\ns,s,A,A\n" + body("{},{},{},0\n"),
        ",t / s,Current speed in rad/s,I_q (A),Id (A),Speed error [rpm]\n" + body("7,{},{},{},0,1\n"),
    ],
)
def test_other_layouts(written, text):
    assert_is_sample(load_capture(written(text)))


@pytest.mark.parametrize(
    ("heading", "options", "size"),
    [
        ("Speed [rpm]", {}, RPM),
        ("RPM", {}, RPM),
        ("vel_deg_s", {}, math.pi / 180),
        ("Speed [0.1 rpm]", {}, 0.1 * RPM),
        ("Speed 2 rpm", {}, RPM),
        ("Speed (eRPM)", {"pole_pairs": 4}, RPM / 4),
        ("Electrical speed [rpm]", {"pole_pairs": 4}, RPM / 4),
        ("omega_e [rad/s]", {"pole_pairs": 4}, 1 / 4),
        ("Speed [rad·s⁻¹]", {}, 1.0),
        ("Velocity [mm/s]", {"lead_m": 0.04}, math.tau / 40),
        ("Velocity", {"velocity_unit": "chip", "counts_per_turn": 4096}, RPM / 28.6331153066667),
        ("Speed [rpm]", {"velocity_unit": "turns/s"}, math.tau),
    ],
)
def test_speed_units(written, heading, options, size):
    assert_is_sample(load_capture(written(f"time_s,{heading},iq_a\n" + body()), **options), speed=size)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be"])
def test_one_typeset_character_does_not_change_the_encoding(written, encoding):
    path = written("Time [ms],Speed [rad/s]\n0,0\n250,0\n500,1200.5\n2000,−300\n3000,0\n", encoding=encoding)
    assert list(load_profile(path).velocity_rad_s) == [0, 0, 1200.5, -300, 0]


def test_milliseconds_and_milliamperes(written):
    capture = load_capture(written("Time [ms];Speed [rpm];Iq (mA)\n0;0;1500\n2,5;60;-20\n"))
    assert (capture.time_s[1], capture.velocity_rad_s[1], *capture.iq_a) == pytest.approx(
        (0.0025, math.tau, 1.5, -0.02)
    )


def test_clock_stamps_run_through_midnight(written):
    text = "Timestamp,Speed [rpm]\n2027-01-01 23:59:59.750,0\n2027-01-02 00:00:00.000,1\n2027-01-02 00:00:00.5,2\n"
    assert list(load_profile(written(text)).time_s) == [0, 0.25, 0.75]


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("time,velocity,current", ["time_unit", "velocity_unit", "current_unit"]),
        ("time_s,Speed [Hz],iq_a", ["velocity_unit"]),
        ("time_s,Speed [mm/s],iq_a", ["lead_m"]),
        ("time_s,Speed [erpm],iq_a", ["pole_pairs"]),
        ("time_s,Electrical angle [deg],iq_a", ["velocity_unit"]),
        ("time_s,Speed [rpm],DC link current [A]", ["current_column"]),
        ("time_s,Speed [rpm],Current (filtered)", ["current_unit"]),
        ("time_s,Speed [rpm],Velocity [rpm]", ["velocity_column", "current_column"]),
        ("time_s,Target speed [rpm],iq_a", ["velocity_column"]),
        ("time_s,Speed [rpm],iq_a\ns,rad/s,A", ["velocity_unit"]),
        ("", ["time_column", "velocity_column", "current_column"]),
    ],
)
def test_nothing_is_guessed(written, header, options):
    assert asked(written(f"{header}\n" + body())) == options


def test_an_ambiguous_decimal_mark_is_asked_for(written):
    path = written("time_s;velocity_rad_s\n0;0\n1;1.500\n2;0\n")
    assert asked(path, load_profile) == ["decimal"]
    assert [load_profile(path, decimal=mark).velocity_rad_s[1] for mark in ".,"] == [1.5, 1500]


def test_columns_by_name_or_number(written):
    path = written("a,b [rad/s],c\n" + body())
    assert_is_sample(
        load_capture(path, time_column=1, time_unit="s", velocity_column="B", current_column="3", current_unit="A")
    )
    with pytest.raises(InputError, match=r"no column 'd'.*1 'a'"):
        load_capture(path, time_column="d")


def test_a_sample_rate_and_a_position_stand_in_for_time_and_velocity(written):
    text = "Position [deg],Iq [A]\n" + "".join(f"{0.9 * row},1\n" for row in range(50))
    capture = load_capture(written(text), sample_rate_hz=200)
    assert capture.period_s == pytest.approx(0.005)
    assert capture.velocity_rad_s == pytest.approx(math.pi)


def test_one_column_with_decimal_commas(written):
    profile = load_profile(written("Speed [rad/s]\n0,5\n1,25\n2,0\n"), sample_rate_hz=10)
    assert list(profile.velocity_rad_s) == [0.5, 1.25, 2]


def test_effort_keeps_its_own_unit_and_is_flipped_only_on_request(written):
    path = written("time_s,velocity_rad_s,Torque [mNm]\n" + body())
    assert_is_sample(capture := load_capture(path))
    assert capture.effort_unit == "mNm"
    assert list(load_capture(path, flip_current=True).iq_a) == list(-capture.iq_a)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0,0,0\n0.2,1,1\n\n0.1,1,1\n", "backwards at line 5"),
        ("0,0,0\n0,1,1\n0.1,1,1\n", "stands still at line 3"),
        ("0,0,0\n# note\n0.1,nan,1\n0.2,1,1\n", "'velocity_rad_s' is empty, NaN or infinite at line 4"),
        ("0,0,0\n0.1,1,1\n0.2,1\n", "'iq_a' is empty.* line 4"),
        ("0,0,0\n0.1,9.9E+37,1\n0.2,1,1\n", "9.9e\\+37, which no instrument measured, at line 3"),
        ("oops,0,0\n0.1,1,1\n0.2,1,1\n", "'oops', not a finite number, at line 2"),
        ("#DIV/0!,0,0\n0.1,1,1\n0.2,1,1\n", "'#DIV/0!'.* line 2"),
        ("0,0,0\n0.1,1,1\ntime_s,iq_a,velocity_rad_s\n0.2,1,1\n", "'time_s', not a finite number, at line 4"),
        ("0,0,0\n0.1,1,5,1\n0.2,1,1\n", "Line 3 has more values"),
        ("0,0,0,5,1,0\n0,1,1,5,1,0\n", "Line 2 has more values"),
        ("0,0,0\n", "empty"),
        ("", "empty"),
    ],
)
def test_faults_name_their_line(written, rows, message):
    with pytest.raises(InputError, match=f"log.csv: .*{message}"):
        load_capture(written(HEADER + rows))


def test_a_gap_needs_the_users_word(written):
    path = written(HEADER + "".join(f"{row / 100 + 5 * (row > 30)},1,1\n" for row in range(60)))
    with pytest.raises(Unsettled, match=r"gap of 5\.01 s .* line 33"):
        load_capture(path)
    assert len(load_capture(path, allow_gaps=True)) == 60
    assert len(load_capture(path, end_s=1)) == 31


def test_a_time_range_passes_over_padding_but_not_over_a_second_run(written):
    assert len(load_capture(written(HEADER + body() + "0,0,0\n" * 3), end_s=0.02)) == 3
    with pytest.raises(InputError, match=r"two runs.* 2 from line 6"):
        load_capture(written(HEADER + body() * 2), end_s=0.02)


def test_rows_of_nothing_but_nan_are_left_out_aloud(written):
    path = written(HEADER + body().replace("0.02,", "nan,nan,nan\n0.02,"))
    with pytest.warns(ImportNotice, match="line 4"):
        assert_is_sample(capture := load_capture(path))
    assert "line 4" in capture.notes["import_notice"]
    with pytest.warns(ImportNotice), pytest.raises(InputError, match="Line 4 is NaN"):
        load_capture(path, sample_rate_hz=100)


def test_a_recording_is_not_taken_for_a_table(tmp_path, capture):
    save_capture(tmp_path / "chirp.csv", capture)
    with pytest.raises(InputError, match="a recording"):
        load_table(tmp_path / "chirp.csv")


def test_workbooks(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "log.xlsx"
    book.active.append(["Notes on run", 7])
    sheet = book.create_sheet("Run")
    for row in [["Bench 2"], [], [None, "Time", "Speed", "Iq"], [None, "s", "rpm", "A"], *([None, *r] for r in ROWS)]:
        sheet.append(row)
    sheet["C6"] = "1.200,5"  # a number stored as text, beside true ones such as -30.125
    book.save(path)
    assert_is_sample(load_capture(path), speed=RPM)
    book.copy_worksheet(sheet)
    book.save(path)
    assert asked(path) == ["sheet"]
    assert_is_sample(load_capture(path, sheet="Run Copy"), speed=RPM)
    sheet["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(InputError, match="the limit is"):
        load_capture(path)


def test_mat_files_with_structures_and_matrices(tmp_path):
    time_s, speed, current = np.array(ROWS).T
    savemat(tmp_path / "a.mat", {"run": {"time_s": time_s, "speed_rpm": speed, "iq_A": current, "gain": 3}, "by": "me"})
    assert_is_sample(load_capture(tmp_path / "a.mat"), speed=RPM)
    savemat(tmp_path / "b.mat", {"data": np.array(ROWS)})
    assert [column.name for column in read_log(tmp_path / "b.mat").columns] == ["data 1", "data 2", "data 3"]


@pytest.mark.parametrize(("limit", "size"), [("MAX_BYTES", 20), ("MAX_ROWS", 3), ("MAX_COLUMNS", 2)])
def test_input_past_a_limit_is_refused(written, monkeypatch, limit, size):
    monkeypatch.setattr(reading, limit, size)
    with pytest.raises(InputError, match=f"the limit is {size}"):
        load_capture(written(HEADER + body()))


def test_missing_and_foreign_files(tmp_path, written):
    with pytest.raises(InputError, match="no such file"):
        load_capture(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="not a file"):
        load_capture(tmp_path)
    with pytest.raises(InputError, match=r"version 7\.3"):
        load_capture(written(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM" + bytes(500), "new.mat"))


@pytest.mark.parametrize(
    ("name", "rows", "columns", "second"),
    [
        ("keysight-scope", 2000, 3, "channel 1"),
        ("mitsubishi-servo-graph", 1024, 16, "Analog 1: Servo motor speed"),
        ("moteus-dynamometer", 328, 32, "time function [s]"),
        ("ni-daq-two-channel", 1078, 4, "Force"),
        ("odrive-characterization-chirp", 1151, 4, "voltage"),
        ("twincat-scope-semicolon", 1000, 38, "var_BIT"),
    ],
)
def test_real_logs_show_their_columns(measured_data, name, rows, columns, second):
    log = read_log(measured_data / "raw-logs" / f"{name}.csv")
    assert (log.rows, len(log.columns), log.columns[1].name) == (rows, columns, second)
