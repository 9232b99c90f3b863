"""`icltune move`."""

from pathlib import Path

import click

from icl_core.cli.file_options import FILE, Amount, rate_option
from icl_core.cli.output import json_option, print_json
from icl_core.errors import InputError
lazy from icl_core.files.export.save import save_profile
lazy from icl_core.signals.display import Display
lazy from icl_core.signals.moves import RATE_HZ, REST_S, PointToPoint, Targets
lazy from icl_core.signals.units import Axis, Quantity, parse

TIME = Amount("time", "s")


@click.command()
@click.option("--distance", help="How far, such as 200mm, 90deg or -3turns.")
@click.option("--to", "targets", multiple=True, help="In place of a distance, a position; repeat it for several.")
@click.option("--from", "start", help="The start, from the origin. Default: where the axis is, or 0 with --to.")
@click.option("--duration", "duration_s", type=TIME, help="Of a single stroke, in place of its limits.")
@click.option("--speed", help="Its limit, such as 350mm/s or 600rpm.")
@click.option("--acceleration", help="Its limit, such as 2000mm/s2.")
@click.option("--jerk", help="Its limit, such as 40m/s3. Default: none.")
@click.option("--dwell", "dwells_s", type=TIME, multiple=True, help="The rest at each target, or at all. [0.25s]")
@click.option("--and-back", is_flag=True, help="Return to the start.")
@click.option("--lead", "lead_m", type=Amount("length"), help="Distance per turn, for linear units.")
@rate_option
@click.option("--out", type=FILE, required=True, help="The move, for --target: .csv, .json, .mat or .npz.")
@json_option
def command(
    distance: str | None,
    targets: tuple[str, ...],
    start: str | None,
    duration_s: float | None,
    speed: str | None,
    acceleration: str | None,
    jerk: str | None,
    dwells_s: tuple[float, ...],
    and_back: bool,
    lead_m: float | None,
    rate_hz: float | None,
    out: Path,
    as_json: bool,
) -> None:
    """Write a positioning move: a distance or targets, in a given time or as fast as limits allow."""
    axis = Axis(lead_m)

    def amount(text: str | None, quantity: Quantity) -> float | None:
        return None if text is None else parse(text, quantity, axis)

    if (distance is None) == (not targets):
        raise InputError("Give either --distance, or one or more --to.")
    # A jerk's unit is an acceleration's, for each second.
    per_s2 = jerk and (jerk[:-1] + "2" if jerk.endswith(("s3", "s³", "s^3")) else None)
    if jerk is not None and not per_s2:
        raise InputError(f"{jerk!r} is not a jerk with its unit. Write it like 40m/s3 or 6000rad/s3.")
    limits = amount(speed, "speed"), amount(acceleration, "acceleration"), amount(per_s2, "acceleration")
    start_rad, dwells_s = amount(start, "position"), dwells_s or (REST_S,)
    goals_rad = [parse(target, "position", axis) for target in targets]
    shape: PointToPoint | Targets
    if len(goals_rad) <= 1 and len(dwells_s) == 1:
        if goals_rad:
            start_rad = start_rad or 0.0
        way_rad = goals_rad[0] - (start_rad or 0.0) if distance is None else parse(distance, "position", axis)
        shape = PointToPoint(way_rad, duration_s, start_rad, *limits, rest_s=dwells_s[0], and_back=and_back)
    elif distance or duration_s is not None or limits[0] is None or limits[1] is None:
        raise InputError("Several targets or dwells need --to, --speed and --acceleration, and take no --duration.")
    else:
        goals_rad += [start_rad or 0.0] * and_back
        shape = Targets(tuple(goals_rad), dwells_s, limits[0], limits[1], limits[2], start_rad or 0.0)
    move = shape.profile(RATE_HZ if rate_hz is None else rate_hz)
    save_profile(out, move)
    peak_rad_s = float(abs(move.velocity_rad_s).max())
    if as_json:
        print_json({"out": str(out), "rows": len(move), "duration_s": move.duration_s, "peak_speed_rad_s": peak_rad_s})
    else:
        peak = Display.for_axis(lead_m, "mm/s" if lead_m else "rpm").speed.text(peak_rad_s)
        click.echo(f"Wrote {click.format_filename(out)}: {move.duration_s:.3g} s with its rests, peaking at {peak}.")
