"""What the vendor's examples and the logs of real chips show, from connecting to the exported script."""

import math
import re
import runpy
from dataclasses import replace

import pytest

from icl_core import Job, Limits, RunAborted, compare, connect_emulated, export, identify
from icl_core.drive.tmc9660.link import POLL_S
from icl_core.emulator import LINKS, VARIANTS, Board, Emulator, Fault, hanging
from icl_core.emulator.examples import EXAMPLES
from icl_core.errors import DriveError, InputError
from icl_core.library.setups import presets
from icl_core.sim.rigs import RIGS, bldc
from icl_core.workflow.default_moves import covered_move
from icl_core.workflow.session import ChirpOptions


def within(*travel_rad, rig=RIGS["bldc"]):
    return replace(rig, limits=Limits(100.0, 3.0, travel_rad))


def with_the_advised_current_gains(rig, link, board):
    with connect_emulated(Emulator(rig, link, board=board)) as session, pytest.raises(DriveError) as refusal:
        session.check()
    late_ms, p, i = map(
        int, re.search(r"(\d+) ms late.* TORQUE_P (\d+) and TORQUE_I (\d+)", str(refusal.value)).groups()
    )
    assert late_ms == pytest.approx(114, rel=0.5)
    return replace(board, parameters={**board.parameters, 109: p, 110: i})


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_example_board_gets_through_to_its_script(tmp_path, name):
    (rig, board), link = EXAMPLES[name], "bridge-v3"
    if name == "factory-stepper":
        board = with_the_advised_current_gains(rig, link, board)
    with connect_emulated(Emulator(rig, link, board=board)) as session:
        if session.info.problems:
            assert "--shunt 3mohm" in session.info.problems[0]
            session.apply_setup(replace(session.info.setup, shunt_ohm=3e-3))
        report, plant = session.check(), rig.rig.plant
        assert report.scale.offset_scale == 1
        assert report.machine.inertia_a_s2_rad == pytest.approx(
            plant.inertia_kg_m2 / plant.torque_constant_nm_a, rel=0.2
        )
        session.use_gains(report.starting_gains)
        known = identify(session.capture(ChirpOptions(10)))
        move = covered_move(known.captures, session.limits)
        errors = compare(session, known, move, ("pi", "physics"), repeats=1).rmse_rad_s
    assert errors["physics"] < errors["pi"] / 2.5

    export(tmp_path / "play.py", known.table(move, "physics"), identification=known)
    script, emulator = runpy.run_path(str(tmp_path / "play.py")), Emulator(rig, link, board=board)
    port = emulator.open(timeout=POLL_S)
    assert script["run_program"](script["PROGRAM"], port, port, script["Console"]()) < 1.5 * errors["physics"]
    assert all(emulator.axis_parameter(number) == value for number, value in board.parameters.items())


def test_a_factory_board_runs_from_a_hall_preset(bench):
    _, session = bench(board=Board(commissioned=False))
    session.apply_setup(replace(presets()["QBL4208-61-04-013"].applied_to(session.info.setup), shunt_ohm=3e-3))
    session.use_gains(session.check().starting_gains)
    assert any("VELOCITY_METER_SWITCH_THRESHOLD" in notice for notice in session.report.notices)
    assert session.capture(ChirpOptions(6)).velocity_rad_s.max() > 30


def test_a_preset_leaves_commissioned_hall_settings_alone(bench):
    emulator, session = bench(board=Board(hall=True, parameters={75: 2}))
    session.apply_setup(presets()["QBL4208-61-04-013"].applied_to(session.info.setup))
    assert emulator.axis_parameter(75) == 2


def test_an_spi_encoder_is_aligned_once_with_a_warning_and_keeps_its_offset():
    emulator, stages = Emulator(board=Board(spi=True)), []
    found = [emulator.axis_parameter(number) for number in (194, 196)]
    with connect_emulated(emulator) as session:
        assert "aligns the encoder" in session.motion_warning
        session.check(job=Job(on_progress=lambda progress: stages.append(progress.stage)))
    assert stages.count("Aligning the encoder") == 1
    assert [emulator.axis_parameter(number) for number in (194, 196)] == found


def test_a_hanging_load_on_an_spi_encoder_needs_its_stored_offset(bench):
    rig = hanging(within(-60.0, 60.0), 0.025)
    emulator, session = bench(rig, board=Board(spi=True, brake="holds"))
    with pytest.raises(DriveError, match="SPI_ENCODER_INITIALIZATION_METHOD"):
        session.check()
    assert not emulator.truth.switch_ons
    _, session = bench(rig, board=Board(spi=True, brake="holds", parameters={194: 2}))
    assert session.check().holding_a == pytest.approx(0.025 / 0.031, rel=0.1)


@pytest.mark.parametrize("board", [Board(hall=True), Board(spi=True, parameters={194: 2})], ids=["hall", "spi"])
@pytest.mark.parametrize("weight_nm", [0.04, 0.06])
def test_a_heavy_hanging_load_is_weighed_on_the_slowest_link(bench, board, weight_nm):
    _, session = bench(
        hanging(within(-60.0, 60.0), weight_nm), "bridge-v1", board=replace(board, brake="holds"), seed=1
    )
    assert session.check().holding_a == pytest.approx(weight_nm / 0.031, rel=0.1)


def test_a_start_on_hall_sensors_needs_no_room_and_no_wait(bench):
    emulator, session = bench(within(0.0, 50.0), board=Board(hall=True, parameters={92: 2}))
    assert (session.info.setup.sensor, session.motion_warning) == ("encoder", None)
    session.check()
    assert (emulator.axis_parameter(93), emulator.truth.lowest_position_rad > -0.1) == (3, True)


def test_a_search_for_the_index_is_announced_given_room_and_waited_for(bench):
    emulator, session = bench(within(-5.0, 5.0), board=Board(parameters={92: 3, 95: 2}))
    assert "a whole turn" in session.motion_warning
    with pytest.raises(DriveError, match="450° either way"):
        session.check()
    assert not emulator.truth.switch_ons
    session.set_limits(within(-40.0, 40.0).limits)
    assert session.check().scale.offset_scale == 1
    assert emulator.truth.switch_offs[0].time_s - emulator.truth.switch_ons[0].time_s > 5  # longer than a forced one


@pytest.mark.parametrize("switch", ["U16-realigns", "U16-realigns-silently"])
def test_an_alignment_that_repeats_is_found_and_allowed_for(bench, trapezoid, switch):
    _, usual = bench(within(-30.0, 30.0), board=Board(aligned=True))
    _, session = bench(within(-30.0, 30.0), board=Board(aligned=True), switches=VARIANTS[switch])
    notices = []
    assert "may again align" in session.motion_warning
    usual.check()
    session.check(job=Job(on_notice=notices.append))
    assert (usual.motion_warning, sum("Every switch-on aligns" in notice for notice in notices)) == (None, 1)
    room_rad = [each.preview(trapezoid(5)).start_range_rad[0] for each in (usual, session)]
    assert room_rad[1] - room_rad[0] == pytest.approx(math.tau / 4, abs=0.1)
    table = trapezoid(5)
    with pytest.raises(InputError, match="off the start"):
        session.play(replace(table, stated_position_rad=table.travel_rad))


@pytest.mark.parametrize("switch", ["U17-refuses-offset", "U7-targets-survive"])
@pytest.mark.parametrize("link", LINKS)
def test_a_chip_that_shuts_down_in_a_ramp_names_its_fault_and_the_samples_are_kept(bench, trapezoid, link, switch):
    emulator, session = bench("bldc", link, switches=VARIANTS[switch])
    session.check()
    emulator.inject(Fault("gate-fault", emulator.now_s() + 2.0))
    with pytest.raises(RunAborted) as ended:
        session.play(trapezoid(60, ramp_s=4.0))
    assert (ended.value.fault, ended.value.motor_off, ended.value.capture.partial) == ("gate", True, True)


def test_a_bridge_that_remembers_the_bootloader_finds_the_running_chip(bench):
    assert bench("stepper", "bridge-v3", board=Board(stale_bridge=True))[1].info.board == "TMC9660-STEPPER-EVAL"


def test_a_velocity_scaling_factor_does_not_lower_the_speed_limit(bench, trapezoid):
    _, session = bench(board=Board(parameters={133: 4}))
    assert session.play(trapezoid(60, hold_s=2)).velocity_rad_s.max() == pytest.approx(60, rel=0.1)


def test_a_stored_script_is_stopped(bench):
    emulator, session = bench(board=Board(script=True))
    assert (emulator.truth.script_runs, "may hold a script" in session.info.warnings[0]) == (False, True)


def test_a_megabaud_link_does_not_overtake_a_change_of_mode(bench):
    _, session = bench(bldc(), board=Board(fixed_baud=1_000_000))
    assert (session.rate_hz > 1000, session.check().scale.offset_scale) == (True, 1)
