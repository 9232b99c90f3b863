"""The one result of identification. Tables, displayed numbers, coefficients, simulations and gains all come from it.

`parameters` states the equations. Efforts are in the capture's unit, usually amperes.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from icl_core.identification.fitting.parameters import (
    AT,
    FASTEST_DRAG,
    LARGEST_LOAD_SHARE,
    LINEAR,
    NUDGE,
    SHAPE,
    Array32,
    Parameters,
)
from icl_core.identification.fitting.terms import FARTHEST, Motion, Travel, Wave, amplitudes, load_friction_term
from icl_core.identification.friction import SPEEDS, FrictionCurve
from icl_core.identification.physics import term_rows
from icl_core.identification.position import aligned_rad
from icl_core.identification.prompt import STEP, Prompt
from icl_core.signals import Array, FeedforwardTable, Profile
from icl_core.signals.mechanical import Mechanics
from icl_core.signals.resample import FineMove
lazy from icl_core.identification.fitting import dynamics

REACH = 2.0  # in excited bands; a coupling above it shows only as give, and in the harmonics of friction
NOTABLE_SPRING, NOTABLE_WAVES = 0.2, 0.1  # over the travel and in amplitude, in spreads of the effort
STEADY_STEP = 1e4
BLOCK_STEPS = 16_384  # a long move is worked through in blocks, so that its slopes take little memory
WAVE_KINDS = ("slow waves", "periodic waves", "inertia waves")
COLUMNS = (*Parameters._fields, *WAVE_KINDS)  # what a slope can be taken by; a kind of wave is scaled as a whole


class Coupling(NamedTuple):
    antiresonance_hz: float
    resonance_hz: float
    damping: float
    load_share: float  # of the inertia
    load_friction_share: float
    backlash_rad: float  # half the gap


class Ripple(NamedTuple):
    """amplitude × sin(order × position + phase), in the effort or in the inertia."""

    order: float  # periods a turn
    amplitude: float  # A, or A·s²/rad
    phase_rad: float
    in_inertia: bool
    periodic: bool  # otherwise it holds only within the capture's travel


def wave_kinds(waves: tuple[Wave, ...]) -> Array:
    """(2 × waves, kinds): which of `WAVE_KINDS` each amplitude belongs to."""
    kinds = [2 if wave.in_inertia else int(wave.periodic) for wave in waves]
    return np.eye(len(WAVE_KINDS))[np.repeat(kinds, 2).astype(np.intp)]


@dataclass(frozen=True, eq=False)
class Machine:
    prompt: Prompt  # gives the units
    values: Array  # of `Parameters`
    coupled: bool
    waves: tuple[Wave, ...]
    resonant: bool = False  # the capture shows the coupling as a resonance, and not merely as some give
    covariance: Array | None = None  # of `COLUMNS`
    floor: float = 0.0  # the variance of what the model cannot express

    @cached_property
    def parameters(self) -> Parameters[float]:
        return Parameters(*self.values.tolist())

    @cached_property
    def travel(self) -> Travel:
        return Travel.of(self.prompt)

    @property
    def inertia_a_s2_rad(self) -> float:
        return self.parameters.inertia * self.prompt.effort_a / self.prompt.speed_rad_s / self.prompt.band_hz

    @property
    def delay_s(self) -> float:
        """From the current to the reported speed."""
        return self.parameters.delay / self.prompt.band_hz

    @property
    def current_lag_s(self) -> float:
        return self.prompt.current_lag_s(self.parameters.delay)

    @property
    def lead_s(self) -> float:
        return self.delay_s + self.current_lag_s

    @property
    def presliding_rad(self) -> float:
        return math.exp(self.parameters.log_presliding) * self.prompt.position_unit_rad

    @property
    def reach_hz(self) -> float:
        """Up to which a coupling is known well."""
        return REACH * self.prompt.excited * self.prompt.band_hz

    @property
    def sprung_load(self) -> Coupling | None:
        p = self.parameters
        if not self.coupled or p.inertia <= 0:
            return None
        share = min(math.exp(p.log_load_inertia) / p.inertia, LARGEST_LOAD_SHARE)
        antiresonance_hz = math.exp(p.log_antiresonance) * self.prompt.band_hz / math.tau
        resonance_hz, backlash_rad = antiresonance_hz / math.sqrt(1 - share), p.backlash * self.prompt.position_unit_rad
        return Coupling(
            antiresonance_hz, resonance_hz, math.exp(p.log_damping), share, p.load_friction_share, backlash_rad
        )

    @property
    def coupling(self) -> Coupling | None:
        """The sprung load, where the capture really supports a resonance."""
        return self.sprung_load if self.resonant else None

    @cached_property
    def ripples(self) -> tuple[Ripple, ...]:
        """Positions are in the capture's frame."""
        prompt = self.prompt
        units = prompt.effort_a, prompt.effort_a / prompt.speed_rad_s / prompt.band_hz
        return tuple(
            Ripple(
                wave.order / prompt.position_unit_rad,
                math.hypot(wave.sine, wave.cosine) * units[wave.in_inertia],
                math.atan2(wave.cosine, wave.sine),
                wave.in_inertia,
                wave.periodic,
            )
            for wave in self.waves
        )

    @property
    def spring_a_rad(self) -> float:
        return self.parameters.spring * self.prompt.effort_a / (self.travel.length * self.prompt.position_unit_rad)

    @property
    def depends_on_position(self) -> bool:
        """Whether enough of the effort does that its average is a poor stand-in."""
        return bool(np.linalg.norm(amplitudes(self.waves)) > NOTABLE_WAVES) or self.is_bound_to_travel

    @property
    def is_bound_to_travel(self) -> bool:
        """Whether some term holds only within `travel_rad`."""
        return abs(self.parameters.spring) > NOTABLE_SPRING or not all(wave.periodic for wave in self.waves)

    @property
    def travel_rad(self) -> tuple[float, float]:
        return self.travel.lowest * self.prompt.position_unit_rad, self.travel.highest * self.prompt.position_unit_rad

    @cached_property
    def friction(self) -> FrictionCurve:
        p = self.parameters
        plain = np.array(p._replace(breakaway=min(p.breakaway, 0.0)))
        whole, sliding = (self._steady_effort(values) for values in (self.values, plain))
        return FrictionCurve.of(self.prompt, whole, sliding, p.coulomb * (p.breakaway >= 0))

    @property
    def coulomb_a(self) -> float:
        return self.friction.coulomb_a

    @property
    def viscous_a_s_rad(self) -> float:
        return self.friction.viscous_a_s_rad

    @property
    def offset_a(self) -> float:
        return self.friction.offset_a

    @property
    def speed_rad_s(self) -> Array:
        return self.friction.speed_rad_s

    @property
    def friction_a(self) -> Array:
        return self.friction.friction_a

    def rows(self, units: Mechanics | None = None) -> list[tuple[str, str]]:
        units = units or Mechanics()
        rows = term_rows(self, units)
        if (found := self.coupling) is None:
            rows.append(("Resonance", f"none seen below {self.reach_hz:.2g} Hz"))
        else:
            rows += [
                ("Resonance", f"{found.resonance_hz:.3g} Hz"),
                ("Antiresonance", f"{found.antiresonance_hz:.3g} Hz"),
            ]
        if abs(self.parameters.spring) > NOTABLE_SPRING:
            rows.append(("Spring", units.text(self.spring_a_rad, "rad")))
        if forces := [ripple for ripple in self.ripples if ripple.periodic and not ripple.in_inertia]:
            largest = max(forces, key=lambda ripple: ripple.amplitude)
            pitch = (
                f"every {1e3 * units.lead_m / largest.order:.3g} mm" if units.lead_m else f"{largest.order:.3g} a turn"
            )
            rows.append(("Ripple", f"{units.text(largest.amplitude, digits=2)}, {pitch}"))
        return rows

    def _steady_effort(self, values: Array) -> Array:
        """Once each of `SPEEDS` has been held for long, at the average position."""
        rigid = replace(self, values=values, coupled=False)
        # Steps so long that friction settles within one, and that the change of speed takes no effort.
        held = Motion(SPEEDS.repeat(3), STEADY_STEP, None, self.travel)
        return rigid.effort(held)[1::3]

    def position_current_a(self, profile: Profile) -> Array:
        """For each row of an even move, what its position adds to the average of the terms that depend on it."""
        if profile.stated_position_rad is None or not (self.waves or self.parameters.spring):
            return np.zeros(len(profile))
        move = FineMove.of(profile, STEP / self.prompt.band_hz, self.delay_s)
        placed = self.motion(profile, move)
        return move.held(self.effort(placed) - self.effort(replace(placed, position=None))) * self.prompt.effort_a

    def prompt_effort(self) -> Array:
        """At each of the prompt's steps, before the delay. As for a move, a position counts only if it was logged."""
        motion = Motion.of(self.prompt)
        return self.effort(motion if self.prompt.frame == "logged" else replace(motion, position=None), ease=False)

    def table(self, profile: Profile) -> FeedforwardTable:
        """For an even profile."""
        move, efforts, variances = self.fine_move(profile), [], []
        covariance = np.zeros((len(COLUMNS),) * 2) if self.covariance is None else self.covariance
        for block in self.blocks(self.motion(profile, move), move.factor):
            efforts.append(block[:, -1].astype(np.float64))
            rows = block[:, :-1].reshape(-1, move.factor, len(COLUMNS)).mean(axis=1)
            variances.append(np.einsum("rk,rk->r", rows @ covariance, rows))
        effort, p = np.concatenate(efforts), self.parameters
        doubt = np.concatenate(variances).clip(0)[move.rows] + self.floor
        doubt += (
            covariance[AT.delay, AT.delay]
            * self.delay_slope(effort, move)[move.factor // 2 :: move.factor][move.rows] ** 2
        )
        # At rest any current up to the breakaway friction is right, so two deviations reach that far.
        resting = np.abs(profile.velocity_rad_s) <= dynamics.RESTING * self.prompt.speed_rad_s
        doubt += resting * (p.coulomb * (max(p.breakaway, 0.0) + 1 - dynamics.REST_HOLD) / 2) ** 2
        unit_a = self.prompt.effort_a
        return FeedforwardTable.of(profile, self.rendered(effort, move) * unit_a, "icl", np.sqrt(doubt) * unit_a)

    def slopes(self, profile: Profile) -> Array:
        """(rows, COLUMNS + 1), in the prompt's units: how the table changes with each column, and then the table."""
        move = self.fine_move(profile)
        steps = np.concatenate(list(self.blocks(self.motion(profile, move))), dtype=np.float64)
        steps[:, AT.delay] = self.delay_slope(steps[:, -1], move)
        return self.rendered(steps, move)

    def rendered(self, efforts: Array, move: FineMove) -> Array:
        """(steps, ...) -> (rows, ...). The speed's filter and the current's lag smooth as well as delay."""
        return move.held(efforts, math.sqrt(max(self.delay_s, 0.0) ** 2 * self.parameters.blur + self.current_lag_s**2))

    def fine_move(self, profile: Profile) -> FineMove:
        return FineMove.of(profile, STEP / self.prompt.band_hz, self.lead_s)

    def motion(self, profile: Profile, move: FineMove) -> Motion:
        prompt, position = self.prompt, None
        if profile.stated_position_rad is not None and prompt.frame != "unknown":
            stated_rad = aligned_rad(profile.time_s, profile.velocity_rad_s, profile.stated_position_rad)
            position = move.position_rad(profile.stated_position_rad if stated_rad is None else stated_rad)
            position /= prompt.position_unit_rad
        velocity, first = move.velocity_rad_s / prompt.speed_rad_s, profile.velocity_rad_s[0] / prompt.speed_rad_s
        sliding = math.copysign(abs(first) > dynamics.RESTING, first)
        return Motion(velocity, move.step_s * prompt.band_hz, position, self.travel, sliding)

    def blocks(self, motion: Motion, multiple_of: int = 1, ease: bool = True) -> Iterator[Array32]:
        """(steps, COLUMNS + 1), a block at a time: the effort's slopes, but for the delay's, and then the effort."""
        state = dynamics.nudged_lanes(self.values, self.coupled, float(motion.velocity[0]), ease)
        if motion.sliding:
            dynamics.set_sliding(state, motion.sliding)
        length, p = max(BLOCK_STEPS // multiple_of, 1) * multiple_of, self.parameters
        by_kind = (amplitudes(self.waves)[:, None] * wave_kinds(self.waves)).astype(np.float32)
        for start in range(0, len(motion.velocity) - 1, length):
            part = motion.part(start, length)
            followed = dynamics.follow(part.velocity.astype(np.float32), np.float32(part.step), state)
            out = np.zeros((len(followed), len(COLUMNS) + 1), np.float32)
            out[:, SHAPE] = (followed[:, 1:-1] - followed[:, :1]) / NUDGE[SHAPE].astype(np.float32)
            out[:, LINEAR.start : AT.load_friction] = part.plain_terms
            out[:, LINEAR.stop : -1] = waves = part.wave_terms(self.waves) @ by_kind
            waves_effort = waves @ np.ones(len(WAVE_KINDS), np.float32)
            out[:, AT.load_friction] = load_friction_term(self.values, part.plain_terms, waves_effort, followed)
            out[:, -1] = followed[:, 0] + out[:, LINEAR] @ self.values[LINEAR].astype(np.float32) + waves_effort
            # Far beyond the capture's speeds, friction that was still falling stays level.
            speed = part.speed.clip(-FARTHEST, FARTHEST)
            slopes = p.viscous + p.drag * float(FASTEST_DRAG) + p.viscous_asymmetry * np.sign(speed)
            out[:, -1] -= np.minimum(slopes, 0) * (speed - speed.clip(-FASTEST_DRAG, FASTEST_DRAG))
            yield out

    def effort(self, motion: Motion, ease: bool = True) -> Array:
        """(steps,), in the prompt's units and before the delay."""
        return np.concatenate([block[:, -1].astype(np.float64) for block in self.blocks(motion, ease=ease)])

    def delay_slope(self, effort: Array, move: FineMove) -> Array:
        """Over a fixed time, so that it stays bounded however fine the steps are."""
        steps, reach = np.arange(len(effort)), NUDGE[AT.delay] / (move.step_s * self.prompt.band_hz) / 2
        later, earlier = (np.interp(steps + side, steps, effort) for side in (reach, -reach))
        return np.asarray((later - earlier) / NUDGE[AT.delay])
