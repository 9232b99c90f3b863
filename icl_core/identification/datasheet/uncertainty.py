"""How closely a capture pins the fit's parameters. The data and the fit's weak prior count here, not the network."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from icl_core.identification.fitting.fit import prior
from icl_core.identification.fitting.parameters import AT, SEARCHED
from icl_core.identification.machine import Machine
from icl_core.identification.search import Found
from icl_core.signals import Array

STRETCHES = 12
STEP_SHARE, LONGEST_STEP = 0.2, 0.02  # of a finite difference: in deviations, and in a parameter's own unit


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """K columns: the `Parameters`, and then each wave's sine and cosine."""

    fitted: Machine
    covariance: Array  # (K, K), taking the residual as noise
    moves: Array  # (STRETCHES, K): how the fit would change without each stretch of the capture

    @classmethod
    def of(cls, found: Found) -> Uncertainty:
        problem, fit = found.problem, found.best
        searched = problem.linearised(fit.values, fit.coupled)[:, 1:]
        slopes, errors = problem.weights * np.hstack([searched, problem.linear]), problem.weights[:, 0] * fit.residual
        spread = np.append(prior(fit, problem.prompt)[1][SEARCHED], problem.linear_spread)
        slopes *= spread  # keeps the curvature well scaled

        trusted = np.cumsum(problem.trust(fit) ** 2)
        edges = np.searchsorted(trusted, trusted[-1] * np.arange(1, STRETCHES) / STRETCHES)
        parts = list(zip(np.split(slopes, edges), np.split(errors, edges), strict=True))
        grams, pulls = np.array([part.T @ part for part, _ in parts]), np.array([left @ part for part, left in parts])
        curvature = grams.sum(axis=0) + np.eye(len(spread))
        moves = np.linalg.solve(curvature - grams, (pulls - pulls.mean(axis=0))[..., None])[..., 0]
        return cls(found.machine(fit), np.linalg.inv(curvature) * np.outer(spread, spread), moves * spread)

    def with_mode_of(self, machine: Machine) -> Uncertainty:
        """For a machine whose mode is from a record of steps. It keeps the covariance that this record gave it."""
        if machine.covariance is None:
            return self
        mode = [AT.log_load_inertia, AT.log_antiresonance, AT.log_damping]
        values, covariance, moves = self.fitted.values.copy(), self.covariance.copy(), self.moves.copy()
        values[mode], covariance[mode], covariance[:, mode], moves[:, mode] = machine.values[mode], 0.0, 0.0, 0.0
        covariance[mode, mode] = machine.covariance[mode, mode]
        return Uncertainty(replace(self.fitted, values=values, coupled=True), covariance, moves)

    def slopes(self, figures: Callable[[Machine], Array]) -> Array:
        """(figures, K), by the `Parameters` alone. Steps lead away from zero, where some figures have a corner."""
        values, here = self.fitted.values, figures(self.fitted)
        deviations = np.sqrt(self.covariance.diagonal()[: len(values)])
        steps = np.copysign((STEP_SHARE * deviations).clip(1e-5, LONGEST_STEP), values)
        there = np.array([figures(replace(self.fitted, values=values + step)) for step in np.diag(steps)])
        return np.pad((there - here).T / steps, ((0, 0), (0, len(self.covariance) - len(values))))

    def amplitude_slopes(self) -> Array:
        """(waves, K), of each wave's amplitude in the prompt's units."""
        slopes, first = np.zeros((len(self.fitted.waves), len(self.covariance))), len(self.fitted.values)
        for number, wave in enumerate(self.fitted.waves):
            angle = np.arctan2(wave.cosine, wave.sine)
            slopes[number, first + 2 * number : first + 2 * number + 2] = np.cos(angle), np.sin(angle)
        return slopes

    def deviations(self, slopes: Array) -> tuple[Array, Array]:
        """Each figure's standard deviation from noise alone, and as far as the capture's stretches disagree too.

        What the model cannot express shows in the second, and comes out the same on another run of the same sweep.
        """
        noise = np.sqrt(np.einsum("fi,ij,fj->f", slopes, self.covariance, slopes).clip(0))
        return noise, np.maximum(noise, np.linalg.norm(self.moves @ slopes.T, axis=0))
