"""Training the head, through its solves, on the error that reaches the velocity."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import batched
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
from icl_core.model.motor.network import MOTOR_KIND, MotorConfig, MotorModel, load_motor_model
from icl_core.training import ranks
from icl_core.training.cache import Example, cached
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
_TYPICAL = 200  # examples
CELL_BLUR = 0.15  # and on the log of each cell's weight


class HeadStage(StageConfig):
    schedule: Schedule = Schedule(steps=6000, batch=32, learning_rate=4e-3, weight_decay=0.2, optimiser="muon")
    backbone: Path = Path("runs/motor-direct/motor-direct.safetensors")
    head: HeadConfig = HeadConfig()
    start: Path | None = None  # a motor model whose head to go on from
    rigs: PositiveInt = 10_000
    validation_rigs: PositiveInt = 400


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
    evidences, all_labels, zs = zip(*examples, strict=True)
    evidence, labels, z = stack(evidences), Labels(*map(torch.stack, zip(*all_labels, strict=True))), torch.stack(zs)
    evidence, labels, z = _half_mirrored(evidence, labels, z) if head.training else (evidence, labels, z[:, 0])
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
    rows, shown = torch.arange(len(errors), device=errors.device), torch.where(labels.narrow > 0, CURRENT, SECOND_LOG)
    spread = (posterior.covariance * labels.grams[rows, shown, :-1, :-1]).sum(dim=(1, 2)).clamp_min(0)
    miss = ((errors[rows, shown].detach() + 1e-6) / (spread + posterior.floor + 1e-9)).log()
    return loss + bending(posterior.change) + 0.02 * miss.square(), log_ratio


def _half_mirrored(evidence: Evidence, labels: Labels, z: Tensor) -> tuple[Evidence, Labels, Tensor]:
    """Every second rig with both directions swapped, which doubles their number."""
    rows = torch.arange(len(z), device=z.device)
    signs = torch.where(rows[:, None] % 2 > 0, torch.cat([MIRROR, torch.ones(1)]).to(z.device), 1.0)
    columns = signs[:, None, :-1]
    room = torch.where(columns > 0, evidence.room, -evidence.room.flip(1))
    evidence = evidence._replace(cells=evidence.cells * columns, anchor=evidence.anchor * columns[:, 0], room=room)
    grams = labels.grams * signs[:, None, None] * signs[:, None, :, None]
    return evidence, labels._replace(grams=grams), z[rows, rows % 2]


@torch.no_grad()
def _embedded(backbone: Backbone, examples: Sequence[Example]) -> list[_Example]:
    """Prompts of one length go through the backbone together."""
    alike: dict[int, list[Example]] = defaultdict(list)
    for example in examples:
        alike[example["pair"].shape[1]].append(example)
    done = []
    for part in (part for group in alike.values() for part in batched(group, 64, strict=False)):
        pairs = torch.stack([example["pair"] for example in part]).float()
        z = backbone.embed(*backbone.read(*torch.cat([pairs, -pairs]).unbind(dim=1))).unflatten(0, (2, -1))
        done += [_Example(*split(example), both) for example, both in zip(part, z.unbind(dim=1), strict=True)]
    return done


@torch.no_grad()
def _go_on_from(start: MotorModel, head: SolveHead, examples: Sequence[Example]) -> None:
    """Its z came from another backbone, so the layer that reads z starts at what it gave on average."""
    head.load_state_dict(start.head.state_dict())
    z = torch.cat([example.z for example in _embedded(start.backbone, examples)])
    head.embed_z[-1].get_parameter("bias").copy_(start.head.embed_z(z).mean(dim=0))
    head.embed_z[-1].get_parameter("weight").zero_()


def train_head(config: HeadStage, run_dir: Path, job: Job) -> Trained:
    adapted = load_checkpoint(config.backbone, BACKBONE_KIND)
    model = MotorModel(MotorConfig(backbone=adapted.config_as(BackboneConfig), head=config.head))
    device = ranks.pick_device(config.schedule.device)
    adapted.load_into(model.backbone).to(device).eval()
    made = cached(head_example, config.validation_rigs + config.rigs, config.cache / "motor", job, device)
    held, taught = (
        _embedded(model.backbone, part) for part in (made[: config.validation_rigs], made[config.validation_rigs :])
    )
    if config.start:
        _go_on_from(load_motor_model(config.start).to(device), model.head, made[:_TYPICAL])

    def losses(rng: np.random.Generator) -> dict[str, Tensor]:
        batch = [taught[index] for index in rng.integers(len(taught), size=config.schedule.batch)]
        return {"loss": _score(model.head, batch)[0].mean()}

    def validate() -> dict[str, float]:
        scores = [_score(model.head, held[at : at + 50]) for at in range(0, len(held), 50)]
        loss, log_ratio = (torch.cat(column).cpu() for column in zip(*scores, strict=True))
        narrow = torch.stack([example.labels.narrow for example in held]).cpu() > 0
        return {
            "loss": loss.mean().item(),
            "narrow_gain": (-log_ratio[narrow, MOVES]).nanmean().exp().nan_to_num().item(),
            "wide_gain": (-log_ratio[~narrow, MOVES]).nanmean().exp().nan_to_num().item(),
            "second_log_gain": (-log_ratio[~narrow, SECOND_LOG]).nanmean().exp().nan_to_num().item(),
            "worse_share": (log_ratio[:, MOVES] > np.log(1.1)).float().mean().item(),
        }

    record = fit(model.head, losses, config.schedule, run_dir, validate=validate, label="Training the head", job=job)
    return Trained(MOTOR_KIND, model, model.config, record | {"rigs": config.rigs, "direct": adapted.record}, half=True)
