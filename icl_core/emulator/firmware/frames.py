"""The nine-byte frame and its status codes."""

import struct

BAD_CHECKSUM, WRONG_OPCODE, WRONG_TYPE, WRONG_VALUE, NOT_AVAILABLE, MAXIMUM_EXCEEDED, OK = 1, 2, 3, 4, 6, 9, 100

FRAME_SIZE = 9
REQUEST = struct.Struct(">BBBBIB")  # address, opcode, type, motor, value, checksum
_REPLY = struct.Struct(">BBBBIB")


def reply_frame(host: int, module: int, status: int, opcode: int, value: int) -> bytes:
    value &= 0xFFFF_FFFF
    checksum = host + module + status + opcode + value + (value >> 8) + (value >> 16) + (value >> 24)
    return _REPLY.pack(host, module, status, opcode, value, checksum & 0xFF)


def intact(frame: bytes) -> bool:
    return (sum(frame) - frame[8]) & 0xFF == frame[8]
