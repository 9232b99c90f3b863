"""Layers that work on frames of eight samples. A token is too coarse for a step of friction, or for a derivative.

Shapes: B batch, T samples, F frames, C channels.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

FRAME = 8  # samples

_SLOPE_GAIN = 24.0  # leaves a signal's slope about as large as the signal
_BENDS = (1.5, 4.0, 10.0, 30.0, 100.0, 600.0)  # the first sharpness of each tanh
_LONGEST_MEMORY = 160.0  # frames


class Unfold(nn.Module):
    """(B, T) -> (B, F, C), from each sample's value, its slope and a few bends of learned sharpness."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.log_sharpness = nn.Parameter(torch.tensor(_BENDS).log())
        self.linear = nn.Linear(FRAME * (2 + len(_BENDS)), channels)

    def forward(self, signals: Tensor) -> Tensor:
        frames, slopes = (each.unflatten(1, (-1, 1, FRAME)) for each in (signals, signals.diff(prepend=signals[:, :1])))
        bends = torch.tanh(frames * self.log_sharpness.exp()[:, None])
        result: Tensor = self.linear(torch.cat([2 * frames, _SLOPE_GAIN * slopes, bends], dim=2).flatten(2))
        return result


class GatedConv(nn.Module):
    """A residual layer over three frames, `spacing` apart. Its gate is bounded, so that it grows as its input does."""

    def __init__(self, channels: int, spacing: int) -> None:
        super().__init__()
        self.spacing = spacing
        self.wide = nn.Linear(3 * channels, 2 * channels)
        self.point = nn.Linear(channels, channels, bias=False)
        nn.init.zeros_(self.point.weight)

    def forward(self, frames: Tensor, settings: Tensor | None = None) -> Tensor:
        """`settings` (B, 4 C) scale and shift the hidden channels."""
        padded = functional.pad(frames, (0, 0, self.spacing, self.spacing))
        hidden = self.wide(torch.cat([padded[:, : -2 * self.spacing], frames, padded[:, 2 * self.spacing :]], dim=2))
        if settings is not None:
            scale, shift = settings[:, None].chunk(2, dim=2)
            hidden = torch.addcmul(shift, hidden, 1 + scale)
        change: Tensor = self.point(functional.glu(hidden))
        return frames + change


class Resonators(nn.Module):
    """A residual bank of damped oscillators, tuned by the system. They carry what rings for longer than a layer sees."""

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
