"""One run of a rigid axis, in the forms that real loggers give it. Each kind comes in several widths and units."""

import json
import math
import re
import warnings

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from icl_core.cli.main import cli
from icl_core.errors import InputError
from icl_core.files.options import ImportNotice, Unsettled
from icl_core.files.read.load import load_capture, load_profile
from icl_core.workflow.predict import identify

pytestmark = pytest.mark.filterwarnings("error")  # a notice that no test expects is a fault too

HEADER = "time_s,velocity_rad_s,iq_a"
INERTIA, COULOMB = 0.002, 0.1
UNITS = {"time_unit": "s", "velocity_unit": "rad/s", "current_unit": "A"}


def speed_at(time_s):
    return 60 * np.sin(np.pi * time_s / 4) * np.sin(math.tau * (0.5 + 0.3 * time_s) * time_s)


def current_at(time_s):
    acceleration = (speed_at(time_s + 1e-5) - speed_at(time_s - 1e-5)) / 2e-5
    return INERTIA * acceleration + 0.003 * speed_at(time_s) + COULOMB * np.tanh(speed_at(time_s))


TIME = np.arange(401) / 100
NOISE = np.random.default_rng(0).normal(size=(2, len(TIME)))
SPEED, CURRENT = (speed_at(TIME) + 0.02 * NOISE[0]).round(2), (current_at(TIME) + 0.003 * NOISE[1]).round(3)
POSITION = np.concatenate([[0], np.cumsum(speed_at((np.arange(40_000) + 0.5) / 1e4)) / 1e4])[::100]


def lines(*columns, form=None, between=","):
    """A line for each row, with an empty cell for NaN."""
    forms = form or ["{:.12g}"] * len(columns)
    cells = [
        ["" if np.isnan(x) else each.format(x) for x in column] for each, column in zip(forms, columns, strict=True)
    ]
    return [between.join(row) for row in zip(*cells, strict=True)]


ROWS = lines(TIME, SPEED, CURRENT, form=["{:.2f}", "{:.2f}", "{:.3f}"])


@pytest.fixture
def log(written):
    return lambda *rows, name="log.csv", end="\n": written("\n".join(rows) + end, name)


def noticed(words, path, load=load_capture, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ImportNotice)
        signal = load(path, **options)
    assert re.search(words, told := " ".join(str(each.message) for each in caught)), told
    if load is load_capture:
        assert re.search(words, signal.notes["import_notice"])
    return signal


def asked(words, path, load=load_capture, **options):
    with warnings.catch_warnings(), pytest.raises(Unsettled, match=words) as unsettled:
        warnings.simplefilter("ignore", ImportNotice)
        load(path, **options)
    return unsettled.value.questions[0].option


def assert_is_the_run(capture, rows=slice(None), speed=1e-9, current=1e-9, start_s=0.0):
    np.testing.assert_allclose(capture.time_s - start_s, TIME[rows], atol=1e-6)
    np.testing.assert_allclose(capture.velocity_rad_s, SPEED[rows], atol=speed)
    np.testing.assert_allclose(capture.iq_a, CURRENT[rows], atol=current)


def assert_has_the_runs_physics(capture):
    fit = identify(capture).physics
    assert fit.inertia_a_s2_rad == pytest.approx(INERTIA, rel=0.05)
    assert fit.coulomb_a == pytest.approx(COULOMB, abs=0.03)


def padded(values, length):
    return np.pad(values, (0, length - len(values)), constant_values=np.nan)


def test_the_clean_run_loads_without_a_word(log):
    assert_is_the_run(capture := load_capture(log(HEADER, *ROWS, end="")))
    assert_has_the_runs_physics(capture)
    assert not capture.notes


# Signals with time columns of their own.

FINE_S = np.arange(801) / 200
FINE_A = np.interp(FINE_S, TIME, CURRENT)
OWN = {"t": padded(TIME, 801), "v": padded(SPEED, 801), "T": FINE_S, "ms": 1e3 * FINE_S, "i": FINE_A}


@pytest.mark.parametrize(
    ("header", "order", "options"),
    [
        ("Time [s];Speed [rad/s];Time [s];Iq [A]", "t v T i", {}),
        ("Time [s];Speed [rad/s];Time [s];Iq [A]", "t v T i", {"time_column": 1}),
        ("Time [s];Speed [rad/s];Time [s];Iq [A]", "t v T i", {"time_column": 3}),
        ("Time [ms];Iq [A];Time [s];Speed [rad/s]", "ms i t v", {}),
        ("Speed [rad/s];t [s];Iq [A];t [ms]", "v t i ms", {}),
        ("iq_time_ms;speed_time_s;speed_rad_s;iq_a", "ms t v i", {}),
        ("t1;t2;speed;iq", "t T v i", UNITS),
        ("Name;speed;Name;iq", "t v T i", UNITS | {"time_column": 1}),
        ("x1;speed;x2;iq", "t v T i", UNITS | {"time_column": 1, "current_time_column": "x2"}),
    ],
)
def test_each_signal_is_read_against_its_own_time(log, header, order, options):
    path = log(header, *lines(*map(OWN.get, order.split()), between=";"))
    assert_is_the_run(noticed("its own time", path, **options))


def test_one_sample_rate_cannot_stand_in_for_two(log):
    with pytest.raises(InputError, match="different rates"):
        load_capture(log("t [s],speed_rad_s,t [s],iq_a", *lines(TIME, SPEED, TIME / 2, CURRENT)), sample_rate_hz=100)


def test_own_times_in_files_of_arrays(tmp_path):
    signals = {"speed": {"time": TIME, "value": SPEED}, "iq": {"time": FINE_S, "value": FINE_A}}
    savemat(tmp_path / "a.mat", signals)
    assert_is_the_run(noticed("its own time", tmp_path / "a.mat", **UNITS))


def test_own_clock_stamps_keep_their_offset(log):
    stamps = [[f"10:15:{20 + at:06.3f}" for at in TIME + late_s] for late_s in (0, 0.5)]
    rows = map(",".join, zip(stamps[0], lines(SPEED), stamps[1], lines(current_at(TIME + 0.5)), strict=True))
    capture = noticed("Left out 50 row", log("Time,Speed [rad/s],Time,Iq [A]", *rows))
    assert_is_the_run(capture, slice(50, None), current=0.015)


def test_a_doubtful_second_time_column_is_asked_about(log):
    unnamed = log("x1,speed,x2,iq", *lines(TIME, SPEED, FINE_S[:401], FINE_A[:401]))
    assert asked("second time column", unnamed, time_column=1, **UNITS) == "current_time_column"
    apart = log("time_s,speed_rad_s,time_s,iq_a", *lines(TIME, SPEED, TIME + 1000, CURRENT))
    assert asked("runs from 1000 to 1004 s", apart) == "current_time_column"
    assert_is_the_run(load_capture(apart, time_column=1, current_time_column=1))


def test_a_duration_or_a_spare_clock_is_no_signals_own_time(log):
    path = log(
        "time_s,speed_rad_s,loop time [s],iq_a,host time [s]", *lines(TIME, SPEED, NOISE[0] + 9, CURRENT, TIME + 9)
    )
    assert_is_the_run(load_capture(path, time_column=1))
    assert_is_the_run(load_capture(path, time_column=5), start_s=9)


# Numbers that overflowed.


@pytest.mark.parametrize("bits", [16, 24, 32])
@pytest.mark.parametrize("printed", [1, 1000])
def test_negative_numbers_logged_as_unsigned(log, bits, printed):
    speed, current = (np.round(values) % 2**bits for values in (100 * SPEED, 1000 * CURRENT))
    path = log(
        f"time_s,Speed [0.01 rad/s],Iq [{'mA' if printed == 1 else 'A'}]", *lines(TIME, speed, current / printed)
    )
    assert_is_the_run(noticed(f"just under {2**bits} .* unsigned", path))
    assert load_capture(path, as_logged=True).iq_a.max() > 65


def test_an_unsigned_current_that_is_always_negative_or_a_square_wave(log):
    for current_a in (CURRENT - 3, np.sign(CURRENT + 1e-4)):
        path = log("time_s,velocity_rad_s,iq_ma", *lines(TIME, SPEED, np.round(1000 * current_a) % 65536))
        assert noticed("unsigned", path).iq_a == pytest.approx(current_a)


def test_unsigned_numbers_that_were_scaled_are_not_blamed_on_the_sign(log):
    path = log(HEADER, *lines(TIME, SPEED, np.round(CURRENT / 0.00269) % 65536 * 0.00269))
    for flip_current in (False, True):
        assert asked("read as unsigned", path, flip_current=flip_current) == "as_logged"


def test_large_values_that_are_right_stay(log):
    for rpm in (np.round(60_000 * np.sin(TIME * np.pi / 4) ** 2), 60_000.0 * (TIME > 1)):
        assert load_profile(log("time_s,rpm", *lines(TIME, rpm))).velocity_rad_s == pytest.approx(rpm * math.tau / 60)


@pytest.mark.parametrize(
    ("heading", "per_rad", "low", "period", "options"),
    [
        ("angle_deg", 180 / math.pi, 0, 360, {}),
        ("angle_deg", 180 / math.pi, -180, 360, {}),
        ("position_rad", 1, -math.pi, math.tau, {}),
        ("Position [turns]", 1 / math.tau, 0, 1, {}),
        ("Position [counts]", 4000 / math.tau, 0, 4000, {"counts_per_turn": 4000}),
        ("Position [counts]", 10_000 / math.tau, 0, 2**16, {"counts_per_turn": 10_000}),
        ("Position [counts]", 10_000 / math.tau, 0, 2**32, {"counts_per_turn": 10_000}),
        ("Position [mm]", 10 / math.tau, 0, 65.536, {"lead_m": 0.01}),
        ("Position [rad]", 1, -2.5, 5, {"wrap": 5}),
    ],
)
def test_a_position_that_wraps(log, heading, per_rad, low, period, options):
    wrapped = ((POSITION - 1) * per_rad - low) % period + low
    capture = noticed("unwrapped", log(f"time_s,{heading},iq_a", *lines(TIME, wrapped, CURRENT)), **options)
    assert_is_the_run(capture, speed=0.8)
    assert capture.position_rad - capture.position_rad[0] == pytest.approx(POSITION, abs=1e-5)


def test_a_jump_that_is_no_known_wrap_is_asked_about(log):
    for position in (POSITION % 5, POSITION + 100 * (TIME > 2)):
        assert asked("jumps by over half", log("time_s,position_rad,iq_a", *lines(TIME, position, CURRENT))) == "wrap"
    with pytest.raises(InputError, match="Log it faster"):
        load_capture(log("time_s,position_rad,iq_a", *lines(TIME, POSITION % 1, CURRENT)), wrap=1)


@pytest.mark.parametrize(
    ("unit", "ticks", "start", "low", "bits"),
    [
        ("ms", 1e3, 64_000, 0, 16),
        ("us", 1e6, 2**32 - 1e6, 0, 32),
        ("us", 1e6, 2**31 - 1e6, -(2**31), 32),
        ("10ms", 100, 0, 0, 8),
    ],
)
def test_a_time_counter_that_wraps(log, unit, ticks, start, low, bits):
    stamps = (np.round(TIME * ticks) + start - low) % 2**bits + low
    path = log("time,velocity_rad_s,iq_a", *lines(stamps, SPEED, CURRENT))
    assert_is_the_run(noticed("was continued", path, time_unit=unit), start_s=start / ticks)


def test_a_clock_without_a_date_passes_midnight(log):
    stamps = [f"23:59:{58 + at:06.3f}" if at < 2 else f"00:00:{at - 2:06.3f}" for at in TIME]
    rows = map(",".join, zip(stamps, lines(SPEED, CURRENT), strict=True))
    assert_is_the_run(noticed("was continued", log("time,velocity_rad_s,iq_a", *rows)))


@pytest.mark.parametrize(
    "name",
    [
        "Speed x10",
        "speed_x100",
        "SpeedX10",
        "Speed ×0.1",
        "Speed*10",
        "10x Speed",
        "Speed (x10)",
        "Speed/10",
        "Speed 0.1",
    ],
)
@pytest.mark.parametrize("form", ["time_s,{} [rad/s],iq_a", "time,{},iq\ns,rad/s,A"])
def test_a_factor_in_a_heading_is_never_ignored(log, name, form):
    path = log(form.format(name), *lines(TIME, 10 * SPEED, CURRENT))
    assert asked("such as 0.1rad/s or 10rad/s", path) == "velocity_unit"
    assert_is_the_run(load_capture(path, velocity_unit="0.1rad/s"))


@pytest.mark.parametrize(
    ("header", "option"),
    [("time_x10_ms,speed_rad_s,iq_a", "time_unit"), ("time_s,speed_rad_s,iq_10_mA", "current_unit")],
)
def test_nor_is_one_of_time_or_current(log, header, option):
    assert asked("may have been applied", log(header, *ROWS)) == option


@pytest.mark.parametrize(
    "name", ["X1 speed", "X2_ActualVelocity", "Speed X1", "Axis 2 speed", "Max speed 3", "/axis/2/speed"]
)
def test_an_axis_or_a_channel_is_no_factor(log, name):
    assert_is_the_run(load_capture(log(f"time_s,{name} [rad/s],iq_a", *ROWS)))


# Rows that do not hold every signal afresh.


def in_turns(first, second):
    return np.column_stack(np.broadcast_arrays(first, second)).ravel()


@pytest.mark.parametrize(("late_s", "empty"), [(0, ""), (0.001, ""), (0.001, "NaN"), (0.009, "NA")])
def test_rows_that_each_hold_one_signal(log, late_s, empty):
    rows = lines(in_turns(TIME, TIME + late_s), in_turns(SPEED, np.nan), in_turns(np.nan, current_at(TIME + late_s)))
    rows = [re.sub(",(?=,|$)", f",{empty}", row) for row in rows]
    capture = noticed("401 of 802 rows", log(HEADER, *rows))
    expected = [TIME, SPEED, np.interp(TIME, TIME + late_s, current_at(TIME + late_s))]
    np.testing.assert_allclose([capture.time_s, capture.velocity_rad_s, capture.iq_a], expected, atol=1e-9)
    assert len(noticed("400 of 800 rows", log(HEADER, *rows[:100], *rows[102:]))) == 400
    with pytest.raises(InputError, match="sample rate cannot place"):
        load_capture(log(HEADER, *rows), sample_rate_hz=100)


@pytest.mark.parametrize("header", ["time_s,signal,value,unit", "Time [s],Message,Value,"])
def test_rows_that_each_name_their_signal(log, header):
    rows = [
        (f"{t},Speed,{v},rad/s", f"{t},Iq,{i},A", f"{t},Supply,24,V")
        for t, v, i in zip(TIME, SPEED, CURRENT, strict=True)
    ]
    assert_is_the_run(noticed("401 of 1,203 rows", log(header + "unit" * header.endswith(","), *np.ravel(rows))))


def on_change(values):
    return np.where(np.diff(values, prepend=np.nan) == 0, np.nan, values)


def test_values_written_only_on_change(log):
    speed, current = SPEED.round(-1), CURRENT.round(1)
    rows = lines(TIME, on_change(speed), on_change(current))
    for kept in (rows, [row for row in rows[:-1] if not row.endswith(",,")] + rows[-1:]):
        path = log(HEADER, *kept)
        assert asked("only on change", path) == "fill"
        capture = noticed("were held", path, fill="hold")
        np.testing.assert_allclose([capture.time_s, capture.velocity_rad_s, capture.iq_a], [TIME, speed, current])


def test_whole_rows_written_only_on_change(log):
    path = log(HEADER, *ROWS[:100], *ROWS[200:])
    assert asked(r"gap of 1.01 s.*only on change.*set fill", path) == "allow_gaps"
    assert load_capture(path, fill="hold").velocity_rad_s[99:201] == pytest.approx([SPEED[99]] * 101 + [SPEED[200]])


def test_a_few_lost_cells_need_the_users_word(log):
    lost = np.isin(np.arange(401), [50, 51, 300])
    path = log(HEADER, *lines(TIME, np.where(lost, np.nan, SPEED), np.where(np.roll(lost, 7), np.nan, CURRENT)))
    assert asked("at line 52 and 2 more", path) == "fill"
    capture = noticed("3 empty cell", path, fill="interpolate")
    assert capture.velocity_rad_s == pytest.approx(np.interp(TIME, TIME[~lost], SPEED[~lost]))
    assert capture.iq_a[307] == pytest.approx(CURRENT[[306, 308]].mean())


def held(values, rows):
    return values[np.ceil(np.arange(len(values)) // rows * rows).astype(int)]


@pytest.mark.parametrize(
    ("heading", "motion", "rows"),
    [
        ("position_rad", POSITION, 2),
        ("position_rad", POSITION, 4),
        ("angle_deg", np.degrees(POSITION) % 360, 3),
        ("speed_rad_s", SPEED, 4),
    ],
)
def test_motion_that_is_held_between_bus_frames(log, heading, motion, rows):
    path = log(f"time_s,{heading},iq_a", *lines(TIME, held(motion.round(4), rows), CURRENT))
    capture = noticed(f"repeats for {rows} rows", path)
    assert capture.time_s == pytest.approx(TIME[::rows])
    assert_has_the_runs_physics(capture)


def test_a_held_current_may_be_a_command_so_it_stays_unless_the_user_says(log):
    path = log(HEADER, *lines(TIME, SPEED, held(CURRENT, 4)))
    assert list(noticed(r"kept so.*\(set fill\)", path).iq_a) == list(held(CURRENT, 4))
    assert noticed("interpolated", path, fill="interpolate").iq_a == pytest.approx(
        np.interp(TIME, TIME[::4], CURRENT[::4])
    )


def test_a_coarse_sensor_and_a_move_in_stairs_are_not_taken_for_held(log):
    assert len(load_capture(log(HEADER, *lines(TIME, SPEED.round(-1), CURRENT.round(1))))) == 401
    assert list(load_profile(log(HEADER, *lines(TIME, held(SPEED, 4), CURRENT))).velocity_rad_s) == list(held(SPEED, 4))


def test_rows_that_repeat_with_their_stamp(log):
    assert_is_the_run(noticed("802 row.* repeat", log(HEADER, *np.repeat(ROWS, 3))))


# Lines that are no rows.


@pytest.mark.parametrize("between", [",", ";", "\t", " "])
def test_a_last_line_cut_anywhere_is_left_out(log, between):
    *rows, last = (row.replace(",", between) for row in [HEADER, *ROWS[:300]])
    for length in range(1, len(last)):
        assert_is_the_run(noticed("cut short, at line 301", log(*rows, last[:length], end="")), slice(299))


@given(st.integers(12, 400))
def test_a_whole_last_line_needs_no_line_end(tmp_path_factory, count):
    path = tmp_path_factory.mktemp("whole") / "log.csv"
    path.write_text("\n".join(["time_s,velocity_rad_s", *lines(TIME, CURRENT)[:count]]))
    assert len(load_profile(path)) == count


def test_a_first_line_that_the_monitor_joined_late(log):
    path = log(ROWS[0][7:], *ROWS[1:])
    options = {"time_column": 1, "velocity_column": 2, "current_column": 3}
    assert_is_the_run(noticed("cut short, at line 1", path, **options, **UNITS), slice(1, None))


@pytest.mark.parametrize("between", [",", "\t", " "])
@pytest.mark.parametrize("word", ["overrun", "WARN: 2 frames lost", "Error,7", "<reset>"])
def test_a_status_line_in_place_of_rows(log, between, word):
    path = log(*(row.replace(",", between) for row in [HEADER, *ROWS[:200], word, *ROWS[202:]]))
    assert_is_the_run(noticed("text among the numbers, at line 202", path), np.r_[:200, 202:401])
    assert asked("whether rows were lost", path, sample_rate_hz=100) == "allow_gaps"


def test_a_header_on_every_page(log):
    head = ["time,speed,iq", "s,rad/s,A"]
    path = log(*(line for start in range(0, 401, 50) for line in [*head, *ROWS[start : start + 50]]))
    assert_is_the_run(noticed("8 repeated header", path))
    assert asked("9 runs.*set allow_gaps", path, sample_rate_hz=100) == "run_number"
    assert_is_the_run(noticed("8 repeated header", path, sample_rate_hz=100, allow_gaps=True))


@pytest.mark.parametrize("again", [[], [HEADER], ["Bench 2", "Samples,401", HEADER]])
def test_several_runs_in_one_file(log, again):
    path = log("Bench 2", "Samples,60", HEADER, *ROWS[:60], *again, *ROWS)
    assert asked(rf"two runs: 1 from line 4, of 0.59 s; 2 from line {64 + len(again)}, of 4 s", path) == "run_number"
    assert_is_the_run(noticed("only run 2 covers", path, start_s=0.0, end_s=4.0))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ImportNotice)
        assert_is_the_run(load_capture(path, run_number=2))
        assert_is_the_run(load_capture(path, run_number=1, start_s=0.1), slice(10, 60))
        assert asked("two runs", path, end_s=0.5) == "run_number"
        with pytest.raises(InputError, match="no run 3"):
            load_capture(path, run_number=3)


def test_a_tag_that_starts_every_line_marks_no_preamble(log):
    assert_is_the_run(load_capture(log(*(f"axis,{row}" for row in ["ready", HEADER, *ROWS]))))


def test_one_wild_stamp_starts_no_run(log):
    for stamp in ("0", "99"):
        with pytest.raises(InputError, match="Time runs backwards at line 20"):
            load_capture(log(HEADER, *ROWS[:200], f"{stamp},1,1", *ROWS[201:]))


# Other layouts.

RECORDS = [{"time_s": t, "speed_rad_s": v, "iq_a": i} for t, v, i in zip(TIME, SPEED, CURRENT, strict=True)]
LISTS = [list(record.values()) for record in RECORDS]
NUMBERED = UNITS | {"time_column": 1, "velocity_column": 2, "current_column": 3}


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (LISTS, NUMBERED),
        ({"gain": 3, "sweep": LISTS}, NUMBERED),
        ([HEADER.split(","), *LISTS], {}),
        ({"columns": HEADER.split(","), "data": LISTS}, {}),
        (RECORDS, {}),
        ({"entries": [{"state": "run", "motor": {key: str(x) for key, x in each.items()}} for each in RECORDS]}, {}),
    ],
)
def test_json_as_a_list_of_rows(written, content, options):
    assert_is_the_run(load_capture(written(json.dumps(content), "log.json"), **options))


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("time:{},speed:{},iq:{}", UNITS),
        ("time = {}\tspeed = {}\tiq = {}", UNITS),
        ("t: {} s speed: {} rad/s target speed: 0 rad/s iq: {} A", {}),
        ("motor: t={}s; speed={}rad/s; iq={}A", {}),
        ("Time [s]: {}, Speed [rad/s]: {}, Iq [A]: {}", {}),
        ('"time_s:{}","speed_rad_s:{}","iq_a:{}"', {}),
        ('{{"time_s": {}, "speed_rad_s": {}, "iq_a": {}}}', {}),
    ],
)
def test_lines_of_labels_and_values(log, form, options):
    rows = [form.format(*row) for row in LISTS]
    assert_is_the_run(load_capture(log(*rows, name="log.txt"), **options))
    assert_is_the_run(noticed("at line 1, 11", log("Ready, kp: 3", *rows[:9], "overrun", *rows[9:]), **options))
    assert_is_the_run(
        noticed("at line 1.* line 401", log(rows[0][12:], *rows[1:-1], rows[-1][:14]), **options), slice(1, -1)
    )


def test_one_labelled_value_a_line(log):
    path = log(*(">time_s:{}\n>speed_rad_s:{}\n>iq_a:{}".format(*row) for row in LISTS))
    assert_is_the_run(noticed("to start at each 'time_s'", path))


def test_labelled_values_with_decimal_commas_or_a_fault(log):
    rows = ["time_s:{} speed_rad_s:{} iq_a:{}".format(*row).replace(".", ",") for row in LISTS]
    assert_is_the_run(load_capture(log(*rows)))
    with pytest.raises(InputError, match=r"'ovf'.* line 10"):
        load_capture(log(*rows[:9], "time_s:0,09 speed_rad_s:ovf iq_a:0", *rows[10:]))


@pytest.mark.parametrize(
    "prefix",
    [
        "10:15:20.000 -> ",
        "[10:15:20.123] ",
        "10:15:20 > ",
        "[  12.345] ",
        "I (310) motor: ",
        "[2027-01-04 10:15:20.123] ",
    ],
)
@pytest.mark.parametrize("rows", [[HEADER, *ROWS], ["time_s:{} speed_rad_s:{} iq_a:{}".format(*row) for row in LISTS]])
def test_a_serial_monitors_clock(log, prefix, rows):
    assert_is_the_run(noticed("serial monitor", log(*(prefix + row for row in rows))))


def test_a_units_row_that_also_holds_numbers(log):
    path = log("Speed,Iq,Begin,Step,", "rad/s,A,0.0e+00,1.0e-02", *(f"{row}," for row in lines(SPEED, CURRENT)))
    assert_is_the_run(load_capture(path, sample_rate_hz=100))


@pytest.mark.parametrize("between", ["\t", ";", ","])
def test_an_empty_first_column_under_a_preamble_with_numbers(log, between):
    head = ["Measurement,", "Channels,2,,", "Samples,401,401,", "Delta_X,0.01,0.01,", "X_Value,Speed,Iq,Comment"]
    path = log(*(row.replace(",", between) for row in [*head, *(f",{row}" for row in lines(SPEED, CURRENT))]))
    assert_is_the_run(load_capture(path, sample_rate_hz=100, velocity_unit="rad/s", current_unit="A"))


# A current without its sign.


@pytest.mark.parametrize(
    ("speed", "current", "words"),
    [
        (SPEED, abs(CURRENT), "lost its sign"),
        (SPEED, -abs(CURRENT + 0.3), "lost its sign"),
        (SPEED + 70, abs(CURRENT - COULOMB * np.tanh(SPEED) + 0.3), "lost its sign"),
        (SPEED, CURRENT * np.sign(SPEED), "does not follow the direction of torque"),
        (SPEED, -CURRENT * np.sign(SPEED), "does not follow the direction of torque"),
    ],
)
def test_a_current_that_lost_its_sign_is_refused_with_that_cause(log, speed, current, words):
    path = log(HEADER, *lines(TIME, speed, current))
    assert asked(words, path) == "as_logged"
    assert load_capture(path, as_logged=True).iq_a == pytest.approx(current)


@pytest.mark.parametrize("load_a", [-CURRENT.min(), -CURRENT.max(), 5.0])
def test_a_hanging_loads_current_keeps_one_sign_and_loads(log, load_a):
    capture = load_capture(log(HEADER, *lines(TIME, SPEED, CURRENT + load_a)))
    assert identify(capture).physics.offset_a == pytest.approx(load_a, abs=0.02)


def test_the_command_line_names_its_own_flags(log):
    path = log(HEADER, *ROWS[:60], *lines(TIME, SPEED, on_change(CURRENT.round(1))))

    def verdict(*flags):
        result = CliRunner().invoke(cli, ["inspect", str(path), "--json", *flags], catch_exceptions=False)
        return json.loads(result.stdout)["capture"]["message"]

    assert verdict().endswith("(set --run-number).")
    assert verdict("--run-number", "2").endswith("(set --fill).")
    assert re.fullmatch("401 rows over 4 s.* were held.", verdict("--run-number", "2", "--fill", "hold"))
