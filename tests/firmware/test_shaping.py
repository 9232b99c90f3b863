"""Load tracking and the shaper, judged on a load that a linear simulation drives through its spring."""

import math

import numpy as np
import pytest
from scipy import signal

from icl_core import AxisFilter, export_coefficients
from icl_core.signals.arrays import rms


def load_speed(known, time_s, motor_rad_s):
    omega, damping = math.tau * known.learned.coupling.antiresonance_hz, known.learned.coupling.damping
    return signal.lsim(([2 * damping * omega, omega**2], [1, 2 * damping * omega, omega**2]), motor_rad_s, time_s)[1]


def test_the_load_follows_with_the_tracking_setpoint(known):
    time_s, cycle_s = np.arange(2000) / 1000, 1 / known.learned.coupling.antiresonance_hz
    speed = 30 * np.sin(np.pi / 2 * np.clip((time_s - 0.1) / (1.2 * cycle_s), 0, 1)) ** 2
    axis, motor, gained = AxisFilter(known, 1e-3), [], []
    for target in zip(speed, np.gradient(speed, time_s), strict=True):
        motor.append(axis.load_setpoint(*target))
        gained.append(axis.tracker.acceleration_rad_s2 * 1e-3)
    errors = [rms(load_speed(known, time_s, each) - speed) for each in (motor, speed)]
    assert errors[0] < errors[1] / 10
    assert np.abs(np.cumsum(gained) - motor).max() < 0.02 * speed.max()


@pytest.mark.parametrize("rate_hz", [100, 1000, 20_000])
def test_a_shaped_move_goes_as_far_and_leaves_the_load_still(known, rate_hz):
    cycle_s = 1 / known.learned.coupling.antiresonance_hz
    time_s = np.arange(round(6 * cycle_s * rate_hz)) / rate_hz
    speed = 30.0 * ((time_s > 0.2 * cycle_s) & (time_s < 1.7 * cycle_s))
    axis = AxisFilter(known, 1 / rate_hz)
    shaped, after = np.array([axis.shaped(each) for each in speed]), time_s > 3 * cycle_s
    assert shaped.sum() == pytest.approx(speed.sum(), rel=1e-6)
    assert not shaped[after].any()
    ringing = [rms(load_speed(known, time_s, each)[after]) for each in (shaped, speed)]
    assert ringing[0] < ringing[1] / 20


def test_a_rigid_machines_targets_pass_unchanged(machine_with):
    axis = AxisFilter(machine_with(coupled=False), 1e-3)
    for speed in (1.0, 5.0, -2.0):
        assert (axis.shaped(speed), axis.load_setpoint(speed, 7.0), axis.tracker.acceleration_rad_s2) == (
            speed,
            speed,
            7,
        )


def test_the_c_gives_the_pythons_setpoints(known, tmp_path, run_c):
    export_coefficients(tmp_path / "axis.h", known)
    found = run_c(
        """icl_axis_shaper shaper; icl_axis_tracker tracker; int tick;
        icl_axis_shaper_init(&shaper, 1e-3f);
        icl_axis_tracker_init(&tracker, 1e-3f);
        for (tick = 0; tick < 600; tick++) {
            float speed = tick == 90 ? NAN : (float)(tick % 70);
            SHOW(icl_axis_shaped(&shaper, speed));
            SHOW(icl_axis_load_setpoint(&tracker, speed, 9.0f * speed));
        }""",
        "-fsanitize=bounds",
        "-fsanitize-undefined-trap-on-error",
    )
    axis, speeds = AxisFilter(known, 1e-3), [math.nan if tick == 90 else tick % 70 for tick in range(600)]
    wanted = [(axis.shaped(speed), axis.load_setpoint(speed, 9 * speed)) for speed in speeds]
    assert found == pytest.approx(np.ravel(wanted), abs=1e-3)
