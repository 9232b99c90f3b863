"""Units at the edges: what users type and what logs contain, to SI at the shaft."""

import math
import re
import unicodedata
from dataclasses import dataclass
from typing import Literal

from icl_core.errors import InputError

Quantity = Literal["time", "speed", "acceleration", "position", "current", "length", "frequency"]

RPM = math.tau / 60
CHIP_CLOCK_HZ = 40e6

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_AMOUNT = re.compile(rf"({_NUMBER})(?:/({_NUMBER}))?\*?(.*)")  # "600rpm", "0.1rpm", "1/8000s"


def _spellings(sizes: dict[str, float]) -> dict[str, float]:
    return {spelling: size for names, size in sizes.items() for spelling in names.split()}


_TIMES = _spellings(
    {
        "s sec secs second seconds": 1.0,
        "ms msec millisecond milliseconds": 1e-3,
        "us μs usec microsecond microseconds": 1e-6,
        "ns nanosecond nanoseconds": 1e-9,
        "min minute minutes": 60.0,
    }
)
_LENGTHS = _spellings({"m": 1.0, "cm": 1e-2, "mm": 1e-3, "um μm": 1e-6, "in inch inches": 0.0254})
_ANGLES = _spellings(
    {
        "rad radian radians": 1.0,
        "mrad": 1e-3,
        "deg degree degrees °": math.tau / 360,
        "turn turns rev revs revolution revolutions rot": math.tau,
    }
)
_ELECTRICAL = _spellings({"erpm electricalrpm rpmel": RPM, "erad/s": 1.0})
_FIXED: dict[Quantity, dict[str, float]] = {
    "time": _TIMES,
    "length": _LENGTHS,
    "position": _ANGLES,
    "current": _spellings({"a amp amps ampere amperes": 1.0, "ma milliamp milliamps": 1e-3, "ua μa": 1e-6}),
    "frequency": {"hz": 1.0, "khz": 1e3},
    "speed": _spellings({"rpm 1/min min-1 u/min r/min": RPM, "krpm": 1e3 * RPM, "rps r/s": math.tau, "rad·s-1": 1.0}),
    "acceleration": {},
}
_CHOICES: dict[Quantity, tuple[str, ...]] = {
    "time": ("s", "ms", "us"),
    "speed": ("rpm", "rad/s", "deg/s", "turns/s", "mm/s", "m/s", "erpm", "counts/s", "chip"),
    "acceleration": ("rpm/s", "rad/s²", "deg/s²", "mm/s²", "m/s²"),
    "position": ("turns", "rad", "deg", "mm", "m", "counts"),
    "current": ("A", "mA"),
    "length": ("mm", "m"),
    "frequency": ("Hz", "kHz"),
}
_AXIS_FACTS = {"lead_m": "lead (distance per turn)", "pole_pairs": "pole pairs", "counts_per_turn": "counts per turn"}


class AxisUnknown(InputError):
    """A unit cannot be converted without one more fact about the axis."""

    def __init__(self, unit: str, field: str) -> None:
        super().__init__(f"Converting {unit} needs the axis's {_AXIS_FACTS[field]}.")
        self.field = field


@dataclass(frozen=True)
class Axis:
    """What linear, electrical and encoder units need in order to reach the shaft."""

    lead_m: float | None = None
    pole_pairs: int | None = None
    counts_per_turn: float | None = None

    def __post_init__(self) -> None:
        for field, fact in _AXIS_FACTS.items():
            size = getattr(self, field)
            if size is not None and not 0 < size < math.inf:
                raise InputError(f"The {fact} must be a finite number above zero, not {size:g}.")

    def require(self, field: str, unit: str) -> float:
        size: float | None = getattr(self, field)
        if size is None:
            raise AxisUnknown(unit, field)
        return size


SHAFT = Axis()


def chip_speed_per_rad_s(counts_per_turn: float) -> float:
    """The TMC9660 counts speed in sensor counts per 2^24 cycles of its clock."""
    return counts_per_turn / math.tau * 2**24 / CHIP_CLOCK_HZ


def factor(unit: str, quantity: Quantity, axis: Axis = SHAFT) -> float:
    """The SI value of one `unit`, which may carry a multiplier, as in "0.1 rpm" or "1/8000 s"."""
    size = _size(_plain(unit), quantity, axis)
    if size is None and (amount := _amount(unit, quantity, axis)) is not None and amount > 0:
        size = amount
    if size is None:
        raise InputError(f"{unit!r} is not a unit of {quantity}. Use one such as {', '.join(_CHOICES[quantity])}.")
    return size


def is_unit(unit: str, quantity: Quantity) -> bool:
    try:
        factor(unit, quantity)
    except InputError as error:
        return isinstance(error, AxisUnknown)
    return True


def is_linear(unit: str) -> bool:
    """Whether this is a unit of position or speed that measures a length."""
    for quantity in ("position", "speed"):
        try:
            factor(unit, quantity)
        except InputError as error:
            if isinstance(error, AxisUnknown):
                return error.field == "lead_m"
    return False


def parse(text: str, quantity: Quantity, axis: Axis = SHAFT) -> float:
    """The SI value of a number with its unit, such as "600rpm" or "2 A"."""
    amount = _amount(text, quantity, axis)
    if amount is None:
        first, second, *_ = _CHOICES[quantity]
        raise InputError(f"{text!r} is not a {quantity} with its unit. Write it like 2.5{first} or 40{second}.")
    return amount


def parse_travel(text: str, axis: Axis = SHAFT) -> tuple[float, float] | None:
    """The lowest and highest position in rad, or None for "unlimited"."""
    plain = _plain(text)
    if plain == "unlimited":
        return None
    if either_way := re.fullmatch(r"(?:±|\+/?-)(.+)", plain):
        reach_rad = parse(either_way[1], "position", axis)
        return -reach_rad, reach_rad
    if ends := re.fullmatch(rf"({_NUMBER})([^\d.]*)\.\.({_NUMBER})(\D+)", plain):
        low, low_unit, high, high_unit = ends.groups()
        return parse(low + (low_unit or high_unit), "position", axis), parse(high + high_unit, "position", axis)
    raise InputError(
        f"The travel {text!r} does not say how far the axis may go each way from where it stands. "
        "Write it like -100mm..300mm, +-3turns or unlimited."
    )


def choices(quantity: Quantity, axis: Axis | None = None) -> tuple[str, ...]:
    """The usual units of a quantity; given an axis, only those that it can convert."""
    return tuple(unit for unit in _CHOICES[quantity] if axis is None or _converts(unit, quantity, axis))


def _converts(unit: str, quantity: Quantity, axis: Axis) -> bool:
    try:
        factor(unit, quantity, axis)
    except AxisUnknown:
        return False
    return True


def _plain(text: str) -> str:
    folded = unicodedata.normalize("NFKC", text).casefold().replace("−", "-").replace("^", "")
    return "".join(re.sub(r"[_ ]per[_ ]|_", "/", folded).split())


def _amount(text: str, quantity: Quantity, axis: Axis) -> float | None:
    if not (match := _AMOUNT.fullmatch(_plain(text))):
        return None
    size, divisor = _size(match[3], quantity, axis), float(match[2] or 1)
    if size is None or not divisor:
        return None
    amount = float(match[1]) / divisor * size
    return amount if math.isfinite(amount) else None


def _size(unit: str, quantity: Quantity, axis: Axis) -> float | None:
    if unit in _FIXED[quantity]:
        return _FIXED[quantity][unit]
    above, _, below = unit.rpartition("/")
    match quantity:
        case "position" if unit in _LENGTHS:
            return _LENGTHS[unit] / axis.require("lead_m", unit) * math.tau
        case "position" if unit in ("count", "counts", "pulses", "inc"):
            return math.tau / axis.require("counts_per_turn", unit)
        case "speed" if unit in _ELECTRICAL:
            return _ELECTRICAL[unit] / axis.require("pole_pairs", "an electrical speed")
        case "speed" if unit == "chip":
            return 1 / chip_speed_per_rad_s(axis.require("counts_per_turn", "the chip's units"))
        case "speed" if below in _TIMES:
            return (distance := _size(above, "position", axis)) and distance / _TIMES[below]
        case "acceleration" if below in ("s", "s2"):
            return _size(above if below == "s" else f"{above}/s", "speed", axis)
    return None
