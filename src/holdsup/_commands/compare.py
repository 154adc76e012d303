"""A verdict on results that the user already has."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from holdsup._data import independence, names
from holdsup._data.columns import Hints, Layout, find_layout
from holdsup._data.inputs import load
from holdsup._data.pairing import samples
from holdsup._data.runs import collect
from holdsup._errors import HoldsupError
from holdsup._protocol import family
from holdsup._protocol import family_summary as summary
from holdsup._protocol.judge import Question, judge
from holdsup._protocol.margin import Margin
from holdsup._render.report import Report
from holdsup._report import Caution
from holdsup._text import command_line

_MOST_ROWS_FOR_PERMUTATION = 5_000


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
) -> Report:
    """Judge finished runs: each arm against the baseline, on each task.

    `results` is one long or wide table, one table for each arm, or folders of TensorBoard logs.
    A table is a path, a data frame, a dictionary of columns, a list of records or an array of
    scores. Of several tables in memory, the first is the baseline's.

    Runs are paired if there is a seed column. Without one, `paired=True` pairs them by position.
    Whatever else is left as None is read from the table, or asked for if it is ambiguous.

    >>> losses = {"baseline": [0.51, 0.48, 0.55, 0.50], "ema": [0.41, 0.40, 0.44, 0.39]}
    >>> holdsup.compare(losses, metric="loss").summary
    'ema lowers loss by 19.6% against baseline, on 4 runs against 4, unpaired.'
    """
    bar = Margin.parse(0 if margin is None else margin)
    baseline = None if baseline is None else str(baseline)
    source = load(results)
    table = source.table
    layout = find_layout(source, Hints(metric, arm_column, seed_column, by, baseline))
    warnings: list[Caution] = []
    runs = collect(table, layout, warnings)

    by_seed = layout.seed is not None and paired is not False
    warnings += independence.check_seeds(table, layout, runs, paired=by_seed)
    if not by_seed:
        independence.refuse_curves(table, layout, runs)
    warnings += independence.mixed_settings(table, layout, runs)
    column = layout.scores[0]
    warnings += independence.unequal_steps(column, source.last_steps.get(column, {}))

    label = column if layout.arm and column != "score" else metric or "score"
    question = Question(
        metric=label,
        baseline=names.choose_baseline(runs.arms, baseline),
        higher_is_better=_direction(higher_is_better, label, layout),
        idea="",
        margin=bar,
        paired=by_seed or bool(paired),
        permutation=len(table) <= _MOST_ROWS_FOR_PERMUTATION,
    )
    comparisons = []
    for sample in samples(runs, question.baseline, question.paired, warnings):
        asked = replace(question, idea=sample.arm, task=sample.task, paired=sample.paired)
        comparisons.append(judge(asked, sample.baseline, sample.idea, seeds=sample.seeds))
    family.correct(comparisons)
    return Report(
        kind="compare",
        title=summary.title(comparisons),
        summary=summary.sentence(comparisons),
        next_step=summary.next_step(comparisons),
        comparisons=comparisons,
        overall=family.overall(comparisons),
        warnings=warnings + [doubt for c in comparisons for doubt in summary.doubts(c)],
        command=_command(results, layout, question),
    )


def _direction(given: bool | None, metric: str, layout: Layout) -> bool:
    if given is not None:
        return bool(given)
    unnamed = layout.arm is None and metric == "score"
    if names.lower_is_better(layout.scores if unnamed else [metric]):
        return False
    raise HoldsupError(
        f"Which way do {'these scores' if unnamed else f'the values of {metric!r}'} improve? "
        "Give --higher-is-better (as for accuracy or reward) or --lower-is-better (as for a loss)."
    )


def _command(results: Sequence[Any], layout: Layout, question: Question) -> str | None:
    """The command that gives this report again, with every choice spelt out."""
    if not isinstance(results[0], str | os.PathLike):
        return None
    seeded = layout.seed is not None
    return command_line(
        "compare",
        *map(os.fspath, results),
        metric=question.metric,
        arm_column=layout.arm,
        seed_column=layout.seed,
        by=layout.task,
        baseline=question.baseline,
        margin=question.margin if question.margin.size else None,
        higher_is_better=question.higher_is_better,
        lower_is_better=not question.higher_is_better,
        paired=question.paired and not seeded,
        unpaired=seeded and not question.paired,
    )
