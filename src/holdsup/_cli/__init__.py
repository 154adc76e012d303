"""The `holdsup` command. Each subcommand imports what it needs only when it runs.

That keeps `--help` quick, and lets workers start early.
"""

import atexit
import errno
import gc
import io
import os
import sys
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import click

from holdsup._cli import agent, results, study
from holdsup._errors import HoldsupError
from holdsup._files import explained
from holdsup._options.invocation import command_to_go_on, typed_words
from holdsup._text import printable
from holdsup._version import __version__

_YOUNG_OBJECTS = 50_000
_OF_THE_OUTPUT = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EPIPE


class _Commands(click.Group):
    """Exit status 1 tells a loop to discard an edit, so only an unmet `--require` may give it."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use, not alphabetical

    def main(self, *args: Any, **kwargs: Any) -> Any:
        # Garbage collection during imports and at exit takes a fifth of a short command's time.
        gc.set_threshold(_YOUNG_OBJECTS)
        atexit.register(gc.freeze)
        with _failing_with_2():  # Printing --help can fail too, before any command is invoked.
            return super().main(*args, **kwargs)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        ctx.call_on_close(partial(typed_words.reset, typed_words.set(tuple(args))))
        name, command, words = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _refuse_repeats(click.Context(command, ctx, name), words)
        return name, command, words

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _failing_with_2():
                return super().invoke(ctx)
        except KeyboardInterrupt as stop:
            # A study that had begun has left its own command as a note.
            advice = getattr(stop, "__notes__", [f"To go on: {command_to_go_on()}"])[0]
            if "--fresh" in typed_words.get():
                advice += (
                    "\nWith --fresh, that discards the stored runs again. Without it, a run that "
                    "was not yet repeated may be taken from the store."
                )
            click.echo(printable(f"\nStopped. Finished work is kept.\n{advice}"), err=True)
            ctx.exit(130)
        except SystemExit:  # rich answers a closed pipe by exiting with 1
            sys.exit(2)


def _refuse_repeats(ctx: click.Context, words: list[str]) -> None:
    """Refuse `--metric a --metric b`, where click would silently keep only the last."""
    _, _, given = ctx.command.make_parser(ctx).parse_args(list(words))
    for option, times in Counter(given).items():
        if times > 1 and not option.multiple:
            flag = " or ".join([*option.opts, *option.secondary_opts])
            raise click.UsageError(f"{flag} was given {times} times. Give it once.", ctx)


@contextmanager
def _failing_with_2() -> Iterator[None]:
    try:
        yield
    except (click.ClickException, click.exceptions.Exit):
        raise
    except Exception as error:
        click.echo(f"Error: {_cause(error)}", err=True)
        sys.exit(2)


def _cause(error: Exception) -> str:
    if isinstance(error, HoldsupError):
        return str(error)
    if isinstance(error, MemoryError):
        return "holdsup ran out of memory. Free some, and repeat the command: its work is kept."
    if isinstance(error, OSError) and error.errno in _OF_THE_OUTPUT and not error.filename:
        # Discard further output, or Python's flush at exit would fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return f"Cannot write the output: {explained(error)}"
    place = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"holdsup crashed, and gives no verdict. {type(error).__name__}: {error}\n"
        f"It happened in {place.filename}, line {place.lineno}. Finished work is kept."
    )


@click.group(
    cls=_Commands,
    commands=[*study.COMMANDS, *results.COMMANDS, *agent.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
    epilog="The exit status is 0 if a report was made, whatever its verdict; 1 if --require was "
    "not met, or a climb discarded the edit; 2 after bad input or any failure; 130 after Ctrl-C.",
)
@click.version_option(__version__, prog_name="holdsup")
def main() -> None:
    """Does a training idea hold up? Compare it with a tuned baseline, over many seeds."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name may have characters that the terminal cannot encode.
        sys.stdout.reconfigure(errors="backslashreplace")
