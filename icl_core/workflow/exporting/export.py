"""Export: a table, in the format that the file's extension names."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from icl_core.drive.tmc9660.units import MAX_OFFSET_A, ChipScale, limits_from_notes
from icl_core.errors import InputError
from icl_core.files.export.firmware import save_header, save_script
from icl_core.files.export.integer_table import STAIRCASE, IntegerTable, Load, at_rate, from_rest_to_rest, is_staircase
from icl_core.files.export.save import check_output, save_table
from icl_core.files.read.load import FLIPPED, IMPORT_NOTICE
from icl_core.files.reading import PathLike
from icl_core.identification.coverage import MOVING
from icl_core.signals import Capture, FeedforwardTable, Limits, PiGains, Profile
from icl_core.signals.display import Display
from icl_core.signals.profile import CORNER_LIST_RATE_HZ
from icl_core.workflow.exporting.script import NOT_RECORDED, make_program, require_scriptable
from icl_core.workflow.known import Identification
from icl_core.workflow.playing.recorded import recorded_rate_hz
from icl_core.workflow.playing.rescue import check_writable
from icl_core.workflow.preconditions import BeyondLimits, limits_exceeded, require_own_capture
lazy from icl_core.workflow.exporting.report import write_report

FORMATS = {
    ".csv": "CSV table",
    ".json": "JSON",
    ".mat": "MATLAB",
    ".npz": "NumPy",
    ".h": "C header with a player",
    ".py": "pytrinamic script",
    ".html": "HTML report",
}
RATE_TOLERANCE = 1.05  # a link's rate is measured, and varies about this much between connections
NO_RESTING_CURRENT = (
    "The table never rests, so the header's player assumes that the load needs no holding current. "
    "For one that hangs, export it with its capture."
)
IN_METRES = "The log is linear and has no lead, so wherever a name in this file says rad, read m."
COARSE_COUNTS = 50  # a peak velocity of fewer counts is visibly a staircase


def export(
    path: PathLike,
    table: FeedforwardTable,
    *,
    identification: Identification | None = None,
    rate_hz: float | None = None,
    runs: Mapping[str, Sequence[Capture]] | None = None,
    limits: Limits | None = None,
    gains: PiGains | None = None,
    name: str = "",
    notes: str = "",
    inputs: Iterable[PathLike] = (),
    beyond_limits: bool = False,
    display: Display | None = None,
) -> list[str]:
    """Write the table, and return what the user should be told.

    The chip's set-up comes from the identification's capture, as do the limits and gains unless they are given.
    A script's rate defaults to the one that the capture's link achieved. `runs`, by method, go into a report,
    which is in the units of `display`.
    A table that exceeds the limits raises `BeyondLimits`, unless `beyond_limits` allows that; a script never does.
    """
    suffix, name = check_output(path, inputs, FORMATS), name or Path(path).stem
    limits, gains = limits or stated_limits(identification), gains or found_gains(identification)
    unnamed = require_own_capture(table, identification.captures[0]) if identification else []
    if suffix == ".py":
        return unnamed + _export_script(path, table, identification, rate_hz, limits, gains, name, notes)
    table = at_rate(table, rate_hz)
    exceeded = limits_exceeded(table, limits)
    if exceeded and not beyond_limits and suffix != ".html":  # a report drives nothing
        raise BeyondLimits(" ".join(exceeded))
    notices = _table_notices(table) + exceeded + lead_notices(identification) + flip_notices(identification)
    if suffix == ".h":
        integers = IntegerTable.of(table, recorded_scale(identification))
        load = Load(identification.physics.offset_a, identification.physics.coulomb_a) if identification else None
        resting_ma = integers.resting_ma(load, can_fall=bool(limits and limits.load_can_fall))
        save_header(path, integers, resting_ma or (0, 0), name, notes)
        return unnamed + notices + _header_notices(integers) + ([] if resting_ma else [NO_RESTING_CURRENT])
    if suffix == ".html":
        notices += direction_doubts(identification) if identification else []
        write_report(path, table, identification, runs or {}, limits, gains, name, notes, notices, display=display)
    else:
        save_table(path, table)
    return notices


def _export_script(
    path: PathLike,
    table: FeedforwardTable,
    identification: Identification | None,
    rate_hz: float | None,
    limits: Limits | None,
    gains: PiGains | None,
    name: str,
    notes: str,
) -> list[str]:
    if not (identification and limits and gains and recorded_scale(identification)):
        raise InputError(NOT_RECORDED)
    link_hz = link_rate_hz(identification)
    integers = _integers(table, rate_hz or min(1 / table.period_s, link_hz), identification)
    if exceeded := limits_exceeded(integers.source, limits):
        raise InputError(exceeded[0])
    program = make_program(integers, identification.captures, limits, gains)
    save_script(path, program, table, name, notes)
    played_hz = 1e6 / integers.period_us
    notices = [f"The script plays {played_hz:.4g} rows a second, and moves the machine when it is run."]
    if program.setup is None:
        notices.append("The capture does not name the motor, so the script cannot check its type and pole pairs.")
    if played_hz > RATE_TOLERANCE * link_hz:
        notices.append(f"The capture's link carried only {link_hz:.0f} rows a second, so this needs a faster one.")
    return notices


def check_export(path: PathLike, move: Profile | None, captures: Sequence[Capture], limits: Limits) -> None:
    """Refuse what `export` is sure to, before a machine moves for it. The move and the captures may be yet to come."""
    check_writable(path)
    if Path(path).suffix.lower() == ".py":
        require_scriptable(move, captures, limits)
    if move and (exceeded := limits_exceeded(FeedforwardTable.without_feedforward(move), limits)):
        raise InputError(exceeded[0])


def move_for(path: PathLike, move: Profile, rate_hz: float | None) -> Profile:
    """The rows to predict for this file: those of the move, unless a rate is chosen or a player could not use them."""
    if rate_hz is None and Path(path).suffix.lower() in (".h", ".py") and is_staircase(move):
        rate_hz = CORNER_LIST_RATE_HZ
    return move if rate_hz is None else move.resampled(rate_hz)


def quantised(
    table: FeedforwardTable, rate_hz: float | None = None, identification: Identification | None = None
) -> FeedforwardTable:
    """The table as a header or a script at this rate would play it."""
    return _integers(table, rate_hz, identification).as_table()


def stated_limits(identification: Identification | None) -> Limits | None:
    return limits_from_notes(_recorded(identification))


def recorded_scale(identification: Identification | None) -> ChipScale | None:
    return ChipScale.from_notes(_recorded(identification))


def chip_numbers(gains: PiGains, scale: ChipScale | None) -> dict[str, int] | None:
    """The gains under the chip's parameter names, where its scaling is known."""
    return scale.by_name(gains) if scale else None


def link_rate_hz(identification: Identification) -> float:
    return recorded_rate_hz(identification.captures[0])


def _recorded(identification: Identification | None) -> Mapping[str, str | int | float]:
    return identification.captures[0].notes if identification else {}


def found_gains(identification: Identification | None) -> PiGains | None:
    return identification.captures[0].gains if identification else None


def _integers(table: FeedforwardTable, rate_hz: float | None, identification: Identification | None) -> IntegerTable:
    return IntegerTable.of(at_rate(table, rate_hz), recorded_scale(identification))


def flip_notices(identification: Identification | None) -> list[str]:
    return [FLIPPED] if FLIPPED in str(_recorded(identification).get(IMPORT_NOTICE)) else []


def direction_doubts(identification: Identification) -> list[str]:
    """For whatever states friction in both directions."""
    coverage = identification.coverage
    return [
        f"The capture never moved in the {direction} direction, so the friction there is a guess, "
        "and so is how much of the other direction's is an offset."
        for direction, reached_rad_s in (("positive", coverage.highest_rad_s), ("negative", -coverage.lowest_rad_s))
        if reached_rad_s < MOVING * coverage.speed_rad_s
    ]


def lead_notices(identification: Identification | None) -> list[str]:
    return [IN_METRES] if identification and identification.mechanics.has_no_shaft else []


def _table_notices(table: FeedforwardTable) -> list[str]:
    notices = [f"The table has one row for each of the move's. {STAIRCASE}"] if is_staircase(table) else []
    if table.track == "load":
        notices.append("The table's velocity is the motor's setpoint, at which the load follows the move.")
    if table.effort_unit != "A":
        notices.append(f"The table's effort is in {table.effort_unit}, as in the capture, so icltune cannot play it.")
    return notices


def _header_notices(table: IntegerTable) -> list[str]:
    notices = []
    if table.scale is None:
        notices.append("The capture does not hold a chip's set-up, so the header's velocity is in mrad/s.")
        if (peak_a := abs(table.source.iq_a).max()) > MAX_OFFSET_A:
            notices.append(
                f"The table needs {peak_a:.3g} A, which exceeds the {MAX_OFFSET_A} A of a TMC9660's TORQUE_OFFSET. "
                "It is not clipped: for that chip, lower the move's acceleration."
            )
    if 0 < table.peak_velocity < COARSE_COUNTS:
        notices.append(f"The peak velocity is only {table.peak_velocity} counts, so rounding it is coarse. Verify it.")
    if table.source.method == "imported":
        notices.append("A CSV table names no model, so the header has no model hash. A .json or .npz table keeps it.")
    if not from_rest_to_rest(table.source):
        notices.append("The move starts or ends in motion, so the header's player adds a ramp there, and travel.")
    return notices
