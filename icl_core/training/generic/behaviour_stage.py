"""Stage 2: the system embedding and prediction blocks, on a frozen codec or, as an ablation, jointly with it."""

from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn import functional

from icl_core.jobs import Job
from icl_core.model.backbone import BACKBONE_KIND, MARGIN, Backbone, BackboneConfig
from icl_core.model.checkpoint import load_checkpoint
from icl_core.model.codec import HOP, CodecConfig
from icl_core.training import ranks
from icl_core.training.generic.codec_stage import CODEC_KIND, codec_losses, rmse, start_codec
from icl_core.training.generic.corpus import (
    BROADBAND_PAIR,
    LENGTH,
    NARROW_PAIR,
    QUERY_PAIR,
    CorpusConfig,
    Pairs,
    load_corpus,
    stacked,
)
from icl_core.training.registry import StageConfig, Trained
from icl_core.training.trainer import Schedule, fit

_SYSTEMS_AT_ONCE = 20
_QUERY = 16 * HOP - 2 * MARGIN  # queries are cropped to this many samples, which buys more systems per second
_EASY = 0.02  # an error below this counts double, so that what is nearly right is still improved


class BehaviourStage(StageConfig):
    schedule: Schedule = Schedule(
        steps=6000, batch=96, learning_rate=3e-3, weight_decay=0.03, optimiser="muon", bfloat16=True
    )
    corpus: CorpusConfig = CorpusConfig()
    model: BackboneConfig = BackboneConfig()
    codec: Path = Path("runs/codec/codec.safetensors")  # from stage 1; it brings its own config
    joint: bool = False  # True ignores `codec`, and trains a new one together with the two blocks
    contrastive_weight: NonNegativeFloat = 0.005
    temperature: PositiveFloat = 0.1


def contrastive_loss(first: Tensor, second: Tensor, temperature: float) -> Tensor:
    """Row i of both is the same system, and every other row of either is a negative."""
    z = functional.normalize(torch.cat([first, second]), dim=1)
    itself = torch.eye(len(z), dtype=torch.bool, device=z.device)
    partner = torch.arange(len(z), device=z.device).roll(len(first))
    return functional.cross_entropy((z @ z.T / temperature).masked_fill(itself, -torch.inf), partner)


def retrieval_top1(first: Tensor, second: Tensor) -> float:
    """How often the nearest row of `second`, by cosine, is the same system as the row of `first`."""
    nearest = (first @ functional.normalize(second, dim=1).T).argmax(dim=1)
    return float((nearest == torch.arange(len(first), device=first.device)).float().mean())


def _validate(backbone: Backbone, systems: Sequence[Pairs]) -> dict[str, float]:
    embeddings, errors = [], []
    for part in batched(systems, _SYSTEMS_AT_ONCE, strict=False):
        signals = stacked(part)
        z = backbone.embed(*signals.flatten(0, 1).unbind(1)).unflatten(0, (-1, 3))
        query, answer = signals[:, QUERY_PAIR].unbind(1)
        errors.append(
            torch.stack([rmse(backbone.respond(z[:, n], query), answer) for n in (BROADBAND_PAIR, NARROW_PAIR)])
        )
        embeddings.append(z)
    z, (broadband, narrow) = torch.cat(embeddings), torch.cat(errors, dim=1).mean(dim=1).tolist()
    top1 = retrieval_top1(z[:, QUERY_PAIR], z[:, BROADBAND_PAIR])
    return {"broadband_rmse": broadband, "narrow_rmse": narrow, "retrieval_top1": top1}


def _draw_pairs(rng: np.random.Generator, systems: int, batch: int) -> tuple[NDArray[np.int64], ...]:
    """Two prompts of each system, the first broadband, and for each prompt another pair to predict."""
    chosen = rng.choice(systems, min(batch, systems), replace=False)
    prompts = np.concatenate([np.full(len(chosen), BROADBAND_PAIR), rng.integers(1, 3, len(chosen))])
    return chosen, prompts, (prompts + rng.integers(1, 3, len(prompts))) % 3


def train_behaviour(config: BehaviourStage, run_dir: Path, job: Job) -> Trained:
    device = ranks.pick_device(config.schedule.device)
    saved = None if config.joint else load_checkpoint(config.codec, CODEC_KIND)
    model = config.model.model_copy(update={"codec": saved.config_as(CodecConfig)}) if saved else config.model
    backbone = Backbone(model).to(device)
    training, validation = load_corpus(config.corpus, config.cache, device, job)
    if saved:
        saved.load_into(backbone.codec).requires_grad_(False)
    else:
        start_codec(backbone.codec, training, config.schedule.seed)

    def losses(rng: np.random.Generator) -> dict[str, Tensor]:
        systems, prompts, queries = _draw_pairs(rng, len(training), config.schedule.batch)
        # A system's mirror image is a system too.
        signs = torch.tensor(rng.choice([-1, 1], len(systems)), device=device)[:, None, None, None]
        signals, rows = signs * stacked(training[n] for n in systems), np.tile(np.arange(len(systems)), 2)
        # A crop that starts at rest needs no history; in any other, the first samples cannot be known and go unscored.
        start = max(0, int(rng.integers(-_QUERY // 2, LENGTH - _QUERY + 1)))
        unscored = min(start, _QUERY // 4)
        pairs, (query, answer) = signals[rows, prompts], signals[rows, queries, :, start : start + _QUERY].unbind(1)
        figures = {} if saved else codec_losses(backbone.codec, pairs.flatten(0, 1))
        with config.schedule.mixed_precision(device):
            z = backbone.embed(*pairs.unbind(1))
            predicted = backbone.respond(z, query)
        errors = rmse(predicted[:, unscored:], answer[:, unscored:])
        contrastive = contrastive_loss(*z.chunk(2), config.temperature)
        fitting = (_EASY * (errors / _EASY).log1p() + errors).mean()
        loss = figures.get("loss", 0.0) + fitting + config.contrastive_weight * contrastive
        return figures | {"loss": loss, "rmse": errors.mean(), "contrastive": contrastive}

    record = fit(
        backbone,
        losses,
        config.schedule,
        run_dir,
        validate=lambda: _validate(backbone, validation),
        label="Training the embedding and prediction blocks",
        job=job,
    )
    record |= config.model_dump(mode="json", exclude={"schedule", "model", "codec", "cache"})
    return Trained(BACKBONE_KIND, backbone, model, record | ({"codec": saved.record} if saved else {}))
