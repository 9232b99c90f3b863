"""Literal bytes on each link, and the links' timing."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytrinamic.ic import TMC9660
from pytrinamic.modules import Parameter
from serial import SerialException

from icl_core.emulator import LINKS, VARIANTS, Board, Emulator, Fault
from icl_core.errors import InputError

READ_SPEED = "01 06 7d 00 00000000 84"


@pytest.mark.parametrize(
    ("request_", "reply"),
    [
        (READ_SPEED, "ff 01 64 06 00 00 00 00 6a"),
        ("01 06 2b 10 00000000 42", "ff 01 64 06 00 00 00 23 8d"),  # no stored settings, no script, and the Hall error
        ("01 05 6c 00 fffffe0c 7a", "ff 01 64 05 ff ff fe 0c 71"),
        ("01 09 04 00 000001f4 03", "ff 01 64 09 00 00 01 f4 62"),
        ("01 88 01 00 00000000 8a", "ff 01 64 88 00 33 01 00 20"),
        ("01 88 00 00 00000000 89", "ff 30 30 35 31 56 31 30 30"),
        ("01 06 7d 00 00000000 85", "ff 01 01 06 00 00 00 00 07"),  # checksum
        ("01 01 00 00 00000000 02", "ff 01 02 01 00 00 00 00 03"),  # there is no ROR
        ("01 06 0a 00 00000000 11", "ff 01 03 06 00 00 00 00 09"),  # nor a parameter 10
        ("01 05 6c 00 0000125d e1", "ff 01 04 05 00 00 12 5d 78"),  # 4701 mA of offset
        ("01 05 7c 00 00000000 82", "ff 01 04 05 00 00 00 00 09"),  # a target velocity while off
        ("01 87 00 00 00000000 88", "ff 01 03 87 00 00 00 00 8a"),  # the script's status has no type 0
        ("03 06 7d 00 00000000 86", ""),
    ],
)
def test_uart_frames(host, request_, reply):
    assert host().exchange(request_) == reply


def test_every_parameter_that_pytrinamic_lists_exists(host):
    chip = host()
    groups = ((6, 0, TMC9660.ap), (10, 0, TMC9660.gp_bank0), (10, 2, TMC9660.gp_bank2), (10, 3, TMC9660.gp_bank3))
    for opcode, bank, group in groups:
        numbers = [member.index for member in vars(group).values() if isinstance(member, Parameter)]
        not_enabled = [*range(174, 202), *range(205, 210)] if opcode == 6 else []  # ABN2, SPI encoder, step input
        assert all(chip.ask(opcode, n, motor=bank)[0] == (6 if n in not_enabled else 100) for n in numbers)


def test_factory_defaults(host):
    chip = host(board=Board(commissioned=False))
    defaults = {0: 0, 5: 8000, 6: 2000, 21: 520, 90: 65536, 109: 50, 127: 800, 135: 5, 288: 5, 326: 15961938}
    assert {number: chip[number] for number in defaults} == defaults


def test_bootloader_ignores_tmcl_and_answers_its_own_query(host):
    chip = host(board=Board(state="bootloader"))
    assert chip.exchange(READ_SPEED) == ""
    assert chip.exchange("55 01 00 00000000 94", 8) == "ff 01 00 54 4d 00 01 4f"


def test_register_mode_and_no_power(host):
    assert host(board=Board(state="register")).must(136, 1) >> 16 == 17
    dead = host(board=Board(state="unpowered"))
    assert dead.exchange(READ_SPEED) == dead.exchange("55 01 00 00000000 94") == ""


def test_autobaud_has_a_range(host):
    chip = host()
    chip.port = chip.emulator.open(1_000_000)
    assert chip.ask(6, 125) is None


@pytest.mark.parametrize(("link", "per_s"), [("uart", 640), ("bridge-v3", 333), ("bridge-v1", 91)])
def test_each_link_runs_just_under_its_ceiling(host, link, per_s):
    chip = host(link=link)
    for _ in range(200):
        chip[125]
    assert 0.98 < 200 / chip.port.now_s() / per_s < 1.003


def test_bridge_relabels_and_keeps_module_one_for_itself(host):
    chip = host(link="bridge-v3").enable()
    assert chip.exchange("03 05 7c 00 000186a0 ab") == "02 03 64 05 00 01 86 a0 95"
    assert bytes.fromhex(chip.exchange("01 88 00 00 00000000 89")) == b"\x020026V311"
    assert chip.ask(6, 125, module=1)[0] != 100
    assert chip.ask(6, 125, module=5) is None


@pytest.mark.parametrize(
    ("rig", "state", "remembered", "probed", "status"),
    [
        ("bldc", "parameter", 35, 35, 100),
        ("bldc", "register", 34, 34, 2),
        ("stepper", "bootloader", 36, 36, 0),
        ("stepper", "unpowered", 36, 77, 0),
    ],
)
def test_bridge_board_ids(host, rig, state, remembered, probed, status):
    chip = host(rig, "bridge-v1", board=Board(state=state))
    assert chip.ask(143, 4, module=1) == (100, remembered)
    assert chip.ask(143, 5, 77, module=1) == (100, probed)
    assert chip.ask(6, 125)[0] == status


def test_v3_reads_one_frame_per_packet_and_v1_reads_a_stream(host):
    frame = "03 06 7d 00 00000000 86"
    v3, v1 = host(link="bridge-v3"), host(link="bridge-v1")
    assert len(v3.exchange(frame * 2, 18).split()) == 9
    assert len(v1.exchange(frame * 2, 18).split()) == 18
    assert v3.exchange("03 06") == v1.exchange("03 06") == ""
    assert v3.ask(6, 125) == (100, 0)
    assert v1.ask(6, 125)[0] == 1  # shifted for good


def test_a_lost_reply_is_silence_on_a_uart_and_a_slow_status_1_on_a_bridge(host):
    for link, answer in (("uart", None), ("bridge-v3", (1, 0))):
        chip = host(link=link, faults=[Fault("lost-reply")])
        assert chip.ask(5, 6, 1234) == answer
        assert chip.port.now_s() > 0.25
        assert chip[6] == 1234


def test_a_lost_or_corrupt_request_is_not_obeyed(host):
    for kind in ("lost-request", "corrupt-request"):
        chip = host(faults=[Fault(kind)])
        chip.ask(5, 6, 1234)
        chip.sleep(0.2)
        assert chip[6] == 2000


def test_a_late_reply_arrives_ahead_of_the_next(host):
    chip = host(faults=[Fault("late-reply", size=1.5)])
    assert chip.ask(6, 6) is None
    chip.port.reset_input_buffer()
    assert chip.ask(6, 21) == (100, 2000)


@given(seed=st.integers(0, 1000))
def test_a_corrupt_reply_differs(seed):
    port = Emulator(faults=[Fault("corrupt-reply")], seed=seed).open()
    replies = []
    for _ in range(2):
        port.write(bytes.fromhex(READ_SPEED))
        replies.append(port.read(10).hex(" "))
    assert replies[0] != replies[1] == "ff 01 64 06 00 00 00 00 6a"


def test_disconnecting_is_silent_and_unplugging_raises(host):
    chip = host(faults=[Fault("disconnect", duration_s=0.5), Fault("unplug", at_s=2, duration_s=1)])
    assert chip.ask(6, 6) is None
    assert chip[6] == 2000
    chip.sleep(1.5)
    for action in (lambda: chip[6], chip.emulator.open):
        with pytest.raises(SerialException):
            action()
    chip.sleep(1)
    chip.port = chip.emulator.open()
    assert chip[6] == 2000


def test_malformed_frames_under_u12(host):
    usual, silent = host(), host(switches=VARIANTS["U12-silent"])
    for chip in (usual, silent):
        chip.port.write(b"\x01\x06")
        chip.sleep(0.05)
    assert usual.ask(6, 6) == (100, 2000)
    assert silent.ask(6, 6) is None
    assert host(switches=VARIANTS["U12-any-address"]).ask(6, 6, module=3) == (100, 2000)


def test_forbidden_opcodes_are_recorded(host):
    chip = host().spin()
    chip.ask(7)
    assert chip.exchange("01 f2 81 92 a3b4c5d6 f8") == ""
    assert chip.truth.forbidden == (7, 242)
    assert chip.truth.powered  # the third erratum


@given(link=st.sampled_from(LINKS), data=st.data())
def test_no_frame_breaks_the_emulator(link, data):
    emulator = Emulator("stepper", link)
    port = emulator.open(timeout=0.02)
    port.write(bytes.fromhex("01 05 04 00 00000005 0f" if link == "uart" else "03 05 04 00 00000005 11"))
    emulator.sleep(1.1)
    values = st.integers(0, 8) | st.integers(0, 2**32 - 1)
    for opcode, number, value in data.draw(
        st.lists(st.tuples(st.sampled_from([5, 5, 5, 9, 142, 143, 3]), st.integers(0, 340), values), min_size=30)
    ):
        body = bytes([1 if link == "uart" else 3, opcode, number & 0xFF, number >> 8 << 4]) + value.to_bytes(4)
        port.write(body + bytes([sum(body) % 256]))
        port.read(9)
    assert emulator.truth.peak_speed_rad_s < 200


def test_faults_are_parsed_and_bad_names_refused():
    assert Fault.parse("stall@12+2.5s=3") == Fault("stall", 12, 2.5, 3)
    assert Fault.parse("reset") == Fault("reset")
    for bad in (
        lambda: Fault.parse("stall@-1"),
        lambda: Fault("fire"),
        lambda: Emulator(link="can"),
        lambda: Emulator(board=Board(parameters={21: 0})),
    ):
        with pytest.raises(InputError):
            bad()
