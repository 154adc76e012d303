"""`script`: compare two commands, or two revisions, of the user's own training program."""

from __future__ import annotations

from contextlib import ExitStack
from typing import TYPE_CHECKING

from holdsup._options.declaring import takes
from holdsup._options.script import ScriptOptions
from holdsup._runtime.script import Script
from holdsup._runtime.workers import program_workers

if TYPE_CHECKING:
    from holdsup._render.report import Report


@takes(ScriptOptions)
def script(options: ScriptOptions) -> Report:
    """Compare two commands, two git revisions of one, or two Python functions.

    A command has `{seed}` and each `{knob}` filled in. A function is called with `seed` and the
    knobs as keywords, and returns a number or a dict of scores.

    `knobs` is a list such as `["lr=1e-3:1e-5:1"]`, or a dict from names to such texts, to lists
    or to `holdsup.knob(...)`. `guards` is a list such as `["val_loss:1%"]`, or a dict from names
    to margins. The other arguments are the flags of `holdsup script`.

    >>> command = "sh -c 'echo loss=0.$0$1' DIGIT {seed}"
    >>> baseline, idea = command.replace("DIGIT", "5"), command.replace("DIGIT", "3")
    >>> holdsup.script(baseline=baseline, idea=idea, metric="loss", progress=False).verdict
    'helps'
    """
    programs = Script(options)
    # The workers end first, so that no program still runs when its checkout is removed.
    with ExitStack() as cleanup, program_workers(options) as workers:
        # Imported only now, while the workers start.
        from holdsup._pipeline.scripts import run_programs
        from holdsup._render.report import Report
        from holdsup._runtime.bench import Bench

        return Report._of(run_programs(programs, Bench(options, workers, cleanup)))
