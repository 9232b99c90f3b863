"""Stage 2: the system embedding and prediction blocks, on a frozen codec or, as an ablation, jointly with it."""

from itertools import batched
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn import functional

from icl_core.jobs import Job
from icl_core.model.backbone import BACKBONE_KIND, Backbone, BackboneConfig
from icl_core.model.checkpoint import load_checkpoint
from icl_core.model.codec import HOP, Codec, CodecConfig
from icl_core.training import ranks
from icl_core.training.generic import corpus
from icl_core.training.generic.codec_stage import CODEC_KIND, codec_losses, rmse, start_codec
from icl_core.training.generic.corpus import LENGTH, CorpusConfig, Systems, stacked
from icl_core.training.registry import StageConfig, Trained
from icl_core.training.trainer import Schedule, fit

_SYSTEMS_AT_ONCE = 4
_QUERY_TOKENS = (10, 30)  # queries are cropped to a length in this range, which buys more systems per second


class BehaviourStage(StageConfig):
    schedule: Schedule = Schedule(
        steps=28_000, batch=32, learning_rate=2e-3, weight_decay=0.03, optimiser="muon", bfloat16=True, validations=20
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


@torch.no_grad()
def _indices(codec: Codec, signals: Systems, device: torch.device, job: Job) -> Tensor:
    """The corpus as codebook indices (systems, 3, 2, N, codebooks)."""
    parts: list[Tensor] = []
    for batch in batched(signals, _SYSTEMS_AT_ONCE, strict=False):
        job.report("Encoding the corpus", len(parts) * _SYSTEMS_AT_ONCE / len(signals))
        parts.append(codec.indices(stacked(batch, device).flatten(0, 2)).unflatten(0, (-1, 3, 2)).short().cpu())
    return torch.cat(parts)


def one_shot_figures(backbone: Backbone, signals: Tensor) -> dict[str, Tensor]:
    """For whole systems (B, 3, 2, T): the embeddings of their pairs, and the errors on their queries."""
    tokens = backbone.encode(signals.flatten(0, 2))
    x, y = tokens.unflatten(0, (-1, 2)).unbind(1)
    z = backbone.embed(x, y).unflatten(0, (-1, 3))
    query, answer = x[corpus.QUERY_PAIR :: 3], signals[:, corpus.QUERY_PAIR, 1]
    errors = {
        name: rmse(backbone.decode(backbone.predict(z[:, pair], query), LENGTH), answer)
        for name, pair in (("broadband_rmse", corpus.BROADBAND_PAIR), ("narrow_rmse", corpus.NARROW_PAIR))
    }
    return {"z": z, **errors}


def _validate(backbone: Backbone, signals: Systems, device: torch.device) -> dict[str, float]:
    batches = batched(signals, _SYSTEMS_AT_ONCE, strict=False)
    parts = [one_shot_figures(backbone, stacked(batch, device)) for batch in batches]
    figures = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
    z = figures.pop("z")
    top1 = retrieval_top1(z[:, corpus.QUERY_PAIR], z[:, corpus.BROADBAND_PAIR])
    return {name: float(errors.mean()) for name, errors in figures.items()} | {"retrieval_top1": top1}


def _draw_pairs(rng: np.random.Generator, systems: int, batch: int) -> tuple[NDArray[np.int64], ...]:
    """Two prompts of each system, the first broadband, and for each prompt another pair to predict."""
    chosen = rng.choice(systems, min(batch, systems), replace=False)
    prompts = np.concatenate([np.full(len(chosen), corpus.BROADBAND_PAIR), rng.integers(1, 3, len(chosen))])
    return np.tile(chosen, 2), prompts, (prompts + rng.integers(1, 3, len(prompts))) % 3


def train_behaviour(config: BehaviourStage, run_dir: Path, job: Job) -> Trained:
    device = ranks.pick_device(config.schedule.device)
    saved = None if config.joint else load_checkpoint(config.codec, CODEC_KIND)
    model = config.model.model_copy(update={"codec": saved.config_as(CodecConfig)}) if saved else config.model
    backbone = Backbone(model).to(device)
    training, validation = corpus.load_corpus(config.corpus, config.cache, job)
    indices = None
    if saved:
        saved.load_into(backbone.codec).requires_grad_(False)
        indices = _indices(backbone.codec, training, device, job)
    else:
        start_codec(backbone.codec, training, config.schedule.seed)

    def losses(rng: np.random.Generator) -> dict[str, Tensor]:
        systems, prompts, queries = _draw_pairs(rng, len(training), config.schedule.batch)
        count = int(rng.integers(*_QUERY_TOKENS))
        # A crop that starts at rest needs no history; in any other, the first tokens cannot be known and go unscored.
        start = max(0, int(rng.integers(-count // 2, LENGTH // HOP - count + 1)))
        unscored = min(start, count // 4) * HOP
        samples = slice(start * HOP, (start + count) * HOP)
        figures = {"loss": torch.zeros((), device=device)}
        asked = stacked((training[n][pair, :, samples] for n, pair in zip(systems, queries, strict=True)), device)
        if indices is None:
            shown = stacked((training[n][pair] for n, pair in zip(systems, prompts, strict=True)), device)
            pairs, figures = codec_losses(backbone.codec, shown.flatten(0, 1))
            pairs = pairs.unflatten(0, (-1, 2))
            query = backbone.encode(asked[:, 0])
        else:
            pairs = backbone.codec.tokens(indices[systems, prompts].to(device, torch.long))
            query = backbone.codec.tokens(indices[systems, queries, 0, start : start + count].to(device, torch.long))
        # A system's mirror image is a system too, and the codec is so nearly odd that tokens can simply be negated.
        sign = torch.tensor(np.tile(rng.choice([-1, 1], len(systems) // 2), 2), device=device)[:, None, None]
        with config.schedule.mixed_precision(device):
            z = backbone.embed(sign * pairs[:, 0], sign * pairs[:, 1])
            predicted = backbone.decode(backbone.predict(z, sign * query), count * HOP)
        z, predicted = z.float(), sign[:, 0] * predicted.float()
        error = rmse(predicted[:, unscored:], asked[:, 1, unscored:]).mean()
        contrastive = contrastive_loss(z[: len(z) // 2], z[len(z) // 2 :], config.temperature)
        loss = figures["loss"] + error + config.contrastive_weight * contrastive
        return figures | {"loss": loss, "rmse": error, "contrastive": contrastive}

    record = fit(
        backbone,
        losses,
        config.schedule,
        run_dir,
        validate=lambda: _validate(backbone, validation, device),
        label="Training the embedding and prediction blocks",
        job=job,
    )
    record |= config.model_dump(mode="json", exclude={"schedule", "model", "codec", "cache"})
    return Trained(BACKBONE_KIND, backbone, model, record | ({"codec": saved.record} if saved else {}))
