"""Tables from captures through the driver are safe at any rate, and poor captures are not trusted."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from icl_core import FeedforwardTable, Ramp, connect_emulated, identify
from icl_core.errors import CaptureError
from icl_core.signals.moves import preset
from icl_core.sim import rigs
from icl_core.sim.inverse import true_inverse
from icl_core.sim.rigs import named_rig
from icl_core.workflow.compare import compare
from icl_core.workflow.default_moves import covered

RAMP = Ramp(40, ramp_s=0.2, hold_s=0.5)


@cache
def known_of(rig):
    with connect_emulated(rig) as drive:
        return identify(drive.capture())


def peak_a(table):
    return np.abs(table.iq_a).max()


def needed_a(rig):
    return peak_a(true_inverse(named_rig(rig).rig, RAMP.profile(160)))


@pytest.mark.parametrize("rig", ["bldc", "stepper", "slide"])
def test_a_ramps_peak_current_does_not_grow_with_the_rate(rig):
    usual, *faster = (known_of(rig).table(RAMP.profile(rate_hz)) for rate_hz in (160, 1000, 4000, 20_000))
    assert peak_a(usual) == pytest.approx(needed_a(rig), rel=0.15)
    for table in faster:
        assert peak_a(table) < 1.3 * peak_a(usual)
        assert table.iq_std_a.max() < 0.5 * peak_a(usual)


def test_only_the_slide_shows_a_resonance():
    assert [known_of(rig).learned.coupling is not None for rig in ("bldc", "stepper", "slide")] == [False, False, True]


def test_a_slow_ramp_as_the_capture_gives_no_harmful_table():
    with connect_emulated("bldc") as drive:
        slow = Ramp(0.15 * drive.limits.max_speed_rad_s, ramp_s=2, hold_s=1).profile()
        known = identify(drive.play(FeedforwardTable.without_feedforward(slow)))
    assert peak_a(known.table(RAMP.profile())) < 1.5 * needed_a("bldc")


def test_a_stepper_that_never_left_its_detent_is_to_be_captured_again():
    with connect_emulated("stepper") as drive:
        drive.set_limits(replace(drive.limits, travel_rad=(-math.pi / 2, math.pi / 2)))
        drive.confirm_origin()
        known = identify(drive.capture())
    assert known.validation.recommended == "neither"
    assert "capture again" in known.validation.sentence
    assert peak_a(known.table(RAMP.profile())) < 2 * needed_a("stepper")


def test_captures_of_two_machines_are_refused_and_two_of_one_are_not():
    (first,), (other,) = (known_of(rig).captures for rig in ("bldc", "slide"))
    with pytest.raises(CaptureError, match="not of one machine"):
        identify([first, other])
    with pytest.raises(CaptureError, match="not of one machine"):
        identify([first, replace(first, iq_a=1.6 * first.iq_a)])
    with connect_emulated("bldc") as drive:
        ramp = drive.play(FeedforwardTable.without_feedforward(RAMP.profile()))
    alone = known_of("bldc").learned.inertia_a_s2_rad
    assert identify([first, ramp]).learned.inertia_a_s2_rad == pytest.approx(alone, rel=0.03)


@pytest.mark.parametrize("load_kg_m2", [5e-5, 2e-4])
def test_a_gentle_start_frees_a_stepper_from_its_detent(load_kg_m2):
    with connect_emulated(rigs.stepper(load_kg_m2, rigs.QSH5718_56)) as session:
        session.use_gains(session.check().starting_gains)
        capture = session.capture()
        move = preset("ramp", *covered([capture], session.limits)).profile(session.rate_hz)
        errors = compare(session, identify(capture), move, ["physics", "icl"], repeats=1).rmse_rad_s
    assert errors["icl"] < errors["physics"]
