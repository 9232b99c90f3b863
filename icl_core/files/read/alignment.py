"""A settled log's signals in SI. Each is read on its own time base, and then taken at the stamps of the motion."""

import math
from dataclasses import replace

import numpy as np
lazy from scipy.interpolate import CubicSpline

from icl_core.errors import InputError
from icl_core.files.options import FILLS, ImportOptions, Notify, Question, Unsettled
from icl_core.files.read import timeline, wrapping
from icl_core.files.read.column_roles import Kind, candidates
from icl_core.files.read.columns import Column, Log
from icl_core.files.read.headings import Role, is_electrical
from icl_core.files.read.series import Series, every_row, frame_rows, fresh_only, in_order, series_of
from icl_core.files.read.time_columns import differ_in_rate, own_times, unnamed_time
from icl_core.files.read.timeline import Timeline, scaled
from icl_core.signals import Array, units
from icl_core.signals.arrays import typical_period_s
from icl_core.signals.mechanical import LINEAR_NOTE, TORQUE_CONSTANT_NOTE
from icl_core.signals.profile import MOST_CORNERS

SAME_FRAMES_SHARE = 0.9  # of the motion's stamps: if they are the current's updates too, holding changes nothing
SHARED_SHARE = 0.5  # of the shorter signal's time: clocks that overlap less did not start together
HARMLESS_FRAME_ROWS = 2.5  # a velocity that is held no longer is late by less than one row
_KEPT = "and is kept so. If those are stale readings, interpolate (set fill)."


class AlignedSignals:
    def __init__(self, log: Log, options: ImportOptions, kind: Kind, notify: Notify) -> None:
        self._log, self._options, self._kind, self._notify = log, options, kind, notify
        self._mends = log.about is None and not options.as_logged  # what we wrote ourselves must open as it is
        self._timelines: dict[Column | None, Timeline] = {}
        self._motion = log.find(options.velocity_column or options.position_column or 0)
        self._effort = None if kind == "profile" else log.find(options.current_column or 0)
        self._time = None if options.sample_rate_hz else log.find(options.time_column or 0)
        self._own_times = self._find_own_times()

        velocity, position = self._read_motion()
        self.time_s = velocity.time_s
        self.iq_a = np.zeros(0)
        if self._effort:
            effort = self._read_effort(self._effort, velocity)
            self.time_s = self._shared_time_s(velocity, effort)
            self.iq_a = effort.at(self.time_s)
        self.velocity_rad_s = velocity.at(self.time_s)
        self.differentiated_rad = position.at(self.time_s) if position else None  # if it stands in for the velocity

    @property
    def effort_unit(self) -> str:
        unit = self._options.current_unit or ""
        return "A" if units.is_unit(unit, "current") else unit

    @property
    def mechanical_notes(self) -> dict[str, float]:
        options = self._options
        lead_m = options.lead_m if units.is_linear(options.velocity_unit or "") else None
        notes = {LINEAR_NOTE: lead_m, TORQUE_CONSTANT_NOTE: options.torque_constant_nm_a}
        return {key: note for key, note in notes.items() if note}

    def optional(self, role: Role, quantity: units.Quantity, own_name: str) -> Array | None:
        """A further column: ours by name, or another logger's where nothing about it is in doubt."""
        found = candidates(self._log, role)
        if len(found) != 1 or len(candidates(self._log, "velocity")) > 1 or is_electrical(found[0].name):
            return None
        (column,), notices = found, list[str]()
        try:
            size = units.factor("" if column.multiplier else column.unit or "", quantity, self._options.axis)
            series = self._series(column, size, notices.append)
            if role == "position":
                series = self._unwrapped(series, size, notices.append) or series
            elif role == "target":
                series = self._signed(series, notices.append)
            if series.time_s is not self.time_s and not series.covers(self.time_s).all():
                raise InputError(f"{column.name!r} does not last as long as {self._motion.name!r}.")
        except InputError:
            if column.name.lower() == own_name:
                raise
            return None
        for notice in notices:
            self._notify(notice)
        return scaled(series.at(self.time_s), size)

    def _find_own_times(self) -> dict[Column, Column]:
        log, time, motion, effort = self._log, self._time, self._motion, self._effort
        owners = own_times(log, time)
        if time is None:
            if effort and motion in owners and effort in owners and differ_in_rate(owners[motion], owners[effort]):
                raise InputError("Its signals have time columns of different rates, so leave out the sample rate.")
            return {}
        if effort and self._options.current_time_column is not None:
            return owners | {motion: time, effort: log.find(self._options.current_time_column)}
        used = {owners.get(signal, time) for signal in (motion, effort) if signal}
        if len(used) == 1 and (owner := next(iter(used))).unit != time.unit and _is_full(owner) == _is_full(time):
            return {}  # another kind of clock for the same rows, and the user has chosen between the two
        if not owners and effort and self._mends and (other := unnamed_time(log, time, (motion, effort))):
            doubt = (
                f"Column {other.number} looks like a second time column. Say which one goes with {effort.name!r}, "
                f"or give {time.number} if the rows belong together"
            )
            raise Unsettled(log.name, [Question("current_time_column", doubt)])
        return owners

    def _timeline(self, column: Column, notify: Notify) -> Timeline:
        log, options, time = self._log, self._options, self._own_times.get(column, self._time)
        beside = time or self._motion
        if len(column.values) != len(beside.values):
            counts = f"{len(column.values)} values, but {beside.name!r} has {len(beside.values)}"
            raise InputError(f"{column.name!r} has {counts}.")
        if time not in self._timelines:
            self._timelines[time] = (
                timeline.from_column(log, time, self._tick_s(time), options, notify)
                if time
                else timeline.from_rate(log, len(column.values), options.sample_rate_hz or 1.0, options, notify)
            )
        if time and self._time and not np.array_equal(time.values, self._time.values, equal_nan=True):
            notify(f"{column.name!r} was read against its own time, in column {time.number}.")
        return self._timelines[time]

    def _tick_s(self, time: Column) -> float:
        """The unit that was settled holds for every time column whose heading does not state another."""
        assert self._time is not None
        if time.multiplier != self._time.multiplier:
            raise InputError(f"Only one of {time.name!r} and {self._time.name!r} is scaled. Give both a plain unit.")
        is_other = time.unit and time.unit != self._time.unit
        return units.factor((time.unit if is_other else self._options.time_unit) or "", "time")

    def _series(self, column: Column, size: float, notify: Notify) -> Series:
        series = series_of(self._log, column, size, self._timeline(column, notify), self._options.fill, notify)
        if self._kind == "profile":
            return in_order(self._log, series, "Give a step a short rise time.", notify)
        return in_order(self._log, series, "If the stamps are rounded, give the sample rate instead.", notify)

    def _read_motion(self) -> tuple[Series, Series | None]:
        """The velocity, and the position if it comes from that."""
        options, notify, is_position = self._options, self._notify, self._options.position_column is not None
        size = units.factor(options.velocity_unit or "", "position" if is_position else "speed", options.axis)
        series = self._series(self._motion, size, notify)
        if not is_position:
            series = self._signed(series, notify)
        self._refuse_gaps(series)
        # No mass moves in stairs, but a move may ask for them.
        is_smooth = self._mends and not series.is_held and (is_position or self._kind == "capture")
        frame = frame_rows(series.values, is_position) if is_smooth else None
        if frame and (is_position or options.fill or frame > HARMLESS_FRAME_ROWS):
            notify(f"{_repeats(series, frame)}, so only the rows that update it are used.")
            series = fresh_only(series, frame)
        elif frame:
            notify(f"{_repeats(series, frame)}, {_KEPT}")
        is_waypoints = self._kind == "profile" and len(series.values) <= MOST_CORNERS and options.wrap is None
        if is_position and not is_waypoints:
            series = self._unwrapped(series, size, notify) or self._refuse_jump(series)
        if series.is_held or series.fills_rows:
            series = every_row(series, self._timeline(self._motion, notify))
        series = replace(series, values=scaled(series.values, size))
        if not is_position or len(series.values) < 2:  # the latter is refused as empty by the signal itself
            return series, None
        return replace(series, values=_slope(series, is_coarse=bool(frame))), series

    def _read_effort(self, column: Column, motion: Series) -> Series:
        options = self._options
        size = units.factor(options.current_unit or "", "current") if self.effort_unit == "A" else 1.0
        series = self._signed(self._series(column, size, self._notify), self._notify)
        if series.time_s is not motion.time_s:
            self._refuse_gaps(series)
            if self._time is None and not np.isin(series.rows, motion.rows).any():
                raise InputError("Its rows each hold one signal, so a sample rate cannot place them. Log the time too.")
        if self._mends and self._kind == "capture" and not series.is_held and (frame := frame_rows(series.values)):
            # A command really is a staircase, and a reading that comes in frames is not.
            fresh = fresh_only(series, frame)
            if options.fill:
                self._notify(f"{_repeats(series, frame)}, and was interpolated between its updates.")
                series = fresh
            elif np.isin(motion.time_s, fresh.time_s).mean() < SAME_FRAMES_SHARE:
                self._notify(f"{_repeats(series, frame)}, {_KEPT}")
        return replace(series, values=scaled(series.values, -size if options.flip_current else size))

    def _shared_time_s(self, motion: Series, effort: Series) -> Array:
        if motion.time_s is effort.time_s or min(len(motion.time_s), len(effort.time_s)) < 2:
            return motion.time_s
        time_s = motion.time_s[effort.covers(motion.time_s)]
        if len(time_s) < 2 or np.ptp(time_s) < SHARED_SHARE * min(np.ptp(motion.time_s), np.ptp(effort.time_s)):
            doubt = f"{_span(motion)} but {_span(effort)}. If the rows belong together, give both the same time column"
            raise Unsettled(self._log.name, [Question("current_time_column", doubt)])
        if lost := len(motion.time_s) - len(time_s):
            self._notify(f"Left out {lost:,} row(s) from before or after the time that {effort.column.name!r} covers.")
        return time_s

    def _signed(self, series: Series, notify: Notify) -> Series:
        if not self._mends:
            return series
        name, is_measured = series.column.name, self._kind == "capture"
        if period := wrapping.unsigned_period(series.values, is_measured):
            notify(f"Values of {name!r} just under {period:.10g} were taken for negative numbers logged as unsigned.")
            return replace(series, values=wrapping.as_signed(series.values, period))
        if wrapping.looks_unsigned(series.values):
            doubt = (
                f"Values of {name!r} just under {series.values.max():.4g} look like negative numbers that were read as "
                "unsigned and then scaled. Log them signed, or unscaled. If they are right, keep them"
            )
            raise Unsettled(self._log.name, [Question("as_logged", doubt)])
        return series

    def _unwrapped(self, series: Series, size: float, notify: Notify) -> Series | None:
        """None if the position jumps by no period that is known."""
        options, position = self._options, series.values
        if options.wrap is None and not (self._mends and len(position) > 1 and wrapping.jumps(position).any()):
            return series
        turns = [math.tau / size, *([math.tau / size / options.pole_pairs] if options.pole_pairs else [])]
        if not (period := options.wrap or wrapping.wrap_period(series.time_s, position, turns)):
            return None
        position = np.unwrap(position, period=period)
        if (torn := np.abs(np.diff(position, 2)) > period / 2).any():
            raise InputError(
                f"{series.column.name!r} wraps at {period:.10g}, and moves half of that or more in one step at "
                f"{self._log.place(series.rows[torn.argmax() + 2])}. Log it faster, or log the velocity."
            )
        notify(f"{series.column.name!r} wraps around at {period:.10g}, and was unwrapped.")
        return replace(series, values=position)

    def _refuse_jump(self, series: Series) -> Series:
        place = self._log.place(series.rows[wrapping.jumps(series.values).argmax() + 1])
        doubt = (
            f"The position jumps by over half its range at {place}, so it gives no velocity. "
            "Choose a time range without the jump or, if it wraps around, give the period in its own unit"
        )
        raise Unsettled(self._log.name, [Question("wrap", doubt)])

    def _refuse_gaps(self, series: Series) -> None:
        time_s = series.time_s
        if self._kind != "capture" or self._log.about or self._options.allow_gaps or series.is_held or len(time_s) < 2:
            return
        spacing_s = np.diff(time_s)
        if spacing_s.max() <= timeline.GAP_S:
            return
        if (gaps := spacing_s > timeline.longest_pause_s(typical_period_s(time_s))).any():
            row = int(gaps.argmax())
            doubt = (
                f"There is a gap of {spacing_s[row]:.3g} s after {time_s[row]:g} s, at "
                f"{self._log.place(series.rows[row + 1])}. Choose a time range without it, or accept it"
            )
            on_change = Question("fill", "If rows are written only on change, hold the values instead", FILLS)
            raise Unsettled(self._log.name, [Question("allow_gaps", doubt), on_change])


def _is_full(column: Column) -> bool:
    return not np.isnan(column.values).any()


def _span(series: Series) -> str:
    return f"{series.column.name!r} runs from {series.time_s[0]:g} to {series.time_s[-1]:g} s"


def _repeats(series: Series, frame: float) -> str:
    return f"{series.column.name!r} repeats for {frame:.3g} rows at a time"


def _slope(position: Series, is_coarse: bool) -> Array:
    """Differences between frames that lie far apart would flatten the quick motion, and a spline does not."""
    if not is_coarse:
        return np.asarray(np.gradient(position.values, position.time_s))

    return np.asarray(CubicSpline(position.time_s, position.values)(position.time_s, 1), dtype=np.float64)
