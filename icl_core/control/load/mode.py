"""The mode in which the load rings while the motor is held, where the captures settle one."""

import math

from icl_core.identification.fitting.parameters import AT, HIGHEST
from icl_core.identification.machine import Coupling, Machine
from icl_core.identification.search import MOST_RESONANT_DAMPING

LEAST_SHARE = 0.3  # of the inertia
MOST_DOUBT = 0.2  # one standard deviation of the frequency, as a share


def frequency_doubt(machine: Machine) -> float:
    """One standard deviation, as a share."""
    at = AT.log_antiresonance
    return 0.0 if machine.covariance is None else math.sqrt(max(machine.covariance[at, at], 0.0))


def load_mode(machine: Machine) -> Coupling | None:
    """The resonance, or one just above the capture's band whose give is measured well enough to act on.

    A rigid machine's fit sometimes has a sprung part too, but that is small, heavily damped or at the search's edge.
    """
    load = machine.sprung_load
    if machine.resonant or load is None:
        return load
    is_inside = machine.parameters.log_antiresonance < HIGHEST[AT.log_antiresonance] - 0.01
    is_clear = load.damping < MOST_RESONANT_DAMPING and load.load_share >= LEAST_SHARE
    return load if is_inside and is_clear and frequency_doubt(machine) < MOST_DOUBT else None
