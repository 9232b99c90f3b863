"""Stage 3: the solve head learns its prior, on a frozen backbone, through the solves and on the query's error."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

from icl_core.jobs import Job
from icl_core.model.backbone import BACKBONE_KIND, Backbone, BackboneConfig
from icl_core.model.checkpoint import load_checkpoint
from icl_core.model.generic.features import Features, moments
from icl_core.model.generic.frame import working_factor
from icl_core.model.generic.head import Evidence, HeadConfig, SolveHead, squared_error
from icl_core.model.generic.network import GENERIC_KIND, GenericConfig, GenericModel
from icl_core.training import ranks
from icl_core.training.cache import cached
from icl_core.training.generic.field import QUERIES, draw_case
from icl_core.training.registry import StageConfig, Trained
from icl_core.training.trainer import Schedule, fit

_LOG_WEIGHT = 0.02  # the logarithm of the error makes easy systems count too
_NEGLIGIBLE = 1e-3


class HeadStage(StageConfig):
    schedule: Schedule = Schedule(steps=1000, batch=192, learning_rate=2e-3, weight_decay=0.2)
    backbone: Path = Path("runs/backbone/backbone.safetensors")
    model: HeadConfig = HeadConfig()
    systems: PositiveInt = 4000
    validation_systems: PositiveInt = 500


def _example(backbone: Backbone, number: int) -> dict[str, Tensor]:
    case = draw_case(number)
    features = Features.of(backbone, case.x, case.y, working_factor(case.x, *case.queries))
    frame = features.frame
    pairs = zip(case.queries, case.answers, strict=True)
    queries = np.stack([moments(np.vstack([features.rows(frame.input(x)), frame.output(y)])) for x, y in pairs])
    arrays = {"facts": features.facts(), "prompt": features.prompt_moments(), "queries": queries}
    return {"z": features.direct.z[0], "scale": torch.tensor(frame.y_scale)} | {
        name: torch.from_numpy(array) for name, array in arrays.items()
    }


def _figures(head: SolveHead, examples: dict[str, Tensor], chosen: Tensor) -> dict[str, Tensor]:
    """`chosen` numbers the queries of all the cases in a row."""
    cases = chosen // QUERIES
    query = examples["queries"][cases, chosen % QUERIES]
    z, facts, prompt = (examples[name][cases] for name in ("z", "facts", "prompt"))
    weights = head(Evidence(z, facts, prompt, query[:, :-1, :-1]))
    error = examples["scale"][cases] * (squared_error(query, weights) + 1e-12).sqrt()
    return {"loss": (error.log1p() + _LOG_WEIGHT * (error / _NEGLIGIBLE).log1p()).mean(), "rmse": error.mean()}


def train_head(config: HeadStage, run_dir: Path, job: Job) -> Trained:
    saved = load_checkpoint(config.backbone, BACKBONE_KIND)
    model = GenericModel(GenericConfig(backbone=saved.config_as(BackboneConfig), head=config.model))
    saved.load_into(model.backbone).eval()
    device = ranks.pick_device(config.schedule.device)
    count = config.validation_systems + config.systems
    made = cached(partial(_example, model.backbone), count, config.cache / "generic", job)
    examples = {name: torch.stack([each[name] for each in made]).to(device) for name in made[0]}
    held = QUERIES * config.validation_systems

    def losses(rng: np.random.Generator) -> dict[str, Tensor]:
        chosen = held + rng.integers(QUERIES * config.systems, size=config.schedule.batch)
        return _figures(model.head, examples, torch.tensor(chosen, device=device))

    def validate() -> dict[str, float]:
        figures = _figures(model.head, examples, torch.arange(held, device=device))
        return {name: float(value) for name, value in figures.items()}

    record = fit(model.head, losses, config.schedule, run_dir, validate=validate, label="Training the head", job=job)
    record |= {"systems": config.systems, "backbone": saved.record, "backbone_hash": saved.content_hash}
    return Trained(GENERIC_KIND, model, model.config, record)
