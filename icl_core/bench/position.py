"""Position terms through the driver and the emulator: cogging, gravity and a point-to-point move."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from icl_core.control.metrics import measure
from icl_core.control.positioning import following_error_rad
from icl_core.emulator import Emulator
from icl_core.jobs import SILENT, Job
from icl_core.signals import Capture, FeedforwardTable, PiGains, Profile
from icl_core.signals.arrays import rms
from icl_core.signals.moves import PointToPoint, Ramp
from icl_core.signals.units import RPM
from icl_core.sim.rigs import named_rig
from icl_core.workflow.default_moves import covered_move
from icl_core.workflow.known import Identification
from icl_core.workflow.predict import identify
from icl_core.workflow.session import Session, connect_emulated
from icl_core.workflow.tune import tune

Table = dict[str, dict[str, float]]

REPEATS = 3
SLOW_RPM = 10.0
RAMP_S, HOLD_S, HOLD_RAD = 0.5, 3.0, 1.0  # the longer of the two: a rotor that only sticks would pass for a smooth one
STROKE_M, STROKE_S, STROKE_LIMIT_RPM = 0.2, 0.8, 900.0  # it peaks at 500 rpm; under a lower limit, tables are clipped
SPEEDS_RPM = (1, 2, 3, 5, 7, 10, 14, 20, 30, 50, 100, 150, 200, 300, 500, 900)
TOP_SHARE = 0.9  # of the limit; the last speed, as the preview refuses one that leaves no room
MAPPED_RIGS = ("stepper", "bldc", "slide", "screw")
TRAVEL_SHARE = 0.3  # that one steady move may use


def _mean_error(
    session: Session, table: FeedforwardTable, error: Callable[[Capture], float], gains: PiGains | None = None
) -> float:
    return sum(error(session.play(table, gains=gains)) for _ in range(REPEATS)) / REPEATS


def _speed_error_rpm(run: Capture) -> float:
    return measure(run).rmse_rad_s / RPM


def _cruising_error_rpm(run: Capture) -> float:
    """Over every row at which the target stands at its peak, from the very end of the ramp."""
    target_rad_s = np.asarray(run.target_velocity_rad_s)
    cruising = np.isclose(np.abs(target_rad_s), np.abs(target_rad_s).max())
    return rms((target_rad_s - run.velocity_rad_s)[cruising]) / RPM


def _against_physics(
    session: Session,
    known: Identification,
    move: Profile,
    error: Callable[[Capture], float] = _speed_error_rpm,
    gains: PiGains | None = None,
) -> dict[str, float]:
    physics, model = (_mean_error(session, known.table(move, method), error, gains) for method in ("physics", "icl"))
    return {"physics": physics, "model": model, "times lower": physics / model}


def _steady(session: Session, speed_rad_s: float) -> Profile:
    """From rest to rest, ramps included."""
    low_rad, high_rad = session.limits.travel_rad or (-math.inf, math.inf)
    hold_s = min(
        max(HOLD_S, HOLD_RAD / speed_rad_s), max(TRAVEL_SHARE * (high_rad - low_rad) / speed_rad_s - RAMP_S, 0.1)
    )
    return Ramp(speed_rad_s, ramp_s=RAMP_S, hold_s=hold_s).profile(session.rate_hz)


def targets(seed: int, job: Job = SILENT) -> Table:
    """RMS errors of PI + physics and PI + model, under the same gains."""
    job.report("A stepper at a crawl")
    with connect_emulated(Emulator("stepper", seed=seed)) as session:
        known = identify([session.capture(), session.capture_ripple()])
        move = _steady(session, SLOW_RPM * RPM)
        table = {
            "stepper at 10 rpm (rpm)": _against_physics(session, known, move, _cruising_error_rpm),
            "the same with its ramps (rpm)": _against_physics(session, known, move),
        }
    job.report("A gravity arm")
    with connect_emulated(Emulator("arm", seed=seed)) as session:
        known = identify(session.capture())
        move = covered_move(known.captures, session.limits).resampled(session.rate_hz)
        table["arm, default move (rpm)"] = _against_physics(session, known, move)
    job.report("A slide, from point to point")
    rig = named_rig("slide")
    rig = replace(rig, limits=replace(rig.limits, max_speed_rad_s=STROKE_LIMIT_RPM * RPM))
    with connect_emulated(Emulator(rig, seed=seed)) as session:
        known, mm_per_rad = identify(session.capture()), 1e3 * (rig.limits.lead_m or 0.0) / math.tau
        move = PointToPoint(1e3 * STROKE_M / mm_per_rad, STROKE_S).profile(session.rate_hz)

        def following_mm(run: Capture) -> float:
            return rms(following_error_rad(move, run)) * mm_per_rad

        tuning = tune(session, known)
        closed = replace(tuning.gains, position_per_s=tuning.design.position_gain_per_s)
        for name, gains in (("gains as found", None), ("tuned", tuning.gains), ("tuned, position loop", closed)):
            table[f"slide, {name} (mm)"] = _against_physics(session, known, move, following_mm, gains)
    return table


def map_over_none(rig: str, link: str, seed: int, job: Job = SILENT) -> dict[str, float]:
    """At each speed, the model's RMS speed error with its ripple map over that without. Empty if it has no map."""
    with connect_emulated(Emulator(rig, link, seed=seed)) as session:
        known, ratios = identify([session.capture(), session.capture_ripple()]), {}
        if not ((terms := known.position_terms) and terms.ripple):
            return {}
        top_rpm = TOP_SHARE * session.limits.max_speed_rad_s / RPM
        for rpm in (*(each for each in SPEEDS_RPM if each < top_rpm), top_rpm):
            job.report(f"The {rig} rig at {rpm:.0f} rpm")
            mapped = known.table(_steady(session, rpm * RPM))
            plain = replace(mapped, notes={**mapped.notes, **replace(terms, ripple=()).as_notes()})
            errors = [_mean_error(session, each, _speed_error_rpm) for each in (mapped, plain)]
            ratios[f"{rpm:.0f}"] = errors[0] / errors[1]
    return ratios


def maps(link: str, seed: int, job: Job = SILENT) -> dict[str, dict[str, float | None]]:
    """By speed in rpm, and rig."""
    table: dict[str, dict[str, float | None]] = {}
    for rig in MAPPED_RIGS:
        for rpm, ratio in map_over_none(rig, link, seed, job).items():
            table.setdefault(rpm, dict.fromkeys(MAPPED_RIGS))[rig] = ratio
    return dict(sorted(table.items(), key=lambda row: float(row[0])))
