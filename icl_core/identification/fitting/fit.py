"""Fitting the machine model to a prompt: weighted least squares over its cells, by damped Gauss-Newton steps."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from icl_core.identification.fitting import dynamics
from icl_core.identification.fitting.descent import Point, Prior, most_probable
from icl_core.identification.fitting.parameters import (
    AT,
    HIGHEST,
    LINEAR,
    LOWEST,
    NUDGE,
    SEARCHED,
    SHAPE,
    SPREAD,
    TYPICAL,
    Array32,
    Parameters,
)
from icl_core.identification.fitting.speed_filter import MOST_GAIN, SpeedFilter
from icl_core.identification.fitting.terms import Motion, Wave, amplitudes, load_friction_term, with_amplitudes
from icl_core.identification.prompt import CLEAR, STEP, Prompt
from icl_core.signals import Array
from icl_core.signals.spectrum import Complex

MISFIT = 2.3  # residuals are not independent noise, so the prompt is trusted this many times less
MOST_WAVES, WAVE_SPREAD = 16, 3.0
USUAL_DELAY_S = 6e-3
LOSS_FLOOR = 0.01  # the least spread of a load's viscous friction and drag
CONVERGED = 4e-3
EXPLAINED = 2.0  # from this many times the residual's power, a cell's effort is the model's own
LEVEL = 0.02  # of the mean residual power: no cell counts as much quieter
LEAST_TRUST = 0.3  # of a cell with a clear speed
_LINEAR_COUNT = LINEAR.stop - LINEAR.start
_LINEAR_SPREADS = np.append(SPREAD[LINEAR], np.full(2 * MOST_WAVES, WAVE_SPREAD))


@dataclass(frozen=True, eq=False)
class Fit:
    values: Array  # of `Parameters`
    coupled: bool = False
    waves: tuple[Wave, ...] = ()
    residual: Array = field(default_factory=lambda: np.empty(0))  # the effort's spectrum, less the fit
    surprise: float = math.inf  # the residual's mean log power, which is fair between fits with different weights

    @property
    def parameters(self) -> Parameters[float]:
        return Parameters(*self.values.tolist())


def prior(fit: Fit, prompt: Prompt) -> tuple[Array, Array, Array]:
    """Each parameter's typical value, spread and highest value, given the rest of this fit."""
    typical, spread, highest, p = TYPICAL.copy(), SPREAD.copy(), HIGHEST.copy(), fit.parameters
    spread[AT.delay] = math.hypot(min(USUAL_DELAY_S * prompt.band_hz, 2 * SPREAD[AT.delay]), p.delay / 2)
    if p.log_presliding < typical[AT.log_presliding]:  # friction may well be sharp, while a soft one can hide inertia
        spread[AT.log_presliding] *= 2
    if fit.coupled:  # a load has only a part of what the whole machine has
        typical[AT.log_load_inertia] += math.log(max(p.inertia, 0.05))
        highest[AT.log_load_inertia] += math.log(max(p.inertia, 0.05))
        # Left free, these losses stand in for backlash, and the search never finds the gap.
        losses = [AT.load_viscous, AT.load_drag]
        whole = np.maximum([p.viscous + p.bend / 2, p.drag], 0) / math.exp(p.log_load_inertia)
        typical[losses], spread[losses] = 0.6 * whole, 0.35 * whole + LOSS_FLOOR
        highest[losses] = np.minimum(1.2 * whole + 3 * LOSS_FLOOR, HIGHEST[losses])
    return typical, spread, highest


class Problem:
    """The prompt's cells under the present weights. The linear parameters and the waves are solved away."""

    def __init__(self, prompt: Prompt, undone: SpeedFilter | None = None, muted: bool = False) -> None:
        """`undone` is a filter whose smoothing has been taken out of the prompt's speed.

        `muted` takes the acceleration for zero in cells where the speed is not clear.
        """
        self.undone, self.prompt, self.motion = undone, prompt, Motion.of(prompt)
        # Where the velocity is mostly noise, a pair shows the controller and not the motor.
        self.clear: Array = 1 / np.sqrt(1 + (CLEAR / (prompt.clarity + 1e-9)) ** 3)
        self.velocity = prompt.velocity.astype(np.float32)
        self.plain = prompt.spectrum(self.motion.plain_terms)
        if muted:
            self.plain[:, AT.inertia - LINEAR.start] *= self.clear**2
        self._efforts: dict[tuple[float, float], Array] = {}
        self._boosts: dict[tuple[float, float], Array] = {}
        self.has_inertia = True
        self.terms = np.column_stack([self.plain, np.zeros(len(self.plain))])
        self.boosted = np.ones((len(self.plain), 1))
        self.weigh(3 * self.clear / np.hypot(1, prompt.frequency / prompt.excited))

    def weigh(self, weights: Array) -> None:
        self.weights, self.linear = weights[:, None], self.terms.copy()
        self.linear[:, :_LINEAR_COUNT] *= self.boosted  # waves follow the position, which no filter has smoothed
        self.weighted_linear = linear = self.weights * self.linear
        self.linear_spread = _LINEAR_SPREADS[: linear.shape[1]].copy()
        self.linear_spread[0] *= 1.0 if self.has_inertia else 1e-12
        self.solver = np.linalg.inv(linear.T @ linear + np.diag(self.linear_spread**-2.0)) @ linear.T

    def adopt(self, fit: Fit) -> None:
        """Take this fit's waves, and the load that its friction rises with."""
        waves, state = (
            self.motion.wave_terms(fit.waves),
            dynamics.nudged_lanes(fit.values, fit.coupled, self.velocity[0]),
        )
        followed = dynamics.follow(self.velocity, np.float32(STEP), state)
        waves_effort = waves @ amplitudes(fit.waves).astype(np.float32)
        loaded = load_friction_term(fit.values, self.motion.plain_terms, waves_effort, followed)
        self.terms = np.hstack([self.plain, self.prompt.spectrum(np.column_stack([loaded, waves]))])

    def error_power(self, residual: Array) -> Array:
        """The power that the residual has around each cell."""
        along_line = np.square(residual).reshape(-1, len(self.prompt.lines)).mean(axis=0)
        local = self.prompt.local_power(residual, 1.5, 1.8)
        return local + 0.3 * np.resize(along_line, len(residual)) + LEVEL * float(along_line.mean()) + 1e-8

    def explained(self, fit: Fit) -> Array:
        """The effort's power around each cell, over the residual's."""
        effort = self.effort(fit.values)[:, 0] - fit.values[AT.offset] * self.plain[:, AT.offset - LINEAR.start]
        return self.prompt.local_power(effort, 0.7, 0.9) / (self.prompt.local_power(fit.residual, 0.7, 0.9) + 1e-12)

    def trust(self, fit: Fit) -> Array:
        """Friction shows in cells where the speed does not, and a clear speed may be a disturbance's doing."""
        shown = 1 / np.sqrt(1 + (EXPLAINED / (self.explained(fit) + 1e-9)) ** 3)
        return np.maximum(shown, LEAST_TRUST * self.clear)

    def reweigh(self, fit: Fit, whiten: bool) -> None:
        """Whitening is the more precise, but it hides what a wrong fit misses, so searches go without."""
        trust = np.maximum(self.trust(fit), self.clear * (not whiten))
        self.boosted = self.boost(fit.values)[:, :1]
        level = np.sqrt(self.error_power(fit.residual)) if whiten else np.hypot(1, self.prompt.frequency)
        weights = trust / level
        noise = np.sqrt(np.square(weights * fit.residual).sum() / (np.square(trust).sum() + 1e-12))
        self.weigh(weights / (MISFIT * noise + 1e-6))

    def _log_filter(self, values: Array, s: Complex) -> Complex:
        logs = SpeedFilter(*values[[AT.delay, AT.blur]]).logs(s)
        logs[0] = np.maximum(logs[0].real, -math.log(MOST_GAIN)) + 1j * logs[0].imag
        if self.undone:
            logs[0] -= self.undone.log_smoothing(s)
        return logs

    def effort(self, values: Array) -> Array:
        """(cells, 3): the effort with the phase of the speed's filter, and its derivatives by delay and blur."""

        def responses(s: Complex) -> Complex:
            phases = 1j * self._log_filter(values, s).imag
            turned, phases[0] = np.exp(phases[0]), 1
            return np.asarray(turned * phases)

        if (key := (values[AT.delay], values[AT.blur])) not in self._efforts:
            self._efforts[key] = self.prompt.filtered_effort(responses)
        return self._efforts[key]

    def boost(self, values: Array) -> Array:
        """(cells, 3): what undoes the gain of the speed's filter, and the derivatives of its logarithm.

        Filtering the effort instead would reward the filter for taking away what the model cannot explain.
        """
        if (key := (values[AT.delay], values[AT.blur])) not in self._boosts:
            logs = -self._log_filter(values, 1j * math.tau * self.prompt.lines).real
            logs[0] = np.exp(logs[0])
            self._boosts[key] = np.tile(logs.T, (len(self.plain) // logs.shape[1], 1))
        return self._boosts[key]

    def follow(self, state: Array32) -> Array:
        return self.prompt.spectrum_of_rows(dynamics.decimated(dynamics.follow(self.velocity, np.float32(STEP), state)))

    def misses(self, sets: Array, coupled: bool) -> Array:
        """(cells, LANES): the first set's effort, less each set's terms with states."""
        followed = self.follow(dynamics.lanes(sets, coupled, float(self.velocity[0])))
        return self.effort(sets[0])[:, :1] - self.boosted * followed

    def unexplained(self, columns: Array) -> Array:
        """What the linear terms leave of each column, with their prior's pull as extra rows."""
        weighted = self.weights * columns
        linear = self.solver @ weighted
        return np.vstack([weighted - self.weighted_linear @ linear, linear / self.linear_spread[:, None]])

    def linearised(self, values: Array, coupled: bool) -> Array:
        """The error before the linear terms, then how much each of `SEARCHED` would lower it."""
        boost, effort = self.boost(values), self.effort(values)
        self.boosted = boost[:, :1]
        self.weigh(self.weights[:, 0])
        outputs = self.boosted * self.follow(dynamics.nudged_lanes(values, coupled, float(self.velocity[0])))
        error, slopes = effort[:, :1] - outputs[:, :1], (outputs[:, 1:-1] - outputs[:, :1]) / NUDGE[SHAPE]
        fitted = outputs[:, :1] + self.linear[:, :_LINEAR_COUNT] @ (
            self.solver[:_LINEAR_COUNT] @ (self.weights * error)
        )
        return np.hstack([error, fitted * boost[:, 1:] - effort[:, 1:], slopes])

    def solved(self, fit: Fit, searched: Array, error: Array) -> Fit:
        linear = self.solver @ (self.weights[:, 0] * error)
        waves = with_amplitudes(fit.waves, linear[_LINEAR_COUNT:])
        return Fit(np.append(searched, linear[:_LINEAR_COUNT]), fit.coupled, waves, error - self.linear @ linear)

    def refine(self, start: Fit, steps: int) -> Fit:
        """The first step only evaluates the start."""
        typical, spread, highest = (column[SEARCHED] for column in prior(start, self.prompt))

        def evaluate(trial: Array) -> Point[Fit]:
            columns = self.linearised(np.append(trial, start.values[LINEAR]), start.coupled)
            left, held = self.unexplained(columns), np.zeros(len(trial), bool)
            # Only a search opens a gap: near a closed one the cost is so rough that rounding would pick the path.
            held[[AT.backlash, AT.load_gravity]] = trial[AT.backlash] == 0
            products, fit = left.T @ left, self.solved(start, trial, columns[:, 0])
            return Point(float(products[0, 0]), products[1:, 1:], products[1:, 0], fit, held)

        beliefs = Prior(typical, spread, LOWEST[SEARCHED], highest)
        return most_probable(
            evaluate, start.values[SEARCHED], beliefs, steps, lambda gain, cost: gain < CONVERGED * cost
        )

    def polish(self, fit: Fit, steps: int) -> Fit:
        self.reweigh(fit, whiten=True)
        fit = self.refine(fit, steps)
        log_power = np.log(self.error_power(fit.residual))
        return replace(fit, surprise=float(np.average(log_power, weights=self.clear**2 + 1e-12)))

    def explore(self, start: Fit, like: Fit, steps: int) -> Fit:
        """Refine a new start, first without whitening. `like` gives the scale of the residual."""
        self.reweigh(like, whiten=False)
        return self.polish(self.refine(start, steps), steps - 1)
