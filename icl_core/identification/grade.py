"""How fit a capture is to learn from, and what to change. Time, velocity and current are enough."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from icl_core.signals.arrays import Array, rms
from icl_core.signals.capture import Capture
from icl_core.signals.spectrum import Spectra, noise_level, on_even_grid

Level = Literal["good", "fair", "poor"]
Kind = Literal["clipping", "gaps", "jitter", "weak", "sticking", "oscillation", "reversed", "partial"]

# Each pair is the level of a measure from which a capture is fair, and from which it is poor.
CLIPPED_SHARE = (0.01, 0.1)
MISSING_SHARE = (0.01, 0.1)
JITTER_PERIODS = (0.25, 0.5)
NOISE_SHARE = (0.05, 0.2)  # of the velocity's standard deviation
STUCK_SHARE = (0.1, 0.35)
RINGING_SHARE = (0.15, 0.4)  # of the current's variance

FEWEST_SAMPLES = 100
GAP_PERIODS = 3.0
AT_LIMIT = 0.97
PLATEAU_DEPTHS = (0.005, 0.015)  # of the signal's range; noise on the reading thickens a plateau
PLATEAU_HEIGHT = 0.8  # of the largest magnitude; a lower plateau is a rest or a steady speed
PLATEAU_CONTRAST = 5.0  # samples on the plateau over those just below it; a sine has 2.4
STILL_SPEED = 0.02  # of the peak
SHORTEST_STICK_S = 0.1
PUSH_SHARE = 0.2  # of the current's range, gained while the rotor stands
FEWEST_CYCLES = 4.0  # of the highest excited frequency
RINGING_SEGMENTS = 8
RINGING_ABOVE_MOTION = 4.0  # without a target, only a tone this far above the main motion is taken as unintended
CLEARLY_NEGATIVE = -0.15  # a standardised regression weight or a correlation


@dataclass(frozen=True)
class Finding:
    kind: Kind
    level: Level
    message: str  # what was seen
    advice: str  # what to change


@dataclass(frozen=True)
class Grade:
    findings: tuple[Finding, ...]  # the worst first

    @property
    def level(self) -> Level:
        return self.findings[0].level if self.findings else "good"

    @property
    def warnings(self) -> list[str]:
        return [f"{finding.message} {finding.advice}" for finding in self.findings]

    @property
    def summary(self) -> str:
        if not self.findings:
            return "The capture is good: well excited, evenly sampled, and free of clipping and oscillation."
        return f"The capture is {self.level} ({', '.join(dict.fromkeys(found.kind for found in self.findings))})."


def grade(capture: Capture) -> Grade:
    findings = [*_partial(capture), *_timing(capture)]
    if len(capture) < FEWEST_SAMPLES:
        findings.append(Finding("weak", "poor", f"There are only {len(capture)} samples.", "Record for longer."))
    elif np.ptp(capture.velocity_rad_s) == 0:
        advice = "Check the sensor, then raise the gains or the amplitude."
        findings.append(Finding("weak", "poor", "The velocity never changes.", advice))
    elif np.ptp(capture.iq_a) == 0:
        findings.append(Finding("weak", "poor", "The current never changes.", "Record the measured torque current."))
    else:
        checks: tuple[Callable[[Capture], Iterator[Finding]], ...] = (_reversed, _clipping, _weak, _sticking, _ringing)
        if capture.notes.get("sweep") in ("ripple", "step"):  # these add to a chirp, and need not do its work
            checks = ()
        findings += [finding for check in checks for finding in check(capture)]
    return Grade(tuple(sorted(findings, key=lambda finding: finding.level != "poor")))


def _rated(kind: Kind, measure: float, levels: tuple[float, float], message: str, advice: str) -> Iterator[Finding]:
    if measure >= levels[0]:
        yield Finding(kind, "poor" if measure >= levels[1] else "fair", message, advice)


def _partial(capture: Capture) -> Iterator[Finding]:
    if capture.partial:
        yield Finding("partial", "poor", f"The run was cut short after {capture.duration_s:.1f} s.", "Capture again.")


def _timing(capture: Capture) -> Iterator[Finding]:
    spacing_s = np.diff(capture.time_s)
    gap = spacing_s > GAP_PERIODS * capture.period_s
    missing = float((spacing_s[gap] - capture.period_s).sum()) / capture.duration_s
    message = f"{missing:.0%} of the time has no samples; the longest gap is {1e3 * spacing_s.max():,.0f} ms."
    yield from _rated("gaps", missing, MISSING_SHARE, message, "Check the cable, and close other busy programs.")
    jitter = float(spacing_s[~gap].std()) / capture.period_s
    message = f"The time between samples varies by {jitter:.0%} of a period."
    yield from _rated("jitter", jitter, JITTER_PERIODS, message, "Use a direct USB port, and close busy programs.")


def _plateau_share(values: Array, depth: float) -> float:
    """The share of samples that sit on a flat top or bottom with a sharp edge."""
    share = 0.0
    for inside in (values.max() - values, values - values.min()):
        on, near = np.mean(inside <= depth), np.mean((inside > depth) & (inside <= 2 * depth))
        largest = abs(values[inside.argmin()]) >= PLATEAU_HEIGHT * np.abs(values).max()
        if on > PLATEAU_CONTRAST * near and largest and on * len(values) >= FEWEST_SAMPLES / 10:
            share += float(on)
    return share


def _clipping(capture: Capture) -> Iterator[Finding]:
    if capture.current_limit_a is None:
        share = max(_plateau_share(capture.iq_a, depth * float(np.ptp(capture.iq_a))) for depth in PLATEAU_DEPTHS)
        place = "is flat at its extreme, as if limited,"
    else:
        share, place = float(np.mean(np.abs(capture.iq_a) >= AT_LIMIT * capture.current_limit_a)), "is at its limit"
    message = f"The current {place} for {share:.0%} of the time."
    yield from _rated("clipping", share, CLIPPED_SHARE, message, "Lower the amplitude or the top frequency.")


def _weak(capture: Capture) -> Iterator[Finding]:
    velocity = capture.velocity_rad_s
    noise = noise_level(velocity) / float(velocity.std())
    message = f"Noise is {noise:.0%} of the velocity."
    yield from _rated("weak", noise, NOISE_SHARE, message, "Raise the amplitude, or use a finer sensor.")
    if Spectra(capture).top_hz * capture.duration_s < FEWEST_CYCLES:
        message = "The speed changes too slowly, or too seldom, to show the inertia."
        yield Finding("weak", "poor", message, "Record a chirp, or moves with quicker changes of speed.")
    if min(velocity.max(), -velocity.min()) < 5 * STILL_SPEED * np.abs(velocity).max():
        message = "The motor ran in one direction only, so friction cannot be told from a constant load."
        yield Finding("weak", "fair", message, "Record both directions.")


def _spans(flags: NDArray[np.bool_]) -> NDArray[np.intp]:
    """(N, 2): the start and the end, exclusive, of each run of true values."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def _sticking(capture: Capture) -> Iterator[Finding]:
    """A rest is only a stick if the target asks for motion or, without one, the current is winding up."""
    velocity, target = capture.velocity_rad_s, capture.target_velocity_rad_s
    peak = np.abs(velocity if target is None else target).max()
    still = np.abs(velocity) < STILL_SPEED * peak
    if target is not None:
        still &= np.abs(target) > 2 * STILL_SPEED * peak
    spans = _spans(still)
    spans = spans[(spans[:, 1] - spans[:, 0]) * capture.period_s >= SHORTEST_STICK_S]
    if target is None:
        push_a = PUSH_SHARE * np.ptp(capture.iq_a)
        spans = spans[[_winds_up(capture.iq_a[start:end], push_a) for start, end in spans]]
    share = float((spans[:, 1] - spans[:, 0]).sum()) / len(capture)
    message = f"Friction held the rotor still for {share:.0%} of the time."
    yield from _rated("sticking", share, STUCK_SHARE, message, "Raise the PI gains or the amplitude.")


def _winds_up(iq_a: Array, push_a: float) -> bool:
    """Whether the current moves through the middle of a rest, and not only as the rest begins and ends."""
    edge = len(iq_a) // 6
    return bool(np.ptp(iq_a[edge : len(iq_a) - edge]) > push_a)


def _lasting_power(capture: Capture, values: Array) -> Array:
    """The variance near each frequency that lasts through most of the record. A sweep leaves none."""
    even = on_even_grid(capture, values)
    length = len(even) // RINGING_SEGMENTS
    segments = even[: length * RINGING_SEGMENTS].reshape(RINGING_SEGMENTS, length)
    window = np.hanning(length)
    power = np.abs(np.fft.rfft((segments - segments.mean(axis=1, keepdims=True)) * window)) ** 2
    lobes = np.array([np.convolve(row, np.ones(5), "same") for row in power])
    return np.asarray(np.median(lobes, axis=0) * 2 / (length * np.sum(window**2)))


def _ringing(capture: Capture) -> Iterator[Finding]:
    current = _lasting_power(capture, capture.iq_a) / capture.iq_a.var()
    velocity = _lasting_power(capture, capture.velocity_rad_s)
    frequency_hz = np.linspace(0, 0.5 / capture.period_s, len(current))
    spectra = Spectra(capture)
    if spectra.target is None:
        motion = spectra.power(spectra.velocity) * spectra.frequency_hz
        unasked = frequency_hz > RINGING_ABOVE_MOTION * spectra.frequency_hz[motion.argmax()]
    else:
        assert capture.target_velocity_rad_s is not None
        unasked = velocity > 10 * _lasting_power(capture, capture.target_velocity_rad_s)
    # A tone stands above the spectrum on both sides of it, and broad noise does not.
    index, reach = np.arange(len(current)), 5
    beside = np.maximum(current[np.maximum(index - reach, 0)], current[np.minimum(index + reach, len(index) - 1)])
    tone = np.where(unasked & (current > 4 * beside), current, 0.0)
    message = f"A steady oscillation near {frequency_hz[tone.argmax()]:.3g} Hz makes {tone.max():.0%} of the current."
    yield from _rated("oscillation", float(tone.max()), RINGING_SHARE, message, "Lower the PI gains.")


def _reversed(capture: Capture) -> Iterator[Finding]:
    velocity, target = capture.velocity_rad_s, capture.target_velocity_rad_s
    if target is not None and np.mean(velocity * target) < 3 * CLEARLY_NEGATIVE * rms(velocity) * rms(target):
        advice = "Check the sensor's direction and the sign of the velocity."
        yield Finding("reversed", "poor", "The motor turns against its target.", advice)
        return
    # Averaging over a fraction of the fastest cycle takes out the noise, in which the pair shows the controller.
    width = max(round(0.25 / (Spectra(capture).top_hz * capture.period_s)), 1)
    speed, current = (_block_means(on_even_grid(capture, column), width) for column in (velocity, capture.iq_a))
    if len(speed) < 4 or np.ptp(np.diff(speed)) == 0 or np.ptp(current) == 0:
        return
    causes = np.column_stack([np.gradient(speed), speed + speed.std() * np.sign(speed)])
    weights = np.linalg.lstsq((causes - causes.mean(axis=0)) / causes.std(axis=0), current / current.std())[0]
    if weights.min() < 3 * CLEARLY_NEGATIVE and weights.max() < 0:
        message = "Positive current goes with slowing down: the current or the velocity has a reversed sign."
        yield Finding("reversed", "poor", message, "Flip the sign of one of them.")


def _block_means(values: Array, width: int) -> Array:
    return np.asarray(values[: len(values) // width * width].reshape(-1, width).mean(axis=1))
