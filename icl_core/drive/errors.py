"""How work with a drive ends early."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from icl_core.errors import Cancelled, DriveError
from icl_core.signals import PiGains

if TYPE_CHECKING:
    from icl_core.signals import Capture

NO_LIMITS = "Nothing moves until the maximum speed, the maximum current and the travel have been stated."
STOPPED = "Stopped. The motor is off."


class Frame(NamedTuple):
    """One exchange on the port, for a bug report."""

    time_s: float
    sent: bytes
    received: bytes


class NotConnected(DriveError):
    """What answers on a port is no TMC9660 in parameter mode."""

    def __init__(self, message: str, frames: Sequence[Frame] = ()) -> None:
        super().__init__(message)
        self.frames = frames


class RunAborted(DriveError):
    """A guard, the chip or the link ended a run."""

    def __init__(self, message: str, fault: str = "") -> None:
        super().__init__(message)
        self.fault = fault  # a short code, as listed in docs/drive.md
        self.motor_off = False  # the chip has confirmed it
        self.capture: Capture | None = None  # the samples up to the fault, marked as partial


class LinkError(RunAborted):
    """No valid reply came, even to a second attempt."""

    def __init__(self, message: str = "The drive stopped answering. Check the cable and the motor supply.") -> None:
        super().__init__(message, "link")


class Refused(RunAborted):
    """The chip answered with an error status. In a run, it has usually just switched itself off."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "mode")


class RunStopped(Cancelled):
    """The user ended a run, or the program that watched it stopped responding."""

    def __init__(self, message: str = STOPPED) -> None:
        super().__init__(message)
        self.capture: Capture | None = None


class GainsUnusable(DriveError):
    """The velocity gains cannot move this load, or would make it oscillate."""

    def __init__(self, message: str, starting_gains: PiGains) -> None:
        super().__init__(message)
        self.starting_gains = starting_gains
