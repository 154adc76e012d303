"""An option is declared once, and from there reaches the flags, Python and a report's command."""

import inspect
from dataclasses import dataclass

import click
import pytest
from click.testing import CliRunner

import holdsup
from holdsup._cli import main
from holdsup._cli.flags import flags
from holdsup._options.declaring import option, takes
from holdsup._options.ideas import RunOptions
from holdsup._options.script import ScriptOptions
from holdsup._runtime.script import Script

OF_THE_OUTPUT = {"as_json", "html", "require", "table", "figure", "layout"}


@pytest.mark.parametrize("name", ["run", "check", "script", "loop", "research", "propose"])
def test_a_command_and_its_python_twin_take_the_same_options(name):
    on_the_command_line = {parameter.name for parameter in main.commands[name].params}
    in_python = inspect.signature(getattr(holdsup, name)).parameters.keys()
    assert on_the_command_line - OF_THE_OUTPUT == in_python


@pytest.mark.parametrize(
    ("base", "words", "command_of"),
    [
        (RunOptions, ["mine.py"], RunOptions.command),
        (
            ScriptOptions,
            ["--baseline", "echo {seed}", "--idea", "echo 1 {seed}", "--metric", "loss"],
            lambda options: Script(options).command(),
        ),
    ],
)
def test_one_new_field_is_a_flag_a_keyword_and_a_part_of_the_command(
    base, words, command_of, write
):
    @dataclass(frozen=True, kw_only=True)
    class Extended(base):
        patience: int = option(3, "How long to wait.")

    twin = takes(Extended)(lambda options: command_of(options))

    @click.command()
    @click.argument("ideas", nargs=-1)
    @flags(Extended)
    def command(ideas, **arguments):
        click.echo(twin(*ideas, **arguments))

    assert inspect.signature(twin).parameters["patience"].default == 3
    assert "How long to wait." in CliRunner().invoke(command, "--help").stdout
    assert "--patience" not in CliRunner().invoke(command, words).stdout
    assert "--patience 5" in CliRunner().invoke(command, [*words, "--patience", "5"]).stdout


def test_a_misspelt_keyword_is_blamed_on_the_function():
    with pytest.raises(TypeError, match=r"holdsup\.run\(\): .*'budgt'"):
        holdsup.run("baseline", budgt=40)
