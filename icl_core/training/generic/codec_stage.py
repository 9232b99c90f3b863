"""Stage 1: the codec learns to reconstruct single signals."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from icl_core.jobs import Job
from icl_core.model.backbone import MARGIN
from icl_core.model.codec import HOP, INNER_SCALE, Codec, CodecConfig
from icl_core.training import ranks
from icl_core.training.generic.corpus import LENGTH, CorpusConfig, Pairs, load_corpus, stacked
from icl_core.training.registry import StageConfig, Trained
from icl_core.training.trainer import Schedule, fit

CODEC_KIND = "codec"

_CROP = 12 * HOP
_SLOPE_WEIGHT = 8.0
_START_BATCHES, _START_CROPS = 24, 128


class CodecStage(StageConfig):
    schedule: Schedule = Schedule(steps=600, batch=96, learning_rate=1e-5)
    corpus: CorpusConfig = CorpusConfig(systems=1000, validation_systems=50)
    model: CodecConfig = CodecConfig()


def rmse(predicted: Tensor, true: Tensor) -> Tensor:
    """Of each signal: (B, T) -> (B,)."""
    return (functional.mse_loss(predicted, true, reduction="none").mean(dim=-1) + 1e-10).sqrt()


def codec_losses(codec: Codec, signals: Tensor) -> dict[str, Tensor]:
    """Move the codebooks towards a batch, and return its losses."""
    tokens, length = codec.encode(signals), signals.shape[1]
    coded = functional.mse_loss(codec.decode(codec.quantise(tokens, learn=True))[:, :length], signals)
    # The blocks read latents and take their slopes, so the error before the quantiser counts most, and so does its slope.
    missed = (codec.decode(tokens)[:, :length] - signals)[:, MARGIN:-MARGIN]
    plain = (missed.square().mean(dim=1) + (_SLOPE_WEIGHT * missed.diff()).square().mean(dim=1) + 1e-10).sqrt().mean()
    # Latents keep their signal's size, or they would drift away from the codebooks.
    size = length**0.5
    stretch = functional.mse_loss(tokens.flatten(1).norm(dim=1) / (INNER_SCALE * size), signals.norm(dim=1) / size)
    return {"loss": coded + plain + stretch, "codec_rmse": coded.detach().sqrt(), "latent_rmse": plain.detach()}


def _draw_crops(systems: Sequence[Pairs], rng: np.random.Generator, count: int) -> Tensor:
    places = rng.integers([len(systems), 2, 3, LENGTH - _CROP], size=(count, 4))
    return torch.stack([systems[n]["xy"[side]][pair, at : at + _CROP].float() for n, side, pair, at in places])


@torch.no_grad()
def start_codec(codec: Codec, systems: Sequence[Pairs], seed: int) -> None:
    """Give a new codec a cosine transform and codebooks that suit it."""
    codec.start_as_cosine_transform()
    rng = np.random.default_rng(seed)
    for _ in range(_START_BATCHES):
        codec.quantise(codec.encode(_draw_crops(systems, rng, _START_CROPS)), learn=True)


def train_codec(config: CodecStage, run_dir: Path, job: Job) -> Trained:
    device = ranks.pick_device(config.schedule.device)
    training, validation = load_corpus(config.corpus, config.cache, device, job)
    codec = Codec(config.model).to(device)
    start_codec(codec, training, config.schedule.seed)

    def losses(rng: np.random.Generator) -> dict[str, Tensor]:
        return codec_losses(codec, _draw_crops(training, rng, config.schedule.batch))

    def validate() -> dict[str, float]:
        batches = (stacked([system]).reshape(-1, LENGTH) for system in validation)
        return {"rmse": float(torch.cat([rmse(codec(batch), batch) for batch in batches]).mean())}

    record = fit(codec, losses, config.schedule, run_dir, validate=validate, label="Training the codec", job=job)
    return Trained(CODEC_KIND, codec, config.model, {"corpus": config.corpus.model_dump(), **record})
