"""The paper's direct path on a motor prompt: codec, system embedding, prediction block, decoder."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from icl_core.identification.prompt import STEP, STEPS_PER_ROW, Prompt
from icl_core.model.backbone import Backbone
from icl_core.model.threads import one_thread
from icl_core.signals import Array, FeedforwardTable, Profile
from icl_core.signals.resample import FineMove

SPEED_GAIN = 0.8  # bring both signals to the codec's peak of about 1
EFFORT_GAIN = 0.3


def speed_signal(velocity: Array, step: float) -> Tensor:
    """(steps + 1,) on any grid -> (1, samples) on the prompt's grid, which is the codec's."""
    samples = np.arange(max(round((len(velocity) - 1) * step / STEP), 2)) + 0.5
    return torch.from_numpy(SPEED_GAIN * np.interp(samples * STEP / step, np.arange(len(velocity)), velocity)).float()[
        None
    ]


def effort_signal(prompt: Prompt, effort: Array) -> Tensor:
    """(samples,) -> (1, samples)."""
    return torch.from_numpy(EFFORT_GAIN * (effort - prompt.effort.mean())).float()[None]


def prompt_signals(prompt: Prompt) -> Tensor:
    """(2, samples): speed and effort. Effort is blank where it is not valid, so that held-out parts stay unseen."""
    blanked = effort_signal(prompt, prompt.effort) * torch.from_numpy(prompt.valid.repeat(STEPS_PER_ROW))
    return torch.cat([speed_signal(prompt.velocity, STEP), blanked])


def direct_move(prompt: Prompt, profile: Profile) -> FineMove:
    """The network supplies the delay, so the move leads by the current's lag alone."""
    return FineMove.of(profile, STEP / prompt.band_hz, prompt.current_lag_s(math.inf))


def on_grid(prompt: Prompt, move: FineMove) -> tuple[Array, float]:
    """A move's velocity and step in the prompt's units."""
    return move.velocity_rad_s / prompt.speed_rad_s, move.step_s * prompt.band_hz


@dataclass(frozen=True, eq=False)
class DirectPath:
    backbone: Backbone
    prompt: Prompt
    z: Tensor  # (1, system_dim)

    @classmethod
    @torch.no_grad()
    @one_thread()
    def of(cls, backbone: Backbone, prompt: Prompt) -> DirectPath:
        return cls(backbone, prompt, backbone.embed(*backbone.read(*prompt_signals(prompt).split(1))))

    @torch.no_grad()
    @one_thread()
    def effort(self, velocity: Array, step: float) -> Array:
        """(steps + 1,) -> (steps,): the effort that a capture of this velocity would show."""
        decoded = self.backbone.respond(self.z, speed_signal(velocity, step))[0].numpy()
        at_sample = (np.arange(len(velocity) - 1) + 0.5) * step / STEP - 0.5
        return np.asarray(
            np.interp(at_sample, np.arange(len(decoded)), decoded) / EFFORT_GAIN + float(self.prompt.effort.mean())
        )

    def table(self, profile: Profile) -> FeedforwardTable:
        """For an even profile."""
        move = direct_move(self.prompt, profile)
        iq_a = move.held(self.effort(*on_grid(self.prompt, move))) * self.prompt.effort_a
        return FeedforwardTable.of(profile, iq_a, "icl-direct")
