"""Find a port, open it, and find out what answers there."""

import errno
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import serial
from serial.tools.list_ports import comports

from icl_core.drive.errors import LinkError, Refused
from icl_core.drive.tmc9660.link import POLL_S, UART_TIMEOUT_S, Link
from icl_core.drive.tmc9660.parameters import Opcode
from icl_core.errors import DriveError

LinkKind = Literal["uart", "bridge-v3", "bridge-v1"]

DEFAULT_BAUD = 115_200
BUSY_WAIT_S = 2.0  # the driver of a program that has just ended may still be stopping the motor
BRIDGE_USB_ID = (0x2A3C, 0x0700)
BRIDGES: dict[int, LinkKind] = {12: "bridge-v1", 16: "bridge-v1", 26: "bridge-v3"}
CHIP_BEHIND_BRIDGE = 3
PARAMETER_MODE, REGISTER_MODE = 51, 17
BOARD_IDS = range(33, 39)  # bootloader, register and parameter mode of one board, then of the other
BOARDS = ("TMC9660-3PH-EVAL", "TMC9660-STEPPER-EVAL")
REMEMBERED_ID, PROBED_ID = 4, 5  # other types of this request can reset the chip
BOOTLOADER_QUERY = bytes.fromhex("55 01 00 00 00 00 00 94")
BOOTLOADER_ANSWER = b"TM"

IN_BOOTLOADER = (
    "The TMC9660 is in its bootloader, as an unprogrammed chip is after every reset. "
    "Load its configuration and start parameter mode with the TMCL-IDE or ublcli, then connect again."
)
IN_REGISTER_MODE = (
    "The TMC9660 is in register mode. Reset it, start parameter mode (ublcli start --mode param), then connect again."
)


@dataclass(frozen=True)
class PortInfo:
    device: str
    description: str
    is_bridge: bool
    serial_number: str | None = None


@dataclass(frozen=True)
class Identity:
    link: LinkKind
    board: str | None  # known only through a bridge
    firmware: str


def list_ports() -> list[PortInfo]:
    """The serial ports of this computer, Landungsbruecke bridges first."""
    ports = []
    for port in comports():
        is_bridge = (port.vid, port.pid) == BRIDGE_USB_ID
        description = "Landungsbruecke USB bridge" if is_bridge else port.description
        ports.append(PortInfo(port.device, description, is_bridge, port.serial_number))
    return sorted(ports, key=lambda port: (not port.is_bridge, port.device))


def lasting_name(device: str) -> str:
    """A name that survives replugging, where the adapter has one."""
    return next((port.serial_number for port in list_ports() if port.device == device), None) or device


def open_port(device: str, baud: int) -> serial.Serial:
    deadline_s = time.monotonic() + BUSY_WAIT_S
    while True:
        try:
            port = serial.serial_for_url(device, baud, timeout=POLL_S, write_timeout=UART_TIMEOUT_S, exclusive=True)
            break
        except (OSError, ValueError) as error:
            if not (_is_busy(error) and time.monotonic() < deadline_s):
                raise DriveError(_why_not_open(device, error)) from error
            time.sleep(0.1)
    with suppress(AttributeError, NotImplementedError, ValueError):  # FTDI adapters otherwise hold replies for 16 ms
        port.set_low_latency_mode(True)
    return port


def _is_busy(error: Exception) -> bool:
    # Windows denies access to a port that is in use, and pyserial reports that only as text.
    on_windows = sys.platform == "win32" and "PermissionError" in str(error)
    return on_windows or getattr(error, "errno", None) in (errno.EBUSY, errno.EAGAIN)


def _why_not_open(device: str, error: Exception) -> str:
    code = getattr(error, "errno", None)
    if _is_busy(error):
        return f"The port {device} is busy. Close the program that has it open, such as the TMCL-IDE or icltune."
    if code in (errno.EACCES, errno.EPERM):
        return f"You may not open {device}. Join the group that owns it (usually dialout), then log in again."
    if code == errno.ENOENT or "FileNotFoundError" in str(error):
        return f"There is no port {device}. Check the cable; `icltune ports` lists the ports."
    return f"Cannot open {device} as a serial port ({error}). `icltune ports` lists the ports."


def identify(link: Link, device: str) -> Identity:
    """Point the link at a chip in parameter mode, or say what is there instead."""
    try:
        module_id, firmware = _version(link)
    except (LinkError, Refused):
        link.clock.sleep(UART_TIMEOUT_S)
        if BOOTLOADER_ANSWER in link.raw(BOOTLOADER_QUERY, len(BOOTLOADER_QUERY)):
            raise DriveError(IN_BOOTLOADER) from None
        raise DriveError(
            f"Nothing answers on {device}. Check that the motor supply is on, then the reset pin, wiring and baud rate."
        ) from None
    if module_id in BRIDGES:
        return _identify_behind_bridge(link, BRIDGES[module_id])
    if module_id == REGISTER_MODE:
        raise DriveError(IN_REGISTER_MODE)
    if module_id != PARAMETER_MODE:
        raise DriveError(f"The device on {device} is TMCL module {module_id}, not a TMC9660. Choose another port.")
    return Identity("uart", None, firmware)


def _version(link: Link) -> tuple[int, str]:
    version = link.ask(Opcode.VERSION, 1)
    return version >> 16, f"{version >> 8 & 0xFF}.{version & 0xFF:02}"


def _identify_behind_bridge(link: Link, kind: LinkKind, *, probed: bool = False) -> Identity:
    link.through_bridge = True
    board_id = link.ask(Opcode.BOARD_ID, REMEMBERED_ID) & 0xFF
    link.module = CHIP_BEHIND_BRIDGE
    with suppress(LinkError, Refused):
        module_id, firmware = _version(link)
        if module_id == REGISTER_MODE:
            raise DriveError(IN_REGISTER_MODE)
        if module_id == PARAMETER_MODE:
            return Identity(kind, BOARDS[BOARD_IDS.index(board_id) // 3] if board_id in BOARD_IDS else None, firmware)
    link.module = 1
    with suppress(LinkError, Refused):  # older bridge firmware cannot probe
        board_id = link.ask(Opcode.BOARD_ID, PROBED_ID) & 0xFF
    if board_id in BOARD_IDS[2::3] and not probed:  # the bridge had remembered the bootloader, and now knows better
        return _identify_behind_bridge(link, kind, probed=True)
    if board_id in BOARD_IDS[::3]:
        raise DriveError(IN_BOOTLOADER)
    if board_id in BOARD_IDS[1::3]:
        raise DriveError(IN_REGISTER_MODE)
    raise DriveError("The bridge answers but the TMC9660 does not. Switch on the motor supply, then connect again.")
