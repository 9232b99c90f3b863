from dataclasses import replace

import numpy as np
import pytest

from icl_core.errors import InputError
from icl_core.signals import Capture, FeedforwardTable, PiGains
from icl_core.signals.moves import Ramp
from icl_core.sim import excitation
from icl_core.sim.family import coupled
from icl_core.sim.loop import simulate
from icl_core.workflow.tune import design_pi


def ringing(rig, gains, factor=1.0):
    """The error at the end of a long hold."""
    table = FeedforwardTable.without_feedforward(Ramp(1.0, 0.1, 3.0, and_back=False).profile(500))
    scaled = PiGains(factor * gains.kp_a_s_rad, factor * gains.ki_a_rad)
    run = simulate(replace(rig, current_limit_a=200.0), table, gains=scaled, noisy_readings=False)
    return np.ptp(run.velocity_rad_s[(run.time_s > 2.8) & (run.time_s < 3.3)])


@pytest.mark.parametrize("coupling", [None, (0.8, 5.0, 0.05), (0.5, 12.0, 0.05)])
def test_the_stated_gain_margin_is_the_real_one(plain_rig, chirp_of, coupling):
    rig = replace(plain_rig, plant=coupled(plain_rig.plant, *coupling)) if coupling else plain_rig
    design = design_pi(chirp_of(rig))
    assert design.phase_margin_deg >= 50
    assert design.gain_margin_db >= 8
    margin = 10 ** (design.gain_margin_db / 20)
    assert ringing(rig, design.gains, 0.7 * margin) < 0.01 < 0.1 < ringing(rig, design.gains, 2.0 * margin)


@pytest.mark.parametrize("antiresonance_hz", [17.0, 22.0, 30.0])
def test_a_resonance_above_the_chirp_leaves_the_gains_stable(plain_rig, chirp_of, antiresonance_hz):
    rig = replace(plain_rig, plant=coupled(plain_rig.plant, 0.75, antiresonance_hz, 0.04))
    assert ringing(rig, design_pi(chirp_of(rig)).gains) < 0.01


def test_a_slow_current_loop_lowers_the_gains(chirp):
    slow = design_pi(replace(chirp, current_lag_s=0.02))
    assert slow.gains.kp_a_s_rad < 0.6 * design_pi(chirp).gains.kp_a_s_rad


def test_the_crossover_stays_near_the_top_of_a_short_sweep(plain_rig):
    sweep = excitation.chirp(excitation.clock(16, 160), 0.1, 2.0, knee_hz=2.5)
    design = design_pi(simulate(plain_rig, FeedforwardTable.without_feedforward(sweep)))
    assert design.measured_to_hz == pytest.approx(2.0, rel=0.25)
    assert design.crossover_hz < 1.25 * design.measured_to_hz
    assert "a chirp that ends higher" in design.sentence


def test_gains_follow_the_units(chirp):
    gains = design_pi(Capture(chirp.time_s, chirp.velocity_rad_s, chirp.iq_a)).gains
    scaled = design_pi(Capture(chirp.time_s, 100 * chirp.velocity_rad_s, chirp.iq_a / 10)).gains
    assert scaled.kp_a_s_rad == pytest.approx(gains.kp_a_s_rad / 1000, rel=0.01)


@pytest.mark.parametrize("margin", [{"phase_margin_deg": 5}, {"gain_margin_db": float("nan")}])
def test_unsafe_margins_are_refused(chirp, margin):
    with pytest.raises(InputError, match="margin must be from"):
        design_pi(chirp, **margin)
