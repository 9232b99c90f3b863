"""Effort prediction on public measurements of real machines, which are never trained on."""

import json
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, mean

import numpy as np
from scipy.signal import butter, sosfiltfilt

from icl_core.bench.tracking import BAND_WIDTHS, advice_is_right
from icl_core.errors import InputError
from icl_core.identification.physics import REST_SHARE, rigid_terms
from icl_core.jobs import SILENT, Job
from icl_core.signals import Array, Capture, Profile
from icl_core.signals.arrays import rms
from icl_core.workflow.predict import ModelSource, identify

METHODS = ("icl", "physics", "icl-direct")
HIGHEST_CUTOFF = 0.4  # of the sample rate

Row = dict[str, float | None]


@dataclass(frozen=True)
class MeasuredRun:
    capture: Capture  # on an even grid
    cutoff_hz: float

    @classmethod
    def read(cls, path: Path, cutoff_hz: float, has_position: bool) -> MeasuredRun:
        stamps_s, *signals = np.loadtxt(path, delimiter=",", skiprows=1, unpack=True)
        grid_s = np.arange(stamps_s[0], stamps_s[-1], np.median(np.diff(stamps_s)))
        position, velocity, effort = (np.interp(grid_s, stamps_s, signal) for signal in signals)
        return cls(Capture(grid_s - grid_s[0], velocity, effort, None, position if has_position else None), cutoff_hz)

    def smooth(self, values: Array) -> Array:
        cutoff = min(self.cutoff_hz * self.capture.period_s, HIGHEST_CUTOFF)
        return np.asarray(sosfiltfilt(butter(4, cutoff, fs=1, output="sos"), values))

    @property
    def move(self) -> Profile:
        run = self.capture
        return Profile(run.time_s, self.smooth(run.velocity_rad_s), stated_position_rad=run.position_rad)

    @property
    def plain_terms(self) -> Array:
        speed = self.move.velocity_rad_s
        return rigid_terms(speed, np.gradient(speed, self.capture.period_s), REST_SHARE * np.abs(speed).max())

    def gain(self, prompt: MeasuredRun, effort: Array) -> float:
        """The error of a plain least-squares fit to the prompt, over this effort's."""
        plain = np.linalg.lstsq(prompt.plain_terms, prompt.capture.iq_a)[0]
        return rms(self.error(self.plain_terms @ plain)) / rms(self.error(effort))

    def error(self, effort: Array) -> Array:
        return self.smooth(effort - self.capture.iq_a)


def _read_machine(folder: Path) -> list[MeasuredRun]:
    """The prompt, and then the queries."""
    try:
        about = json.loads((folder / "about.json").read_bytes())
        files = [folder / "prompt.csv", *sorted(folder.glob("query_*.csv"))]
        return [MeasuredRun.read(file, about["cutoff_hz"], about["position_absolute"]) for file in files]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"Cannot read the machine in {folder}: {error}.") from error


def read_machines(folder: Path) -> dict[str, list[MeasuredRun]]:
    machines = sorted(about.parent for about in folder.glob("machines/*/about.json"))
    if not machines:
        raise InputError(f"{folder} holds no measured machines: there is no machines/*/about.json in it.")
    return {machine.name: _read_machine(machine) for machine in machines}


def _score(prompt: MeasuredRun, queries: list[MeasuredRun], model: ModelSource) -> Row:
    known = identify(prompt.capture, model)

    def gain(run: MeasuredRun, method: str) -> float:
        return run.gain(prompt, known.table(run.move, method).iq_a)

    def in_band(run: MeasuredRun) -> float:
        table = known.table(run.move)
        return float(np.mean(np.abs(run.error(table.iq_a)) <= BAND_WIDTHS * np.asarray(table.iq_std_a)))

    gains = {method: geometric_mean(gain(run, method) for run in queries) for method in METHODS}
    right = advice_is_right(known.validation.recommended, gains["icl"] / gains["physics"])
    return {
        "own prompt": gain(prompt, "icl"),
        **gains,
        "in band": mean(map(in_band, queries)),
        "right advice": None if right is None else float(right),
    }


def bench_measured(folder: Path, model: ModelSource = None, job: Job = SILENT) -> dict[str, Row]:
    """For each machine, a plain least-squares fit's RMS error of effort over each method's.

    All learn from the prompt run, and get a query run's measured velocity, low-passed at the machine's cut-off.
    """
    machines, rows = read_machines(folder), dict[str, Row]()
    for name, (prompt, *queries) in machines.items():
        job.report("Measured machines", len(rows) / len(machines))
        rows[name] = _score(prompt, queries, model)

    def column(name: str) -> list[float]:
        return [value for row in rows.values() if (value := row[name]) is not None]

    gains, shares = ("own prompt", *METHODS), ("in band", "right advice")
    means: Row = {name: geometric_mean(column(name)) for name in gains}
    means |= {name: mean(column(name)) if column(name) else None for name in shares}
    return rows | {"mean": means, "least": {name: min(column(name), default=None) for name in means}}
