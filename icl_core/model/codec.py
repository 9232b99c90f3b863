"""Stage 1: an Encodec-style codec that turns 320 samples into one token.

Shapes: B batch, T samples, N tokens. Channels come last, so that every convolution is one matrix product.
"""

import math

import torch
from pydantic import PositiveInt
from torch import Tensor, distributed, nn
from torch.nn import functional

from icl_core.model.checkpoint import Config
from icl_core.model.layers import Conv, Upsample

STRIDES = (20, 4, 4)
HOP = math.prod(STRIDES)  # samples per token
CHANNELS = (8, 32, 128)  # after each stride; only the first loses anything
TOKEN_DIM = CHANNELS[-1]

INNER_SCALE = 0.5  # leaves tokens about as large as their signals
_EMA_DECAY = 0.99
_DEAD_SHARE = 0.02  # a code used this much less than the average is moved onto a fresh vector
_KAISER_BETA = 9.0
_SEARCH_ROWS = 256  # keeps the table of distances in the processor's cache


class CodecConfig(Config):
    codebooks: PositiveInt = 8
    codebook_size: PositiveInt = 1024
    code_dim: PositiveInt = 24  # the codebooks span this many of a token's 128 dimensions


class ResidualUnit(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.wide = Conv(channels, channels // 2, kernel=3)
        self.point = nn.Linear(channels // 2, channels, bias=False)
        nn.init.zeros_(self.point.weight)

    def forward(self, frames: Tensor) -> Tensor:
        change: Tensor = self.point(functional.elu(self.wide(frames)))
        return frames + change


class ResidualQuantiser(nn.Module):
    """Each codebook encodes what those before it left over. They learn by moving averages, not by gradient."""

    codebooks: Tensor  # (codebooks, size, code_dim)
    usage: Tensor  # (codebooks, size)

    def __init__(self, config: CodecConfig) -> None:
        super().__init__()
        self.register_buffer("codebooks", torch.zeros(config.codebooks, config.codebook_size, config.code_dim))
        self.register_buffer("usage", torch.zeros(config.codebooks, config.codebook_size))

    @torch.no_grad()
    def forward(self, latents: Tensor, learn: bool = False) -> Tensor:
        """(..., code_dim) -> (..., codebooks) indices."""
        residual = latents.reshape(-1, latents.shape[-1])
        indices = []
        for codebook, usage in zip(self.codebooks, self.usage, strict=True):
            nearest = _nearest(residual, codebook)
            left_over = residual - codebook[nearest]
            if learn:
                _move_codes(codebook, usage, residual, nearest)
            residual = left_over
            indices.append(nearest)
        return torch.stack(indices, dim=-1).reshape(*latents.shape[:-1], -1)

    def look_up(self, indices: Tensor) -> Tensor:
        """(..., codebooks) -> (..., code_dim)."""
        books, size, _ = self.codebooks.shape
        rows = indices.reshape(-1, books) + size * torch.arange(books, device=indices.device)
        codes = functional.embedding_bag(rows, self.codebooks.flatten(0, 1), mode="sum")
        return codes.reshape(*indices.shape[:-1], -1)


def _nearest(vectors: Tensor, codebook: Tensor) -> Tensor:
    norms = codebook.square().sum(dim=1)
    distances = (torch.addmm(norms, rows, codebook.T, alpha=-2) for rows in vectors.split(_SEARCH_ROWS))
    if vectors.is_cpu:  # numpy's argmin is vectorised, and several times faster than torch's
        return torch.cat([torch.from_numpy(table.numpy().argmin(axis=1)) for table in distances])
    return torch.cat([table.argmin(dim=1) for table in distances])


def _move_codes(codebook: Tensor, usage: Tensor, vectors: Tensor, nearest: Tensor) -> None:
    counts = torch.bincount(nearest, minlength=len(codebook)).to(vectors.dtype)
    sums = torch.zeros_like(codebook).index_add_(0, nearest, vectors)
    fresh = vectors[torch.randint(len(vectors), (len(codebook),), device=vectors.device)]
    if distributed.is_available() and distributed.is_initialized():
        distributed.all_reduce(counts)
        distributed.all_reduce(sums)
        distributed.broadcast(fresh, src=0)
    usage.mul_(_EMA_DECAY)
    sums += usage[:, None] * codebook
    usage += counts
    dead = usage < _DEAD_SHARE * usage.mean()
    codebook.copy_(torch.where(dead[:, None], fresh, sums / usage.clamp_min(1e-9)[:, None]))
    usage.copy_(torch.where(dead, 2 * _DEAD_SHARE * usage.mean(), usage))


def _cosines(length: int) -> Tensor:
    """The orthonormal DCT, (length, length)."""
    rows = torch.cos(math.pi * torch.arange(length)[:, None] * (torch.arange(length) + 0.5) / length)
    return functional.normalize(rows, dim=1)


def _interpolation(offsets: Tensor) -> Tensor:
    """(outputs, inputs) weights of a windowed sinc, for each input's distance from each output in coarse samples."""
    inside = (1 - (offsets / (CHANNELS[0] / 2)).square()).clamp_min(0)
    weights = offsets.sinc() * torch.i0(_KAISER_BETA * inside.sqrt()) * (inside > 0)
    return weights / weights.sum(dim=1, keepdim=True)


class Codec(nn.Module):
    """Signals should have a peak of about 1. The trunk is linear, and the residual units bend it."""

    def __init__(self, config: CodecConfig) -> None:
        super().__init__()
        self.config = config
        encoder: list[nn.Module] = []
        decoder: list[nn.Module] = []
        for fine, coarse, stride in zip((1, *CHANNELS), CHANNELS, STRIDES, strict=False):
            encoder += [Conv(fine, coarse, kernel=2 * stride, stride=stride), ResidualUnit(coarse)]
            decoder = [ResidualUnit(coarse), Upsample(coarse, fine, stride), *decoder]
        self.encoder = nn.Sequential(*encoder, nn.Linear(TOKEN_DIM, TOKEN_DIM, bias=False))
        self.to_code = nn.Linear(TOKEN_DIM, config.code_dim, bias=False)
        self.quantiser = ResidualQuantiser(config)
        self.from_code = nn.Linear(config.code_dim, TOKEN_DIM, bias=False)
        self.decoder = nn.Sequential(nn.Linear(TOKEN_DIM, TOKEN_DIM, bias=False), *decoder)

    @torch.no_grad()
    def start_as_cosine_transform(self) -> None:
        """Make the trunk a resampler and a block DCT. From random weights, training needs many times the steps."""
        down, *convs = (layer for layer in self.encoder if isinstance(layer, Conv))
        *upsamples, up = (layer for layer in self.decoder if isinstance(layer, Upsample))
        stride, coarse = STRIDES[0], CHANNELS[0]
        # Each of these two spans two blocks, and what it gives lies in the middle of what it is given.
        at_coarse, at_fine = torch.arange(2 * coarse) + 0.5, (torch.arange(2 * stride) + 0.5) * coarse / stride
        down.linear.weight.copy_(_interpolation(at_fine - at_coarse[coarse // 2 : -coarse // 2, None]))
        up.linear.weight.copy_(_interpolation(at_coarse - at_fine[stride // 2 : -stride // 2, None]))
        for conv, upsample in zip(convs, reversed(upsamples), strict=True):
            same, half = torch.eye(conv.linear.out_features), conv.linear.out_features // 2
            conv.linear.weight.copy_(functional.pad(same, (half, half)))
            upsample.linear.weight.copy_(torch.block_diag(same[half:], same[:half]))
        size = (stride / coarse) ** 0.5
        self.encoder[-1].get_parameter("weight").copy_(size * _cosines(TOKEN_DIM))
        self.decoder[0].get_parameter("weight").copy_(_cosines(TOKEN_DIM).T / size)
        self.from_code.weight.copy_(torch.eye(TOKEN_DIM, self.config.code_dim))
        self.to_code.weight.copy_(self.from_code.weight.T)

    def encode(self, signals: Tensor) -> Tensor:
        """(B, T) -> (B, ceil(T / 320), 128), before the quantiser."""
        padded = functional.pad(signals[:, None, :], (0, -signals.shape[1] % HOP), mode="replicate")
        with torch.autocast(signals.device.type, enabled=False):  # slopes are taken of what it gives
            tokens: Tensor = self.encoder(INNER_SCALE * padded.transpose(1, 2))
        return tokens

    def quantise(self, tokens: Tensor, *, learn: bool = False) -> Tensor:
        """The nearest sums of codes, as tokens. `learn` also moves the codebooks."""
        nearest: Tensor = self.from_code(self.quantiser.look_up(self.quantiser(self.to_code(tokens), learn)))
        return nearest

    def decode(self, tokens: Tensor) -> Tensor:
        """(B, N, 128) -> (B, 320 N)."""
        with torch.autocast(tokens.device.type, enabled=False):
            signals: Tensor = self.decoder(tokens)
        return signals[..., 0] / INNER_SCALE

    def forward(self, signals: Tensor) -> Tensor:
        """(B, T) -> (B, T): through the quantiser, and back."""
        return self.decode(self.quantise(self.encode(signals)))[:, : signals.shape[1]]
