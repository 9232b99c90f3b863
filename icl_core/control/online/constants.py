"""A machine as the plain numbers that the kernel reads. Position is in turns, and the rest in the prompt's units."""

import math
from dataclasses import dataclass

from icl_core.identification.fitting import dynamics, terms
from icl_core.identification.machine import Machine


@dataclass(frozen=True)
class Wave:
    """amplitude × sin(2π (order × turns + phase)) − mean."""

    order: float
    excess: float  # of the order over a whole number, which is all that whole turns add to the phase
    phase: float
    amplitude: float
    mean: float
    fading: float  # for each turn outside the travel
    in_inertia: bool
    periodic: bool

    @classmethod
    def of(cls, wave: terms.Wave, turns_per_unit: float, origin_turns: int) -> Wave:
        order = wave.order / math.tau / turns_per_unit
        excess = round(order - round(order), 10)  # what the change of units left of a whole order
        return cls(
            order,
            excess,
            (math.atan2(wave.cosine, wave.sine) / math.tau + excess * origin_turns) % 1,
            math.hypot(wave.sine, wave.cosine),
            wave.sine * wave.means[0] + wave.cosine * wave.means[1],
            wave.order_spread / turns_per_unit / math.sqrt(2),
            wave.in_inertia,
            wave.periodic,
        )


@dataclass(frozen=True)
class Model:
    limit_a: float
    measured_ripple: bool  # the ripple is left to `ripple_a`

    band_hz: float
    per_speed: float
    effort_a: float
    turns_per_unit: float
    current_lag: float

    inertia: float
    viscous: float
    offset: float
    drag: float
    bend: float
    viscous_asymmetry: float
    load_friction: float

    coulomb: float
    motor_coulomb: float
    asymmetry: float
    breakaway: float
    per_stribeck: float
    per_presliding: float
    cusp: float
    excess_at_rest: float

    coupled: bool
    load_inertia: float
    stiffness: float
    damping: float
    backlash: float
    load_coulomb: float
    load_viscous: float
    load_drag: float
    load_gravity: float
    per_load_presliding: float

    origin: float  # the whole turn that the next three count from, so that they keep their digits
    lowest: float
    highest: float
    centre: float
    spring: float
    waves: tuple[Wave, ...]

    @classmethod
    def of(cls, machine: Machine, limit_a: float = math.inf, measured_ripple: bool = False) -> Model:
        p, prompt, travel = machine.parameters, machine.prompt, machine.travel
        turns_per_unit, has_frame = prompt.position_unit_rad / math.tau, prompt.frame != "unknown"
        origin = round(travel.mean * turns_per_unit)
        lane = dynamics.nudged_lanes(machine.values, machine.coupled, 0.0, ease=True)[:, 0].tolist()
        return cls(
            limit_a=limit_a,
            measured_ripple=measured_ripple,
            band_hz=float(prompt.band_hz),
            per_speed=float(1 / prompt.speed_rad_s),
            effort_a=float(prompt.effort_a),
            turns_per_unit=float(turns_per_unit),
            current_lag=float(machine.current_lag_s * prompt.band_hz),
            inertia=p.inertia,
            viscous=p.viscous,
            offset=p.offset,
            drag=p.drag,
            bend=p.bend,
            viscous_asymmetry=p.viscous_asymmetry,
            load_friction=p.load_friction,
            coulomb=p.coulomb,
            motor_coulomb=lane[dynamics._MOTOR_COULOMB],
            asymmetry=p.asymmetry,
            breakaway=p.breakaway,
            per_stribeck=lane[dynamics._PER_STRIBECK],
            per_presliding=lane[dynamics._PER_PRESLIDING],
            cusp=p.cusp,
            excess_at_rest=lane[dynamics._EXCESS],
            coupled=bool(machine.coupled),
            load_inertia=lane[dynamics._INERTIA],
            stiffness=lane[dynamics._STIFFNESS],
            damping=lane[dynamics._DAMPING],
            backlash=p.backlash,
            load_coulomb=lane[dynamics._LOAD_COULOMB],
            load_viscous=p.load_viscous,
            load_drag=p.load_drag,
            load_gravity=p.load_gravity,
            per_load_presliding=lane[dynamics._PER_LOAD_PRESLIDING],
            origin=float(origin),
            lowest=float(travel.lowest * turns_per_unit - origin),
            highest=float(travel.highest * turns_per_unit - origin),
            centre=float(travel.mean * turns_per_unit - origin),
            spring=float(has_frame * p.spring / (travel.length * turns_per_unit)),
            waves=tuple(Wave.of(wave, float(turns_per_unit), origin) for wave in machine.waves if has_frame),
        )
