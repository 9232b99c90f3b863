"""Adapting the system embedding and prediction blocks to motors. The codec stays frozen."""

from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn import functional

from icl_core.identification.prompt import STEP, Prompt
from icl_core.jobs import Job
from icl_core.model.backbone import BACKBONE_KIND, MARGIN, Backbone, BackboneConfig
from icl_core.model.checkpoint import load_checkpoint
from icl_core.model.codec import HOP
from icl_core.model.motor.direct import direct_move, effort_signal, on_grid, speed_signal
from icl_core.signals import Array, Profile
from icl_core.training import ranks
from icl_core.training.cache import Example, cached
from icl_core.training.motor.corpus import draw, stored_pair
from icl_core.training.motor.labels import wanted_table
from icl_core.training.registry import StageConfig, Trained
from icl_core.training.trainer import Schedule, fit

MOVE_SAMPLES = 9 * HOP - 2 * MARGIN
UNKNOWN_END = 32  # samples of a move, which depend on what follows it
CROSSOVER = 0.3  # in bands, of the loop through which an error of current is weighed
CURRENT_WEIGHT = 0.02  # of the error itself, which keeps the table free of what that loop would not notice
FLOOR = 2e-6


class DirectStage(StageConfig):
    schedule: Schedule = Schedule(
        steps=7000, batch=16, learning_rate=2e-3, weight_decay=0.05, optimiser="muon", bfloat16=True
    )
    backbone: Path = Path("runs/backbone/backbone.safetensors")
    frame_channels: PositiveInt = 24
    rigs: PositiveInt = 8000
    validation_rigs: PositiveInt = 200


def move_signals(prompt: Prompt, move: Profile, wanted_a: Array) -> tuple[Tensor, Tensor]:
    """A move's speed and the effort that the direct path should give for it, both (1, samples)."""
    fine = direct_move(prompt, move)
    speed = speed_signal(*on_grid(prompt, fine))
    at_row = (np.arange(speed.shape[1]) + 0.5) * STEP / prompt.band_hz / move.period_s - fine.rows.start - 0.5
    return speed, effort_signal(prompt, np.interp(at_row, np.arange(len(move)), wanted_a) / prompt.effort_a)


def direct_loss(error: Tensor) -> Tensor:
    """(B, samples) -> (B,): the log of the speed error that this error of current leaves under a typical PI."""
    length = error.shape[1]
    s = 1j * torch.fft.rfftfreq(2 * length, STEP * CROSSOVER, device=error.device)
    # The integrator has absorbed the error at rest before the move starts.
    moving = torch.fft.rfft(error - error[:, :1], 2 * length)
    speed: Tensor = torch.fft.irfft(moving * s / (s * s + s + 1 / 6))[:, :length]
    return (speed.square().mean(dim=1) + CURRENT_WEIGHT * error.square().mean(dim=1) + FLOOR).log() / 2


def _example(seed: int) -> dict[str, Tensor]:
    case = draw(seed, stream=1)
    tables = (wanted_table(case.scene.rig, move, case.prompt.band_hz, knows_cogging=False)[0] for move in case.moves)
    moves = [move_signals(case.prompt, table, table.iq_a) for table in tables]
    signals = torch.stack([torch.cat(pair) for pair in moves])
    known = torch.arange(MOVE_SAMPLES) < signals.shape[2] - UNKNOWN_END
    signals = functional.pad(signals, (0, MOVE_SAMPLES - signals.shape[2]), "replicate")
    return {"pair": stored_pair(case.prompt), "moves": signals, "known": known}


def _losses(backbone: Backbone, examples: Sequence[Example], schedule: Schedule) -> Tensor:
    """Of each move. In training half of the rigs are mirrored, which doubles their number."""
    length = min(example["pair"].shape[1] for example in examples)
    pair = torch.stack([example["pair"][:, :length] for example in examples]).float()
    moves, known = (torch.stack([example[name] for example in examples]) for name in ("moves", "known"))
    if backbone.training:
        signs = torch.randint(2, (len(pair), 1, 1), device=pair.device) * 2 - 1
        pair, moves = signs * pair, signs[..., None] * moves
    speeds, efforts = moves.flatten(0, 1).unbind(dim=1)
    with schedule.mixed_precision(pair.device):
        predicted = backbone.respond(
            backbone.embed(*backbone.read(*pair.unbind(dim=1))).repeat_interleave(moves.shape[1], 0), speeds
        )
    return direct_loss((predicted - efforts) * known.repeat_interleave(moves.shape[1], dim=0))


def train_direct(config: DirectStage, run_dir: Path, job: Job) -> Trained:
    pretrained = load_checkpoint(config.backbone, BACKBONE_KIND)
    finer = pretrained.config_as(BackboneConfig).model_copy(update={"frame_channels": config.frame_channels})
    backbone = pretrained.load_into(Backbone(finer), partial=True)
    backbone.codec.requires_grad_(False)
    count, device = config.validation_rigs + config.rigs, ranks.pick_device(config.schedule.device)
    examples = cached(_example, count, config.cache / "motor-direct", job, device)
    # Sorted by length, so that neighbours make a batch with next to no cropping.
    held, taught = (
        sorted(part, key=lambda example: example["pair"].shape[1])
        for part in (examples[: config.validation_rigs], examples[config.validation_rigs :])
    )
    batch = config.schedule.batch

    def losses(rng: np.random.Generator) -> dict[str, Tensor]:
        near = (rng.integers(len(taught)) + rng.integers(-3 * batch, 3 * batch, batch)).clip(0, len(taught) - 1)
        return {"loss": _losses(backbone, [taught[index] for index in near], config.schedule).mean()}

    def validate() -> dict[str, float]:
        parts = (_losses(backbone, part, config.schedule) for part in batched(held, 10, strict=False))
        return {"loss": float(torch.cat(list(parts)).mean())}

    record = fit(backbone, losses, config.schedule, run_dir, validate=validate, label="Adapting to motors", job=job)
    record |= {"rigs": config.rigs, "pretrained": pretrained.content_hash}
    return Trained(BACKBONE_KIND, backbone, backbone.config, record, half=True)
