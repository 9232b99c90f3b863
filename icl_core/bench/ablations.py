"""The paper's ablations on its third case, and what the networks add to the fit. All is simulated."""

import math
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from icl_core.bench import paper
from icl_core.bench.paper import SLIDE, Contender, Prompter, Table
from icl_core.bench.tracking import WORSE
from icl_core.errors import InputError
from icl_core.identification.machine import Machine
from icl_core.identification.preparation import prepare
from icl_core.jobs import SILENT, Job
from icl_core.model.backbone import Backbone, load_backbone
from icl_core.model.checkpoint import load_checkpoint
from icl_core.model.motor.direct import DirectPath
from icl_core.model.motor.network import load_motor_model
from icl_core.model.motor.predictor import believed_machine
from icl_core.signals import Capture, FeedforwardTable, Profile
from icl_core.signals.moves import preset
from icl_core.sim.family import benchmark_case, benchmark_moves
from icl_core.sim.loop import tracking_rmse_rad_s
from icl_core.training.registry import run_stage
from icl_core.workflow.predict import identify
from icl_core.workflow.session import Session

SYSTEMS = 400
CODEC_SHARE = 0.1  # of the steps, in two-stage training
BATCH = {"codec": 48, "backbone": 8}
PROMPT_SHAPES = ("ramp", "step", "sine")


def network(rigs: int = 200, job: Job = SILENT) -> Table:
    """On the rigs and moves of `bench_tracking`, under the untuned gains."""
    gains, model = defaultdict[str, list[float]](list), load_motor_model()
    for seed in range(rigs):
        job.report("Benchmark rigs", seed / rigs)
        case, other = benchmark_case(seed), benchmark_case(seed + rigs).capture
        known = identify(Capture(case.capture.time_s, case.capture.velocity_rad_s, case.capture.iq_a))
        found, others_z = known.reading.found, DirectPath.of(model.backbone, prepare([other])).z
        variants: dict[str, Machine | DirectPath] = {
            "direct path": DirectPath.of(model.backbone, known.prompt),
            "fit alone": found.machine(found.best),
            "head, with another rig's z": believed_machine(model, known.reading, others_z),
            "head": known.learned,
        }
        for move in benchmark_moves(seed, case.rate_hz).values():
            physics = tracking_rmse_rad_s(case.rig, known.physics.table(move), seed=seed)
            for name, variant in variants.items():
                gains[name].append(physics / tracking_rmse_rad_s(case.rig, variant.table(move), seed=seed))
    return {
        name: {"gain": geometric_mean(each), "worse": float(np.mean(WORSE * np.array(each) < 1))}
        for name, each in gains.items()
    }


def pretraining(steps: int, job: Job = SILENT) -> Table:
    """Two-stage against joint training, and LTI + NTI systems against LTI alone."""
    examples, table = paper.examples_of(SLIDE, job=job), {}
    with tempfile.TemporaryDirectory() as scratch:
        variants = {"two-stage, LTI + NTI": (False, True), "joint": (True, True), "two-stage, LTI only": (False, False)}
        for number, (name, (joint, nonlinear)) in enumerate(variants.items()):
            backbone, cpu_s = _pretrain(Path(scratch, str(number)), steps, joint, nonlinear, job)
            models = paper.finetuned(paper.pretrained_only(backbone), examples, job)
            table[name] = {"CPU s": cpu_s, **_on_the_slide(models)}
    return table


def prompts(backbone: Backbone, job: Job = SILENT) -> dict[str, dict[str, float | str]]:
    """A chirp against other prompts of the same length, in finetuning and in the test alike."""
    prompters: dict[str, Prompter] = {"chirp": paper.chirp} | {kind: partial(_repeated, kind) for kind in PROMPT_SHAPES}
    table: dict[str, dict[str, float | str]] = {name: {} for name in prompters}
    for name, prompter in prompters.items():
        models = paper.finetuned(paper.pretrained_only(backbone), paper.examples_of(SLIDE, prompter, job), job)
        for method, contender in (models | {"bundled": (None, "icl")}).items():
            try:
                table[name] |= _on_the_slide({method: contender}, prompter)
            except InputError:  # a poor prompt can give a table that would break the drive's limits
                table[name] |= {f"{method} {query}": "refused" for query in paper.QUERIES}
    return table


def _on_the_slide(contenders: Mapping[str, Contender], prompter: Prompter = paper.chirp) -> dict[str, float]:
    """RMSE in rad/s."""
    results = paper.contest(SLIDE.tested_on["slide"], contenders, prompter)
    return {f"{name} {query}": result.rmse_rad_s[name] for name in contenders for query, result in results.items()}


def _repeated(kind: str, session: Session) -> Capture:
    """The preset move over and over for as long as the chirp lasts, at no more than the chirp's acceleration."""
    sweep = session.design_chirp()
    acceleration_rad_s2 = float(np.abs(np.diff(sweep.velocity_rad_s)).max()) / sweep.period_s
    once = preset(kind, session.limits, acceleration_rad_s2).profile(session.rate_hz)
    velocity = np.tile(once.velocity_rad_s, round(sweep.duration_s / once.duration_s))
    return session.play(
        FeedforwardTable.without_feedforward(Profile(np.arange(len(velocity), dtype=float) * once.period_s, velocity))
    )


def _pretrain(folder: Path, steps: int, joint: bool, nonlinear: bool, job: Job) -> tuple[Backbone, float]:
    """The backbone, and the CPU time that its steps took."""

    def train(stage: str, steps: int, **settings: object) -> tuple[Path, float]:
        corpus = {"systems": SYSTEMS, "validation_systems": 4, "nonlinear": nonlinear}
        schedule = {"steps": steps, "batch": BATCH[stage], "validations": 1, "device": "cpu"}
        path = run_stage(
            stage, {"corpus": corpus, "schedule": schedule, "cache": folder, **settings}, folder / stage, job
        )
        return path, load_checkpoint(path).record["cpu_s"]

    if joint:
        path, cpu_s = train("backbone", steps, joint=True)
        return load_backbone(path), cpu_s
    codec_steps = math.ceil(CODEC_SHARE * steps)
    codec, codec_s = train("codec", codec_steps)
    path, cpu_s = train("backbone", steps - codec_steps, codec=codec)
    return load_backbone(path), codec_s + cpu_s
