import json
import sys
from dataclasses import replace
from zipfile import ZipFile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl_core.drive.commissioning import check
from icl_core.drive.streaming.driver import Driver
from icl_core.drive.streaming.host import InProcess
from icl_core.drive.tmc9660.journal import FileJournal
from icl_core.drive.tmc9660.link import POLL_S, Link
from icl_core.drive.tmc9660.parameters import AP
from icl_core.drive.tmc9660.ports import open_port
from icl_core.drive.tmc9660.setup import Setup, parse_shunt
from icl_core.drive.tmc9660.units import ChipScale
from icl_core.emulator import LINKS, Board, Emulator, Fault
from icl_core.emulator import parameters as emulated
from icl_core.errors import DriveError, InputError
from icl_core.library.setups import delete_setup, presets, save_setup, saved_setups
from icl_core.signals import Limits, PiGains
from icl_core.workflow.session import ChirpOptions, Session, connect_emulated


def settings(emulator):
    flags = (emulated.STATUS, emulated.ERRORS, emulated.ACTUAL_POSITION)
    return {n: emulator.axis_parameter(n) for n, entry in emulated.TABLE.items() if entry.writable and n not in flags}


def another_program(emulator, **values):
    port = emulator.open(timeout=POLL_S)
    for name, value in values.items():
        Link(port, port).set(getattr(AP, name), value)
        emulator.sleep(1.5)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize(
    ("state", "cause"), [("bootloader", "bootloader"), ("register", "register mode"), ("unpowered", "motor supply")]
)
def test_each_state_of_the_chip_is_named(link, state, cause):
    emulator = Emulator("bldc", link, board=Board(state=state))
    with pytest.raises(DriveError, match=cause):
        connect_emulated(emulator)
    assert not emulator.truth.forbidden


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_missing_busy_and_false_ports_are_told_apart(tmp_path, monkeypatch):
    import os

    monkeypatch.setattr("icl_core.drive.tmc9660.ports.BUSY_WAIT_S", 0.0)
    (tmp_path / "file").write_text("kept")
    for name, cause in (("none", "There is no port"), ("file", "as a serial port")):
        with pytest.raises(DriveError, match=cause):
            open_port(str(tmp_path / name), 115200)
    assert (tmp_path / "file").read_text() == "kept"
    ends = os.openpty()
    with open_port(os.ttyname(ends[1]), 115200), pytest.raises(DriveError, match="is busy"):
        open_port(os.ttyname(ends[1]), 115200)
    for end in ends:
        os.close(end)


@pytest.mark.parametrize(("link", "rate_hz"), [("uart", 160), ("bridge-v3", 83.3), ("bridge-v1", 22.7)])
def test_connecting_reads_the_set_up_and_times_the_link_without_moving(bench, link, rate_hz):
    emulator, session = bench("stepper", link)
    assert session.info.setup == Setup("stepper", 50, "encoder", 40_000, 1302)
    assert (session.info.link, session.info.supply_v, session.info.problems) == (link, 24.0, ())
    assert session.info.scale.filter_delay_s == pytest.approx(3.8e-3, rel=0.02)
    assert 0.95 * rate_hz < session.rate_hz <= rate_hz
    assert "aligns the encoder" in session.motion_warning
    assert not emulator.truth.switch_ons


def test_nothing_moves_without_limits_or_without_an_origin():
    emulator = Emulator("slide")
    port = emulator.open(timeout=POLL_S)
    with Session(InProcess(port, port, "port"), "emulated") as session:
        with pytest.raises(DriveError, match="Nothing moves until"):
            session.capture()
        session.set_limits(emulator.rig.limits)
        assert session.needs_origin
        with pytest.raises(DriveError, match="origin"):
            session.capture()
    assert not emulator.truth.switch_ons


def test_the_factory_current_scaling_is_refused_until_the_shunt_is_stated(bench):
    emulator, session = bench(board=Board(parameters={21: 520}))
    with pytest.raises(DriveError, match=r"2\.5 times"):
        session.check()
    assert not emulator.truth.switch_ons
    session.apply_setup(replace(session.info.setup, shunt_ohm=parse_shunt("3 mΩ")))
    assert session.info.setup.current_scaling == 1302
    session.capture(ChirpOptions(4))
    assert emulator.truth.peak_current_a < session.limits.max_current_a
    session.close()
    assert emulator.axis_parameter(21) == 520


def test_a_factory_board_runs_from_a_preset_and_safe_gains(bench):
    _, session = bench(board=Board(commissioned=False))
    assert "No motor is set up" in session.info.problems[0]
    session.apply_setup(replace(presets()["QBL4208-61-04-013-1k"].applied_to(session.info.setup), shunt_ohm=3e-3))
    session.use_gains(session.check().starting_gains)
    assert session.capture(ChirpOptions(6)).velocity_rad_s.max() > 30


def test_open_loop_commutation_is_switched_off_and_refused():
    emulator = Emulator("stepper")
    another_program(emulator, COMMUTATION_MODE=4)
    with connect_emulated(emulator) as session:
        assert not emulator.truth.powered
        with pytest.raises(DriveError, match="open loop"):
            session.check()


def test_a_motor_left_running_is_stopped_on_connecting():
    emulator = Emulator("bldc")
    another_program(emulator, COMMUTATION_MODE=5, TARGET_VELOCITY=8000)
    with connect_emulated(emulator) as session:
        assert "has been switched off" in session.info.warnings[0]
        assert abs(emulator.truth.switch_offs[-1].speed_rad_s) < 2


def test_a_live_motor_that_may_hold_a_load_is_not_switched_off():
    emulator = Emulator("bldc")
    emulator.rig = replace(emulator.rig, limits=replace(emulator.rig.limits, load_can_fall=True))
    another_program(emulator, COMMUTATION_MODE=5, TARGET_VELOCITY=0)
    with pytest.raises(DriveError, match="all that holds the load"):
        connect_emulated(emulator)
    assert emulator.truth.powered


def test_every_setting_is_put_back():
    emulator = Emulator("slide")
    found = settings(emulator)
    with connect_emulated(emulator) as session:
        session.use_gains(session.check().safe_gains)
        session.capture(ChirpOptions(3))
        assert settings(emulator) != found
    assert settings(emulator) == found
    assert not emulator.truth.forbidden


def test_settings_are_put_back_after_a_crash_and_nothing_restarts(home):
    class Quiet:
        emit = staticmethod(lambda _: None)
        stop_reason = staticmethod(lambda: None)

    def driver():
        port = emulator.open(timeout=POLL_S)
        return Driver(port, port, Quiet, "port", FileJournal("port"))

    emulator = Emulator("bldc")
    found, first = settings(emulator), driver()
    first.set_limits(emulator.rig.limits)
    emulator.inject(Fault("unplug", at_s=6.0, duration_s=3.0))
    with pytest.raises(DriveError, match="port is gone"):
        first.run(check.check)
    emulator.sleep(5.0)
    assert emulator.truth.switch_offs[-1].cause == "heartbeat"
    assert settings(emulator) != found
    switch_ons = emulator.truth.switch_ons
    driver().close()
    assert settings(emulator) == found
    assert emulator.truth.switch_ons == switch_ons
    assert not list((home / "restore").iterdir())


def test_named_set_ups_are_kept(home):
    setup, limits = Setup("stepper", 50, "encoder", 40_000, 1302, 3e-3), Limits(40.0, 2.0, (-3.0, 9.0), 0.04)
    save_setup("x axis", setup, limits)
    save_setup("spare", setup)
    delete_setup("spare")
    assert [(name, each.setup, each.limits) for name, each in saved_setups().items()] == [("x axis", setup, limits)]
    for damage, cause in (("{", "Cannot read"), ('{"version": 2}', "newer icltune")):
        (home / "setups.json").write_text(damage)
        with pytest.raises(InputError, match=cause):
            save_setup("new", setup)
        assert (home / "setups.json").read_text() == damage


def test_the_diagnostic_bundle_has_the_frames(bench, tmp_path):
    _, session = bench()
    session.check()
    session.save_diagnostics(tmp_path / "bundle.zip")
    with ZipFile(tmp_path / "bundle.zip") as bundle:
        assert json.loads(bundle.read("drive.json"))["check"]["scale"]["offset_scale"] == 1
        assert ",01 88 01 00 00 00 00 00 8a,ff 01 64 88 00 33" in bundle.read("frames.csv").decode()


def test_the_vendors_example_gains_have_their_documented_size():
    scale = ChipScale(1832.519 * 9.5493, 1, 262_144, 0, 5, 1302, 25_000 / 6, 0.0)
    gains = scale.gains_from_chip(scale.gains_to_chip(PiGains(0.1, 0.1))._replace(p=500, norm_p=1, i=5000, norm_i=2))
    assert gains.kp_a_s_rad / 9.5493 == pytest.approx(17.8e-3, rel=0.01)  # A per rpm
    assert gains.kp_a_s_rad / gains.ki_a_rad == pytest.approx(1.6, rel=0.03)


@given(st.floats(1e-3, 10), st.floats(0.1, 30), st.integers(0, 1))
def test_gains_survive_the_chips_number_format(kp, corner_rad_s, series):
    scale = ChipScale(273.4, 1, 4096, 2, 5, 1302, 25_000 / 6, 0.0, series_pi=series)
    back = scale.gains_from_chip(scale.gains_to_chip(PiGains(kp, kp * corner_rad_s)))
    assert (back.kp_a_s_rad, back.ki_a_rad) == pytest.approx((kp, kp * corner_rad_s), rel=0.01)
