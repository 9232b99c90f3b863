"""The nine kinds of mechanism. The ranges were chosen for realism and are fixed, so the figures cannot drift."""

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.linalg import eigh

from icl_core.bench.mechanisms.mechanism import GRAVITY_M_S2, Mechanism, Mode, body, spring
from icl_core.signals import Array
from icl_core.sim.excitation import log_uniform

STEEL_PA, STEEL_KG_M3 = 200e9, 7850.0
BEAM_SEGMENTS = 3

_LEVEL_SLIDE, _UPRIGHT_HINGE = 'type="slide" axis="1 0 0"', 'axis="0 0 1"'
_LEVEL_HINGE = 'axis="0 -1 0"'  # a positive angle raises what lies along x


def _rotor_for(rng: Generator, load_inertia: float) -> float:
    """Motors are sized for a load of one to eight times their own inertia."""
    return load_inertia / log_uniform(rng, 1, 8)


def _guide(rng: Generator, mass_kg: float) -> str:
    """A linear guide: seals and preload, and grease."""
    sliding_n = rng.uniform(0.01, 0.05) * mass_kg * GRAVITY_M_S2
    return f'frictionloss="{sliding_n}" damping="{rng.uniform(0.2, 1.0) * mass_kg}"'


def lift(rng: Generator) -> Mechanism:
    """A car on a rope, against a counterweight that is rigid with the drum."""
    car_kg = log_uniform(rng, 10, 60)
    counterweight_kg = car_kg * rng.uniform(0, 0.6)
    mode = Mode(car_kg, math.sqrt(log_uniform(rng, 5e4, 3e5) / car_kg), rng.uniform(0.02, 0.08))
    stretch_m = GRAVITY_M_S2 / mode.omega_rad_s**2
    return Mechanism(
        body('name="drive" type="slide" axis="0 0 -1"', counterweight_kg)
        + body(f'name="load" type="slide" axis="0 0 1" {_guide(rng, car_kg)}', car_kg),
        ratio=log_uniform(rng, 10, 30) / rng.uniform(0.03, 0.06),
        rotor_inertia=_rotor_for(rng, car_kg + counterweight_kg),
        load_inertia=car_kg + counterweight_kg,
        speed=rng.uniform(0.1, 0.25),
        geared=True,
        limited_travel=True,
        links=spring(mode, (-stretch_m, -stretch_m)),  # so that the car hangs level with the drive
        modes=(mode,),
        peak_weight=(car_kg - counterweight_kg) * GRAVITY_M_S2,
        pose=lambda drive: [drive, drive],
        load=lambda joints: joints[:, 1],
    )


def belt(rng: Generator) -> Mechanism:
    """A carriage on a long toothed belt."""
    carriage_kg = log_uniform(rng, 4, 25)
    mode = Mode(carriage_kg, math.sqrt(log_uniform(rng, 1.5e4, 8e4) / carriage_kg), rng.uniform(0.03, 0.1))
    return Mechanism(
        body(f'name="drive" {_LEVEL_SLIDE}', 0.0)
        + body(f'name="load" {_LEVEL_SLIDE} {_guide(rng, carriage_kg)}', carriage_kg),
        ratio=log_uniform(rng, 3, 5) / rng.uniform(0.015, 0.03),
        rotor_inertia=_rotor_for(rng, carriage_kg),
        load_inertia=carriage_kg,
        speed=rng.uniform(0.3, 0.8),
        geared=True,
        limited_travel=True,
        links=spring(mode),
        modes=(mode,),
        pose=lambda drive: [drive, drive],
        load=lambda joints: joints[:, 1],
    )


def crane(rng: Generator) -> Mechanism:
    """A trolley with a payload that swings below it."""
    trolley_kg, rope_m = log_uniform(rng, 5, 20), rng.uniform(0.4, 1.5)
    mode = Mode(trolley_kg * log_uniform(rng, 0.5, 3), math.sqrt(GRAVITY_M_S2 / rope_m), log_uniform(rng, 0.005, 0.03))
    damping_nm_s_rad = 2 * mode.damping * mode.omega_rad_s * mode.inertia * rope_m**2
    payload = body(f'{_LEVEL_HINGE} damping="{damping_nm_s_rad}"', mode.inertia, rope_m)
    return Mechanism(
        body(f'name="drive" {_LEVEL_SLIDE} {_guide(rng, trolley_kg + mode.inertia)}', trolley_kg, inside=payload),
        ratio=log_uniform(rng, 10, 25) / rng.uniform(0.03, 0.06),
        rotor_inertia=_rotor_for(rng, trolley_kg + mode.inertia),
        load_inertia=trolley_kg + mode.inertia,
        speed=rng.uniform(0.1, 0.25),
        geared=True,
        limited_travel=True,
        modes=(mode,),
        pose=lambda drive: [drive, -math.pi / 2],
        load=lambda joints: joints[:, 0] + rope_m * np.cos(joints[:, 1]),
    )


def flexible_beam(rng: Generator) -> Mechanism:
    """A steel strip with a mass at its tip, swung level. Each segment bends at its middle and ends in its mass."""
    length_m, width_m, thickness_m = rng.uniform(0.3, 0.6), rng.uniform(0.02, 0.04), rng.uniform(0.002, 0.004)
    piece_m = length_m / BEAM_SEGMENTS
    stiffness_nm_rad = STEEL_PA * width_m * thickness_m**3 / 12 / piece_m
    mass_kg = np.full(BEAM_SEGMENTS, STEEL_KG_M3 * width_m * thickness_m * piece_m)
    mass_kg[-1] = mass_kg[-1] / 2 + log_uniform(rng, 0.05, 0.5)
    radius_m = piece_m * np.arange(1, BEAM_SEGMENTS + 1)
    levers_m = np.maximum(radius_m[:, None] - (radius_m - piece_m / 2), 0)  # of each mass about each hinge
    squares, shapes = eigh(stiffness_nm_rad * np.eye(BEAM_SEGMENTS), levers_m.T @ (mass_kg[:, None] * levers_m))
    omegas, inertias = np.sqrt(squares), (mass_kg * radius_m @ levers_m @ shapes) ** 2
    damping_s = 2 * log_uniform(rng, 0.005, 0.03) / omegas[0]  # in proportion to stiffness

    hinge, strip = f'{_UPRIGHT_HINGE} stiffness="{stiffness_nm_rad}" damping="{damping_s * stiffness_nm_rad}"', ""
    for index in reversed(range(BEAM_SEGMENTS)):
        strip = body(hinge, mass_kg[index], piece_m / 2, at_m=piece_m if index else piece_m / 2, inside=strip)

    def tip_rad(joints: Array) -> Array:
        reach_m = np.exp(1j * np.cumsum(joints[:, 1:], axis=1)) @ -np.diff(levers_m[-1], append=0) + piece_m / 2
        return np.asarray(joints[:, 0] + np.angle(reach_m))

    inertia_kg_m2 = float(mass_kg @ radius_m**2)
    return Mechanism(
        body(f'name="drive" {_UPRIGHT_HINGE}', 0.0, inside=strip),
        ratio=log_uniform(rng, 10, 50),
        rotor_inertia=_rotor_for(rng, inertia_kg_m2),
        load_inertia=inertia_kg_m2,
        speed=rng.uniform(0.5, 1.2),
        geared=True,
        limited_travel=True,
        modes=tuple(map(Mode, inertias.tolist(), omegas.tolist(), (damping_s * omegas / 2).tolist(), strict=False)),
        pose=lambda drive: [drive] + [0.0] * BEAM_SEGMENTS,
        load=tip_rad,
    )


def gearbox(rng: Generator) -> Mechanism:
    """A turntable behind a gearbox with play. Its mode is that with the teeth in mesh; grease damps the gap too."""
    table_kg_m2, play_rad = log_uniform(rng, 0.05, 0.5), math.radians(log_uniform(rng, 0.15, 1.0))
    mode = Mode(table_kg_m2, math.sqrt(log_uniform(rng, 1e3, 6e3) / table_kg_m2), rng.uniform(0.02, 0.06))
    bearing = f'frictionloss="{rng.uniform(0.5, 3) * table_kg_m2}" damping="{rng.uniform(0.1, 0.5) * table_kg_m2}"'
    return Mechanism(
        body(f'name="drive" {_UPRIGHT_HINGE}', 0.0)
        + body(f'name="load" {_UPRIGHT_HINGE} {bearing}', 0.0, inertia_kg_m2=table_kg_m2),
        ratio=log_uniform(rng, 10, 50),
        rotor_inertia=_rotor_for(rng, table_kg_m2),
        load_inertia=table_kg_m2,
        speed=rng.uniform(2, 5),
        geared=True,
        limited_travel=False,
        links=spring(mode, (-play_rad / 2, play_rad / 2)),
        modes=(mode,),
        pose=lambda drive: [drive, drive],
        load=lambda joints: joints[:, 1],
    )


def gravity_arm(rng: Generator) -> Mechanism:
    """A geared link with a payload, which starts between hanging and level."""
    length_m, link_kg, payload_kg = rng.uniform(0.25, 0.7), rng.uniform(0.5, 3), log_uniform(rng, 0.3, 4)
    mass_kg, moment_kg_m = link_kg + payload_kg, (link_kg / 2 + payload_kg) * length_m
    inertia_kg_m2 = (link_kg / 3 + payload_kg) * length_m**2
    return Mechanism(
        body(f'name="drive" {_LEVEL_HINGE}', mass_kg, moment_kg_m / mass_kg, inertia_kg_m2 - moment_kg_m**2 / mass_kg),
        ratio=log_uniform(rng, 20, 100),
        rotor_inertia=_rotor_for(rng, inertia_kg_m2),
        load_inertia=inertia_kg_m2,
        speed=rng.uniform(0.8, 1.5),
        geared=True,
        limited_travel=True,
        peak_weight=moment_kg_m * GRAVITY_M_S2,
        home=rng.uniform(-math.pi / 2, 0),
    )


def unbalanced_rotor(rng: Generator) -> Mechanism:
    """A disc on a level shaft, off its centre, driven directly."""
    mass_kg, radius_m, off_centre_m = log_uniform(rng, 0.5, 4), rng.uniform(0.04, 0.1), log_uniform(rng, 0.002, 0.015)
    inertia_kg_m2 = mass_kg * (radius_m**2 / 2 + off_centre_m**2)
    return Mechanism(
        body(f'name="drive" {_LEVEL_HINGE}', mass_kg, off_centre_m, mass_kg * radius_m**2 / 2),
        ratio=1.0,
        rotor_inertia=_rotor_for(rng, inertia_kg_m2),
        load_inertia=inertia_kg_m2,
        speed=rng.uniform(10, 30),
        geared=False,
        limited_travel=False,
        peak_weight=mass_kg * off_centre_m * GRAVITY_M_S2,
        home=rng.uniform(0, math.tau),
    )


def slider_crank(rng: Generator) -> Mechanism:
    """A geared crank, a rod and a slider, lying level. The load is the crank, as the slider reverses."""
    crank_m, slider_kg = rng.uniform(0.03, 0.08), log_uniform(rng, 1, 6)
    rod_m, rod_kg = crank_m * rng.uniform(3, 5), slider_kg * rng.uniform(0.1, 0.3)
    crank_kg_m2 = slider_kg * crank_m**2 * rng.uniform(0.2, 0.8)
    inertia_kg_m2 = crank_kg_m2 + (slider_kg / 2 + 2 * rod_kg / 3) * crank_m**2
    rod = body(
        _UPRIGHT_HINGE, rod_kg, rod_m / 2, rod_kg * rod_m**2 / 12, crank_m, f'<site name="end" pos="{rod_m} 0 0"/>'
    )
    slider = body(
        f"{_LEVEL_SLIDE} {_guide(rng, slider_kg)}", slider_kg, at_m=crank_m + rod_m, inside='<site name="pin"/>'
    )

    def pose(crank_rad: float) -> list[float]:
        lean_rad = math.asin(crank_m * math.sin(crank_rad) / rod_m)
        slider_m = crank_m * (math.cos(crank_rad) - 1) + rod_m * (math.cos(lean_rad) - 1)
        return [crank_rad, -crank_rad - lean_rad, slider_m]

    return Mechanism(
        body(f'name="drive" {_UPRIGHT_HINGE}', 0.0, inertia_kg_m2=crank_kg_m2, inside=rod) + slider,
        ratio=log_uniform(rng, 3, 10),
        rotor_inertia=_rotor_for(rng, inertia_kg_m2),
        load_inertia=inertia_kg_m2,
        speed=rng.uniform(6, 15),
        geared=True,
        limited_travel=False,
        links='<equality><connect site1="end" site2="pin"/></equality>',
        home=rng.uniform(0, math.tau),
        pose=pose,
    )


def cogging_motor(rng: Generator) -> Mechanism:
    """A slotted motor that turns a balanced load directly and slowly, where cogging shows."""
    inertia_kg_m2 = log_uniform(rng, 1e-4, 2e-3)
    order, share = int(rng.choice([12, 18, 24, 36])), log_uniform(rng, 0.03, 0.15)
    first_rad, second_rad = rng.uniform(0, math.tau, 2).tolist()
    return Mechanism(
        body(f'name="drive" {_UPRIGHT_HINGE}', 0.0, inertia_kg_m2=inertia_kg_m2),
        ratio=1.0,
        rotor_inertia=_rotor_for(rng, inertia_kg_m2),
        load_inertia=inertia_kg_m2,
        speed=log_uniform(rng, 3, 12),
        geared=False,
        limited_travel=False,
        cogging=((order, share, first_rad), (2 * order, share * rng.uniform(0.1, 0.4), second_rad)),
    )


GROUPS: dict[str, dict[str, Callable[[Generator], Mechanism]]] = {
    "sprung": {"lift": lift, "belt": belt, "crane": crane, "flexible beam": flexible_beam, "gearbox": gearbox},
    "position-dependent": {
        "gravity arm": gravity_arm,
        "unbalanced rotor": unbalanced_rotor,
        "slider-crank": slider_crank,
        "cogging motor": cogging_motor,
    },
}
KINDS = {kind: draw for group in GROUPS.values() for kind, draw in group.items()}
