"""From a prompt to tables: the model reads the prompt once, and each move then costs one pass over its features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from icl_core.identification.prompt import STEP, Prompt
from icl_core.model.motor.evidence import Reading, stack
from icl_core.model.motor.network import MotorModel
from icl_core.model.threads import one_thread
from icl_core.signals import Array, FeedforwardTable, Profile

MOST_ROWS_PER_CYCLE = 20  # some features differentiate, and on finer rows they would turn a corner into a spike


@dataclass(frozen=True, eq=False)
class Predictor:
    reading: Reading
    weights: Array  # of the features
    covariance: Array
    floor: float  # the variance of what no feature expresses

    @classmethod
    @torch.no_grad()
    @one_thread()
    def of(cls, model: MotorModel, prompt: Prompt) -> "Predictor":
        reading = Reading.of(model.backbone, prompt)
        weights, covariance, floor = (batch[0].numpy() for batch in model.head(stack([reading.evidence()])))
        return cls(reading, weights, covariance, float(floor))

    @cached_property
    def _held(self) -> float:
        """The friction that the prediction holds once a move has stopped."""
        stop = np.interp(np.arange(0, 12, STEP), [0, 3, 6], [0, 0.5, 0])
        forward, backward = (self.reading.features.unsprung_effort(v, STEP, self.weights) for v in (stop, -stop))
        return float(np.mean((forward - backward)[-len(stop) // 3 :])) / 2

    def table(self, profile: Profile) -> FeedforwardTable:
        """For an even profile."""
        rate_hz = MOST_ROWS_PER_CYCLE * self.reading.prompt.band_hz
        if profile.period_s * rate_hz > 0.999:
            return self._table(profile)
        coarse = self._table(profile.resampled(rate_hz))
        iq_a, std_a = (np.interp(profile.time_s, coarse.time_s, np.asarray(x)) for x in (coarse.iq_a, coarse.iq_std_a))
        return FeedforwardTable(profile.time_s, profile.velocity_rad_s, iq_a, method="icl", iq_std_a=std_a)

    def _table(self, profile: Profile) -> FeedforwardTable:
        move, unit_a = self.reading.fine_move(profile), self.reading.prompt.effort_a
        weights, covariance = self.weights.astype(np.float32), self.covariance.astype(np.float32)
        efforts, variances = [], []
        for block in self.reading.blocks(move):
            efforts.append(block @ weights)
            rows = block.reshape(-1, move.factor, block.shape[1]).mean(axis=1)
            variances.append(np.einsum("rk,rk->r", rows @ covariance, rows))
        easing = self.reading.easing(move, self._held)
        iq_a = move.held(np.concatenate(efforts, dtype=np.float64) + easing) * unit_a
        # At rest any current up to the breakaway friction is right, so two deviations reach that far.
        doubt = np.concatenate(variances).clip(0) + self.floor + (easing[:: move.factor] / 2) ** 2
        std_a = np.sqrt(doubt[move.rows]) * unit_a
        return FeedforwardTable(profile.time_s, profile.velocity_rad_s, iq_a, method="icl", iq_std_a=std_a)
