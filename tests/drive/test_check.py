from dataclasses import astuple, replace

import pytest

from icl_core.drive.errors import GainsUnusable, RunAborted
from icl_core.emulator import LINKS, Board, Fault, hanging
from icl_core.errors import DriveError
from icl_core.signals import Limits
from icl_core.sim.rigs import RIGS, stepper
from icl_core.workflow.session import ChirpOptions

HANGING = hanging(replace(RIGS["bldc"], limits=Limits(100.0, 3.0, (-60.0, 60.0))), gravity_nm=0.025)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("rig", RIGS)
def test_the_check_finds_the_true_machine(bench, rig, link):
    emulator, session = bench(rig, link)
    report, true = session.check(), emulator.rig.rig
    per_nm = 1 / true.plant.torque_constant_nm_a
    assert astuple(report.gains)[:2] == pytest.approx(astuple(true.gains)[:2], rel=0.01)
    assert report.machine.inertia_a_s2_rad == pytest.approx(true.plant.inertia_kg_m2 * per_nm, rel=0.3)
    assert report.machine.coulomb_a == pytest.approx(true.plant.coulomb_nm * per_nm, rel=0.25)
    assert report.current_lag_s == pytest.approx(true.plant.current_lag_s, abs=4e-4)
    assert (report.scale.offset_scale, report.starting_gains) == (1.0, None)
    assert emulator.truth.peak_speed_rad_s < 0.5 * session.limits.max_speed_rad_s
    assert not emulator.truth.powered


@pytest.mark.parametrize("link", LINKS)
def test_the_jog_of_a_bare_stepper_stays_stable_on_every_link(bench, link):
    emulator, session = bench(replace(stepper(0.0), limits=Limits(25.0, 1.4, None)), link)
    assert session.check().machine.coulomb_a == pytest.approx(0.05, rel=0.5)  # an oscillation would have raised
    assert not emulator.truth.powered


@pytest.mark.parametrize(
    ("rig", "options", "cause"),
    [
        *((rig, {"board": Board(reversed_encoder=True)}, "sensor is reversed") for rig in RIGS),
        ("bldc", {"board": Board(hall=True, reversed_encoder=True)}, "sensor is reversed"),
        ("bldc", {"board": Board(hall=True), "faults": [Fault("dead-encoder", 0)]}, "speed does not show it"),
        ("bldc", {"board": Board(hall=True, parameters={90: 2048})}, "encoder's counts"),
        ("slide", {"faults": [Fault("stall", 0)]}, "did not move"),
        (HANGING, {"board": Board(hall=True, brake="none")}, "holding test"),
        (HANGING, {"board": Board(hall=True, brake="slips")}, "holding test"),
        (HANGING, {"board": Board(hall=True, brake="holds", reversed_encoder=True)}, "sensor is reversed"),
        (HANGING, {"board": Board(brake="holds")}, "needs a free rotor"),
    ],
)
def test_a_faulty_machine_is_refused_with_its_cause(bench, rig, options, cause):
    emulator, session = bench(rig, **options)
    with pytest.raises(DriveError, match=cause):
        session.capture()
    assert session.report is None
    assert not emulator.truth.powered
    assert emulator.truth.peak_speed_rad_s < 0.5 * session.limits.max_speed_rad_s


@pytest.mark.parametrize(
    ("parameters", "cause"), [({127: 800, 128: 1, 129: 2, 130: 2}, "too weak"), ({127: 3000, 129: 0}, "oscillate")]
)
def test_unusable_gains_are_replaced_by_safe_ones_only_on_request(bench, parameters, cause):
    emulator, session = bench(board=Board(parameters=parameters))
    with pytest.raises(GainsUnusable, match=cause) as refusal:
        session.capture()
    session.use_gains(refusal.value.starting_gains)
    assert session.capture(ChirpOptions(6)).velocity_rad_s.max() > 50
    assert emulator.axis_parameter(127) == parameters[127]


def test_the_check_works_without_ramdebug(bench, monkeypatch):
    monkeypatch.setattr("icl_core.emulator.firmware.ramdebug.RamDebug.execute", lambda *_: (2, 0))
    report = bench()[1].check()
    assert report.scale.offset_scale == 1
    assert report.current_lag_s < 2e-3


def test_a_hanging_load_is_weighed_and_left_on_its_brake(bench):
    emulator, session = bench(HANGING, board=Board(hall=True, brake="holds"))
    assert session.check().holding_a == pytest.approx(0.025 / 0.031, rel=0.1)
    session.capture(ChirpOptions(6))
    session.return_to_origin()
    emulator.sleep(2.0)
    assert emulator.truth.brake_applied
    assert abs(emulator.truth.position_rad) < 1


def test_a_reset_voids_the_check_and_the_origin(bench, trapezoid):
    emulator, session = bench("slide")
    session.check()
    emulator.inject(Fault("watchdog"))
    emulator.sleep(1.0)
    switch_ons = emulator.truth.switch_ons
    with pytest.raises(RunAborted, match="was reset"):
        session.play(trapezoid(10))
    assert session.needs_origin
    assert session.report is None
    with pytest.raises(DriveError, match="origin"):
        session.play(trapezoid(10))
    assert emulator.truth.switch_ons == switch_ons
    session.confirm_origin()
    assert session.play(trapezoid(10)).velocity_rad_s.max() > 1


def test_alignment_is_refused_at_the_end_of_the_travel(bench):
    emulator, session = bench("bldc")
    session.set_limits(Limits(100.0, 2.0, (0.0, 50.0)))
    with pytest.raises(DriveError, match="Aligning the encoder"):
        session.check()
    assert not emulator.truth.switch_ons
