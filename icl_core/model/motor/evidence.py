"""All that the solve head is told about a prompt."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from icl_core.identification import load
from icl_core.identification.load import Array32
from icl_core.identification.prompt import FRAME_ROWS, STEP, STEPS_PER_ROW, Prompt
from icl_core.identification.shape import error_power, fit_shapes, trust
from icl_core.model.backbone import Backbone
from icl_core.model.motor.direct import DirectPath, on_grid
from icl_core.model.motor.features import FIT, NAMES, Features
from icl_core.signals import Array, Profile
from icl_core.signals.resample import FineMove

NUISANCES = 6  # columns that soak up drift and position-dependent load in the prompt, and are never predicted
COLUMNS = len(NAMES) + NUISANCES
CELL_TRAITS = 8
PROMPT_TRAITS = 16 + len(load.ENTRIES)
MIN_CLARITY = 1.8
MIN_CELLS = 48
USUAL_CELLS = 512  # more cells add precision but no confidence: by then model error outweighs noise
SLOW = 0.05  # of the peak speed
LAG_SHARE = 0.22  # a current loop is the fastest in its drive, and lags by at most this share of the others' dead time
RESTING = 1e-3  # of the peak speed
REST_HOLD = 0.9  # of the sliding friction
EASING_CYCLES = 0.15


class Evidence(NamedTuple):
    """One prompt, or a batch of them with a leading dimension. C cells, K columns."""

    cells: Tensor  # (C, K) the columns' spectra, weighted
    errors: Tensor  # (C,) what the adaptive fit leaves of the effort, weighted alike
    cell_traits: Tensor  # (C, CELL_TRAITS)
    anchor: Tensor  # (K,)
    traits: Tensor  # (PROMPT_TRAITS,)
    z: Tensor  # (system_dim,)


def stack(items: Sequence[Evidence]) -> Evidence:
    """Batch them. Padding cells are zero, and so weigh nothing."""
    return Evidence(*(pad_sequence(list(tensors), batch_first=True) for tensors in zip(*items, strict=True)))


@dataclass(frozen=True, eq=False)
class Reading:
    """A prompt as the model has read it, ready to give features for any move."""

    prompt: Prompt
    direct: DirectPath
    features: Features

    @classmethod
    def of(cls, backbone: Backbone, prompt: Prompt) -> "Reading":
        return cls(prompt, DirectPath.of(backbone, prompt), Features(*fit_shapes(prompt)))

    def fine_move(self, profile: Profile) -> FineMove:
        """Leading by the delay and by the current's lag."""
        prompt, delay = self.prompt, self.features.shape.delay
        lag_s = prompt.current_lag_s
        if prompt.measured_lag_s is None:
            lag_s = min(lag_s, LAG_SHARE * (max(delay, 0.0) + 1 / prompt.sample_rate) / prompt.band_hz)
        return FineMove.of(profile, STEP / prompt.band_hz, delay / prompt.band_hz + lag_s)

    def easing(self, move: FineMove, held: float | None = None) -> Array:
        """The effort to add at each step, so that a motor at rest is not left on the verge of slipping.

        An exact inverse holds the full breakaway friction through a rest, where the least ripple sets the motor
        creeping. Below the sliding friction it cannot run on. `held` is what the prediction would hold, where that is
        not the adaptive fit's own breakaway friction.
        """
        speed, steps = move.step_velocity_rad_s / self.prompt.speed_rad_s, np.arange(len(move.velocity_rad_s) - 1)
        stopped = np.maximum.accumulate(steps * (np.abs(speed) > RESTING))
        direction = np.sign(speed[stopped]) * (np.abs(speed[stopped]) > RESTING)
        eased = np.expm1((stopped - steps) * move.step_s * self.prompt.band_hz / EASING_CYCLES)
        coulomb, breakaway = self.features.shape.entries[[load.COULOMB, load.BREAKAWAY]]
        held = coulomb * (1 + breakaway) if held is None else held
        return np.asarray(max(held - REST_HOLD * min(coulomb, max(held, 0.0)), 0.0) * direction * eased)

    def blocks(self, move: FineMove) -> Iterator[Array32]:
        velocity, step = on_grid(self.prompt, move)
        return self._blocks(velocity, step, step * np.cumsum(velocity[1:]), move.factor)

    def prompt_features(self) -> Array32:
        return np.concatenate(list(self._blocks(self.prompt.velocity, STEP, self.prompt.position)))

    def _blocks(self, velocity: Array, step: float, position: Array, multiple_of: int = 1) -> Iterator[Array32]:
        direct = self.direct.effort(velocity, step, self.features.shape.delay)
        return self.features.blocks(velocity, step, direct, self.prompt.place(position), multiple_of)

    def evidence(self, most_cells: int | None = None) -> Evidence:
        """`most_cells` keeps an even sample of the cells, for a training set of bounded size."""
        prompt, shape = self.prompt, self.features.shape
        columns = prompt.spectrum(self.prompt_features())
        effort = prompt.spectrum(prompt.delayed_effort(shape.delay))
        errors = effort - columns[:, FIT]
        power = error_power(prompt, errors)

        clear = min(MIN_CLARITY, np.sort(prompt.clarity)[-MIN_CELLS:][0])
        kept = np.flatnonzero((prompt.clarity >= clear) & (prompt.coverage > 0))
        count = len(kept)
        if most_cells is not None and count > most_cells:
            kept = np.random.default_rng(0).choice(kept, most_cells, replace=False)
        weights = (trust(prompt) / np.sqrt(power))[kept] * min(math.sqrt(USUAL_CELLS / len(kept)), 1.0)
        cells = np.hstack([columns[kept], prompt.spectrum(self._nuisances())[kept]]) * weights[:, None]
        # Nuisances are left out of the prediction, so they must not carry any of the offset.
        level = cells[:, NAMES.index("constant")]
        cells[:, -NUISANCES:] -= np.outer(level, level @ cells[:, -NUISANCES:] / (level @ level + 1e-12))
        arrays = (
            cells,
            errors[kept] * weights,
            self._cell_traits(effort, errors, power)[kept],
            np.pad(self.features.anchor, (0, NUISANCES)),
            self._traits(effort, errors, count),
        )
        cells_32, errors_32, cell_traits, anchor, traits = (torch.from_numpy(array).float() for array in arrays)
        return Evidence(cells_32, errors_32, cell_traits, anchor, traits, self.direct.z[0])

    def _nuisances(self) -> Array32:
        where = 2 * self.prompt.place(self.prompt.position)
        time = np.linspace(-1, 1, len(where), dtype=np.float32)
        bends = [[x * x - 1 / 3, x * (x * x - 0.6)] for x in (time, where)]
        return np.column_stack([time, *bends[0], *bends[1], where * self.prompt.acceleration.astype(np.float32)])

    def _cell_traits(self, effort: Array, errors: Array, power: Array) -> Array:
        prompt = self.prompt
        size = np.abs(prompt.step_velocity[STEPS_PER_ROW:-STEPS_PER_ROW]).reshape(-1, FRAME_ROWS * STEPS_PER_ROW)
        halves = np.column_stack([size.mean(axis=1), (size < SLOW).mean(axis=1)])
        speed, slow = np.repeat((halves[1:] + halves[:-1]) / 2, len(prompt.lines), axis=0).T
        return np.column_stack(
            [
                np.log(prompt.frequency) / 1.5 + 0.5,
                np.log(prompt.clarity + 1) / 3 - 1,
                np.log(power / np.median(power)) / 2,
                np.log(prompt.local_power(errors, 0.6, 0.8) / power + 0.02),
                np.log(prompt.local_power(effort, 0.7, 0.9) / power + 0.1) / 3 - 1,
                np.sqrt(speed) * 3 - 1.5,
                slow * 3 - 1,
                prompt.coverage - 1,
            ]
        )

    def _traits(self, effort: Array, errors: Array, cells: int) -> Array:
        prompt, shape, other = self.prompt, self.features.shape, self.features.other
        speed, weights = prompt.step_velocity, trust(prompt) ** 2 + 1e-12
        coupled = self.features.coupled
        entries = (coupled.entries - load.TYPICAL) / load.SPREAD
        entries[load.LOG_INERTIA] -= math.log(max(coupled.plain[0], 0.05)) / load.SPREAD[load.LOG_INERTIA]
        traits = [
            shape.coupled * 2 - 1,
            math.asinh(20 * (other.surprise - shape.surprise)),
            shape.surprise / 2 + 2,
            math.log(np.average(errors**2, weights=weights) / np.average(effort**2, weights=weights) + 1e-7) / 2 + 3,
            math.log(prompt.noise) + 6,
            math.log(cells / 300),
            math.log(len(speed) * STEP / 150),
            math.log(prompt.sample_rate / 15),
            # The chip's filter has a known delay in seconds, so real time is a clue as well.
            math.log(prompt.band_hz / 8),
            math.asinh((shape.delay / prompt.band_hz - 4e-3) / 1e-3),
            abs(float(np.sign(speed) @ (np.abs(speed) > SLOW))) / len(speed) * 3 - 1,
            float(np.mean(np.abs(speed) < SLOW)) * 4 - 1,
            math.log(float(np.std(prompt.acceleration)) * max(shape.plain[0], 0.01) + 1e-3) + 1,
            math.log(max(shape.plain[0], 0.01)) / 2,
            (prompt.measured_lag_s is not None) * 2 - 1,
            math.asinh(5 * shape.plain[-1]),
        ]
        return np.concatenate([traits, np.arcsinh(entries)]).clip(-6, 6)
