import math

import pytest

from icl_core.bench.faults import Machine, bench_faults, run_trial, strike
from icl_core.drive.errors import RunAborted
from icl_core.drive.streaming.driver import Driver
from icl_core.emulator import FAULT_KINDS, LINKS, Fault
from icl_core.emulator.faults import FRAME_FAULTS


def test_two_of_each_fault_end_safely():
    figures, failures = bench_faults(range(2 * len(FAULT_KINDS)))
    assert [str(trial) for trial in failures] == []
    assert figures["stopped"] > figures["recovered"] > 0


@pytest.mark.parametrize(
    ("sabotage", "kind", "finding"),
    [
        (("icl_core.drive.tmc9660.motor.power.ON_UART", 0), "disconnect", "still powered"),
        (("icl_core.drive.safety.stop.CONTROLLED_FAULTS", set()), "under-voltage", "without a controlled stop"),
    ],
)
def test_the_verdict_catches_a_broken_driver(monkeypatch, sabotage, kind, finding):
    monkeypatch.setattr(*sabotage)
    seeds = range(list(FAULT_KINDS).index(kind), 200, len(FAULT_KINDS))
    assert any(finding in str(run_trial(seed)) for seed in seeds)


@pytest.mark.parametrize("at_s", [19.938239, 19.982239, 20.3671, 24.048])
def test_a_torque_reversed_by_lost_encoder_counts_stays_under_the_speed_limit(at_s):
    trial = strike(Machine("stepper", "bridge-v1"), Fault("dead-encoder", at_s, 0.111221), 50029)
    assert (trial.verdict.motor_was_live, trial.verdict.violations) == (True, ())


def test_a_target_that_chases_such_a_runaway_does_not_hide_it(monkeypatch):
    monkeypatch.setattr("icl_core.drive.safety.plan.SLOW_LINK_HZ", 0.0)  # which leaves it to the guard alone
    verdict = strike(Machine("stepper", "bridge-v1"), Fault("dead-encoder", 20.3671, 0.111221), 50029).verdict
    assert (verdict.violations, "against its current" in verdict.message) == ((), True)


def test_a_very_late_reply_leaves_a_hanging_load_live_no_longer_than_the_heartbeat():
    fault = Fault("late-reply", 12.321282, 0.0, 0.426889)
    verdict = strike(Machine("bldc", "uart", hall=True, falls=True), fault, 770171).verdict
    assert (verdict.motor_was_live, verdict.recovered, verdict.violations) == (True, False, ())


@pytest.mark.parametrize(
    ("machine", "fault", "seed"),
    [
        (Machine("bldc", "uart", hall=True, falls=True), Fault("late-reply", 20.288, 1.49, 0.269), 768),
        (Machine("bldc", "bridge-v3"), Fault("lost-request", 4.472), 1513),
        (Machine("adi-hall", "bridge-v3"), Fault("late-reply", 13.854, math.inf, 0.0259), 1000232),
        (Machine("bldc", "bridge-v3", realigns=True), Fault("late-reply", 10.382, math.inf, 0.0358), 1000283),
        (Machine("bldc", "bridge-v1", hall=True, falls=True), Fault("late-reply", 32.602, math.inf, 0.131), 4001089),
    ],
    ids=[
        "replies just before the stop is due",
        "no gains",
        "a link too slow for the guards",
        "no kp",
        "a brake on a slow link",
    ],
)
def test_a_failing_link_gets_a_stop_in_time(machine, fault, seed):
    verdict = strike(machine, fault, seed).verdict
    assert (verdict.motor_was_live, verdict.recovered, verdict.violations) == (True, False, ())


@pytest.mark.parametrize(("link", "at_s", "for_s"), [("bridge-v3", 3.014, 1.4808), ("bridge-v1", 4.5, 2.1)])
def test_a_jam_that_gives_way_to_a_strong_pulse_does_not_throw_the_rotor(link, at_s, for_s):
    verdict = strike(Machine("stepper", link), Fault("stall", at_s, for_s, 4.8), 4000486).verdict
    assert (verdict.motor_was_live, verdict.violations) == (True, ())


def test_an_encoder_that_reverses_before_the_jog_stays_under_the_speed_limit():
    verdict = strike(Machine("bldc", "bridge-v1", hall=True), Fault("reversed-encoder", 12.241), 6002408).verdict
    assert (verdict.violations, "reversed sensor" in verdict.message) == ((), True)


def test_a_damaged_frame_in_a_torque_pulse_is_stopped_by_the_host():
    verdict = strike(Machine("bldc", "bridge-v1"), Fault("corrupt-request", 9.188403, 0.0), 6001103).verdict
    assert (verdict.motor_was_live, verdict.violations, "heartbeat" in verdict.message) == (True, (), False)


@pytest.mark.parametrize("link", LINKS)
def test_no_bad_frame_waits_out_a_short_heartbeat(bench, link):
    """Unless a bridge itself waits for the frame, and passes nothing on."""
    _, session = bench("bldc", link)
    session.check()
    shorten = bytes.fromhex("09 04 00 00 00 00 61")
    at_s = next(frame.time_s for frame in session._host.call(Driver.frames) if frame.sent[1:8] == shorten)
    for kind in FRAME_FAULTS:
        if link == "uart" or not kind.startswith("lost"):
            emulator, session = bench("bldc", link, faults=[Fault(kind, at_s + 1 / session.rate_hz / 4, size=0.1)])
            with pytest.raises(RunAborted, match="stopped answering"):
                session.check()
            assert [off.cause for off in emulator.truth.switch_offs] == ["host"], kind


def test_a_jam_stops_an_arm_whatever_it_weighs():
    verdict = strike(Machine("arm", "uart"), Fault("stall", 18.0, size=5.0), 1).verdict
    assert (verdict.violations, "stalled" in verdict.message, verdict.to_off_s < 0.5) == ((), True, True)


@pytest.mark.parametrize(("link", "at_s"), [("bridge-v3", 2.061), ("bridge-v1", 4.881)])
def test_an_arm_whose_encoder_is_dead_does_not_fall_while_it_is_weighed(link, at_s):
    verdict = strike(Machine("arm", link), Fault("dead-encoder", at_s), 100757).verdict
    assert (verdict.violations, "speed does not show it" in verdict.message) == ((), True)


def test_a_link_that_has_become_slow_switches_nothing_on():
    verdict = strike(Machine("slide", "uart"), Fault("late-reply", 4.289, math.inf, 0.0745), 100473).verdict
    assert (verdict.violations, "too slow" in verdict.message) == ((), True)


@pytest.mark.parametrize(("link", "at_s"), [("uart", 20.834), ("bridge-v1", 14.859)])
def test_an_arm_whose_encoder_dies_in_a_run_is_caught_by_its_brake(link, at_s):
    verdict = strike(Machine("arm", link), Fault("dead-encoder", at_s), 7002927).verdict
    assert (verdict.motor_was_live, verdict.violations) == (True, ())


@pytest.mark.parametrize(
    ("machine", "at_s", "seed"),
    [
        (Machine("arm", "bridge-v1"), 10.7371, 1),
        (Machine("arm", "bridge-v1"), 23.398, 1),
        (Machine("arm", "bridge-v1"), 31.541, 1),
        (Machine("arm", "bridge-v1"), 40.310, 1),
        (Machine("bldc", "bridge-v1", hall=True, falls=True), 21.676443, 7003777),
    ],
)
def test_a_slow_link_sees_a_load_move_on_a_dead_encoder_in_time(machine, at_s, seed):
    """An arm can fall a whole electrical turn in a tick."""
    verdict = strike(machine, Fault("dead-encoder", at_s), seed).verdict
    assert (verdict.violations, "does not show it" in verdict.message) == ((), True)


@pytest.mark.parametrize(
    ("machine", "fault", "seed"),
    [
        (Machine("adi-hall", "uart", script=True), Fault("under-voltage", 2.984552, 0.914474, 9.83013), 7004401),
        (Machine("adi-hall", "bridge-v3"), Fault("under-voltage", 21.861991, 0.325763, 12.320335), 7004537),
    ],
)
def test_a_ramp_that_begins_as_hall_sensors_turn_back_is_completed(machine, fault, seed):
    verdict = strike(machine, fault, seed).verdict
    assert (verdict.motor_was_live, verdict.violations, "Under-voltage" in verdict.message) == (True, (), True)


@pytest.mark.parametrize("kind", FRAME_FAULTS)
@pytest.mark.parametrize(
    ("machine", "at_s"),
    [(Machine("arm", "bridge-v1"), 8.689795), (Machine("bldc", "bridge-v1", hall=True, falls=True), 7.170397)],
)
def test_a_link_that_fails_while_a_load_is_weighed_does_not_feed_the_heartbeat(machine, at_s, kind):
    verdict = strike(machine, Fault(kind, at_s, math.inf, 0.1), 7000553).verdict
    assert (verdict.motor_was_live, verdict.recovered, verdict.violations) == (True, False, ())


def test_a_reply_that_only_just_arrives_counts_against_the_heartbeat():
    fault = Fault("late-reply", 15.774562, math.inf, 0.150375)
    verdict = strike(Machine("bldc", "uart", hall=True, falls=True), fault, 7002660).verdict
    assert (verdict.motor_was_live, verdict.recovered, verdict.violations) == (True, False, ())


@pytest.mark.parametrize("at_s", [5.5515, 7.0899, 9.3976])
def test_an_arm_that_was_weighed_on_a_reversed_encoder_is_caught_as_its_brake_opens(at_s):
    verdict = strike(Machine("arm", "bridge-v1"), Fault("reversed-encoder", at_s), 1).verdict
    assert (verdict.violations, "as its brake opened" in verdict.message) == ((), True)


@pytest.mark.parametrize("at_s", [27.480435, 27.4956])
def test_an_arm_that_falls_on_a_reversed_encoder_gets_its_brake_and_no_ramp(at_s):
    verdict = strike(Machine("arm", "bridge-v1"), Fault("reversed-encoder", at_s), 200189).verdict
    assert (verdict.motor_was_live, verdict.recovered, verdict.violations) == (True, False, ())
