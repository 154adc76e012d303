"""The commands `loop`, `skill`, `research`, `propose`, `implement` and `prompt`."""

from pathlib import Path
from typing import Any

import click

import holdsup
from holdsup._cli import delivery
from holdsup._cli.flags import flags
from holdsup._errors import HoldsupError
from holdsup._options.agents import ImplementOptions, ProposeOptions, ResearchOptions
from holdsup._options.loop import LoopOptions
from holdsup._protocol.rules import VERDICTS


@click.command("loop")
@flags(LoopOptions)
@delivery.as_json
@delivery.require(VERDICTS)
def loop_command(as_json: bool, require: list[str] | None, **arguments: Any) -> None:
    """Let an agent edit code all night, then test what it gained.

    The edit command runs with your rights, in a folder of its own. It gets what was tried so far on
    standard input, and in the file {history}. Kept edits go on the branch holdsup/loop. The same
    command resumes a night that was stopped, or begins the next.
    """
    delivery.deliver(holdsup.loop(**arguments), as_json=as_json, require=require)


@click.command("skill")
def skill_command() -> None:
    """Print SKILL.md, which teaches a coding agent to use holdsup."""
    click.echo(holdsup.skill(), nl=False)


@click.command("research")
@click.argument("papers", metavar="PAPER...", nargs=-1, required=True)
@flags(ResearchOptions)
@delivery.as_json
def research_command(as_json: bool, **arguments: Any) -> None:
    """Have an agent test papers' ideas, and publish the verdicts.

    PAPER is a text, Markdown, LaTeX or PDF file, a folder of them, or an arXiv id. The agent runs
    with your rights, and its code in a sandbox. A failure does not stop the rest, and the same
    command goes on where it left off.
    """
    report = holdsup.research(**arguments)
    delivery.deliver(report, as_json=as_json)
    if any(omission.failed for paper in report.papers for omission in paper.omissions):
        raise click.exceptions.Exit(2)


@click.command("propose")
@click.argument("paper")
@flags(ProposeOptions)
def propose_command(**arguments: Any) -> None:
    """Have an agent draw testable hypotheses from a paper.

    PAPER is a text, Markdown, LaTeX or PDF file, or an arXiv id. Prints the files that it wrote.
    """
    for path in holdsup.propose(**arguments):
        click.echo(path)


@click.command("implement")
@click.argument("paths", metavar="HYPOTHESIS.md...", nargs=-1, required=True, type=Path)
@flags(ImplementOptions)
@delivery.as_json
@delivery.require(VERDICTS)
def implement_command(
    paths: tuple[Path, ...], as_json: bool, require: list[str] | None, **arguments: Any
) -> None:
    """Have an agent implement hypotheses, then judge its code.

    The agent runs with your rights, and its code in a sandbox. A failure does not stop the batch,
    and the same command goes on where it left off.
    """
    from holdsup._commands.implement import implement_all

    failed: list[str] = []
    verdicts: set[str | None] = set()
    for path, outcome in implement_all(paths, ImplementOptions(paths[0], **arguments)):
        if isinstance(outcome, HoldsupError):
            click.echo(f"Error: {path}: {outcome}", err=True)
            failed.append(str(path))
            continue
        if verdicts and not as_json:
            click.echo()
        delivery.deliver(outcome, as_json=as_json)
        verdicts.add(outcome.verdict)
    if failed:
        if (total := len(paths)) > 1:
            click.echo(f"No verdict for {len(failed)} of {total}: {', '.join(failed)}", err=True)
        raise click.exceptions.Exit(2)
    if require is not None and not verdicts <= set(require):
        raise click.exceptions.Exit(1)


@click.command("prompt")
def prompt_command() -> None:
    """Print the prompt that teaches an agent to write an idea."""
    click.echo(holdsup.prompt(), nl=False)


COMMANDS = [
    loop_command,
    skill_command,
    research_command,
    propose_command,
    implement_command,
    prompt_command,
]
