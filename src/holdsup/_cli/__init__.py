"""The `holdsup` command. Each subcommand imports what it needs only when it runs."""

import io
import sys
from importlib import import_module
from typing import Any

import click

from holdsup import __version__
from holdsup._errors import HoldsupError

# In the order of the work, with the module that defines each.
_COMMANDS = {
    "new": "bench",
    "check": "bench",
    "run": "bench",
    "list": "bench",
    "script": "script",
    "compare": "compare",
    "audit": "audit",
    "site": "site",
    "propose": "agent",
    "implement": "agent",
    "prompt": "agent",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f"holdsup._cli.{_COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except HoldsupError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(2)
        except KeyboardInterrupt:
            click.echo("\nStopped. Finished work is kept: the same command continues.", err=True)
            ctx.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="holdsup")
def main() -> None:
    """Does a training idea hold up? Race it fairly against a tuned baseline."""
    if isinstance(
        sys.stdout, io.TextIOWrapper
    ):  # a name that the terminal cannot spell is no error
        sys.stdout.reconfigure(errors="backslashreplace")
