"""A ripple map, and how much of it a link can follow."""

import math
from dataclasses import dataclass

NO_CYCLES = 0.42  # of a harmonic in one tick, at which it has faded out
FULL_SHARE = 2 / 3  # of that speed, from which it fades
MOST_BOOST = 1.2  # against the current's lag
FINE_ORDER = 5.0  # a finer one needs the position at every tick


@dataclass(frozen=True)
class Harmonic:
    """The current amplitude_a × sin(order × position + phase_rad) cancels it."""

    order: float  # periods a turn
    amplitude_a: float
    phase_rad: float
    highest_hz: float = math.inf  # whatever the link
    centre_rad: float = 0.0
    reach_rad: float = math.inf  # from there. Unless its order is whole, the phase is lost further away.

    def wave(self, position_rad: float) -> float:
        fade = min(max(2 - abs(position_rad - self.centre_rad) / self.reach_rad, 0.0), 1.0)
        return fade * math.sin(self.order * position_rad + self.phase_rad)


def fading_rad_s(harmonic: Harmonic, rate_hz: float) -> tuple[float, float]:
    """The speed from which it fades, and the one at which it is gone."""
    gone_rad_s = math.tau * min(NO_CYCLES * rate_hz, harmonic.highest_hz) / harmonic.order
    return FULL_SHARE * gone_rad_s, gone_rad_s


def sent_a(harmonic: Harmonic, speed_rad_s: float, rate_hz: float, lag_s: float = 0.0) -> float:
    """The amplitude to send, as holding a value for a tick and the current's lag both weaken it."""
    full_rad_s, gone_rad_s = fading_rad_s(harmonic, rate_hz)
    if (share := min((gone_rad_s - abs(speed_rad_s)) / (gone_rad_s - full_rad_s), 1.0)) <= 0:
        return 0.0
    omega = max(harmonic.order * abs(speed_rad_s), 1e-9)
    half_tick_rad = omega / rate_hz / 2
    return (
        share
        * harmonic.amplitude_a
        * half_tick_rad
        / math.sin(half_tick_rad)
        * min(math.hypot(1, omega * lag_s), MOST_BOOST)
    )
