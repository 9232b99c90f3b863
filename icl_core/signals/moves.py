"""Moves as a few editable numbers. All but a list of points go from rest to rest."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from icl_core.errors import InputError
from icl_core.signals.arrays import Array
from icl_core.signals.limits import Limits
from icl_core.signals.profile import Profile

RATE_HZ = 1000.0
REST_S = 0.25
SPEED_SHARE = 0.6  # of the limit, which leaves room for the overshoot of an untuned PI
TRAVEL_SHARE = 0.6  # of the travel, which leaves room to stop


class Parameter(NamedTuple):
    name: str
    label: str
    quantity: Literal["speed", "position", "acceleration", "time", "frequency", "count", "flag"]
    allowed: Literal["not zero", "above zero", "zero or more"] = "above zero"


_PARAMETERS = {
    parameter.name: parameter
    for parameter in (
        Parameter("speed_rad_s", "Speed", "speed", "not zero"),
        Parameter("distance_rad", "Distance", "position", "not zero"),
        Parameter("acceleration_rad_s2", "Acceleration", "acceleration"),
        Parameter("ramp_s", "Ramp time", "time"),
        Parameter("rise_s", "Rise time", "time"),
        Parameter("jerk_s", "Jerk time", "time"),
        Parameter("hold_s", "Hold time", "time", "zero or more"),
        Parameter("rest_s", "Rest time", "time", "zero or more"),
        Parameter("frequency_hz", "Frequency", "frequency"),
        Parameter("cycles", "Cycles", "count"),
        Parameter("and_back", "And back", "flag", "zero or more"),
    )
}


def parameters(move: type[Move]) -> list[Parameter]:
    """What a form for this kind of move shows. A list of points has a table instead."""
    return [_PARAMETERS[field.name] for field in fields(move) if field.name in _PARAMETERS]


@dataclass(frozen=True)
class _Shape(ABC):
    kind: ClassVar[str]

    def __post_init__(self) -> None:
        for field in fields(self):
            value, (_, name, _, allowed) = getattr(self, field.name), _PARAMETERS[field.name]
            fits = {"not zero": value != 0, "above zero": value > 0, "zero or more": value >= 0}[allowed]
            if not (fits and math.isfinite(value)):
                raise InputError(f"The move's {name.lower()} must be finite and {allowed}, not {value:g}.")

    @abstractmethod
    def profile(self, rate_hz: float = RATE_HZ) -> Profile: ...


def _strokes(
    velocity: Callable[[Array], Array], stroke_s: float, rest_s: float, and_back: bool, rate_hz: float
) -> Profile:
    """Rest, one stroke, rest and perhaps its mirror image. `velocity` is zero outside 0 to `stroke_s`."""
    duration_s = rest_s + (stroke_s + rest_s) * (2 if and_back else 1)
    time_s = Profile(np.array([0, duration_s]), np.zeros(2)).resampled(rate_hz).time_s
    back = velocity(time_s - stroke_s - 2 * rest_s) if and_back else 0.0
    return Profile(time_s, velocity(time_s - rest_s) - back)


def _plateau(speed_rad_s: float, ramp_s: float, hold_s: float, rest_s: float, back: bool, rate_hz: float) -> Profile:
    corners_s = np.cumsum([0, ramp_s, hold_s, ramp_s])
    speeds = [0, speed_rad_s, speed_rad_s, 0]
    return _strokes(lambda time_s: np.interp(time_s, corners_s, speeds), corners_s[-1], rest_s, back, rate_hz)


def _point_to_point(distance_rad: float, speed_rad_s: float, acceleration_rad_s2: float) -> tuple[float, float, float]:
    """Signed peak speed, ramp time and hold time. A short move never reaches the speed."""
    peak_rad_s = min(abs(speed_rad_s), math.sqrt(abs(distance_rad)) * math.sqrt(acceleration_rad_s2))
    ramp_s = peak_rad_s / acceleration_rad_s2
    return math.copysign(peak_rad_s, distance_rad), ramp_s, max(abs(distance_rad) / peak_rad_s - ramp_s, 0.0)


@dataclass(frozen=True)
class Ramp(_Shape):
    kind = "ramp"
    speed_rad_s: float
    ramp_s: float
    hold_s: float
    rest_s: float = REST_S
    and_back: bool = True

    def profile(self, rate_hz: float = RATE_HZ) -> Profile:
        return _plateau(self.speed_rad_s, self.ramp_s, self.hold_s, self.rest_s, self.and_back, rate_hz)


@dataclass(frozen=True)
class Step(_Shape):
    """A true step would need infinite current, so it has a short rise."""

    kind = "step"
    speed_rad_s: float
    hold_s: float
    rise_s: float = 0.05
    rest_s: float = REST_S
    and_back: bool = True

    def profile(self, rate_hz: float = RATE_HZ) -> Profile:
        return _plateau(self.speed_rad_s, self.rise_s, self.hold_s, self.rest_s, self.and_back, rate_hz)


@dataclass(frozen=True)
class Trapezoid(_Shape):
    """The distance's sign sets the direction."""

    kind = "trapezoid"
    distance_rad: float
    speed_rad_s: float
    acceleration_rad_s2: float
    rest_s: float = REST_S
    and_back: bool = True

    def profile(self, rate_hz: float = RATE_HZ) -> Profile:
        shape = _point_to_point(self.distance_rad, self.speed_rad_s, self.acceleration_rad_s2)
        return _plateau(*shape, self.rest_s, self.and_back, rate_hz)


@dataclass(frozen=True)
class SCurve(_Shape):
    """A trapezoid averaged over `jerk_s`, which keeps its distance and bounds its jerk."""

    kind = "s-curve"
    distance_rad: float
    speed_rad_s: float
    acceleration_rad_s2: float
    jerk_s: float = 0.1
    rest_s: float = REST_S
    and_back: bool = True

    def profile(self, rate_hz: float = RATE_HZ) -> Profile:
        peak_rad_s, ramp_s, hold_s = _point_to_point(self.distance_rad, self.speed_rad_s, self.acceleration_rad_s2)

        def rise(time_s: Array) -> Array:
            """From 0 to 1: the mean of a straight rise over the last `jerk_s`."""
            late, early = np.clip(time_s, 0, ramp_s), np.clip(time_s - self.jerk_s, 0, ramp_s)
            area_s: Array = (late**2 - early**2) / (2 * ramp_s) + np.clip(time_s - ramp_s, 0, self.jerk_s)
            return area_s / self.jerk_s

        def velocity(time_s: Array) -> Array:
            return peak_rad_s * (rise(time_s) - rise(time_s - ramp_s - hold_s))

        return _strokes(velocity, 2 * ramp_s + hold_s + self.jerk_s, self.rest_s, self.and_back, rate_hz)


@dataclass(frozen=True)
class Sine(_Shape):
    kind = "sine"
    speed_rad_s: float
    frequency_hz: float
    cycles: int = 3
    rest_s: float = REST_S

    def profile(self, rate_hz: float = RATE_HZ) -> Profile:
        stroke_s = self.cycles / self.frequency_hz

        def velocity(time_s: Array) -> Array:
            moving = (time_s > 0) & (time_s < stroke_s)
            return np.where(moving, self.speed_rad_s * np.sin(math.tau * self.frequency_hz * time_s), 0.0)

        return _strokes(velocity, stroke_s, self.rest_s, False, rate_hz)


@dataclass(frozen=True)
class Points(_Shape):
    """Corners that straight lines join."""

    kind = "points"
    time_s: tuple[float, ...]
    velocity_rad_s: tuple[float, ...]

    def __post_init__(self) -> None:
        self._corners()

    def _corners(self) -> Profile:
        return Profile(np.array(self.time_s), np.array(self.velocity_rad_s))

    def profile(self, rate_hz: float = RATE_HZ) -> Profile:
        return self._corners().resampled(rate_hz)


Move = Ramp | Step | Trapezoid | SCurve | Sine | Points
MOVES: dict[str, type[Move]] = {move.kind: move for move in (Ramp, Step, Trapezoid, SCurve, Sine, Points)}

# Fast and slow strokes each way. The second half retraces the first, so the axis stays on one side of its start.
_DEFAULT_TIME_S = (0.0, 0.2, 0.45, 0.8, 1.0, 1.3, 1.6, 1.75, 1.9, 2.1, 2.25, 2.4, 2.7, 3.0, 3.2, 3.55, 3.8, 4.0)
_DEFAULT_SPEEDS = (0.0, 0.0, 1.0, 1.0, 0.3, 0.3, -0.5, -0.5, 0.0, 0.0, 0.5, 0.5, -0.3, -0.3, -1.0, -1.0, 0.0, 0.0)

_PRESETS: dict[str, Callable[[float], Move]] = {  # each is linear in its signed peak speed
    "ramp": lambda peak: Ramp(peak, ramp_s=0.4, hold_s=0.5),
    "step": lambda peak: Step(peak / 2, hold_s=0.8),
    "trapezoid": lambda peak: Trapezoid(peak, abs(peak), abs(peak) / 0.25),
    "s-curve": lambda peak: SCurve(peak, abs(peak), abs(peak) / 0.25),
    "sine": lambda peak: Sine(peak, frequency_hz=1.0),
    "points": lambda peak: Points(_DEFAULT_TIME_S, tuple(peak * share for share in _DEFAULT_SPEEDS)),
}


def preset(kind: str, limits: Limits, max_acceleration_rad_s2: float | None = None) -> Move:
    """A move of this kind that is well inside the limits, and heads for the side with more room."""
    if kind not in _PRESETS:
        raise InputError(f"There is no move called {kind!r}. Choose one of {', '.join(_PRESETS)}.")
    unit = _PRESETS[kind](1.0).profile()
    low_rad, high_rad = limits.travel_rad or (-math.inf, math.inf)
    bounds = [
        SPEED_SHARE * limits.max_speed_rad_s,
        TRAVEL_SHARE * max(high_rad, -low_rad) / unit.position_rad.max(),
        (max_acceleration_rad_s2 or math.inf) * unit.period_s / np.abs(np.diff(unit.velocity_rad_s)).max(),
    ]
    return _PRESETS[kind](math.copysign(min(bounds), 1 if high_rad >= -low_rad else -1))


def default_move(limits: Limits, max_acceleration_rad_s2: float | None = None) -> Move:
    """Four seconds of ramps, reversals and rests that end where they began."""
    return preset("points", limits, max_acceleration_rad_s2)
