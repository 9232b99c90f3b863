"""Moves as a few editable numbers. All but a list of points go from rest to rest."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import ClassVar, Literal, NamedTuple

import numpy as np
lazy from scipy.interpolate import CubicHermiteSpline, PchipInterpolator

from icl_core.errors import InputError
from icl_core.signals.arrays import Array
from icl_core.signals.limits import Limits
from icl_core.signals.profile import Profile

RATE_HZ = 1000.0
REST_S = 0.25
FEWEST_ROWS = 4  # of a positioning stroke
SPEED_SHARE = 0.6  # of the limit, which leaves room for the overshoot of an untuned PI
TRAVEL_SHARE = 0.6  # of the travel, which leaves room to stop
RAMP_SHARE = 1 / 4  # of a timed stroke, for each change of speed; the peak speed is then 4/3 of the mean
JERK_SHARE = 1 / 16  # of a timed stroke, for each change of acceleration


class Parameter(NamedTuple):
    name: str
    label: str
    quantity: Literal["speed", "position", "acceleration", "jerk", "time", "frequency", "count", "flag"]
    allowed: Literal["not zero", "above zero", "zero or more", "any"] = "above zero"


_PARAMETERS = {
    parameter.name: parameter
    for parameter in (
        Parameter("speed_rad_s", "Speed", "speed", "not zero"),
        Parameter("distance_rad", "Distance", "position", "not zero"),
        Parameter("acceleration_rad_s2", "Acceleration", "acceleration"),
        Parameter("jerk_rad_s3", "Jerk", "jerk"),
        Parameter("start_rad", "Start", "position", "any"),
        Parameter("duration_s", "Duration", "time"),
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


def parameters(move: type[_Shape] | _Shape) -> list[Parameter]:
    """What a form shows for a kind of move, or those that one move states. Lists have a table instead."""
    names = [field.name for field in fields(move) if isinstance(move, type) or getattr(move, field.name) is not None]
    return [_PARAMETERS[name] for name in names if name in _PARAMETERS]


@dataclass(frozen=True)
class _Shape(ABC):
    kind: ClassVar[str]

    def __post_init__(self) -> None:
        for name, label, _, allowed in parameters(self):
            value = getattr(self, name)
            fits = {"not zero": value != 0, "above zero": value > 0, "zero or more": value >= 0, "any": True}[allowed]
            if not (fits and math.isfinite(value)):
                rule = "finite" if allowed == "any" else f"finite and {allowed}"
                raise InputError(f"The move's {label.lower()} must be {rule}, not {value:g}.")

    @abstractmethod
    def profile(self, rate_hz: float = RATE_HZ) -> Profile: ...


def _strokes(
    velocity: Callable[[Array], Array], stroke_s: float, rest_s: float, and_back: bool, rate_hz: float
) -> Profile:
    """Rest, one stroke, rest and perhaps its mirror image. `velocity` is zero outside 0 to `stroke_s`."""
    time_s = _clock(rest_s + (stroke_s + rest_s) * (2 if and_back else 1), rate_hz)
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


class _Stroke(NamedTuple):
    """A trapezoid averaged over `jerk_s`, which keeps its distance and bounds its jerk."""

    peak_rad_s: float
    ramp_s: float
    hold_s: float
    jerk_s: float

    @classmethod
    def fastest(cls, distance_rad: float, speed: float, acceleration: float, jerk: float | None) -> _Stroke:
        """From rest to rest. A short one reaches neither the speed nor, if shorter still, the acceleration."""
        if not distance_rad:
            return cls(0.0, 0.0, 0.0, 0.0)
        way, jerk = abs(distance_rad), jerk or math.inf
        jerk_s = min(acceleration / jerk, math.sqrt(abs(speed) / jerk), math.cbrt(way / 2 / jerk))
        acceleration = jerk * jerk_s if jerk_s else acceleration
        peak = min(abs(speed), 2 * way / (jerk_s + math.sqrt(jerk_s**2 + 4 * way / acceleration)))
        return cls(math.copysign(peak, distance_rad), peak / acceleration, way / peak - peak / acceleration, jerk_s)

    @property
    def duration_s(self) -> float:
        return 2 * self.ramp_s + self.hold_s + self.jerk_s

    def velocity(self, time_s: Array) -> Array:
        moving = (time_s > 0) & (time_s < self.duration_s)  # rounding must not leave a creep at rest
        return moving * self.peak_rad_s * (self._rise(time_s) - self._rise(time_s - self.ramp_s - self.hold_s))

    def _rise(self, time_s: Array) -> Array:
        """From 0 to 1: the mean of a straight rise over the last `jerk_s`."""
        late, early = np.clip(time_s, 0, self.ramp_s), np.clip(time_s - self.jerk_s, 0, self.ramp_s)
        if not self.jerk_s:
            return late / self.ramp_s
        area_s: Array = (late**2 - early**2) / (2 * self.ramp_s) + np.clip(time_s - self.ramp_s, 0, self.jerk_s)
        return area_s / self.jerk_s


def _clock(duration_s: float, rate_hz: float) -> Array:
    return Profile(np.array([0, duration_s]), np.zeros(2)).resampled(rate_hz).time_s


def _in_turn(strokes: list[_Stroke], rests_s: list[float], start_rad: float | None, rate_hz: float) -> Profile:
    """With a rest before the first stroke and after each. Each covers its distance exactly, at any rate."""
    starts_s = np.cumsum([rests_s[0], *np.add([stroke.duration_s for stroke in strokes], rests_s[1:])])
    time_s = _clock(starts_s[-1], rate_hz)
    velocity = np.zeros(len(time_s))
    for stroke, start_s in zip(strokes, starts_s, strict=False):
        if not stroke.peak_rad_s:
            continue
        if stroke.duration_s * rate_hz < FEWEST_ROWS:
            raise InputError(f"A stroke of {stroke.duration_s:.3g} s is too short for {rate_hz:g} rows a second.")
        rows = slice(*np.searchsorted(time_s, [start_s, start_s + stroke.duration_s]))
        speeds = stroke.velocity(time_s[rows] - start_s)
        velocity[rows] = speeds * stroke.peak_rad_s * (stroke.ramp_s + stroke.hold_s) * rate_hz / speeds.sum()
    move = Profile(time_s, velocity)
    return move if start_rad is None else move.starting_at(start_rad)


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
    """A trapezoid whose acceleration takes `jerk_s` to change."""

    kind = "s-curve"
    distance_rad: float
    speed_rad_s: float
    acceleration_rad_s2: float
    jerk_s: float = 0.1
    rest_s: float = REST_S
    and_back: bool = True

    def profile(self, rate_hz: float = RATE_HZ) -> Profile:
        stroke = _Stroke(*_point_to_point(self.distance_rad, self.speed_rad_s, self.acceleration_rad_s2), self.jerk_s)
        return _strokes(stroke.velocity, stroke.duration_s, self.rest_s, self.and_back, rate_hz)


@dataclass(frozen=True)
class PointToPoint(_Shape):
    """A distance in a given time, or as fast as limits of speed, acceleration and, if given, jerk allow.

    With `start_rad` the move states its positions, in the capture's frame. Without, it starts where the axis is.
    """

    kind = "point-to-point"
    distance_rad: float
    duration_s: float | None = None  # of the stroke, without the rests
    start_rad: float | None = None
    speed_rad_s: float | None = None
    acceleration_rad_s2: float | None = None
    jerk_rad_s3: float | None = None
    rest_s: float = REST_S
    and_back: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        limits = self.speed_rad_s, self.acceleration_rad_s2, self.jerk_rad_s3
        if any(limits) if self.duration_s else not all(limits[:2]):
            raise InputError("Give the move either a duration, or a speed and an acceleration, with or without a jerk.")

    @property
    def _stroke(self) -> _Stroke:
        if self.duration_s is None:
            assert self.speed_rad_s and self.acceleration_rad_s2
            return _Stroke.fastest(self.distance_rad, self.speed_rad_s, self.acceleration_rad_s2, self.jerk_rad_s3)
        ramp_s, jerk_s = (RAMP_SHARE - JERK_SHARE) * self.duration_s, JERK_SHARE * self.duration_s
        peak_rad_s = self.distance_rad / ((1 - RAMP_SHARE) * self.duration_s)
        return _Stroke(peak_rad_s, ramp_s, self.duration_s - 2 * ramp_s - jerk_s, jerk_s)

    def by_duration(self) -> PointToPoint:
        """A move that takes as long, stated by its duration."""
        duration_s = self._stroke.duration_s
        return replace(self, duration_s=duration_s, speed_rad_s=None, acceleration_rad_s2=None, jerk_rad_s3=None)

    def by_limits(self) -> PointToPoint:
        """The same move, stated by its limits."""
        if self.duration_s is None:
            return self
        peak_rad_s, ramp_s, _, jerk_s = self._stroke
        speed, rate = abs(peak_rad_s), abs(peak_rad_s) / ramp_s
        return replace(self, duration_s=None, speed_rad_s=speed, acceleration_rad_s2=rate, jerk_rad_s3=rate / jerk_s)

    def profile(self, rate_hz: float = RATE_HZ) -> Profile:
        there = self._stroke
        strokes = [there, there._replace(peak_rad_s=-there.peak_rad_s)][: 1 + self.and_back]
        return _in_turn(strokes, [self.rest_s] * (len(strokes) + 1), self.start_rad, rate_hz)


@dataclass(frozen=True)
class Targets(_Shape):
    """Positions in the capture's frame, each reached as fast as the limits allow and then held for its dwell."""

    kind = "targets"
    positions_rad: tuple[float, ...]
    dwells_s: tuple[float, ...]  # one for each position, or one for all
    speed_rad_s: float
    acceleration_rad_s2: float
    jerk_rad_s3: float | None = None
    start_rad: float = 0.0
    rest_s: float = REST_S  # before the first stroke

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (np.isfinite(self.positions_rad).all() and np.any(np.subtract(self.positions_rad, self.start_rad))):
            raise InputError("The move's targets must be finite, and at least one must differ from its start.")
        if len(self.dwells_s) not in (1, len(self.positions_rad)):
            raise InputError(f"The move has {len(self.positions_rad)} targets but {len(self.dwells_s)} dwells.")
        if not all(0 <= dwell_s < math.inf for dwell_s in self.dwells_s):
            raise InputError("The move's dwells must be finite and zero or more.")

    def profile(self, rate_hz: float = RATE_HZ) -> Profile:
        limits = self.speed_rad_s, self.acceleration_rad_s2, self.jerk_rad_s3
        strokes = [_Stroke.fastest(way, *limits) for way in np.diff(self.positions_rad, prepend=self.start_rad)]
        return _in_turn(strokes, [self.rest_s, *np.resize(self.dwells_s, len(strokes))], self.start_rad, rate_hz)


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


def through_waypoints(time_s: Array, position_rad: Array) -> Profile:
    """From rest to rest through each position at its time. It overshoots none, and rests between equal ones."""
    slopes = np.pad(PchipInterpolator(time_s, position_rad)(time_s[1:-1], 1), 1)
    rows_s = time_s[0] + _clock(time_s[-1] - time_s[0], RATE_HZ)
    speed_rad_s = CubicHermiteSpline(time_s, position_rad, slopes)(rows_s, 1)
    return Profile(rows_s, np.where(rows_s < time_s[-1], speed_rad_s, 0.0))


Move = Ramp | Step | Trapezoid | SCurve | Sine | Points | PointToPoint | Targets
MOVES: dict[str, type[Move]] = {move.kind: move for move in (Ramp, Step, Trapezoid, SCurve, Sine, Points)}
POSITIONING_MOVES: dict[str, type[Move]] = {move.kind: move for move in (PointToPoint, Targets)}
ALL_MOVES = MOVES | POSITIONING_MOVES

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
    "point-to-point": lambda peak: PointToPoint(peak * (1 - RAMP_SHARE), duration_s=1.0),
    "targets": lambda peak: Targets((peak, peak / 2, 0.0), (0.5,) * 3, abs(peak), 4 * abs(peak), 64 * abs(peak)),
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
