"""holdsup compare"""

from pathlib import Path
from typing import Any

import click

from holdsup._cli import options


@click.command("compare")
@click.argument("results", metavar="FILE...", nargs=-1, required=True)
@click.option("--metric", metavar="COLUMN", help="The scores; in a wide table, a name for them.")
@click.option("--arm-column", metavar="COLUMN", help="The column that names each run's arm.")
@click.option("--seed-column", metavar="COLUMN", help="The column that pairs runs.")
@click.option("--by", metavar="COLUMN", help="Give one result for each task in this column.")
@click.option("--baseline", metavar="ARM", help="The arm that the others are compared with.")
@options.direction
@options.margin
@click.option(
    "--paired/--unpaired",
    default=None,
    help="Pair runs by their order if they have no seeds, or ignore their seeds.",
)
@click.option(
    "--table",
    type=click.Choice(["markdown", "latex"], case_sensitive=False),
    help="Print a table for a paper.",
)
@options.as_json
@options.html
@options.require(options.EFFECTS)
def compare_command(
    results: tuple[str, ...],
    table: str | None,
    as_json: bool,
    html: Path | None,
    require: list[str] | None,
    **choices: Any,
) -> None:
    """Judge results that you already have.

    FILE is a table of runs (CSV, TSV, JSON, JSON Lines, Parquet or xlsx; long or wide), one table
    for each arm, or a folder of TensorBoard logs. Columns and the baseline are found where that is
    unambiguous.
    """
    if table and as_json:
        raise click.UsageError("Give either --table or --json: both print to standard output.")
    from holdsup._compare import compare, export
    from holdsup._terminal import plain

    report = compare(*results, **choices)
    text = None
    if table:
        text = export.latex(report) if table == "latex" else export.markdown(report)
        for warning in report.warnings:
            click.echo(f"Warning: {plain(warning.message)} [{warning.code}]", err=True)
    options.deliver(report, as_json=as_json, html=html, require=require, text=text)
