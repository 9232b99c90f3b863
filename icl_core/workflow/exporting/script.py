"""From a table to the program of an exported script, by the driver's own preview."""

from collections.abc import Sequence
from dataclasses import replace

from icl_core.control.position_terms import PositionTerms
from icl_core.drive.commissioning.report import safe_gains, would_oscillate
from icl_core.drive.safety.plan import Move, plan_move
from icl_core.drive.streaming.homing import HOMING_SPEED
from icl_core.drive.streaming.script import Program, rows_checksum
from icl_core.drive.tmc9660.motor.timing import tick_rate_hz
from icl_core.drive.tmc9660.units import ChipScale
from icl_core.errors import InputError
from icl_core.files.export.integer_table import IntegerTable, from_rest_to_rest
from icl_core.signals import Capture, Limits, PiGains, Profile
from icl_core.workflow.playing import placing
from icl_core.workflow.playing.recorded import recorded_loop, recorded_rate_hz, recorded_setups

NOT_RECORDED = (
    "A script needs the chip's set-up and the limits, which only a capture recorded by icltune holds. "
    "Use one as the prompt, or export the C header."
)


def require_scriptable(move: Profile | None, captures: Sequence[Capture], limits: Limits) -> None:
    if captures and ChipScale.from_notes(captures[0].notes) is None:
        raise InputError(NOT_RECORDED)
    if limits.load_can_fall:
        raise InputError("The script tests no brake, so it is not for a load that can fall. Export the C header.")
    if move and not from_rest_to_rest(move):
        raise InputError("The script plays only moves that start and end at rest. Add a ramp at each end.")


def make_program(table: IntegerTable, captures: Sequence[Capture], limits: Limits, gains: PiGains | None) -> Program:
    scale, peak_rad_s = table.scale, table.peak_velocity / table.velocity_per_rad_s
    gains, rate_hz = gains or captures[0].gains, 1e6 / table.period_us
    link_hz = tick_rate_hz(recorded_rate_hz(captures[0]), gains) if gains else rate_hz
    loop = recorded_loop(
        captures, limits, peak_rad_s, gains, min(rate_hz, link_hz) if gains and gains.position_per_s else rate_hz
    )
    if not (scale and loop and loop.machine):
        raise InputError(NOT_RECORDED)
    require_scriptable(table.source, captures, limits)
    if would_oscillate(loop.gains, loop.machine):
        raise InputError("With these gains the velocity loop would oscillate. Lower them, or run icltune tune.")
    machine, played, search = loop.machine, table.as_table(), None
    homing = recorded_loop(captures, limits, HOMING_SPEED * limits.max_speed_rad_s, safe_gains(machine, limits)) or loop
    if terms := PositionTerms.from_notes(played.notes):
        played = replace(played, iq_a=played.iq_a - terms.ripple_a(played))
        mapped = placing.with_ripple(replace(loop, rate_hz=link_hz), played, terms, terms.harmonics)
        loop = replace(mapped, rate_hz=loop.rate_hz, current_lag_s=terms.current_lag_s)
        search = placing.phase_search(terms, homing, limits, 0.0) if loop.ripple else None
    move = plan_move(played, loop, machine, limits)
    _refuse_changes(move)
    velocity = tuple(round(speed * table.velocity_per_rad_s) for speed in move.plan.target_rad_s)
    current_ma = tuple(round(current * table.ma_per_ampere) for current in move.plan.feedforward_a)
    return Program(
        *recorded_setups(captures[0].notes),
        scale,
        limits,
        loop,
        homing,
        move.stated_start_rad,
        (move.start_s, move.start_s + table.source.duration_s),
        search,
        velocity,
        current_ma,
        rows_checksum(velocity, current_ma),
    )


def _refuse_changes(move: Move) -> None:
    """Where the driver would trim the table or shift the axis first, and say so, a script has nobody to tell."""
    if move.clipping:
        raise InputError(f"A script cannot trim its table as icltune would. {move.clipping} Make the move gentler.")
    if move.stated_start_rad is None and not move.start_range_rad[0] <= 0 <= move.start_range_rad[1]:
        raise InputError(
            "From the origin, this move leaves no room to stop within the travel should the link be lost. "
            "Make it shorter or slower, or capture with the origin further from that end."
        )
