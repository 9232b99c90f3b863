"""The numbers of the machine model, in a prompt's units, and what is believed of each before a capture is read.

    effort(t − delay) = J(θ) a + dJ/dθ v² / 2 + friction + offset + g(θ) + pull

    friction = (z + asymmetry |z|) coulomb (1 + breakaway bump(|v| / stribeck))
               + load_friction z |J a + offset + g + pull|
               + viscous v + viscous_asymmetry |v| + drag v |v| + bend v / (|v| + 0.4)
    dz/dθ    = (sign v − z) sign v / presliding
    g(θ)     = spring θ + waves,  J(θ) = inertia + waves

`pull` is what a load behind a spring takes beyond a rigid one. No term grows faster with frequency than J a.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array32 = NDArray[np.float32]

LARGEST_LOAD_SHARE = 0.92
FASTEST_DRAG = np.float32(1.5)  # in peak speeds; beyond it drag grows linearly, as nothing is known there


class Parameters[T](NamedTuple):
    delay: T  # of the reported speed behind the effort
    blur: T  # how much of it is a filter: 0 is dead time, 1 a first-order lag

    coulomb: T
    asymmetry: T
    breakaway: T  # -1 is friction that vanishes at rest
    log_stribeck: T
    log_presliding: T
    cusp: T  # 0 makes the bump a bell, and more makes it pointed

    log_load_inertia: T
    log_antiresonance: T  # in radians a cycle
    log_damping: T
    backlash: T  # half the gap
    load_friction_share: T  # of the Coulomb friction, behind the spring
    load_viscous: T  # this and the next two are the load's parts of the machine's, for each unit of its inertia
    load_drag: T
    load_gravity: T

    inertia: T
    viscous: T
    offset: T
    drag: T
    bend: T
    viscous_asymmetry: T
    spring: T  # over the capture's whole travel
    load_friction: T


class Belief(NamedTuple):
    typical: float
    spread: float  # of the weak prior that keeps it sensible when the prompt is silent
    lowest: float = -math.inf
    highest: float = math.inf
    nudge: float = 1.0  # the step of its finite difference


BELIEFS = Parameters(
    delay=Belief(0.0, 0.05, -0.15, 3.6, 0.02),
    blur=Belief(0.5, 0.25, 0.01, 1.0),
    coulomb=Belief(0.0, 2.0, 0.0, 10.0, 0.05),
    asymmetry=Belief(0.0, 0.15, -0.8, 0.8, 0.05),
    breakaway=Belief(0.2, 0.35, -1.0, 2.5, 0.05),
    log_stribeck=Belief(math.log(0.06), 0.9, math.log(0.005), math.log(0.6), 0.05),
    log_presliding=Belief(math.log(0.005), 1.2, math.log(1e-5), math.log(2.0), 0.05),
    cusp=Belief(0.0, 0.5, 0.0, 4.0, 0.1),
    log_load_inertia=Belief(math.log(0.55), 0.4, -6.0, math.log(LARGEST_LOAD_SHARE), 0.03),  # of the whole inertia
    log_antiresonance=Belief(math.log(6.0), 1.5, math.log(0.1), math.log(24.0), 0.003),
    log_damping=Belief(math.log(0.08), 0.9, math.log(0.003), math.log(0.5), 0.05),
    backlash=Belief(0.0, 0.01, 0.0, 0.1, 1.2e-3),
    load_friction_share=Belief(0.5, 0.3, 0.0, 1.0, 0.02),
    load_viscous=Belief(0.1, 0.4, 0.0, 4.0, 0.005),
    load_drag=Belief(0.0, 0.15, 0.0, 2.0, 0.005),
    load_gravity=Belief(0.0, 0.3, -8.0, 8.0, 0.02),
    inertia=Belief(0.0, 100.0, 0.0),
    viscous=Belief(0.0, 10.0),
    offset=Belief(0.0, 1000.0),
    drag=Belief(0.0, 0.5),
    bend=Belief(0.0, 0.6),
    viscous_asymmetry=Belief(0.0, 0.05),
    spring=Belief(0.0, 3.0),
    load_friction=Belief(0.0, 0.05, -0.1, 0.6),
)
TYPICAL, SPREAD, LOWEST, HIGHEST, NUDGE = np.array(BELIEFS).T
AT: Parameters[int] = Parameters(*range(len(BELIEFS)))  # where each one is in an array of them

SHAPE = slice(AT.coulomb, AT.inertia)  # friction and the sprung load, which have states
RIGID = slice(AT.delay, AT.log_load_inertia)
SEARCHED = slice(AT.delay, AT.inertia)  # the effort is not linear in these
LINEAR = slice(AT.inertia, len(BELIEFS))
