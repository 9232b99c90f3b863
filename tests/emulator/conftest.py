import math
import struct

import pytest

from icl_core.emulator import Emulator


class Host:
    """The least that can talk to the chip, written apart from the driver."""

    def __init__(self, rig="bldc", link="uart", **options):
        self.emulator = Emulator(rig, link, **options)
        self.port = self.emulator.open()
        self.module = 1 if link == "uart" else 3
        self.per_rad_s = self.emulator.rig.motor.counts_per_turn / math.tau * 2**24 / 40e6
        self.sleep, self.inject = self.emulator.sleep, self.emulator.inject

    @property
    def truth(self):
        return self.emulator.truth

    def exchange(self, request, size=9):
        self.port.write(bytes.fromhex(request))
        return self.port.read(size).hex(" ")

    def ask(self, opcode, number=0, value=0, motor=0, module=None):
        """The status and the signed value, or None for silence."""
        fields = (module or self.module, opcode, number & 0xFF, number >> 8 << 4 | motor, value & 0xFFFF_FFFF)
        body = struct.pack(">BBBBI", *fields)
        self.port.write(body + bytes([sum(body) % 256]))
        reply = self.port.read(9)
        return (reply[2], int.from_bytes(reply[4:8], signed=True)) if len(reply) == 9 else None

    def must(self, *request):
        status, value = self.ask(*request)
        assert status == 100
        return value

    def __getitem__(self, number):
        return self.must(6, number)

    def __setitem__(self, number, value):
        self.must(5, number, round(value))

    def enable(self, mode=5):
        self[4] = mode
        self.sleep(1.5)
        return self

    def spin(self, speed_rad_s=30.0, mode=5):
        self.enable(mode)
        self[124] = speed_rad_s * self.per_rad_s
        self.sleep(3.0)
        return self

    def record(self, number, count, prescaler=0, then=lambda: None):
        """RAMDebug on one parameter, started just before `then`."""
        for command in ((0, 0), (1, count), (3, prescaler), (4, number, 1), (7, 0)):
            self.must(142, *command)
        then()
        self.sleep(2 * count * (prescaler + 1) / 25_000)
        return [self.must(142, 9, index) for index in range(count)]


@pytest.fixture
def host():
    return Host
