"""`icltune setup`."""

from dataclasses import asdict

import click

from icl_core.cli.drive_options import DriveOptions, drive_options, require_drive
from icl_core.cli.output import json_option, print_json, print_table, terminal_job
from icl_core.errors import DriveError
lazy from icl_core.library import setups
lazy from icl_core.library.setups import presets, saved_setups


@click.command()
@click.option("--save", metavar="NAME", help="Keep the corrected set-up, and any limits, for --setup NAME.")
@click.option("--delete", metavar="NAME", help="Forget a saved set-up.")
@click.option("--list", "listing", is_flag=True, help="List the presets and the saved set-ups.")
@json_option
@drive_options
def command(save: str | None, delete: str | None, listing: bool, as_json: bool, drive: DriveOptions) -> None:
    """Show the set-up on the chip, with any corrections, in physical units. Nothing moves."""
    if delete is not None:
        setups.delete_setup(delete)
    if listing or delete is not None:
        _list(as_json)
        return
    require_drive(drive)
    states_limits = drive.max_speed or drive.max_current or drive.travel
    limits = drive.limits() if states_limits or (drive.setup and setups.saved_setup(drive.setup).limits) else None
    with terminal_job() as job, drive.connected(job) as session:
        info = session.info
    if as_json:
        print_json(asdict(info) | {"chip_gains": info.chip_gains.by_name})
    else:
        print_table(["Set-up", "On the chip"], info.rows())
    if info.problems:
        raise DriveError(" ".join(info.problems))
    if save is not None:
        setups.save_setup(save, info.setup, limits)
        click.echo(f"Saved as {save}{', with its limits' if limits else ''}.", err=True)


def _list(as_json: bool) -> None:
    kit, saved = presets(), saved_setups()
    if as_json:
        print_json(
            {kind: {n: asdict(s) for n, s in each.items()} for kind, each in (("presets", kit), ("saved", saved))}
        )
        return
    rows = [[f"--preset {name}", *list(vars(preset).values())[:4]] for name, preset in kit.items()]
    rows += [[f"--setup {name}", *list(vars(each.setup).values())[:4]] for name, each in saved.items()]
    print_table(["Option", "Motor", "Pole pairs", "Sensor", "Counts"], ([cell or "" for cell in row] for row in rows))
