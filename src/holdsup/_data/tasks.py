"""Many tasks with one score each: a task takes the place of a seed."""

from dataclasses import replace

import numpy as np

from holdsup._data import names
from holdsup._data.runs import Runs, averaged, positions
from holdsup._report import ReportWarning
from holdsup._stats import Floats
from holdsup._text import listed

_LOSSES = {"ppl", "perplexity", "loss", "bpb", "wer"}
_SAME_SCALE = 10  # tasks are on the same scale if their scores differ by at most this factor


def has_one_score_each(runs: Runs) -> bool:
    return bool(np.bincount(runs.cell).max() == 1)


def numbered(runs: Runs) -> Runs:
    """Without a column of tasks, each arm's nth row is the nth task."""
    task = positions(runs.arm)
    return replace(runs, tasks=[str(n + 1) for n in range(task.max(initial=0) + 1)], task=task)


def without_losses(runs: Runs, warnings: list[ReportWarning]) -> Runs:
    """Among scores that improve upwards, a task such as "Wiki ppl" would count the wrong way."""
    kept = np.array([_LOSSES.isdisjoint(names.words(task or "")[-1:]) for task in runs.tasks])
    if kept.all() or not kept.any():
        return runs
    tasks = np.array(runs.tasks)
    message = f"Left out tasks whose scores improve downwards: {listed(tasks[~kept].tolist(), 5)}."
    warnings.append(ReportWarning(code="missing_tasks", message=message))
    runs = runs.take(kept[runs.task])
    return replace(runs, tasks=tasks[kept].tolist(), task=(kept.cumsum() - 1)[runs.task])


def over_tasks(runs: Runs) -> Runs:
    """Each arm's mean on each task."""
    one = averaged(runs, runs.cell)
    tasks: list[int | str] = [task or "" for task in runs.tasks]
    return replace(one, tasks=[None], task=0 * one.task, seeds=tasks, seed=one.task)


def shared(runs: Runs) -> Runs:
    """Keep only the tasks that every arm has. `runs` is the result of `over_tasks`."""
    return runs.take(np.bincount(runs.seed)[runs.seed] == len(np.unique(runs.arm)))


def ranked(runs: Runs, higher_is_better: bool) -> Runs:
    """Replace each score by its rank on its task. `runs` is the result of `shared`."""
    by_task = runs.score.reshape(-1, len(np.unique(runs.arm)) or 1)
    return replace(runs, score=ranks(by_task, higher_is_better).ravel())


def scales_differ(runs: Runs, higher_is_better: bool) -> bool:
    """Whether tasks' scores differ so much in size that the largest would dominate their mean."""
    finite = runs.take(np.isfinite(runs.score))
    if higher_is_better and ((finite.score >= 0) & (finite.score <= 1)).all():
        return False  # fractions such as accuracies share a scale
    sizes = np.zeros(len(runs.seeds))
    np.maximum.at(sizes, finite.seed, np.abs(finite.score))
    return bool(sizes.max() > _SAME_SCALE * sizes[sizes > 0].min(initial=np.inf))


def ranks(scores: Floats, higher_is_better: bool) -> Floats:
    """Rank each row's scores, from 1 for the best.

    Ties share a rank, and diverged runs come last.
    """
    losses = np.where(np.isfinite(scores), -scores if higher_is_better else scores, np.inf)
    found = np.zeros(losses.shape)
    for row, each in zip(found, losses, strict=True):
        ordered = np.sort(each)
        row += (np.searchsorted(ordered, each) + np.searchsorted(ordered, each, "right") + 1) / 2
    return found
