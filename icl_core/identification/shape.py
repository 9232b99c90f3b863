"""Refining the adaptive features' shape on a prompt: a search over resonances, then damped Gauss-Newton steps."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.random import Generator

from icl_core.identification import load
from icl_core.identification.load import DELAY, HIGHEST, LANES, LOWEST, NUDGE, RIGID_ENTRIES, SPREAD, TYPICAL, Array32
from icl_core.identification.prompt import CLEAR, STEP, Prompt
from icl_core.signals import Array

PLAIN_NAMES = ("acceleration", "speed", "constant", "drag", "bend", "magnitude", "spring")
PLAIN_SPREAD = np.array([100.0, 10.0, 100.0, 1.0, 1.0, 0.05, 3.0])
MISFIT = 2.3  # residuals are not independent noise, so the prompt is trusted this many times less
SEARCH_OMEGAS = np.geomspace(1.0, 19.0, LANES)
SEARCH_SHARES = (0.2, 0.5, 0.8)  # of the friction, on the load's side
SEARCH_GAPS = (0.0015, 0.02)  # the range of first guesses
GAP_SEARCHES = 5
STARTS = 2
COUPLING_MARGIN = 0.06  # by which a more complex shape must lower the log power of the residual
GAP_MARGIN = 0.03
LOSS_FLOOR = 0.01  # the least spread of a load's viscous friction and drag
CONVERGED = 4e-3


@dataclass(frozen=True, eq=False)
class Shape:
    entries: Array  # see `load.ENTRIES`
    coupled: bool
    plain: Array = field(default_factory=lambda: np.ones(len(PLAIN_NAMES)))  # the weights of `plain_terms`
    residual: Array = field(default_factory=lambda: np.empty(0))  # the effort's spectrum, less the fit
    surprise: float = math.inf  # the residual's mean log power, which is fair between fits with different weights

    @property
    def delay(self) -> float:
        """From the effort to the velocity, in cycles."""
        return float(self.entries[DELAY])


def plain_terms(speed: Array32, acceleration: Array32, where: Array32) -> Array32:
    """The terms that need no shape: inertia, viscous friction and its bends, an offset and a spring."""
    size = np.abs(speed)
    drag, bend = speed * np.minimum(size, load.FASTEST_DRAG), speed / (size + np.float32(0.4))
    return np.column_stack([acceleration, speed, np.ones_like(speed), drag, bend, size, where])


def trust(prompt: Prompt) -> Array:
    """Near zero for cells where the velocity is mostly noise: there a pair shows the controller, not the motor."""
    return 1 / np.sqrt(1 + (CLEAR / (prompt.clarity + 1e-9)) ** 3)


def error_power(prompt: Prompt, residual: Array) -> Array:
    """The power that the residual has around each cell."""
    along_line = np.square(residual).reshape(-1, len(prompt.lines)).mean(axis=0)
    return prompt.local_power(residual, 1.5, 1.8) + 0.3 * np.resize(along_line, len(residual)) + 1e-8


def _prior(shape: Shape) -> tuple[Array, Array, Array]:
    """Each entry's typical value, spread and highest value. A load has only a part of what the whole machine has."""
    typical, spread, highest = TYPICAL.copy(), SPREAD.copy(), HIGHEST.copy()
    if shape.coupled:
        inertia, speed, _, drag, bend = shape.plain[:5]
        typical[load.LOG_INERTIA] += math.log(max(inertia, 0.05))
        highest[load.LOG_INERTIA] += math.log(max(inertia, 0.05))
        # Left free, these losses stand in for backlash, and the search never finds the gap.
        losses = [load.VISCOUS, load.DRAG]
        whole = np.maximum([speed + bend / 2, drag], 0) / math.exp(shape.entries[load.LOG_INERTIA])
        typical[losses], spread[losses] = 0.6 * whole, 0.35 * whole + LOSS_FLOOR
        highest[losses] = np.minimum(1.2 * whole + 3 * LOSS_FLOOR, HIGHEST[losses])
    return typical, spread, highest


class _Problem:
    """Weighted least squares over the prompt's spectrum, with the plain terms solved away."""

    def __init__(self, prompt: Prompt) -> None:
        self.prompt, self.trust = prompt, trust(prompt)
        self.velocity = prompt.velocity.astype(np.float32)
        speed, acceleration = prompt.step_velocity.astype(np.float32), prompt.acceleration.astype(np.float32)
        self.plain = prompt.spectrum(plain_terms(speed, acceleration, prompt.place(prompt.position)))
        self.efforts: dict[int, Array] = {}
        self.weigh(self.trust)

    def weigh(self, weights: Array) -> None:
        self.weights = weights[:, None]
        self.weighted_plain = plain = self.weights * self.plain
        self.solver = np.linalg.inv(plain.T @ plain + np.diag(PLAIN_SPREAD**-2.0)) @ plain.T

    def reweigh(self, shape: Shape, whiten: bool) -> None:
        """Whitening is the more precise, but it hides what a wrong shape misses, so searches go without."""
        level = np.sqrt(error_power(self.prompt, shape.residual)) if whiten else np.hypot(1, self.prompt.frequency)
        weights = self.trust / level
        noise = np.sqrt(np.square(weights * shape.residual).sum() / (np.square(self.trust).sum() + 1e-12))
        self.weigh(weights / (MISFIT * noise + 1e-6))

    def effort(self, delay: float) -> tuple[Array, Array]:
        """The delayed effort, and its derivative by the delay."""
        whole = math.floor(delay / STEP)
        for steps in {whole, whole + 1} - self.efforts.keys():
            self.efforts[steps] = self.prompt.spectrum(self.prompt.delayed_effort(steps * STEP))
        slope = (self.efforts[whole + 1] - self.efforts[whole]) / STEP
        return self.efforts[whole] + (delay - whole * STEP) * slope, slope

    def follow(self, shapes: Array, coupled: bool) -> Array:
        state = load.lanes(shapes, coupled, float(self.velocity[0]))
        return self.prompt.spectrum_of_rows(load.decimated(load.follow(self.velocity, np.float32(STEP), state)))

    def unexplained(self, columns: Array) -> Array:
        """What the plain terms leave of each column, with their prior's pull as extra rows."""
        weighted = self.weights * columns
        plain = self.solver @ weighted
        return np.vstack([weighted - self.weighted_plain @ plain, plain / PLAIN_SPREAD[:, None]])

    def linearised(self, entries: Array, coupled: bool) -> Array:
        """The error before the plain terms, then how much each entry would lower it."""
        outputs, (effort, effort_slope) = self.follow(load.with_nudges(entries), coupled), self.effort(entries[DELAY])
        columns = np.column_stack([effort - outputs[:, 0], (outputs[:, 1:] - outputs[:, :1]) / NUDGE])
        columns[:, 1 + DELAY] = -effort_slope
        return columns

    def refine(self, start: Shape, steps: int) -> Shape:
        """Levenberg-Marquardt within bounds. The first step only evaluates the start."""
        typical, spread, highest = _prior(start)
        best, least, trial, damping = start, math.inf, start.entries.clip(LOWEST, highest), 1e-3
        curvature, descent, pinned = np.eye(len(trial)), np.zeros(len(trial)), np.zeros(len(trial), bool)
        for _ in range(steps):
            columns = self.linearised(trial, start.coupled)
            left, distance = self.unexplained(columns), (trial - typical) / spread
            cost = float(left[:, 0] @ left[:, 0] + distance @ distance)
            if cost < least:
                gained, least = least - cost, cost
                plain = self.solver @ (self.weights[:, 0] * columns[:, 0])
                best = Shape(trial, start.coupled, plain, columns[:, 0] - self.plain @ plain)
                if gained < CONVERGED * cost and damping < 0.01:
                    break
                damping /= 5
                curvature = left[:, 1:].T @ left[:, 1:] + np.diag(spread**-2.0)
                descent = left[:, 1:].T @ left[:, 0] - distance / spread
                pinned = np.where(descent > 0, trial >= highest, trial <= LOWEST)
                # Only `with_gap` opens a gap: near a closed one the cost is so rough that rounding would pick the path.
                pinned[[load.BACKLASH, load.GRAVITY]] |= trial[load.BACKLASH] == 0
                curvature[pinned] = curvature[:, pinned] = descent[pinned] = 0
            else:
                damping = max(10 * damping, 0.01)
            move = np.linalg.solve(curvature + np.diag(damping * curvature.diagonal() + pinned), descent)
            trial = np.clip(best.entries + move / max(np.abs(move / spread).max(), 1.0), LOWEST, highest)
        return best

    def polish(self, shape: Shape, steps: int) -> Shape:
        self.reweigh(shape, whiten=True)
        shape = self.refine(shape, steps)
        log_power = np.log(error_power(self.prompt, shape.residual))
        return replace(shape, surprise=float(np.average(log_power, weights=self.trust**2 + 1e-12)))

    def explore(self, start: Shape, like: Shape, steps: int) -> Shape:
        """Refine a new start, first without whitening. `like` gives the scale of the residual."""
        self.reweigh(like, whiten=False)
        return self.polish(self.refine(start, steps), steps - 1)

    def couplings(self, rigid: Shape) -> list[Shape]:
        """The most promising sprung loads to add to a rigid fit, at different frequencies."""
        self.reweigh(rigid, whiten=False)
        # A missed resonance bends the rigid fit's delay and friction, so the search leans on them only half.
        entries = (rigid.entries + TYPICAL) / 2
        entries[[load.COULOMB, load.ASYMMETRY]] = rigid.entries[[load.COULOMB, load.ASYMMETRY]]
        columns = self.linearised(entries, False)
        own = self.effort(entries[DELAY])[0] - columns[:, 0]
        trials = np.tile(entries, (len(SEARCH_SHARES), LANES, 1))
        trials[..., load.LOG_INERTIA] = TYPICAL[load.LOG_INERTIA] + math.log(max(rigid.plain[0], 0.05))
        trials[..., load.LOG_OMEGA] = np.log(SEARCH_OMEGAS)
        trials[..., load.LOG_DAMPING] = math.log(0.13)  # broad enough to be felt between the trial frequencies
        trials[..., load.FRICTION_SHARE] = np.array(SEARCH_SHARES)[:, None]
        changes = np.hstack([self.follow(batch, True) for batch in trials]) - own[:, None]

        left = self.unexplained(np.column_stack([columns[:, 0], changes, columns[:, 1 : 1 + RIGID_ENTRIES]]))
        left, slopes = left[:, :-RIGID_ENTRIES], left[:, -RIGID_ENTRIES:]
        moves = np.linalg.solve(slopes.T @ slopes + np.diag(SPREAD[:RIGID_ENTRIES] ** -2.0), slopes.T @ left)
        left = np.vstack([left - slopes @ moves, moves / SPREAD[:RIGID_ENTRIES, None]])
        along, energy = left[:, 0] @ left[:, 1:], np.square(left[:, 1:]).sum(axis=0) + 1e-12
        amount = np.clip(along / energy, 0.4, 1.5)
        gain = (2 * amount * along - amount**2 * energy).reshape(-1, LANES)
        trials[..., load.LOG_INERTIA] += np.log(amount).reshape(-1, LANES)
        trials[..., DELAY] += (moves[DELAY, 0] - amount * moves[DELAY, 1:]).reshape(-1, LANES)
        found = []
        for _ in range(STARTS):
            share, omega = divmod(int(gain.argmax()), LANES)
            found.append(replace(rigid, entries=trials[share, omega], coupled=True))
            gain[:, max(omega - 1, 0) : omega + 2] = -np.inf
        return found

    def with_gap(self, shape: Shape, rng: Generator) -> Shape:
        """The best of some guesses at backlash.

        A gap looks like a lower, more damped resonance, and small steps cannot trade one for the other.
        """
        self.reweigh(shape, whiten=False)
        entries, (typical, _, highest) = shape.entries, _prior(shape)
        trials, gap = np.tile(entries, (LANES, 1)), entries[load.BACKLASH]
        gaps = gap * rng.lognormal(0.2, 0.35, LANES) if gap > 0 else rng.permutation(np.geomspace(*SEARCH_GAPS, LANES))
        stiffer = (gaps - gap) * np.geomspace(0.4, 6, LANES) * math.exp(entries[load.LOG_OMEGA])
        trials[:, load.BACKLASH] = gaps
        trials[:, load.LOG_OMEGA] += rng.normal(stiffer.clip(-0.3, 1), 0.03)
        trials[:, load.LOG_DAMPING] = rng.normal((entries + typical)[load.LOG_DAMPING] / 2, 0.3, LANES)
        trials[:, load.FRICTION_SHARE] += rng.normal(0, 0.1, LANES)
        trials[:, load.VISCOUS] = min(entries[load.VISCOUS], typical[load.VISCOUS])
        trials[:, load.GRAVITY] = shape.plain[2] / math.exp(entries[load.LOG_INERTIA])
        trials = trials.clip(LOWEST, highest)
        left = self.unexplained(self.effort(shape.delay)[0][:, None] - self.follow(trials, True))
        return replace(shape, entries=trials[np.square(left).sum(axis=0).argmin()])

    def with_best_gap(self, shape: Shape) -> Shape:
        """The cost of a rattling load has many hollows, so guessing goes on for as long as it pays."""
        rng = np.random.default_rng(0)
        for _ in range(GAP_SEARCHES):
            gapped = self.explore(self.with_gap(shape, rng), shape, 5)
            gained = shape.surprise - gapped.surprise
            if gained < GAP_MARGIN or gapped.entries[load.BACKLASH] < SEARCH_GAPS[0] / 2:
                break
            shape = gapped
        return shape


def fit_shapes(prompt: Prompt) -> tuple[Shape, Shape]:
    """A rigid and a coupled shape, the one that the prompt supports first."""
    problem = _Problem(prompt)
    entries = TYPICAL.copy()
    entries[load.COULOMB] = 0.2
    rigid = problem.refine(Shape(entries, coupled=False), 3)
    rigid = problem.explore(rigid, rigid, 4)
    tried = [problem.explore(start, rigid, 4) for start in problem.couplings(rigid)]
    coupled = min(tried, key=lambda shape: shape.surprise)
    if coupled.surprise < rigid.surprise - COUPLING_MARGIN / 2:
        coupled = problem.with_best_gap(problem.polish(coupled, 4))
    best, other = (coupled, rigid) if coupled.surprise < rigid.surprise - COUPLING_MARGIN else (rigid, coupled)
    return problem.polish(best, 5), other
