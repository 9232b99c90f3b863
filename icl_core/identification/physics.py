"""The physics baseline: inertia, viscous and Coulomb friction, an offset and a delay, by least squares."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from icl_core.errors import CaptureError
from icl_core.identification.prompt import CLEAR, STEP, Prompt
from icl_core.signals import Array, FeedforwardTable, Profile
from icl_core.signals.mechanical import Mechanics
from icl_core.signals.resample import FineMove

REST_SHARE = 1e-3  # of the peak speed: slower than this there is no Coulomb term
EARLIEST_DELAY, SHORT_DELAY, LONGEST_DELAY = -0.12, 0.36, 3.5  # in cycles of the band's edge
EARLIEST_DELAY_S, USUAL_DELAY_S, LONGEST_DELAY_S = -0.015, 0.01, 0.2
DELAY_COST = 0.03  # in the log of the residual's energy, as are the next
LONG_DELAY_COST = 0.7  # a resonance turns the phase too, and a long delay would mimic a part of that
SPRING_COST = 1.5  # a factor on the residual's energy
CLEAR_SHARE = 0.1  # of the current's RMS: a term that carries this much is no accident of the fit
MIN_SIGNIFICANCE = 30.0  # explained energy over the residual energy of one line
NOISE_LIKE_SIGNIFICANCE = 10.0  # over the whole residual, for a speed that cannot be told from noise
POOR_FIT = 0.4  # of the effort's variance, left unexplained
OFFSET_RIDGE = 0.01
LOOP_CORNER = 0.3  # in bands; a current error above it moves the speed less and less

# The fields that this fit and the model's findings share.
TERMS = ("inertia_a_s2_rad", "coulomb_a", "viscous_a_s_rad", "offset_a", "delay_s")


@dataclass(frozen=True)
class PhysicsFit:
    """i_q(t - delay) = inertia × acceleration + viscous × speed + Coulomb × sign(speed) + offset."""

    inertia_a_s2_rad: float
    viscous_a_s_rad: float
    coulomb_a: float
    offset_a: float
    delay_s: float  # from the current to the reported speed
    current_lag_s: float  # from a write to the current
    rest_rad_s: float
    step_s: float

    def current_a(self, velocity_rad_s: Array, acceleration_rad_s2: Array) -> Array:
        terms = rigid_terms(velocity_rad_s, acceleration_rad_s2, self.rest_rad_s)
        return np.asarray(
            terms @ np.array([self.inertia_a_s2_rad, self.viscous_a_s_rad, self.coulomb_a, self.offset_a])
        )

    def table(self, profile: Profile) -> FeedforwardTable:
        profile = profile.evenly()
        move = FineMove.of(profile, self.step_s, self.delay_s + self.current_lag_s)
        iq_a = move.held(self.current_a(move.step_velocity_rad_s, move.acceleration_rad_s2))
        return FeedforwardTable.of(profile, iq_a, "physics")


def term_rows(fit: object, units: Mechanics) -> list[tuple[str, str]]:
    """A label and a text for each of a fit's `TERMS`."""
    inertia, coulomb, viscous, offset, delay_s = (getattr(fit, term) for term in TERMS)
    return [
        ("Inertia", units.text(inertia, "rad/s²")),
        ("Coulomb friction", units.text(coulomb)),
        ("Viscous friction", units.text(viscous, "rad/s")),
        ("Offset", units.text(offset, digits=2)),
        ("Delay", f"{1e3 * delay_s:.1f} ms"),
    ]


def rigid_terms(velocity: Array, acceleration: Array, rest: float) -> Array:
    direction = np.sign(velocity) * (np.abs(velocity) > rest)
    return np.column_stack([acceleration, velocity, direction, np.ones_like(velocity)])


def loop_weights(prompt: Prompt) -> Array:
    """How much a current error in each cell matters: roughly as it would move the speed, and only within the band."""
    return 1 / (1 + prompt.frequency**8) / np.hypot(1, prompt.frequency / LOOP_CORNER)


def fit_physics(prompt: Prompt, *, check: bool = True) -> PhysicsFit:
    """Both sides pass the same zero-phase low-pass: above the excited band, noise would bias the fit.

    With `check`, raises `CaptureError` if the motion explains none of the current, or a sign is reversed.
    """
    low_pass = loop_weights(prompt)[:, None]
    steps = np.column_stack([rigid_terms(prompt.step_velocity, prompt.acceleration, REST_SHARE), prompt.position])
    steps[:, -1] -= prompt.position.mean()
    columns = low_pass * prompt.spectrum(steps)
    delay = _delay(prompt, columns, low_pass)
    if (settled := prompt.settled(delay)) is not prompt:
        prompt, columns = settled, low_pass * settled.spectrum(steps)
    effort = low_pass * prompt.delayed_effort(np.array([delay]))
    if check:
        _check_sense(prompt, columns, effort[:, 0])
    terms, constant = columns[:, :4], columns[:, 3:4]
    weights, left = least_squares(terms, effort)
    if left > POOR_FIT * least_squares(constant * np.eye(4)[3], effort)[1]:
        # What it cannot explain is then large, and would be passed to the inertia where the weights let go.
        even = (1 / (1 + (prompt.frequency / 2) ** 8))[:, None] / low_pass
        terms, effort = even * terms, even * effort
        weights = least_squares(terms, effort)[0]
    if weights[0] < 0:  # a negative inertia would push against every change of speed
        weights = least_squares(terms * [0, 1, 1, 1], effort)[0]
    inertia, viscous, coulomb, offset = weights[:, 0]

    per_speed = prompt.effort_a / prompt.speed_rad_s
    return PhysicsFit(
        float(inertia * per_speed / prompt.band_hz),
        float(viscous * per_speed),
        float(coulomb * prompt.effort_a),
        float(offset * prompt.effort_a),
        delay / prompt.band_hz,
        prompt.current_lag_s(delay),
        REST_SHARE * prompt.speed_rad_s,
        STEP / prompt.band_hz,
    )


def least_squares(terms: Array, efforts: Array) -> tuple[Array, Array]:
    """For each column of efforts, the weights of terms that start as `rigid_terms` do, and the energy left."""
    # In a log that runs one way, Coulomb friction and the offset look alike. A faint ridge gives it all to friction.
    ridge = OFFSET_RIDGE * np.linalg.norm(terms[:, 3]) * np.eye(terms.shape[1])[3]
    sizes = np.linalg.norm(terms, axis=0) + 1e-300
    weights = (np.linalg.pinv(np.vstack([terms, ridge]) / sizes, rcond=1e-6)[:, :-1] / sizes[:, None]) @ efforts
    return weights, np.square(efforts - terms @ weights).sum(axis=0) + 1e-300


def _delay(prompt: Prompt, columns: Array, low_pass: Array) -> float:
    """In cycles. A delay has to earn its length, as on a slow or simple motion it can pass for inertia or friction."""
    longest = np.clip(LONGEST_DELAY_S * prompt.band_hz, SHORT_DELAY, LONGEST_DELAY)
    trials = np.append(np.arange(EARLIEST_DELAY, SHORT_DELAY, 0.04), np.arange(SHORT_DELAY, longest + 0.08, 0.08))
    efforts, delays = low_pass * prompt.delayed_effort(trials), np.arange(trials[0], trials[-1], 0.002)
    rigid, sprung = (CubicSpline(trials, least_squares(terms, efforts)[1]) for terms in (columns[:, :4], columns))
    errors = np.minimum(rigid(delays), SPRING_COST * sprung(delays))
    cost = np.log(errors.clip(1e-9 * errors.max())) + LONG_DELAY_COST * (delays > SHORT_DELAY)
    cost[delays < EARLIEST_DELAY_S * prompt.band_hz] = np.inf
    cost += DELAY_COST * np.log1p((delays / prompt.band_hz / USUAL_DELAY_S) ** 2)
    return float(delays[cost.argmin()])


def _check_sense(prompt: Prompt, columns: Array, effort: Array) -> None:
    # A spring or a pendulum can take most of the current. That is no error, unless the travel is only noise.
    low_pass, is_clear = loop_weights(prompt), prompt.clarity.max() > CLEAR
    terms = columns[:, :4]
    columns = columns if is_clear else terms
    weights = np.linalg.lstsq(columns, effort, rcond=1e-6)[0]
    error, lines = float(np.square(effort - columns @ weights).sum()), float(low_pass @ low_pass)
    constant = terms[:, 3] / np.linalg.norm(terms[:, 3])
    varying = terms[:, :3] - np.outer(constant, constant @ terms[:, :3])
    explained = float(np.square(varying @ weights[:3]).sum())
    if explained < (min(MIN_SIGNIFICANCE / lines, 1.0) if is_clear else NOISE_LIKE_SIGNIFICANCE) * error:
        raise CaptureError(
            "The motor never moved in this capture, or its current has nothing to do with its speed. "
            "Raise the PI gains or the current limit, and check that the right signals were recorded."
        )
    clear = CLEAR_SHARE * np.sqrt(explained + error)
    inertial = weights[0] * np.linalg.norm(varying[:, 0])
    friction = varying[:, 1:] @ weights[1:3] @ varying[:, 1] / np.linalg.norm(varying[:, 1])
    if inertial < 0 and friction < 0 and np.hypot(inertial, friction) > clear:
        raise CaptureError(
            "Speed and current have opposite signs in this capture: inertia and friction both come out negative. "
            "Check the sensor's direction, or import it with --flip-current."
        )
