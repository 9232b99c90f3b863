"""The generic model's weights: the pretrained backbone and its solve head."""

import os
from functools import cache

from torch import nn

from icl_core.model.backbone import Backbone, BackboneConfig
from icl_core.model.checkpoint import Config, bundled_weights, load_checkpoint
from icl_core.model.generic.head import HeadConfig, SolveHead

GENERIC_KIND = "generic"


class GenericConfig(Config):
    backbone: BackboneConfig = BackboneConfig()
    head: HeadConfig = HeadConfig()


class GenericModel(nn.Module):
    def __init__(self, config: GenericConfig) -> None:
        super().__init__()
        self.config = config
        self.backbone = Backbone(config.backbone)
        self.head = SolveHead(config.head, config.backbone.system_dim)


def load_generic_model(path: str | os.PathLike[str] | None = None) -> GenericModel:
    """The bundled model is shared: copy it before changing it."""
    return _bundled_model() if path is None else load_checkpoint(path, GENERIC_KIND).build(GenericModel, GenericConfig)


@cache
def _bundled_model() -> GenericModel:
    return load_generic_model(bundled_weights("generic"))
