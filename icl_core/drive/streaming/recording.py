"""From the stamped reads of a run to a capture, whose columns share their instants."""

import math

import numpy as np
from scipy.interpolate import CubicSpline

from icl_core.drive.safety.machine import Loop
from icl_core.drive.safety.plan import Move
from icl_core.drive.streaming.events import Channel
from icl_core.drive.streaming.trace import Series, Trace
from icl_core.signals import Array, Capture, FeedforwardTable
from icl_core.signals.chip import TYPICAL_CURRENT_LAG_S

SATURATED = 0.97  # of the current limit


def to_capture(trace: Trace, table: FeedforwardTable, move: Move, loop: Loop, lag_s: float | None) -> Capture | None:
    """One row for each velocity read during the table, on the table's clock. None if there are too few."""
    velocity, current, position = map(trace.read, (Channel.VELOCITY, Channel.CURRENT, Channel.POSITION))
    velocity = Series(velocity.time_s - loop.update_s / 2, velocity.values)  # a reading is of the loop's last update
    half_tick_s, lag_s = 0.5 / loop.rate_hz, lag_s or TYPICAL_CURRENT_LAG_S
    inside = np.abs(velocity.time_s - move.start_s - table.duration_s / 2) <= table.duration_s / 2 + half_tick_s
    if inside.sum() < 2 or len(current.time_s) < 2:
        return None
    time_s = velocity.time_s[inside]

    # The current is always read at the same point of a tick, so the stairs' sawtooth would not average out.
    ripple_a = loop.gains.kp_a_s_rad * _sawtooth(trace.written(Channel.TARGET), current.time_s, half_tick_s, lag_s)
    ripple_a += _sawtooth(trace.written(Channel.OFFSET), current.time_s, half_tick_s, lag_s)
    smooth_a = current.values - ripple_a * (np.abs(current.values) < SATURATED * loop.current_a)
    iq_a = CubicSpline(current.time_s, smooth_a)(time_s.clip(*current.time_s[[0, -1]]))

    table_s = time_s - move.start_s + table.time_s[0]
    ticks_s = np.arange(len(move.feedforward_a)) / loop.rate_hz + table.time_s[0]
    return Capture(
        table_s,
        velocity.values[inside],
        iq_a.clip(smooth_a.min(), smooth_a.max()),
        np.interp(table_s, table.time_s, table.velocity_rad_s),
        _position(position, velocity, time_s, loop.filter_delay_s) if len(position.time_s) else None,
        np.interp(table_s, ticks_s, move.feedforward_a),
        gains=loop.gains,
        current_limit_a=loop.current_a,
    )


def _sawtooth(stairs: Series, time_s: Array, half_tick_s: float, lag_s: float) -> Array:
    """The staircase less its mean over one tick, as the current loop passes it on."""
    quantiles = (np.arange(8) + 0.5) / 8
    ripple = np.zeros(len(time_s))
    for quantile in quantiles:  # the lag's impulse response, in parts of equal weight
        earlier_s = time_s + lag_s * math.log(quantile) / -np.log(quantiles).mean()
        mean = stairs.held_integral(earlier_s + half_tick_s) - stairs.held_integral(earlier_s - half_tick_s)
        ripple += stairs.held_at(earlier_s) - mean / (2 * half_tick_s)
    return ripple / len(quantiles)


def _position(position: Series, velocity: Series, time_s: Array, filter_delay_s: float) -> Array:
    """The position is read seldom, so the velocity fills in between. Only that has passed the filter."""
    travelled = Series(velocity.time_s - filter_delay_s, velocity.values).integral()
    return travelled.at(time_s) + np.interp(time_s, position.time_s, position.values - travelled.at(position.time_s))
