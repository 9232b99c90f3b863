"""Whether the intervals hold the truth, and whether a fleet's faulty units are named. All of it is simulated."""

import json
import math
import os
import subprocess
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from icl_core.bench.speed.stopwatch import installed_command
from icl_core.emulator import Emulator
from icl_core.errors import IclError
from icl_core.files.export.save import save_capture
from icl_core.identification.datasheet.estimates import QUANTITIES
from icl_core.jobs import SILENT, Job
from icl_core.signals import Capture
from icl_core.sim.family import benchmark_case
from icl_core.sim.rig import Rig
from icl_core.sim.rigs import slide
from icl_core.workflow.datasheet.sheet import datasheet
from icl_core.workflow.session import connect_emulated

FLEET = 20
BUILD_SPREAD = 0.02  # each slide's stiffness, friction and mass are also off by up to this much
# By fault: the factors on stiffness, friction and mass, and the parameters that may be named. The first must be.
FAULTS = {
    "healthy": ((1.0, 1.0, 1.0), ()),
    "15 % less stiffness": ((0.85, 1.0, 1.0), ("stiffness",)),
    "20 % more friction": ((1.0, 1.2, 1.0), ("coulomb", "viscous")),
    "10 % more mass": ((1.0, 1.0, 1.1), ("inertia",)),
}
EACH_FAULT = 3

type Rows = dict[str, dict[str, float]]


def truths(rig: Rig) -> dict[str, float]:
    """The simulator's own parameters, by the keys of `QUANTITIES`. A bent viscous curve has no one slope."""
    plant, per_nm = rig.plant, 1 / rig.plant.torque_constant_nm_a
    found = {
        "inertia": plant.inertia_kg_m2 * per_nm,
        "coulomb": plant.coulomb_nm * per_nm,
        "offset": (plant.gravity_nm + plant.asymmetry * plant.coulomb_nm) * per_nm,
        "delay": rig.sensors.filter_delay_s,
    }
    if plant.viscous_exponent == 1 and not plant.drag_nm_s2_rad2:
        found["viscous"] = plant.viscous_nm_s_rad * per_nm
    if load := plant.load_inertia_kg_m2:
        omega = math.sqrt(plant.stiffness_nm_rad / load)
        found |= {
            "antiresonance": omega / math.tau,
            "resonance": omega / math.tau * math.sqrt(plant.inertia_kg_m2 / plant.motor_inertia_kg_m2),
            "stiffness": plant.stiffness_nm_rad * per_nm,
            "damping": plant.damping_nm_s_rad / (2 * load * omega),
            "backlash": 2 * plant.backlash_rad,
        }
    return found


def intervals(seeds: range, job: Job = SILENT) -> Rows:
    """From time, velocity and current alone. Every interval that is shown counts, settled or not."""
    rows: dict[str, list[tuple[float, ...]]] = {key: [] for key in QUANTITIES}
    for done, seed in enumerate(seeds):
        job.report("Benchmark rigs", done / len(seeds))
        case = benchmark_case(seed)
        sheet = datasheet(Capture(case.capture.time_s, case.capture.velocity_rad_s, case.capture.iq_a))
        true = truths(case.rig)
        for key, each in sheet.estimates.items():
            if key in true or key in ("antiresonance", "resonance", "stiffness"):  # an invented resonance is a miss
                error = true.get(key, math.inf) - each.value
                reach = each.high - each.value if error > 0 else each.value - each.low
                size = true["coulomb"] if key == "offset" else true.get(key) or each.value
                rows[key].append(
                    (abs(error) / max(reach, 1e-300), each.half_width / size, abs(error) / size, each.settled)
                )
    figures = {}
    for key, found in rows.items():
        if found:
            reaches, widths, errors, settled = np.array(found).T
            figures[key] = {
                "rigs": len(found),
                "held %": 100 * float(np.mean(reaches <= 1)),
                "held at half the width %": 100 * float(np.mean(reaches <= 0.5)),
                "median half-width %": 100 * float(np.median(widths)),
                "95th percentile of the error %": 100 * float(np.quantile(errors.clip(max=1e6), 0.95)),
                "settled %": 100 * float(settled.mean()),
            }
    return figures


def slide_capture(stiffness: float, friction: float, mass: float, seed: int) -> Capture:
    """The standard sweep of the emulated slide, through the driver, with these factors on its build."""
    named = slide(8.0 * mass)
    plant = named.rig.plant
    plant = plant._replace(
        stiffness_nm_rad=plant.stiffness_nm_rad * stiffness,
        coulomb_nm=plant.coulomb_nm * friction,
        viscous_nm_s_rad=plant.viscous_nm_s_rad * friction,
    )
    with connect_emulated(Emulator(replace(named, rig=replace(named.rig, plant=plant)), seed=seed)) as session:
        return session.capture()


def fleet(seed: int, job: Job = SILENT) -> dict[str, object]:
    """One `icltune identify`, as a new process with its default tolerance."""
    icltune, rng = installed_command(), np.random.default_rng(seed)
    faults = [fault for fault in list(FAULTS)[1:] for _ in range(EACH_FAULT)]
    faults += ["healthy"] * (FLEET - len(faults))
    with tempfile.TemporaryDirectory(prefix="icltune-") as folder:
        logs = [Path(folder, f"unit{number}.csv") for number in range(FLEET)]
        golden = Path(folder, "golden.csv")
        save_capture(golden, slide_capture(1.0, 1.0, 1.0, seed))
        for number, (log, fault) in enumerate(zip(logs, faults, strict=True)):
            job.report("Capturing the slides", number / FLEET)
            stiffness, friction, mass = (FAULTS[fault][0] * (1 + rng.uniform(-1, 1, 3) * BUILD_SPREAD)).tolist()
            save_capture(log, slide_capture(stiffness, friction, mass, seed + 1 + number))
        job.report("Checking the fleet")
        start, before = time.perf_counter(), os.times()
        command = [icltune, "identify", *map(str, logs), "--against", str(golden), "--json"]
        run = subprocess.run(command, capture_output=True, text=True, check=False)
        seconds, cpu_s = time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])
    if run.returncode not in (0, 3):
        raise IclError(f"`icltune identify` failed: {run.stderr.strip().rpartition(chr(10))[2]}")

    rows = {fault: {"units": 0, "marked": 0, "for the right reason": 0} for fault in FAULTS}
    for fault, unit in zip(faults, json.loads(run.stdout)["logs"], strict=True):
        named, (factors, allowed) = {each["parameter"]: each["share"] for each in unit["changes"]}, FAULTS[fault]
        rows[fault]["units"] += 1
        rows[fault]["marked"] += unit["status"] != "same"
        if allowed and allowed[0] in named and named.keys() <= set(allowed):
            rows[fault]["for the right reason"] += all(
                (share or 0) * (math.prod(factors) - 1) > 0 for share in named.values()
            )
    return {"Emulated slides": rows, "fleet_s": seconds, "fleet_cpu_s": cpu_s}
