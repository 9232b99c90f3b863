"""All that the head is told about a prompt: the fit, and how the effort would change with each of its parameters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from icl_core.identification.fitting.fit import Fit, Problem, prior
from icl_core.identification.fitting.parameters import AT, LINEAR, LOWEST, SEARCHED, SPREAD, Parameters
from icl_core.identification.fitting.terms import amplitudes, with_amplitudes
from icl_core.identification.machine import WAVE_KINDS, Machine, wave_kinds
from icl_core.identification.prompt import FRAME_ROWS, STEP, STEPS_PER_ROW, Prompt
from icl_core.identification.search import Found, search
from icl_core.signals import Array

VERSION = 2  # of what the head is told; weights that were trained on another cannot be used
USUAL_CELLS = 512  # more cells add precision but no confidence: by then model error outweighs noise
BLOCKS = 8  # stretches of the prompt, whose agreement shows how far a term can be believed
SLOW = 0.05  # of the peak speed
DETENT_ORDER = 90.0  # a turn; a stepper has more detents than this
EARLY_FRICTION = 0.4  # of the presliding distance
MOST_INERTIA_CUT = 0.999
WAVE_SPREAD = 0.5  # of a kind of wave's size, around what the fit found
# What a change of 1 means for each column. The linear parameters' priors are too wide to serve.
UNITS = np.append(
    Parameters(*SPREAD)._replace(inertia=1.0, viscous=1.0, offset=1.0, spring=0.3), np.ones(len(WAVE_KINDS))
)
MIRROR = torch.ones(len(UNITS))  # what swapping the directions does to each column
MIRROR[[AT.asymmetry, AT.offset, AT.viscous_asymmetry, AT.load_gravity]] = -1


class CellTraits(NamedTuple):
    """Each is scaled to about ±1, as are the `Traits`."""

    frequency: Array
    over_excited: Array
    clarity: Array
    explained: Array
    error_power: Array
    own_error: Array
    speed: Array
    slow_share: Array
    coverage: Array


class Traits(NamedTuple):
    coupled: float
    margin: float  # of the fit over the runner-up
    surprise: float
    unexplained: float
    noise: float
    cells: float
    cycles: float
    sample_rate: float
    excited: float
    stuck_share: float
    one_way: float
    position_logged: float
    lag_measured: float
    lag: float


class Evidence(NamedTuple):
    """One prompt, or a batch of them with a leading dimension. C cells, K columns; changes are in `UNITS`."""

    cells: Tensor  # (C, K) the columns' spectra, weighted
    errors: Tensor  # (C,) what the fit leaves of the effort, weighted alike
    cell_traits: Tensor  # (C, CellTraits)
    blocks: Tensor  # (C,) which stretch each cell is from
    anchor: Tensor  # (K,) how far the fit is from the typical value
    spread: Tensor  # (K,) of the fit's own prior; zero for a column that cannot change
    room: Tensor  # (2, K) the changes at which a parameter meets its bounds
    traits: Tensor  # (Traits,)
    unexplained: Tensor  # () the residual's variance


def stack(items: Sequence[Evidence]) -> Evidence:
    """Batch them. Padding cells are zero, and so weigh nothing."""
    parts = zip(*items, strict=True)
    return Evidence(*(pad_sequence(list(each), True) if each[0].ndim else torch.stack(each) for each in parts))


@dataclass(frozen=True, eq=False)
class Reading:
    """A prompt and its fit, before the head has had its say."""

    found: Found

    @classmethod
    def of(cls, prompt: Prompt, delay_s: float) -> Reading:
        return cls(search(prompt, delay_s))

    def _linearised(self) -> tuple[NDArray[np.intp], Array, Array]:
        """The cells that count, with their weights and their slopes (cells, K)."""
        problem, fit = self.found.problem, self.found.best
        trust, slopes = problem.trust(fit), problem.linearised(fit.values, fit.coupled)[:, 1:]
        plain, waves = np.hsplit(problem.linear, [LINEAR.stop - LINEAR.start])
        slopes = np.hstack([slopes, plain, waves @ (amplitudes(fit.waves)[:, None] * wave_kinds(fit.waves))]) * UNITS
        merit = np.maximum(trust, problem.clear / 2) * (problem.prompt.coverage > 1e-3)
        kept = np.flatnonzero(merit >= min(0.3, np.sort(merit)[-48:][0]))
        weights = np.maximum(trust, 0.1 * problem.clear) / np.sqrt(problem.error_power(fit.residual))
        return kept, weights[kept] * min(math.sqrt(USUAL_CELLS / len(kept)), 1.0), slopes[kept]

    def evidence(self, most_cells: int | None = None) -> Evidence:
        """`most_cells` keeps an even sample of the cells, for a training set of bounded size."""
        problem, fit = self.found.problem, self.found.best
        kept, weights, slopes = self._linearised()
        blocks, count = np.arange(len(kept)) * BLOCKS // len(kept), len(kept)
        if most_cells is not None and count > most_cells:
            some = np.random.default_rng(0).choice(count, most_cells, replace=False)
            kept, weights, slopes, blocks = (
                kept[some],
                weights[some] * math.sqrt(count / most_cells),
                slopes[some],
                blocks[some],
            )
        typical, spread, highest = prior(fit, problem.prompt)
        room = np.pad([LOWEST, highest] - fit.values, ((0, 0), (0, len(WAVE_KINDS))))
        room[:, LINEAR.stop :] = [[-1.0], [0.5]]
        is_free = np.abs(slopes).max(axis=0) > 0
        is_free[SEARCHED] &= np.abs(room[:, SEARCHED]).min(axis=0) > 0
        is_free[AT.inertia] &= problem.has_inertia
        is_free[AT.load_gravity] &= is_free[AT.backlash]
        arrays = (
            slopes * weights[:, None] * is_free,
            fit.residual[kept] * weights,
            np.column_stack(_cell_traits(problem, fit))[kept],
            blocks,
            np.append(fit.values - typical, wave_kinds(fit.waves).any(axis=0)) / UNITS,
            np.append(spread, [WAVE_SPREAD] * len(WAVE_KINDS)) / UNITS * is_free,
            room.clip(-1e4, 1e4) / UNITS,
            np.array(_traits(self.found, count)),
            np.array(np.square(fit.residual).sum() / max(np.square(problem.prompt.window).sum(), 1e-12)),
        )
        return Evidence(*(torch.from_numpy(array).float() for array in arrays))

    def changed(self, change: Array, covariance: Array, floor: float) -> Machine:
        """The machine whose parameters carry the head's change."""
        fit = self.found.best
        # A change that is cut off at no inertia has lost what balanced the rest of it, so the fit stands.
        is_cut_off = change[AT.inertia] * UNITS[AT.inertia] < -MOST_INERTIA_CUT * abs(fit.parameters.inertia)
        values, sizes = np.split(change * UNITS * (not is_cut_off), [LINEAR.stop])
        waves = with_amplitudes(fit.waves, amplitudes(fit.waves) * (1 + wave_kinds(fit.waves) @ sizes))
        prompt = self.found.problem.prompt
        # A table that cannot place the detents leaves the rotor stuck in one, unless its friction sets in early.
        # Behind a resonance, most of that friction is the load's.
        is_placed = any(wave.order > DETENT_ORDER * prompt.position_unit_rad for wave in waves)
        if prompt.has_detents and not is_placed and self.found.machine(fit).coupling is None:
            values[AT.log_presliding] += math.log(EARLY_FRICTION)
        values = np.clip(fit.values + values, LOWEST, prior(fit, prompt)[2])
        machine = self.found.machine(replace(fit, values=values, waves=waves))
        return replace(machine, covariance=covariance * np.outer(UNITS, UNITS), floor=floor)


def _cell_traits(problem: Problem, fit: Fit) -> CellTraits:
    prompt, power = problem.prompt, problem.error_power(fit.residual)
    size = np.abs(prompt.step_velocity[STEPS_PER_ROW:-STEPS_PER_ROW]).reshape(-1, FRAME_ROWS * STEPS_PER_ROW)
    halves = np.column_stack([size.mean(axis=1), (size < SLOW).mean(axis=1)])
    speed, slow = np.repeat((halves[1:] + halves[:-1]) / 2, len(prompt.lines), axis=0).T
    return CellTraits(
        frequency=np.log(prompt.frequency) / 1.5 + 0.5,
        over_excited=np.log(prompt.frequency / prompt.excited) / 1.5,
        clarity=np.log(prompt.clarity + 1) / 3 - 1,
        explained=np.log(problem.explained(fit) + 0.1) / 3 - 1,
        error_power=np.log(power / np.median(power)) / 2,
        own_error=np.log(prompt.local_power(fit.residual, 0.6, 0.8) / power + 0.02),
        speed=np.sqrt(speed) * 3 - 1.5,
        slow_share=slow * 3 - 1,
        coverage=prompt.coverage - 1,
    )


def _traits(found: Found, cells: int) -> Traits:
    prompt, fit, speed = found.problem.prompt, found.best, found.problem.prompt.step_velocity
    is_measured = prompt.measured_lag_s is not None
    return Traits(
        coupled=fit.coupled * 2 - 1,
        margin=math.asinh(10 * (found.runner_up.surprise - fit.surprise)) / 2,
        surprise=fit.surprise / 2 + 2,
        unexplained=math.log(np.average(fit.residual**2, weights=found.problem.clear**2 + 1e-12) + 1e-7) / 2 + 2,
        noise=math.log(prompt.noise) + 6,
        cells=math.log(cells / 300),
        cycles=math.log(len(speed) * STEP / 150),
        sample_rate=math.log(prompt.sample_rate / 15),
        excited=math.log(prompt.excited),
        stuck_share=4 * (1 - float(prompt.window.sum()) / float(prompt.valid.sum())) - 1,
        one_way=2 * abs(float(speed.sum())) / float(np.abs(speed).sum()),
        position_logged=prompt.frame == "logged",
        lag_measured=is_measured,
        lag=is_measured * math.asinh(100 * prompt.current_lag_s(0.0) * prompt.band_hz),
    )
