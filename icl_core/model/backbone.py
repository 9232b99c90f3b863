"""The paper's model: codec, system embedding block and prediction block.

Shapes: B batch, T samples, N tokens, F frames. Both blocks get each signal as the codec's latents, before the quantiser:
as tokens for their attention, and unfolded by the decoder for their frame layers.
"""

import os
from typing import NamedTuple

import torch
from pydantic import PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional

from icl_core.model.checkpoint import Config, load_checkpoint
from icl_core.model.codec import HOP, TOKEN_DIM, Codec, CodecConfig
from icl_core.model.frames import FRAME, GatedConv, Resonators, Unfold
from icl_core.model.layers import AttentionLayer, Conv

BACKBONE_KIND = "backbone"
WINDOW_TOKENS = 96  # attention never spans more, so that cost is linear in length
MARGIN = HOP // 4  # samples that a query is extended by at each end, where the codec is least exact

_CONTEXT_TOKENS = 16  # a prediction window overlaps its neighbours by this much on each side
_PREDICTION_REACH = 5  # tokens; so that a long query is no different from a short one
_SPACINGS = (1, 2, 4, 8, 16, 32, 1, 3, 1)  # of the prediction block's frame layers
_RESONATORS_BEFORE = (1, 6)  # which of them
_TAP_DIM = 16  # tokens are narrowed to this before they are filtered
_TAPS = 9
_ENERGY_FLOOR = 1e-3
_FRAMES = HOP // FRAME  # to a token


class BackboneConfig(Config):
    codec: CodecConfig = CodecConfig()
    width: PositiveInt = 96
    heads: PositiveInt = 4
    embedding_layers: PositiveInt = 3
    prediction_layers: PositiveInt = 2
    embedding_channels: PositiveInt = 32
    prediction_channels: PositiveInt = 48
    resonators: PositiveInt = 16
    bands: PositiveInt = 96
    system_dim: PositiveInt = 128  # the size of z

    @model_validator(mode="after")
    def _heads_divide_width(self) -> BackboneConfig:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        return self


class Encoded(NamedTuple):
    tokens: Tensor  # (B, N, 128)
    samples: Tensor  # (B, 320 N): the tokens, unfolded

    def part(self, first: int, stop: int) -> Encoded:
        return Encoded(self.tokens[:, first:stop], self.samples[:, first * HOP : stop * HOP])


def _per_token(frames: Tensor) -> Tensor:
    return frames.unflatten(1, (-1, _FRAMES)).mean(dim=2)


class _Round(nn.Module):
    """One layer of the embedding block. It reads how the input goes with what is still unexplained of the output."""

    def __init__(self, config: BackboneConfig) -> None:
        super().__init__()
        channels, width = config.embedding_channels, config.width
        self.gains = nn.Linear(width, channels)
        self.explained = nn.Linear(channels, channels, bias=False)
        self.probe = nn.Linear(channels, channels)
        self.to_tokens = nn.Linear(3 * channels, width, bias=False)
        self.to_system = nn.Linear(3 * channels, width, bias=False)
        self.attention = AttentionLayer(width, config.heads)

    def forward(self, states: Tensor, inputs: Tensor, left: Tensor) -> tuple[Tensor, Tensor]:
        """(B, 1 + N, width), and (B, F, C) twice -> the new states, and what is now unexplained."""
        probe = self.probe(inputs)
        left = left - self.explained(inputs * self.gains(states[:, :1]) / 4)
        moments = torch.stack([_per_token(each) for each in (probe * left, probe * probe, left * left)]).float()
        local, whole = self._clues(moments), self._clues(moments.mean(dim=2, keepdim=True))
        return self.attention(states + torch.cat([self.to_system(whole), self.to_tokens(local)], dim=1)), left

    @staticmethod
    def _clues(moments: Tensor) -> Tensor:
        product, probe, left = moments[0], *(moments[1:] + _ENERGY_FLOOR / 10)
        return torch.cat([(4 * product / probe).asinh(), probe.log() / 4 + 0.5, left.log() / 4 + 1], dim=2)


class SystemEmbedding(nn.Module):
    """Paired tokens and a learned system token pass through self-attention; z is read at the system token.

    A system is a relation between two signals, so the tokens are told products of the two, band by band and frame by
    frame: attention takes far longer to discover them.
    """

    def __init__(self, config: BackboneConfig) -> None:
        super().__init__()
        bands, width, channels = config.bands, config.width, config.embedding_channels
        hidden = 2 * config.system_dim
        self.input_bands, self.output_bands = (
            nn.Sequential(nn.Linear(TOKEN_DIM, _TAP_DIM, bias=False), Conv(_TAP_DIM, bands, _TAPS)) for _ in range(2)
        )
        self.input_frames = nn.Sequential(Unfold(channels), GatedConv(channels, 1), GatedConv(channels, 3))
        self.output_frames = Conv(FRAME, channels, kernel=3)
        self.pair = nn.Linear(2 * TOKEN_DIM + bands, width)
        self.summary = nn.Sequential(nn.Linear(3 * bands, hidden), nn.GELU())
        self.system_token = nn.Linear(hidden, width)  # its bias is the learned token
        self.rounds = nn.ModuleList(_Round(config) for _ in range(config.embedding_layers))
        self.out = nn.Sequential(nn.Linear(hidden + width, hidden), nn.GELU(), nn.Linear(hidden, config.system_dim))

    def forward(self, x: Encoded, y: Encoded) -> Tensor:
        x_bands, y_bands = self.input_bands(x.tokens).float(), self.output_bands(y.tokens).float()
        products = x_bands * y_bands
        x_energy, y_energy = ((bands * bands).mean(dim=1) + _ENERGY_FLOOR for bands in (x_bands, y_bands))
        gain = products.mean(dim=1) / x_energy
        summary = self.summary(torch.cat([gain.asinh(), x_energy.log() / 4 + 1, (y_energy / x_energy).log() / 2], 1))
        pairs = self.pair(torch.cat([x.tokens, y.tokens, products], dim=2))
        states = torch.cat([self.system_token(summary)[:, None], pairs], dim=1).float()
        inputs, left = self.input_frames(x.samples), self.output_frames(3 * y.samples.unflatten(1, (-1, FRAME)))
        for layer in self.rounds:
            states, left = layer(states, inputs, left.float())
        z: Tensor = self.out(torch.cat([summary, states[:, 0]], dim=1))
        return z.float()


class Prediction(nn.Module):
    """z is stacked with the query's tokens under self-attention. It also sets the frame layers that add the detail."""

    def __init__(self, config: BackboneConfig) -> None:
        super().__init__()
        width, channels, hidden = config.width, config.prediction_channels, 2 * config.system_dim
        self.system = nn.Linear(config.system_dim, width)
        self.query = nn.Linear(TOKEN_DIM + channels, width)
        self.layers = nn.Sequential(
            *(AttentionLayer(width, config.heads, _PREDICTION_REACH) for _ in range(config.prediction_layers))
        )
        self.out = nn.Linear(width, TOKEN_DIM, bias=False)
        self.context = nn.Linear(width, channels, bias=False)
        self.unfold = Unfold(channels)
        self.convs = nn.ModuleList(GatedConv(channels, spacing) for spacing in _SPACINGS)
        self.resonators = nn.ModuleDict({str(at): Resonators(channels, config.resonators) for at in _RESONATORS_BEFORE})
        self.detail = nn.Linear(channels, FRAME, bias=False)
        tunings = [Resonators.SETTINGS * config.resonators] * len(self.resonators)
        self.sizes = [*[4 * channels] * len(self.convs), *tunings, channels]
        self.digest = nn.Sequential(
            nn.Linear(config.system_dim, hidden), nn.GELU(), nn.Linear(hidden, config.system_dim)
        )
        self.settings = nn.Linear(config.system_dim, sum(self.sizes))
        for layer in (self.out, self.context):
            nn.init.zeros_(layer.weight)

    def forward(self, z: Tensor, x: Encoded) -> tuple[Tensor, Tensor]:
        """The response's tokens, and the samples to add to them."""
        frames = self.unfold(x.samples).float()
        system = self.system(z)[:, None]
        query = self.query(torch.cat([x.tokens, _per_token(frames)], dim=2)) + system
        states = self.layers(torch.cat([system, query], dim=1).float())[:, 1:]
        settings = self.settings(self.digest(z)).split(self.sizes, dim=1)
        tunings = dict(zip(self.resonators, settings[len(self.convs) :], strict=False))
        for at, conv in enumerate(self.convs):
            if str(at) in tunings:
                frames = self.resonators[str(at)](frames, tunings[str(at)])
            frames = conv(frames, settings[at])
            if at == 0:
                frames = (frames.unflatten(1, (-1, _FRAMES)) + self.context(states)[:, :, None]).flatten(1, 2)
        return self.out(states).float() / 4, self.detail(frames * (1 + settings[-1][:, None])).flatten(1).float() / 4


class Backbone(nn.Module):
    """Float32 signals with a peak of about 1, and content up to about 0.01 cycles per sample, of any length."""

    def __init__(self, config: BackboneConfig) -> None:
        super().__init__()
        self.config = config
        self.codec = Codec(config.codec)
        self.embedding = SystemEmbedding(config)
        self.prediction = Prediction(config)

    def embed(self, x: Tensor, y: Tensor) -> Tensor:
        """(B, T) twice -> z (B, system_dim). A long pair gives the mean over its windows."""
        pair = [
            Encoded(*each) for each in zip(*(both.chunk(2) for both in self._encoded(torch.cat([x, y]))), strict=True)
        ]
        count = pair[0].tokens.shape[1]
        size = -(-count // -(-count // WINDOW_TOKENS))
        windows = [self.embedding(*(each.part(at, at + size) for each in pair)) for at in range(0, count, size)]
        return torch.stack(windows).mean(dim=0)

    def respond(self, z: Tensor, x: Tensor) -> Tensor:
        """(B, system_dim), (B, T) -> the response (B, T)."""
        query = self._encoded(functional.pad(x[:, None], (MARGIN, MARGIN), mode="replicate")[:, 0])
        count = query.tokens.shape[1]
        step = count if count <= WINDOW_TOKENS else WINDOW_TOKENS - 2 * _CONTEXT_TOKENS
        pieces = []
        for start in range(0, count, step):
            lead = min(start, _CONTEXT_TOKENS)
            window = query.part(start - lead, start + step + _CONTEXT_TOKENS)
            pieces.append(Encoded(*self.prediction(z, window)).part(lead, lead + step))
        tokens, detail = (torch.cat(parts, dim=1) for parts in zip(*pieces, strict=True))
        return (self.codec.decode(tokens) + detail)[:, MARGIN : MARGIN + x.shape[1]]

    def forward(self, x1: Tensor, y1: Tensor, x2: Tensor) -> Tensor:
        """The direct path: (B, T1), (B, T1), (B, T2) -> the response (B, T2)."""
        return self.respond(self.embed(x1, y1), x2)

    def _encoded(self, signals: Tensor) -> Encoded:
        tokens = self.codec.encode(signals)
        return Encoded(tokens, self.codec.decode(tokens))


def load_backbone(path: str | os.PathLike[str]) -> Backbone:
    return load_checkpoint(path, BACKBONE_KIND).build(Backbone, BackboneConfig)
