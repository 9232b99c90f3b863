"""The motor model's weights: the adapted backbone and the solve head."""

import os
from functools import cache

from torch import nn

from icl_core.errors import OutdatedModel
from icl_core.model.backbone import Backbone, BackboneConfig
from icl_core.model.checkpoint import Checkpoint, Config, bundled_weights, load_checkpoint
from icl_core.model.motor.evidence import VERSION
from icl_core.model.motor.head import HeadConfig, SolveHead

MOTOR_KIND = "motor"
FINETUNE_KIND = "motor-finetune"  # holds only the tensors that changed; its config is `finetune_config`


class MotorConfig(Config):
    backbone: BackboneConfig = BackboneConfig()
    head: HeadConfig = HeadConfig()


class MotorModel(nn.Module):
    def __init__(self, config: MotorConfig) -> None:
        super().__init__()
        self.config = config
        self.backbone = Backbone(config.backbone)
        self.head = SolveHead(config.head, config.backbone.system_dim)
        self.content_hash = "untrained"  # of the file that it came from


def finetune_config(base_hash: str) -> dict[str, str | int]:
    """What a finetune's hash covers besides its tensors: the weights, and the feature code, that they fit."""
    return {"base_hash": base_hash, "evidence_version": VERSION}


def load_motor_model(path: str | os.PathLike[str] | None = None) -> MotorModel:
    """A whole model, or a finetune of the bundled one. The bundled model is shared: copy it before changing it."""
    if path is None:
        return _bundled_model()
    checkpoint = load_checkpoint(path, MOTOR_KIND, FINETUNE_KIND)
    if checkpoint.kind == MOTOR_KIND:
        return _built(checkpoint)
    base = load_checkpoint(bundled_weights("motor"), MOTOR_KIND)
    if checkpoint.config != finetune_config(base.content_hash):
        raise OutdatedModel(f"{path} was finetuned from another base model than the bundled one. It must be rebuilt.")
    model = checkpoint.load_into(_built(base), partial=True)
    model.content_hash = checkpoint.content_hash
    return model


@cache
def _bundled_model() -> MotorModel:
    return _built(load_checkpoint(bundled_weights("motor"), MOTOR_KIND))


def _built(checkpoint: Checkpoint) -> MotorModel:
    head = checkpoint.config.get("head")
    if isinstance(head, dict) and head.get("evidence_version") != VERSION:
        raise OutdatedModel(
            f"{checkpoint.path} was trained for another version of the model. Train it again, or use the bundled one."
        )
    model = checkpoint.build(MotorModel, MotorConfig)
    model.content_hash = checkpoint.content_hash
    return model
