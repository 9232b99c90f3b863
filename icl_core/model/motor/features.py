"""Φ(ω): the dynamic features of a velocity, in the prompt's units. The prediction is a weighted sum of them.

The first is the adaptive fit itself, and the next ones are its slopes along each entry of its shape. A fixed bank
follows, for whatever that fit cannot express. None grows faster than linearly, so a move beyond the prompt stays sane.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from icl_core.identification import load
from icl_core.identification.load import LANES, NUDGE, SPREAD, TYPICAL, Array32, bump, gripped
from icl_core.identification.shape import PLAIN_NAMES, Shape, plain_terms
from icl_core.jit import compiled
from icl_core.signals import Array

DAHL_DISTANCES = np.array([0.001, 0.004, 0.016, 0.06, 0.25], np.float32)
ELASTIC_DISTANCES = np.array([0.003, 0.012, 0.05], np.float32)
BUMP_SPEEDS = np.array([0.015, 0.04, 0.1, 0.25], np.float32)
SPEED_LAGS = np.array([0.3, 1.5, 8.0], np.float32)  # cycles
GRIP_LAGS = np.array([0.15, 1.0], np.float32)
RESONATOR_OMEGAS = np.geomspace(1.2, 20.0, 12).astype(np.float32)
RESONATOR_DAMPING = 0.12
BLOCK_STEPS = 16_384  # a long move is worked through in blocks, so that memory does not grow with the features


def _numbered(name: str, count: int) -> list[str]:
    return [f"{name} {number}" for number in range(count)]


_ADAPTIVE_NAMES = [f"adaptive {name}" for name in ("fit", *load.ENTRIES, "other", "sharpen")]
_BANK_NAMES = [
    *("jerk", "near bend", "near bend magnitude", "drag magnitude", "cubic", "sharp sign", "soft sign"),
    *("inertia by speed", "inertia by direction", "friction by effort", "rising friction"),
    *_numbered("dahl", len(DAHL_DISTANCES)),
    *_numbered("dahl magnitude", len(DAHL_DISTANCES)),
    *_numbered("elastic", len(ELASTIC_DISTANCES)),
    *_numbered("stribeck", len(BUMP_SPEEDS)),
    *_numbered("stribeck magnitude", len(BUMP_SPEEDS)),
    *_numbered("speed lag", len(SPEED_LAGS)),
    *_numbered("friction lag", len(GRIP_LAGS)),
    *_numbered("resonator", 2 * len(RESONATOR_OMEGAS)),
]
NAMES = (*_ADAPTIVE_NAMES, *PLAIN_NAMES, *_BANK_NAMES, "direct")
FIT, FIRST_SLOPE, OTHER, SHARPEN = 0, 1, 1 + len(load.ENTRIES), len(_ADAPTIVE_NAMES) - 1
PLAIN = slice(len(_ADAPTIVE_NAMES), len(_ADAPTIVE_NAMES) + len(PLAIN_NAMES))
DELAY_SLOPE = FIRST_SLOPE + load.DELAY

_FIRST_BANK, _MEMORYLESS = PLAIN.stop, 11
_GRIP, _ACCELERATION, _DAHL = 0, 1, 2
_ELASTIC = _DAHL + len(DAHL_DISTANCES)
_SPEED_LAG = _ELASTIC + len(ELASTIC_DISTANCES)
_GRIP_LAG = _SPEED_LAG + len(SPEED_LAGS)
_RESONATOR = _GRIP_LAG + len(GRIP_LAGS)
_STATES = _RESONATOR + 2 * len(RESONATOR_OMEGAS)


@compiled
def _bank(velocity: Array32, step: float, presliding: float, state: Array, out: Array32) -> None:
    """Fill the bank's columns of `out`, in the order of their names, and advance `state`."""
    speed_gains, grip_gains = -np.expm1(-step / SPEED_LAGS), -np.expm1(-step / GRIP_LAGS)
    friction = RESONATOR_DAMPING * RESONATOR_OMEGAS * step
    keep, push, turn = (
        (1 - friction) / (1 + friction),
        step * RESONATOR_OMEGAS / (1 + friction),
        step * RESONATOR_OMEGAS,
    )
    zero, count = np.float32(0), len(RESONATOR_OMEGAS)
    for n in range(len(out)):
        row, before = out[n], velocity[n]
        speed, acceleration = (before + velocity[n + 1]) / 2, (velocity[n + 1] - before) / step
        size, moved = abs(speed), before * step
        grip = state[_GRIP] = gripped(np.float32(state[_GRIP]), np.float32(moved / presliding))
        bounded, near_bend = min(size, load.FASTEST_DRAG), speed / (size + 0.1)
        memoryless = (
            (acceleration - state[_ACCELERATION]) / step / 10,
            near_bend,
            abs(near_bend),
            size * bounded,
            speed * min(size, 1.0) ** 2,
            speed / (size + 0.003),
            speed / math.sqrt(speed * speed + 0.03**2),
            acceleration * min(size, 1.0),
            acceleration * grip,
            abs(acceleration) * grip,
            abs(grip) * acceleration / (abs(acceleration) + 0.1) / (1 + (size / 0.1) ** 2),
        )
        state[_ACCELERATION] = acceleration
        for k in range(_MEMORYLESS):
            row[_FIRST_BANK + k] = memoryless[k]
        at = _FIRST_BANK + _MEMORYLESS
        for k in range(len(DAHL_DISTANCES)):
            state[_DAHL + k] = gripped(np.float32(state[_DAHL + k]), np.float32(moved / DAHL_DISTANCES[k]))
            row[at + k], row[at + len(DAHL_DISTANCES) + k] = state[_DAHL + k], abs(state[_DAHL + k])
        at += 2 * len(DAHL_DISTANCES)
        for k in range(len(ELASTIC_DISTANCES)):
            row[at + k] = state[_ELASTIC + k] = min(max(state[_ELASTIC + k] + moved / ELASTIC_DISTANCES[k], -1.0), 1.0)
        at += len(ELASTIC_DISTANCES)
        for k in range(len(BUMP_SPEEDS)):
            height = bump(np.float32(size / BUMP_SPEEDS[k]), zero)
            row[at + k], row[at + len(BUMP_SPEEDS) + k] = grip * height, abs(grip) * height
        at += 2 * len(BUMP_SPEEDS)
        for k in range(len(SPEED_LAGS)):
            state[_SPEED_LAG + k] += speed_gains[k] * (speed - state[_SPEED_LAG + k])
            row[at + k] = speed - state[_SPEED_LAG + k]
        at += len(SPEED_LAGS)
        for k in range(len(GRIP_LAGS)):
            state[_GRIP_LAG + k] += grip_gains[k] * (grip - state[_GRIP_LAG + k])
            row[at + k] = grip - state[_GRIP_LAG + k]
        at += len(GRIP_LAGS)
        for k in range(count):
            # A mass on a spring behind the motor: how far its acceleration is from the motor's, and the rate of that.
            swing, rate = state[_RESONATOR + k], state[_RESONATOR + count + k]
            next_rate = keep[k] * rate + push[k] * (acceleration - swing) + 1e-20  # no slow subnormals at rest
            row[at + k], row[at + count + k] = swing - acceleration, (rate + next_rate) / 2
            state[_RESONATOR + k], state[_RESONATOR + count + k] = swing + turn[k] * next_rate, next_rate


@dataclass(frozen=True, eq=False)
class Features:
    """The features that one prompt calls for."""

    shape: Shape
    other: Shape  # the runner-up, rigid or coupled; the head may mix it in

    @property
    def coupled(self) -> Shape:
        return self.shape if self.shape.coupled else self.other

    @property
    def anchor(self) -> Array:
        """How much of each feature the adaptive fit already holds; the priors are on this plus the correction."""
        anchor = np.zeros(len(NAMES))
        anchor[FIRST_SLOPE:OTHER] = (self.shape.entries - TYPICAL) / SPREAD
        anchor[FIRST_SLOPE + load.LOG_INERTIA] = 0.0
        anchor[PLAIN] = self.shape.plain
        return anchor

    def blocks(
        self, velocity: Array, step: float, direct: Array, where: Array32, multiple_of: int = 1
    ) -> Iterator[Array32]:
        """(steps + 1,) -> (steps, features), a block at a time.

        For each step, `direct` is the direct path's effort and `where` is the `Prompt.place`.
        """
        first = float(velocity[0])
        lanes, state = self._lanes(first), self._bank_state(first)
        presliding = math.exp(self.shape.entries[load.LOG_PRESLIDING])
        plain_weights = np.column_stack([self.shape.plain, self.other.plain]).astype(np.float32)
        recent = np.empty(0, np.float32)
        length = max(BLOCK_STEPS // multiple_of, 1) * multiple_of
        for start in range(0, len(direct), length):
            part = velocity[start : start + length + 1].astype(np.float32)
            out = np.empty((len(part) - 1, len(NAMES)), np.float32)
            followed = load.follow(part, np.float32(step), lanes)
            speed, acceleration = (part[1:] + part[:-1]) / 2, np.diff(part) / np.float32(step)
            out[:, PLAIN] = plain = plain_terms(speed, acceleration, where[start : start + length])
            fit, other = (followed[:, [0, DELAY_SLOPE]] + plain @ plain_weights).T
            out[:, FIT] = fit
            out[:, FIRST_SLOPE:LANES] = (followed[:, 1:] - followed[:, :1]) * (SPREAD / NUDGE).astype(np.float32)

            # Backward differences, so that a block needs nothing from the next.
            recent = np.concatenate([recent[-2:] if start else fit[[0, 0]], fit])
            change, bend = np.diff(recent)[1:], np.diff(recent, 2)
            rate = (change + bend / 2) / step
            out[:, DELAY_SLOPE] = rate * SPREAD[load.DELAY]
            out[:, OTHER] = other - fit + rate * (self.other.delay - self.shape.delay)
            out[:, SHARPEN] = bend * (SPREAD[load.DELAY] / step) ** 2
            _bank(part, step, presliding, state, out)
            out[:, -1] = direct[start : start + length] - fit
            yield out

    def unsprung_effort(self, velocity: Array, step: float, weights: Array) -> Array:
        """(steps + 1,) -> (steps,): the effort for a trial motion, as if at mid-travel, and without the direct path."""
        blocks = self.blocks(velocity, step, np.zeros(len(velocity) - 1), np.zeros(len(velocity) - 1, np.float32))
        return np.asarray(np.concatenate(list(blocks))[:, :-1] @ weights[:-1])

    def _lanes(self, first_speed: float) -> Array32:
        # Nudging the delay changes no lane, so that one carries the other shape.
        shapes, coupled = load.with_nudges(self.shape.entries), np.full(LANES, self.shape.coupled)
        shapes[DELAY_SLOPE], coupled[DELAY_SLOPE] = self.other.entries, self.other.coupled
        return load.lanes(shapes, coupled, first_speed)

    @staticmethod
    def _bank_state(first_speed: float) -> Array:
        state = np.zeros(_STATES)
        state[_GRIP] = state[_DAHL:_SPEED_LAG] = state[_GRIP_LAG:_RESONATOR] = load.first_grip(first_speed)
        state[_SPEED_LAG:_GRIP_LAG] = first_speed
        return state
