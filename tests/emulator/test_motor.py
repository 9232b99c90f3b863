"""The controllers and the machine, seen through frames and checked against the truth."""

import math

import numpy as np
import pytest
from pytest import approx

from icl_core.emulator import Board, Fault, hanging
from icl_core.signals import FeedforwardTable
from icl_core.sim.loop import simulate
from icl_core.sim.rigs import RIGS

HEARTBEAT_STOPPED = 1 << 26


@pytest.mark.parametrize("rig", RIGS)
def test_a_commissioned_board_is_off_and_then_follows_the_simulator(host, rig):
    chip = host(rig)
    assert (chip[4], chip[289] & 15, chip.truth.powered) == (0, 1, False)
    chip.enable()
    time_s = np.arange(500) * 2e-3
    speeds = chip.record(125, 500, 49, lambda: chip.must(5, 124, round(8 * chip.per_rad_s)))
    table = FeedforwardTable(time_s, np.where(time_s > 0, 8.0, 0.0), np.zeros(500))
    expected = simulate(RIGS[rig].rig, table).velocity_rad_s
    assert np.mean(abs(np.array(speeds) / chip.per_rad_s - expected)) < 0.6  # alignment leaves friction preloaded
    assert chip[289] & 15 == 4


def test_units_follow_the_sensor_choice_and_the_scaling(host):
    chip = host().spin(1000 * math.tau / 60)
    assert chip[125] == approx(28_633, rel=0.01)
    before = chip[144]
    chip.sleep(0.6)
    assert chip[144] - before == approx(10 * 4096, rel=0.01)
    chip[133] = 10
    assert chip[125] == approx(2863, rel=0.01)
    chip[4] = 0
    chip[133], chip[123] = 1, 0
    chip.sleep(0.05)
    assert chip[125] == approx(1832.519 * chip.truth.speed_rad_s * 60 / math.tau, rel=0.01)


def test_position_wraps_at_32_bits(host):
    chip = host().spin()
    chip[144] = 2**31 - 1000
    chip.sleep(0.1)
    assert chip[144] == approx(-(2**31) - 1000 + 3 * 4096 / math.tau, abs=100)


@pytest.mark.parametrize(("scaling", "true_a"), [(1302, 1.0), (520, 2.5)])
def test_the_default_scaling_lets_two_and_a_half_times_the_current_flow(host, scaling, true_a):
    chip = host(board=Board(parameters={21: scaling})).enable()
    chip[6], chip[104] = 1000, 5000
    chip.sleep(0.01)
    assert chip[105] == approx(1000, abs=20)
    assert chip.truth.current_a == approx(true_a, rel=0.01)


def test_the_factory_gains_are_weak(host):
    chip = host(board=Board(parameters={123: 0, 127: 800, 128: 1, 129: 2, 130: 2, 109: 50, 110: 100})).enable()
    chip[124] = 600 * 1832.519
    chip.sleep(0.016)
    assert chip.truth.current_a < 0.045  # the current loop is slow too
    chip.sleep(0.2)
    assert chip.truth.current_a == approx(600 * 0.11e-3, rel=0.05)
    assert abs(chip.truth.speed_rad_s) < 0.5


def test_the_velocity_filter_delays_a_ramp_by_3_8_ms(host):
    chip = host().spin(20)
    chip[104] = 2000
    chip.sleep(0.1)
    before, reading = chip.truth.speed_rad_s, chip.emulator.axis_parameter(125) / chip.per_rad_s
    chip.sleep(0.01)
    acceleration = (chip.truth.speed_rad_s - before) / 0.01
    assert (before - reading) / acceleration == approx(3.8e-3, rel=0.1)


def test_the_ramp_generator_limits_acceleration_and_speed(host):
    chip = host().enable()
    chip[52], chip[54], chip[60] = 1, 94, 600 * 28.633  # 1000 rpm/s
    chip[124] = 100_000
    chip.sleep(0.3)
    assert chip[69] == approx(300 * 28.633, rel=0.02)
    chip.sleep(1)
    assert chip[69] == chip[60]
    chip[124] = 0
    chip.sleep(0.3)
    assert chip[69] == approx(300 * 28.633, rel=0.02)


def test_position_mode_reaches_its_target(host):
    chip = host().enable()
    chip[146], chip[148] = 537, 1  # 5 rad/s for each rad
    chip[143] = 8192
    chip.sleep(6)
    assert (chip[144], chip[289] & 15) == (approx(8192, abs=60), 8)


def test_the_voltage_limit_caps_the_speed(host):
    chip = host("stepper", board=Board(parameters={5: 8000})).spin(60)
    assert chip.truth.speed_rad_s == approx((24 * 8000 / 16383 - 5 * 0.1) / 0.35, rel=0.03)
    assert chip[314] == approx(8000, rel=0.01)


def test_alignment_moves_the_rotor_once_and_can_fail_unnoticed(host):
    chip = host()
    chip[4] = 5
    assert chip[93] == 1
    chip.sleep(1.01)
    assert chip[93] == 3
    assert chip.truth.highest_position_rad - chip.truth.lowest_position_rad > 0.2
    chip[4] = 0
    chip[4] = 5
    assert chip[93] == 3

    speeds = []
    for seed in range(6):
        jammed = host(faults=[Fault("stall", duration_s=1.2)], seed=seed).enable()
        assert jammed[93] == 3
        jammed[104] = 1000
        jammed.sleep(0.1)
        speeds.append(jammed.truth.speed_rad_s)
    assert min(speeds) < 0 < max(speeds)


def test_open_loop_repeats_the_command_while_the_rotor_slips(host):
    chip = host(board=Board(parameters={123: 0}), faults=[Fault("stall")]).enable(4)
    chip[124] = 100_000
    chip.sleep(0.5)
    assert (chip[125], chip.truth.speed_rad_s) == (approx(100_000, rel=0.02), 0)


@pytest.mark.parametrize("kind", ["reversed-encoder", "dead-encoder"])
def test_a_bad_encoder_locks_its_own_commutation_and_runs_away_on_hall(host, kind):
    locked, loose = host().spin(), host(board=Board(hall=True)).spin(mode=6)
    for chip in (locked, loose):
        chip.inject(Fault(kind))
        chip.sleep(3)
    assert abs(locked.truth.speed_rad_s) < 25
    assert loose.truth.speed_rad_s > 300


def test_any_frame_feeds_the_heartbeat_and_its_flag_blocks_the_motor(host):
    chip = host().spin()
    chip.must(9, 4, 200)
    chip.must(9, 3, 1)
    for _ in range(5):
        chip.sleep(0.15)
        chip[290]
    chip.sleep(1)
    (off,) = chip.truth.switch_offs
    assert (off.cause, off.time_s) == ("heartbeat", approx(chip.truth.last_frame_s + 0.2))
    assert chip[4] == 0
    assert chip.ask(5, 4, 5)[0] == 6
    chip[299] = HEARTBEAT_STOPPED
    chip[4] = 5
    assert chip.truth.powered


def test_shorted_coils_brake_harder_than_the_current_limit(host):
    coasting, shorted = host().spin(100), host().spin(100)
    coasting[4], shorted[4] = 0, 1
    for chip in (coasting, shorted):
        chip.sleep(0.3)
    assert shorted.truth.speed_rad_s < 10 < 60 < coasting.truth.speed_rad_s
    assert coasting.truth.peak_current_a < 2.01 < 4 < shorted.truth.peak_current_a


def test_braking_raises_the_supply_unless_there_is_a_chopper(host):
    peaks_v = []
    for chopper in (False, True):
        chip = host(board=Board(chopper=chopper, capacitance_f=1e-3, parameters={212: 1, 291: 300})).spin(150)
        chip[124] = 0
        chip.sleep(3)
        peaks_v.append(chip.truth.peak_supply_v)
        assert bool(chip[299] & 1 << 19) != chopper
        assert chip[290] == 240
    assert peaks_v[0] > 35
    assert peaks_v[1] == approx(26, abs=0.3)


def test_over_voltage_only_warns(host):
    chip = host().spin()
    chip.inject(Fault("over-voltage"))
    chip.sleep(0.1)
    assert (chip[290], chip[299] >> 19 & 1, chip.truth.powered) == (550, 1, True)


@pytest.mark.parametrize(
    ("settings", "kind", "cause"),
    [({}, "stall", None), ({225: 6000}, "stall", "iit"), ({297: 24_000}, "over-temperature", "temperature")],
)
def test_heat_shuts_down_only_where_that_is_set(host, settings, kind, cause):
    chip = host(board=Board(parameters=settings)).spin()
    assert 0.01615 * chip[296] - 268.15 == approx(35, abs=1)
    chip.inject(Fault(kind))
    chip.sleep(5)
    assert [off.cause for off in chip.truth.switch_offs] == [cause] * bool(cause)


def test_a_stalled_motor_leaps_when_freed_and_a_hard_stop_blocks_one_way(host):
    chip = host().spin(10)
    chip.inject(Fault("stall", duration_s=2))
    chip.sleep(3)
    assert chip.truth.peak_speed_rad_s > 20
    chip.inject(Fault("hard-stop", size=1.0))
    wall_rad = chip.truth.position_rad + 1
    chip.sleep(1)
    assert chip.truth.position_rad == approx(wall_rad)
    chip[124] = -20 * chip.per_rad_s
    chip.sleep(1)
    assert chip.truth.position_rad < wall_rad - 5


@pytest.mark.parametrize(("retries", "duration_s", "restarts"), [(5, 0.03, True), (0, 0.03, False), (5, 1.0, False)])
def test_the_chip_restarts_by_itself_after_a_gate_fault(host, retries, duration_s, restarts):
    chip = host(board=Board(parameters={288: retries})).spin()
    chip.inject(Fault("gate-fault", duration_s=duration_s))
    chip.sleep(2)
    assert chip.truth.powered == (chip.truth.switch_ons[-1].cause == "retry") == restarts
    assert chip[300] != 0


def test_a_reset_loses_settings_position_and_alignment(host):
    chip = host().spin()
    chip[6] = 1234
    chip.inject(Fault("watchdog"))
    assert chip.ask(6, 4) is None
    assert (chip[4], chip[6], chip[93], chip[299] >> 9 & 1) == (0, 2000, 0, 1)
    assert chip[144] < 4096 * chip.truth.position_rad / math.tau / 2


@pytest.mark.parametrize(("behaviour", "falls"), [(0, True), (2, False)])
def test_a_hanging_load_falls_on_a_timeout_unless_the_brake_is_set_to_catch_it(host, behaviour, falls):
    board = Board(brake="holds", hall=True, parameters={287: behaviour})
    chip = host(hanging(RIGS["bldc"], 0.02), board=board).spin(0, mode=6)
    assert chip.truth.position_rad == 0
    chip[108], chip[216] = 650, 1
    chip.must(9, 3, 1)
    chip.sleep(1)
    assert (chip.truth.position_rad < -10) == falls


def test_ramdebug_triggers_with_a_pretrigger(host):
    chip = host().spin()
    for command in ((0, 0), (1, 200), (3, 4), (4, 108, 1), (4, 4, 3), (13, 40), (5, 108, 1), (7, -100, 2)):
        chip.must(142, *command)
    chip.sleep(0.1)
    assert (chip.must(142, 8), chip.ask(142, 9)[0], chip.ask(142, 4, 105, 1)[0]) == (1, 6, 6)
    chip[108] = 300
    chip[108] = -300
    chip.sleep(0.1)
    assert (chip.must(142, 8), chip.must(142, 10, 3)) == (3, 200)
    samples = [chip.must(142, 9, index) for index in range(200)]
    assert samples[38:42] == [300, 100, -300, 100]
