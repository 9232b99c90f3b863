"""The physics baseline: inertia, viscous and Coulomb friction, an offset and a delay, by least squares."""

from dataclasses import dataclass

import numpy as np

from icl_core.errors import CaptureError
from icl_core.identification.prompt import CLEAR, STEP, Prompt
from icl_core.signals import Array, FeedforwardTable, Profile
from icl_core.signals.resample import FineMove

REST_SHARE = 1e-3  # of the peak speed: slower than this there is no Coulomb term
TRIAL_DELAYS = np.linspace(-0.12, 0.36, 25)  # in cycles of the band's edge
CLEAR_SHARE = 0.1  # of the current's RMS: a term that carries this much is no accident of the fit
MIN_SIGNIFICANCE = 30.0  # explained energy over the residual energy of one line
NOISE_LIKE_SIGNIFICANCE = 10.0  # over the whole residual, for a speed that cannot be told from noise
OFFSET_RIDGE = 0.01
LOOP_CORNER = 0.3  # in bands; a current error above it moves the speed less and less

# The fields that this fit and the model's findings share, each with its label and format.
TERMS = {
    "inertia_a_s2_rad": ("Inertia", "{value:.3g} {unit}·s²/rad"),
    "coulomb_a": ("Coulomb friction", "{value:.3g} {unit}"),
    "viscous_a_s_rad": ("Viscous friction", "{value:.3g} {unit}·s/rad"),
    "offset_a": ("Offset", "{value:.2g} {unit}"),
    "delay_s": ("Delay", "{thousandths:.1f} ms"),
}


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
        terms = _terms(velocity_rad_s, acceleration_rad_s2, self.rest_rad_s)
        return np.asarray(
            terms @ np.array([self.inertia_a_s2_rad, self.viscous_a_s_rad, self.coulomb_a, self.offset_a])
        )

    def table(self, profile: Profile) -> FeedforwardTable:
        profile = profile.evenly()
        move = FineMove.of(profile, self.step_s, self.delay_s + self.current_lag_s)
        iq_a = move.held(self.current_a(move.step_velocity_rad_s, move.acceleration_rad_s2))
        return FeedforwardTable.of(profile, iq_a, "physics")


def term_rows(fit: object, unit: str) -> list[tuple[str, str]]:
    """A label and a text for each of a fit's `TERMS`."""
    values = ((label, form, getattr(fit, term)) for term, (label, form) in TERMS.items())
    return [(label, form.format(value=value, thousandths=1e3 * value, unit=unit)) for label, form, value in values]


def _terms(velocity: Array, acceleration: Array, rest: float) -> Array:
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
    terms = low_pass * prompt.spectrum(_terms(prompt.step_velocity, prompt.acceleration, REST_SHARE))
    # In a log that runs one way, Coulomb friction and the offset look alike. A faint ridge gives it all to friction.
    ridge = OFFSET_RIDGE * np.linalg.norm(terms[:, 3]) * np.eye(4)[3]
    inverse = np.linalg.pinv(np.vstack([terms, ridge]), rcond=1e-6)[:, :-1]

    def fit(delays: Array) -> tuple[Array, Array]:
        efforts = low_pass * prompt.spectrum(np.column_stack([prompt.delayed_effort(delay) for delay in delays]))
        weights = inverse @ efforts
        return weights, np.square(efforts - terms @ weights).sum(axis=0)

    _, errors = fit(TRIAL_DELAYS)
    best = int(np.clip(errors.argmin(), 1, len(errors) - 2))
    near = slice(best - 1, best + 2)
    fine = np.linspace(TRIAL_DELAYS[best - 1], TRIAL_DELAYS[best + 1], 41)
    delay = fine[np.polyval(np.polyfit(TRIAL_DELAYS[near], errors[near], 2), fine).argmin()]
    weights = fit(np.array([delay]))[0][:, 0]
    if check:
        _check_sense(prompt, terms, delay)
    inertia, viscous, coulomb, offset = weights

    per_speed = prompt.effort_a / prompt.speed_rad_s
    return PhysicsFit(
        float(inertia * per_speed / prompt.band_hz),
        float(viscous * per_speed),
        float(coulomb * prompt.effort_a),
        float(offset * prompt.effort_a),
        float(delay / prompt.band_hz),
        prompt.current_lag_s,
        REST_SHARE * prompt.speed_rad_s,
        STEP / prompt.band_hz,
    )


def _check_sense(prompt: Prompt, terms: Array, delay: float) -> None:
    # A spring or a pendulum can take most of the current. That is no error, unless the travel is only noise.
    low_pass, is_clear = loop_weights(prompt), prompt.clarity.max() > CLEAR
    effort, spring = (low_pass * prompt.spectrum(x) for x in (prompt.delayed_effort(delay), prompt.position))
    columns = np.column_stack([terms, spring * is_clear])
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
