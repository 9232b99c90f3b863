"""What can be made to go wrong."""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

from icl_core.errors import InputError


class Defaults(NamedTuple):
    duration_s: float
    size: float = 0.0


# A fault on frames hits the next frame, and any others that fall within its duration.
FRAME_FAULTS = {
    "lost-request": Defaults(0.0),
    "corrupt-request": Defaults(0.0),
    "lost-reply": Defaults(0.0),
    "late-reply": Defaults(0.0, size=0.1),  # seconds
    "corrupt-reply": Defaults(0.0),
}
FAULT_KINDS = FRAME_FAULTS | {
    "disconnect": Defaults(math.inf),  # silent both ways
    "unplug": Defaults(math.inf),  # the port itself vanishes
    "reset": Defaults(0.05),  # silent while it boots
    "watchdog": Defaults(0.05),
    "over-voltage": Defaults(math.inf, size=55.0),  # volts
    "under-voltage": Defaults(math.inf, size=10.0),
    "over-temperature": Defaults(math.inf, size=140.0),  # °C
    "stall": Defaults(math.inf, size=10.0),  # friction, in multiples of the torque at the rig's current limit
    "hard-stop": Defaults(math.inf, size=0.05),  # radians ahead
    "reversed-encoder": Defaults(math.inf),
    "dead-encoder": Defaults(math.inf),
    "gate-fault": Defaults(0.03),
}


@dataclass(frozen=True)
class Fault:
    kind: str
    at_s: float | None = None  # on the emulator's clock; None is now
    duration_s: float | None = None  # None is the kind's default, as for the size
    size: float | None = None

    def __post_init__(self) -> None:
        if self.kind not in FAULT_KINDS:
            raise InputError(f"There is no fault called {self.kind!r}. Choose one of {', '.join(FAULT_KINDS)}.")
        if not all(value is None or value >= 0 for value in (self.at_s, self.duration_s, self.size)):
            raise InputError("A fault's time, duration and size must be numbers that are not negative.")
        if self.size == math.inf:
            raise InputError("A fault's size must be finite.")

    @classmethod
    def parse(cls, text: str) -> Fault:
        """From `KIND[@START][+DURATION][=SIZE]`, with times in seconds."""
        number = r"(\d+\.?\d*|\.\d+)"
        parts = re.fullmatch(rf"([a-z-]+)(?:@{number}s?)?(?:\+{number}s?)?(?:={number})?", text)
        if parts is None:
            raise InputError(f"Write a fault as KIND@START+DURATION=SIZE, such as stall@12+2, not {text!r}.")
        return cls(parts[1], *(None if part is None else float(part) for part in parts.groups()[1:]))

    @property
    def lasts_s(self) -> float:
        return FAULT_KINDS[self.kind].duration_s if self.duration_s is None else self.duration_s

    @property
    def amount(self) -> float:
        return FAULT_KINDS[self.kind].size if self.size is None else self.size
