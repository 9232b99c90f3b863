"""Literal bytes, so that the driver and the emulator cannot share a mistake."""

import math
from contextlib import contextmanager

import numpy as np
import pytest

from icl_core.drive.errors import LinkError, Refused
from icl_core.drive.tmc9660.link import POLL_S, Link
from icl_core.drive.tmc9660.parameters import AP, GP, Opcode
from icl_core.drive.tmc9660.ports import identify
from icl_core.errors import DriveError

READ_SPEED, READ_CURRENT = "01 06 7d 00 00000000 84", "01 06 69 00 00000000 70"
MINUS_100, PLUS_7 = "02 01 64 06 ffffff9c 06", "02 01 64 06 00000007 74"
VERSION, PARAMETER_MODE = "01 88 01 00 00000000 8a", "ff 01 64 88 00330100 20"
SCRIPT_STATUS = "01 87 01 00 00000000 89"


class Script:
    """A port and its clock. Each request must be the next one listed, and is answered by the bytes beside it."""

    def __init__(self, pairs):
        self.pairs, self.waiting, self.time_s = list(pairs), b"", 0.0

    def write(self, data):
        request, reply = self.pairs.pop(0)
        assert data == bytes.fromhex(request)
        self.waiting += bytes.fromhex(reply)

    def read(self, size):
        data, self.waiting = self.waiting[:size], self.waiting[size:]
        self.time_s += POLL_S * (len(data) < size)
        return data

    @property
    def in_waiting(self):
        return len(self.waiting)

    def now_s(self):
        return self.time_s

    def sleep(self, seconds):
        self.time_s += seconds


@contextmanager
def scripted(*pairs):
    script = Script(pairs)
    yield Link(script, script)
    assert not script.pairs


def test_a_negative_velocity_keeps_its_sign():
    with scripted((READ_SPEED, MINUS_100)) as link:
        assert link.get(AP.ACTUAL_VELOCITY) == -100


def test_a_high_parameter_number_goes_in_the_high_nibble():
    with scripted(("01 06 2b 10 00000000 42", PLUS_7)) as link:
        assert link.get(AP.GENERAL_ERROR_FLAGS) == 7


@pytest.mark.parametrize(
    ("parameter", "value", "frame", "reply"),
    [
        (AP.TORQUE_OFFSET, np.float64(-499.6), "01 05 6c 00 fffffe0c 7a", "02 01 64 05 00000000 6c"),
        (AP.TORQUE_OFFSET, 1e9, "01 05 6c 00 0000125c e0", "02 01 64 05 00000000 6c"),  # clamped to 4700
        (GP.HEARTBEAT_MONITORING_TIMEOUT, 500, "01 09 04 00 000001f4 03", "02 01 64 09 00000000 70"),
    ],
)
def test_writes(parameter, value, frame, reply):
    with scripted((frame, reply)) as link:
        link.set(parameter, value)


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_nan_never_reaches_the_wire(value):
    with scripted() as link, pytest.raises(DriveError, match="not sent"):
        link.set(AP.TARGET_VELOCITY, value)


def test_a_refusal_is_not_retried():
    with scripted((READ_SPEED, "02 01 03 06 00000000 0c")) as link, pytest.raises(Refused, match="unknown parameter"):
        link.get(AP.ACTUAL_VELOCITY)


def test_a_late_reply_is_not_taken_for_the_next_one():
    pairs = (READ_SPEED, ""), (VERSION, PLUS_7 + PARAMETER_MODE), (READ_SPEED, MINUS_100), (READ_CURRENT, PLUS_7)
    with scripted(*pairs) as link:
        assert (link.get(AP.ACTUAL_VELOCITY), link.get(AP.ACTUAL_TORQUE)) == (-100, 7)


def test_a_marker_lost_behind_a_late_reply_is_sent_again():
    pairs = (READ_SPEED, ""), (VERSION, PLUS_7), (SCRIPT_STATUS, "02 01 64 87 00000000 ee"), (READ_SPEED, MINUS_100)
    with scripted(*pairs) as link:
        link.motor_live = True
        assert link.get(AP.ACTUAL_VELOCITY) == -100


@pytest.mark.parametrize(
    "bad",
    ["02 01 64 06 00000007 75", "02 01 64 05 00000007 73", "02 03 64 06 00000007 76", "02 01 64 06 0000"],
    ids=["checksum", "opcode", "module", "short"],
)
def test_a_bad_reply_is_asked_for_again(bad):
    with scripted((READ_SPEED, bad), (VERSION, PARAMETER_MODE), (READ_SPEED, MINUS_100)) as link:
        assert link.get(AP.ACTUAL_VELOCITY) == -100


def test_silence_ends_the_retries_before_they_could_feed_the_heartbeat():
    with scripted((READ_SPEED, ""), (VERSION, "")) as link:
        link.motor_live = True
        with pytest.raises(LinkError):
            link.get(AP.ACTUAL_VELOCITY)
        assert link.log[-1].time_s < 0.2


def test_a_chip_is_found_behind_the_bridge():
    with scripted(
        (VERSION, "02 01 64 88 001a030b 17"),
        ("01 8f 04 00 00000000 94", "02 01 64 8f 00000023 19"),
        ("03 88 01 00 00000000 8c", "02 03 64 88 00330100 25"),
        ("03 05 7c 00 000186a0 ab", "02 03 64 05 00000000 6e"),
    ) as link:
        identity = identify(link, "port")
        link.set(AP.TARGET_VELOCITY, 100_000)
    assert (identity.link, identity.board) == ("bridge-v3", "TMC9660-3PH-EVAL")


def test_the_bootloader_is_told_from_a_dead_board():
    query = "55 01 00 00 00 00 00 94"
    for answer, cause in (("ff 01 00 54 4d 00 01 4f", "bootloader"), ("", "motor supply")):
        with scripted((VERSION, ""), (VERSION, ""), (query, answer)) as link, pytest.raises(DriveError, match=cause):
            identify(link, "port")


def test_no_opcode_writes_permanent_memory_or_leaves_parameter_mode():
    assert not set(Opcode) & {7, 13, 129, 132, 137, 152, 242}
