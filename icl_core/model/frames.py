"""Layers that work on frames of eight samples. A token is too coarse for a step of friction, or for a derivative.

Shapes: B batch, T samples, F frames, C channels.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

FRAME = 8  # samples

_SLOPE_GAIN = 24.0  # leaves a signal's slope about as large as the signal
_BENDS = (3.0, 12.0, 50.0, 400.0)  # the sharpness of each tanh
_VIEWS = 2 + len(_BENDS)
_COLUMNS = _VIEWS + 4
MOMENTS = _COLUMNS * (_COLUMNS + 1) // 2
_SPACINGS = (1, 4, 16, 2)
_RESONATORS = 12
_LONGEST_MEMORY = 160.0  # frames


def _views(signals: Tensor) -> Tensor:
    """(B, T) -> (B, F, views, 8): each sample's value, its slope and a few bends."""
    frames, slopes = (each.unflatten(1, (-1, 1, FRAME)) for each in (signals, signals.diff(prepend=signals[:, :1])))
    return torch.cat([2 * frames, _SLOPE_GAIN * slopes, torch.tanh(frames * frames.new_tensor(_BENDS)[:, None])], dim=2)


def moments(x: Tensor, y: Tensor, frames: int) -> Tensor:
    """(B, T) twice -> (B, T / 8 / frames, MOMENTS): mean products among the views of x, their changes, y and 1."""
    views = _views(x).mean(dim=3)
    changes = views[..., [1, -1]].roll(-1, dims=1) - views[..., [1, -1]].roll(1, dims=1)
    output = 3 * y.unflatten(1, (-1, FRAME)).mean(dim=2, keepdim=True)
    columns = torch.cat([views, changes, output, torch.ones_like(output)], dim=2).unflatten(1, (-1, frames))
    upper = torch.ones(_COLUMNS, _COLUMNS, dtype=torch.bool).triu()
    return torch.matmul(columns.mT, columns)[..., upper] / frames


class GatedConv(nn.Module):
    """A residual layer over three frames, `spacing` apart. Its gate is bounded, so that it grows as its input does."""

    def __init__(self, channels: int, spacing: int) -> None:
        super().__init__()
        self.spacing = spacing
        self.wide = nn.Linear(3 * channels, 2 * channels)
        self.point = nn.Linear(channels, channels, bias=False)
        nn.init.zeros_(self.point.weight)

    def forward(self, frames: Tensor, settings: Tensor) -> Tensor:
        """`settings` (B, 4 C) scale and shift the hidden channels."""
        padded = functional.pad(frames, (0, 0, self.spacing, self.spacing))
        hidden = self.wide(torch.cat([padded[:, : -2 * self.spacing], frames, padded[:, 2 * self.spacing :]], dim=2))
        scale, shift = settings[:, None].chunk(2, dim=2)
        hidden = torch.addcmul(shift, hidden, 1 + scale)
        change: Tensor = self.point(functional.glu(hidden))
        return frames + change


class Resonators(nn.Module):
    """A residual bank of damped oscillators, tuned by the system. They carry what rings beyond a layer's reach."""

    SETTINGS = 4  # for each: frequency, decay, and the gains of its two phases

    def __init__(self, channels: int, count: int) -> None:
        super().__init__()
        self.log_frequency = nn.Parameter(torch.linspace(math.log(0.01), math.log(1.6), count))  # rad a frame
        self.drive = nn.Linear(channels, count, bias=False)
        self.point = nn.Linear(count, channels, bias=False)

    def forward(self, frames: Tensor, settings: Tensor) -> Tensor:
        """`settings` is (B, SETTINGS × count)."""
        length = frames.shape[1]
        tuning, damping, in_phase, across = settings.float()[..., None].chunk(self.SETTINGS, dim=1)
        frequency = (self.log_frequency[:, None] + torch.tanh(tuning)).exp()
        decay = frequency * torch.sigmoid(2 * damping - 1.5) + 1 / _LONGEST_MEMORY
        age = torch.arange(length, device=frames.device)
        kernel = (-decay * age).exp() * decay * (in_phase * (frequency * age).cos() + across * (frequency * age).sin())
        spectra = (torch.fft.rfft(each, 2 * length) for each in (self.drive(frames).float().mT, 4 * kernel))
        change: Tensor = self.point(torch.fft.irfft(next(spectra) * next(spectra))[..., :length].mT)
        return frames + change


class Detail(nn.Module):
    """What the decoded response lacks, from the query's frames, under settings that follow from z."""

    def __init__(self, channels: int, system_dim: int) -> None:
        super().__init__()
        self.unfold = nn.Linear(FRAME * _VIEWS, channels)
        self.convs = nn.ModuleList(GatedConv(channels, spacing) for spacing in _SPACINGS)
        self.resonators = Resonators(channels, _RESONATORS)
        self.out = nn.Linear(channels, FRAME, bias=False)
        self.sizes = [*[4 * channels] * len(_SPACINGS), Resonators.SETTINGS * _RESONATORS, channels, _VIEWS]
        self.digest = nn.Sequential(nn.LayerNorm(system_dim), nn.Linear(system_dim, system_dim), nn.GELU())
        self.settings = nn.Linear(system_dim, sum(self.sizes))

    def forward(self, z: Tensor, x: Tensor) -> Tensor:
        """(B, system_dim), (B, T) -> (B, T)."""
        *settings, tuning, gains, direct = (self.settings(self.digest(z)) / 2).split(self.sizes, dim=1)
        views = _views(x)
        frames = self.unfold(views.flatten(2))
        for number, (conv, setting) in enumerate(zip(self.convs, settings, strict=True)):
            frames = conv(self.resonators(frames, tuning) if number == 1 else frames, setting)
        samples: Tensor = self.out(frames * (1 + gains[:, None])) + (views * direct[:, None, :, None]).sum(dim=2)
        return samples.flatten(1).float() / 4
