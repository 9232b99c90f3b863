"""Inputs for every feature, at the usual size or a multiple of it, in memory and as files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import signal

from icl_core.files.export.save import save_capture, save_profile, save_table
from icl_core.signals import Array, Capture, FeedforwardTable, Profile
from icl_core.signals.chirp import ChirpOptions
from icl_core.sim import excitation
from icl_core.sim.excitation import clock
from icl_core.sim.inverse import true_inverse
from icl_core.sim.loop import simulate
from icl_core.sim.rigs import named_rig
from icl_core.workflow.known import Identification
from icl_core.workflow.learning.examples import Example
from icl_core.workflow.predict import identify
from icl_core.workflow.session import connect_emulated

RIG = named_rig("bldc")
CHIRP_S, MOVE_S, EXAMPLES, LOG_ROWS, RESPONSE_SAMPLES = 16.0, 4.0, 2, 100_000, 16_000
MOVE_RAD_S = 50.0
SPRUNG_RAD_S, UNITS = 20.0, 4


@dataclass(frozen=True, eq=False)
class Workload:
    folder: Path  # holds chirp.csv, move.csv, table.csv, log.csv, usual.csv and run0.csv, run1.csv, ...
    chirp_s: float
    capture: Capture
    move: Profile
    known: Identification
    table: FeedforwardTable
    examples: list[Example]  # more of them, not longer ones
    pair: tuple[Array, Array, Array]
    slide: Capture  # of a machine with a sprung load; slide.csv
    slide_known: Identification
    slide_move: Profile  # slide-move.csv
    units: list[Capture]  # unit0.csv and on: more slides, not longer ones


def workload(folder: Path, size: int, seed: int) -> Workload:
    rng = np.random.default_rng([seed, size])
    with connect_emulated(RIG.name) as session:
        usual = session.capture(ChirpOptions(CHIRP_S))
        capture, rate_hz = session.capture(ChirpOptions(size * CHIRP_S)), session.rate_hz

    with connect_emulated("slide") as session:
        slide = session.capture(ChirpOptions(size * CHIRP_S))
        units = [session.capture(ChirpOptions(CHIRP_S)) for _ in range(UNITS)] * size

    def ramps(duration_s: float) -> Profile:
        time_s = clock(duration_s, rate_hz)
        to_rest = np.clip((time_s[-1] - 0.1 - time_s) / 0.4, 0, 1)
        return Profile(time_s, MOVE_RAD_S * to_rest * excitation.ramps(rng, time_s, 1, 4).velocity_rad_s)

    move, known = ramps(size * MOVE_S), identify(capture)
    table = known.table(move)
    runs = [simulate(RIG.rig, true_inverse(RIG.rig, ramps(MOVE_S)), seed=run) for run in range(size * EXAMPLES)]
    log = simulate(RIG.rig, table, time_s=np.linspace(0, table.duration_s, size * LOG_ROWS))

    folder.mkdir()
    named_runs = {f"run{number}": run for number, run in enumerate(runs)}
    recordings = {"chirp": capture, "usual": usual, "log": log, "slide": slide, **named_runs}
    for name, recording in (recordings | {f"unit{number}": unit for number, unit in enumerate(units)}).items():
        save_capture(folder / f"{name}.csv", recording)
    save_profile(folder / "move.csv", move)
    slide_move = Profile(move.time_s, move.velocity_rad_s * SPRUNG_RAD_S / MOVE_RAD_S)
    save_profile(folder / "slide-move.csv", slide_move)
    save_table(folder / "table.csv", table)
    examples = [Example(usual, run, name) for name, run in named_runs.items()]
    pair = _pair(rng, size * RESPONSE_SAMPLES)
    return Workload(
        folder, size * CHIRP_S, capture, move, known, table, examples, pair, slide, identify(slide), slide_move, units
    )


def _pair(rng: np.random.Generator, samples: int) -> tuple[Array, Array, Array]:
    """An input, the response of a saturating low-pass to it, and a second input."""
    first, second = signal.sosfilt(signal.butter(4, 0.02, output="sos"), 5 * rng.standard_normal((2, samples)))
    return first, np.tanh(signal.sosfilt(signal.cheby1(3, 2, 0.01, output="sos"), first)), second
