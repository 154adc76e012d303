"""The commands `compare`, `audit` and `site`."""

from pathlib import Path
from typing import Any

import click

import holdsup
from holdsup._cli import delivery
from holdsup._cli.flags import flags
from holdsup._options.script import ScriptOptions
from holdsup._options.shared import StoreOption
from holdsup._protocol.rules import VERDICTS


@click.command("compare")
@click.argument("results", metavar="PATH...", nargs=-1, required=True)
@click.option(
    "--metric", metavar="COLUMN", help="The score to compare: a column, or a key in the logs."
)
@click.option(
    "--arm-column", metavar="COLUMN", help="The column that names each run's method (its arm)."
)
@click.option(
    "--seed-column", metavar="COLUMN", help="The column of seeds, by which runs are paired."
)
@click.option("--by", metavar="COLUMN,...", help="Give one result for each task, or setting.")
@click.option(
    "--pool", metavar="COLUMN,...", help="Treat runs that differ only in these as repeats."
)
@click.option(
    "--search", metavar="COLUMN", help="The column that names each hyperparameter search."
)
@click.option("--tune-on", metavar="COLUMN", help="The score that chooses a search's best trial.")
@click.option(
    "--ignore-lost", is_flag=True, help="Do not count crashed or missing runs against an arm."
)
@click.option("--baseline", metavar="ARM", help="The arm that the others are compared with.")
@click.option(
    "--at",
    metavar="last|best|STEP",
    help="Where a training curve is judged.  [default: the last step that all runs reached]",
)
@click.option(
    "--rows",
    type=click.Choice(["runs", "steps", "tasks"], case_sensitive=False),
    help="What a table's rows are, where that is ambiguous.",
)
@flags(ScriptOptions, "higher_is_better", "margin")
@click.option(
    "--paired/--unpaired",
    default=None,
    help="Pair runs by their order if they have no seeds, or ignore their seeds.",
)
@delivery.for_a_paper
@delivery.output_flags(delivery.EFFECTS)
def compare_command(**arguments: Any) -> None:
    """Test whether a gap in results that you already have is real.

    PATH is a table (CSV, TSV, Markdown, JSON, JSON Lines, Parquet or xlsx), one table for each
    arm, or a folder of runs as Trainer, Lightning, timm, Stable-Baselines3, Ray Tune, Sacred,
    MLflow, lm-eval or your own program left them. Arms, seeds and the baseline are found where
    that is unambiguous.
    """
    output = delivery.taken_from(arguments)
    delivery.deliver(holdsup.compare(*arguments.pop("results"), **arguments), **output)


@click.command("audit")
@click.argument("report", metavar="REPORT.json")
@delivery.output_flags(VERDICTS)
def audit_command(report: str, as_json: bool, html: Path | None, require: list[str] | None) -> None:
    """Recompute a report, and list what is wrong with it.

    It reads holdsup's --json and the classic format (bench_version 1), bare or inside an agent's
    answer. --require applies to the recomputed verdict, and also fails on any mismatch.
    """
    from holdsup._audit.findings import is_mismatch

    found = holdsup.audit(report)
    delivery.deliver(found, as_json=as_json, html=html, require=require)
    has_outcome = found.verdict or found.comparisons
    if require is not None and (any(map(is_mismatch, found.warnings)) or not has_outcome):
        raise click.exceptions.Exit(1)


@click.command("site")
@click.argument("directory", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@flags(StoreOption)
def site_command(directory: Path, store: str) -> None:
    """Publish your studies as a static website.

    Prints the path of the front page. A rebuild redraws only what changed, and files in DIR that
    holdsup did not write are left alone.
    """
    from holdsup._commands.site import publish

    built = publish(directory, Path(store))
    removed = f", {built.removed:,} removed" if built.removed else ""
    click.echo(
        f"Stored reports: {built.studies:,}. "
        f"Pages: {built.drawn:,} drawn, {built.unchanged:,} unchanged{removed}.",
        err=True,
    )
    click.echo(built.index)


COMMANDS = [compare_command, audit_command, site_command]
