"""The paper's ablations, on its third case. The backbones are short runs, and all is simulated."""

import math
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np

from icl_core.bench import paper
from icl_core.bench.paper import SLIDE, Contender, Prompter, Table
from icl_core.errors import InputError
from icl_core.jobs import SILENT, Job
from icl_core.model.backbone import Backbone, load_backbone
from icl_core.model.checkpoint import load_checkpoint
from icl_core.signals import Capture, FeedforwardTable, Profile
from icl_core.signals.moves import preset
from icl_core.training.registry import run_stage
from icl_core.workflow.session import Session

SYSTEMS = 400
CODEC_SHARE = 0.1  # of the steps, in two-stage training
BATCH = {"codec": 48, "backbone": 8}
PROMPT_SHAPES = ("ramp", "step", "sine")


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
