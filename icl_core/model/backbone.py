"""The paper's model: codec, system embedding block and prediction block. Shapes: B batch, T samples, N tokens."""

import os

import torch
from pydantic import NonNegativeInt, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional

from icl_core.model.checkpoint import Config, load_checkpoint
from icl_core.model.codec import HOP, TOKEN_DIM, Codec, CodecConfig
from icl_core.model.frames import FRAME, MOMENTS, Detail, moments
from icl_core.model.layers import AttentionLayer, Conv

BACKBONE_KIND = "backbone"
MARGIN = HOP // 4  # samples that a query is extended by at each end, for the frame layers
WINDOW_TOKENS = 64  # attention never spans more, so that cost is linear in length

_CONTEXT_TOKENS = 16  # a prediction window overlaps its neighbours by this much on each side
_TAP_DIM = 12  # tokens are narrowed to this before they are filtered
_TAPS = 9
_ENERGY_FLOOR = 1e-3


class BackboneConfig(Config):
    codec: CodecConfig = CodecConfig()
    width: PositiveInt = 64
    heads: PositiveInt = 4
    embedding_layers: PositiveInt = 2
    prediction_layers: PositiveInt = 2
    bands: PositiveInt = 192
    system_dim: PositiveInt = 128  # the size of z
    frame_channels: NonNegativeInt = 0  # above zero, the blocks read latents before the quantiser, and frames too

    @model_validator(mode="after")
    def _heads_divide_width(self) -> BackboneConfig:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        return self


def _band_filters(bands: int) -> nn.Module:
    """Learned linear filters over neighbouring tokens, (B, N, 128) -> (B, N, bands)."""
    return nn.Sequential(nn.Linear(TOKEN_DIM, _TAP_DIM, bias=False), Conv(_TAP_DIM, bands, _TAPS))


class SystemEmbedding(nn.Module):
    """Paired tokens and a learned system token pass through self-attention; z is read at the system token.

    A system is a relation between two signals, so the pairs start as products of filtered tokens. The per-band
    regression of output on input goes to the system token directly: attention takes far longer to discover it.
    """

    def __init__(self, config: BackboneConfig) -> None:
        super().__init__()
        bands, width, hidden = config.bands, config.width, 3 * config.system_dim
        self.input_bands, self.output_bands = _band_filters(bands), _band_filters(bands)
        self.pair = nn.Linear(2 * TOKEN_DIM, width)
        self.products = nn.Linear(bands, width, bias=False)
        self.summary = nn.Sequential(nn.Linear(3 * bands, hidden), nn.GELU())
        self.summary_to_token = nn.Linear(hidden, width, bias=False)
        self.system_token = nn.Parameter(torch.zeros(width))
        self.layers = nn.Sequential(*(AttentionLayer(width, config.heads) for _ in range(config.embedding_layers)))
        self.out = nn.Sequential(nn.Linear(hidden + width, hidden), nn.GELU(), nn.Linear(hidden, config.system_dim))
        if config.frame_channels:
            self.local = nn.Linear(MOMENTS, width, bias=False)
            self.whole = nn.Sequential(nn.Linear(2 * MOMENTS, hidden), nn.GELU(), nn.Linear(hidden, hidden, bias=False))

    def forward(self, x_tokens: Tensor, y_tokens: Tensor, moments: Tensor | None = None) -> Tensor:
        x_bands, y_bands = self.input_bands(x_tokens), self.output_bands(y_tokens)
        products = x_bands * y_bands
        x_energy, y_energy = ((bands * bands).mean(dim=1) + _ENERGY_FLOOR for bands in (x_bands, y_bands))
        gain = products.mean(dim=1) / x_energy
        summary = self.summary(torch.cat([gain.asinh(), x_energy.log() / 4 + 1, (y_energy / x_energy).log() / 2], 1))
        pairs = self.pair(torch.cat([x_tokens, y_tokens], dim=2)) + self.products(products)
        if moments is not None:
            means = moments.mean(dim=1)
            pairs = pairs + self.local((4 * moments).asinh())
            summary = summary + self.whole(torch.cat([2 * means, (30 * means).asinh() / 2], dim=1))
        system = self.system_token + self.summary_to_token(summary)
        states = self.layers(torch.cat([system[:, None], pairs], dim=1))
        z: Tensor = self.out(torch.cat([summary, states[:, 0]], dim=1))
        return z


class Prediction(nn.Module):
    """z is stacked with the query's tokens under self-attention. It also sets the gains of a bank of filters."""

    def __init__(self, config: BackboneConfig) -> None:
        super().__init__()
        bands, width, hidden = config.bands, config.width, 3 * config.system_dim
        self.bands = _band_filters(bands)
        self.gains = nn.Sequential(nn.Linear(config.system_dim, hidden), nn.GELU(), nn.Linear(hidden, bands))
        self.system = nn.Linear(config.system_dim, width)
        self.query = nn.Linear(TOKEN_DIM, width)
        self.filtered = nn.Linear(bands, width, bias=False)
        self.layers = nn.Sequential(*(AttentionLayer(width, config.heads) for _ in range(config.prediction_layers)))
        self.out = nn.Sequential(Conv(width, 2 * _TAP_DIM, kernel=3), nn.Linear(2 * _TAP_DIM, TOKEN_DIM, bias=False))

    def forward(self, z: Tensor, x_tokens: Tensor) -> Tensor:
        system = self.system(z)[:, None]
        query = self.query(x_tokens) + self.filtered(self.bands(x_tokens) * self.gains(z)[:, None]) + system
        y_tokens: Tensor = self.out(self.layers(torch.cat([system, query], dim=1))[:, 1:])
        return y_tokens


class Backbone(nn.Module):
    """Float32 signals with a peak of about 1, and content up to about 0.01 cycles per sample, of any length."""

    def __init__(self, config: BackboneConfig) -> None:
        super().__init__()
        self.config = config
        self.codec = Codec(config.codec)
        self.embedding = SystemEmbedding(config)
        self.prediction = Prediction(config)
        self.detail = Detail(config.frame_channels, config.system_dim) if config.frame_channels else None

    def encode(self, signals: Tensor) -> Tensor:
        """(B, T) -> (B, ceil(T / 320), 128)."""
        return self.codec.from_code(self.codec.latents(signals)) if self.detail else self.codec.encode(signals)

    def embed(self, *pair: Tensor) -> Tensor:
        """What `read` gives -> z (B, system_dim). A long pair gives the mean over its windows."""
        windows = -(-pair[0].shape[1] // WINDOW_TOKENS)
        pieces = zip(*(each.tensor_split(windows, dim=1) for each in pair), strict=True)
        return torch.stack([self.embedding(*piece) for piece in pieces]).mean(dim=0)

    def read(self, x: Tensor, y: Tensor) -> list[Tensor]:
        """Signals (B, T) twice -> their tokens (B, N, 128) and, with frames, their moments."""
        tokens = list(self.encode(torch.cat([x, y])).chunk(2))
        return [*tokens, moments(_whole_tokens(x), _whole_tokens(y), HOP // FRAME)] if self.detail else tokens

    def predict(self, z: Tensor, x_tokens: Tensor) -> Tensor:
        """(B, system_dim), (B, N, 128) -> the response's tokens (B, N, 128)."""
        count = x_tokens.shape[1]
        step = count if count <= WINDOW_TOKENS else WINDOW_TOKENS - 2 * _CONTEXT_TOKENS
        pieces = []
        for start in range(0, count, step):
            lead = min(start, _CONTEXT_TOKENS)
            window = x_tokens[:, start - lead : start + step + _CONTEXT_TOKENS]
            pieces.append(self.prediction(z, window)[:, lead : lead + step])
        return torch.cat(pieces, dim=1)

    def decode(self, tokens: Tensor, length: int) -> Tensor:
        """(B, N, 128) -> (B, length)."""
        return self.codec.decode(tokens, length)

    def respond(self, z: Tensor, x: Tensor) -> Tensor:
        """(B, system_dim), (B, T) -> the response (B, T)."""
        if not self.detail:
            return self.decode(self.predict(z, self.encode(x)), x.shape[1])
        padded = _whole_tokens(functional.pad(x[:, None], (MARGIN, MARGIN), mode="replicate")[:, 0])
        response: Tensor = self.decode(self.predict(z, self.encode(padded)), padded.shape[1]) + self.detail(z, padded)
        return response[:, MARGIN : MARGIN + x.shape[1]]

    def forward(self, x1: Tensor, y1: Tensor, x2: Tensor) -> Tensor:
        """The direct path: (B, T1), (B, T1), (B, T2) -> the response (B, T2)."""
        return self.respond(self.embed(*self.read(x1, y1)), x2)


def _whole_tokens(signals: Tensor) -> Tensor:
    return functional.pad(signals[:, None], (0, -signals.shape[1] % HOP), mode="replicate")[:, 0]


def load_backbone(path: str | os.PathLike[str]) -> Backbone:
    return load_checkpoint(path, BACKBONE_KIND).build(Backbone, BackboneConfig)
