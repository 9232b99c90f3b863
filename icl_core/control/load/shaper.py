"""Input shaping: a move is sent as a few delayed copies, whose ringing cancels."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from icl_core.control.load.mode import frequency_doubt, load_mode
from icl_core.control.metrics import SHORTEST_HOLD_S
from icl_core.control.online.shaping import Mode
from icl_core.control.positioning import moved_after_stop_rad
from icl_core.errors import InputError
from icl_core.identification.machine import Coupling, Machine
from icl_core.signals import Array, Profile
from icl_core.signals.display import MILLISECONDS, Display
from icl_core.signals.spectrum import Complex

SHAPERS = {  # shortest first
    "zv": "ZV shaper",
    "jerk": "jerk time of one cycle",
    "zvd": "ZVD shaper",
    "zvdd": "ZVDD shaper",
}
DOUBT_RANGE = (0.05, 0.25)  # of the frequency; however good the fit, a machine drifts by the first
QUIET = 0.025  # of the ringing: the shortest shaper that leaves no more is chosen
JERK_IMPULSES = 32
RINGING_CYCLES = 2.0  # watched after the end


@dataclass(frozen=True, eq=False)
class Shaper:
    kind: str
    time_s: Array
    shares: Array  # of the move, at each of those delays

    @classmethod
    def of(cls, kind: str, coupling: Coupling) -> Shaper:
        if kind not in SHAPERS:
            raise InputError(f"There is no shaper called {kind!r}. Choose one of {', '.join(SHAPERS)}.")
        mode = Mode.of(coupling)
        if kind == "jerk":
            time_s = np.asarray(np.arange(JERK_IMPULSES) * 2 * mode.half_cycle_s / JERK_IMPULSES, np.float64)
            return cls(kind, time_s, np.full(JERK_IMPULSES, 1 / JERK_IMPULSES))
        # ZV is two impulses half a cycle apart, and each D applies it once more.
        late = math.sqrt(mode.last_share)
        shares = np.polynomial.polynomial.polypow([1 - late, late], len(kind) - 1)
        return cls(kind, np.arange(len(shares), dtype=np.float64) * mode.half_cycle_s, np.asarray(shares, np.float64))

    @classmethod
    def best(cls, coupling: Coupling, doubt: float) -> Shaper:
        shapers = [cls.of(kind, coupling) for kind in SHAPERS]
        return min(shapers, key=lambda shaper: max(shaper.left(coupling, doubt), QUIET))

    def left(self, coupling: Coupling, doubt: float) -> float:
        """The most of an impulse's ringing that remains, while the frequency is off by up to this share."""
        waves = np.exp(np.outer(_poles(coupling, doubt), self.time_s[-1] - self.time_s))
        return float(np.abs(waves @ self.shares).max())

    def applied(self, move: Profile) -> Profile:
        """To an even move, which gains rows at its end."""
        rows, later = np.divmod(self.time_s / move.period_s, 1)
        taps = np.bincount(np.append(rows, rows + 1).astype(int), np.append(1 - later, later) * np.tile(self.shares, 2))

        def shaped(values: Array) -> Array:
            padded = np.pad(values, len(taps) - 1, mode="edge")
            return sum(
                (taps[n] * padded[len(taps) - 1 - n : len(padded) - n] for n in np.flatnonzero(taps)), np.zeros(1)
            )

        time_s = np.append(move.time_s, move.time_s[-1] + move.period_s * np.arange(1, len(taps)))
        longer = Profile(time_s, shaped(move.velocity_rad_s))
        if move.stated_position_rad is None:
            return longer
        apart_rad = shaped(move.stated_position_rad - move.travel_rad)
        return Profile(time_s, longer.velocity_rad_s, stated_position_rad=longer.travel_rad + apart_rad)


@dataclass(frozen=True, eq=False)
class Shaping:
    """Ringing is the load's travel from end to end after a stop, at the worst frequency within the doubt.

    It is predicted for a motor that follows exactly, and without friction.
    """

    move: Profile
    shaper: Shaper | None = None  # None if there is no resonance, and then the move is as it was
    frequency_hz: float = 0.0
    doubt: float = 0.0
    ringing_before_rad: float = 0.0
    ringing_after_rad: float = 0.0

    @classmethod
    def of(cls, machine: Machine, move: Profile, kind: str | None = None) -> Shaping:
        if (coupling := load_mode(machine)) is None:
            return cls(move)
        doubt, move = float(np.clip(2 * frequency_doubt(machine), *DOUBT_RANGE)), move.evenly()
        shaper = Shaper.best(coupling, doubt) if kind is None else Shaper.of(kind, coupling)
        quiet = shaper.applied(move)
        ringing_rad = (_ringing_rad(each, coupling, doubt) for each in (move, quiet))
        return cls(quiet, shaper, float(coupling.antiresonance_hz), doubt, *ringing_rad)

    @property
    def added_s(self) -> float:
        return float(self.shaper.time_s[-1]) if self.shaper else 0.0

    @property
    def sentence(self) -> str:
        return self.describe(Display())

    def as_json(self) -> dict[str, object]:
        figures = ("frequency_hz", "doubt", "added_s", "ringing_before_rad", "ringing_after_rad")
        return {"shaper": self.shaper and self.shaper.kind} | {name: getattr(self, name) for name in figures}

    def describe(self, display: Display) -> str:
        if self.shaper is None:
            return "The capture shows no resonance, so the move is not shaped."
        before, after = (display.distance.text(each, 2) for each in (self.ringing_before_rad, self.ringing_after_rad))
        return (
            f"A {SHAPERS[self.shaper.kind]} for {self.frequency_hz:.3g} Hz ± {100 * self.doubt:.0f} % adds "
            f"{MILLISECONDS.text(self.added_s)}. The load's predicted ringing goes from {before} to {after}."
        )


def _poles(coupling: Coupling, doubt: float) -> Complex:
    omega = math.tau * coupling.antiresonance_hz * (1 + doubt * np.linspace(-1, 1, 5))
    return np.asarray(omega * complex(-coupling.damping, math.sqrt(1 - coupling.damping**2)))


def _ringing_rad(move: Profile, coupling: Coupling, doubt: float) -> float:
    """(s² + 2ζω s + ω²) twist = the motor's acceleration."""
    watched_s = RINGING_CYCLES / coupling.antiresonance_hz + SHORTEST_HOLD_S
    speed = np.pad(move.velocity_rad_s, (0, math.ceil(watched_s / move.period_s)), "edge")
    time_s, changes, worst_rad = (
        np.arange(len(speed), dtype=np.float64) * move.period_s,
        np.diff(speed, prepend=speed[0]),
        0.0,
    )
    for pole in _poles(coupling, doubt).tolist():
        turn = np.exp(pole * move.period_s)
        twist_rad = lfilter([(turn - 1) / (pole * move.period_s)], [1, -turn], changes).imag / pole.imag
        worst_rad = max(worst_rad, moved_after_stop_rad(time_s, speed, twist_rad, 1 / coupling.antiresonance_hz) or 0.0)
    return worst_rad
