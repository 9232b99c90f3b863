"""Two ways to keep a sprung load from ringing, one tick at a time and in SI. The source of the header's C as well.

A motor that follows its target exactly leaves the load to ring at the antiresonance.
"""

import math
from dataclasses import dataclass, field

from icl_core.control.online.kernel import is_period
from icl_core.control.online.primitives import nearest, usable
from icl_core.identification.machine import Coupling

CELLS = 32
LEAST_DAMPING = 0.05  # the setpoint's gain at a corner is 1 / damping², so it assumes at least this much


@dataclass(frozen=True)
class Mode:
    """The load on its spring while the motor is held. All zero is a rigid machine, whose targets pass unchanged."""

    compliance_s2: float = 0.0  # twist for each unit of the load's acceleration
    lag_s: float = 0.0  # of the twist, by damping
    half_cycle_s: float = 0.0
    middle_share: float = 0.0  # of the ZVD shaper's three impulses, half a cycle apart
    last_share: float = 0.0

    @classmethod
    def of(cls, coupling: Coupling | None) -> Mode:
        if coupling is None:
            return cls()
        omega, damping = math.tau * float(coupling.antiresonance_hz), coupling.damping
        half_cycle_s = math.pi / (omega * math.sqrt(1 - damping**2))
        decay = math.exp(-damping * omega * half_cycle_s)
        shares = 2 * decay / (1 + decay) ** 2, decay**2 / (1 + decay) ** 2
        return cls(omega**-2, 2 * max(damping, LEAST_DAMPING) / omega, half_cycle_s, *shares)


@dataclass(slots=True)
class Tracker:
    """After each call, the motor's target has this acceleration, and the load's position plus the twist."""

    twist_rad: float = 0.0
    acceleration_rad_s2: float = 0.0
    twist_rad_s: float = 0.0
    coming_rad: float = 0.0  # the twist that the first of two lags has yet to pass on
    period_s: float = 0.0
    smoothing: float = 0.0


@dataclass(slots=True)
class Shaper:
    """The last cycle of speeds, as means over cells of equal length, so that its size is the same at any rate."""

    ticks: float = 0.0  # in a cell
    half_cycle: float = 0.0  # in cells
    filled: float = 0.0
    total: float = 0.0  # of the speeds in the cell that is being filled
    cells: list[float] = field(default_factory=lambda: [0.0] * CELLS)


def tracker_init(mode: Mode, tracker: Tracker, period_s: float) -> bool:
    """False if the period is not from 1 us to 0.1 s. Targets then pass unchanged."""
    tracker.twist_rad = 0.0
    tracker.acceleration_rad_s2 = 0.0
    tracker.twist_rad_s = 0.0
    tracker.coming_rad = 0.0
    tracker.period_s = period_s if is_period(period_s) else 1.0
    lag_s = 0.5 * max(mode.lag_s - 0.5 * tracker.period_s, 0.0)  # the difference below lags by half a period
    tracker.smoothing = period_s / (period_s + lag_s) if is_period(period_s) else 0.0
    return is_period(period_s)


def load_setpoint(mode: Mode, tracker: Tracker, speed_rad_s: float, acceleration_rad_s2: float) -> float:
    """The motor's speed at which the load follows this target, whose jerk must be limited. NaN counts as zero."""
    wanted = acceleration_rad_s2 if usable(acceleration_rad_s2) else 0.0
    tracker.coming_rad += tracker.smoothing * (mode.compliance_s2 * wanted - tracker.coming_rad)
    change_rad = tracker.smoothing * (tracker.coming_rad - tracker.twist_rad)
    tracker.acceleration_rad_s2 = wanted + (change_rad / tracker.period_s - tracker.twist_rad_s) / tracker.period_s
    tracker.twist_rad_s = change_rad / tracker.period_s
    tracker.twist_rad += change_rad
    return (speed_rad_s if usable(speed_rad_s) else 0.0) + tracker.twist_rad_s


def shaper_init(mode: Mode, shaper: Shaper, period_s: float) -> bool:
    """For an axis at rest. False if the period is not from 1 us to 0.1 s. Speeds then pass unchanged."""
    half_cycle = mode.half_cycle_s / period_s if is_period(period_s) else 0.0
    shaper.ticks = nearest(2.0 * half_cycle / (CELLS - 2) + 0.5)
    shaper.half_cycle = half_cycle / shaper.ticks
    shaper.filled = 0.0
    shaper.total = 0.0
    for cell in range(CELLS):
        shaper.cells[cell] = 0.0
    return is_period(period_s)


def _earlier(shaper: Shaper, cells_ago: float) -> float:
    place = cells_ago - (shaper.filled + 0.5 * (shaper.ticks - 1.0)) / max(shaper.ticks, 1.0)
    place = min(max(place, 0.0), CELLS - 1.001)
    newer = shaper.cells[int(place)]
    return newer + (place - float(int(place))) * (shaper.cells[int(place) + 1] - newer)


def shaped(mode: Mode, shaper: Shaper, speed_rad_s: float) -> float:
    """A speed that covers the same distance, ends later, and does not excite the load. NaN counts as zero."""
    speed = speed_rad_s if usable(speed_rad_s) else 0.0
    shaper.total += speed
    shaper.filled += 1.0
    if shaper.filled >= shaper.ticks:
        for cell in range(CELLS - 1):
            shaper.cells[CELLS - 1 - cell] = shaper.cells[CELLS - 2 - cell]
        shaper.cells[0] = shaper.total / shaper.filled
        shaper.filled = 0.0
        shaper.total = 0.0
    middle = mode.middle_share * (_earlier(shaper, shaper.half_cycle) - speed)
    return speed + middle + mode.last_share * (_earlier(shaper, 2.0 * shaper.half_cycle) - speed)
