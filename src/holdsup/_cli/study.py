"""The commands `new`, `check`, `run`, `list` and `script`."""

import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import holdsup
from holdsup._cli import delivery
from holdsup._cli.flags import flags
from holdsup._options.ideas import CheckOptions, RunOptions
from holdsup._options.script import ScriptOptions
from holdsup._options.shared import StoreOption
from holdsup._protocol.rules import CLIMB, VERDICTS
from holdsup._text import printable, spaced

if TYPE_CHECKING:
    from holdsup._commands.list import Listing


@click.command("new")
@click.argument("name")
def new_command(name: str) -> None:
    """Write a working idea file to start from."""
    path = holdsup.new(name)
    click.echo(f"Wrote {path}. Edit it, then: holdsup check {shlex.quote(str(path))}")


@click.command("check")
@click.argument("idea")
@flags(CheckOptions)
@delivery.output_flags(("passed", "failed", "absent"))
def check_command(
    as_json: bool, html: Path | None, require: list[str] | None, **arguments: Any
) -> None:
    """Catch mistakes in an idea in seconds, with one untuned run.

    IDEA is file.py, file.py:Class or a bundled name.
    """
    report = holdsup.check(**arguments)
    delivery.deliver(report, as_json=as_json, html=html, require=require)


@click.command("run")
@click.argument("idea", nargs=-1, required=True)
@flags(RunOptions)
@click.option(
    "--format",
    "layout",
    type=click.Choice(["text", "json", "classic"]),
    default="text",
    help="json is the same as --json. classic is an older JSON format (bench_version 1).",
)
@delivery.for_a_paper
@delivery.output_flags(VERDICTS)
def run_command(layout: str, **arguments: Any) -> None:
    """Compare an idea with a tuned baseline, and give a verdict.

    IDEA is file.py, file.py:Class or a bundled name. It is ordinary code, run with your rights.
    Several ideas are ranked.
    """
    arguments["as_json"] |= layout != "text"
    output = delivery.taken_from(arguments)
    several = len(arguments["idea"]) * len(arguments["track"] or [None]) > 1
    if layout == "classic" and (several or arguments["scale"] or arguments["dry_run"]):
        raise click.UsageError("--format classic holds one study: one idea, run on one track.")
    report, text = holdsup.run(**arguments), None
    if layout == "classic":
        from holdsup._audit.classic import as_classic

        text = json.dumps(as_classic(report), allow_nan=False)
    delivery.deliver(report, text=text, store=arguments["store"], **output)


@click.command("list")
@click.option("--long", is_flag=True, help="Describe each built-in track and idea.")
@flags(StoreOption)
@delivery.as_json
def list_command(long: bool, store: str, as_json: bool) -> None:
    """List the built-in tasks and ideas, and your studies."""
    from holdsup._commands.list import list_all
    from holdsup._render.terminal import show_table
    from holdsup._view.interim import about_unfinished

    listing = list_all(store=store)
    if as_json:
        click.echo(listing.model_dump_json())
        return
    if long:
        _describe_built_ins(listing)
    else:
        _name_built_ins(listing)
    studies = [
        (
            s.idea,
            s.label,
            ", ".join(f"{name} {value}" for name, value in s.details.items()),
            spaced(s.verdict or "")
            + ("" if s.standing in (None, "stands") else f" ({s.standing})"),
            f"{s.created:%Y-%m-%d}",
        )
        for s in listing.studies
    ]
    if studies:
        show_table(("Study", "Track", "Details", "Verdict", "Date"), studies)
    else:
        click.echo(f"No finished studies in {store} yet.\n")
    for study in listing.unfinished:
        click.echo(printable("\n".join([*about_unfinished(study), ""])))


def _name_built_ins(listing: "Listing") -> None:
    from holdsup._render.terminal import show_labelled

    tracks = ", ".join(track.name for track in listing.tracks)
    show_labelled(
        [
            ("Tracks", f"{tracks}, or your own FILE.csv, FILE.txt or FILE.py"),
            ("Atlas ideas", ", ".join(idea.name for idea in listing.ideas if idea.in_atlas)),
            ("Other ideas", ", ".join(idea.name for idea in listing.ideas if not idea.in_atlas)),
            ("", "`holdsup list --long` describes each track and idea."),
        ]
    )


def _describe_built_ins(listing: "Listing") -> None:
    from holdsup._render.terminal import show_table

    tracks = [(track.name, track.task, ", ".join(track.models)) for track in listing.tracks]
    tracks.append(("FILE.csv", "your table, with --target COLUMN", "mlp_tiny"))
    tracks.append(("FILE.txt", "next byte of your text", "gpt_small"))
    tracks.append(("FILE.py", "your holdsup.Track", "yours"))
    show_table(("Track", "Task", "Models"), tracks)
    for heading, in_atlas in ("Atlas idea", True), ("Other idea", False):
        ideas = [(idea.name, idea.title) for idea in listing.ideas if idea.in_atlas == in_atlas]
        show_table((heading, "Title"), ideas)


@click.command("script")
@flags(ScriptOptions)
@delivery.for_a_paper
@delivery.output_flags([*VERDICTS, "kept"])
def script_command(**arguments: Any) -> None:
    """Compare two commands or git revisions of your own program.

    The program prints its scores as `name=value`, as `name: value` or in a JSON line. Or it
    writes them into the folder {out}, and --scores names that.
    """
    output = delivery.taken_from(arguments)
    if arguments["protocol"] == CLIMB.name:
        if output["require"] not in (None, ["kept"]):
            raise click.UsageError(
                "A climb exits with 0 to keep, and 1 to discard. Drop --require."
            )
        output["require"] = ["kept"]
    report = holdsup.script(**arguments)
    delivery.deliver(report, store=arguments["store"], **output)


COMMANDS = [new_command, check_command, run_command, list_command, script_command]
