"""Effort prediction on public measurements of real machines, which are never trained on."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from scipy.signal import butter, sosfiltfilt

from icl_core.errors import InputError
from icl_core.jobs import SILENT, Job
from icl_core.signals import Array, Capture, Profile
from icl_core.signals.arrays import rms
from icl_core.workflow.predict import ModelSource, identify

METHODS = ("physics", "icl-direct", "icl")


def listed_rigs(folder: Path, kind: str) -> list[dict[str, Any]]:
    """The entries of one kind in the folder's `rigs.json`."""
    try:
        return [rig for rig in json.loads((folder / "rigs.json").read_bytes()) if rig["kind"] == kind]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder} has no readable rigs.json that lists the measured rigs: {error}.") from error


def read_run(path: Path) -> Array:
    """(3, samples): time and the two signals."""
    try:
        return np.loadtxt(path, delimiter=",", skiprows=1, usecols=(0, 1, 2), unpack=True)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the run {path}: {error}.") from error


def bench_measured(folder: Path, model: ModelSource = None, job: Job = SILENT) -> dict[str, dict[str, float]]:
    """For each rig, the methods' NRMSE on its query runs, all given the same low-passed measured velocity."""
    rigs, results = listed_rigs(folder, "motor"), {}
    for done, rig in enumerate(rigs):
        job.report("Measured rigs", done / len(rigs))
        known = identify(Capture(*read_run(folder / rig["prompt"])), model)
        low_pass = butter(4, rig["baseline_cutoff_hz"], fs=rig["sample_rate_hz"], output="sos")
        errors = []
        for name in rig["query"]:
            time_s, velocity, effort = read_run(folder / name)
            move = Profile(time_s, sosfiltfilt(low_pass, velocity))
            errors.append([rms(known.table(move, method).iq_a - effort) / effort.std() for method in METHODS])
        nrmse = dict(zip(METHODS, np.mean(errors, axis=0).tolist(), strict=True))
        results[rig["name"]] = {
            "plain fit": rig["baseline_nrmse"],
            **nrmse,
            "physics / icl": nrmse["physics"] / nrmse["icl"],
            "better fit / icl": min(nrmse["physics"], rig["baseline_nrmse"]) / nrmse["icl"],
        }
    columns = next(iter(results.values()), {})
    means = {name: float(np.exp(np.mean([np.log(row[name]) for row in results.values()]))) for name in columns}
    return results | {"geometric mean": means}
