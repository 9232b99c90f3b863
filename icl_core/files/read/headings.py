"""What a column's heading says: its unit, and which signal it names."""

import re
import unicodedata
from contextlib import suppress
from functools import lru_cache
from typing import Literal, get_args

from icl_core.errors import InputError
from icl_core.signals import units

Role = Literal["time", "velocity", "target", "position", "current", "effort", "feedforward", "spread"]

EITHER = " or "  # joins the units of a column whose header rows disagree

# Efforts that are not amperes. They are kept as they are, so this list needs no factors.
_EFFORT_UNITS = re.compile(
    r"[mk]?n[ .*·-]?m|n[ .*·-]?[cm]m|k?n|m?v|volts?|%|‰|percent|p\.?u\.?|counts?|pwm|m?a[ _]?rms|(oz|lbf?)[ .-]?(in|ft)"
)
_BRACKETED = re.compile(r"(.*?)\s*(?:\[([^\[\]]*)\]|\(([^()]*)\)|\{([^{}]*)\})[\s*:]*")
_BEFORE_SUFFIX = re.compile(r"\s+in\s+|\s*[/,:]\s*|[\s_.-]+|(?<=[a-z])(?=[A-Z][A-Za-z])")

_FACTOR = r"\d+(?:[.,]\d+)?(?:(?:e|\^)[-+−]?\d+)?"
_TIMES = r"(?<=[\W_])x|(?<=[a-z])x(?=10)|^x(?=\d[\d.])|[×*]|times"  # a leading X1 or X2 is an axis
_MULTIPLIER = re.compile(
    "|".join(
        [
            rf"(?:{_TIMES}|div|÷)[ _]?(?!1(?![\d.,e])){_FACTOR}",
            rf"(?<![a-z\d]){_FACTOR} ?[x×*](?![a-z\d])",
            r"/ ?(?:\d{2,}|[2-9])(?=\W*$)",
            r"(?<![a-z\d.])(?:0[.,]\d+|10+|1?0?(?:e|\^)[-+−]?\d+)(?=[\W_]*$)",  # a lone 2 is a channel's number
            r"(?<![a-z])(?:tenths?|hundredths?|thousandths?|deci|centi|milli|micro|nano|kilo|q1[56])(?![a-z\d])",
        ]
    ),
    re.I,
)

_NAMES: dict[Role, set[str]] = {
    "velocity": {"velocity", "speed", "vel", "omega", "rpm", "erpm"},
    "position": {"position", "pos", "angle"},
    "effort": {"effort", "torque", "force"},
    "time": {"time", "timestamp"},
    "current": {"current", "iq"},  # last, for "current speed" is a speed
}
_COMMANDED = {"target", "cmd", "command", "commanded", "ref", "reference", "setpoint", "set", "demand", "desired"}
_OTHER_SIGNAL = {"error", "err", "limit", "offset", "constant", "id", "d", "flux", "phase"}
_OTHER_SIGNAL |= {"bus", "supply", "battery", "dc", "link", "input"}
_ELECTRICAL = {"electrical", "electric", "elec", "el", "e"}


@lru_cache(maxsize=4096)
def is_unit(text: str) -> bool:
    """Whether this is a unit alone, without a multiplier, which in a heading may be a channel number."""
    if text[:1].isdigit() and text != "1/min":
        return False
    return is_effort_unit(text) or any(units.is_unit(text, quantity) for quantity in get_args(units.Quantity))


def is_effort_unit(text: str) -> bool:
    return bool(_EFFORT_UNITS.fullmatch(text.casefold()))


def agreed_unit(stated: list[str]) -> str | None:
    """The unit that a column's header rows give. If they disagree it is no unit, and the user is asked."""
    known = {_size(unit): unit for unit in stated if is_unit(unit)}
    return EITHER.join(known.values()) or next(iter(stated), None)


def _size(unit: str) -> tuple[str, float]:
    for quantity in get_args(units.Quantity):
        with suppress(InputError):
            return quantity, units.factor(unit, quantity)
    return unit.casefold(), 1.0


def unit_alone(cell: str) -> str | None:
    """The unit in a cell of a units row."""
    name, unit = split_unit(cell)
    return cell if is_unit(cell) else None if name else unit


@lru_cache(maxsize=4096)
def split_unit(label: str) -> tuple[str, str | None]:
    """The name and the unit of a heading such as `Speed [rpm]`, `speed_rpm` or `Speed in rpm`."""
    label = unicodedata.normalize("NFKC", label)
    if bracketed := _BRACKETED.fullmatch(label):
        return bracketed[1], (bracketed[2] or bracketed[3] or bracketed[4] or "").strip() or None
    if is_unit(label):
        return label, label if units.is_unit(label, "speed") else None
    for gap in _BEFORE_SUFFIX.finditer(label):
        suffix = label[gap.end() :]
        for unit in (re.sub("[ _]per[ _]|[ _]", "/", suffix), suffix):  # "N m" is no fraction, but "rad s" is
            if gap.start() and is_unit(unit):
                return label[: gap.start()], unit
    return label, None


def multiplier_in(label: str) -> str | None:
    """The `x10` of `Speed x10 [rpm]`. Some loggers have multiplied the values by it, and others ask for that."""
    name, unit = split_unit(label)
    found = _MULTIPLIER.search(name) or _MULTIPLIER.fullmatch(f" {unit}", 1)  # the latter for `Speed (x10)`
    return found[0] if found else None


def is_electrical(label: str) -> bool:
    """Whether a speed or an angle is that of the field, which turns once for each pole pair."""
    return bool(words_of(label) & _ELECTRICAL)


def words_of(label: str) -> set[str]:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", split_unit(label)[0]).casefold()
    return set(re.findall(r"[^\W\d_]+", re.sub(r"\bi[ _]q\b|\bq[ _-]axis\b", "iq", name)))


def _names_a_signals_time(label: str) -> bool:
    """As `speed_time` and `t_iq [ms]` do."""
    words, unit = words_of(label), split_unit(label)[1]
    names_signal = any(words & names for role, names in _NAMES.items() if role != "time")
    is_time = bool(words & {"t", *_NAMES["time"]}) and "real" not in words
    return names_signal and is_time and (unit is None or units.is_unit(unit, "time"))


@lru_cache(maxsize=4096)
def role_of(label: str) -> Role | None:
    words = words_of(label)
    if _names_a_signals_time(label):
        return "time"
    if words & _OTHER_SIGNAL:
        return None
    if words in ({"t"}, {"feedforward"}, {"iq", "std"}, {"effort", "std"}):
        return "time" if "t" in words else "spread" if "std" in words else "feedforward"
    role = next((role for role, names in _NAMES.items() if words & names), None)
    if words & _COMMANDED:
        return "target" if role == "velocity" else None
    return role
