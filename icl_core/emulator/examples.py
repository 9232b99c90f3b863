"""Boards as people first have them: as each of ADI's parameter-mode examples leaves one, or with factory gains.

The values are those that the examples of pytrinamic 0.2.26 write. Every other parameter has its factory value.
"""

from typing import NamedTuple

from icl_core.emulator import parameters as ap
from icl_core.emulator.board import SPI_COUNTS, Board
from icl_core.errors import InputError
from icl_core.sim.rigs import RIGS, NamedRig, bldc


class Example(NamedTuple):
    rig: NamedRig
    board: Board


_MOTOR = {ap.MOTOR_TYPE: ap.BLDC, ap.POLE_PAIRS: 4}
_GAINS = {ap.VELOCITY_NORM_P: 1, ap.VELOCITY_P: 500, ap.VELOCITY_I: 5000}
_HALL = {ap.HALL_INVERTED: 1, ap.HALL_SECTOR_OFFSET: 4}
_BOTH_SENSORS = _MOTOR | _HALL | {ap.VOLTAGE_LIMIT: 16_000, ap.ABN_STEPS: 4096}
_SCALING = {ap.CURRENT_SCALING: 1302}


def _ramp(acceleration: int, velocity: int) -> dict[int, int]:
    return {ap.RAMP_ENABLE: 1, ap.RAMP_AMAX: acceleration, ap.RAMP_DMAX: acceleration, ap.RAMP_VMAX: velocity}


_ABN = _BOTH_SENSORS | _GAINS | _ramp(12_009, 7_330_077)
_FLYWHEEL = _BOTH_SENSORS | _SCALING | _ramp(93, 57_266) | {ap.VELOCITY_SENSOR: ap.FROM_ABN}
_FLYWHEEL |= {ap.VELOCITY_NORM_P: 0, ap.VELOCITY_NORM_I: 0, ap.VELOCITY_P: 100, ap.VELOCITY_I: 2}
_FLYWHEEL |= {ap.CHOPPER_ENABLE: 1, ap.CHOPPER_VOLTAGE: 247}
_TORQUE = _BOTH_SENSORS | _SCALING | {ap.ABN_INIT_METHOD: ap.AT_HALL_EDGE}
_SPI = _MOTOR | _GAINS | {183: 2, 185: 0xFFFF}  # the encoder's read command
_SPI |= {ap.SPI_MASK: SPI_COUNTS - 1, ap.SPI_TRANSFER: ap.CONTINUOUS, ap.SPI_DIRECTION: 1}
_CURRENT_LOOP = (ap.TORQUE_P, ap.TORQUE_I, ap.CURRENT_NORM_P, ap.CURRENT_NORM_I)

EXAMPLES = {
    "adi-abn": Example(bldc(0.0), Board(commissioned=False, parameters=_ABN, aligned=True)),
    "adi-flywheel": Example(bldc(4.5e-4), Board(commissioned=False, parameters=_FLYWHEEL, chopper=True)),
    "adi-hall": Example(bldc(0.0), Board(commissioned=False, parameters=_MOTOR | _GAINS | _HALL)),
    "adi-torque": Example(bldc(0.0), Board(commissioned=False, parameters=_TORQUE)),
    "adi-spi": Example(bldc(0.0), Board(commissioned=False, parameters=_SPI, spi=True)),
    "factory-stepper": Example(RIGS["stepper"], Board(parameters={n: ap.TABLE[n].default for n in _CURRENT_LOOP})),
}


def example_board(name: str) -> Example:
    if name not in EXAMPLES:
        raise InputError(f"There is no board called {name!r}. Choose one of {', '.join(EXAMPLES)}.")
    return EXAMPLES[name]
