"""The `icltune` command group."""

import pkgutil
from importlib import import_module
from types import ModuleType
from typing import Any

import click

from icl_core.cli import commands
from icl_core.errors import Cancelled, IclError

EXIT_CANCELLED = 130


class ModuleGroup(click.Group):
    """A group whose commands are a package's modules, each imported only when it is needed."""

    def __init__(self, *args: Any, package: ModuleType, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.package = package

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name.replace("_", "-") for module in pkgutil.iter_modules(self.package.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{self.package.__name__}.{cmd_name.replace('-', '_')}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (Cancelled, KeyboardInterrupt) as stop:
            click.echo(str(stop) or "Cancelled.", err=True)
            ctx.exit(EXIT_CANCELLED)
        except IclError as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=ModuleGroup, package=commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="icltune")
def cli() -> None:
    """Tune motor feedforward from one chirp. Without a command, icltune opens the desktop app."""
