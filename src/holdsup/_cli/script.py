"""The command `script`."""

from pathlib import Path
from typing import Any

import click

import holdsup
from holdsup._cli import options


@click.command("script")
@click.option("--baseline", required=True, metavar="CMD", help="With {seed} and each {knob}.")
@click.option("--idea", required=True, metavar="CMD", help="The same, for the idea.")
@click.option(
    "--knob",
    "knobs",
    multiple=True,
    metavar="NAME=SPEC",
    help="To tune: NAME=DEFAULT:LOW:HIGH, or a list, NAME=A,B,C.",
)
@click.option("--metric", required=True, metavar="NAME", help="The printed score to judge.")
@click.option("--tune-on", metavar="NAME", help="The printed score to choose settings by.")
@options.direction
@options.margin
@options.seed
@options.max_seeds
@options.workers
@click.option("--gpus", default="", metavar="0,1", help="Give each worker one of these GPUs.")
@options.cluster
@options.trial_timeout
@click.option("--dry-run", is_flag=True, help="Only say how many runs to expect.")
@options.store
@options.as_json
@options.html
@options.require(options.VERDICTS)
def script_command(
    gpus: str, as_json: bool, html: Path | None, require: list[str] | None, **arguments: Any
) -> None:
    """Run the fair protocol on your own training program.

    The program prints its scores as `name=value`, as `name: value` or in a JSON line.
    """
    report = holdsup.script(gpus=gpus.replace(",", " ").split(), **arguments)
    options.deliver(report, as_json=as_json, html=html, require=require, store=arguments["store"])
