"""A verdict on results that the user already has."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from holdsup._data import names
from holdsup._data.bands import bands
from holdsup._data.columns import Layout, find_layout
from holdsup._data.goals import goals
from holdsup._data.hints import Hints, parse_at
from holdsup._data.inputs import load
from holdsup._data.reading import Reading, read, scores_in
from holdsup._data.runs import Runs
from holdsup._data.source import Source
from holdsup._errors import HoldsupError
from holdsup._pipeline.pairwise import Pairwise
from holdsup._protocol import multiple_comparisons
from holdsup._protocol.judge import Question
from holdsup._protocol.margin import Margin
from holdsup._render.report import Report
from holdsup._report import ReportWarning
from holdsup._stats import Floats
from holdsup._text import command_line
from holdsup._view import compare as summary

_MOST_ROWS_FOR_PERMUTATION = 5_000
_MOST_DRAWN = 6  # the report keeps the training curves of this many comparisons


def compare(
    *results: Any,
    metric: str | None = None,
    arm_column: str | None = None,
    seed_column: str | None = None,
    by: str | None = None,
    baseline: str | None = None,
    higher_is_better: bool | None = None,
    margin: str | float | None = None,
    paired: bool | None = None,
    at: str | float | None = None,
    rows: str | None = None,
    pool: str | None = None,
    search: str | None = None,
    tune_on: str | None = None,
    ignore_lost: bool = False,
) -> Report:
    """Judge finished runs: each arm against the baseline, on each task.

    `results` is one long or wide table, one table for each arm, or folders of runs as a training
    framework left them. A table is a path, a data frame, a dictionary of columns, a list of records
    or an array of scores. Of several tables in memory, the first is the baseline's.

    Runs are paired if they have seeds. Without any, `paired=True` pairs them by position. A curve
    counts at the last step that all runs reached, or `at` its own "last" or "best" step, or at a
    given one. `rows` says whether rows are "runs", "steps" or "tasks". Whatever is left as None is
    read from the results, or asked for if it is ambiguous.

    An arm's runs must be repeats of one setting. If they differ in a column, name it in `by` for a
    result at each value, or in `pool` if it does not matter. If they are trials, `search` names the
    column that tells the searches apart, and `tune_on` the score that chooses each one's best.
    An arm that lost more runs than its rival cannot win, unless `ignore_lost` is set.

    >>> losses = {"baseline": [0.51, 0.48, 0.55, 0.50], "ema": [0.41, 0.40, 0.44, 0.39]}
    >>> holdsup.compare(losses, metric="loss").summary
    'ema lowers loss by 19.6% against baseline, on 4 runs against 4, unpaired.'
    """
    bar = Margin.parse(0 if margin is None else margin)
    baseline = None if baseline is None else str(baseline)
    pooled = pool.split(",") if pool else []
    hints = Hints(
        *(metric, arm_column, seed_column, by, baseline, rows),
        at=parse_at(at),
        pool=pooled,
        search=search,
        tune_on=tune_on,
        ignore_lost=ignore_lost,
    )
    warnings: list[ReportWarning] = []
    source = load(results, hints, warnings)
    layout = find_layout(source)
    column = layout.scores[0]
    is_named = layout.arm and column != "score" and names.kind(column) not in names.MEANS
    label = column if is_named else metric or "score"

    def direction() -> bool:
        return _direction(higher_is_better, source, label, layout)

    def tuning_losses(trials: Runs) -> Floats:
        goal = goals(label, tune_on, direction())[1]
        scores = _other_scores(results, source, trials, goal.name) if tune_on else trials.score
        return -scores if goal.higher_is_better else scores

    reading = read(source, layout, paired, direction, tuning_losses, warnings)
    has_seeds = bool(reading.runs.seeds) and not reading.is_over_tasks and paired is not False
    question = Question(
        metric=label,
        baseline=names.choose_baseline(reading.runs.arms, source.hints.baseline),
        higher_is_better=direction(),
        idea="",
        margin=bar,
        paired=has_seeds or bool(paired),
        permutation=len(reading.runs.row) <= _MOST_ROWS_FOR_PERMUTATION,
    )
    pairwise = Pairwise.of(reading, question)
    comparisons = pairwise.against_baseline(warnings)
    multiple_comparisons.correct(comparisons)
    doubts = [doubt for c in comparisons for doubt in summary.doubts(c)]
    drawn = [(arm, c.task) for c in comparisons[:_MOST_DRAWN] for arm in (c.baseline, c.idea)]
    return Report(
        kind="compare",
        title=summary.title(comparisons),
        summary=" ".join([summary.sentence(comparisons), *reading.caveats]),
        next_step=summary.next_step(comparisons),
        reading=reading.text + (", by ranks, as their scales differ" if pairwise.by_ranks else ""),
        comparisons=comparisons,
        overall=multiple_comparisons.overall(comparisons),
        ranking=pairwise.ranking(comparisons),
        bands=bands(reading.runs, drawn),
        warnings=warnings + doubts,
        command=_command(results, hints, layout, reading, pairwise.question),
    )


def _other_scores(results: Sequence[Any], source: Source, runs: Runs, metric: str) -> Floats:
    """The same runs' scores on another metric, or NaN where they have none."""
    hints = replace(source.hints, metric=metric, tune_on=None)
    other = load(results, hints, [])
    found = scores_in(other, find_layout(other), lambda: names.higher_is_better(metric), []).runs
    found = found.take(found.is_finished)
    scores = dict(zip(_identities(other, found), found.score, strict=True))
    return np.array([scores.get(each, np.nan) for each in _identities(source, runs)])


def _identities(source: Source, runs: Runs) -> Iterator[tuple[str, str, str | None]]:
    for row, arm, task in zip(runs.row, runs.arm, runs.task, strict=True):
        yield source.table.where(row), runs.arms[arm], runs.tasks[task]


def _direction(given: bool | None, source: Source, metric: str, layout: Layout) -> bool:
    if (given := source.higher_is_better if given is None else given) is not None:
        return bool(given)
    unnamed = metric == "score" and (layout.arm is None or layout.scores == ["score"])
    if names.lower_is_better(layout.scores if unnamed else [metric]):
        return False
    raise HoldsupError(
        f"Which way do {'these scores' if unnamed else f'the values of {metric!r}'} improve? "
        "Give --higher-is-better (as for accuracy or reward) or --lower-is-better (as for a loss)."
    )


def _command(
    results: Sequence[Any], hints: Hints, layout: Layout, reading: Reading, question: Question
) -> str | None:
    """The command that gives this report again, with every choice spelt out."""
    if not isinstance(results[0], str | os.PathLike):
        return None
    seeded = bool(reading.runs.seeds) or reading.is_over_tasks
    return command_line(
        "compare",
        *map(os.fspath, results),
        metric=question.metric,
        arm_column=layout.arm,
        seed_column=layout.seed,
        by=layout.task if hints.task else None,
        rows=hints.rows,
        at=hints.at,
        pool=",".join(hints.pool) or None,
        search=hints.search,
        tune_on=hints.tune_on,
        ignore_lost=hints.ignore_lost,
        baseline=question.baseline,
        margin=question.margin if question.margin.size else None,
        higher_is_better=question.higher_is_better,
        lower_is_better=not question.higher_is_better,
        paired=question.paired and not seeded,
        unpaired=seeded and not question.paired,
    )
