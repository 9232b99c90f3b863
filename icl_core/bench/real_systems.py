"""`predict_response` on public measurements of systems that are no motors, and are never trained on."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from icl_core.errors import InputError
from icl_core.jobs import SILENT, Job
from icl_core.model.generic.network import GenericModel
from icl_core.model.generic.predict import predict_response
from icl_core.signals import Array
from icl_core.signals.arrays import rms

SHORT_PROMPT = 400  # samples, as in the published in-context results
_SHORT_WINDOWS = 20  # spread evenly over the prompt


def _listed_rigs(folder: Path, kind: str) -> list[dict[str, Any]]:
    """The entries of one kind in the folder's `rigs.json`."""
    try:
        return [rig for rig in json.loads((folder / "rigs.json").read_bytes()) if rig["kind"] == kind]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder} has no readable rigs.json that lists the measured rigs: {error}.") from error


def _read_run(path: Path) -> Array:
    """(3, samples): time and the two signals."""
    try:
        return np.loadtxt(path, delimiter=",", skiprows=1, usecols=(0, 1, 2), unpack=True)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the run {path}: {error}.") from error


def bench_real_systems(folder: Path, model: GenericModel, job: Job = SILENT) -> dict[str, dict[str, float]]:
    """The RMSE of each query run, in its own units. No output of a query is shown to the model."""
    rigs, results = _listed_rigs(folder, "generic"), {}
    for done, rig in enumerate(rigs):
        job.report("Measured systems", done / len(rigs))
        _, x, y = _read_run(folder / rig["prompt"])
        starts = np.linspace(0, max(0, len(x) - SHORT_PROMPT), _SHORT_WINDOWS).astype(int)
        prompts = [(slice(None), "icl-direct"), (slice(None), "icl")]
        prompts += [(slice(start, start + SHORT_PROMPT), "icl") for start in starts]
        scored = slice(rig["init_samples"], None)
        for name, arx_nrmse in zip(rig["query"], rig["baseline_nrmse_per_query"], strict=True):
            _, query, answer = _read_run(folder / name)
            direct, head, *short = (
                rms((predict_response(x[part], y[part], query, method=method, model=model) - answer)[scored])
                for part, method in prompts
            )
            results[name.removesuffix(".csv")] = {
                "linear ARX": arx_nrmse * float(answer[scored].std()),
                "direct path": direct,
                "solve head": head,
                f"{SHORT_PROMPT} samples, mean": float(np.mean(short)),
                f"{SHORT_PROMPT} samples, worst": max(short),
            }
    return results
