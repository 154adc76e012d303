"""How a command hands over its report: the flags for that, the output, and the exit status."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args

import click

from holdsup._cli.flags import together
from holdsup._errors import HoldsupError, unknown
from holdsup._files import writing
from holdsup._protocol.rules import NO_WORSE, is_screening
from holdsup._text import printable

if TYPE_CHECKING:
    from holdsup._render.report import Report

_F = TypeVar("_F", bound=Callable[..., Any])
Table = Literal["markdown", "latex"]

EFFECTS = ("helps", "hurts", "no_gain", "inconclusive")


def require(allowed: Collection[str]) -> Callable[[_F], _F]:
    def parse(_context: object, _option: object, text: str | None) -> list[str] | None:
        names = None if text is None else [name.strip().lower() for name in text.split(",")]
        for name in names or ():
            if name not in allowed:
                raise unknown("outcome", name, allowed)
        return [*names, *NO_WORSE] if names and "no_worse" in names else names

    return click.option(
        "--require",
        metavar="LIST",
        callback=parse,
        help=f"Exit with 1 unless the outcome is one of LIST, out of {', '.join(allowed)}.",
    )


def output_flags(outcomes: Collection[str]) -> Callable[[_F], _F]:
    """The options that `deliver` takes."""
    card = click.Path(dir_okay=False, path_type=Path)
    html = click.option("--html", type=card, help="Also write the report as one HTML page.")
    return together(as_json, html, require(outcomes))


def _destination(_context: object, _option: object, path: Path | None) -> Path | None:
    if path is not None:
        from holdsup._render.figure import check_destination

        check_destination(path)
    return path


def taken_from(arguments: dict[str, Any]) -> dict[str, Any]:
    """Removes and returns what `output_flags` and `for_a_paper` put among a command's arguments."""
    if arguments["table"] and arguments["as_json"]:
        raise click.UsageError("Give either --table or --json: both print to standard output.")
    if "no_worse" in (arguments["require"] or ()):
        arguments["no_worse"] = True
    return {name: arguments.pop(name) for name in ("as_json", "html", "require", "table", "figure")}


for_a_paper = together(
    click.option(
        "--table",
        type=click.Choice(get_args(Table), case_sensitive=False),
        help="Print a table for a paper, in place of the report.",
    ),
    click.option(
        "--figure",
        type=click.Path(dir_okay=False, path_type=Path),
        callback=_destination,
        help="Also write a figure for a paper, as .svg, .pdf or .png.",
    ),
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")


def deliver(
    report: Report,
    *,
    as_json: bool = False,
    html: Path | None = None,
    require: list[str] | None = None,
    text: str | None = None,
    store: str | None = None,
    table: Table | None = None,
    figure: Path | None = None,
) -> None:
    """Print a report, or `text` or a table in its place; write its files; then enforce `--require`.

    With the `store` that the report is saved in, its card also shows the idea's other studies.
    """
    if table:
        _print_table(report, table)
    elif text is not None or as_json:
        click.echo(report.model_dump_json() if text is None else text)
    else:
        from holdsup._render.terminal import show

        show(report)
    if html is not None:
        from holdsup._render.cards.drawing import card
        from holdsup._store import stored_reports

        history = []
        with suppress(HoldsupError):  # The report already warns of a damaged store.
            if store and report.idea and not is_screening(report):
                history = stored_reports(store, report.idea.name)
        with writing(html):
            html.write_text(card(report, history), encoding="utf-8")
    if figure is not None:
        with _unless_no_effect():
            click.echo(f"Figure: {report.figure(figure)}", err=True)
    outcome = report.gate if report.kind == "check" else report.verdict
    outcomes: set[str] = {outcome} if outcome else {c.effect for c in report.comparisons}
    if report.studies:
        outcomes = {study.verdict or "inconclusive" for study in report.studies}
    if require is not None and not outcomes <= set(require):
        raise click.exceptions.Exit(1)


def _print_table(report: Report, language: Table) -> None:
    """Print the table to standard output and the rest to standard error, for easy piping."""
    beside = [f"Warning: {warning.message} [{warning.code}]" for warning in report.warnings]
    if report.kind != "compare":  # A study's table lacks its verdict and its advice.
        beside = [str(report), f"Card: {report.card}"] if report.card else [str(report)]
    for text in beside:
        click.echo(printable(text), err=True)
    with _unless_no_effect():
        click.echo(report.table(language))


@contextmanager
def _unless_no_effect() -> Iterator[None]:
    """If a table or figure has no effect to show, print why, and do not fail the command."""
    from holdsup._render.caveats import NoEffect

    try:
        yield
    except NoEffect as reason:
        click.echo(reason, err=True)
