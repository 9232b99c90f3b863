"""Training the head, through its solves, on the error that reaches the velocity."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

from icl_core.jobs import Job
from icl_core.model.backbone import BACKBONE_KIND, Backbone, BackboneConfig
from icl_core.model.checkpoint import load_checkpoint
from icl_core.model.motor.evidence import MIRROR, Evidence, stack
from icl_core.model.motor.head import HeadConfig, SolveHead
from icl_core.model.motor.network import MOTOR_KIND, MotorConfig, MotorModel
from icl_core.training import ranks
from icl_core.training.motor.cache import cached
from icl_core.training.motor.corpus import CURRENT, MOVES, SECOND_LOG, Labels, head_example, split
from icl_core.training.motor.labels import bending, mean_square_error
from icl_core.training.registry import StageConfig, Trained
from icl_core.training.trainer import Schedule, fit

WORSE_PENALTY = 1.5  # on top of the log error, as a move nears the physics baseline's error or passes it
CURRENT_WEIGHT = 0.15  # keeps the table free of ripple that the loop would not notice
SECOND_LOG_WEIGHT = 1.5
DEPARTURE_COST = 0.15  # of the logarithm of how far the head moves the fit, against the residual
FLOORS = (1e-9, 1e-9, 1e-9, 1e-3, 1e-4)  # of each score; a mean square error below it is not worth chasing
WIDE_BLUR, NARROW_BLUR = 0.4, 0.15  # noise on the prompt's traits and on z, in their own spreads
CELL_BLUR = 0.15  # and on the log of each cell's weight


class HeadStage(StageConfig):
    schedule: Schedule = Schedule(steps=6000, batch=32, learning_rate=4e-3, weight_decay=0.2, optimiser="muon")
    backbone: Path = Path("runs/motor-direct/motor-direct.safetensors")
    head: HeadConfig = HeadConfig()
    rigs: PositiveInt = 10_700
    validation_rigs: PositiveInt = 400
    cache: Path = Path("runs/cache")


class _Example(NamedTuple):
    evidence: Evidence
    labels: Labels
    z: Tensor  # (2, system_dim): as it is, and mirrored


def _blurred(evidence: Evidence, z: Tensor, narrow: Tensor) -> tuple[Evidence, Tensor]:
    """Real logs are not the simulator's, so the head is kept from leaning on any cue's exact value."""
    size = (WIDE_BLUR * (1 - narrow) + NARROW_BLUR * narrow)[:, None]
    weights = (CELL_BLUR * torch.randn_like(evidence.errors)).exp()
    blurred = evidence._replace(
        cells=evidence.cells * weights[..., None],
        errors=evidence.errors * weights,
        traits=evidence.traits + size * torch.randn_like(evidence.traits),
    )
    return blurred, z + size * z.std(dim=1, keepdim=True) * torch.randn_like(z)


def _score(head: SolveHead, examples: Sequence[_Example]) -> tuple[Tensor, Tensor]:
    """Each example's loss (B,), and the log of its errors over the physics baseline's (B, M)."""
    device, (evidences, all_labels, zs) = head.settings.device, zip(*examples, strict=True)
    evidence, z = Evidence(*(tensor.to(device) for tensor in stack(evidences))), torch.stack(zs)[:, 0].to(device)
    labels = Labels(*(torch.stack(column).to(device) for column in zip(*all_labels, strict=True)))
    posterior = head(*(_blurred(evidence, z, labels.narrow) if head.training else (evidence, z)))
    errors = mean_square_error(posterior.change, labels.grams)
    floors = errors.new_tensor(FLOORS)
    log_ratio = ((errors + floors) / (labels.physics + floors)).log() / 2
    cost = log_ratio + WORSE_PENALTY * torch.nn.functional.softplus(log_ratio + 0.05, beta=8)
    loss = cost[:, MOVES].mean(dim=1) + CURRENT_WEIGHT * log_ratio[:, CURRENT] + SECOND_LOG_WEIGHT * cost[:, SECOND_LOG]
    # On a real log the fit is the better guide, so departing from it has a price where the logs are like real ones.
    moved = (evidence.cells @ posterior.change.float()[..., None]).square().sum(dim=(1, 2))
    loss = (
        loss + DEPARTURE_COST * (1 - labels.narrow) * (moved / (evidence.errors.square().sum(dim=1) + 1e-9) * 5).log1p()
    )

    # The band is fitted to the errors as they are, on a second log where there is one. It does not bend the prediction.
    rows, shown = torch.arange(len(errors)), torch.where(labels.narrow > 0, CURRENT, SECOND_LOG)
    spread = (posterior.covariance * labels.grams[rows, shown, :-1, :-1]).sum(dim=(1, 2)).clamp_min(0)
    miss = ((errors[rows, shown].detach() + 1e-6) / (spread + posterior.floor + 1e-9)).log()
    return loss + bending(posterior.change) + 0.02 * miss.square(), log_ratio


@torch.no_grad()
def _embedded(backbone: Backbone, example: dict[str, Tensor]) -> _Example:
    speed, effort = backbone.codec.tokens(example["pair"].long()).split(1)
    return _Example(*split(example), backbone.embed(torch.cat([speed, -speed]), torch.cat([effort, -effort])))


def _mirrored(example: _Example) -> _Example:
    """The same rig with both directions swapped, which doubles their number."""
    evidence, labels, z = example
    signs = torch.cat([MIRROR, torch.ones(1)])
    return _Example(evidence.mirrored(), labels._replace(grams=labels.grams * signs * signs[:, None]), z.flip(0))


def train_head(config: HeadStage, run_dir: Path, job: Job) -> Trained:
    adapted = load_checkpoint(config.backbone, BACKBONE_KIND)
    model = MotorModel(MotorConfig(backbone=adapted.config_as(BackboneConfig), head=config.head))
    adapted.load_into(model.backbone).eval()
    folder = config.cache / "motor"
    with ranks.one_rank_first():
        made = cached(partial(head_example, model.backbone.codec), config.validation_rigs + config.rigs, folder, job)
    examples = [_embedded(model.backbone, example) for example in made]
    held, taught = examples[: config.validation_rigs], examples[config.validation_rigs :]

    def losses(rng: np.random.Generator) -> dict[str, Tensor]:
        batch = [taught[index] for index in rng.integers(len(taught), size=config.schedule.batch)]
        return {"loss": _score(model.head, [*batch[::2], *map(_mirrored, batch[1::2])])[0].mean()}

    def validate() -> dict[str, float]:
        scores = [_score(model.head, held[at : at + 50]) for at in range(0, len(held), 50)]
        loss, log_ratio = (torch.cat(column).cpu() for column in zip(*scores, strict=True))
        narrow = torch.stack([example.labels.narrow for example in held]) > 0
        return {
            "loss": loss.mean().item(),
            "narrow_gain": (-log_ratio[narrow, MOVES]).nanmean().exp().nan_to_num().item(),
            "wide_gain": (-log_ratio[~narrow, MOVES]).nanmean().exp().nan_to_num().item(),
            "second_log_gain": (-log_ratio[~narrow, SECOND_LOG]).nanmean().exp().nan_to_num().item(),
            "worse_share": (log_ratio[:, MOVES] > np.log(1.1)).float().mean().item(),
        }

    record = fit(model.head, losses, config.schedule, run_dir, validate=validate, label="Training the head", job=job)
    return Trained(MOTOR_KIND, model, model.config, record | {"rigs": config.rigs, "direct": adapted.record}, half=True)
