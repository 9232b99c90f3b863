"""Training the solve head, through its solves, on the error that reaches the velocity."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

from icl_core.jobs import Job
from icl_core.model.backbone import BACKBONE_KIND, BackboneConfig
from icl_core.model.checkpoint import load_checkpoint
from icl_core.model.motor.evidence import Evidence, stack
from icl_core.model.motor.head import HeadConfig, SolveHead
from icl_core.model.motor.network import MOTOR_KIND, MotorConfig, MotorModel
from icl_core.training import ranks
from icl_core.training.motor.cache import cached
from icl_core.training.motor.corpus import CURRENT, MOVES, SECOND_LOG, Labels, head_example, split
from icl_core.training.motor.labels import mean_square_error
from icl_core.training.registry import StageConfig, Trained
from icl_core.training.trainer import Schedule, fit

WORSE_PENALTY = 1.5  # on top of the log error, as a move nears the physics baseline's error or passes it
CURRENT_WEIGHT = 0.15  # keeps the table free of ripple that the loop would not notice
SECOND_LOG_WEIGHT = 1.3
FLOORS = (1e-9, 1e-9, 1e-9, 1e-3, 1e-4)  # of each score; a mean square error below it is not worth chasing
WIDE_BLUR, NARROW_BLUR = 0.45, 0.1  # noise on the prompt's traits and on z, in their own spreads
CELL_BLUR = 0.15  # and on the log of each cell's weight


class HeadStage(StageConfig):
    schedule: Schedule = Schedule(
        steps=11_000, batch=32, learning_rate=5e-3, weight_decay=0.07, optimiser="muon", bfloat16=True
    )
    backbone: Path = Path("runs/motor-direct/motor-direct.safetensors")
    head: HeadConfig = HeadConfig()
    rigs: PositiveInt = 26_000
    validation_rigs: PositiveInt = 1000
    cache: Path = Path("runs/cache")


def _blurred(evidence: Evidence, narrow: Tensor) -> Evidence:
    """Real logs are not the simulator's, so the head is kept from leaning on any cue's exact value."""
    size = (WIDE_BLUR * (1 - narrow) + NARROW_BLUR * narrow)[:, None]
    weights = (CELL_BLUR * torch.randn_like(evidence.errors)).exp()
    return evidence._replace(
        cells=evidence.cells * weights[..., None],
        errors=evidence.errors * weights,
        traits=evidence.traits + size * torch.randn_like(evidence.traits),
        z=evidence.z + size * evidence.z.std(dim=1, keepdim=True) * torch.randn_like(evidence.z),
    )


def _score(head: SolveHead, examples: Sequence[tuple[Evidence, Labels]]) -> tuple[Tensor, Tensor]:
    """Each example's loss (B,), and the log of its errors over the physics baseline's (B, M)."""
    device = head.settings.device
    evidence = Evidence(*(tensor.to(device) for tensor in stack([evidence for evidence, _ in examples])))
    labels = Labels(
        *(torch.stack(column).to(device) for column in zip(*(labels for _, labels in examples), strict=True))
    )
    posterior = head(_blurred(evidence, labels.narrow) if head.training else evidence)
    errors = mean_square_error(posterior.weights, labels.grams)
    floors = errors.new_tensor(FLOORS)
    log_ratio = ((errors + floors) / (labels.physics + floors)).log() / 2
    cost = log_ratio + WORSE_PENALTY * torch.nn.functional.softplus(log_ratio + 0.05, beta=8)
    loss = cost[:, MOVES].mean(dim=1) + CURRENT_WEIGHT * log_ratio[:, CURRENT] + SECOND_LOG_WEIGHT * cost[:, SECOND_LOG]

    # The band is fitted to the errors as they are; no gradient passes from it to the prediction.
    expected = (posterior.covariance * labels.grams[:, CURRENT, :-1, :-1]).sum(dim=(1, 2)).clamp_min(
        0
    ) + posterior.floor
    miss = ((errors[:, CURRENT].detach() + 1e-6) / expected).log()
    return loss + 0.02 * miss.square(), log_ratio


def train_head(config: HeadStage, run_dir: Path, job: Job) -> Trained:
    adapted = load_checkpoint(config.backbone, BACKBONE_KIND)
    model = MotorModel(MotorConfig(backbone=adapted.config_as(BackboneConfig), head=config.head))
    adapted.load_into(model.backbone).eval()
    folder = config.cache / "motor"
    with ranks.one_rank_first():
        made = cached(partial(head_example, model.backbone), config.validation_rigs + config.rigs, folder, job)
    examples = [split(example) for example in made]
    held, taught = examples[: config.validation_rigs], examples[config.validation_rigs :]

    def losses(rng: np.random.Generator) -> dict[str, Tensor]:
        batch = [taught[index] for index in rng.integers(len(taught), size=config.schedule.batch)]
        return {"loss": _score(model.head, batch)[0].mean()}

    def validate() -> dict[str, float]:
        scores = [_score(model.head, held[at : at + 50]) for at in range(0, len(held), 50)]
        loss, log_ratio = (torch.cat(column).cpu() for column in zip(*scores, strict=True))
        narrow = torch.stack([labels.narrow for _, labels in held]) > 0
        return {
            "loss": loss.mean().item(),
            "narrow_gain": (-log_ratio[narrow, MOVES]).nanmean().exp().nan_to_num().item(),
            "wide_gain": (-log_ratio[~narrow, MOVES]).nanmean().exp().nan_to_num().item(),
            "second_log_gain": (-log_ratio[~narrow, SECOND_LOG]).nanmean().exp().nan_to_num().item(),
            "worse_share": (log_ratio[:, MOVES] > np.log(1.1)).float().mean().item(),
        }

    record = fit(
        model.head, losses, config.schedule, run_dir, validate=validate, label="Training the solve head", job=job
    )
    return Trained(MOTOR_KIND, model, model.config, record | {"rigs": config.rigs, "direct": adapted.record}, half=True)
