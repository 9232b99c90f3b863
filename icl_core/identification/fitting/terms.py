"""The terms that have no state, as columns that their parameters weigh. In the prompt's units."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from icl_core.identification.fitting.parameters import AT, FASTEST_DRAG, LINEAR, Array32
from icl_core.identification.prompt import STEP, Prompt
from icl_core.signals import Array

BEND_SPEED = np.float32(0.4)
FARTHEST = 10.0  # in peak speeds. Beyond it friction stays level, as too little feedforward does no harm
_CARRIED = [AT.inertia, AT.offset, AT.spring]


class Wave(NamedTuple):
    """sine × sin(order × θ) + cosine × cos(order × θ), in the effort or in the inertia."""

    order: float  # radians of phase for each unit of position
    in_inertia: bool
    periodic: bool  # the capture settled its period; otherwise it holds only within the travel, and is level beyond
    order_spread: float = 0.0  # far outside the travel this leaves the phase unknown, and the wave fades
    means: tuple[float, float] = (0.0, 0.0)  # of its sine and cosine over the capture, which are left to the offset
    sine: float = 0.0
    cosine: float = 0.0


class Travel(NamedTuple):
    """The positions that a capture covered."""

    lowest: float
    highest: float
    mean: float

    @classmethod
    def of(cls, prompt: Prompt) -> Travel:
        position = prompt.position
        return cls(float(position.min()), float(position.max()) + 1e-6, float(position[prompt.valid_steps].mean()))

    @property
    def length(self) -> float:
        return self.highest - self.lowest


@dataclass(frozen=True, eq=False)
class Motion:
    """Steps of a move or a prompt. Without a position, each term that depends on it takes its average."""

    velocity: Array  # (steps + 1,)
    step: float
    position: Array | None  # (steps,)
    travel: Travel
    sliding: float = 0.0  # the direction of a move that is under way at its first row, however slowly

    @classmethod
    def of(cls, prompt: Prompt) -> Motion:
        return cls(prompt.velocity, STEP, prompt.position, Travel.of(prompt))

    def part(self, start: int, steps: int) -> Motion:
        position = None if self.position is None else self.position[start : start + steps]
        return Motion(self.velocity[start : start + steps + 1], self.step, position, self.travel)

    @cached_property
    def speed(self) -> Array32:
        return ((self.velocity[1:] + self.velocity[:-1]) / 2).astype(np.float32)

    @cached_property
    def acceleration(self) -> Array32:
        return (np.diff(self.velocity) / self.step).astype(np.float32)

    @cached_property
    def _within(self) -> Array:
        return np.zeros(len(self.speed)) + (
            self.travel.mean if self.position is None else self.position.clip(self.travel.lowest, self.travel.highest)
        )

    @cached_property
    def plain_terms(self) -> Array32:
        """(steps, 7): for `LINEAR`, but for the last of them."""
        speed = self.speed.clip(-FARTHEST, FARTHEST)
        size = np.abs(speed)
        spring = ((self._within - self.travel.mean) / self.travel.length).astype(np.float32)
        drag, bend = speed * np.minimum(size, FASTEST_DRAG), speed / (size + BEND_SPEED)
        return np.column_stack([self.acceleration, speed, np.ones_like(speed), drag, bend, size, spring])

    def wave_terms(self, waves: Sequence[Wave]) -> Array32:
        """(steps, 2 × waves): for each wave's sine and cosine."""
        columns = np.zeros((2 * len(waves), len(self.speed)), np.float32)
        if self.position is None:
            return columns.T
        outside = self.position - self._within
        for wave, pair in zip(waves, columns.reshape(-1, 2, len(self.speed)), strict=True):
            turns = wave.order / (2 * np.pi) * (self.position if wave.periodic else self._within)
            phase = (2 * np.pi * (turns - np.rint(turns))).astype(np.float32)
            # A step holds the wave's mean over it, and nothing of a wave that it cannot resolve.
            swept = np.minimum(np.abs(self.speed) * np.float32(wave.order * self.step / np.pi), 1)
            size = (1 - swept * swept) ** 2
            if wave.order_spread and outside.any():
                size *= np.exp(-0.5 * (wave.order_spread * outside) ** 2)
            sine, cosine = size * np.sin(phase), size * np.cos(phase)
            pair[:] = sine - wave.means[0], cosine - wave.means[1]
            if wave.in_inertia:
                half_slope = wave.order / 2 * self.speed**2 * (wave.periodic or outside == 0)
                pair[:] = pair * self.acceleration + half_slope * np.array([cosine, -sine])
        return columns.T


def amplitudes(waves: Sequence[Wave]) -> Array:
    """The weights of `Motion.wave_terms`."""
    return np.array([(wave.sine, wave.cosine) for wave in waves]).reshape(-1)


def with_amplitudes(waves: Sequence[Wave], weights: Array) -> tuple[Wave, ...]:
    pairs = zip(waves, weights.reshape(-1, 2).tolist(), strict=True)
    return tuple(wave._replace(sine=sine, cosine=cosine) for wave, (sine, cosine) in pairs)


def load_friction_term(values: Array, plain_terms: Array32, waves_effort: Array32, followed: Array32) -> Array32:
    """For the last of `LINEAR`: z times the load that the gears carry. `followed` comes from `nudged_lanes`."""
    grip = followed[:, -1]
    pull = followed[:, 0] - np.float32(values[AT.coulomb]) * grip
    carried = np.zeros(len(values), np.float32)
    carried[_CARRIED] = values[_CARRIED]
    return np.asarray(grip * np.abs(plain_terms @ carried[LINEAR][:-1] + waves_effort + pull))
