"""`icltune ports`."""

from dataclasses import asdict

import click

from icl_core.cli.output import json_option, print_json, print_table
lazy from icl_core.drive.tmc9660.ports import list_ports


@click.command()
@json_option
def command(as_json: bool) -> None:
    """List the serial ports, Landungsbruecke bridges first. None is opened."""
    ports = list_ports()
    if as_json:
        print_json({"ports": [asdict(port) for port in ports]})
    elif ports:
        print_table(["Port", "Device"], ([port.device, port.description] for port in ports))
    else:
        click.echo("No serial port was found. Plug the drive in, or try `icltune emulate`, which prints its own port.")
