"""Put a table's position terms where the axis really is, or leave them out and say so."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from icl_core.control.position_terms import PositionTerms
from icl_core.drive.commissioning.report import CheckReport
from icl_core.drive.commissioning.sweep import design_phase_move
from icl_core.drive.safety.machine import WEIGHING, Loop, Machine
from icl_core.drive.safety.plan import Move, plan_move
from icl_core.drive.safety.ripple import Harmonic, fading_rad_s
from icl_core.drive.streaming.phase import PhaseSearch, Probe, lost_phases
from icl_core.signals import FeedforwardTable, Limits, Profile
from icl_core.signals.units import RPM
from icl_core.workflow.playing.frame import STAMP

MOST_PROBES = 3
FEWEST_PERIODS = 4
SAME_TRAVEL = 0.01  # of its length
OTHER_ORIGIN = (
    "The terms that depend on position, such as gravity, are left out: this is not the capture's origin. "
    "Bring the axis there and state the same travel, or capture again."
)
BEYOND_TRAVEL = "From here the move goes beyond the capture's travel, where gravity and the like are taken as level."
FINDING_PHASE = "The origin is not the capture's, so a short move first finds the ripple's phase again."


def is_same_frame(terms: PositionTerms, stamp_s: float | None) -> bool:
    return stamp_s is not None and terms.frame.get(STAMP) == stamp_s


def is_same_place(terms: PositionTerms, report: CheckReport) -> bool:
    """Near enough for the slow terms: the user has confirmed an origin with the same travel, and it weighs the same."""
    then = [terms.frame.get(key, math.nan) for key in ("travel_low_rad", "travel_high_rad")]
    if (now := report.limits.travel_rad) is None:
        return False
    weighs_the_same = abs(report.holding_a - terms.frame.get("holding_a", 0.0)) <= report.machine.coulomb_a
    return weighs_the_same and bool(np.allclose(now, then, rtol=0, atol=SAME_TRAVEL * (now[1] - now[0])))


def followed(terms: PositionTerms, rate_hz: float) -> tuple[Harmonic, ...]:
    return tuple(each for each in terms.harmonics if rate_hz >= terms.least_rate_hz(each))


def with_ripple(loop: Loop, move: Profile, terms: PositionTerms, harmonics: tuple[Harmonic, ...]) -> Loop:
    orders = {each.order for each in followed(terms, loop.rate_hz) if _is_worth_it(each, move, loop.rate_hz)}
    ripple = tuple(replace(h, amplitude_a=terms.gain * h.amplitude_a) for h in harmonics if h.order in orders)
    return replace(loop, ripple=ripple, rotor_inertia_a_s2_rad=terms.rotor_inertia_a_s2_rad)


def _is_worth_it(harmonic: Harmonic, move: Profile, rate_hz: float) -> bool:
    """To a load that rings, a map that is on for only a period or two as the move sets off is just a kick."""
    speed_rad_s = np.abs(move.velocity_rad_s)
    is_on = speed_rad_s < fading_rad_s(harmonic, rate_hz)[1]
    periods = harmonic.order * speed_rad_s[is_on].sum() * move.period_s / math.tau
    return bool(harmonic.highest_hz == math.inf or periods >= FEWEST_PERIODS * np.count_nonzero(np.diff(is_on)))


def planned(
    table: FeedforwardTable, terms: PositionTerms, start_rad: float | None, loop: Loop, report: CheckReport
) -> tuple[Loop, Move]:
    """Without the table's own ripple, and with the slow terms for this start. None leaves those at their averages."""
    iq_a, load_a = table.iq_a - terms.ripple_a(table) - terms.slow_a(table), None
    if start_rad is not None:
        there = table if table.stated_position_rad is not None else table.starting_at(start_rad)
        iq_a, load_a = iq_a + terms.slow_a(there), terms.load_a(there)
        if report.limits.load_can_fall and terms.gain == 1 and not table.velocity_rad_s[:3].any():
            # The last stop gives the weight only to within friction, and the model knows it better.
            doubt_a = WEIGHING * report.machine.coulomb_a
            loop = replace(loop, holding_a=float(np.clip(iq_a[0], loop.holding_a - doubt_a, loop.holding_a + doubt_a)))
    move = plan_move(replace(table, iq_a=iq_a), loop, report.machine, report.limits, load_a)
    # A run notes its feedforward as the table has it, so that nothing takes these changes for clipping.
    ticks_s = table.time_s[0] + np.arange(len(move.feedforward_a)) / loop.rate_hz
    return loop, replace(move, feedforward_a=move.feedforward_a + np.interp(ticks_s, table.time_s, table.iq_a - iq_a))


def beyond_travel(table: FeedforwardTable, terms: PositionTerms, start_rad: float) -> str | None:
    """A move that states its positions is told so as it is predicted."""
    if table.stated_position_rad is not None or all(wave.periodic for wave in terms.slow):
        return None
    reach_rad, travel = start_rad + table.travel_rad, terms.travel
    is_beyond = max(travel.lowest - reach_rad.min(), reach_rad.max() - travel.highest) > SAME_TRAVEL * travel.length
    return BEYOND_TRAVEL if is_beyond else None


def phase_search(terms: PositionTerms, loop: Loop, limits: Limits, position_rad: float) -> PhaseSearch | None:
    """For the largest harmonics. None if no such move fits from here."""
    harmonics = followed(terms, loop.rate_hz)[:MOST_PROBES]
    if (designed := design_phase_move(harmonics, loop, cast(Machine, loop.machine), limits, position_rad)) is None:
        return None
    speeds_rad_s, loop, plan = designed

    def probe(harmonic: Harmonic, speed_rad_s: float) -> Probe:
        omega = harmonic.order * speed_rad_s
        seen = np.sinc(omega / math.tau / loop.rate_hz) / (1 + (omega * loop.filter_delay_s / 2) ** 2)
        return Probe(harmonic, speed_rad_s, terms.apparent_inertia_a_s2_rad(omega) / float(seen))

    return PhaseSearch(tuple(map(probe, harmonics, speeds_rad_s, strict=True)), loop, plan)


def notices(terms: PositionTerms, kept: tuple[Harmonic, ...], knows_place: bool, rate_hz: float) -> Iterator[str]:
    if terms.slow and not knows_place:
        yield OTHER_ORIGIN
    if lost := lost_phases(wanted := followed(terms, rate_hz), kept):
        yield lost
    if terms.ripple and (kept or not wanted):
        yield fading_sentence((kept or terms.harmonics)[0], wanted, rate_hz)


def fading_sentence(harmonic: Harmonic, followed: tuple[Harmonic, ...], rate_hz: float) -> str:
    what = f"the ripple of order {harmonic.order:.4g}"
    if harmonic.order not in {each.order for each in followed}:
        return f"This link is too slow to cancel {what}. A direct UART, or the map in firmware, is quicker."
    full_rpm, gone_rpm = (speed_rad_s / RPM for speed_rad_s in fading_rad_s(harmonic, rate_hz))
    return f"Here the map cancels {what} up to {full_rpm:.3g} rpm, and has faded out at {gone_rpm:.3g} rpm."
