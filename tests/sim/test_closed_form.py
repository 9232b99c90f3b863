"""The simulator against cases that can be solved by hand."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl_core.errors import InputError
from icl_core.signals import FeedforwardTable, PiGains, Profile
from icl_core.sim import rig as laws
from icl_core.sim.family import benchmark_case, benchmark_moves, coupled
from icl_core.sim.inverse import true_inverse
from icl_core.sim.loop import simulate, tracking_rmse_rad_s
from icl_core.sim.rig import Plant, Rig, Sensors
from icl_core.sim.rigs import RIGS, named_rig

BARE = Plant(torque_constant_nm_a=1.0, motor_inertia_kg_m2=1.0)
OPEN, FIRM = PiGains(0.0, 0.0), PiGains(40.0, 400.0)


def clock(duration_s):
    return np.arange(round(duration_s * 1000)) / 1000


def pushed(plant, time_s, iq_a, delay_s=0.0, **rig):
    """Open loop. The current starts after the first row, which the integrator would cancel."""
    table = FeedforwardTable(time_s, 0 * time_s, iq_a * (time_s > 0))
    return simulate(Rig(plant, Sensors(filter_delay_s=delay_s), OPEN, **rig), table)


def held_at(plant, speed, sensors=None):
    time_s = clock(4)
    move = Profile(time_s, speed * np.minimum(time_s / 0.3, 1))
    return simulate(Rig(plant, sensors or Sensors(), FIRM), FeedforwardTable.without_feedforward(move))


def test_inertia_and_viscous_friction_give_a_first_order_response():
    time_s = clock(2)
    plant = BARE._replace(torque_constant_nm_a=0.5, motor_inertia_kg_m2=0.2, viscous_nm_s_rad=0.4, current_lag_s=1e-5)
    expected = 0.5 * 2.0 / 0.4 * (1 - np.exp(-time_s * 0.4 / 0.2))
    assert pushed(plant, time_s, 2.0).velocity_rad_s == pytest.approx(expected, abs=4e-3)


def test_the_current_follows_with_its_lag():
    time_s = clock(0.1)
    run = pushed(BARE._replace(current_lag_s=0.01), time_s, 1.0)
    assert run.iq_a[1:] == pytest.approx(1 - np.exp(-(time_s[1:] - 5e-4) / 0.01), abs=0.015)


def test_the_velocity_filter_delays_a_ramp_by_its_delay():
    time_s = clock(0.2)
    plain, filtered = (pushed(BARE, time_s, 1.0, delay_s).velocity_rad_s[-1] for delay_s in (0.0, 3.8e-3))
    assert plain - filtered == pytest.approx(3.8e-3, rel=1e-3)


def test_the_current_limit_caps_the_acceleration():
    run = pushed(BARE, clock(1), 5.0, current_limit_a=2.0)
    assert run.iq_a.max() == pytest.approx(2.0)
    assert run.velocity_rad_s[-1] == pytest.approx(2.0, rel=5e-3)


def test_the_voltage_limit_caps_the_speed():
    plant = BARE._replace(motor_inertia_kg_m2=0.01, resistance_ohm=1.0, back_emf_v_s_rad=0.5, voltage_limit_v=10.0)
    assert pushed(plant, clock(1), 5.0).velocity_rad_s[-1] == pytest.approx(10.0 / 0.5, rel=1e-3)


@given(
    law=st.sampled_from([laws.DAHL, laws.LUGRE, laws.SMOOTH, laws.ELASTIC, laws.MAXWELL]),
    size=st.floats(0.3, 2.0),
    direction=st.sampled_from([-1, 1]),
    two_inertias=st.booleans(),
)
def test_steady_current_is_friction_plus_drag_plus_gravity(law, size, direction, two_inertias):
    plant = BARE._replace(
        friction_law=law,
        coulomb_nm=1.5,
        asymmetry=0.2,
        breakaway=0.5,
        stribeck_rad_s=0.4,
        viscous_nm_s_rad=3.0,
        drag_nm_s2_rad2=0.7,
        gravity_nm=-0.8,
        load_friction_share=0.5,
    )
    plant = coupled(plant, 0.5, 10.0, 0.3) if two_inertias else plant
    coulomb = 1.5 * (direction + 0.2) * (1 + 0.5 * math.exp(-((size / 0.4) ** 2)))
    expected = coulomb + direction * (3.0 * size + 0.7 * size**2) - 0.8
    assert held_at(plant, direction * size).iq_a[-1] == pytest.approx(expected, abs=2e-3)


def test_below_breakaway_the_shaft_only_deflects_along_the_dahl_curve():
    time_s = clock(6)
    plant = BARE._replace(coulomb_nm=2.0, presliding_rad=1e-3, viscous_nm_s_rad=100.0)
    run = pushed(plant, time_s, np.minimum(time_s / 4, 1))
    assert run.position_rad[-1] == pytest.approx(-1e-3 * math.log(1 - 1.0 / 2.0), rel=0.02)


def test_two_inertias_ring_at_their_resonance():
    time_s = clock(10)
    speed = pushed(coupled(BARE, 0.75, 5.0, 0.0), time_s, 1.0).velocity_rad_s
    ripple = np.abs(np.fft.rfft(speed - time_s))
    assert (ripple[1:].argmax() + 1) / 10 == pytest.approx(5.0 / math.sqrt(1 - 0.75))


def test_inside_the_backlash_the_motor_accelerates_alone():
    time_s = clock(0.3)
    run = pushed(coupled(BARE, 0.75, 20.0, 0.1)._replace(backlash_rad=0.02), time_s, 1.0)
    contact_s = math.sqrt(2 * 0.02 * 0.25)
    assert np.interp(contact_s - 0.01, time_s, np.gradient(run.velocity_rad_s, time_s)) == pytest.approx(4.0, rel=0.01)
    assert np.interp(contact_s + 0.012, time_s, np.gradient(run.velocity_rad_s, time_s)) < 0


def test_cogging_ripples_the_speed_at_its_period():
    run = held_at(BARE._replace(cogging_nm=1.0, cogging_per_rad=math.tau * 200), 1.0, Sensors(filter_delay_s=0.0))
    ripple = np.abs(np.fft.rfft(run.velocity_rad_s[-1000:] - 1)) / 500
    assert ripple.argmax() == 200
    assert ripple.max() == pytest.approx(1.0 / (math.tau * 200), rel=0.15)


def test_an_encoder_reports_whole_counts_per_loop_period():
    rig = Rig(BARE, Sensors(counts_per_turn=4096.0, filter_delay_s=0.0), OPEN, loop_rate_hz=1000.0)
    time_s = clock(1)
    run = simulate(rig, FeedforwardTable(time_s, 0 * time_s, 10.0 * (time_s > 0)))
    counts = run.velocity_rad_s * 4096 / math.tau / 1000
    assert counts == pytest.approx(counts.round(), abs=1e-6)
    assert counts.max() >= 6


@pytest.mark.parametrize("seed", range(100_000, 100_004))
def test_the_true_inverse_tracks_almost_perfectly_without_cogging(seed):
    rig = benchmark_case(seed).rig
    rig = replace(rig, plant=rig.plant._replace(cogging_nm=0.0), sensors=Sensors())
    move = benchmark_moves(seed, 500.0)["sine"]
    alone = tracking_rmse_rad_s(rig, FeedforwardTable.without_feedforward(move))
    assert tracking_rmse_rad_s(rig, true_inverse(rig, move)) < alone / 100


@pytest.mark.parametrize("name", RIGS)
def test_named_rigs_settle_under_their_untuned_gains(name):
    named, time_s = named_rig(name), clock(8)
    speed = named.limits.max_speed_rad_s / 2
    run = simulate(named.rig, FeedforwardTable.without_feedforward(Profile(time_s, speed * (time_s > 0))))
    assert run.velocity_rad_s[-500:] == pytest.approx(speed, rel=0.02)


def test_an_unknown_rig_is_refused_with_the_choices():
    with pytest.raises(InputError, match="bldc, stepper, slide"):
        named_rig("servo")
