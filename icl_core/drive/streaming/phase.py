"""Find a ripple's phase again from a short move, out and back at steady speeds.

Whatever is late, the speed's filter or the current, turns the phase one way going out and the other way coming back.
"""

import cmath
import math
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from icl_core.drive.safety.machine import Loop
from icl_core.drive.safety.plan import Plan
from icl_core.drive.safety.ripple import Harmonic
from icl_core.drive.streaming.events import Channel, Chunk
from icl_core.drive.streaming.playback import Playback
from icl_core.drive.tmc9660.motor.axis import Axis
from icl_core.drive.tmc9660.motor.power import energized

FEWEST_SAMPLES = 12  # each way
CLEAR = 4.0  # times its own standard deviation, which leaves the phase within about 15°
LIKE_THE_MAP = (0.4, 2.5)  # times the map's amplitude


@dataclass(frozen=True)
class Probe:
    """One harmonic, and the speed at which the move shows it."""

    harmonic: Harmonic
    speed_rad_s: float
    inertia_a_s2_rad: float  # as the readings show it at that frequency


@dataclass(frozen=True)
class PhaseSearch:
    probes: tuple[Probe, ...]
    loop: Loop
    plan: Plan


def find_turns(axis: Axis, search: PhaseSearch) -> dict[float, float]:
    """By how much the phase of each order that showed clearly differs from the map's."""
    chunks: list[Chunk] = []
    with energized(axis, search.loop):
        Playback(axis, search.loop, chunks.append, search.plan).play()
    speeds, currents, positions = (
        [(time_s, value) for chunk in chunks for channel, time_s, value, _ in chunk.stamped if channel == wanted]
        for wanted in (Channel.VELOCITY, Channel.CURRENT, Channel.POSITION)
    )
    turns = {}
    for probe in search.probes:
        ways: dict[bool, list[tuple[float, float]]] = {False: [], True: []}
        for (before_s, before), (after_s, after) in pairwise(speeds):
            due = search.plan.at(before_s)
            if due and math.isclose(abs(due[0]), probe.speed_rad_s, rel_tol=0.01):
                at_s = (before_s + after_s) / 2 - search.loop.filter_delay_s
                left_a = _between(currents, at_s) - probe.inertia_a_s2_rad * (after - before) / (after_s - before_s)
                ways[due[0] > 0].append((probe.harmonic.order * _between(positions, at_s), left_a))
        if min(map(len, ways.values())) >= FEWEST_SAMPLES:
            (back, back_doubt), (out, out_doubt) = map(_phasor, ways.values())
            found, mapped = (back + out) / 2, cmath.rect(probe.harmonic.amplitude_a, probe.harmonic.phase_rad)
            is_clear = abs(found) > CLEAR * math.hypot(back_doubt, out_doubt) / 2
            if is_clear and LIKE_THE_MAP[0] < abs(found / mapped) < LIKE_THE_MAP[1]:
                turns[probe.harmonic.order] = cmath.phase((back / abs(back) + out / abs(out)) / mapped)
    return turns


def turned(harmonics: Sequence[Harmonic], turns: dict[float, float], here_rad: float) -> tuple[Harmonic, ...]:
    """The harmonics whose phase is known again: those that were found, and their whole multiples."""
    known = []
    for harmonic in harmonics:
        bases = [order for order in turns if abs(math.remainder(harmonic.order / order, 1)) < 1e-6 < harmonic.order]
        if bases:
            turn_rad = turns[max(bases)] * harmonic.order / max(bases)
            known.append(replace(harmonic, phase_rad=harmonic.phase_rad + turn_rad, centre_rad=here_rad))
    return tuple(known)


def lost_phases(wanted: Sequence[Harmonic], found: Sequence[Harmonic]) -> str | None:
    lost = [f"{each.order:.4g}" for each in wanted if each.order not in {known.order for known in found}]
    if not lost:
        return None
    return (
        f"The phase of the ripple of order {', '.join(lost)} could not be found again, so that is left out: "
        "in the wrong phase it would double. Capture the ripple again."
    )


def _between(series: list[tuple[float, float]], time_s: float) -> float:
    row = min(max(bisect(series, (time_s, 0.0)), 1), len(series) - 1)
    (before_s, before), (after_s, after) = series[row - 1 : row + 1]
    return before + (after - before) * (time_s - before_s) / (after_s - before_s)


def _phasor(samples: list[tuple[float, float]]) -> tuple[complex, float]:
    """Least squares of constant + amplitude × sin(angle + phase): that phasor, and its standard deviation."""
    count = len(samples)
    waves, values = [cmath.exp(-1j * angle) for angle, _ in samples], [value for _, value in samples]
    mean_wave, mean_value = sum(waves) / count, sum(values) / count
    waves, values = [each - mean_wave for each in waves], [each - mean_value for each in values]
    power, skew = sum(abs(each) ** 2 for each in waves), sum(each**2 for each in waves)
    if (least := power - abs(skew)) < 0.1 * count:  # the rotor stuck, or hardly covered a period
        return 1.0, math.inf
    pull = sum(wave * value for wave, value in zip(waves, values, strict=True))
    fit = 2 * (power * pull - skew * pull.conjugate()) / (power**2 - abs(skew) ** 2)
    left = sum((value - (fit * wave.conjugate()).real) ** 2 for wave, value in zip(waves, values, strict=True))
    return 1j * fit, math.sqrt(2 * left / count / least)
