"""`run` and `check`."""

from __future__ import annotations

from contextlib import ExitStack
from typing import TYPE_CHECKING

from holdsup._options.declaring import takes
from holdsup._options.ideas import CheckOptions, RunOptions
from holdsup._runtime.workers import idea_workers

if TYPE_CHECKING:
    from holdsup._render.report import Report


@takes(RunOptions)
def run(options: RunOptions) -> Report:
    """Run an idea's toy checks, compare it with a tuned baseline, and store the report.

    `idea` and `baseline` are a file, "file.py:Class", a bundled name, or an `Idea` class or
    instance. The other arguments are the flags of `holdsup run`. Raises `HoldsupError` on bad
    input or a broken idea.

    With a list of ideas or of tracks, or with `scale`, the report is a series: its `studies` are
    the single reports, and its `ranking` and `trends` compare them.

    >>> class Timid(holdsup.Idea):
    ...     lr = 1e-5
    >>> holdsup.run(Timid, budget=80, workers=0, progress=False).verdict
    'hurts'
    """
    with ExitStack() as cleanup, idea_workers(options) as workers:
        # Imported only now, while the workers are busy importing torch.
        from holdsup._pipeline.series import run_ideas
        from holdsup._render.report import Report
        from holdsup._runtime.bench import Bench

        return Report._of(run_ideas(options, Bench(options, workers, cleanup)))


@takes(CheckOptions)
def check(given: CheckOptions) -> Report:
    """Run the toy checks and one untuned run, to catch mistakes in seconds. Stores nothing.

    >>> holdsup.check(holdsup.new("mine"), workers=0).gate
    'passed'
    """
    options = given.as_run(given.idea)
    with idea_workers(options) as workers:
        from holdsup._pipeline.checking import checked
        from holdsup._render.report import Report

        return Report._of(checked(options, workers))
