"""The motor, sensor and current scaling that a chip is set up for."""

import math
import re
from dataclasses import dataclass
from typing import Literal, get_args

from icl_core.drive.tmc9660.units import ChipGains, ChipScale
from icl_core.errors import InputError

MotorType = Literal["bldc", "stepper", "dc"]
Sensor = Literal["encoder", "hall", "spi"]

MOTOR_NAMES = {"bldc": "BLDC", "stepper": "Stepper", "dc": "DC"}
SENSOR_NAMES = {"encoder": "ABN encoder", "hall": "Hall sensors", "spi": "SPI encoder"}
LINK_NAMES = {"uart": "direct UART", "bridge-v3": "Landungsbruecke V3", "bridge-v1": "Landungsbruecke V1 or V2"}


@dataclass(frozen=True)
class Setup:
    """What the user may correct."""

    motor_type: MotorType
    pole_pairs: int
    sensor: Sensor  # the one that commutates
    counts_per_turn: int  # of the encoder
    current_scaling: int  # CURRENT_SCALING_FACTOR
    shunt_ohm: float | None = None  # where it is given, the current scaling is computed from it
    hall_offset: int | None = None  # a kit motor's wiring, for a chip whose Hall settings are still the factory's
    hall_inverted: bool = False

    def __post_init__(self) -> None:
        for name, choice, choices in (("motor type", self.motor_type, MotorType), ("sensor", self.sensor, Sensor)):
            if choice not in get_args(choices):
                raise InputError(f"The {name} must be one of {', '.join(get_args(choices))}, not {choice!r}.")
        for name, count, most in (
            ("pole pairs", self.pole_pairs, 127),
            ("counts per turn", self.counts_per_turn, 2**32),
            ("current scaling", self.current_scaling, 65535),
        ):
            if not (1 <= count <= most and count % 1 == 0):
                raise InputError(f"The {name} must be a whole number from 1 to {most}, not {count:g}.")
        object.__setattr__(self, "counts_per_turn", int(self.counts_per_turn))
        if self.hall_offset not in (None, *range(6)):
            raise InputError(f"The Hall sensors' offset must be from 0 to 5 sectors, not {self.hall_offset}.")
        if self.shunt_ohm is not None and not 0 < self.shunt_ohm < math.inf:
            raise InputError(f"The shunt resistance must be above zero, not {self.shunt_ohm:g}.")

    @property
    def detents(self) -> int:
        """A turn, as is usual for such a motor: one for each full step, or for each sector of the commutation."""
        return self.pole_pairs * (4 if self.motor_type == "stepper" else 6)


@dataclass(frozen=True)
class Alignment:
    """How the chip moves the rotor to find an encoder's angle."""

    by_index: bool  # it turns until the index pulse; otherwise it pulls the rotor to a fixed angle
    reach_rad: float  # either way
    delay_s: float
    longest_s: float
    is_due: bool
    repeats: bool | None = None  # at every switch-on; None until that has been seen


@dataclass(frozen=True)
class DriveInfo:
    """The set-up as read back from the chip."""

    port: str
    link: str
    board: str | None
    firmware: str
    setup: Setup
    scale: ChipScale
    chip_gains: ChipGains
    speed_sensor: str
    has_one_sensor: bool  # for both speed and position
    supply_v: float
    usable_supply: float  # the share of it that OUTPUT_VOLTAGE_LIMIT lets the motor have
    chopper_v: float | None  # where the brake chopper is enabled
    alignment: Alignment | None  # None where switching on moves nothing
    meter_threshold: int | None  # the VELOCITY_METER_SWITCH_THRESHOLD that Hall sensors need, if the chip's is too low
    warnings: tuple[str, ...]
    problems: tuple[str, ...]  # nothing moves until these are corrected

    def rows(self) -> list[tuple[str, str]]:
        setup, gains = self.setup, self.scale.gains_from_chip(self.chip_gains)
        counts = "" if setup.sensor == "hall" else f", {setup.counts_per_turn} counts per turn"
        shunt = f", {setup.shunt_ohm * 1e3:g} mΩ shunts" if setup.shunt_ohm else ""
        return [
            ("Drive", f"{self.board or 'TMC9660'}, firmware {self.firmware}"),
            ("Link", f"{self.port}, {LINK_NAMES[self.link]}"),
            ("Supply", f"{self.supply_v:.1f} V"),
            ("Motor", f"{MOTOR_NAMES[setup.motor_type]}, {setup.pole_pairs} pole pairs"),
            ("Commutation", SENSOR_NAMES[setup.sensor] + counts),
            ("Speed sensor", self.speed_sensor),
            (
                "Current scaling",
                f"{setup.current_scaling} ({self.scale.amperes_per_count * 1e3:.3f} mA a count{shunt})",
            ),
            (
                "Velocity loop",
                f"{self.scale.loop_rate_hz:.0f} Hz, filter delay {self.scale.filter_delay_s * 1e3:.1f} ms",
            ),
            ("PI gains, nominal", describe_gains(gains.kp_a_s_rad, gains.ki_a_rad)),
        ]

    @property
    def motion_warning(self) -> str | None:
        alignment = self.alignment
        if alignment is None or (not alignment.is_due and alignment.repeats is False):
            return None
        when = "Switching on aligns" if alignment.is_due else "Switching on may again align"
        how = "turns slowly by up to a whole turn"
        if not alignment.by_index:
            how = f"jumps by up to {180 / self.setup.pole_pairs:.3g}° in either direction"
        when = "Every switch-on aligns" if alignment.repeats else when
        return f"{when} the encoder: the rotor has to be free, and {how}."


def parse_shunt(text: str) -> float:
    """In ohms, from "3mohm", "3 mΩ" or "0.003ohm"."""
    if not (parts := re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(m?)(?:ohms?|ω|r)", text.strip().casefold())):
        raise InputError(f"{text!r} is not a resistance with its unit. Write it like 3mohm or 0.003ohm.")
    return float(parts[1]) * (1e-3 if parts[2] else 1.0)


def describe_gains(kp_a_s_rad: float, ki_a_rad: float) -> str:
    return f"kp {kp_a_s_rad:.3g} A·s/rad, ki {ki_a_rad:.3g} A/rad"
