"""A verdict on results that the user already has."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from holdsup._compare import family, independence, names, summary
from holdsup._compare.columns import Layout, Request, find_layout
from holdsup._compare.pairing import race
from holdsup._compare.runs import Runs, collect
from holdsup._compare.sources import load
from holdsup._errors import HoldsupError
from holdsup._protocol.judge import Question
from holdsup._protocol.margin import Margin
from holdsup._report import Caution, Comparison, Report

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

        holdsup.compare("results.csv", metric="val_loss")
        holdsup.compare(frame, arm_column="method", by="dataset", higher_is_better=True)
        holdsup.compare(baseline_losses, idea_losses, higher_is_better=False, paired=True)

    `results` is one long or wide table, one table for each arm, or folders of TensorBoard logs.
    A table is a path, a data frame, a dictionary of columns, a list of records or an array of
    scores. Of several tables in memory, the first is the baseline's.

    Runs are paired if there is a seed column. Without one, `paired=True` pairs them by position.
    Whatever else is left as None is read from the table, or asked for if it is ambiguous.
    """
    bar = Margin.parse(0 if margin is None else margin)
    baseline = None if baseline is None else str(baseline)
    source = load(results)
    table = source.table
    layout = find_layout(source, Request(metric, arm_column, seed_column, by, baseline))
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
    comparisons = _races(question, runs, warnings)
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


def _races(question: Question, runs: Runs, warnings: list[Caution]) -> list[Comparison]:
    cell = runs.cell
    members = {int(cell[group[0]]): group for group in independence.split(cell)}
    nobody, comparisons = np.array([], dtype=np.intp), []
    for number, task in enumerate(runs.tasks):
        arms = {
            arm: members.get(number * len(runs.arms) + index, nobody)
            for index, arm in enumerate(runs.arms)
        }
        baseline = arms.pop(question.baseline)
        for arm, idea in arms.items():
            asked = replace(question, idea=arm, task=task)
            comparisons.append(race(asked, runs, baseline, idea, warnings))
    return comparisons


def _command(results: Sequence[Any], layout: Layout, question: Question) -> str | None:
    """The command that gives this report again, with every choice spelt out."""
    if not isinstance(results[0], str | os.PathLike):
        return None
    options = {
        "--metric": question.metric,
        "--arm-column": layout.arm,
        "--seed-column": layout.seed,
        "--by": layout.task,
        "--baseline": question.baseline,
        "--margin": str(question.margin) if question.margin.size else None,
    }
    parts = ["holdsup", "compare", *map(os.fspath, results)]
    parts += [part for flag, value in options.items() if value for part in (flag, value)]
    parts.append("--higher-is-better" if question.higher_is_better else "--lower-is-better")
    if question.paired != (layout.seed is not None):
        parts.append("--paired" if question.paired else "--unpaired")
    return shlex.join(parts)
