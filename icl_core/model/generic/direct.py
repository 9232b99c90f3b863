"""The paper's direct path on a prompt of any length and band: codec, system embedding, prediction block, decoder."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from icl_core.model.backbone import Backbone
from icl_core.model.codec import HOP
from icl_core.model.generic.fitting import Prompt
from icl_core.model.generic.frame import bandwidth, thicken, thin
from icl_core.signals.arrays import Array

_CODEC_BAND = 0.01  # cycles per sample, and
_CODEC_LENGTH = 16_384  # samples, of the signals that the backbone was trained on
_MAX_STRETCH = 48
_PIECE = 2048 * HOP  # codec samples in memory at once
_CONTEXT = 16 * HOP


def _tokens(backbone: Backbone, values: Array, stretch: int) -> Tensor:
    return backbone.encode(torch.from_numpy(thicken(values, stretch)).float()[None])


@dataclass(frozen=True, eq=False)
class DirectPath:
    backbone: Backbone
    z: Tensor  # (1, system_dim)
    stretch: int  # codec samples per working sample

    @classmethod
    @torch.no_grad()
    def of(cls, backbone: Backbone, prompt: Prompt) -> DirectPath:
        stretch = max(math.ceil(bandwidth(prompt.x, 0.9) / _CODEC_BAND), round(_CODEC_LENGTH / len(prompt.x)))
        stretch = min(stretch, _MAX_STRETCH)
        x, y = (_tokens(backbone, values[: _PIECE // stretch], stretch) for values in (prompt.x, prompt.y))
        return cls(backbone, backbone.embed(x, y), stretch)

    @torch.no_grad()
    def respond(self, x: Array) -> Array:
        """An input larger than the prompt's is scaled down to it, and its response scaled back up."""
        size = max(1.0, float(np.abs(x).max()))
        piece, context = _PIECE // self.stretch, _CONTEXT // self.stretch
        pieces = []
        for start in range(0, len(x), piece):
            lead = min(start, context)
            window = x[start - lead : start + piece + context] / size
            tokens = self.backbone.predict(self.z, _tokens(self.backbone, window, self.stretch))
            decoded = self.backbone.decode(tokens, len(window) * self.stretch)[0].double().numpy()
            pieces.append(thin(decoded, self.stretch)[lead : lead + piece])
        return size * np.concatenate(pieces)
