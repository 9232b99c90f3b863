"""What is true of a mechanism, and the pieces of MJCF that describe one."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from icl_core.signals import Array

GRAVITY_M_S2 = 9.81


class Mode(NamedTuple):
    """A way in which the load rings while the motor is held."""

    inertia: float  # the part of the whole that rings
    omega_rad_s: float
    damping: float


@dataclass(frozen=True)
class Mechanism:
    """The motor drives the first joint, named "drive", and its rotor is that joint's armature.

    A figure with no unit in its name is in that joint's SI units: m, kg and N on a slide, or else rad, kg m² and N m.
    """

    bodies: str  # the MJCF inside <worldbody>
    ratio: float  # motor radians to one unit of the joint
    rotor_inertia: float
    load_inertia: float  # all the rest; its mean, where it varies
    speed: float  # the chirp's peak
    geared: bool
    limited_travel: bool
    links: str = ""  # further MJCF sections
    modes: tuple[Mode, ...] = ()  # lowest first
    peak_weight: float = 0.0  # the most that gravity asks of the motor
    home: float = 0.0  # where the chirp starts and the encoder reads zero
    cogging: tuple[tuple[int, float, float], ...] = ()  # cycles a motor turn, share of rated torque, phase in radians
    pose: Callable[[float], list[float]] = lambda drive: [drive]  # every joint at rest
    load: Callable[[Array], Array] = lambda joints: joints[:, 0]  # its position, from rows of all the joints'

    @property
    def inertia(self) -> float:
        return self.rotor_inertia + self.load_inertia

    @property
    def rigid_inertia(self) -> float:
        return self.inertia - sum(mode.inertia for mode in self.modes)

    @property
    def antiresonance_hz(self) -> float | None:
        return self.modes[0].omega_rad_s / math.tau if self.modes else None


def body(
    joint: str, mass_kg: float, centre_m: float = 0.0, inertia_kg_m2: float = 0.0, at_m: float = 0.0, inside: str = ""
) -> str:
    """A body on one joint, laid out along x. MuJoCo refuses a mass or an inertia of zero."""
    moments = f"{max(inertia_kg_m2, 1e-10)} " * 3
    return (
        f'<body pos="{at_m} 0 0"><joint {joint}/>'
        f'<inertial pos="{centre_m} 0 0" mass="{max(mass_kg, 1e-6)}" diaginertia="{moments}"/>{inside}</body>'
    )


def spring(mode: Mode, slack: tuple[float, float] = (0.0, 0.0)) -> str:
    """Between the joints "drive" and "load". It does not pull while the first leads the second by a gap in `slack`."""
    stiffness, damping = mode.inertia * mode.omega_rad_s**2, 2 * mode.damping * mode.inertia * mode.omega_rad_s
    return (
        f'<tendon><fixed stiffness="{stiffness}" damping="{damping}" springlength="{slack[0]} {slack[1]}">'
        '<joint joint="drive" coef="1"/><joint joint="load" coef="-1"/></fixed></tendon>'
    )
