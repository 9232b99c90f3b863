"""What the load is expected to do under a table, and the impulses that shape a move."""

import json
from collections.abc import Iterable

import numpy as np

from icl_core.control.load.motion import LoadMotion
from icl_core.control.load.setpoint import carries
from icl_core.control.load.shaper import Shaping
from icl_core.errors import InputError
from icl_core.files.export.save import check_output
from icl_core.files.reading import PathLike
from icl_core.signals import Capture, FeedforwardTable, PiGains
from icl_core.signals.display import Display
from icl_core.storage import replacing
from icl_core.workflow.known import Identification
from icl_core.workflow.simulated import quiet_run

IMPULSE_FORMATS = (".csv", ".json")
IMPULSES_VERSION = 1
NOTABLE_ROUNDING = 0.03  # of the move's peak speed


def predict_load(known: Identification, table: FeedforwardTable, gains: PiGains | None = None) -> LoadMotion | None:
    """Simulated on the identified machine, under its PI. None unless that has a resonance."""
    return known.load_mode and LoadMotion.of(known.learned, table.wanted, quiet_run(known, table, gains))


def load_summary(known: Identification, table: FeedforwardTable, display: Display | None = None) -> str | None:
    """The load's predicted error beside that under physics, with the remedy if it is the worse."""
    if (load := predict_load(known, table)) is None:
        return None
    speed = (display or known.display).speed
    opening = f"The load's predicted error is {speed.text(load.rmse_rad_s)} RMS"
    if table.method == "physics" or (physics := predict_load(known, known.table(table.wanted, "physics"))) is None:
        return f"{opening}."
    remedy = " Track the load (--track load) to make it follow."
    is_worse = table.track == "motor" and load.rmse_rad_s > physics.rmse_rad_s
    return f"{opening}, against {speed.text(physics.rmse_rad_s)} under physics.{remedy * is_worse}"


def load_notices(known: Identification, table: FeedforwardTable, display: Display | None = None) -> list[str]:
    """Where a table that tracks the load had to round the move."""
    if table.track == "motor" or known.load_mode is None:
        return []
    if not carries(mode := known.load_mode, table):
        return [
            f"{1 / table.period_s:.3g} rows a second are too few to lead a load that rings at "
            f"{mode.antiresonance_hz:.3g} Hz, so the motor follows the move. "
            f"Use at least {3 * mode.antiresonance_hz:.0f}."
        ]
    planned = LoadMotion.of(known.learned, table.wanted, Capture(table.time_s, table.velocity_rad_s, table.iq_a))
    missed_rad_s = np.abs(planned.error_rad_s)
    if missed_rad_s.max() <= NOTABLE_ROUNDING * np.abs(planned.target_rad_s).max():
        return []
    most = (display or known.display).speed.text(float(missed_rad_s.max()), 2)
    return [
        f"No load could follow this move's corners within the limits, so they are rounded: it is off by {most} at "
        f"{table.time_s[missed_rad_s.argmax()]:.3g} s. A gentler move, or longer rests, would need less."
    ]


def export_impulses(path: PathLike, shaping: Shaping, *, inputs: Iterable[PathLike] = ()) -> None:
    """For a planner of your own: the shaped move is the sum of each share of the move, delayed by its time."""
    suffix = check_output(path, inputs, IMPULSE_FORMATS)
    if (shaper := shaping.shaper) is None:
        raise InputError("The capture shows no resonance, so there are no impulses to export.")
    time_s, shares = shaper.time_s.tolist(), shaper.shares.tolist()
    if suffix == ".csv":
        text = "\n".join(["time_s,share", *(f"{at_s!r},{share!r}" for at_s, share in zip(time_s, shares, strict=True))])
    else:
        text = json.dumps(
            {"version": IMPULSES_VERSION, **shaping.as_json(), "time_s": time_s, "share": shares}, indent=1
        )
    with replacing(path) as scratch:
        scratch.write_text(text + "\n", encoding="utf-8")
