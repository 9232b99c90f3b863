"""Each term of the machine model is recovered from a plant that has it, and not found in one that lacks it."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.signal import lfilter

from icl_core import Capture, FeedforwardTable, PiGains, Profile, design_pi, identify
from icl_core.control.pi import margins_of
from icl_core.signals.arrays import rms
from icl_core.sim import excitation
from icl_core.sim.family import benchmark_case, benchmark_moves, chirped, coupled
from icl_core.sim.inverse import true_inverse
from icl_core.sim.loop import simulate, tracking_rmse_rad_s
from icl_core.sim.rig import Plant, Rig, Sensors
from icl_core.workflow.simulated import identified_player
from icl_core.workflow.warnings import doubts

PLAIN = Plant(
    1.0, 1.0, coulomb_nm=1.0, stribeck_rad_s=0.1, presliding_rad=5e-4, viscous_nm_s_rad=1.0, current_lag_s=5e-4
)
SENSORS, GAINS = Sensors(speed_noise_rad_s=1e-3, current_noise_a=0.02), PiGains(20.0, 80.0)
RAMP = benchmark_moves(100_007, 160.0)["ramp"]
ROTOR = PLAIN._replace(unbalance_nm=1.5, unbalance_per_rad=20.0, unbalance_phase_rad=1.0)
ARM = PLAIN._replace(unbalance_nm=4.0, unbalance_per_rad=1.5, unbalance_phase_rad=0.3)


def rig_of(plant):
    return Rig(plant, SENSORS, GAINS)


@cache
def known_of(plant):
    return identify(chirped(rig_of(plant), 160.0, 0).capture)


def learned_of(**changes):
    return known_of(PLAIN._replace(**changes)).learned


def steady_a(learned, speed):
    return np.interp(speed, learned.speed_rad_s, learned.friction_a) + learned.offset_a


def test_a_plain_machine_gets_its_numbers_and_no_further_term():
    learned = learned_of()
    p = learned.parameters
    assert learned.inertia_a_s2_rad == pytest.approx(1, rel=0.02)
    assert (learned.coulomb_a, learned.viscous_a_s_rad) == pytest.approx((1, 1), rel=0.05)
    assert (learned.offset_a, p.asymmetry, p.load_friction, learned.spring_a_rad) == pytest.approx([0] * 4, abs=0.03)
    assert steady_a(learned, np.array([0.03, 0.5, 1.0])) == pytest.approx([1.03, 1.5, 2.0], rel=0.06)
    assert (learned.coupling, learned.ripples, learned.depends_on_position) == (None, (), False)


@pytest.mark.parametrize(
    "changes",
    [
        {"gravity_nm": 25.0},
        {"asymmetry": 0.3},
        {"breakaway": 0.7},
        {"drag_nm_s2_rad2": 2.0},
        {"viscous_nm_s_rad": 4.0, "viscous_exponent": 0.6},
        {"viscous_nm_s_rad": 4.0, "viscous_asymmetry": 0.25},
    ],
    ids=str,
)
def test_the_steady_effort_is_the_plants(changes):
    plant, speeds = PLAIN._replace(**changes), np.array([-0.9, -0.4, -0.06, 0.06, 0.4, 0.9])
    true_a = [true_inverse(rig_of(plant), Profile([0, 1], [speed, speed])).iq_a[-1] for speed in speeds]
    assert steady_a(known_of(plant).learned, speeds) == pytest.approx(true_a, abs=0.1)


@pytest.mark.parametrize("presliding_rad", [5e-4, 5e-3])
def test_presliding_is_not_taken_for_a_delay(presliding_rad):
    learned = learned_of(presliding_rad=presliding_rad)
    assert learned.presliding_rad == pytest.approx(presliding_rad, rel=0.3)
    assert learned.delay_s == pytest.approx(3.8e-3, abs=1e-3)


def test_friction_that_rises_with_the_load():
    assert learned_of(gear_loss=0.15).parameters.load_friction == pytest.approx(0.15, abs=0.04)


def test_a_spring():
    assert learned_of(spring_nm_rad=3.0).spring_a_rad == pytest.approx(3.0, rel=0.03)


@pytest.mark.parametrize(
    ("plant", "expected"),
    [
        (ROTOR, (20, 1.5, 1.0, False)),
        (PLAIN._replace(cogging_nm=0.5, cogging_per_rad=96.0), (96, 0.5, 0.0, False)),
        (ROTOR._replace(unbalance_nm=0.0, inertia_ripple=0.3), (20, 0.3, 1.0 + math.pi / 2, True)),
    ],
    ids=["unbalance", "cogging", "inertia"],
)
def test_a_wave_is_found_and_not_taken_for_a_resonance(plant, expected):
    learned, (order, amplitude, phase_rad, in_inertia) = known_of(plant).learned, expected
    found = max(learned.ripples, key=lambda ripple: ripple.amplitude)
    assert (found.in_inertia, found.periodic, learned.coupling) == (in_inertia, True, None)
    assert found.order == pytest.approx(order, rel=0.003)
    assert found.amplitude == pytest.approx(amplitude, rel=0.1)
    assert found.phase_rad == pytest.approx(phase_rad, abs=0.15)


def test_a_periodic_load_extrapolates_and_another_stays_level_beyond_the_travel():
    def resting_a(plant, position_rad):
        return known_of(plant).table(Profile([0, 1], [0, 0]).starting_at(position_rad)).iq_a[-1]

    for position_rad in (-7.0, 9.1):
        assert resting_a(ROTOR, position_rad) == pytest.approx(1.5 * math.sin(20 * position_rad + 1), abs=0.15)
    for position_rad in (0.2, 0.9, 1.6):
        assert resting_a(ARM, position_rad) == pytest.approx(4 * math.sin(1.5 * position_rad + 0.3), abs=0.15)
    assert resting_a(ARM, 50.0) == pytest.approx(resting_a(ARM, known_of(ARM).learned.travel_rad[1]), abs=1e-3)
    far = known_of(ARM).table(RAMP.starting_at(50.0))
    assert any("leaves the" in line for line in doubts(known_of(ARM), far))


def test_a_move_without_a_position_gets_the_average_and_a_notice():
    known = known_of(ROTOR)
    averaged, placed = known.table(RAMP), known.table(RAMP.starting_at(0.0))
    wave_a = 1.5 * np.sin(20 * np.interp(RAMP.time_s + known.learned.lead_s, RAMP.time_s, RAMP.travel_rad) + 1)
    assert rms(placed.iq_a - averaged.iq_a - wave_a) < 0.1
    assert any("average" in line for line in doubts(known, averaged))
    assert not any("average" in line for line in doubts(known, placed))
    assert tracking_rmse_rad_s(rig_of(ROTOR), placed) < tracking_rmse_rad_s(rig_of(ROTOR), averaged) / 5


def test_the_simulation_has_the_loads_that_depend_on_position():
    known, move = known_of(ROTOR), RAMP.starting_at(0.0)
    alone = FeedforwardTable.without_feedforward(move)
    simulated, true = identified_player(known).play(alone), simulate(rig_of(ROTOR), alone)
    assert rms(simulated.iq_a - true.iq_a) < 0.25 * rms(true.iq_a)


def test_a_position_that_is_not_this_motions_is_not_used():
    run = known_of(ROTOR).captures[0]
    known = identify(replace(run, position_rad=57.3 * run.position_rad))
    placed = known.table(RAMP.starting_at(0.0))
    assert placed.iq_a == pytest.approx(known.table(RAMP).iq_a)
    assert any("no position that fits" in line for line in doubts(known, placed))


@pytest.mark.parametrize("antiresonance_hz", [0.7, 3.0, 8.0])
def test_a_sprung_load(antiresonance_hz):
    found = known_of(coupled(PLAIN, 0.5, antiresonance_hz, 0.04)).learned.coupling
    assert found.antiresonance_hz == pytest.approx(antiresonance_hz, rel=0.02)
    assert found.load_share == pytest.approx(0.5, rel=0.1)
    assert found.backlash_rad < 1e-4


def test_rigid_rigs_show_no_resonance():
    assert not any(identify(benchmark_case(seed).capture).learned.coupling for seed in range(200_000, 200_024, 2))


@pytest.mark.parametrize("late_s", [0.02, 0.08, 0.15])
@pytest.mark.parametrize("kind", ["dead time", "filter"])
def test_a_late_speed_leaves_the_inertia_right_and_the_gains_stable(late_s, kind):
    run = known_of(PLAIN).captures[0]
    keep = late_s / (late_s + run.period_s)
    late = lfilter([1 - keep], [1, -keep], run.velocity_rad_s)
    if kind == "dead time":
        late = np.interp(run.time_s - late_s, run.time_s, run.velocity_rad_s)
    capture = Capture(run.time_s, late, run.iq_a)
    known = identify(capture)
    assert known.learned.inertia_a_s2_rad == pytest.approx(1, rel=0.1)
    assert known.learned.delay_s == pytest.approx(late_s + 3.8e-3, rel=0.15)
    true_loop = replace(known_of(PLAIN).loop, filter_delay_s=late_s + 3.8e-3)
    assert margins_of(true_loop, design_pi(capture).gains).phase_margin_deg > 40


def test_a_slow_motion_that_is_logged_fast_with_ripple_reproduces_its_own_effort():
    time_s = excitation.clock(12, 2000)
    speed = np.sin(1.3 * time_s) + 0.5 * np.sin(2.9 * time_s + 1)
    effort = 0.2 * np.gradient(speed, time_s) + 0.5 * speed + np.tanh(speed / 0.01) - 6
    shaking = 0.01 * np.sin(900 * time_s)
    known = identify(Capture(time_s, speed + shaking, effort + 30 * shaking))
    assert rms(known.table(Profile(time_s, speed)).iq_a - effort) < 0.1 * effort.std()


def test_a_swinging_arm_whose_gravity_nearly_cancels_its_inertia_is_fitted_better_than_by_physics():
    time_s = excitation.clock(6, 500)
    position = 0.45 * time_s * np.sin(3.2 * time_s - 0.07 * time_s**2)
    speed = np.gradient(position, time_s)
    effort = 0.17 * np.gradient(speed, time_s) + 2 * np.sin(position) + 0.1 * speed + 0.2 * np.tanh(speed / 0.05)
    noise = np.random.default_rng(0).normal(size=(2, len(time_s)))
    known = identify(Capture(time_s, speed + 0.05 * noise[0], effort + 0.1 * noise[1], position_rad=position))
    move = Profile(time_s, speed, stated_position_rad=position)
    model, physics = (rms(known.table(move, method).iq_a - effort) for method in ("icl", "physics"))
    assert model < physics
    assert known.learned.inertia_a_s2_rad > 0
