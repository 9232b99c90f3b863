"""The MuJoCo machines must be what they claim to be, or the benchmark's figures mean nothing."""

import sys
from dataclasses import replace

import numpy as np
import pytest

from icl_core.bench.mechanisms.cases import mechanism_case
from icl_core.bench.mechanisms.kinds import GROUPS, KINDS
from icl_core.bench.mechanisms.loop import RATE_HZ, play
from icl_core.bench.mechanisms.machine import TICK_S, draw_machine
from icl_core.bench.mechanisms.plant import Plant
from icl_core.bench.mechanisms.scoring import Score, bench_mechanisms, coupling_row, tracking_row
from icl_core.errors import InputError
from icl_core.signals import FeedforwardTable, Profile
from icl_core.signals.arrays import integrate, rms
from icl_core.sim.excitation import clock
from icl_core.sim.family import FIRST_DEVELOPMENT_SEED as SEED
from icl_core.sim.loop import simulate
from icl_core.sim.rig import SMOOTH, Rig
from icl_core.sim.rig import Plant as OurPlant

pytest.importorskip("mujoco", reason="it is in the bench extra")


def speeding_up(machine, duration_s):
    time_s = clock(duration_s, RATE_HZ)
    return Profile(time_s, machine.speed_rad_s * np.interp(time_s, [0.2, 0.6], [0, 1]))


@pytest.mark.parametrize("kind", KINDS)
def test_a_machine_starts_settled_and_its_load_follows(kind):
    machine = draw_machine(kind, SEED)
    move = speeding_up(machine, 4.0)
    run = play(machine, FeedforwardTable.without_feedforward(move), start_rad=2.0)
    assert np.abs(run.load_speed_rad_s[move.time_s < 0.2]).max() < 0.005 * machine.speed_rad_s
    assert run.load_position_rad[0] == pytest.approx(2.0, abs=1e-3)
    travel_rad = run.load_position_rad[-1] - 2.0
    assert travel_rad == pytest.approx(move.travel_rad[-1], rel=0.3)
    assert travel_rad == pytest.approx(integrate(move.time_s, run.load_speed_rad_s)[-1], rel=0.01)


@pytest.mark.parametrize("kind", GROUPS["sprung"])
def test_the_load_rings_at_the_stated_antiresonance_while_the_motor_is_held(kind):
    machine = draw_machine(kind, SEED)
    mechanism = machine.mechanism
    bodies = mechanism.bodies.replace("frictionloss=", "margin=")  # a guide would stop the ringing
    plant = Plant(replace(machine, mechanism=replace(mechanism, bodies=bodies, rotor_inertia=1e9)), 0.0)
    plant.joint_speeds[1] = 1e3 if kind == "gearbox" else 0.1  # so hard that the play does not count
    joints = []
    for _ in range(round(4 / mechanism.antiresonance_hz / TICK_S)):
        plant.advance(plant.holding_nm)
        joints.append(plant.joints.tolist())
    swing = mechanism.load(np.array(joints))
    rising = np.flatnonzero((swing[:-1] < 0) & (swing[1:] >= 0))
    assert 1 / (np.diff(rising).mean() * TICK_S) == pytest.approx(mechanism.antiresonance_hz, rel=0.02)


def test_the_loop_agrees_with_our_simulator_on_a_plain_inertia():
    machine = draw_machine("cogging motor", SEED)
    machine = replace(machine, mechanism=replace(machine.mechanism, cogging=()), coulomb_nm=0.0)
    inertia, constant = machine.mechanism.inertia, machine.torque_constant_nm_a
    plant = OurPlant(constant, inertia, friction_law=SMOOTH, viscous_nm_s_rad=machine.viscous_nm_s_rad)
    machine = replace(machine, sensors=machine.sensors._replace(speed_noise_rad_s=0.0, counts_per_turn=2.0**24))
    rig = Rig(plant._replace(current_lag_s=machine.current_lag_s), machine.sensors, machine.gains)
    move = speeding_up(machine, 1.0)
    table = FeedforwardTable.of(move, 0.5 * inertia / constant * np.gradient(move.velocity_rad_s, move.time_s), "half")
    ours = simulate(rig, table, noisy_readings=False).velocity_rad_s
    assert rms(play(machine, table).motor_speed_rad_s - ours) < 0.05 * rms(ours - move.velocity_rad_s)


def test_moves_stay_within_the_travel_that_the_chirp_covered():
    case = mechanism_case("gravity arm", SEED)
    assert list(case.moves) == ["ramp", "step", "sine"]
    for move in case.moves.values():
        assert case.capture.position_rad.min() <= move.position_rad.min()
        assert move.position_rad.max() <= case.capture.position_rad.max()


def test_the_figures_follow_from_the_errors():
    scores = [
        Score(np.array([[8.0, 4.0, 1.0]]), "icl", 5.0, 5.5),
        Score(np.array([[2.0, 1.0, 4.0]]), "icl", 8.0, None),
        Score(np.array([[2.0, 1.0, 1.0]]), "physics", None, 25.0),
    ]
    tracking = {"pi": 0.5, "physics": 1, "icl": 1, "worse": 1 / 3, "clear": 2, "right": 0.5}
    assert tracking_row(scores) == pytest.approx(tracking)
    coupling = {"reported": 2 / 3, "in band": 2, "found": 1, "error": 0.1, "error above": None}
    assert coupling_row(scores) == pytest.approx(coupling)


def test_without_mujoco_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "mujoco", None)
    with pytest.raises(InputError, match="pip install"):
        bench_mechanisms(1, SEED)
