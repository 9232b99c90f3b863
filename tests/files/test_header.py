"""The C headers, compiled and run."""

import json
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl_core.drive.tmc9660.link import POLL_S, Link
from icl_core.drive.tmc9660.parameters import AP
from icl_core.emulator import Board, Emulator, hanging
from icl_core.errors import InputError
from icl_core.files.export.integer_table import at_rate
from icl_core.signals import FeedforwardTable, PiGains
from icl_core.signals.moves import Ramp
from icl_core.sim.inverse import true_inverse
from icl_core.sim.rigs import RIGS
from icl_core.workflow.exporting.coefficients import export_coefficients
from icl_core.workflow.exporting.export import export, quantised, recorded_scale

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror"]
SETTLING, RUN_UP, PLAYING, STOPPING, FINISHED, ABORTED = range(1, 7)

# Polls once a step from just before the clock wraps around, and prints every setpoint.
PLAY = """
    icl_ff_player player;
    icl_ff_setpoint setpoint;
    uint32_t now_us = UINT32_MAX - 600000, polls = 0;
    bool busy = icl_ff_is_intact();
    if (HELD_MA) icl_ff_start_holding(&player, now_us, HELD_MA); else icl_ff_start(&player, now_us);
    for (; busy; now_us += STEP_US) {
        if (polls++ == ABORT_AT) icl_ff_abort(&player, now_us);
        busy = icl_ff_poll(&player, now_us, &setpoint);
        printf("%d %ld %ld\\n", (int)player.state, (long)setpoint.velocity, (long)setpoint.current_ma);
    }
"""


@pytest.fixture
def run_c(tmp_path):
    if (compiler := shutil.which("cc")) is None:
        pytest.skip("no C compiler")

    def run(body, **defines):
        includes = "".join(f'#include "{header.name}"\n' * 2 for header in tmp_path.glob("*.h"))
        (tmp_path / "main.c").write_text(f"{includes}#include <stdio.h>\nint main(void) {{ {body} return 0; }}\n")
        flags = [f"-D{name}={value}" for name, value in defines.items()]
        subprocess.run([compiler, *STRICT, *flags, "main.c", "-o", "main.exe"], cwd=tmp_path, check=True)
        return subprocess.run([tmp_path / "main.exe"], capture_output=True, check=True, timeout=60).stdout

    return run


@pytest.fixture
def play(run_c):
    def run(step_us=10_000, abort_at=10**6, held_ma=0):
        return (
            np.array(run_c(PLAY, STEP_US=step_us, ABORT_AT=abort_at, HELD_MA=held_ma).split(), dtype=int)
            .reshape(-1, 3)
            .T
        )

    return run


def test_it_plays_every_row_once_and_ends_at_zero(tmp_path, table, play):
    assert "mrad/s" in export(tmp_path / "ff.h", table)[0]
    state, velocity, current = play()
    assert list(dict.fromkeys(state)) == [SETTLING, PLAYING, STOPPING, FINISHED]
    np.testing.assert_allclose(velocity[state == PLAYING], 1000 * table.velocity_rad_s, atol=0.5)
    np.testing.assert_allclose(current[state == PLAYING], 1000 * table.iq_a, atol=0.5)
    assert not velocity[state != PLAYING].any()
    assert current[0] == current[-1] == 0


def test_a_late_caller_skips_rows(tmp_path, table, play):
    export(tmp_path / "ff.h", table)
    state, velocity, _ = play(step_us=30_000)
    np.testing.assert_allclose(velocity[state == PLAYING], 1000 * table.velocity_rad_s[::3], atol=0.5)


def test_an_abort_ramps_down_and_keeps_holding_the_load(tmp_path, play):
    move = Ramp(-40.0, ramp_s=0.2, hold_s=1.0).profile(100)
    export(tmp_path / "ff.h", FeedforwardTable(move.time_s, move.velocity_rad_s, 0.7 + move.velocity_rad_s / 100))
    state, velocity, current = play(abort_at=130, held_ma=650)
    assert set(current[state == SETTLING]) == {650}
    stop = state == STOPPING
    np.testing.assert_allclose(velocity[stop][:22], np.minimum(np.arange(22) * 2000 - 40_000, 0), atol=1)
    assert set(current[stop & (velocity != 0)]) == {650}
    assert current[state == PLAYING].min() == 650 - 400
    assert (state[-1], velocity[-1], current[-1]) == (ABORTED, 0, 650)


@pytest.mark.parametrize("rest_s", [0.25, 0.0])
def test_a_hanging_load_that_the_integrator_holds_is_taken_over_and_handed_back(tmp_path, play, rest_s):
    rig, move = hanging(RIGS["bldc"], 0.025), Ramp(30.0, ramp_s=0.2, hold_s=0.4, rest_s=rest_s).profile(100)
    export(tmp_path / "ff.h", true_inverse(rig.rig, move))
    state, velocity, current = play()

    def speed_errors(current_ma):
        """Under the chip's PI, from before the start until a second after the player has finished."""
        emulator = Emulator(rig, board=Board(hall=True, brake="holds"))
        port, errors = emulator.open(timeout=POLL_S), []
        link = Link(port, port)
        for parameter, value in ((AP.COMMUTATION_MODE, 6), (AP.TARGET_VELOCITY, 0), (AP.RELEASE_BRAKE, 1)):
            link.set(parameter, value)
        emulator.sleep(5.0)
        for mrad_s, ma in zip(np.pad(velocity, (0, 100)), np.pad(current_ma, (0, 100)), strict=True):
            until_s = emulator.now_s() + 0.01
            link.set(AP.TORQUE_OFFSET, ma)
            link.set(AP.TARGET_VELOCITY, mrad_s * 0.27343)
            emulator.sleep(until_s - emulator.now_s())
            errors.append(emulator.truth.speed_rad_s - mrad_s / 1000)
        return np.abs(errors)

    helped, alone, playing = speed_errors(current), speed_errors(0 * current), np.pad(state == PLAYING, (0, 100))
    assert np.linalg.norm(helped[playing]) < np.linalg.norm(alone[playing]) / 2
    assert helped[: playing.argmax()].max() < 0.5
    assert helped[-100:].max() < 0.5


def test_a_table_in_motion_gets_a_ramp_at_each_end(tmp_path, play):
    notices = export(tmp_path / "ff.h", FeedforwardTable(np.arange(50) / 100, np.full(50, 30.0), np.full(50, 40.0)))
    assert any("adds a ramp" in notice for notice in notices)
    assert any("not clipped" in notice for notice in notices)
    state, velocity, current = play()
    assert list(dict.fromkeys(state)) == [SETTLING, RUN_UP, PLAYING, STOPPING, FINISHED]
    assert (np.abs(np.diff(velocity)).max(), current.max()) == (300, 40_000)


def test_a_changed_row_fails_the_checksum(tmp_path, table, play):
    export(path := tmp_path / "ff.h", table)
    path.write_text(path.read_text().replace(" 40000,", " 40001,"))
    assert not play().size


def test_a_known_chip_gets_its_own_units_at_the_chosen_rate(tmp_path, known, run_c, play):
    table = known.table(Ramp(40.0, 0.3, 0.2).profile(1000))
    assert export(tmp_path / "ff.h", table, identification=known, rate_hz=125) == []
    facts = run_c('printf("%s %d %lu", ICL_FF_MODEL_HASH, ICL_FF_CURRENT_SIGN, (unsigned long)ICL_FF_PERIOD_US);')
    assert facts.decode().split() == [known.model_hash, "1", "8000"]
    state, velocity, current = play(step_us=8000)
    assert velocity.max() == round(40 * 60 / (2 * np.pi) * 28.633)  # per rpm, for a 4096-count encoder
    verified, scale = quantised(table, 125, known), recorded_scale(known)
    np.testing.assert_allclose(velocity[state == PLAYING], verified.velocity_rad_s * scale.velocity_per_rad_s)
    np.testing.assert_allclose(current[state == PLAYING], verified.iq_a * 1000 / scale.offset_scale)


def test_what_the_chip_cannot_hold_is_refused(tmp_path, table, known):
    for change, cause in [
        ({"iq_a": 10 * table.iq_a}, r"needs 8\.5 A .* TORQUE_OFFSET ends at 4\.7 A\. Lower the move's acceleration"),
        ({"velocity_rad_s": 1e5 * table.velocity_rad_s}, "Slow the move down"),
        ({"time_s": 1e4 * table.time_s}, "shorter move"),
        ({"effort_unit": "Nm"}, "not amperes"),
    ]:
        with pytest.raises(InputError, match=cause):
            export(tmp_path / "ff.h", replace(table, **change), identification=known, beyond_limits=True)
    assert not list(tmp_path.iterdir())


def test_names_and_notes_stay_text(tmp_path, table, known, hostile, run_c):
    export(tmp_path / "a.h", replace(table, method=hostile, model_hash=hostile), name="ff/* µ", notes=hostile)
    export(tmp_path / "b.h", table, name=hostile)
    export_coefficients(tmp_path / "c.h", known, name=hostile)
    for macro in ("ICL_FF_NOTES", "ICL_FF_METHOD", "ICL_FF_MODEL_HASH"):
        printed = run_c(f"fwrite({macro}, 1, sizeof {macro} - 1, stdout);")
        assert printed.replace(b"\r\n", b"\n") == hostile.encode()


def test_the_coefficients_give_the_current_of_the_table(tmp_path, known, run_c):
    export_coefficients(tmp_path / "axis.h", known)
    export_coefficients(tmp_path / "axis.json", known)
    table = known.table(Ramp(50.0, ramp_s=0.5, hold_s=0.5, rest_s=0.25).profile(100))
    for row, speed, acceleration in [(50, 25, 100), (100, 50, 0), (225, -25, -100)]:
        current_a = float(run_c(f'printf("%f", (double)icl_axis_feedforward_a({speed}, {acceleration}));'))
        assert current_a == pytest.approx(table.iq_a[row], rel=0.1)

    found = json.loads((tmp_path / "axis.json").read_text())
    assert (found["model_hash"], PiGains(**found["pi"])) == (known.model_hash, known.captures[0].gains)
    chip = found["chip"]
    assert int(run_c('printf("%d", ICL_AXIS_ACCELERATION_FF_GAIN);')) == chip["ACCELERATION_FF_GAIN"]
    # The manual's arithmetic: 0.0938 units for each rpm/s, and 1.272 mA for each count.
    current_a = 100 * 60 / (2 * np.pi) * 0.0938 * chip["ACCELERATION_FF_GAIN"] / 16 ** chip["ACCELERATION_FF_SHIFT"]
    assert current_a * 1.272e-3 == pytest.approx(100 * (48e-6 + 1e-4) / 0.031, rel=0.1)


@given(rate_hz=st.floats(20, 5000), seed=st.integers(0, 100))
def test_any_rate_keeps_the_impulse(rate_hz, seed):
    iq_a = np.pad(np.random.default_rng(seed).uniform(0, 1, 100), 50)
    table = at_rate(FeedforwardTable(np.arange(200) / 250, np.zeros(200), iq_a), rate_hz)
    assert 1 / table.period_s == pytest.approx(rate_hz, rel=1e-4)
    assert table.iq_a.sum() * table.period_s == pytest.approx(iq_a.sum() / 250, rel=0.01)
