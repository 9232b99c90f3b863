"""What a recorded run teaches: the error that one table left on its move, and how another table would change it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy import fft
from torch import Tensor

from icl_core.control.plant import LoopModel
from icl_core.control.refinement import moving_share
from icl_core.identification.prompt import Prompt
from icl_core.model.motor.evidence import Reading
from icl_core.signals import Array, FeedforwardTable, PiGains

REST_WEIGHT = 0.3  # at a rest, friction takes up most of a wrong current


@dataclass(frozen=True, eq=False)
class Lesson:
    """Speed errors are shares of the prompt's peak speed, so that machines of any size can be mixed."""

    prompt: Prompt  # lessons of one machine share this object, and the next
    reading: Reading
    loop: LoopModel
    gains: PiGains
    table: FeedforwardTable
    error_rad_s: Array  # that `table` leaves, at each row
    scored: slice  # the rows that count
    unseen_rad_s: float = 0.0  # the RMS of a further error, which a bare log cannot show and no table mends

    def error_with(self, iq_a: Tensor) -> Tensor:
        """(..., rows) -> (..., scored rows): the tracking error that these currents leave in place of the table's."""
        left = torch.tensor(self.error_rad_s[self.scored] / self.prompt.speed_rad_s)
        return left - self.response(iq_a - torch.tensor(self.table.iq_a))

    def response(self, added_a: Tensor) -> Tensor:
        """(..., rows) -> (..., scored rows): the speed that this much more feedforward adds, in the closed loop."""
        weight, response = self._filter
        # The integrator absorbs a change in the resting value before the move starts.
        acting = weight * (added_a - added_a[..., :1])
        speed: Tensor = torch.fft.irfft(torch.fft.rfft(acting, 2 * len(response) - 2) * response)
        return speed[..., self.scored]

    @cached_property
    def _filter(self) -> tuple[Tensor, Tensor]:
        frequency_hz = fft.rfftfreq(2 * fft.next_fast_len(len(self.table), real=True), self.table.period_s)[1:]
        pi = self.gains.kp_a_s_rad + self.gains.ki_a_rad / (1j * math.tau * frequency_hz)
        gain, phase = self.loop.lags(frequency_hz)
        machine = self.loop.best.dynamic_stiffness(frequency_hz) / (gain * np.exp(1j * phase))
        response = np.append(0, 1 / (machine + pi)) / self.prompt.speed_rad_s
        weight = np.maximum(moving_share(self.table, self.loop.top_hz), REST_WEIGHT)
        return torch.from_numpy(weight), torch.from_numpy(response)

    def split(self, share: float) -> tuple[Lesson, Lesson]:
        row = round(share * len(self.table))
        return replace(self, scored=slice(row)), replace(self, scored=slice(row, len(self.table)))
