"""Between SI and the numbers of one particular chip."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, NamedTuple

from icl_core.errors import InputError
from icl_core.signals import Limits, Notch, PiGains
from icl_core.signals.units import CHIP_CLOCK_HZ, chip_speed_per_rad_s

Notes = Mapping[str, str | int | float]

MAX_GAIN = 32767
MAX_OFFSET_A = 4.7
BIQUAD_PARTS = ("ACOEFF_1", "ACOEFF_2", "BCOEFF_0", "BCOEFF_1", "BCOEFF_2")
NOTCH_NAMES = tuple(f"TARGET_TORQUE_BIQUAD_FILTER_{part}" for part in (*BIQUAD_PARTS, "ENABLE"))
HIGHEST_NOTCH = 0.4  # of the velocity loop's rate
USUAL_OUTPUT_FACTOR = 2.0**-8  # the velocity PI's undocumented output shift, at its reset value


class ChipGains(NamedTuple):
    p: int
    norm_p: int
    i: int
    norm_i: int

    @property
    def by_name(self) -> dict[str, int]:
        return dict(zip(("VELOCITY_P", "VELOCITY_NORM_P", "VELOCITY_I", "VELOCITY_NORM_I"), self, strict=True))


@dataclass(frozen=True)
class ChipScale:
    """What a chip's numbers mean. The last four fields are assumptions until the check has measured them."""

    velocity_per_rad_s: float  # of TARGET_VELOCITY and ACTUAL_VELOCITY
    velocity_divisor: int  # VELOCITY_SCALING_FACTOR
    position_per_turn: int  # of ACTUAL_POSITION, with `position_sensor` selected
    position_sensor: int  # POSITION_SENSOR_SELECTION
    commutation_mode: int
    current_scaling: int
    loop_rate_hz: float
    filter_delay_s: float  # of the velocity filter
    p_factor: float = USUAL_OUTPUT_FACTOR
    i_factor: float = USUAL_OUTPUT_FACTOR
    series_pi: int = 0  # 1 where the integral gain is proportional to P as well
    offset_scale: float = 1.0  # i_q per unit of TORQUE_OFFSET; 0 where it cannot be used

    @property
    def amperes_per_count(self) -> float:
        return self.current_scaling / 1024 / 1000

    @property
    def acceleration_per_rad_s2(self) -> float:
        """In the units of RAMP_AMAX."""
        return self.velocity_per_rad_s * self.velocity_divisor * 2**17 / CHIP_CLOCK_HZ

    @property
    def has_two_sensors(self) -> bool:
        """As far as the counts show: those of the speed are neither the position's nor electrical ones."""
        counts = round(self.velocity_per_rad_s * self.velocity_divisor / chip_speed_per_rad_s(1))
        return counts != self.position_per_turn and counts % 65536 != 0

    @property
    def most_feedforward_a(self) -> float:
        return MAX_OFFSET_A * abs(self.offset_scale or 1.0)

    def velocity_to_chip(self, rad_s: float) -> float:
        return rad_s * self.velocity_per_rad_s

    def gains_from_chip(self, chip: ChipGains) -> PiGains:
        p, i = chip.p / 256**chip.norm_p, chip.i / 256 ** (chip.norm_i + 1)
        return PiGains(p * self._kp_per_p, i * self._ki_per_i(p))

    def gains_to_chip(self, gains: PiGains) -> ChipGains:
        """The nearest numbers, each with the largest shift that leaves it in range."""
        p, norm_p = _mantissa(gains.kp_a_s_rad / self._kp_per_p, 256, 4, MAX_GAIN, "proportional gain")
        ki_per_i = self._ki_per_i(p / 256**norm_p)
        i, norm_i = _mantissa(256 * gains.ki_a_rad / ki_per_i if ki_per_i else 0, 256, 4, MAX_GAIN, "integral gain")
        return ChipGains(p, norm_p, i, norm_i)

    def by_name(self, gains: PiGains) -> dict[str, int]:
        """The parameters of the velocity loop, with those of its notch."""
        return self.gains_to_chip(gains).by_name | dict(zip(NOTCH_NAMES, self.notch_to_chip(gains.notch), strict=False))

    def notch_to_chip(self, notch: Notch | None) -> tuple[int, ...]:
        """The values for `NOTCH_NAMES`, each of 24 bits."""
        # The app imports this module before its window opens, and pytrinamic is slow to load.
        from pytrinamic.tools import AntiResonanceFilterSpec, calculate_biquad_filter_coefficients

        if notch is None:
            return ()
        cannot = f"The chip's biquad cannot hold a notch at {notch.frequency_hz:.3g} Hz"
        if notch.frequency_hz > HIGHEST_NOTCH * self.loop_rate_hz:
            raise InputError(f"{cannot}, as its velocity loop runs at {self.loop_rate_hz:.0f} Hz.")
        warped_hz = math.tan(math.pi * notch.frequency_hz / self.loop_rate_hz) * self.loop_rate_hz / math.pi
        wanted = AntiResonanceFilterSpec(warped_hz, warped_hz, notch.width, notch.depth * notch.width)
        try:
            found = calculate_biquad_filter_coefficients("TMC9660", wanted, sample_rate_hz=self.loop_rate_hz)
        except AttributeError:  # which is how pytrinamic refuses
            raise InputError(f"{cannot} with a width of {notch.width:.2g}. Make it wider.") from None
        numbers = found.normalized_coefficients
        return (*(each % 2**24 for each in (numbers.a_1, numbers.a_2, numbers.b_0, numbers.b_1, numbers.b_2)), 1)

    def position_gain_to_chip(self, gain_per_s: float, factor: float) -> tuple[int, int]:
        """POSITION_P and POSITION_NORM_P. `factor` is the internal velocity that a gain of 1 gives for one count."""
        per_count = gain_per_s * math.tau / self.position_per_turn * self.velocity_per_rad_s * self.velocity_divisor
        return _mantissa(per_count / factor, 256, 4, MAX_GAIN, "position gain")

    def acceleration_feedforward(self, inertia_a_s2_rad: float) -> tuple[int, int]:
        """ACCELERATION_FF_GAIN and ACCELERATION_FF_SHIFT for this inertia."""
        counts = max(inertia_a_s2_rad, 0.0) / self.amperes_per_count / self.acceleration_per_rad_s2
        return _mantissa(counts, 16, 7, 65535, "inertia")

    def as_notes(self) -> Notes:
        return {f"chip_{name}": value for name, value in asdict(self).items()}

    @classmethod
    def from_notes(cls, notes: Notes) -> "ChipScale | None":
        """The scale that a capture was recorded with, if a drive recorded it."""
        values: dict[str, Any] = {field.name: notes.get(f"chip_{field.name}") for field in fields(cls)}
        if not all(isinstance(value, int | float) and math.isfinite(value) for value in values.values()):
            return None
        divisors = (
            value for name, value in values.items() if name not in ("filter_delay_s", "series_pi", "offset_scale")
        )
        return cls(**values) if min(divisors) > 0 else None

    @property
    def _kp_per_p(self) -> float:
        return self.p_factor * self.velocity_per_rad_s * self.velocity_divisor * self.amperes_per_count

    def _ki_per_i(self, p: float) -> float:
        return self._kp_per_p / self.p_factor * self.i_factor * self.loop_rate_hz * (p if self.series_pi else 1.0)


def _mantissa(value: float, base: int, shifts: int, largest: int, what: str) -> tuple[int, int]:
    for shift in reversed(range(shifts)):
        if (mantissa := round(value * base**shift)) <= largest:
            return mantissa, shift
    raise InputError(f"The {what} is {value / largest:.3g} times the largest that the chip can hold.")


def limits_as_notes(limits: Limits) -> Notes:
    low_rad, high_rad = limits.travel_rad or (None, None)
    values = {
        "max_speed_rad_s": limits.max_speed_rad_s,
        "max_current_a": limits.max_current_a,
        "travel_low_rad": low_rad,
        "travel_high_rad": high_rad,
        "lead_m": limits.lead_m,
        "load_can_fall": int(limits.load_can_fall),
    }
    return {name: value for name, value in values.items() if value is not None}


def limits_from_notes(notes: Notes) -> Limits | None:
    """The limits that a capture was recorded under, if a drive recorded it."""
    numbers = {name: value for name, value in notes.items() if not isinstance(value, str)}
    if not {"max_speed_rad_s", "max_current_a"} <= numbers.keys():
        return None
    travel = (
        (numbers["travel_low_rad"], numbers.get("travel_high_rad", math.nan)) if "travel_low_rad" in numbers else None
    )
    falls = bool(numbers.get("load_can_fall"))
    return Limits(numbers["max_speed_rad_s"], numbers["max_current_a"], travel, numbers.get("lead_m"), falls)
