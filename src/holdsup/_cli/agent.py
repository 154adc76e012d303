"""The commands `propose`, `implement` and `prompt`."""

import click

import holdsup


@click.command("prompt")
def prompt_command() -> None:
    """Print the prompt that teaches an agent to write an idea."""
    click.echo(holdsup.prompt(), nl=False)
