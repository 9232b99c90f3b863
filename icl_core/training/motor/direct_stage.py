"""Adapting the system embedding and prediction blocks to motors. The codec stays frozen."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn import functional

from icl_core.identification.prompt import STEP, Prompt
from icl_core.jobs import Job
from icl_core.model.backbone import BACKBONE_KIND, Backbone, BackboneConfig
from icl_core.model.checkpoint import load_checkpoint
from icl_core.model.codec import HOP
from icl_core.model.motor.direct import direct_move, effort_signal, on_grid, prompt_signals, speed_signal
from icl_core.signals import Array, Profile
from icl_core.sim.inverse import true_inverse
from icl_core.training import ranks
from icl_core.training.motor.cache import cached
from icl_core.training.motor.corpus import draw
from icl_core.training.registry import StageConfig, Trained
from icl_core.training.trainer import Schedule, fit

MOVE_SAMPLES = 7 * HOP
LOOP_SAMPLES = 32  # the loop averages a current error over about this long


class DirectStage(StageConfig):
    schedule: Schedule = Schedule(
        steps=8000, batch=32, learning_rate=1.5e-3, weight_decay=0.05, optimiser="muon", bfloat16=True
    )
    backbone: Path = Path("runs/backbone/backbone.safetensors")
    rigs: PositiveInt = 12_000
    validation_rigs: PositiveInt = 200
    cache: Path = Path("runs/cache")


def move_signals(prompt: Prompt, move: Profile, wanted_a: Array) -> tuple[Tensor, Tensor]:
    """A move's speed and the effort that the direct path should give for it, both (1, samples)."""
    fine = direct_move(prompt, move)
    speed = speed_signal(*on_grid(prompt, fine))
    at_row = (np.arange(speed.shape[1]) + 0.5) * STEP / prompt.band_hz / move.period_s - fine.rows.start - 0.5
    return speed, effort_signal(prompt, np.interp(at_row, np.arange(len(move)), wanted_a) / prompt.effort_a)


def direct_loss(predicted: Tensor, wanted: Tensor) -> Tensor:
    """(B, ..., samples) -> (B,): the log of the error, mostly of its slow part, which is what moves the speed."""
    error = predicted - wanted
    slow = functional.avg_pool1d(error.reshape(len(error), -1, error.shape[-1]), LOOP_SAMPLES, LOOP_SAMPLES // 4)
    return (slow.square().flatten(1).mean(dim=1) + 0.1 * error.square().flatten(1).mean(dim=1) + 1e-5).log() / 2


@torch.no_grad()
def _example(backbone: Backbone, seed: int) -> dict[str, Tensor]:
    case = draw(seed, stream=1)
    moves = [
        move_signals(case.prompt, move, true_inverse(case.scene.rig, Profile(move.time_s, move.velocity_rad_s)).iq_a)
        for move in case.moves
    ]
    speeds, efforts = (torch.cat(signals)[:, None] for signals in zip(*moves, strict=True))
    known = torch.arange(MOVE_SAMPLES) < speeds.shape[2] - LOOP_SAMPLES
    speeds, efforts = (functional.pad(x, (0, MOVE_SAMPLES - x.shape[2]), "replicate")[:, 0] for x in (speeds, efforts))
    return {
        "pair": backbone.codec.indices(prompt_signals(case.prompt)).short(),
        "speeds": backbone.codec.indices(speeds).short(),
        "efforts": efforts.half(),
        "known": known,
    }


def _loss(backbone: Backbone, examples: Sequence[dict[str, Tensor]], schedule: Schedule, sign: float = 1.0) -> Tensor:
    """A `sign` of -1 mirrors the rigs, which doubles their number: the codec is odd in its signal."""
    device, tokens = next(backbone.parameters()).device, min(example["pair"].shape[1] for example in examples)
    pair = torch.stack([example["pair"][:, :tokens] for example in examples]).to(device).long()
    speeds, efforts, known = (
        torch.stack([e[name] for e in examples]).to(device) for name in ("speeds", "efforts", "known")
    )
    pair, queries = (sign * backbone.codec.tokens(indices) for indices in (pair, speeds.flatten(0, 1).long()))
    with schedule.mixed_precision(device):
        z = backbone.embed(*pair.unbind(dim=1)).repeat_interleave(speeds.shape[1], dim=0)
        predicted = sign * backbone.decode(backbone.predict(z, queries), MOVE_SAMPLES).float()
    return direct_loss(predicted.view_as(efforts) * known[:, None], efforts.float() * known[:, None]).mean()


def train_direct(config: DirectStage, run_dir: Path, job: Job) -> Trained:
    pretrained = load_checkpoint(config.backbone, BACKBONE_KIND)
    backbone = pretrained.build(Backbone, BackboneConfig)
    backbone.codec.requires_grad_(False)
    folder = config.cache / "motor-direct"
    with ranks.one_rank_first():
        examples = cached(partial(_example, backbone), config.validation_rigs + config.rigs, folder, job)
    # Sorted by length, so that neighbours make a batch with next to no cropping.
    held, taught = (
        sorted(part, key=lambda example: example["pair"].shape[1])
        for part in (examples[: config.validation_rigs], examples[config.validation_rigs :])
    )
    batch = config.schedule.batch

    def losses(rng: np.random.Generator) -> dict[str, Tensor]:
        centre = rng.integers(len(taught))
        near = (centre + rng.integers(-3 * batch, 3 * batch, batch)).clip(0, len(taught) - 1)
        return {"loss": _loss(backbone, [taught[index] for index in near], config.schedule, float(rng.choice([-1, 1])))}

    def validate() -> dict[str, float]:
        batches = (held[at : at + 4] for at in range(0, len(held), 4))
        return {"loss": float(np.mean([_loss(backbone, batch, config.schedule).item() for batch in batches]))}

    record = fit(backbone, losses, config.schedule, run_dir, validate=validate, label="Adapting to motors", job=job)
    return Trained(
        BACKBONE_KIND,
        backbone,
        backbone.config,
        record | {"rigs": config.rigs, "pretrained": pretrained.content_hash},
        half=True,
    )
