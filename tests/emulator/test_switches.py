"""Each switch changes what it says that it changes."""

from dataclasses import asdict

import pytest
from pytest import approx

from icl_core.emulator import VARIANTS, Fault, Switches
from icl_core.emulator.switches import combined


def offset_jump_ma(chip):
    before = chip.spin()[105]
    chip[108] = 1000
    chip.sleep(0.003)
    return round((chip[105] - before) / 200) * 200


def mode_after_offset(chip):
    chip.spin()[108] = 10
    return chip[289] & 15


def proportional_gain(chip):
    return round(chip[127] / 256 ** chip[129], 2)


def integral_gain(chip):
    return round(chip[128] / 256 ** chip[130], 2)


def integrator_after_stall(chip):
    chip.spin().inject(Fault("stall"))
    chip.sleep(3)
    return chip[131] / 256 * 1.272e-3 > 2.1


def round_trip_ms(chip):
    for _ in range(100):
        chip[125]
    return round(10 * chip.port.now_s())


def out_of_range_write(chip):
    return chip.ask(5, 108, 5000), chip[108]


def speed_on_enabling(chip):
    return round(chip.enable().truth.speed_rad_s, -2)


def state_after_stop(chip):
    chip.spin().must(3)
    chip.sleep(2)
    return chip.truth.powered, chip.truth.speed_rad_s > 20


def samples_in_a_while(chip):
    for command in ((0, 0), (4, 105, 1), (7, 0)):
        chip.must(142, *command)
    chip.sleep(0.08)
    return round(chip.must(142, 10, 3), -3)


def amperes_per_thousand(chip):
    chip.enable()[104] = 1000
    chip.sleep(0.01)
    return round(chip.truth.current_a, 2)


def limit_after_scaling(chip):
    chip[21] = 651
    return chip[6]


def reading_after_jam(chip):
    chip.spin(10).inject(Fault("stall", size=100))
    chip.sleep(0.04)
    return round(chip[125] / chip.per_rad_s)


def reading_when_creeping(chip):
    chip.enable().sleep(3)
    return any(chip.record(125, 200, 99, lambda: chip.must(5, 104, 40)))


def motor_type_later(chip):
    chip.spin().sleep(15)
    return chip.ask(6, 0), chip.truth.powered


def integrator_after_rewrite(chip):
    chip.spin()[124] = 30 * chip.per_rad_s
    return chip[131] > 10_000


def ramp_after_rewrite(chip):
    chip.spin().inject(Fault("stall"))
    chip[52], chip[54] = 1, 10
    chip.sleep(0.5)
    chip[124] = 30 * chip.per_rad_s
    return round(chip[69] / chip.per_rad_s)


def second_switch_on(chip):
    chip.enable()[4] = 0
    chip[4] = 5
    chip.sleep(0.3)
    return chip[93], chip[231] > 500


def asked_in_position_mode(chip, counts, offset):
    """With no current, as a share of the largest that the ramp gives."""
    chip.enable()[6] = 0
    chip.sleep(3.0)
    chip[60], chip[146], chip[148], chip[126] = 1000, 1, 0, offset
    chip[143] = chip[144] + counts
    chip.sleep(0.1)
    return round(chip[132] / 1000, 1)


CASES = {  # what to look at, and what it shows by default and under the switch
    "U1-reversed": (offset_jump_ma, 1000, -1000),
    "U1-ignored": (offset_jump_ma, 1000, 0),
    "U1-scaled": (offset_jump_ma, 1000, 600),
    "U1-delayed": (offset_jump_ma, 1000, 0),
    "U1-changes-mode": (mode_after_offset, 4, 2),
    "U2-no-output-shift": (proportional_gain, 66.26, 0.26),
    "U2-series": (integral_gain, 12.79, 0.19),
    "U2-winds-up": (integrator_after_stall, False, True),
    "U3-slow": (offset_jump_ma, 1000, 600),
    "U3-factory": (offset_jump_ma, 1000, 200),
    "U4-jitter": (round_trip_ms, 2, 4),
    "U4-ftdi": (round_trip_ms, 2, 18),
    "U5-fast-loop": (lambda chip: (chip[135], chip[326]), (5, 15961938), (0, -815278)),
    "U5-slow-loop": (lambda chip: chip[135], 5, 11),
    "U6-clamps": (out_of_range_write, ((4, 5000), 0), ((100, 0), 4699)),
    "U7-targets-survive": (speed_on_enabling, 0, 100),
    "U8-coasts": (state_after_stop, (True, False), (False, False)),
    "U8-nothing": (state_after_stop, (True, False), (True, True)),
    "U9-limited": (lambda chip: [chip.ask(142, kind, 9)[0] for kind in (3, 9, 22)], [100, 6, 3], [4, 100, 6]),
    "U9-slow-clock": (samples_in_a_while, 2000, 1000),
    "U10-shunt": (lambda chip: (chip[21], amperes_per_thousand(chip)), (1302, 1.0), (391, 1.0)),
    "U10-rms": (amperes_per_thousand, 1.0, 1.41),
    "U10-rescales": (limit_after_scaling, 2000, 1000),
    "U11-other-sums": (lambda chip: chip.spin()[104] > 100, False, True),
    "U12-silent": (lambda chip: len(chip.exchange("01 06 7d 00 00000000 85").split()), 9, 0),
    "U12-any-address": (lambda chip: chip.ask(6, 6, module=3), None, (100, 2000)),
    "U13-holds": (reading_after_jam, 0, 10),
    "U13-dead-band": (reading_when_creeping, True, False),
    "U13-hall-only": (lambda chip: chip.ask(5, 4, 5)[0], 100, 4),
    "U14-to-bootloader": (motor_type_later, ((100, 3), True), (None, False)),
    "U14-to-stored": (motor_type_later, ((100, 3), True), ((100, 3), False)),
    "U14-to-defaults": (motor_type_later, ((100, 3), True), ((100, 0), False)),
    "U15-clears-integrator": (integrator_after_rewrite, True, False),
    "U15-restarts-ramp": (ramp_after_rewrite, 30, 0),
    "U16-realigns": (second_switch_on, (3, False), (1, True)),
    "U16-realigns-silently": (second_switch_on, (3, False), (3, True)),
    "U17-refuses-offset": (lambda chip: chip.ask(5, 108, 10)[0], 100, 4),
    "U18-stubborn-flags": (lambda chip: (chip.ask(5, 299, 1)[0], chip[299] >> 21 & 1), (100, 0), (4, 1)),
    "U19-refuses-unfitted": (lambda chip: [chip.ask(6, number)[0] for number in (212, 216)], [100, 100], [6, 6]),
    "U20-other-units": (lambda chip: asked_in_position_mode(chip, 200, 20), 0.2, 0.6),
    "U20-jumps": (lambda chip: asked_in_position_mode(chip, 800, 0), 0.2, 0.8),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_the_switch_shows(host, name):
    look, usual, switched = CASES[name]
    assert (look(host()), look(host(switches=VARIANTS[name]))) == (usual, switched)


@pytest.mark.parametrize("name", [name for name in VARIANTS if name.startswith(("U2", "U5", "U10-shunt"))])
def test_commissioning_gives_the_same_physical_gains(host, name):
    speeds = []
    for chip in (host(), host(switches=VARIANTS[name])):
        chip.spin(10)[124] = 20 * chip.per_rad_s
        chip.sleep(0.25)
        speeds.append(chip.truth.speed_rad_s)
    assert speeds[1] == approx(speeds[0], rel=0.02)


def test_the_variants_cover_every_open_point_and_every_switch():
    assert {name.split("-")[0] for name in VARIANTS} == {f"U{number}" for number in range(1, 21)}
    assert not asdict(combined(VARIANTS)).items() & asdict(Switches()).items()
