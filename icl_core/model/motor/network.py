"""The motor model's weights: the adapted backbone and the solve head."""

import os
from functools import cache

from torch import nn

from icl_core.errors import ModelError
from icl_core.model.backbone import Backbone, BackboneConfig
from icl_core.model.checkpoint import Checkpoint, Config, bundled_weights, load_checkpoint
from icl_core.model.motor.head import HeadConfig, SolveHead

MOTOR_KIND = "motor"
FINETUNE_KIND = "motor-finetune"  # holds only the tensors that changed; its config has the base's `base_hash`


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


def load_motor_model(path: str | os.PathLike[str] | None = None) -> MotorModel:
    """A whole model, or a finetune of the bundled one. The bundled model is shared: copy it before changing it."""
    if path is None:
        return _bundled_model()
    checkpoint = load_checkpoint(path, MOTOR_KIND, FINETUNE_KIND)
    if checkpoint.kind == MOTOR_KIND:
        return _built(checkpoint)
    base = load_checkpoint(bundled_weights("motor"), MOTOR_KIND)
    if checkpoint.config.get("base_hash") != base.content_hash:
        raise ModelError(
            f"{path} was finetuned from another base model than the bundled one. "
            "Finetune it again, or go back with `icltune models use bundled`."
        )
    model = checkpoint.load_into(_built(base), partial=True)
    model.content_hash = checkpoint.content_hash
    return model


@cache
def _bundled_model() -> MotorModel:
    return _built(load_checkpoint(bundled_weights("motor"), MOTOR_KIND))


def _built(checkpoint: Checkpoint) -> MotorModel:
    model = checkpoint.build(MotorModel, MotorConfig)
    model.content_hash = checkpoint.content_hash
    return model
