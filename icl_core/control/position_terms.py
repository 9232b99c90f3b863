"""The terms of a machine that depend on position, as a table carries them in its notes.

A player can thus put them where the axis really is, look the ripple up at the measured position, or leave them out.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config

from icl_core.drive.safety.ripple import FINE_ORDER, Harmonic
from icl_core.drive.tmc9660.units import Notes
from icl_core.errors import InputError
from icl_core.identification.fitting.parameters import AT, LINEAR
from icl_core.identification.fitting.terms import Motion, Travel, Wave, amplitudes
from icl_core.identification.machine import Coupling, Machine
from icl_core.identification.prompt import STEP
from icl_core.signals import Array, FeedforwardTable, Profile
from icl_core.signals.resample import FineMove

NOTE = "position_terms_v1"
PHASE_DOUBT_RAD, ORDER_DOUBT = 0.5, 3e-4  # a fit is surer of an order than it should be
MOST_SWING_RAD = 1.3  # of its phase, in one tick
PAST_RESONANCE = 1.2
LOWEST_MAPPED = 0.9  # periods a turn
LOWEST_MAPPED_UNDER_LOAD = 1.5  # on an arm with no gearbox, once a turn is the weight, which no stop may let go of


@with_config(ConfigDict(allow_inf_nan=False))
@dataclass(frozen=True)
class PositionTerms:
    """In SI, and in the frame of the captures."""

    ripple: tuple[Wave, ...]  # the map
    slow: tuple[Wave, ...]  # the other waves, which are near enough right along the move's own positions
    spring_a: float  # over the travel
    travel: Travel
    step_s: Annotated[float, Field(gt=1e-7)]  # these three are how the machine renders a table
    lead_s: Annotated[float, Field(gt=-1, lt=10)]
    smoothing_s: float
    current_lag_s: Annotated[float, Field(ge=0, lt=10)]
    inertia_a_s2_rad: float
    sprung_load: Coupling | None
    resonant: bool
    frame: dict[str, float]  # what the captures noted of their origin
    gain: float = 1.0  # of a trial run

    def __post_init__(self) -> None:
        sizes = [self.travel.length, self.rotor_inertia_a_s2_rad, *(wave.order for wave in self.ripple)]
        if not min(sizes) > 0 or (self.sprung_load and not min(self.sprung_load[:3]) > 0):
            raise ValueError("a size is not above zero")

    @classmethod
    def of(cls, machine: Machine, frame: dict[str, float]) -> PositionTerms | None:
        prompt, p = machine.prompt, machine.parameters
        if prompt.frame == "unknown" or p.inertia <= 0 or not (machine.waves or machine.is_bound_to_travel):
            return None
        unit_rad, lowest = (
            prompt.position_unit_rad,
            LOWEST_MAPPED_UNDER_LOAD if frame.get("load_can_fall") else LOWEST_MAPPED,
        )
        waves = [
            wave._replace(
                order=round(ripple.order, 9),
                order_spread=wave.order_spread / unit_rad,
                sine=ripple.amplitude * math.cos(ripple.phase_rad),
                cosine=ripple.amplitude * math.sin(ripple.phase_rad),
            )
            for wave, ripple in zip(machine.waves, machine.ripples, strict=True)
        ]
        mapped = [wave for wave in waves if wave.periodic and not wave.in_inertia and wave.order >= lowest]
        return cls(
            tuple(mapped),
            tuple(wave for wave in waves if wave not in mapped),
            p.spring * prompt.effort_a,
            Travel(*(each * unit_rad for each in machine.travel)),
            STEP / prompt.band_hz,
            machine.lead_s,
            math.sqrt(max(machine.delay_s, 0.0) ** 2 * p.blur + machine.current_lag_s**2),
            machine.current_lag_s,
            machine.inertia_a_s2_rad,
            machine.sprung_load,
            machine.resonant,
            frame,
        )

    @classmethod
    def from_notes(cls, notes: Notes) -> PositionTerms | None:
        try:
            return _ADAPTER.validate_json(str(notes[NOTE])) if NOTE in notes else None
        except ValidationError:
            raise InputError("The table's position terms are damaged. Predict it again.") from None

    def as_notes(self) -> Notes:
        return {NOTE: _ADAPTER.dump_json(self).decode()}

    @property
    def harmonics(self) -> tuple[Harmonic, ...]:
        """The map, the largest first."""
        return tuple(sorted(map(self._harmonic, self.ripple), key=lambda harmonic: -harmonic.amplitude_a))

    @property
    def rotor_inertia_a_s2_rad(self) -> float:
        return self.inertia_a_s2_rad * (1 - (self.sprung_load.load_share if self.sprung_load else 0.0))

    def least_rate_hz(self, harmonic: Harmonic) -> float:
        """A rotor swings in each dip of a ripple. A player that answers much later only feeds that swing."""
        return math.sqrt(harmonic.amplitude_a * harmonic.order / self.rotor_inertia_a_s2_rad) / MOST_SWING_RAD

    def _harmonic(self, wave: Wave) -> Harmonic:
        harmonic = Harmonic(wave.order, math.hypot(wave.sine, wave.cosine), math.atan2(wave.cosine, wave.sine))
        if self.sprung_load and self.resonant and wave.order >= FINE_ORDER:  # beyond, the rotor rings out of reach
            harmonic = replace(harmonic, highest_hz=PAST_RESONANCE * self.sprung_load.resonance_hz)
        if wave.order % 1 == 0:
            return harmonic
        reach_rad = PHASE_DOUBT_RAD / max(wave.order_spread, ORDER_DOUBT * wave.order)
        return replace(harmonic, centre_rad=self.travel.mean, reach_rad=reach_rad)

    def ripple_a(self, move: Profile) -> Array:
        """For each row of an even move, the part of its table that the map stands for."""
        return self._rows(move, self.ripple, 0.0)

    def slow_a(self, move: Profile) -> Array:
        """The same for all the other terms."""
        return self._rows(move, self.slow, self.spring_a)

    def load_a(self, move: Profile) -> Array:
        """Those of them that also act at rest."""
        return self._rows(move, [wave for wave in self.slow if not wave.in_inertia], self.spring_a)

    def apparent_inertia_a_s2_rad(self, omega_rad_s: float) -> float:
        """What the motor feels at this frequency. Above its resonance, a sprung load stays behind."""
        if (load := self.sprung_load) is None:
            return self.inertia_a_s2_rad
        x = 1j * omega_rad_s / (math.tau * load.antiresonance_hz)
        follows = (1 + 2 * load.damping * x) / (1 + 2 * load.damping * x + x**2)
        return self.inertia_a_s2_rad * (1 - load.load_share + load.load_share * follows.real)

    def _rows(self, move: Profile, waves: Sequence[Wave], spring_a: float) -> Array:
        """Beyond the average, which is all that a move without positions gets."""
        if move.stated_position_rad is None or not (waves or spring_a):
            return np.zeros(len(move))
        fine = FineMove.of(move, self.step_s, self.lead_s)
        motion = Motion(fine.velocity_rad_s, fine.step_s, fine.position_rad(move.stated_position_rad), self.travel)
        steps_a = (
            motion.wave_terms(waves) @ amplitudes(waves) + spring_a * motion.plain_terms[:, AT.spring - LINEAR.start]
        )
        return self.gain * fine.held(steps_a, self.smoothing_s)


_ADAPTER = TypeAdapter(PositionTerms)


def own_ripple_a(table: FeedforwardTable) -> Array:
    terms = PositionTerms.from_notes(table.notes)
    return terms.ripple_a(table) if terms else np.zeros(len(table))


def weakened(table: FeedforwardTable, gain: float) -> FeedforwardTable:
    """All but the resting value, which may be what holds a load up."""
    terms = PositionTerms.from_notes(table.notes)
    notes = {**table.notes, **replace(terms, gain=gain * terms.gain).as_notes()} if terms else table.notes
    return replace(table, iq_a=table.iq_a[0] + gain * (table.iq_a - table.iq_a[0]), notes=notes)
