"""`holdsup site`."""

from pathlib import Path

import click

from holdsup._cli import options


@click.command("site")
@click.argument("directory", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@options.store
def site_command(directory: Path, store: str) -> None:
    """Write the store's catalogue and cards as static pages.

    Prints the path of the front page. A rebuild redraws only what changed, and files in DIR that
    holdsup did not write are left alone.
    """
    from holdsup._cards.publishing import build

    built = build(directory, Path(store))
    removed = f", {built.removed:,} removed" if built.removed else ""
    click.echo(
        f"Studies: {built.studies:,}. "
        f"Pages: {built.drawn:,} drawn, {built.unchanged:,} unchanged{removed}.",
        err=True,
    )
    click.echo(built.index)
