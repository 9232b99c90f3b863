"""The TMC9660, byte for byte, on top of the simulator. Only `Emulator` loads numba."""

from typing import TYPE_CHECKING

from icl_core.emulator.board import LINKS, Board, hanging
from icl_core.emulator.faults import FAULT_KINDS, Fault
from icl_core.emulator.process import served
from icl_core.emulator.switches import VARIANTS, Switches
from icl_core.emulator.truth import Truth

if TYPE_CHECKING:
    from icl_core.emulator.emulator import Emulator

__all__ = ["FAULT_KINDS", "LINKS", "VARIANTS", "Board", "Emulator", "Fault", "Switches", "Truth", "hanging", "served"]


def __getattr__(name: str) -> object:
    if name != "Emulator":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from icl_core.emulator.emulator import Emulator

    return Emulator
