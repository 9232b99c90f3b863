"""A table as a C header, and as a script that plays it."""

import math

import numpy as np

from icl_core.drive.safety.machine import Loop, Machine
from icl_core.drive.safety.plan import plan_move
from icl_core.drive.tmc9660.power import CURRENT_SHARE
from icl_core.errors import InputError
from icl_core.files.export.integer_table import IntegerTable
from icl_core.files.export.rendering import c_prefix, write_template
from icl_core.files.reading import PathLike
from icl_core.identification.physics import PhysicsFit
from icl_core.signals import FeedforwardTable, Limits, PiGains
from icl_core.signals.units import RPM, chip_speed_per_rad_s

SETTLE_S = 0.5
HEARTBEAT_MS = 300  # no longer than the driver's, which the preview assumes
FOLLOWING_SHARE = 0.4  # of the move's peak speed
MOST_LAG_RAD = 1.2  # of the loop's delay at its crossover; at a quarter turn it is unstable
UNSEEN_SHARE = 0.4  # of the room between the move's peak speed and the limit
NOISE_SHARE = 0.05  # of the speed limit: a smaller following error may be no more than the sensor's noise


def save_header(path: PathLike, table: IntegerTable, name: str, notes: str) -> None:
    narrow = np.abs(table.current_ma).max() <= np.iinfo(np.int16).max
    write_template(
        path, "table.h", p=c_prefix(name), table=table, name=name, notes=notes, narrow=narrow, settle_s=SETTLE_S
    )


def save_script(
    path: PathLike, table: IntegerTable, limits: Limits, physics: PhysicsFit, gains: PiGains, name: str, notes: str
) -> None:
    """`physics` tells what the machine does between the loss of the link and the heartbeat, and how far it coasts."""
    if (scale := table.scale) is None:
        raise InputError("A script needs the chip's set-up.")
    if limits.load_can_fall:
        raise InputError("The script works no brake, so it is not for a load that can fall. Export the C header.")
    if not table.from_rest_to_rest:
        raise InputError("The script plays only moves that start and end at rest. Add a ramp at each end.")
    if problems := beyond_limits(table.source, limits):
        raise InputError(problems[0])
    peak_rad_s, chip_gains = table.peak_velocity / table.velocity_per_rad_s, scale.gains_to_chip(gains)
    current_a = CURRENT_SHARE * limits.max_current_a
    loop = Loop(1e6 / table.period_us, gains, chip_gains, current_a, peak_rad_s, offset_scale=scale.offset_scale)
    _preview(table.as_table(), loop, physics, limits)
    max_velocity = math.floor(scale.velocity_to_chip(limits.max_speed_rad_s))
    write_template(
        path,
        "play.py",
        table=table,
        scale=scale,
        name=name,
        notes=notes,
        settle_s=SETTLE_S,
        heartbeat_ms=HEARTBEAT_MS,
        travel=limits.travel_rad and tuple(map(float, limits.travel_rad)),
        max_velocity=max_velocity,
        max_current_ma=math.floor(current_a * 1000),
        max_following_error=round(max(FOLLOWING_SHARE * table.peak_velocity, NOISE_SHARE * max_velocity)),
        breakaway_error=round(scale.velocity_to_chip(2 * abs(physics.coulomb_a) / max(gains.kp_a_s_rad, 1e-12))),
        loop_gain_per_s=gains.kp_a_s_rad / physics.inertia_a_s2_rad,
        max_unseen_velocity=round(max(UNSEEN_SHARE * (max_velocity - table.peak_velocity), NOISE_SHARE * max_velocity)),
        speed_counts=round(scale.velocity_per_rad_s * scale.velocity_divisor / chip_speed_per_rad_s(1)),
        chip_gains=chip_gains.by_name,
    )


def beyond_limits(table: FeedforwardTable, limits: Limits) -> list[str]:
    """A sentence for each of the user's limits that the table exceeds."""
    problems = []
    if (speed_rad_s := np.abs(table.velocity_rad_s).max()) > limits.max_speed_rad_s:
        problems.append(
            f"The move reaches {speed_rad_s / RPM:.4g} rpm, and the limit is {limits.max_speed_rad_s / RPM:.4g} rpm. "
            "Slow it down."
        )
    if (current_a := np.abs(table.iq_a).max()) > limits.max_current_a:
        problems.append(
            f"The table needs {current_a:.3g} A, and the limit is {limits.max_current_a:.3g} A. Lower the acceleration."
        )
    if limits.travel_rad and np.ptp(table.position_rad) > np.ptp(limits.travel_rad):
        problems.append("The move is longer than the whole travel. Shorten it.")
    return problems


def _preview(table: FeedforwardTable, loop: Loop, physics: PhysicsFit, limits: Limits) -> None:
    """The driver's own preview. Where the driver would trim the table or shift the axis first, a script cannot."""
    if not physics.inertia_a_s2_rad > 0:
        raise InputError("The capture shows no inertia, so the move cannot be checked against the limits.")
    if loop.gains.kp_a_s_rad / physics.inertia_a_s2_rad * (physics.delay_s + physics.current_lag_s) > MOST_LAG_RAD:
        raise InputError("With these gains the velocity loop would oscillate. Lower them, or run icltune tune.")
    coulomb_a = max(physics.coulomb_a - abs(physics.offset_a), 0.0)  # in the direction with less of it
    machine = Machine(physics.inertia_a_s2_rad, coulomb_a, max(physics.viscous_a_s_rad, 0.0))
    move = plan_move(table, loop, machine, limits)
    if move.clipping:
        raise InputError(f"A script cannot trim its table as icltune would. {move.clipping} Make the move gentler.")
    if not move.start_range_rad[0] <= 0 <= move.start_range_rad[1]:
        raise InputError(
            "From the origin, this move leaves no room to stop within the travel should the link be lost. "
            "Make it shorter or slower, or capture with the origin further from that end."
        )
