"""Finetuning examples: an untuned chirp as the prompt, and a well-tuned run of the same machine as the query."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from icl_core.errors import InputError
from icl_core.files.project.archive import SUFFIX, Project, load_project, save_project
from icl_core.jobs import SILENT, Job
from icl_core.library.folder import Shelf
from icl_core.signals import Array, Capture, Limits, PiGains, Profile
from icl_core.signals.moves import RATE_HZ, REST_S, SPEED_SHARE, TRAVEL_SHARE
from icl_core.workflow.default_moves import covered
from icl_core.workflow.player import Player
from icl_core.workflow.playing.trial_run import try_gently
from icl_core.workflow.preconditions import require_same_machine
lazy from icl_core.workflow.known import Identification

EXAMPLES = Shelf("example", SUFFIX)
RUN_NAME = "example"
MOST_EXAMPLES = 100
HALF_S = 1.75  # each move is played forwards and then mirrored, so it ends where it began
ACCELERATION_SHARES = (0.1, 0.4, 1.0)  # of the capture's
WAVES_S = 2.5
WAVE_SHARES = (0.1, 0.3, 0.7)  # of the capture's band
HOLD_S = (0.1, 0.45)
SPEEDS = (1.0, 0.6, 0.3, 0.1, 0.0, -0.1, -0.3, -0.6, -1.0)


@dataclass(frozen=True, eq=False)
class Example:
    prompt: Capture
    run: Capture
    name: str = "motor"


def save_example(example: Example) -> str:
    """Keep it in the user's data, and return the name that it got."""
    path = EXAMPLES.new_path(example.name)
    save_project(path, Project(captures={"prompt": example.prompt, "run": example.run}))
    return path.stem


def list_examples() -> list[str]:
    return EXAMPLES.names()


def load_example(name: str) -> Example:
    captures = load_project(EXAMPLES.path(name)).captures
    if not {"prompt", "run"} <= captures.keys():
        raise InputError(f"{EXAMPLES.path(name)} is a project, but not an example.")
    return Example(captures["prompt"], captures["run"], name)


def delete_example(name: str) -> None:
    EXAMPLES.path(name).unlink()


def collect_examples(
    player: Player,
    identification: Identification,
    count: int = 10,
    *,
    name: str = "motor",
    gains: PiGains | None = None,
    job: Job = SILENT,
) -> list[Example]:
    """Run varied moves under PI and the model's feedforward. Each is saved as it ends, so Cancel loses none."""
    EXAMPLES.new_path(name)
    runs = play_examples(player, identification, count, gains=gains, first=len(list_examples()), job=job)
    return [replace(example, name=save_example(replace(example, name=name))) for example in runs]


def play_examples(
    player: Player,
    identification: Identification,
    count: int,
    *,
    gains: PiGains | None = None,
    method: str = "icl",
    first: int = 0,
    job: Job = SILENT,
) -> Iterator[Example]:
    """The moves are numbered from `first`, so that a later collection runs other ones."""
    if not 1 <= count <= MOST_EXAMPLES:
        raise InputError(f"The number of examples must be from 1 to {MOST_EXAMPLES}, not {count}.")
    require_same_machine(identification.captures, player, job)
    limits, acceleration_rad_s2 = covered(identification.captures, player.limits)
    for number in range(count):
        job.report(f"Collecting example {number + 1} of {count}", number / count)
        move = varied_move(first + number, limits, acceleration_rad_s2, identification.coverage.band_hz)
        table = identification.table(move.resampled(player.rate_hz), method)
        if number == 0:
            try_gently(player, [table], gains, job)
        yield Example(identification.captures[0], player.play(table, gains=gains, name=RUN_NAME, job=job))


def varied_move(number: int, limits: Limits, acceleration_rad_s2: float, band_hz: float) -> Profile:
    """Ramps of each steepness and waves take turns. All are slowed as far as the travel asks."""
    rng, peak_rad_s = np.random.default_rng(number), SPEED_SHARE * limits.max_speed_rad_s
    if (turn := number % (len(ACCELERATION_SHARES) + 1)) < len(ACCELERATION_SHARES):
        time_s, velocity = _ramps(rng, peak_rad_s, ACCELERATION_SHARES[turn] * acceleration_rad_s2)
    else:
        time_s, velocity = _waves(rng, peak_rad_s, acceleration_rad_s2, band_hz)
    move = Profile(np.append(time_s, time_s[-1] + time_s[1:]), np.append(velocity, -velocity[1:]))
    low_rad, high_rad = limits.travel_rad or (-math.inf, math.inf)
    room = TRAVEL_SHARE * (high_rad - low_rad) / float(np.ptp(move.evenly().position_rad))
    return Profile(move.time_s, move.velocity_rad_s * min(room, 1.0))


def _ramps(rng: np.random.Generator, peak_rad_s: float, acceleration_rad_s2: float) -> tuple[Array, Array]:
    """Between random speeds, with reversals and rests."""
    peak_rad_s = min(peak_rad_s, acceleration_rad_s2 * HALF_S / 2)
    times_s, speeds = [0.0, REST_S], [0.0, 0.0]
    while speeds[-1] != 0 or times_s[-1] < HALF_S:
        choices = [peak_rad_s * share for share in SPEEDS if peak_rad_s * share != speeds[-1]]
        speed = rng.choice(choices) if times_s[-1] < HALF_S else 0.0
        reached_s = times_s[-1] + abs(speed - speeds[-1]) / (acceleration_rad_s2 * rng.uniform(0.6, 1.0))
        times_s += [reached_s, reached_s + rng.uniform(*HOLD_S)]
        speeds += [speed, speed]
    return np.array(times_s), np.array(speeds)


def _waves(
    rng: np.random.Generator, peak_rad_s: float, acceleration_rad_s2: float, band_hz: float
) -> tuple[Array, Array]:
    """A sum of sines from across the capture's band, faded in and out."""
    time_s = np.arange(0.0, WAVES_S + 2 * REST_S, 1 / RATE_HZ)
    frequency_hz = band_hz * np.multiply(WAVE_SHARES, rng.uniform(0.5, 1.0, len(WAVE_SHARES)))
    waves = np.sin(math.tau * (np.outer(time_s, frequency_hz) + rng.random(len(frequency_hz)))) @ frequency_hz**-0.5
    velocity = waves * np.interp(time_s - REST_S, WAVES_S * np.array([0, 0.1, 0.9, 1]), [0, 1, 1, 0])
    steepest = np.abs(np.diff(velocity)).max() * RATE_HZ
    return time_s, velocity * min(peak_rad_s / np.abs(velocity).max(), acceleration_rad_s2 / steepest)
