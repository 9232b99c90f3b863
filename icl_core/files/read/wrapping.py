"""Numbers that overflowed on their way into a log: unsigned negatives, and angles and counters that wrap around."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from icl_core.signals import Array

FEWEST_VALUES = 32  # a shorter list is typed by hand, and may jump as it likes
WORD_BITS = (16, 24, 32)
COUNTER_BITS = (8, *WORD_BITS)
DECIMALS = range(7)  # an integer is often printed in thousandths or the like
JUMP_SHARE = 0.5  # of its whole range: no axis moves that far in one sample
SLACK = 3.0  # a step across a wrap may be this many times as odd as the oddest of the others


def unsigned_period(values: Array, is_measured: bool) -> float | None:
    """What to take from the values in the upper half, if they are negative numbers written as unsigned."""
    if len(values) < FEWEST_VALUES or values.min() < 0:
        return None
    top = values.max()
    for period, step in ((2**bits / 10**decimals, 10.0**-decimals) for decimals in DECIMALS for bits in WORD_BITS):
        if not (0.75 * period < top < period and np.allclose(values / step, np.round(values / step), 0, 1e-3)):
            continue
        is_word = is_measured and step == 1
        across = np.diff(values >= period / 2)
        steps = np.abs(np.diff(as_signed(values, period)))
        if not across.any():  # it never changes sign, like the current of a hanging load
            return float(period) if is_word and values.min() > 0.875 * period else None
        # A measured word may step, as a square wave does. Anything else has to pass through zero.
        if steps[across].max() < period / 5 if is_word else _is_smooth(steps, across):
            return float(period)
    return None


def as_signed(values: Array, period: float) -> Array:
    return np.where(values >= period / 2, values - period, values)


def looks_unsigned(values: Array) -> bool:
    """Whether they pass through zero by leaping to the top of their range, by a factor that is not known."""
    if len(values) < FEWEST_VALUES or values.min() < 0 or not (top := values.max()):
        return False
    across, steps = np.diff(values >= top / 2), np.abs(np.diff(as_signed(values, top)))
    if across.sum() < 2 or steps.max() > top / 5:
        return False
    quantum = np.diff(levels := np.unique(values)).min()
    is_decimal = abs(np.log10(quantum) - round(np.log10(quantum))) < 1e-3  # then it may be the printing's alone
    fills_a_word = any(abs(top / quantum / 2**bits - 1) < 0.05 for bits in WORD_BITS)
    if fills_a_word and not is_decimal and len(levels) > FEWEST_VALUES:
        return True
    if not _is_smooth(steps, across) or steps.max() > top / 50:
        return False
    # Noise on the two levels of a square wave is as wide as its steps. A signal ranges much further.
    return bool(np.ptp(values[values >= top / 2]) > 2 * SLACK * np.quantile(steps, 0.9) > 0)


def _is_smooth(steps: Array, across: NDArray[np.bool_]) -> bool:
    return bool(not across.all() and steps[across].max() <= SLACK * steps[~across].max())


def jumps(position: Array) -> NDArray[np.bool_]:
    """For each step, whether it is too long for a motion."""
    return np.asarray(np.abs(np.diff(position)) > JUMP_SHARE * np.ptp(position))


def wrap_period(time_s: Array, position: Array, turns: Sequence[float]) -> float | None:
    """The period that lets the speed carry on through each jump: one of `turns`, or a counter's. In the log's unit."""
    across, spacing_s, steps = jumps(position), np.diff(time_s), np.diff(position)
    if len(position) < FEWEST_VALUES or (~across).sum() < 3:
        return None
    middle_s, speed = (time_s[1:] - spacing_s / 2), steps / spacing_s
    expected = np.interp(middle_s[across], middle_s[~across], speed[~across]) * spacing_s[across]
    roughness = np.abs(np.diff(speed[~across])).max() * np.median(spacing_s)
    needed = float(np.median(np.abs(steps[across] - expected)))
    counters = [2.0**bits for bits in range(8, 33)] + [2**bits / 1000 for bits in WORD_BITS]
    period = min([*turns, *counters], key=lambda each: abs(each - needed))
    return period if abs(period - needed) <= min(SLACK * roughness + 1e-4 * period, 0.05 * period) else None


def unwrapped_stamps(stamps: Array, day: float, restarts: NDArray[np.intp]) -> tuple[Array, float | None]:
    """Time from a counter that overflows or a clock that passes midnight, and its period if it did.

    `restarts` are the steps that are known to lead to another run.
    """
    steps = np.diff(stamps)
    if len(stamps) < FEWEST_VALUES or not (steps > 0).any():
        return stamps, None
    usual = np.quantile(steps[steps > 0], 0.9)
    for period in (day, *(2**bits / 10**decimals for bits in COUNTER_BITS for decimals in (0, 3, 6))):
        if -steps.min() > period / 2 > 4 * usual:
            wraps = (steps + period > -1e-9 * period) & (steps + period <= max(2.5 * usual, 1e-4 * period))
            wraps[restarts] = False
            if wraps.any() and np.ptp(stamps) <= period:
                return stamps + period * np.concatenate([[0], np.cumsum(wraps)]), period
    return stamps, None
