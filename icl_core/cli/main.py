"""The `icltune` command group."""

import pkgutil
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import Any

import click

from icl_core.cli import benches, commands, drive_commands
from icl_core.errors import Cancelled, IclError

EXIT_CANCELLED = 130


class ModuleGroup(click.Group):
    """A group whose commands are also the modules of some packages, each imported only when it is needed."""

    def __init__(self, *args: Any, packages: Sequence[ModuleType], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.modules = {
            module.name.replace("_", "-"): f"{package.__name__}.{module.name}"
            for package in packages
            for module in pkgutil.iter_modules(package.__path__)
        }

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*self.commands, *self.modules])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return (
            import_module(self.modules[cmd_name]).command if cmd_name in self.modules else self.commands.get(cmd_name)
        )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (Cancelled, KeyboardInterrupt) as stop:
            click.echo(str(stop) or "Cancelled.", err=True)
            ctx.exit(EXIT_CANCELLED)
        except IclError as error:
            raise click.ClickException(str(error)) from error


@click.group(
    cls=ModuleGroup, packages=[commands, drive_commands], context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="icltune")
def cli() -> None:
    """Tune motor feedforward from one chirp. Without a command, icltune opens the desktop app."""


bench = ModuleGroup("bench", packages=[benches], help="Measure the figures that the docs report.")
cli.add_command(bench)
