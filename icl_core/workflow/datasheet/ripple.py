"""The ripple map as a user sees it: its orders, where each is likely to come from, and how fast a link follows it."""

import math
from dataclasses import dataclass

import numpy as np

from icl_core.drive.safety.ripple import Harmonic, fading_rad_s
from icl_core.drive.tmc9660.setup import Setup
from icl_core.signals import Array
from icl_core.signals.mechanical import Mechanics
from icl_core.signals.units import RPM
from icl_core.workflow.known import Identification
from icl_core.workflow.playing import placing
from icl_core.workflow.playing.recorded import recorded_rate_hz, recorded_setups

LINEAR_SOURCE = "a screw, a pulley or magnets with this pitch"
POINTS_PER_PERIOD, MOST_POINTS, FEWEST_PERIODS = 24, 10_000, 4


@dataclass(frozen=True)
class Order:
    order: float  # periods a turn
    amplitude_a: float
    source: str
    fades_from_rad_s: float  # both are zero for one that the link cannot follow at all
    gone_at_rad_s: float


@dataclass(frozen=True, eq=False)
class RippleReport:
    angle_rad: Array  # from the origin: a turn, or a few periods if all the orders are fine
    current_a: Array
    orders: tuple[Order, ...]  # the largest first
    units: Mechanics
    fading: str  # a sentence on the largest

    def rows(self) -> list[tuple[str, str]]:
        def text(each: Order) -> str:
            reach = f"up to {each.fades_from_rad_s / RPM:.3g} rpm" if each.gone_at_rad_s else "not on this link"
            found = f"{self.units.text(each.amplitude_a, digits=2)}: {each.source}"
            return found if self.units.has_no_shaft else f"{found}. Cancelled {reach}"

        return [(self._pitch(each), text(each)) for each in self.orders]

    def _pitch(self, each: Order) -> str:
        return f"every {1e3 * math.tau / each.order:.3g} mm" if self.units.has_no_shaft else f"{each.order:.4g} a turn"

    @property
    def sentence(self) -> str:
        largest = self.orders[0]
        size = self.units.text(largest.amplitude_a, digits=2)
        return (
            f"The largest ripple takes {size}, {self._pitch(largest)}: probably {largest.source}. {self.fading}".strip()
        )


def likely_source(order: float, setup: Setup | None = None) -> str:
    """`setup` names the motor, where the capture does."""
    if order % 1 > 1e-6 and -order % 1 > 1e-6:
        return "a gear, a belt or a bearing, as it is no whole number a turn"
    order = round(order)
    if setup and setup.motor_type != "dc":
        if order % setup.detents == 0:
            return "the motor's detents" if order == setup.detents else "a harmonic of the motor's detents"
        if order > 2 and order == setup.pole_pairs:
            return "an offset in the current sensing, once for each pole pair"
        if order > 2 and order % setup.pole_pairs == 0:
            return "unequal phases or magnets, as it follows the pole pairs"
    if order <= 2:
        return "unbalance or an eccentric screw, pulley or coupling" if order == 1 else "a coupling that is out of line"
    return "the teeth of a pulley or a gear" if setup else "cogging, or the teeth of a pulley or a gear"


def ripple_report(known: Identification, rate_hz: float | None = None) -> RippleReport | None:
    """For a link of this rate, or else the capture's. None if no ripple was found."""
    if not ((terms := known.position_terms) and (harmonics := terms.harmonics)):
        return None
    rate_hz, (setup, _) = rate_hz or recorded_rate_hz(known.captures[0]), recorded_setups(known.captures[0].notes)
    followed = placing.followed(terms, rate_hz)

    def described(each: Harmonic) -> Order:
        speeds_rad_s = fading_rad_s(each, rate_hz) if each in followed else (0.0, 0.0)
        source = LINEAR_SOURCE if known.mechanics.has_no_shaft else likely_source(each.order, setup)
        return Order(each.order, each.amplitude_a, source, *speeds_rad_s)

    orders = [each.order for each in harmonics]
    turns = min(FEWEST_PERIODS / min(orders), 1.0)
    angle_rad = np.linspace(0, math.tau * turns, min(round(POINTS_PER_PERIOD * max(*orders, 8) * turns), MOST_POINTS))
    current_a = np.sum(
        [each.amplitude_a * np.sin(each.order * angle_rad + each.phase_rad) for each in harmonics], axis=0
    )
    fading = "" if known.mechanics.has_no_shaft else placing.fading_sentence(harmonics[0], followed, rate_hz)
    return RippleReport(angle_rad, current_a, tuple(map(described, harmonics)), known.mechanics, fading)
