"""From examples to the lessons that finetuning trains on."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter1d, minimum_filter1d

from icl_core.control.metrics import tracking_error
from icl_core.control.plant import LoopModel
from icl_core.errors import CaptureError, InputError
from icl_core.identification.preparation import MIN_SAMPLES
from icl_core.jobs import SILENT, Job
from icl_core.model.motor.network import MotorModel
from icl_core.signals import Array, Capture, FeedforwardTable, PiGains, Profile
from icl_core.signals.spectrum import noise_level
from icl_core.training.targets import Lesson
from icl_core.workflow.known import Identification
from icl_core.workflow.learning.examples import Example
from icl_core.workflow.simulated import quiet_run

MOST_CYCLES = 600.0  # of the prompt's band; only so much of a longer run is used
MOST_ROWS_PER_CYCLE = 40.0
SMOOTHING_CYCLES = 0.06  # of a measured velocity that has to stand in for the move
SLIDING_SHARE = 0.12  # of the prompt's peak speed
SLOW_CYCLES = 0.3  # what such a run shows on a shorter time scale is mostly noise
UNTUNED_CROSSOVER = 0.3  # of the top frequency, for a prompt that does not give its gains


def lessons_from(examples: Sequence[Example], model: MotorModel, job: Job = SILENT) -> list[Lesson]:
    prompts: dict[bytes, Capture] = {}

    @cache
    def read(capture: Capture) -> Identification:
        return Identification([capture], lambda: model)

    lessons: list[Lesson] = []
    for example in examples:
        job.report("Reading the chirps", len(lessons) / len(examples))
        _check(example)
        # Examples of one machine each bring their own copy of its chirp, which is read once.
        known = read(prompts.setdefault(example.prompt.iq_a.tobytes(), example.prompt))
        lessons.append(_lesson(example.run, known))
    return lessons


def _check(example: Example) -> None:
    run = example.run
    if example.prompt.effort_unit != run.effort_unit:
        raise InputError(f"The chirp and the run of the example {example.name!r} have efforts in different units.")
    if len(run) < MIN_SAMPLES or np.ptp(run.velocity_rad_s) == 0 or np.ptp(run.iq_a) == 0:
        raise CaptureError(
            f"The run of the example {example.name!r} is too short, or its speed or current never changes. "
            "Record a move."
        )


def _lesson(run: Capture, known: Identification) -> Lesson:
    loop, band_hz = known.loop, known.prompt.band_hz
    period_s = max(run.period_s, 1 / (MOST_ROWS_PER_CYCLE * band_hz))
    rows = max(int(min(run.duration_s, MOST_CYCLES / band_hz) / period_s + 0.5) + 1, MIN_SAMPLES)
    time_s = run.time_s[0] + period_s * np.arange(rows)
    if run.target_velocity_rad_s is None or run.feedforward_a is None or run.gains is None:
        gains = known.captures[0].gains
        gains = gains if gains and gains.kp_a_s_rad > 0 else _untuned_gains(loop)
        # A run with its target shows the sensor's noise as error. Without that, a trifle would look like a large gain.
        table, noise_rad_s = _as_measured(run, time_s, known), noise_level(known.captures[0].velocity_rad_s)
        return Lesson(known.prompt, known.reading, loop, gains, table, np.zeros(rows), slice(rows), noise_rad_s)

    columns = run.target_velocity_rad_s, run.feedforward_a, tracking_error(run)
    target, played_a, error = (np.interp(time_s, run.time_s, column) for column in columns)
    played = FeedforwardTable(time_s, target, played_a)
    # A lesson is linear about its table, and friction is not. So the measured error is first carried over to the
    # model's own table, on the identified machine. For a run that played that table, this changes nothing.
    own = known.table(played)
    was, would_be = (quiet_run(known, table, run.gains).velocity_rad_s for table in (played, own))
    return Lesson(known.prompt, known.reading, loop, run.gains, own, error + was - would_be, slice(rows))


def _untuned_gains(loop: LoopModel) -> PiGains:
    crossover_rad_s = UNTUNED_CROSSOVER * math.tau * loop.top_hz
    kp = crossover_rad_s * loop.best.inertia_a_s2_rad
    return PiGains(kp, kp * crossover_rad_s / 6)


def _as_measured(run: Capture, time_s: Array, known: Identification) -> FeedforwardTable:
    """The paper's pair, the velocity reached and the current that it took, as far as a bare log can be believed.

    Near a standstill, noise in the speed hides what friction does. And a current that is read once per setpoint
    misjudges the inertia, which the chirp has shown anyway. In both, the model's own table stands.
    """
    prompt = known.prompt
    cycle = 1 / (prompt.band_hz * (time_s[1] - time_s[0]))  # in rows
    width = SMOOTHING_CYCLES / (prompt.band_hz * run.period_s)
    velocity, iq_a = gaussian_filter1d([run.velocity_rad_s, run.iq_a], width, mode="nearest")
    own = known.table(Profile(time_s, np.interp(time_s, run.time_s, velocity)))
    missed_a = np.interp(time_s + known.learned.current_lag_s, run.time_s, iq_a) - own.iq_a
    sliding = np.abs(own.velocity_rad_s) > SLIDING_SHARE * prompt.speed_rad_s
    believed = minimum_filter1d(sliding.astype(float), int(cycle) | 1)
    terms = believed * np.array([missed_a, np.gradient(own.velocity_rad_s)])
    missed_a, acceleration = gaussian_filter1d(terms, SLOW_CYCLES * cycle)
    missed_a -= acceleration * np.linalg.lstsq(acceleration[:, None], missed_a)[0]
    return replace(own, iq_a=own.iq_a + missed_a)
