"""What really happened to the machine. For scoring only: the driver never sees it."""

from dataclasses import dataclass
from typing import NamedTuple


class SwitchOff(NamedTuple):
    time_s: float
    cause: str  # "host", "heartbeat", "gate-fault", "iit", "temperature" or "reset"
    speed_rad_s: float
    aligning: bool = False  # the chip itself was moving the rotor, with no loop closed
    timeout_s: float = 0.0  # of the heartbeat, at that moment


class SwitchOn(NamedTuple):
    time_s: float
    cause: str  # "host", or "retry" where the chip restarted by itself


@dataclass(frozen=True)
class Truth:
    """A snapshot. Extremes and totals count from the emulator's start, and positions from where it began."""

    time_s: float
    speed_rad_s: float
    current_a: float
    position_rad: float
    supply_v: float
    powered: bool
    brake_applied: bool
    stale_setpoint: bool  # one that would drive the motor, were it switched on
    script_runs: bool
    peak_speed_rad_s: float
    peak_current_a: float
    lowest_position_rad: float  # of the motor or the load, whichever went further
    highest_position_rad: float
    peak_supply_v: float
    heat_a2_s: float  # the integral of the squared current
    regenerated_j: float
    switch_ons: tuple[SwitchOn, ...]
    switch_offs: tuple[SwitchOff, ...]
    forbidden: tuple[int, ...]  # opcodes received that write permanent memory, reset the chip or start homing
    frames: int  # requests that the chip received
    last_frame_s: float
    heartbeat_s: float | None  # the timeout, while it is armed
