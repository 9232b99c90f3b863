"""From a prompt to the fit that it supports. The rigid fit comes first, and each further term has to improve on it."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from icl_core.identification.fitting.dynamics import LANES
from icl_core.identification.fitting.fit import Fit, Problem, prior
from icl_core.identification.fitting.parameters import AT, LOWEST, RIGID, SEARCHED, SPREAD, TYPICAL
from icl_core.identification.fitting.speed_filter import SpeedFilter
from icl_core.identification.fitting.waves import find_waves
from icl_core.identification.machine import REACH, Machine
from icl_core.identification.physics import SHORT_DELAY
from icl_core.identification.prompt import STEP, Prompt

SEARCH_OMEGAS = np.geomspace(1.0, 19.0, LANES)
SLOW_OMEGAS = np.geomspace(0.12, 0.88, LANES)  # a swinging load, which takes none of the friction
SEARCH_SHARES = (0.2, 0.5, 0.8)  # of the friction, on the load's side
FEWEST_SWINGS = 3.0  # in the capture
SEARCH_GAPS = (0.0015, 0.02)  # the range of first guesses
GAP_SEARCHES = 5
STARTS = 2
SLOW_MOTION = 0.5  # of the band
LATE_S = 0.02
LATE_STARTS = ((1.0, 0.01), (1.2, 0.4), (1.8, 1.0))  # the delay over the plain fit's, and the blur
UNDOINGS = 3
COUPLING_MARGIN = 0.06  # by which a more complex fit must lower the log power of the residual
IN_BAND_MARGIN = 0.5  # a load that resonates inside the band changes the effort grossly, or is not there
GAP_MARGIN = 0.03
RESONANT_MARGIN = 0.5
MOST_RESONANT_DAMPING = 0.35


class Found(NamedTuple):
    problem: Problem  # which has adopted the best fit
    best: Fit
    runner_up: Fit  # coupled if the best is rigid, and the other way round

    def machine(self, fit: Fit) -> Machine:
        """Sticking, cogging and a filter can pass for some give, or for a heavily damped load, but no more."""
        prompt, p = self.problem.prompt, fit.parameters
        is_resonant = (
            fit.coupled
            and self.runner_up.surprise - self.best.surprise > RESONANT_MARGIN
            and math.exp(p.log_antiresonance) < math.tau * REACH * prompt.excited
            and math.exp(p.log_damping) < MOST_RESONANT_DAMPING
        )
        return Machine(prompt, fit.values, fit.coupled, fit.waves, is_resonant)


def search(prompt: Prompt, delay_s: float) -> Found:
    """`delay_s` is a first guess, such as the physics fit's."""
    delay = delay_s * prompt.band_hz
    # After a slow motion most cells may hold only the acceleration's noise, which would shrink the inertia.
    mutings = (False, True) if prompt.excited < SLOW_MOTION else (False,)
    problem, rigid = min((_rigid(prompt.settled(delay), delay, muted) for muted in mutings), key=_left_over)
    tried = [problem.explore(start, rigid, 4) for start in _couplings(problem, rigid)]
    coupled = min(tried, key=lambda fit: fit.surprise + _margin(problem, fit))
    if coupled.surprise < rigid.surprise - _margin(problem, coupled) / 2:
        coupled = _with_best_gap(problem, problem.polish(coupled, 4))
    if coupled.surprise > rigid.surprise - _margin(problem, coupled):
        rigid = problem.polish(rigid, 5)
        if rigid.parameters.inertia < 0:  # the other terms lean on it, so it cannot just be cut off
            problem.has_inertia = False
            rigid = problem.polish(rigid, 5)
        return Found(problem, rigid, coupled)
    coupled = find_waves(problem, coupled)  # the resonance hid some, and may have passed for others
    problem.adopt(coupled)
    return Found(problem, problem.polish(coupled, 5), rigid)


def _left_over(fitted: tuple[Problem, Fit]) -> float:
    return float(np.linalg.norm(fitted[1].residual))


def _margin(problem: Problem, coupled: Fit) -> float:
    in_bands = math.exp(coupled.parameters.log_antiresonance) / math.tau
    return float(np.interp(in_bands, (0.5, 1.0), (IN_BAND_MARGIN, COUPLING_MARGIN)))


def _first_fit(problem: Problem, delay: float, blur: float) -> Fit:
    values = TYPICAL.copy()
    values[[AT.delay, AT.blur, AT.coulomb]] = delay, blur, 0.2
    return problem.refine(Fit(values), 3)


def _late_start(prompt: Prompt, delay: float, muted: bool) -> tuple[Problem, Fit]:
    """A filter hides a part of its delay from a plain fit, so each kind is tried. Its smoothing is then taken out."""
    problem = Problem(prompt.sliding(), muted=muted)
    fits = [problem.refine(_first_fit(problem, delay * longer, blur), 5) for longer, blur in LATE_STARTS]
    fit = min(fits, key=lambda fit: np.linalg.norm(problem.weights[:, 0] * fit.residual))
    for _ in range(UNDOINGS):
        undone = SpeedFilter(fit.parameters.delay, fit.parameters.blur)
        problem = Problem(undone.undone(prompt).sliding(), undone, muted)
        fit = problem.refine(fit, 2)
        problem.reweigh(fit, whiten=False)
        fit = problem.refine(fit, 5)
    return problem, fit


def _rigid(prompt: Prompt, delay: float, muted: bool) -> tuple[Problem, Fit]:
    if _is_late(prompt, delay):
        problem, rigid = _late_start(prompt, delay, muted)
    else:  # a resonance bends the delay of a plain fit, so a short one is believed only half
        problem = Problem(prompt.sliding(), muted=muted)
        rigid = _first_fit(problem, max(delay, 0.0) / 2 + 0.01, TYPICAL[AT.blur])
    problem.reweigh(rigid, whiten=False)
    rigid = find_waves(problem, problem.refine(rigid, 4))
    if rigid.waves:  # they bent the first fit, which in turn bent their orders
        rigid = find_waves(problem, problem.polish(rigid, 4))
    problem.adopt(rigid)
    return problem, problem.polish(rigid, 4)


def _is_late(prompt: Prompt, delay: float) -> bool:
    return delay > min(max(LATE_S * prompt.band_hz, SHORT_DELAY / 3), SHORT_DELAY)


def _couplings(problem: Problem, rigid: Fit) -> list[Fit]:
    """The most promising sprung loads to add to a rigid fit, at different frequencies."""
    problem.reweigh(rigid, whiten=False)
    # A missed resonance bends the rigid fit's delay and friction, so the search leans on them only half.
    values, halved = rigid.values.copy(), [AT.breakaway, AT.log_stribeck, AT.log_presliding, AT.cusp]
    values[halved] = (values + TYPICAL)[halved] / 2
    if problem.undone is None:
        values[AT.delay] = values[AT.delay] / 2 + 0.015
    columns = problem.linearised(values, False)
    omegas = np.array([SLOW_OMEGAS, *[SEARCH_OMEGAS] * len(SEARCH_SHARES)])
    trials = np.tile(values, (*omegas.shape, 1))
    trials[..., AT.log_load_inertia] += math.log(max(values[AT.inertia], 0.05))
    trials[..., AT.log_antiresonance] = np.log(omegas)
    trials[..., AT.log_damping] = math.log(0.13)  # broad enough to be felt between the trial frequencies
    trials[..., AT.load_friction_share] = np.array([0.0, *SEARCH_SHARES])[:, None]
    trials[0, :, AT.log_damping], trials[0, :, AT.load_viscous] = math.log(0.06), 0.0
    changes = columns[:, :1] - np.hstack([problem.misses(batch, True) for batch in trials])

    left = problem.unexplained(np.column_stack([columns[:, 0], changes, columns[:, 1:][:, RIGID]]))
    left, slopes, spread = left[:, : -RIGID.stop], left[:, -RIGID.stop :], SPREAD[RIGID]
    moves = np.linalg.solve(slopes.T @ slopes + np.diag(spread**-2.0), slopes.T @ left)
    left = np.vstack([left - slopes @ moves, moves / spread[:, None]])
    along, energy = left[:, 0] @ left[:, 1:], np.square(left[:, 1:]).sum(axis=0) + 1e-12
    amount = np.clip(along / energy, 0.4, 1.5)
    gain = (2 * amount * along - amount**2 * energy).reshape(omegas.shape)
    gain[omegas * len(problem.velocity) * STEP < math.tau * FEWEST_SWINGS] = -np.inf
    trials[..., AT.log_load_inertia] += np.log(amount).reshape(omegas.shape)
    trials[..., AT.delay] += (moves[AT.delay, 0] - amount * moves[AT.delay, 1:]).reshape(omegas.shape)
    found = []
    for _ in range(STARTS):
        best = np.unravel_index(gain.argmax(), gain.shape)
        found.append(replace(rigid, values=trials[best], coupled=True))
        gain[np.abs(np.log(omegas / omegas[best])) < 0.25] = -np.inf
    return found


def _with_gap(problem: Problem, fit: Fit, rng: Generator) -> Fit:
    """The best of some guesses at backlash.

    A gap looks like a lower, more damped resonance, and small steps cannot trade one for the other.
    """
    problem.reweigh(fit, whiten=False)
    p, (typical, _, highest) = fit.parameters, prior(fit, problem.prompt)
    trials, gap = np.tile(fit.values, (LANES, 1)), p.backlash
    gaps = gap * rng.lognormal(0.2, 0.35, LANES) if gap > 0 else rng.permutation(np.geomspace(*SEARCH_GAPS, LANES))
    stiffer = (gaps - gap) * np.geomspace(0.4, 6, LANES) * math.exp(p.log_antiresonance)
    trials[:, AT.backlash] = gaps
    trials[:, AT.log_antiresonance] += rng.normal(stiffer.clip(-0.3, 1), 0.03)
    trials[:, AT.log_damping] = rng.normal((p.log_damping + typical[AT.log_damping]) / 2, 0.3, LANES)
    trials[:, AT.load_friction_share] += rng.normal(0, 0.1, LANES)
    trials[:, AT.load_viscous] = min(p.load_viscous, typical[AT.load_viscous])
    trials[:, AT.load_gravity] = p.offset / math.exp(p.log_load_inertia)
    trials[:, SEARCHED] = trials.clip(LOWEST, highest)[:, SEARCHED]
    left = problem.unexplained(problem.misses(trials, True))
    return replace(fit, values=trials[np.square(left).sum(axis=0).argmin()])


def _with_best_gap(problem: Problem, fit: Fit) -> Fit:
    """The cost of a rattling load has many hollows, so guessing goes on for as long as it pays."""
    rng = np.random.default_rng(0)
    for _ in range(GAP_SEARCHES):
        gapped = problem.explore(_with_gap(problem, fit, rng), fit, 5)
        if fit.surprise - gapped.surprise < GAP_MARGIN or gapped.values[AT.backlash] < SEARCH_GAPS[0] / 2:
            break
        fit = gapped
    return fit
