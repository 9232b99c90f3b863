"""What is on the bench when the emulator starts."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from icl_core.emulator import parameters as ap
from icl_core.sim.rigs import NamedRig

LINKS = ("uart", "bridge-v3", "bridge-v1")

SPI_COUNTS = 2**14

Firmware = Literal["parameter", "bootloader", "register", "unpowered"]


@dataclass(frozen=True)
class Board:
    state: Firmware = "parameter"
    commissioned: bool = True  # otherwise every parameter has its factory default
    parameters: Mapping[int, int] = field(default_factory=dict)  # axis parameters that were set differently
    hall: bool = False  # commissioned to commutate on a BLDC motor's Hall sensors, which needs no alignment
    spi: bool = False  # the encoder is an absolute one on SPI, of 14 bits
    aligned: bool = False  # an earlier program has aligned the ABN encoder since power-up
    script: bool = False  # a stored script runs
    stale_bridge: bool = False  # the bridge last saw the chip in its bootloader
    reversed_encoder: bool = False
    brake: Literal["none", "holds", "slips"] = "none"  # one that slips barely holds the load's own weight
    chopper: bool = False  # a brake resistor is fitted
    capacitance_f: float = 4.7e-3  # all that absorbs regeneration: the supply cannot sink current
    fixed_baud: int | None = None  # instead of autobaud


def fitted(board: Board, rig: NamedRig) -> Board:
    """A rig's own brake is always there. Its encoder cannot be aligned against that, and starts from the Halls."""
    if not rig.has_brake:
        return board
    parameters = {ap.ABN_INIT_METHOD: ap.AT_HALL_EDGE, ap.SPI_INIT_METHOD: ap.STORED_OFFSET, **board.parameters}
    return replace(board, parameters=parameters, hall=True, brake="holds" if board.brake == "none" else board.brake)


def hanging(rig: NamedRig, gravity_nm: float) -> NamedRig:
    """The rig turned upright, so that its load falls towards negative positions."""
    plant = rig.rig.plant._replace(gravity_nm=float(gravity_nm))
    return replace(rig, rig=replace(rig.rig, plant=plant), limits=replace(rig.limits, load_can_fall=True))
