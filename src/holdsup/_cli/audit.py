"""holdsup audit"""

from pathlib import Path

import click

from holdsup._cli import options


@click.command("audit")
@click.argument("report", metavar="REPORT.json")
@options.as_json
@options.html
@options.require(options.VERDICTS)
def audit_command(report: str, as_json: bool, html: Path | None, require: list[str] | None) -> None:
    """Recompute a report, and list what is wrong with it.

    It reads holdsup's --json and the classic format (bench_version 1), bare or inside an agent's
    answer. --require applies to the recomputed verdict, and also fails on any mismatch.
    """
    from holdsup._audit import audit
    from holdsup._audit.ledger import is_mismatch

    found = audit(report)
    options.deliver(found, as_json=as_json, html=html, require=require)
    has_outcome = found.verdict or found.comparisons
    if require is not None and (any(map(is_mismatch, found.warnings)) or not has_outcome):
        raise click.exceptions.Exit(1)
