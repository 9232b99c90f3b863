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
TOKEN_DIM = 128

INNER_SCALE = 0.5  # leaves tokens about as large as their signals
_EMA_DECAY = 0.99
_DEAD_SHARE = 0.02  # a code used this much less than the average is moved onto a fresh vector
_SEARCH_ROWS = 256  # keeps the table of distances in the processor's cache


class CodecConfig(Config):
    channels: tuple[PositiveInt, PositiveInt, PositiveInt] = (16, 32, 64)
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


def _cosines(count: int, length: int) -> Tensor:
    """The first rows of the orthonormal DCT, (count, length); rows past `length` are zero."""
    orders = torch.arange(count)[:, None]
    rows = torch.cos(math.pi * orders * (torch.arange(length) + 0.5) / length)
    return functional.normalize(rows, dim=1) * (orders < length)


class Codec(nn.Module):
    """Signals should have a peak of about 1. The trunk is linear, and the residual units bend it."""

    def __init__(self, config: CodecConfig) -> None:
        super().__init__()
        self.config = config
        encoder: list[nn.Module] = []
        decoder: list[nn.Module] = []
        for fine, coarse, stride in zip((1, *config.channels), config.channels, STRIDES, strict=False):
            encoder += [Conv(fine, coarse, kernel=2 * stride, stride=stride), ResidualUnit(coarse)]
            decoder = [ResidualUnit(coarse), Upsample(coarse, fine, stride), *decoder]
        self.encoder = nn.Sequential(*encoder, nn.Linear(config.channels[-1], TOKEN_DIM, bias=False))
        self.to_code = nn.Linear(TOKEN_DIM, config.code_dim, bias=False)
        self.quantiser = ResidualQuantiser(config)
        self.from_code = nn.Linear(config.code_dim, TOKEN_DIM, bias=False)
        self.decoder = nn.Sequential(nn.Linear(TOKEN_DIM, config.channels[-1], bias=False), *decoder)

    @torch.no_grad()
    def start_as_cosine_transform(self) -> None:
        """Make the trunk a block DCT and its inverse. From random weights, training needs many times the steps."""
        convs = [layer for layer in self.encoder if isinstance(layer, Conv)]
        upsamples = [layer for layer in self.decoder if isinstance(layer, Upsample)][::-1]
        finer = torch.ones(1, 1)
        for conv, upsample, channels in zip(convs, upsamples, self.config.channels, strict=True):
            basis = _cosines(channels, finer.shape[1] * conv.stride)
            weight = basis @ torch.block_diag(*[finer] * conv.stride).T
            half = weight.shape[1] // 2
            conv.linear.weight.copy_(functional.pad(weight, (half, half)))
            upsample.linear.weight.copy_(torch.block_diag(weight.T[half:], weight.T[:half]))
            finer = basis
        spread = nn.init.orthogonal_(self.encoder[-1].get_parameter("weight"))
        self.decoder[0].get_parameter("weight").copy_(spread.T)
        self.from_code.weight.copy_(spread @ torch.eye(len(finer), self.config.code_dim, device=spread.device))
        self.to_code.weight.copy_(self.from_code.weight.T)

    def latents(self, signals: Tensor) -> Tensor:
        """(B, T) -> (B, ceil(T / 320), code_dim), before quantisation."""
        padded = functional.pad(signals[:, None, :], (0, -signals.shape[1] % HOP), mode="replicate")
        latents: Tensor = self.to_code(self.encoder(INNER_SCALE * padded.transpose(1, 2)))
        return latents

    def indices(self, signals: Tensor) -> Tensor:
        """(B, T) -> (B, N, codebooks): the compact form of the tokens."""
        indices: Tensor = self.quantiser(self.latents(signals))
        return indices

    def tokens(self, indices: Tensor) -> Tensor:
        """(B, N, codebooks) -> (B, N, 128)."""
        tokens: Tensor = self.from_code(self.quantiser.look_up(indices))
        return tokens

    def quantise(self, latents: Tensor, *, learn: bool = False) -> Tensor:
        """The nearest sums of codes. Gradients pass straight through; `learn` also moves the codebooks."""
        return self.quantiser.look_up(self.quantiser(latents, learn)) + (latents - latents.detach())

    def encode(self, signals: Tensor) -> Tensor:
        """(B, T) -> (B, N, 128)."""
        tokens: Tensor = self.from_code(self.quantise(self.latents(signals)))
        return tokens

    def decode(self, tokens: Tensor, length: int) -> Tensor:
        """(B, N, 128) -> (B, length)."""
        signals: Tensor = self.decoder(tokens)
        return signals[:, :length, 0] / INNER_SCALE
