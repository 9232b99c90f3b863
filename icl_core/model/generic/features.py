"""The features that the solve head weighs, and the evidence about them that one prompt gives.

The first features are channels: whole predictions, from the direct path and from small models fitted to the prompt.
"""

from dataclasses import dataclass, replace

import numpy as np

from icl_core.model.backbone import Backbone
from icl_core.model.generic.blocks import fit_blocks
from icl_core.model.generic.direct import DirectPath
from icl_core.model.generic.fitting import Channel, Prompt
from icl_core.model.generic.frame import Frame, dead_time, plausible_frames
from icl_core.model.generic.linear import LinearFit, bank, best_linear, fit_linear, resonators, without_transient
from icl_core.model.generic.mechanism import fit_mechanism
from icl_core.signals.arrays import Array

CHANNELS = ("linear", "second-order", "mechanism", "blocks", "direct")
EXCESS_LEVELS = np.array([1.0, 1.3, 1.7, 2.3])  # of the largest output that the prompt shows
_SECTIONS = 5
FEATURES = len(CHANNELS) + len(EXCESS_LEVELS) + 2 * (2 * _SECTIONS + 1) + 1
FACTS = len(CHANNELS) + 2

_LINEAR_SAMPLES = 2**20  # of a longer prompt, these many are used
_NONLINEAR_SAMPLES = 2**16
_BLOCK_SECTIONS = 3
_CLEARLY_BETTER = 0.7  # a less likely frame must cut the squared error to this share
_AT_REST = 0.1  # of the output's range
_EXACT_FLOORS = 25
_EXPLAINED = 0.02  # of the linear fit's squared error
_MOST_INDEPENDENT = 1000  # what is left after more samples than this is misfit, which does not average out


@dataclass(frozen=True, eq=False)
class _Framed:
    frame: Frame
    prompt: Prompt
    fits: list[LinearFit]

    @classmethod
    def of(cls, frame: Frame, x: Array, y: Array) -> _Framed:
        prompt = Prompt.of(frame, x, y).first(_LINEAR_SAMPLES)
        return cls(frame, prompt, fit_linear(prompt))

    @property
    def linear(self) -> LinearFit:
        return best_linear(self.fits, self.prompt)

    def or_better(self, frame: Frame, x: Array, y: Array) -> _Framed:
        if frame == self.frame or self.linear.mean_square < self.prompt.floor:
            return self
        other = _Framed.of(frame, x, y)
        error = other.linear.mean_square * (frame.y_scale / self.frame.y_scale) ** 2
        # From a wrong resting level, an offset and a made-up step response can mimic a drift.
        rests_there = frame.x_rest == self.frame.x_rest or abs(other.linear.offset) < _AT_REST * np.ptp(other.prompt.y)
        return other if rests_there and error < _CLEARLY_BETTER * self.linear.mean_square else self


def _framed(x: Array, y: Array, factor: int) -> _Framed:
    """The prompt in the frame where it looks most linear."""
    likeliest, *others = plausible_frames(x, y, factor)
    best = _Framed.of(likeliest, x, y)
    for frame in others:
        best = best.or_better(frame, x, y)
    best = best.or_better(replace(best.frame, delay=factor * dead_time(best.prompt.x, best.prompt.y)), x, y)
    settled = without_transient(best.prompt, best.linear)
    return best if settled is best.prompt else _Framed(best.frame, settled, fit_linear(settled))


@dataclass(frozen=True, eq=False)
class Features:
    frame: Frame
    prompt: Prompt
    linear: LinearFit
    fitted: tuple[LinearFit | Channel, ...]  # every channel but the direct path, in order
    direct: DirectPath

    @classmethod
    def of(cls, backbone: Backbone, x: Array, y: Array, factor: int) -> Features:
        framed = _framed(x, y, factor)
        prompt, linear, fits = framed.prompt, framed.linear, framed.fits
        part = prompt.first(_NONLINEAR_SAMPLES)
        # A fit that leaves next to nothing stands in for the dearer ones after it.
        mechanism = blocks = linear if linear.mean_square < _EXACT_FLOORS * prompt.floor else fit_mechanism(part)
        if mechanism is not linear and mechanism.mean_square > _EXPLAINED * linear.mean_square:
            blocks = fit_blocks(part, best_linear(fits[:_BLOCK_SECTIONS], prompt))
        return cls(framed.frame, prompt, linear, (linear, fits[0], mechanism, blocks), DirectPath.of(backbone, prompt))

    @property
    def _costs(self) -> Array:
        return np.array([self.prompt.cost(fit.mean_square, fit.freedom) for fit in self.fitted])

    def rows(self, x: Array) -> Array:
        """(FEATURES, T) for an input in the frame."""
        rows = np.zeros((FEATURES, len(x)))
        channels, excess, banks, constant = np.split(rows, [len(CHANNELS), len(CHANNELS) + len(EXCESS_LEVELS), -1])
        for row, channel in zip(channels, (*self.fitted, self.direct), strict=True):
            row[:] = channel.respond(x)
        # A system that is not linear may well saturate just beyond what the prompt reached.
        best = int(self._costs.argmin())
        if isinstance(self.fitted[best], Channel):
            limits = EXCESS_LEVELS[:, None] * np.abs(self.prompt.scored).max()
            excess[:] = channels[best] - channels[best].clip(-limits, limits)
        angles = resonators(min(self.prompt.band, 0.4) * np.geomspace(0.02, 1, _SECTIONS), 0.5)
        np.concatenate([bank(angles, x), bank(angles, np.abs(x))], out=banks)
        constant[:] = 1
        return rows

    def prompt_moments(self) -> Array:
        """(FEATURES + 1, FEATURES + 1), over the part of the prompt that is scored."""
        return moments(np.vstack([self.rows(self.prompt.x), self.prompt.y])[:, self.prompt.skip :])

    def facts(self) -> Array:
        """(FACTS,): how far each fit is from the best, in nats, then the prompt's size, band and output peak."""
        prompt = self.prompt
        size = min(prompt.independent, _MOST_INDEPENDENT)
        gaps = (self._costs - self._costs.min()) * size / prompt.independent
        return np.array([*gaps, size, prompt.band, np.abs(prompt.scored).max()])


def moments(rows: Array) -> Array:
    """The mean product of each two rows."""
    return rows @ rows.T / int(rows.shape[1])
