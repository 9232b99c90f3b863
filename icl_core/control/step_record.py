"""What a fast record of steps in the current shows: a resonance above the chirp's band, or which ones there are not.

With one mode, the unfiltered speed is   (1 / J s) (1 + r s² / (s² + 2ζω s + ω²))   times the current,
where r is the load's inertia over the motor's. For each ω and ζ that is linear in r.
"""

import math
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

from icl_core.control.plant import FREQUENCY_DOUBT, LOAD_SHARES, LinearPlant, LoopModel
from icl_core.errors import CaptureError
from icl_core.identification.fitting.parameters import AT, HIGHEST, LARGEST_LOAD_SHARE
from icl_core.identification.machine import Machine
from icl_core.signals import Array, Capture
from icl_core.signals.arrays import integrate

FEWEST_ROWS, MOST_ROWS = 100, 20_000
TOP_SHARE = 0.3  # of the record's rate
FREQUENCY_STEP = 1.02
DAMPINGS = (0.02, 0.045, 0.1, 0.2, 0.4)  # at the resonance; the first is not assumed of a mode that was not seen
INERTIA_DOUBT = 0.05
MOST_APART = 3.0  # the inertias of the chirp and of the steps, which a resonance near the steps' own pace parts
DRIFT_TERMS = 4  # of a polynomial in time, for friction
NOISE_LINES = 0.04  # of all lines, over which the noise's power is smoothed
FIT_SLACK, MODEL_SLACK = 25.0, 0.1  # a mode is ruled out beyond this misfit, plus this share of what the best explains
CLEAR = 100.0  # of misfit, which a mode has to explain
LEAST_SHARE = 0.1
DOUBTS = (0.1, 0.04, 0.4)  # of a seen mode's inertia, frequency and damping, as shares
AGREEMENT = 0.1


@dataclass(frozen=True)
class StepEvidence:
    seen: LinearPlant | None  # None if the machine answered as a rigid one
    plausible: tuple[LinearPlant, ...]
    top_hz: float

    @classmethod
    def of(cls, record: Capture, swept: Machine, from_hz: float) -> StepEvidence | None:
        """For a machine whose chirp reached `from_hz`. None if that chirp passed through its antiresonance already."""
        if swept.coupling and swept.coupling.antiresonance_hz <= from_hz:
            return None
        inertia = swept.inertia_a_s2_rad
        if not FEWEST_ROWS <= len(record) <= MOST_ROWS or (top_hz := TOP_SHARE / record.period_s) < 2 * from_hz:
            raise CaptureError("The record of steps is too short, too long or too slow. Record it again.")
        frequencies_hz = from_hz * FREQUENCY_STEP ** np.arange(math.log(top_hz / from_hz, FREQUENCY_STEP))
        modes = list(product(frequencies_hz.tolist(), DAMPINGS))
        ratios, sharpness, explained = _fit(record, inertia, modes)
        best = int(explained.argmax())

        def plant(at: int, ratio: float) -> LinearPlant:
            stiff = math.sqrt(1 / (1 + ratio))
            return LinearPlant(inertia, ratio / (1 + ratio), modes[at][0] * stiff, modes[at][1] * stiff)

        # Each mode that fits about as well as the best one, with the heaviest load at which it does.
        spare = FIT_SLACK + MODEL_SLACK * explained[best] - (explained[best] - explained)
        most = max(_ratio(LOAD_SHARES[-1]), ratios[best])
        heaviest = np.minimum(ratios + np.sqrt(spare.clip(0) / sharpness), most)
        others = [plant(at, heaviest[at]) for at in np.flatnonzero(spare > 0).tolist() if modes[at][1] > DAMPINGS[0]]
        found = plant(best, float(ratios[best]))
        if explained[best] < CLEAR or found.load_share < LEAST_SHARE:
            return cls(None, tuple(others), top_hz)
        drifted = [
            replace(found, antiresonance_hz=factor * found.antiresonance_hz, damping=0.7 * found.damping)
            for factor in FREQUENCY_DOUBT
        ]
        return cls(found, (*drifted, *others), top_hz)

    def in_loop(self, loop: LoopModel) -> LoopModel:
        best = self.seen or LinearPlant(loop.best.inertia_a_s2_rad)
        return replace(loop, best=best, plausible=(best, *self.plausible), top_hz=self.top_hz)

    def in_machine(self, machine: Machine) -> Machine:
        """With the mode that was seen, unless the chirp agrees on it, or it is too fast to matter to a table."""
        swept_hz = machine.coupling.antiresonance_hz if machine.coupling else math.inf
        if self.seen is None or abs(swept_hz / self.seen.antiresonance_hz - 1) < AGREEMENT:
            return machine
        log_antiresonance = math.log(math.tau * self.seen.antiresonance_hz / machine.prompt.band_hz)
        if log_antiresonance > HIGHEST[AT.log_antiresonance]:
            return machine
        values, at = machine.values.copy(), [AT.log_load_inertia, AT.log_antiresonance, AT.log_damping]
        values[at] = math.log(self.seen.load_share * values[AT.inertia]), log_antiresonance, math.log(self.seen.damping)
        covariance = None if machine.covariance is None else machine.covariance.copy()
        if covariance is not None:
            covariance[at, :] = covariance[:, at] = 0.0
            covariance[at, at] = np.square(DOUBTS)
        return replace(machine, values=values, coupled=True, resonant=True, covariance=covariance)


def _ratio(share: float) -> float:
    return share / (1 - share)


def _fit(record: Capture, inertia: float, modes: list[tuple[float, float]]) -> tuple[Array, Array, Array]:
    """For each mode: the best r, how sharply the misfit rises with its square, and how much misfit it explains."""
    step_s, rows = record.period_s, len(record)
    pushed = (record.iq_a - record.iq_a[:8].mean()) / inertia
    rigid = integrate(record.time_s, pushed)
    answered = np.linalg.lstsq(np.column_stack([rigid, np.vander(np.arange(rows) / rows, 2)]), record.velocity_rad_s)[
        0
    ][0]
    if not 1 / MOST_APART < answered < MOST_APART:
        raise CaptureError("The record of steps shows another inertia than the chirp. Capture this machine again.")

    # The speed is a difference of counts, so its noise rises with frequency: summing makes that about even.
    def lines(columns: Array) -> Array:
        return np.asarray(fft.dct(np.cumsum(columns, axis=0), axis=0, norm="ortho"))

    def ringing(frequency_hz: float, damping: float) -> Array:
        pole = math.tau * frequency_hz * complex(-damping, math.sqrt(1 - damping**2))
        swing = lfilter([step_s], [1, -np.exp(pole * step_s)], pushed) - pushed * step_s / 2
        return np.asarray((pole * swing).imag / pole.imag)

    drift = np.polynomial.legendre.legvander(np.linspace(-1, 1, rows), DRIFT_TERMS - 1)
    # The first count is unknown, and the current may be read a little earlier or later than it.
    others = lines(np.column_stack([rigid, pushed * step_s, np.eye(rows, 1), drift]))
    left, swings = lines(record.velocity_rad_s - rigid), lines(np.transpose([ringing(*mode) for mode in modes]))
    noise = np.full(rows, np.std(left[rows // 2 :]) + np.finfo(float).eps * np.abs(left).max())
    for _ in range(3):  # whatever is left over, such as cogging, sets the weights of the next pass
        basis = np.linalg.qr(np.vstack([others / noise[:, None], np.eye(1, others.shape[1]) / INERTIA_DOUBT]))[0]
        weighed = np.vstack([np.column_stack([left, swings]) / noise[:, None], np.zeros(len(modes) + 1)])
        weighed -= basis @ (basis.T @ weighed)
        target, columns = weighed[:, 0], weighed[:, 1:]
        sharpness, shared = np.square(columns).sum(axis=0) + np.finfo(float).tiny, target @ columns
        ratios = (shared / sharpness).clip(0, _ratio(LARGEST_LOAD_SHARE))
        explained = ratios * (2 * shared - ratios * sharpness)
        residual = (target - ratios[explained.argmax()] * columns[:, explained.argmax()])[:-1] * noise
        noise = np.sqrt(gaussian_filter1d(residual**2, NOISE_LINES * rows / 4)) + 1e-3 * noise
    return ratios, sharpness, explained
