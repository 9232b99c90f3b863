"""What has to hold before something that was learned on one machine is played on another, or shipped."""

from collections.abc import Iterable, Sequence

import numpy as np

from icl_core.drive.tmc9660.units import Notes
from icl_core.errors import InputError
from icl_core.jobs import Job
from icl_core.signals import Capture, FeedforwardTable, Limits
from icl_core.signals.units import RPM
from icl_core.workflow.player import Player

UNREAL = {"emulated", "simulated"}
IDENTITY = {  # the notes that tell machines apart
    "rig": "emulated rig",
    "setup_motor_type": "motor type",
    "setup_pole_pairs": "number of pole pairs",
    "chip_commutation_mode": "commutation mode",
    "chip_position_per_turn": "sensor's count per turn",
    "chip_velocity_per_rad_s": "speed's count per rad/s",
    "chip_current_scaling": "current scaling",
}
NAMES_NO_MACHINE = "The {what} does not say which machine it is from. Make sure that it is this one's."


class BeyondLimits(InputError):
    """A table asks for more than the stated limits."""


def require_own_capture(table: FeedforwardTable, capture: Capture) -> list[str]:
    """Another machine's capture would give the table that chip's units. Return a warning if the table cannot tell."""
    if how := setup_difference(table.notes, machine_of(capture)):
        raise InputError(f"The table is for another machine than the capture: {how}. Export it with its own capture.")
    is_unknown = IDENTITY.keys() & capture.notes.keys() and not IDENTITY.keys() & table.notes.keys()
    return [NAMES_NO_MACHINE.format(what="table")] if is_unknown else []


def require_table_fits(table: FeedforwardTable, player: Player) -> None:
    if why := why_foreign("table", table.notes.get("source"), table.notes, player):
        raise InputError(why)


def difference(ours: Notes, theirs: Notes) -> str | None:
    """The first way in which two machines differ, of those that both name."""
    for key, meaning in IDENTITY.items():
        if key in ours and key in theirs and ours[key] != theirs[key]:
            first, second = (f"{each:.6g}" if isinstance(each, float) else each for each in (ours[key], theirs[key]))
            return f"its {meaning} is {first}, not {second}"
    return None


def machine_of(capture: Capture) -> dict[str, str | int | float]:
    """What a capture says about the machine that it is from."""
    return {key: capture.notes[key] for key in IDENTITY if key in capture.notes} | {"source": capture.source}


def setup_difference(ours: Notes, theirs: Notes) -> str | None:
    """Like `difference`, for two results of `machine_of`. An emulated machine never stands for a real one."""
    sources = ours.get("source"), theirs.get("source")
    if "measured" in sources and UNREAL.intersection(sources):
        return f"it is {sources[0]}, not {sources[1]}"
    return difference(ours, theirs)


def why_foreign(what: str, source: object, notes: Notes, player: Player) -> str | None:
    """Why a capture or a table must not be played here."""
    if player.source == "measured" and (source in UNREAL or "rig" in notes):
        return f"The {what} is not from a real machine. Capture this one first."
    if how := difference(notes, _notes(player)):
        return f"The {what} is from another drive or set-up: {how}. Capture this one first."
    return None


def why_not_play(captures: Iterable[Capture], player: Player) -> str | None:
    for capture in captures:
        if why := why_foreign("capture", capture.source, capture.notes, player):
            return why
        if player.source != "simulated" and capture.effort_unit != "A":
            return f"The log's effort is in {capture.effort_unit}, not amperes, so it cannot be played."
    return None


def require_same_machine(captures: Sequence[Capture], player: Player, job: Job) -> None:
    """Refuse captures of another machine. One that names none, such as an imported log, gets a warning."""
    if why := why_not_play(captures, player):
        raise InputError(why)
    if _notes(player) and not all(IDENTITY.keys() & capture.notes.keys() for capture in captures):
        job.on_notice(NAMES_NO_MACHINE.format(what="capture"))


def _notes(player: Player) -> Notes:
    """A simulation is made from the captures, and names no machine."""
    return getattr(player, "notes", {})


def limits_exceeded(table: FeedforwardTable, limits: Limits | None) -> list[str]:
    """A sentence for each of the user's limits that the table exceeds."""
    if limits is None:
        return []
    problems = []
    if (speed_rad_s := np.abs(table.velocity_rad_s).max()) > limits.max_speed_rad_s:
        problems.append(
            f"The move reaches {speed_rad_s / RPM:.4g} rpm, and the limit is {limits.max_speed_rad_s / RPM:.4g} rpm. "
            "Slow it down."
        )
    if table.effort_unit == "A" and (current_a := np.abs(table.iq_a).max()) > limits.max_current_a:
        problems.append(
            f"The table needs {current_a:.3g} A, and the limit is {limits.max_current_a:.3g} A. Lower the acceleration."
        )
    low_rad, high_rad = limits.travel_rad or (-np.inf, np.inf)
    stated_rad = table.stated_position_rad
    if np.ptp(table.position_rad) > high_rad - low_rad:
        problems.append("The move is longer than the whole travel. Shorten it.")
    elif stated_rad is not None and not low_rad <= stated_rad.min() <= stated_rad.max() <= high_rad:
        problems.append("The move's positions leave the travel. Change its start.")
    return problems
