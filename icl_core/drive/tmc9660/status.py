"""How the drive stands, and whoever is told of that."""

from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True)
class Status:
    connected: bool = True
    motor_live: bool = False
    supply_v: float | None = None
    temperature_c: float | None = None
    position_rad: float | None = None  # from the origin; None until that is confirmed
    fault: str | None = None  # what ended the last run
    resets: int = 0  # of the chip, since connecting
    origin_stamp_s: float | None = None  # when positions began to count; those with the same stamp share a frame
    weight_a: float | None = None  # what held a load that can fall when it last stopped
    position_factor: float | None = None  # of the position PI's arithmetic, once a run has measured it


class Watcher(Protocol):
    def emit(self, event: Any) -> None:
        """Never blocks the driver's own process."""

    def stop_reason(self) -> str | None:
        """Why the motor has to stop now, if it does."""
