"""The tests take each row for an independent run of one setting. Look for signs that it is not."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from holdsup._data import names
from holdsup._data.columns import Layout, named, varies_within
from holdsup._data.runs import NONE, Indices, Runs
from holdsup._data.tables import Table
from holdsup._errors import HoldsupError
from holdsup._report import Caution
from holdsup._text import listed

_CURVE = 6  # so many runs in order of their last step would be a 1-in-720 accident


def check_seeds(table: Table, layout: Layout, runs: Runs, *, paired: bool) -> list[Caution]:
    """Refuse to pair on a seed that an arm has twice."""
    seeded = np.flatnonzero(runs.seed != NONE)
    run = runs.cell[seeded] * len(runs.seeds) + runs.seed[seeded]
    order = np.argsort(run, kind="stable")
    repeats = np.flatnonzero(np.diff(run[order]) == 0)
    if not len(repeats):
        return []
    first, second = seeded[order[repeats[0] : repeats[0] + 2]]
    task = runs.tasks[runs.task[first]]
    problem = (
        f"Arm {runs.arms[runs.arm[first]]!r} has seed {runs.seeds[runs.seed[first]]} more than once"
        f"{f' on {task}' if task else ''} "
        f"({table.where(runs.row[first])}; {table.where(runs.row[second])})."
    )
    if not paired:
        message = f"{problem} Runs with one seed may not be independent."
        return [Caution(code="repeated_seeds", message=message)]
    differ = [
        name
        for name in table.names
        if name not in layout.scores
        and (names.kind(name) in names.TASKS | names.STEPS or not table.is_numeric(name))
        and names.kind(name) not in names.IDS | names.BOOKKEEPING | names.TRACKER_TIMES
        and len(set(table.codes(name)[runs.row[[first, second]]])) > 1
    ]
    if steps := [name for name in differ if names.kind(name) in names.STEPS]:
        raise HoldsupError(f"{problem} Keep one row for each run, such as its last {steps[0]!r}.")
    if differ:
        raise HoldsupError(f"{problem} For one result for each {differ[0]!r}, give --by with it.")
    raise HoldsupError(
        f"{problem} Keep one row for each arm and seed, or give --unpaired if these are "
        "separate runs."
    )


def refuse_curves(table: Table, layout: Layout, runs: Runs) -> None:
    """The points of a training curve are not runs; counting them so makes any gap significant."""
    labels = [name for name in (layout.seed, *named(table, names.IDS)) if name]
    ids = [table.codes(name)[runs.row] for name in labels]
    for name in _varying(table, layout, runs, names.STEPS):
        steps = table.numbers(name) if table.is_numeric(name) else None
        if steps is not None and any(_is_curve(steps[runs.row], ids, m) for m in split(runs.cell)):
            raise HoldsupError(
                f"The rows look like points of training curves, as {name!r} rises from one to the "
                f"next. Keep one row for each run, such as its last. If each row is a run of its "
                "own, add a seed column."
            )


def _varying(table: Table, layout: Layout, runs: Runs, kinds: Collection[str]) -> list[str]:
    """The other columns of these kinds in which the runs of one arm and task differ."""
    used = {layout.task, layout.arm, *layout.scores}
    columns = [name for name in named(table, kinds) if name not in used]
    return [name for name in columns if varies_within(table.codes(name)[runs.row], runs.cell)]


def _is_curve(steps: np.ndarray, ids: list[Indices], members: Indices) -> bool:
    steps = steps[members]
    if ids and not any(len(np.unique(each[members])) < len(members) for each in ids):
        return False  # every row has a name of its own
    rises = steps[1:] > steps[:-1]
    if len(steps) >= _CURVE and rises.all():
        return True
    # Several curves: every step is visited equally often.
    visits = np.unique(steps, return_counts=True)[1]
    return len(visits) > (1 if ids else 2) and visits[0] > 1 and bool((visits == visits[0]).all())


def split(groups: Indices) -> list[Indices]:
    """The positions of each group's members, in their order."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)


def mixed_settings(table: Table, layout: Layout, runs: Runs) -> list[Caution]:
    varying = _varying(table, layout, runs, names.TASKS | names.SETTINGS | names.ARMS)
    if not (mixed := [name for name in varying if name != layout.seed]):
        return []
    message = (
        f"Runs of one arm differ in {listed(mixed)}, and were pooled. "
        "For a result at each value, give --by with that column."
    )
    return [Caution(code="mixed_settings", message=message)]


def unequal_steps(metric: str, last_steps: dict[str, int]) -> list[Caution]:
    if len(counts := Counter(last_steps.values())) < 2:
        return []
    usual = counts.most_common(1)[0][0]
    others = [f"{run} at {step}" for run, step in last_steps.items() if step != usual]
    message = (
        f"Each run counts with its last {metric}, but they end at different steps: "
        f"{counts[usual]} at {usual}, {listed(others, 5)}. Remove any that did not finish."
    )
    return [Caution(code="unequal_steps", message=message)]
