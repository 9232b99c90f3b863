"""What the machine may do, and the gains of its loops."""

import math
from dataclasses import dataclass

from icl_core.errors import InputError


@dataclass(frozen=True)
class Limits:
    """Stated by the user before anything moves."""

    max_speed_rad_s: float
    max_current_a: float
    travel_rad: tuple[float, float] | None  # lowest and highest shaft position from the origin; None is unlimited
    lead_m: float | None = None  # distance per turn of a linear axis
    load_can_fall: bool = False

    def __post_init__(self) -> None:
        sizes = {"maximum speed": self.max_speed_rad_s, "maximum current": self.max_current_a, "lead": self.lead_m}
        for name, size in sizes.items():
            if size is not None and not 0 < size < math.inf:
                raise InputError(f"The {name} must be a finite number above zero, not {size:g}.")
        if self.travel_rad is not None:
            low, high = self.travel_rad
            if not (-math.inf < low <= 0 <= high < math.inf and low < high):
                raise InputError("The travel must be a finite range, lowest end first, that contains the origin (0).")


@dataclass(frozen=True)
class Notch:
    """(s² + 2 × depth × width × ω s + ω²) / (s² + 2 × width × ω s + ω²), on the PI's output."""

    frequency_hz: float
    depth: float  # the gain at that frequency
    width: float  # the poles' damping

    def __post_init__(self) -> None:
        if not (0 < self.frequency_hz < math.inf and 0 <= self.depth <= 1 and 0 < self.width < math.inf):
            raise InputError("A notch needs a frequency and a width above zero, and a depth from 0 to 1.")


@dataclass(frozen=True)
class PiGains:
    """i_q = kp × error + ki × ∫ error dt, with the error in rad/s."""

    kp_a_s_rad: float
    ki_a_rad: float
    notch: Notch | None = None
    position_per_s: float | None = None  # closes the position loop: rad/s of target for each rad of error

    def __post_init__(self) -> None:
        if not (0 <= self.kp_a_s_rad < math.inf and 0 <= self.ki_a_rad < math.inf):
            raise InputError(
                f"PI gains must be finite and not negative, not {self.kp_a_s_rad:g} and {self.ki_a_rad:g}."
            )
        if self.position_per_s is not None and not 0 < self.position_per_s < math.inf:
            raise InputError(f"The position gain must be a finite number above zero, not {self.position_per_s:g}.")
