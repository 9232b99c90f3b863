"""`icltune emulate`."""

import math
import re
import signal
from dataclasses import replace
from typing import Any

import click

from icl_core.errors import InputError
lazy from icl_core.emulator import Board, Emulator, Fault, hanging
lazy from icl_core.emulator.examples import example_board
lazy from icl_core.emulator.serving.server import Server
lazy from icl_core.emulator.switches import combined
lazy from icl_core.sim.rigs import named_rig
lazy from icl_core.spawn import hurry


def _parameter(text: str) -> tuple[int, int]:
    parts = re.fullmatch(r"(\d+)=(-?\d+)", text)
    if parts is None:
        raise InputError(f"Write a parameter as NUMBER=VALUE, such as 21=520, not {text!r}.")
    return int(parts[1]), int(parts[2])


@click.command()
@click.option("--rig", default="bldc", show_default=True, help="bldc, stepper, slide, arm or screw.")
@click.option("--board", "example", metavar="NAME", help="A rig set up as one of ADI's examples, such as adi-hall.")
@click.option("--link", default="uart", show_default=True, help="uart, bridge-v3 or bridge-v1.")
@click.option("--baud", type=click.IntRange(9600, 1_000_000), help="The UART's rate, if not 115200.")
@click.option("--switch", "switches", multiple=True, metavar="NAME", help="Read the manual another way: U1-reversed.")
@click.option("--fault", "faults", multiple=True, metavar="KIND@START+DURATION=SIZE", help="In seconds: stall@12+2.")
@click.option(
    "--state",
    type=click.Choice(["parameter", "bootloader", "register", "unpowered"]),
    default="parameter",
    show_default=True,
    help="What the chip runs.",
)
@click.option("--factory-defaults", is_flag=True, help="A board that was never commissioned.")
@click.option("--set", "parameters", multiple=True, metavar="NUMBER=VALUE", help="Change an axis parameter: 21=520.")
@click.option("--hall", is_flag=True, help="Commission a BLDC motor's Hall sensors too.")
@click.option("--spi", is_flag=True, help="The encoder is an absolute one, on SPI.")
@click.option("--reversed-encoder", is_flag=True, help="The encoder counts the wrong way.")
@click.option("--gravity", type=click.FloatRange(0, math.inf, max_open=True), metavar="NM", help="A load that falls.")
@click.option("--brake", type=click.Choice(["none", "holds", "slips"]), default="none", help="A mechanical brake.")
@click.option("--chopper", is_flag=True, help="A brake resistor is fitted.")
@click.option("--socket", "loopback", is_flag=True, help="Serve on a loopback socket instead of a pseudo-terminal.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Of the noise and the rotor's first angle.")
def command(
    rig: str,
    example: str | None,
    link: str,
    baud: int | None,
    switches: tuple[str, ...],
    faults: tuple[str, ...],
    factory_defaults: bool,
    parameters: tuple[str, ...],
    gravity: float | None,
    loopback: bool,
    seed: int,
    **fittings: Any,
) -> None:
    """Serve an emulated TMC9660 and its motor until stopped. The first line printed is the port."""
    machine, board = example_board(example) if example else (named_rig(rig), Board(commissioned=not factory_defaults))
    machine = hanging(machine, gravity) if gravity else machine
    settings = {**board.parameters, **dict(map(_parameter, parameters))}
    fitted = {name: value for name, value in fittings.items() if value}
    board = replace(board, parameters=settings, fixed_baud=baud, **fitted)
    emulator = Emulator(
        machine, link, board=board, switches=combined(switches), faults=map(Fault.parse, faults), seed=seed
    )
    server = Server(emulator, loopback=loopback)
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: server.stop())
    click.echo(server.port)
    click.echo(f"Emulating a TMC9660 with a {machine.description}, on a {link} link. Ctrl-C stops it.", err=True)
    hurry()
    server.serve()
