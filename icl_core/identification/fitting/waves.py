"""Finding the sinusoids of position, by matching pursuit. Each has to hold on cells that it was not fitted to."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import fft

from icl_core.identification.fitting.fit import MOST_WAVES, WAVE_SPREAD, Fit, Problem, prior
from icl_core.identification.fitting.parameters import SEARCHED
from icl_core.identification.fitting.terms import Wave
from icl_core.identification.prompt import STEPS_PER_ROW
from icl_core.signals import Array
from icl_core.signals.spectrum import Complex

ROUNDS = 6
PEAKS = 3  # tried in a round
SLOW_PERIODS = (0.5, 0.9, 1.4)  # in the travel; the spring hides these from the periodogram
SLOW_RATIOS = np.geomspace(0.72, 1.39, 13).tolist()  # to the first of those that passes
SETTLED_PERIODS = 1.8
MOST_PERIODS = 4000
MOVING = 0.03  # of the peak speed
MOTOR_ORDER, AS_GOOD = 12.0, 0.8  # so fine a wave is the motor's own, if a whole order fits nearly as well
SLOW_SPEED = 0.15  # the quantile of the speeds at which the finest wave must still be in view
FOLDS = 5
LEAST_SHARE = 0.04  # of the residual, that a wave has to explain on held-out cells,
LEAST_UNLOGGED_SHARE = 0.15  # more where the position is only the integral of the speed,
LEAST_SLOW_SHARE = 0.4  # and more for a slow one, which anything else that repeats can pass for
CHANCE = 25.0  # cells' worth of the residual that the best of thousands of orders explains of mere noise


class _Trial(NamedTuple):
    wave: Wave
    pair: Array  # (cells and priors, 2): its columns, less what the other terms explain
    merit: float  # the share that it explains, over the share that it has to


def find_waves(problem: Problem, fit: Fit) -> Fit:
    """The fit with the waves that the prompt supports in place of its own. The problem has then adopted them."""
    pursuit = _Pursuit(problem, fit)
    for _ in range(ROUNDS):
        if not pursuit.extend():
            break
    if not (pursuit.waves or fit.waves):
        return fit
    fit = replace(fit, waves=tuple(pursuit.waves))
    problem.adopt(fit)
    problem.weigh(pursuit.weights)
    return problem.refine(fit, 3)


class _Pursuit:
    def __init__(self, problem: Problem, fit: Fit) -> None:
        self.prompt, self.motion, self.waves = problem.prompt, problem.motion, list[Wave]()
        self.inertia = fit.parameters.inertia
        prompt = self.prompt
        self.least_share = LEAST_SHARE if prompt.frame == "logged" else LEAST_UNLOGGED_SHARE
        lines = np.square(fit.residual).reshape(-1, len(prompt.lines)).mean(axis=0)
        self.weights = np.resize(1 / np.sqrt(lines + 3 * lines.mean() + 1e-12), len(fit.residual))
        self.weights /= np.sqrt(np.mean(np.square(self.weights * fit.residual))) + 1e-9

        # All the other terms may give way to a wave, within their priors.
        columns, spread = problem.linearised(fit.values, fit.coupled), prior(fit, prompt)[1]
        others = self.weights[:, None] * np.hstack([columns[:, 1:], problem.linear[:, : len(spread) - SEARCHED.stop]])
        self.basis = np.linalg.qr(np.vstack([others, np.diag(1 / spread)]))[0]
        self.left = self._new(columns[:, :1])[:, 0]
        frames = np.arange(len(self.weights)) // len(prompt.lines)
        self.folds = np.pad(np.eye(FOLDS)[frames * 2 * FOLDS // (frames[-1] + 1) % FOLDS], ((0, len(spread)), (0, 0)))
        direction = np.sign(self.motion.speed)
        self.against = (direction - np.average(direction, weights=np.abs(self.motion.speed) + 1e-9))[:, None]

    def _new(self, cells: Array) -> Array:
        """What the terms so far cannot explain of these columns."""
        columns = np.zeros((len(self.basis), cells.shape[1]))
        columns[: len(cells)] = self.weights[:, None] * cells
        return np.asarray(columns - self.basis @ (self.basis.T @ columns))

    def extend(self) -> bool:
        """Add the waves of one round, the best first, and say whether there were any."""
        count = len(self.waves)
        trials = sorted(self._tried(self._candidates()), key=lambda trial: -trial.merit)
        for trial in trials:
            # One that is far behind the best may be its echo, and waits for the next round.
            if trial.merit < max(1.0, trials[0].merit / 4) or len(self.waves) == MOST_WAVES:
                break
            (trial,) = self._tried(
                [self._sharpened(trial.wave) if trial.wave.periodic else self._best_slow(trial.wave)]
            )
            if trial.merit > 1:
                self.waves.append(trial.wave)
                self.basis = np.hstack([self.basis, (own := np.linalg.qr(trial.pair)[0])])
                self.left = self.left - own @ (own.T @ self.left)
        return len(self.waves) > count

    def _candidates(self) -> list[Wave]:
        rows = slice(STEPS_PER_ROW + STEPS_PER_ROW // 2, -STEPS_PER_ROW, STEPS_PER_ROW)
        speed, travel = np.abs(self.motion.speed[rows]), self.motion.travel
        moving, of_row = MOVING, self.prompt.capture_of_row[1:-1]
        if of_row.any():  # a sweep for ripple crawls beside its chirp
            moving = max(min(MOVING, *(np.median(speed[of_row == each]) / 2 for each in np.unique(of_row))), 1e-3)
        left = self.prompt.rows_of(self.weights * self.left[: len(self.weights)]) * np.minimum(speed / moving, 1)
        speeds = np.sort(speed[speed > min(moving, speed.max() / 2)])
        top = self.prompt.lines[-1]
        periods = min(top * travel.length / speeds[int(SLOW_SPEED * len(speeds))], MOST_PERIODS) + 4
        bins = fft.next_fast_len(int(5 * periods), real=True)
        place = ((self.prompt.position[rows] - travel.lowest) / travel.length * bins).astype(np.intp)
        orders = np.arange(int(4 * periods)) * math.tau / 4 / travel.length
        in_view = np.searchsorted(speeds, math.tau * top / (orders + 1e-9)) / len(speeds) + 0.1

        def transform(values: Array) -> Complex:
            return np.asarray(fft.rfft(np.bincount(place, values, bins), 4 * bins)[: len(orders)])

        def peaks(power: Array, count: int) -> list[float]:
            tops = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] > power[2:]))
            tops = tops[tops >= 4 * SETTLED_PERIODS]
            return list(orders[tops[np.argsort(-power[tops])[:count]]].tolist())

        acceleration, pulled = self.motion.acceleration[rows], speed**2 / 2
        inertial = np.abs(transform(left * acceleration) - 1j * orders * transform(left * pulled)) ** 2
        inertial /= acceleration @ acceleration + orders**2 * (pulled @ pulled)
        found = [Wave(order, False, True) for order in peaks(np.abs(transform(left)) ** 2 / in_view, PEAKS)]
        # A mechanism's inertia changes over many samples, so it is not sought among the fine orders.
        found += [Wave(order, True, True) for order in peaks(inertial[in_view > 1.05], 1)]
        found += [Wave(2 * wave.order, True, True) for wave in self.waves[:1] if wave.periodic]
        slow = [self._slow(math.tau * periods / travel.length) for periods in SLOW_PERIODS]
        return found + slow + [wave._replace(in_inertia=True) for wave in slow[::2]]

    def _slow(self, order: float) -> Wave:
        phase = order * self.prompt.position[self.prompt.valid_steps][::STEPS_PER_ROW]
        return Wave(order, False, False, means=(float(np.sin(phase).mean()), float(np.cos(phase).mean())))

    def _best_slow(self, wave: Wave) -> Wave:
        """A swinging arm's gravity nearly cancels its inertia, so an order that is a little off spoils both."""
        waves = [self._slow(wave.order * ratio)._replace(in_inertia=wave.in_inertia) for ratio in SLOW_RATIOS]
        return max(self._tried(waves), key=lambda trial: trial.merit).wave

    def _tried(self, waves: list[Wave]) -> list[_Trial]:
        steps, energy = self.motion.wave_terms(waves), float(self.left @ self.left) + 1e-12
        pairs = self._new(self.prompt.spectrum(steps)).T.reshape(len(waves), 2, -1)
        ridge, trials = np.eye(2) / WAVE_SPREAD**2, []
        for index, (wave, pair) in enumerate(zip(waves, pairs, strict=True)):
            grams, pulls = (pair[:, None] * pair @ self.folds).T, ((pair * self.left) @ self.folds).T[..., None]
            fitted = np.linalg.solve(grams.sum(axis=0) - grams + ridge, pulls.sum(axis=0) - pulls)
            held_out = float((fitted.mT @ (2 * pulls - grams @ fitted)).sum())
            needed = energy * max(self.least_share if wave.periodic else LEAST_SLOW_SHARE, CHANCE / len(self.weights))
            if held_out > needed:
                # What depends on position alone is the same in both directions.
                odd = self._new(self.prompt.spectrum(self.against * steps[:, 2 * index : 2 * index + 2]))
                odd -= pair.T @ np.linalg.solve(pair @ pair.T + ridge, pair @ odd)
                held_out -= float(self.left @ odd @ np.linalg.solve(odd.T @ odd + ridge, odd.T @ self.left))
            if wave.in_inertia and np.linalg.norm(fitted.mean(axis=0)) > self.inertia * (0.9 if wave.periodic else 3):
                held_out = 0.0
            trials.append(_Trial(wave, pair.T, held_out / needed))
        return trials

    def _sharpened(self, wave: Wave) -> Wave:
        """Gauss-Newton on the order. One that could be a whole number of periods a turn is taken as that."""
        travel = self.motion.travel
        lever, spread = (self.prompt.position - travel.mean).astype(np.float32)[:, None], math.inf
        for _ in range(3):
            steps = self.motion.wave_terms([wave])
            columns = self._new(self.prompt.spectrum(np.hstack([steps, lever * steps])))
            sine, cosine = np.linalg.lstsq(columns[:, :2], self.left)[0]
            columns = np.column_stack([columns[:, :2], sine * columns[:, 3] - cosine * columns[:, 2]])
            inverse = np.linalg.pinv(columns.T @ columns)
            change = inverse @ columns.T @ self.left
            spread = 3 * math.sqrt(inverse[2, 2] * np.mean(np.square(self.left - columns @ change)))
            wave = wave._replace(order=wave.order + float(np.clip(change[2], -1 / travel.length, 1 / travel.length)))
        per_turn = self.prompt.band_hz / self.prompt.speed_rad_s
        whole = round(wave.order * per_turn) / per_turn
        if self.prompt.frame == "logged" and abs(whole - wave.order) < 2 * spread < 0.2 / per_turn:
            return wave._replace(order=whole)
        if self.prompt.frame == "logged" and whole * per_turn >= MOTOR_ORDER and 2 * spread < 0.5 / per_turn:
            free, snapped = self._tried([wave, wave._replace(order=whole)])
            if snapped.merit > AS_GOOD * free.merit:
                return snapped.wave
        return wave._replace(order_spread=spread)
