"""Stage 1: the codec learns to reconstruct single signals."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from icl_core.jobs import Job
from icl_core.model.codec import HOP, INNER_SCALE, Codec, CodecConfig
from icl_core.training import ranks
from icl_core.training.generic.corpus import LENGTH, CorpusConfig, Systems, load_corpus, stacked
from icl_core.training.registry import StageConfig, Trained
from icl_core.training.trainer import Schedule, fit

CODEC_KIND = "codec"

_CROP = 12 * HOP
_EDGY_SHARE = 0.15
_START_BATCHES, _START_CROPS = 24, 128


class CodecStage(StageConfig):
    schedule: Schedule = Schedule(steps=800, batch=96, learning_rate=1e-4)
    corpus: CorpusConfig = CorpusConfig()
    model: CodecConfig = CodecConfig()


def rmse(predicted: Tensor, true: Tensor) -> Tensor:
    """Of each signal: (B, T) -> (B,)."""
    return (functional.mse_loss(predicted, true, reduction="none").mean(dim=-1) + 1e-10).sqrt()


def reconstruct(codec: Codec, signals: Tensor) -> Tensor:
    return codec.decode(codec.encode(signals), signals.shape[1])


def codec_losses(codec: Codec, signals: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
    """Move the codebooks towards a batch, and return its tokens and its losses."""
    latents = codec.latents(signals)
    codes = codec.quantise(latents, learn=True)
    # The encoder learns from the signals that bypass the quantiser: straight-through gradients let it run away.
    bypass = torch.arange(len(signals), device=signals.device)[:, None, None] % 3 == 0
    decoded = codec.decode(codec.from_code(torch.where(bypass, latents, codes.detach())), signals.shape[1])
    error = functional.mse_loss(decoded, signals)
    # Latents keep their signal's size, or they would drift away from the codebooks.
    size = signals.shape[1] ** 0.5
    stretch = functional.mse_loss(latents.flatten(1).norm(dim=1) / (INNER_SCALE * size), signals.norm(dim=1) / size)
    return codec.from_code(codes), {"loss": error + stretch, "codec_rmse": error.detach().sqrt()}


def _draw_crops(signals: Systems, rng: np.random.Generator, count: int, device: torch.device) -> Tensor:
    places = zip(rng.integers(6 * len(signals), size=count), rng.integers(LENGTH - _CROP, size=count), strict=True)
    crops = stacked((signals[row // 6].flatten(0, 1)[row % 6, at : at + _CROP] for row, at in places), device)
    # A motor's current jumps where its speed changes sign, more sharply than anything in the corpus.
    edgy = crops[: int(_EDGY_SHARE * count)]
    sharpness, height = torch.rand(2, len(edgy), 1, device=device)
    edgy.lerp_(torch.tanh(edgy * (5 + 30 * sharpness)), 0.7 * height)
    return crops


@torch.no_grad()
def start_codec(codec: Codec, signals: Systems, seed: int) -> None:
    """Give a new codec a cosine transform and codebooks that suit it."""
    codec.start_as_cosine_transform()
    rng = np.random.default_rng(seed)
    for _ in range(_START_BATCHES):
        codec.quantise(codec.latents(_draw_crops(signals, rng, _START_CROPS, codec.to_code.weight.device)), learn=True)


def train_codec(config: CodecStage, run_dir: Path, job: Job) -> Trained:
    training, validation = load_corpus(config.corpus, config.cache, job)
    device = ranks.pick_device(config.schedule.device)
    codec = Codec(config.model).to(device)
    start_codec(codec, training, config.schedule.seed)

    def losses(rng: np.random.Generator) -> dict[str, Tensor]:
        return codec_losses(codec, _draw_crops(training, rng, config.schedule.batch, device))[1]

    def validate() -> dict[str, float]:
        batches = (stacked(system.flatten(0, 1), device) for system in validation)
        return {"rmse": float(torch.cat([rmse(reconstruct(codec, batch), batch) for batch in batches]).mean())}

    record = fit(codec, losses, config.schedule, run_dir, validate=validate, label="Training the codec", job=job)
    return Trained(CODEC_KIND, codec, config.model, {"corpus": config.corpus.model_dump(), **record})
