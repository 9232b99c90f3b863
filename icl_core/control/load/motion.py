"""Where a sprung load goes. No sensor sees it, so the model's load is driven by the motor's motion."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from icl_core.control.positioning import moved_after_stop_rad
from icl_core.identification.fitting import dynamics
from icl_core.identification.machine import Machine
from icl_core.identification.prompt import STEP
from icl_core.signals import Array, Capture, Profile
from icl_core.signals.arrays import integrate, rms

STEPS_A_READING = 4  # the load's state is read 8 times in a cycle of the highest resonance that a capture shows


@dataclass(frozen=True, eq=False)
class LoadMotion:
    """Referred to the motor shaft, and as late as the motor's reported speed."""

    time_s: Array
    target_rad_s: Array
    velocity_rad_s: Array
    position_error_rad: Array  # target less load, from the start
    ringing_rad: float | None  # how far the load still moves once the target has stopped; None if it never does

    @classmethod
    def of(cls, machine: Machine, wanted: Profile, run: Capture) -> LoadMotion:
        """For a machine with a sprung load."""
        time_s, target = run.time_s, np.interp(run.time_s, wanted.time_s, wanted.velocity_rad_s)
        twist_rad, twist_rad_s = _twist(machine, time_s, run.velocity_rad_s, float(target[0]))
        behind_rad = integrate(time_s, target - run.velocity_rad_s) + twist_rad - twist_rad[0]
        cycle_s = math.tau / math.exp(machine.parameters.log_antiresonance) / machine.prompt.band_hz
        ringing_rad = moved_after_stop_rad(time_s, target, behind_rad, cycle_s)
        return cls(time_s, target, run.velocity_rad_s - twist_rad_s, behind_rad, ringing_rad)

    @property
    def error_rad_s(self) -> Array:
        return self.target_rad_s - self.velocity_rad_s

    @property
    def rmse_rad_s(self) -> float:
        return rms(self.error_rad_s)


def _twist(machine: Machine, time_s: Array, speed_rad_s: Array, first_rad_s: float) -> tuple[Array, Array]:
    """The motor's lead over the load, and its rate."""
    prompt = machine.prompt
    readings = math.ceil((time_s[-1] - time_s[0]) * prompt.band_hz / (STEP * STEPS_A_READING)) + 1
    steps_s = time_s[0] + np.arange(readings * STEPS_A_READING + 1) * STEP / prompt.band_hz
    # Through the travel, so that the noise of a fast log averages out and does not alias.
    edges_s = np.append(steps_s, 2 * steps_s[-1] - steps_s[-2]) - STEP / prompt.band_hz / 2
    travel = CubicSpline(time_s, speed_rad_s / prompt.speed_rad_s).antiderivative()
    inside_s = edges_s.clip(time_s[0], time_s[-1])
    moved = travel(inside_s) + (edges_s - inside_s) * np.interp(edges_s, time_s, speed_rad_s) / prompt.speed_rad_s
    speed = (np.diff(moved) / np.diff(edges_s)).astype(np.float32)

    state = dynamics.nudged_lanes(machine.values, True, first_rad_s / prompt.speed_rad_s)
    twist = np.full(readings + 1, state[dynamics._TWIST, 0], np.float64)
    for reading in range(readings):
        dynamics.follow(speed[reading * STEPS_A_READING :][: STEPS_A_READING + 1], np.float32(STEP), state)
        twist[reading + 1] = state[dynamics._TWIST, 0]
    # In the leapfrog, the twist is half a step behind the speeds.
    curve = CubicSpline(edges_s[:-1:STEPS_A_READING], twist * prompt.position_unit_rad)
    return curve(time_s), curve(time_s, 1)
