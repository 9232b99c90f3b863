"""The TMC9660, byte for byte, on top of the simulator. Only `Emulator` loads numba."""

from icl_core.emulator.board import LINKS, Board, hanging
from icl_core.emulator.faults import FAULT_KINDS, Fault
from icl_core.emulator.serving.process import served
from icl_core.emulator.switches import VARIANTS, Switches
from icl_core.emulator.truth import Truth
lazy from icl_core.emulator.emulator import Emulator

__all__ = ["FAULT_KINDS", "LINKS", "VARIANTS", "Board", "Emulator", "Fault", "Switches", "Truth", "hanging", "served"]
