"""The exported script, run as a program against a fresh emulator on its virtual clock."""

import ast
import contextlib
import re
import runpy
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from icl_core.drive.tmc9660.link import POLL_S
from icl_core.emulator import VARIANTS, Board, Emulator, Fault
from icl_core.errors import InputError
from icl_core.signals import FeedforwardTable, Limits, PiGains
from icl_core.signals.moves import Points, Ramp
from icl_core.sim.rigs import stepper
from icl_core.workflow.exporting.export import export
from icl_core.workflow.predict import identify
from icl_core.workflow.session import connect_emulated

MOVE = Ramp(40.0, ramp_s=0.3, hold_s=0.8)
CRUISING_RAD_S = 38.0


class Killed(BaseException):
    """The script's process is gone, so none of its later frames arrive."""


@pytest.fixture(scope="module")
def script(tmp_path_factory, known):
    export(path := tmp_path_factory.mktemp("script") / "play.py", known.table(MOVE.profile()), identification=known)
    return path


@pytest.fixture(scope="module")
def on_hall():
    with connect_emulated(Emulator(board=Board(hall=True))) as session:
        return identify(session.capture())


@pytest.fixture
def run(monkeypatch, capsys):
    """Run a script and return its last line. `when_cruising` is called once, or for every frame after a kill."""

    def run(path, emulator, *arguments, when_cruising=None):
        port = emulator.open(timeout=POLL_S)
        write, pending = port.write, [when_cruising] if when_cruising else []

        def watched(frame):
            if pending and emulator.truth.speed_rad_s > CRUISING_RAD_S:
                pending[0]()
                pending.clear()
            return write(frame)

        port.write = watched
        names = runpy.run_path(str(path))
        names["main"].__globals__.update(WallClock=lambda: port, open_port=lambda *_: contextlib.nullcontext(port))
        monkeypatch.setattr(sys, "argv", [path.name, "PORT", *arguments])
        handlers = {number: signal.getsignal(number) for number in signal.Signals}
        try:
            names["main"](names["PROGRAM"])
        except SystemExit as failure:
            return str(failure)
        finally:
            for number, handler in handlers.items():
                if signal.getsignal(number) is not handler:
                    signal.signal(number, handler)
        return capsys.readouterr().out.splitlines()[-1]

    return run


def error_rad_s(line):
    assert line.startswith("Played"), line
    return float(line.partition("error ")[2].split()[0])


def settings(emulator):
    axis = [emulator.axis_parameter(number) for number in (4, 6, 7, 46, 52, 60, 108, 127, 128, 142, 288, 291)]
    return [*axis, emulator.global_parameter(3), emulator.global_parameter(4)]


def test_it_tracks_better_than_the_pi_alone_and_leaves_the_chip_as_found(tmp_path, script, known, run):
    found = settings(emulator := Emulator())
    armed = []
    with_table = error_rad_s(run(script, emulator, when_cruising=lambda: armed.append(emulator.truth.heartbeat_s)))
    truth = emulator.truth
    assert (armed, settings(emulator), truth.forbidden, truth.powered) == ([0.397], found, (), False)
    assert [(off.cause, round(off.speed_rad_s)) for off in truth.switch_offs] == [
        ("host", pytest.approx(0, abs=2))
    ] * 3  # the nudge and the search for the ripple's phase too
    export(tmp_path / "pi.py", FeedforwardTable.without_feedforward(MOVE.profile()), identification=known)
    assert with_table < error_rad_s(run(tmp_path / "pi.py", Emulator())) / 3


def test_ctrl_c_brings_the_motor_to_rest(script, run):
    found = settings(emulator := Emulator())
    line = run(script, emulator, when_cruising=lambda: signal.raise_signal(signal.SIGINT))
    assert (line, settings(emulator)) == ("Stopped. The motor is off.", found)
    assert abs(emulator.truth.switch_offs[-1].speed_rad_s) < 2
    assert emulator.truth.position_rad < 20  # the whole stroke is 44


def test_the_heartbeat_covers_a_killed_script(script, run):
    def kill():
        raise Killed

    with pytest.raises(Killed):
        run(script, emulator := Emulator(), when_cruising=kill)
    assert emulator.truth.powered
    emulator.sleep(0.41)
    assert emulator.truth.switch_offs[-1].cause == "heartbeat"
    emulator.sleep(3)
    assert error_rad_s(run(script, emulator)) < 2


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("stall", "stalled"),
        ("dead-encoder", "stalled"),
        ("reversed-encoder", "sensor"),
        ("over-voltage", "Over-voltage"),
        ("gate-fault", "gate driver"),
        ("corrupt-reply", "Played"),
        ("late-reply", "Played"),
        ("disconnect", "unconfirmed"),
        ("unplug", "unconfirmed"),
    ],
)
def test_a_fault_switches_the_motor_off_within_the_limits(script, run, fault, words):
    emulator = Emulator()
    line = run(script, emulator, when_cruising=lambda: emulator.inject(Fault(fault)))
    assert any(word in line for word in words.split("|")), line
    truth, limits = emulator.truth, emulator.rig.limits
    assert (truth.powered, truth.switch_ons) == (False, emulator.struck[0].switch_ons)
    assert truth.peak_speed_rad_s < limits.max_speed_rad_s
    assert truth.peak_current_a < limits.max_current_a


@pytest.mark.parametrize("fault", ["dead-encoder", "reversed-encoder"])
@pytest.mark.parametrize("speed_rad_s", [15.0, 60.0])
def test_a_failed_speed_sensor_does_not_run_a_hall_commutated_motor_away(tmp_path, on_hall, run, fault, speed_rad_s):
    move = Points((0.0, 0.2, 0.6, 2.0, 2.4, 2.8, 3.0), (0, 0, speed_rad_s, speed_rad_s, 60, 0, 0)).profile(150)
    export(tmp_path / "play.py", on_hall.table(move, "physics"), identification=on_hall)
    emulator = Emulator(board=Board(hall=True), faults=[Fault(fault, at_s=3.0)])
    assert re.search("sensor|encoder", run(tmp_path / "play.py", emulator))
    assert emulator.struck[0].speed_rad_s == pytest.approx(speed_rad_s, abs=2)
    assert emulator.truth.peak_speed_rad_s < emulator.rig.limits.max_speed_rad_s


def test_targets_that_an_earlier_program_left_do_not_act(script, run):
    emulator = Emulator(switches=VARIANTS["U7-targets-survive"])
    assert error_rad_s(run(script, emulator)) < 2
    assert emulator.truth.peak_speed_rad_s < 44


@pytest.mark.parametrize(
    ("bench", "words"),
    [
        ({"rig": "stepper"}, "but the table is for"),
        ({"board": Board(parameters={21: 520})}, "CURRENT_SCALING_FACTOR is 520"),
        ({"board": Board(state="bootloader")}, "bootloader"),
        ({"board": Board(parameters={1: 5})}, "pole pairs is 5"),
        ({"link": "bridge-v1"}, "Export the table at that rate"),
    ],
)
def test_another_set_up_is_refused_before_anything_moves(script, run, bench, words):
    assert words in run(script, emulator := Emulator(**bench))
    assert not emulator.truth.switch_ons


def test_an_edited_table_is_refused(tmp_path, script, run):
    (tmp_path / "edited.py").write_text(script.read_text().replace("CURRENT_MA = (\n", "CURRENT_MA = (\n4000,"))
    assert "checksum" in run(tmp_path / "edited.py", Emulator())


def test_a_slide_behind_a_bridge_stays_within_its_travel(tmp_path, recorded, run):
    known, path = identify(recorded("slide", "bridge-v3")), tmp_path / "play.py"
    table = known.table(Ramp(20.0, ramp_s=0.3, hold_s=0.5).profile(), "physics")
    export(path, table, identification=known)
    assert "--at-origin" in run(path, emulator := Emulator("slide", "bridge-v3"))
    assert error_rad_s(run(path, emulator, "--at-origin")) < 2

    # The script's own guard, for an axis that does not go where the table says.
    travel = next(line for line in path.read_text().splitlines() if "travel_rad=(" in line)
    path.write_text(path.read_text().replace(travel, "travel_rad=(-20.0, 20.0),"))
    assert "end of its travel" in run(path, emulator := Emulator("slide", "bridge-v3"), "--at-origin")
    assert 5 < emulator.truth.highest_position_rad < 20


def test_a_slow_move_on_the_slide_is_no_stall_and_starts_where_it_states(tmp_path, recorded, run):
    known, path = identify(recorded("slide", "bridge-v3")), tmp_path / "play.py"
    move = Ramp(2.0, ramp_s=0.3, hold_s=2.0).profile().starting_at(-9.0)
    export(path, known.table(move, "physics"), identification=known)
    assert error_rad_s(run(path, emulator := Emulator("slide", "bridge-v3"), "--at-origin")) < 2
    assert emulator.truth.position_rad == pytest.approx(-9, abs=1)


@pytest.mark.parametrize("flywheel_kg_m2", [1.5e-4, 3e-4, 2e-3])
def test_a_stepper_without_its_flywheel_stays_under_the_speed_limit(tmp_path, run, flywheel_kg_m2):
    with connect_emulated(stepper(flywheel_kg_m2), "bridge-v3") as session:
        known = identify(session.capture())
    export(tmp_path / "play.py", known.table(Ramp(30.0, 0.3, 0.5).profile(), "physics"), identification=known)
    line = run(tmp_path / "play.py", bare := Emulator(stepper(0.0), "bridge-v3", board=Board(aligned=True)))
    assert flywheel_kg_m2 < 2e-4 or "much lighter" in line
    assert bare.truth.peak_speed_rad_s < bare.rig.limits.max_speed_rad_s


def test_an_older_capture_still_gives_a_script(tmp_path, known, run):
    notes = {
        key: note for key, note in known.captures[0].notes.items() if not key.startswith(("setup", "load_", "rig"))
    }
    older = identify(replace(known.captures[0], notes=notes))
    notices = export(tmp_path / "play.py", older.table(MOVE.profile(), "physics"), identification=older)
    assert "cannot check its type and pole pairs" in notices[-1]
    assert error_rad_s(run(tmp_path / "play.py", Emulator())) < 1
    assert "but the table is for" in run(tmp_path / "play.py", Emulator("stepper"))


def test_it_runs_without_icltune_or_numpy(script):
    hidden = "import runpy, sys; sys.modules.update(icl_core=None, numpy=None, pydantic=None)"
    program = f"{hidden}; sys.argv[1:] = ['./absent']; runpy.run_path({str(script)!r}, run_name='__main__')"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.startswith("There is no port")) == (1, True), done.stderr


def test_its_syntax_is_that_of_python_3_10(script):
    assert ast.parse(script.read_text("utf-8"), feature_version=(3, 10)).body


def test_what_is_unsafe_is_not_written(tmp_path, known):
    table, path = known.table(MOVE.profile(100), "physics"), tmp_path / "play.py"
    roomy = Limits(100.0, 3.0, None)
    for limits, cause in [
        (replace(roomy, max_speed_rad_s=30.0), "the limit is 286.5 rpm"),
        (replace(roomy, max_speed_rad_s=42.5), "limit"),
        (replace(roomy, max_current_a=0.5), "the limit is 0.5 A"),
        (replace(roomy, travel_rad=(-100.0, 50.0)), "no room to stop"),
        (replace(roomy, load_can_fall=True), "no brake"),
    ]:
        with pytest.raises(InputError, match=cause):
            export(path, table, identification=known, limits=limits)
    with pytest.raises(InputError, match="oscillate"):
        export(path, table, identification=known, gains=PiGains(3.0, 1.0))
    with pytest.raises(InputError, match="start and end at rest"):
        export(path, replace(table, velocity_rad_s=np.full(len(table), 5.0)), identification=known)
    with pytest.raises(InputError, match="only a capture recorded by icltune"):
        export(path, table, identification=identify(replace(known.captures[0], notes={})))
    assert not path.exists()


def test_names_and_notes_stay_text(tmp_path, table, known, hostile):
    export(tmp_path / "play.py", replace(table, method=hostile), identification=known, name=hostile, notes=hostile)
    names = runpy.run_path(str(tmp_path / "play.py"))
    assert [names[name] for name in ("NAME", "NOTES", "METHOD")] == [hostile] * 3
